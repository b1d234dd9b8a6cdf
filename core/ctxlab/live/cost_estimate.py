"""What a run may cost, worked out before anything is sent."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from ctxlab.live.endpoint import Endpoint
from ctxlab.model import Usage
from ctxlab.prices import Pricing
from ctxlab.providers import OPENAI_NAME
from ctxlab.replay.results import total
from ctxlab.runtime.sizes import Sizer, estimates
from ctxlab.text import counted, money, size
from ctxlab.wire.anthropic.cache import marker_lifetimes
from ctxlab.wire.protocols import ANTHROPIC
from ctxlab.wire.types import Api, Json


@dataclass(frozen=True)
class Cap:
    """The most that a run may spend."""

    dollars: float = 5.0
    tokens: int = 1_000_000
    """Prompt and output together. It takes the place of `dollars` for a model without a price."""

    def allows(self, cost: float | None, tokens: int) -> bool:
        return tokens <= self.tokens if cost is None else cost <= self.dollars

    def in_words(self, is_priced: bool) -> str:
        if not is_priced:
            return f"{size(self.tokens)} tokens"
        return money(self.dollars) if self.dollars >= 0.01 else f"${self.dollars:f}".rstrip("0").rstrip(".")


def max_usage(params: Json, api: Api = ANTHROPIC) -> Usage:
    """Returns the request's bill if nothing is read from the cache and the answer is as long as it may be."""
    request, output = api.request(params), api.max_tokens(params)
    prompt = math.ceil(sum(estimates(request.blocks, request.model)))
    prompt += Sizer(request.model, request.has_tools).hidden
    if not (lifetimes := marker_lifetimes(request)):
        return unmarked_usage(request.model, prompt, output)
    return Usage(cache_write=prompt, output=output, cache_write_1h=prompt * ("1h" in lifetimes))


def unmarked_usage(model: str, prompt: int, output: int) -> Usage:
    """Returns the bill of a request without cache markers. OpenAI caches it anyway, and may charge."""
    if OPENAI_NAME.search(model):
        return Usage(cache_write=prompt, output=output)
    return Usage(input=prompt, output=output)


@dataclass(frozen=True)
class CostEstimate:
    calls: int
    prompt_tokens: int
    output_tokens: int
    """At most."""
    cost: float | None
    """None for a model without a price."""
    largest_prompt: int = 0
    is_free: bool = False
    """Counting tokens is not billed."""
    assumed_from: str = ""
    """The earlier model whose prices stand in for this one's."""

    @classmethod
    def of(cls, calls: Iterable[Usage], pricing: Pricing | None, is_free: bool = False) -> "CostEstimate":
        usages = list(calls)
        cost = total(map(pricing.cost, usages)) if pricing else None
        prompts = [usage.prompt for usage in usages]
        output = sum(usage.output for usage in usages)
        earlier = pricing.assumed_from if pricing and pricing.source == "assumed" else ""
        return cls(len(usages), sum(prompts), output, cost, max(prompts, default=0), is_free, earlier)

    @property
    def price(self) -> str:
        if self.is_free:
            return "not billed"
        if self.cost is None:
            return money(None)
        price = "under $0.01" if self.cost < 0.01 else f"up to about {money(self.cost)}"
        return f"{price}, at prices assumed from {self.assumed_from}" if self.assumed_from else price

    def terms(self, endpoint: Endpoint, model: str, cap: Cap) -> dict[str, str]:
        """Returns what the user is asked to agree to, by heading."""
        terms = {
            "Goes to": endpoint.url,
            "API": endpoint.api.title,
            "Key": f"from {endpoint.key_source}" if endpoint.key else "none",
            "Model": model,
            "Sends": f"{counted(self.calls, 'request')}, about {size(self.prompt_tokens)} prompt tokens",
            "Price": self.price,
        }
        return terms if self.is_free else terms | {"Stops at": cap.in_words(self.cost is not None)}

    def cautions(self, cap: Cap, window: int | None, spent: float = 0, tokens: int = 0) -> list[str]:
        """Returns warnings. `spent` and `tokens` are what a run that resumes has used of its cap."""
        if self.is_free:
            return []
        found = []
        if self.cost is None:
            found.append("This model has no known price, so the cap counts tokens. That does not mean free.")
        if not cap.allows(self.cost and self.cost + spent, self.prompt_tokens + self.output_tokens + tokens):
            found.append("The estimate is above the cap, so the run may stop early, or not start.")
        if window and self.largest_prompt > window:
            found.append(
                f"A prompt of {size(self.largest_prompt)} exceeds the model's window of {size(window)}."
            )
        return found
