"""What several people's judgements of one image add up to."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Literal

from redmark.models.metrics import AGREED_IOU, Opinion, agree, match
from redmark.models.verdict import Judgement

Consensus = Literal["agreed", "boxes_differ", "verdicts_differ"]


def consensus(judgements: Sequence[Judgement]) -> Consensus:
    if len({judgement.answer for judgement in judgements}) > 1:
        return "verdicts_differ"
    return "agreed" if all(agree(a, b) for a, b in combinations(judgements, 2)) else "boxes_differ"


def box_f1(pairs: Iterable[tuple[Opinion, Opinion]]) -> float | None:
    """The share of all boxes that have a partner on the other side. None if nobody drew one."""
    paired = drawn = 0
    for a, b in pairs:
        paired += 2 * len(match(a.bboxes, b.bboxes, AGREED_IOU))
        drawn += len(a.bboxes) + len(b.bboxes)
    return paired / drawn if drawn else None


def krippendorff_alpha(units: Iterable[Sequence[object]]) -> float | None:
    """Nominal alpha over units, each the values given to one item. None where it is undefined."""
    totals: Counter[object] = Counter()
    observed = 0.0
    for values in units:
        if len(values) > 1:
            counts = Counter(values)
            totals += counts
            observed += _unequal_pairs(counts) / (len(values) - 1)
    expected = _unequal_pairs(totals)
    return 1 - (totals.total() - 1) * observed / expected if expected else None


def _unequal_pairs(counts: Counter[object]) -> int:
    return counts.total() ** 2 - sum(count**2 for count in counts.values())
