"""Counts tokens with tiktoken. The vocabularies ship in the package, so nothing is downloaded."""

import binascii
import gzip
import hashlib
import itertools
import threading
from functools import cache
from importlib.resources import files

import tiktoken

from ctxlab.providers import Vocabulary

# tiktoken's own hashes and split patterns; see vocabularies/NOTICE.
SHA256: dict[Vocabulary, str] = {
    "o200k_base": "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d",
    "cl100k_base": "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7",
}
_LEAD, _SUFFIX = r"[^\r\n\p{L}\p{N}]?", r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
PATTERNS: dict[Vocabulary, str] = {
    "o200k_base": f"{_LEAD}{_UPPER}*{_LOWER}+{_SUFFIX}|{_LEAD}{_UPPER}+{_LOWER}*{_SUFFIX}|"
    r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    "cl100k_base": r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+"
    r"| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]|\s+(?!\S)|\s",
}
# A million spaces in one piece overflow the pattern matcher's stack.
SLICE_CHARACTERS = 100_000
MAX_CACHED_COUNTS = 50_000

# Logs repeat their texts: files read again, reminders, resumed sessions. A hash keeps no text alive.
_counts: dict[tuple[int, int, Vocabulary], int] = {}
_loading = threading.Lock()


def encoding(vocabulary: Vocabulary) -> tiktoken.Encoding:
    with _loading:  # or each of an import's threads would load its own
        return _load(vocabulary)


@cache
def _load(vocabulary: Vocabulary) -> tiktoken.Encoding:
    data = gzip.decompress(
        (files("ctxlab.tokens") / "vocabularies" / f"{vocabulary}.tiktoken.gz").read_bytes()
    )
    if hashlib.sha256(data).hexdigest() != SHA256[vocabulary]:
        raise RuntimeError(f"The {vocabulary} vocabulary is damaged. Reinstall ctxlab.")
    ranks = dict(zip(map(binascii.a2b_base64, data.split()[::2]), itertools.count()))
    # The same matches. Grouped, the alternatives before the look-ahead are tried in one pass, not one each.
    pattern = "(?>" + PATTERNS[vocabulary].replace(r"|\s+(?!\S)", r")|\s+(?!\S)")
    return tiktoken.Encoding(vocabulary, pat_str=pattern, mergeable_ranks=ranks, special_tokens={})


def count_tokens(text: str, vocabulary: Vocabulary = "o200k_base") -> int:
    """Counts the tokens in any text. Markers such as `<|endoftext|>` count as ordinary text."""
    key = hash(text), len(text), vocabulary
    if (count := _counts.get(key)) is None:
        encode, starts = encoding(vocabulary).encode_ordinary, range(0, len(text), SLICE_CHARACTERS)
        count = sum(len(encode(text[at : at + SLICE_CHARACTERS])) for at in starts)
        if len(_counts) >= MAX_CACHED_COUNTS:
            _counts.clear()
        _counts[key] = count
    return count
