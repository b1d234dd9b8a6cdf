"""Tells which thinking is still valid for a model that signs it together with all that precedes it."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

from ctxlab.model import Block
from ctxlab.providers import traits
from ctxlab.wire.types import Reply, WrittenRequest


class ThinkingSignatures:
    """What preceded each signed block of one conversation. `signed` can be saved and restored."""

    def __init__(self) -> None:
        self.signed: dict[str, tuple[str, str]] = {}
        """By signature: a digest of the other blocks before it, and the signature before it."""

    def note(self, written: WrittenRequest, reply: Reply) -> None:
        """Remembers what preceded a reply's thinking, unless that was the caller's own request."""
        if written.params is not written.request.body and traits(written.request.model).binds_thinking:
            new = {block.signature for block in reply.blocks}
            self.signed |= {
                key: prefix for key, prefix in _prefixes([*written.blocks, *reply.blocks]) if key in new
            }

    def valid(self, sent: Sequence[Block], original: Sequence[Block]) -> set[str]:
        """Returns the signatures that may be sent. The oldest thinking may go, but none from the middle.

        Thinking that was not noted is taken to be valid where the caller's `original` request has it.
        """
        signed = dict(_prefixes(original)) | self.signed
        kept, previous = set(), ""
        for signature, (digest, _) in _prefixes(sent):
            signed_digest, signed_previous = signed.get(signature, ("", ""))
            if digest == signed_digest and previous in ("", signed_previous):
                kept.add(previous := signature)
        return kept


def _prefixes(blocks: Iterable[Block]) -> Iterator[tuple[str, tuple[str, str]]]:
    """Yields each signature with what precedes it. Hashes text, as clients reshape the JSON around it."""
    digest, previous = hashlib.sha256(), ""
    for block in blocks:
        if block.kind != "thinking":
            digest.update((block.text + block.media).encode())
        elif block.signature:
            yield block.signature, (digest.hexdigest(), previous)
            previous = block.signature
