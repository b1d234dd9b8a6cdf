"""Results that only a model can show, as others have published them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Published:
    result: str
    source: str
    model: str
    year: int
    is_second_hand: bool = False
    """Taken from others' quotations, and not checked against the original."""


CONTEXT_ROT = Published(
    "87% right given only the relevant passages, and 62% given the whole 113k history (306 questions).",
    "Chroma's Context Rot, LongMemEval, recomputed from its sample results",
    "GPT-4.1",
    2025,
)
LOST_IN_THE_MIDDLE = Published(
    "76% right with the answer first of 20 documents, 54% in the middle, 63% last. Claude 1.3 dipped 4 "
    "points.",
    "Liu et al., arXiv 2307.03172",
    "GPT-3.5 Turbo",
    2023,
    is_second_hand=True,
)
MASKING = Published(
    "Keeping 10 results cut $1.29 a task to $0.61, and solved as many. It tested no Claude model. Our "
    "sample has Claude's prices, at which losing the cache costs more than the cut saves.",
    "Lindenbauer et al., arXiv 2508.21433",
    "Qwen3-Coder 480B",
    2025,
)
CONTEXT_COLLAPSE = Published(
    "One rewrite shrank 18,282 tokens to 122. Accuracy fell from 66.7 to 57.1, against 63.7 with no notes.",
    "Zhang et al., arXiv 2510.04618, AppWorld",
    "DeepSeek-V3.1",
    2025,
    is_second_hand=True,
)
