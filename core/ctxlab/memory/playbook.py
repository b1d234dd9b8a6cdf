"""The playbook of Agentic Context Engineering: bullets that change by small edits, merged by plain code."""

import math
import re
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from ctxlab.assembler.relevance import overlap
from ctxlab.errors import CtxlabError
from ctxlab.memory.files import read_versioned, write_versioned
from ctxlab.model import Count
from ctxlab.providers import traits
from ctxlab.text import encodable
from ctxlab.tokens.counting import count_tokens

KIND, VERSION = "playbook", 1
DUPLICATE_OVERLAP = 0.8
# Word overlap ignores these, though they turn advice into its opposite.
NEGATION = re.compile(r"\b(?:no|not|never|avoid|without|before|after)\b|n['’]t\b", re.IGNORECASE)


class Bullet(Struct, frozen=True):
    id: Annotated[int, Meta(ge=1)]
    text: str
    section: str = "General"
    helpful: Count = 0
    harmful: Count = 0


class Add(Struct, frozen=True, tag="add", tag_field="op"):
    text: str
    section: str = "General"


class Update(Struct, frozen=True, tag="update", tag_field="op"):
    id: int
    text: str


class Remove(Struct, frozen=True, tag="remove", tag_field="op"):
    id: int


class MarkBullet(Struct, frozen=True, tag="mark", tag_field="op"):
    id: int
    verdict: Literal["helpful", "harmful"]


Edit = Add | Update | Remove | MarkBullet


class Change(NamedTuple):
    action: Literal["added", "updated", "removed", "marked", "merged", "pruned", "refused"]
    bullet: Bullet | None
    """As the change left it. After a merge, the one that stayed."""
    reason: str = ""


class _Stored(Struct):
    budget: Annotated[int, Meta(ge=1)]
    model: str
    last_id: Count
    bullets: list[Bullet]


class Playbook:
    """Bullets of advice, kept within `budget` tokens as estimated for `model`. An id is never used twice."""

    def __init__(self, budget: int = 2_000, model: str = "") -> None:
        if budget < 1:
            raise CtxlabError("A playbook's budget must be 1 token or more.")
        self.budget, self.model = budget, model
        self._bullets: dict[int, Bullet] = {}
        self._last_id = 0

    @property
    def bullets(self) -> tuple[Bullet, ...]:
        return tuple(self._bullets.values())

    @property
    def text(self) -> str:
        """What the model reads."""
        return _rendered(self.bullets)

    @property
    def tokens(self) -> int:
        return self._tokens(self.bullets)

    def apply(self, edits: Iterable[Edit | dict[str, object]]) -> list[Change]:
        """Merges the edits in order, then prunes. One that makes no sense is refused, and the rest go on."""
        changes = [change for edit in edits for change in self._merge(edit)]
        while self.tokens > self.budget:
            weakest = min(self.bullets, key=lambda bullet: (bullet.helpful - bullet.harmful, bullet.id))
            changes.append(Change("pruned", self._bullets.pop(weakest.id), "over the budget"))
        return changes

    def save(self, path: str | Path) -> None:
        stored = _Stored(self.budget, self.model, self._last_id, list(self.bullets))
        write_versioned(Path(path).expanduser(), KIND, VERSION, msgspec.to_builtins(stored))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        try:
            stored = msgspec.convert(read_versioned(Path(path).expanduser(), KIND, VERSION), _Stored)
        except msgspec.ValidationError as error:
            raise CtxlabError(f"{path} is damaged: {error}") from error
        playbook = cls(stored.budget, stored.model)
        playbook._bullets = {bullet.id: bullet for bullet in stored.bullets}
        if len(playbook._bullets) < len(stored.bullets):
            raise CtxlabError(f"{path} is damaged: two bullets share an id.")
        playbook._last_id = max([stored.last_id, *playbook._bullets])
        playbook.apply([])  # someone may have lowered the budget by hand
        return playbook

    def _merge(self, given: Edit | dict[str, object]) -> list[Change]:
        try:
            edit: Edit = msgspec.convert(msgspec.to_builtins(given), Edit, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            return [Change("refused", None, str(error))]
        if isinstance(edit, Add):
            section = _one_line(edit.section) or "General"
            return self._write("added", Bullet(self._last_id + 1, _one_line(edit.text), section))
        if (bullet := self._bullets.get(edit.id)) is None:
            return [Change("refused", None, f"there is no bullet {edit.id}")]
        if isinstance(edit, Update):
            return self._write("updated", replace(bullet, text=_one_line(edit.text)))
        if isinstance(edit, Remove):
            return [Change("removed", self._bullets.pop(edit.id))]
        self._bullets[edit.id] = replace(bullet, **{edit.verdict: getattr(bullet, edit.verdict) + 1})
        return [Change("marked", self._bullets[edit.id], edit.verdict)]

    def _write(self, action: Literal["added", "updated"], bullet: Bullet) -> list[Change]:
        if not bullet.text:
            return [Change("refused", None, "it has no text")]
        if self._tokens([bullet]) > self.budget:
            return [Change("refused", None, "it is larger than the whole budget")]
        others = (other for other in self.bullets if other.id != bullet.id)
        if twin := next((other for other in others if _are_duplicates(other.text, bullet.text)), None):
            self._bullets.pop(bullet.id, None)
            helpful, harmful = twin.helpful + bullet.helpful, twin.harmful + bullet.harmful
            self._bullets[twin.id] = replace(twin, helpful=helpful, harmful=harmful)
            return [Change("merged", self._bullets[twin.id], f"says the same as: {bullet.text}")]
        self._bullets[bullet.id] = bullet
        self._last_id = max(self._last_id, bullet.id)
        return [Change(action, bullet)]

    def _tokens(self, bullets: Iterable[Bullet]) -> int:
        model = traits(self.model)
        return math.ceil(count_tokens(_rendered(bullets), model.vocabulary) * model.prose_ratio)


def _rendered(bullets: Iterable[Bullet]) -> str:
    lines = []
    section_of = attrgetter("section")
    for section, members in groupby(sorted(bullets, key=section_of), section_of):
        lines.append(f"## {section}")
        for bullet in members:
            lines.append(
                f"- [{bullet.id}] {bullet.text} (helpful {bullet.helpful}, harmful {bullet.harmful})"
            )
    return "\n".join(lines)


def _one_line(text: str) -> str:
    """Joins the text's lines, as a line break would let a bullet pass for two."""
    return " ".join(encodable(text).split())


def _are_duplicates(a: str, b: str) -> bool:
    first, second = (sorted(NEGATION.findall(text.lower())) for text in (a, b))
    return first == second and overlap(a, b) >= DUPLICATE_OVERLAP
