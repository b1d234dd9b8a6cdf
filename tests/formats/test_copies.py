import random
from itertools import permutations

from ctxlab.formats.copies import merged
from ctxlab.formats.records import Record
from ctxlab.formats.report import Report
from ctxlab.formats.source import Source


def test_overlapping_copies_merge_in_place_and_keep_true_repeats():
    copies = [
        Source.of("s", text, map(Record._make, enumerate(text, 1))) for text in ("Habbc", "Hcdefg", "Hgh")
    ]
    for order in permutations(copies):
        assert "".join(letter for _, letter in merged(order, str, Report())) == "Habbcdefgh"


def test_a_long_line_that_is_repeated_far_apart_is_stored_once():
    image, *fillers = (random.Random(seed).randbytes(1 << 19).hex() for seed in range(7))
    once, thrice = ([image, *fillers], [image, *fillers[:3], image, *fillers[3:], image])
    sizes = [
        sum(map(len, Source.of("s", "p", map(Record._make, enumerate(texts))).pieces))
        for texts in (once, thrice)
    ]
    assert sizes[1] < 1.05 * sizes[0]
