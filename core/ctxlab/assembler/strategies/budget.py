from functools import cached_property
from typing import Any, Self

from pydantic import model_validator

from ctxlab.assembler.fitting import Fit, fit_component, fit_total
from ctxlab.assembler.strategy import Amount, Step, Strategy, Tokens, resolve
from ctxlab.assembler.window import Reason, Window
from ctxlab.model import Component

CAPPED: dict[str, tuple[Component, ...]] = {
    "system": ("system",),
    "tools": ("tools",),
    "memory": ("memory",),
    "retrieved": ("retrieved",),
    "tool_output": ("tool_output",),
    "history": ("history",),
    "conversation": ("history", "tool_output"),
}


class Budget(Strategy):
    """Caps each component and the total. Drops old blocks first, then trims new ones."""

    rule = "budget"
    move = "Budget"
    title = "Budgets"

    total: Tokens | None = None
    """The limit on the prompt and the output together."""
    reserve_for_output: Tokens = 0
    """Tokens of `total` kept free for the output."""
    system: Amount | None = None
    """The cap on the system prompt. Each cap is tokens, or a share of `total` less the reserve: "5%"."""
    tools: Amount | None = None
    """The cap on tool schemas."""
    memory: Amount | None = None
    """The cap on notes and summaries."""
    retrieved: Amount | None = None
    """The cap on retrieved chunks."""
    history: Amount | None = None
    """The cap on messages, thinking and tool calls."""
    tool_output: Amount | None = None
    """The cap on tool results."""
    conversation: Amount | None = None
    """The cap on history and tool output together."""
    fit: Fit = Fit()
    """Which end of each component to keep when it is cut."""

    @cached_property
    def limits(self) -> dict[str, int]:
        """Tokens allowed, by cap. `total` is what is left for the prompt."""
        room = (self.total or 0) - self.reserve_for_output
        caps = {name: resolve(cap, room) for name in CAPPED if (cap := getattr(self, name)) is not None}
        return caps if self.total is None else caps | {"total": room}

    def model_copy(self, **changes: Any) -> Self:
        twin = super().model_copy(**changes)
        twin.__dict__.pop("limits", None)  # or the copy would keep the original's
        return twin

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if self.total is None:
            if shares := [name for name in CAPPED if isinstance(getattr(self, name), str)]:
                raise ValueError(f"{shares[0]} is a share of total, so total must be set")
            return self
        if self.reserve_for_output >= self.total:
            raise ValueError(
                f"reserve_for_output ({self.reserve_for_output:,}) must be less than total ({self.total:,})"
            )
        within = ("total", *(CAPPED["conversation"] if self.conversation is not None else ()))
        caps = {name: cap for name, cap in self.limits.items() if name not in within}
        caps["reserve_for_output"] = self.reserve_for_output
        if (excess := sum(caps.values()) - self.total) > 0:
            parts = " + ".join(f"{name} {cap:,}" for name, cap in caps.items() if cap)
            raise ValueError(
                f"{parts} = {sum(caps.values()):,}, which is {excess:,} more than total ({self.total:,})"
            )
        return self

    def used(self, tokens: dict[Component, int]) -> dict[str, int]:
        """Returns the tokens that count against each of `limits`."""
        return {name: sum(tokens[part] for part in CAPPED.get(name, tokens)) for name in self.limits}

    def exceeded(self, window: Window) -> tuple[str, ...]:
        return tuple(name for name, used in self.used(window.tokens).items() if used > self.limits[name])

    def apply(self, window: Window, step: Step) -> None:
        for name, limit in self.limits.items():
            if name == "total":
                fit_total(window, limit, self.fit, Reason(self.rule, name))
            else:
                fit_component(window, CAPPED[name], limit, self.fit, Reason(self.rule, name))
