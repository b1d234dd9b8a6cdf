"""Fits tiktoken's counts to a thread's own billed growth.

A block's size is a weighted sum of a few features. The weights start at what is known of the model's
tokenizer, and move as far as the thread's bills justify: together, for a tokenizer that is coarser or finer
than was thought, and each by itself.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from statistics import median

import numpy as np
from numpy.typing import NDArray

from ctxlab.model import Block, Kind, Thread, Turn
from ctxlab.providers import ModelTraits, traits
from ctxlab.tokens.counting import count_tokens
from ctxlab.tokens.head import has_head
from ctxlab.tokens.images import image_tokens

Floats = NDArray[np.float64]

# Tokens of text by kind, then other measures of size, then one for each block of a kind.
(
    PROSE, INSTRUCTIONS, ARGUMENTS, RESULT, INJECTED, THINKING,
    SIGNATURE, WORD_LENGTH, IMAGE, RESULT_LINES, ARGUMENT_LINES,
    EACH_MESSAGE, EACH_CALL, EACH_RESULT, EACH_INJECTED, EACH_THINKING,
) = FEATURES = range(16)  # fmt: skip
FEATURES_OF: dict[Kind, tuple[int, int]] = {
    "tool_call": (ARGUMENTS, EACH_CALL),
    "tool_schema": (ARGUMENTS, EACH_MESSAGE),
    "tool_result": (RESULT, EACH_RESULT),
    "injected": (INJECTED, EACH_INJECTED),
    "thinking": (THINKING, EACH_THINKING),
}
# Where a log holds the whole prompt, these are the very texts that were sent, and are mostly prose.
INSTRUCTION_KINDS: tuple[Kind, ...] = ("system", "tool_schema", "note", "injected")
WHOLE_FEATURES_OF = FEATURES_OF | dict.fromkeys(INSTRUCTION_KINDS, (INSTRUCTIONS, EACH_MESSAGE))
MAX_TOKENIZER_RATIO = 2.0
"""No tokenizer is taken to give more than this many tokens for each of tiktoken's."""
RATIO_MARGIN = 1.3
"""How much higher the tokenizer ratio may be in a first prompt than in later text."""
MIN_SAMPLE_TOKENS = 200
"""The shortest text from which to take a ratio. In shorter ones, message framing dominates."""
SCALE_SPREAD = 0.3
"""The prior's standard deviation for the scale that all text shares."""
CHARACTERS_PER_TOKEN = 4
WORD_LENGTH_WEIGHT = 0.4
"""The prior for tokenizers finer than tiktoken. Fits to long public Claude logs give 0.2 to 0.9."""
OUTPUT_MARGIN = 0.05
"""Output counts are used unless they add this much to the relative error of predicted growth."""
EMPTY_SIGNATURE = 200
"""The length of the signature of an empty thinking block."""
STUB_SHARE = 0.7
"""An output count below this share of the visible output was logged before the response ended."""
PRIOR_STRENGTH = 0.05
FIT_ROUNDS = 12


@dataclass(frozen=True)
class SizeFeatures:
    """The features of a thread's blocks, and the prior weights. Neither is fitted to the bills."""

    thread: Thread
    features: Floats
    """One row a block."""
    prior: Floats
    covariance: Floats
    """The prior covariance of the weights."""
    is_whole: bool
    """Whether the log holds the whole prompt, so that any gap to the bill is due to the tokenizer."""

    @classmethod
    def of(cls, thread: Thread) -> "SizeFeatures":
        model = traits(Counter(turn.model for turn in thread.turns).most_common(1)[0][0])
        texts = {block.text for block in thread.blocks}
        counts = {text: count_tokens(text, model.vocabulary) for text in texts}
        is_whole = _holds_whole_prompt(thread, counts, model)
        features_of = WHOLE_FEATURES_OF if is_whole else FEATURES_OF
        rows = (_measured(block, counts[block.text], model, features_of) for block in thread.blocks)
        features = np.fromiter(chain.from_iterable(rows), float).reshape(-1, len(FEATURES))
        return cls(thread, features, *_prior(model, is_whole), is_whole)

    def whole_outputs(self) -> dict[int, int]:
        """Returns the logged output counts by turn number, leaving out stubs."""
        turns = self.thread.turns
        visible = _sums(self.features[:, : THINKING + 1].sum(axis=1), [turn.output for turn in turns])
        return {
            turn.number: turn.usage.output
            for turn, tokens in zip(turns, visible.tolist(), strict=True)
            if turn.usage and turn.output and turn.usage.output >= max(1, STUB_SHARE * tokens)
        }

    def growth(self, turn: Turn) -> int | None:
        """Returns the billed growth since the parent turn, or None if an edit or model switch obscures it.

        A first prompt that is wholly in the log counts as growth from zero.
        """
        if self.is_whole and turn.number == 1 and turn.usage and not turn.edits:
            return turn.usage.prompt
        parent = self.thread.turn(turn.parent) if turn.parent else None
        if not parent or not parent.usage or not turn.usage or turn.edits or parent.model != turn.model:
            return None
        if has_head(self.thread.blocks, turn.added):  # billed all along, and only now logged
            return None
        return turn.usage.prompt - parent.usage.prompt


def _holds_whole_prompt(thread: Thread, counts: Mapping[str, int], model: ModelTraits) -> bool:
    """Whether the first bill matches the logged blocks, at the tokenizer ratio that later turns show."""

    def logged(blocks: Iterable[int]) -> int:
        return sum(counts[thread.blocks[block].text] for block in blocks)

    first = thread.turns[0]
    if thread.starts_midway or not first.usage or not has_head(thread.blocks, first.entered):
        return False
    ratios = [
        (turn.usage.prompt - parent.usage.prompt - parent.usage.output) / tokens
        for parent, turn in pairwise(thread.turns)
        if turn.parent == parent.number and turn.usage and parent.usage and not turn.edits
        if (tokens := logged(set(turn.added).difference(parent.output))) >= MIN_SAMPLE_TOKENS
    ]
    ratio = RATIO_MARGIN * max(model.prose_ratio, median(ratios)) if ratios else MAX_TOKENIZER_RATIO
    return first.usage.prompt <= min(ratio, MAX_TOKENIZER_RATIO) * logged(first.entered)


def _sums(values: Floats, groups: Sequence[Sequence[int]]) -> Floats:
    """Sums the values, or rows, of each group of blocks."""
    ends = np.cumsum([0, *map(len, groups)])
    chosen = values[np.fromiter(chain.from_iterable(groups), int)]
    running = np.concatenate([np.zeros((1, *values.shape[1:])), chosen.cumsum(axis=0)])
    sums: Floats = np.diff(running[ends], axis=0)
    return sums


def _measured(
    block: Block, tokens: int, model: ModelTraits, features_of: Mapping[Kind, tuple[int, int]]
) -> list[float]:
    row = [0.0] * len(FEATURES)
    text, each = features_of.get(block.kind, (PROSE, EACH_MESSAGE))
    if block.kind == "image":
        row[IMAGE] = image_tokens(block.media, model)
    elif block.component != "unlogged":
        row[text], row[each] = tokens, 1
        # Thinking's text may be whole, a summary or empty. A signature that is longer stands for the rest.
        row[SIGNATURE] = max(0, len(block.signature) - EMPTY_SIGNATURE - 4 / 3 * len(block.text))
        # A tokenizer with a smaller vocabulary than tiktoken's splits long words the most.
        row[WORD_LENGTH] = len(block.text) / CHARACTERS_PER_TOKEN - tokens
        row[RESULT_LINES] = block.text.count("\n") if text == RESULT else 0
        row[ARGUMENT_LINES] = block.text.count('":') if text == ARGUMENTS else 0
    return row


def _prior(model: ModelTraits, is_whole: bool) -> tuple[Floats, Floats]:
    """Returns the prior mean and covariance. A shared scale helps only if the whole prompt is logged."""
    prose, code, framing = model.prose_ratio, model.code_ratio, model.tool_framing
    weights_and_spreads = {
        PROSE: (prose, 0.15),
        INSTRUCTIONS: (prose, 0.15),
        ARGUMENTS: (code, 0.15),
        RESULT: (code, 0.15),
        INJECTED: (prose, 0.3),
        THINKING: (prose, 0.2),
        SIGNATURE: (0.17 * prose, 0.1),
        WORD_LENGTH: (WORD_LENGTH_WEIGHT if is_whole and prose > 1 else 0, 0.3),
        IMAGE: (1, 0.1),
        RESULT_LINES: (0, 0.7),
        ARGUMENT_LINES: (0, 6),
        EACH_MESSAGE: (3, 5),
        EACH_CALL: (framing, 20),
        EACH_RESULT: (framing, 20),
        EACH_INJECTED: (10, 80),
        EACH_THINKING: (5, 20),
    }
    weights, spreads = np.array([weights_and_spreads[feature] for feature in FEATURES], dtype=float).T
    together = SCALE_SPREAD * weights * (np.array(FEATURES) <= SIGNATURE) * is_whole
    return weights, np.diag(spreads**2) + np.outer(together, together)


def estimate_sizes(measured: SizeFeatures, training: Sequence[Turn]) -> Floats:
    """Estimates each block's size, with weights fitted to the bills of the `training` turns alone.

    A logged output count gives the size of that output in later prompts, hidden thinking included. It is used
    unless it is a stub, or the training turns are predicted better without it.
    """
    grown = [(turn, growth) for turn in training if (growth := measured.growth(turn)) and growth > 0]

    def error(sizes: Floats) -> float:
        predicted = _sums(sizes, [turn.added for turn, _ in grown])
        return float(np.median(np.abs(predicted / [growth for _, growth in grown] - 1)))

    outputs = measured.whole_outputs()
    with_outputs = _sizes(measured, grown, outputs)
    if not (grown and outputs):
        return with_outputs
    without = _sizes(measured, grown, {})
    return without if error(with_outputs) > error(without) + OUTPUT_MARGIN else with_outputs


def _sizes(measured: SizeFeatures, grown: Sequence[tuple[Turn, int]], outputs: dict[int, int]) -> Floats:
    thread, features = measured.thread, measured.features
    groups: list[Sequence[int]] = []
    targets, scales = [], []
    for turn, growth in grown:
        produced, output = thread.turn(turn.parent).output if turn.parent else (), outputs.get(turn.parent)
        if output and output < growth and set(turn.added).issuperset(produced):
            groups += [produced, [block for block in turn.added if block not in produced]]
            targets += [output, growth - output]
            scales += [growth, growth]
        else:
            groups.append(turn.added)
            targets.append(growth)
            scales.append(growth)
    weights = measured.prior
    if groups:
        weights = _fit(_sums(features, groups), np.array(targets), np.array(scales), measured)
    sizes = np.maximum(features @ weights, features.any(axis=1)).tolist()
    for number, output in outputs.items():
        _share_output(sizes, [thread.blocks[block] for block in thread.turn(number).output], output)
    return np.array(sizes)


def _share_output(sizes: list[float], blocks: Sequence[Block], output: int) -> None:
    """Scales a reply's blocks to its billed output. A surplus goes to thinking, the least certain part."""
    surplus = output - sum([sizes[block.id] for block in blocks])
    resized = [block for block in blocks if block.kind == "thinking" and surplus > 0] or blocks
    if whole := sum([sizes[block.id] for block in resized]):
        for block in resized:
            sizes[block.id] *= 1 + surplus / whole


def _fit(rows: Floats, targets: Floats, scales: Floats, measured: SizeFeatures) -> Floats:
    """Fits non-negative weights for the least absolute relative error, by reweighted ridge regression."""
    rows, targets = rows / scales[:, None], targets / scales
    pull = PRIOR_STRENGTH * np.linalg.inv(measured.covariance)
    weights, free = measured.prior, np.ones(len(FEATURES), dtype=bool)
    for _ in range(FIT_ROUNDS):
        trust = 1 / np.maximum(np.abs(rows @ weights - targets), 0.01)
        weighted = rows[:, free].T * trust
        weights = np.zeros(len(FEATURES))
        weights[free] = np.linalg.solve(
            weighted @ rows[:, free] + pull[np.ix_(free, free)],
            weighted @ targets + (pull @ measured.prior)[free],
        )
        free &= weights >= 0
        weights = np.maximum(weights, 0)
    return weights
