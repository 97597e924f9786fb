"""How far annotators agree, how they do on gold items, and how far predictions sway them."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import combinations, permutations
from statistics import fmean, median
from typing import Any

from models.agreement import box_f1, krippendorff_alpha
from models.metrics import agree
from models.verdict import Judgement
from storage.desk import shown_predictions
from storage.records import Annotation, annotation_of, annotation_rows, item_pages
from storage.tables import items
from storage.workspace import Workspace


@dataclass
class _Tally:
    answers: int = 0
    skips: int = 0
    returned: int = 0
    seconds: list[float] = field(default_factory=list)
    with_peers: list[bool] = field(default_factory=list)
    with_review: list[bool] = field(default_factory=list)
    on_gold: list[bool] = field(default_factory=list)


def _share(outcomes: list[bool]) -> dict[str, Any]:
    return {"n": len(outcomes), "share": fmean(outcomes) if outcomes else None}


def team_report(workspace: Workspace) -> dict[str, Any]:
    """Only people's answers count here. A figure with nothing behind it is None."""
    people: defaultdict[str, _Tally] = defaultdict(_Tally)
    verdict_units: list[list[bool | None]] = []
    box_pairs: list[tuple[Judgement, Judgement]] = []
    sway: dict[str, dict[str, list[bool]]] = {group: {"verdict": [], "boxes": []} for group in ("shown", "blind")}

    with workspace.read() as connection:
        for page in item_pages(connection, items.c.responses > 0, ~items.c.archived):
            pks = [item.pk for item in page]
            history, predictions = annotation_rows(connection, pks), shown_predictions(connection, pks)
            for item in page:
                for row in history[item.pk]:
                    if row.kind == "returned":
                        people[row.annotator].returned += 1
                latest = [annotation_of(row) for row in history[item.pk] if row.latest and row.source == "person"]
                answers = _credit(people, latest, gold=item.gold)
                if len(answers) > 1:
                    verdict_units.append([answer.answer for answer in answers])
                    box_pairs += [(a, b) for a, b in combinations(answers, 2) if a.answer is b.answer is False]
                _note_sway(sway, answers, predictions.get(item.pk))

    return {
        "shared_items": len(verdict_units),
        "verdict_alpha": krippendorff_alpha(verdict_units),
        "box_f1": box_f1(box_pairs),
        "sway": {group: {what: _share(same) for what, same in parts.items()} for group, parts in sway.items()},
        "annotators": {
            name: {
                "answers": tally.answers,
                "skips": tally.skips,
                "returned": tally.returned,
                "median_seconds": median(tally.seconds) if tally.seconds else None,
                "peers": _share(tally.with_peers),
                "review": _share(tally.with_review),
                "gold": _share(tally.on_gold),
            }
            for name, tally in sorted(people.items())
        },
    }


def _credit(people: defaultdict[str, _Tally], latest: list[Annotation], *, gold: bool) -> list[Annotation]:
    """Add one item's revisions to each person's tally, and return the answers among them."""
    review = next((revision for revision in latest if revision.kind == "review"), None)
    answers = [revision for revision in latest if revision.kind == "answer"]
    for revision in latest:
        if revision.kind == "skip":
            people[revision.annotator].skips += 1
    for answer in answers:
        tally = people[answer.annotator]
        tally.answers += 1
        if answer.seconds is not None:
            tally.seconds.append(answer.seconds)
        if review:
            # An answer from before the review may be the very one that was made gold.
            tested = gold and answer.created_at and review.created_at and answer.created_at > review.created_at
            (tally.on_gold if tested else tally.with_review).append(agree(answer, review))
    for answer, other in permutations(answers, 2):
        people[answer.annotator].with_peers.append(agree(answer, other))
    return answers


def _note_sway(
    sway: dict[str, dict[str, list[bool]]], answers: list[Annotation], prediction: dict[str, Any] | None
) -> None:
    if not prediction or prediction["answer"] is None:
        return
    predicted = Judgement.model_validate(prediction)
    for answer in answers:
        if answer.blind or answer.shown_run == prediction["run"]:
            group = sway["blind" if answer.blind else "shown"]
            group["verdict"].append(answer.answer == predicted.answer)
            if predicted.boxes:
                group["boxes"].append(agree(answer, predicted))
