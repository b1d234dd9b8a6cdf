"""Seeded choices for scripted sessions."""

import hashlib
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


class Dice:
    """Makes choices from a hash, because `random` may change between Python versions."""

    def __init__(self, seed: str) -> None:
        self._state = seed.encode()

    def between(self, low: int, high: int) -> int:
        """Both ends are possible."""
        self._state = hashlib.sha256(self._state).digest()
        return low + int.from_bytes(self._state[:8]) % (high - low + 1)

    def pick(self, options: Sequence[T]) -> T:
        return options[self.between(0, len(options) - 1)]

    def token(self, length: int, alphabet: str = "0123456789abcdef") -> str:
        return "".join(self.pick(alphabet) for _ in range(length))
