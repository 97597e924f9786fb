"""A run's scores against the truth. The command, the page and the report all read them from here."""

from collections import Counter, defaultdict
from statistics import fmean
from typing import Any, get_args

from sqlalchemy import ColumnElement, Connection, FromClause, Integer, case, cast, func, select

from redmark.models.metrics import LOCATED_IOU, Outcome
from redmark.models.statistics import confidence_curves, mcnemar, share, wilson
from redmark.storage.runs import require_run
from redmark.storage.search import meta_value
from redmark.storage.tables import items, predictions, scores
from redmark.storage.workspace import Workspace

RIGHT: tuple[Outcome, ...] = ("right_pass", "located", "misplaced", "right_fail")
OWN_SLICES = ("label", "box_size", "annotator", "source")  # anything else is a key of `meta`
IOU_THRESHOLDS = [step / 20 for step in range(1, 20)]


def slice_value(key: str) -> ColumnElement[Any]:
    """`meta.source` reaches a meta key that has the name of one of our own slices."""
    return scores.c[key] if key in OWN_SLICES else meta_value(key.removeprefix("meta."))


def _count(condition: ColumnElement[bool]) -> ColumnElement[int]:
    return func.coalesce(func.sum(case((condition, 1), else_=0)), 0)


def _metrics(tally: Counter[str]) -> dict[str, Any]:
    n, right, caught = (
        tally["n"],
        sum(tally[outcome] for outcome in RIGHT),
        sum(tally[outcome] for outcome in RIGHT[1:]),
    )
    ratios = {
        "accuracy": (right, n),
        "localisation": (tally["hit"], tally["n_located"]),
        "precision": (caught, caught + tally["false_alarm"]),  # of failing verdicts
        "recall": (caught, tally["n_false"]),
        "box_precision": (tally["tp"], tally["tp"] + tally["fp"]),
        "box_recall": (tally["tp"], tally["tp"] + tally["fn"]),
    }
    result: dict[str, Any] = {
        key: tally[key]
        for key in ("n", "false_pass", "false_alarm", "no_answer", "n_false", "n_located", "tp", "fp", "fn")
    }
    for name, counts in ratios.items():
        result |= {name: share(*counts), f"{name}_ci": wilson(*counts)}
    return result | {"outcomes": {outcome: tally[outcome] for outcome in get_args(Outcome)}}


def _tallies(
    connection: Connection, where: list[ColumnElement[bool]], *keys: ColumnElement[Any]
) -> dict[Any, Counter[str]]:
    """Counts for each combination of the keys' values."""
    row = scores.c
    sums = {
        "n": func.count(),
        "n_false": _count(~row.truth),
        "n_located": func.count(row.iou),
        "hit": _count(row.iou >= LOCATED_IOU),
    }
    named = [key.label(f"key{index}") for index, key in enumerate(keys)]
    query = select(*named, row.outcome, *sums.values(), *(func.sum(row[name]) for name in ("tp", "fp", "fn")))
    source = scores.join(items) if items in query.get_final_froms() else scores
    tallies: defaultdict[Any, Counter[str]] = defaultdict(Counter)
    for found in connection.execute(query.select_from(source).where(*where).group_by(*named, row.outcome)):
        outcome, *numbers = found[len(keys) :]
        tallies[tuple(found[: len(keys)])].update(
            {outcome: numbers[0], **dict(zip((*sums, "tp", "fp", "fn"), numbers, strict=True))}
        )
    return tallies


def evaluate(
    workspace: Workspace, run: str, *, by: str | None = None, against: str | None = None, include_trained: bool = False
) -> dict[str, Any]:
    row = scores.c
    with workspace.read() as connection:
        run_pk = require_run(connection, run).pk
        counted = [row.run_pk == run_pk, *([] if include_trained else [~row.trained])]
        parts = _tallies(connection, [row.run_pk == run_pk], row.trained, row.primed, row.blind, row.source)

        def total(**wanted: object) -> Counter[str]:
            wanted = wanted if include_trained else {"trained": False} | wanted
            keyed = (
                (dict(zip(("trained", "primed", "blind", "source"), key, strict=True)), tally)
                for key, tally in parts.items()
            )
            return sum((tally for key, tally in keyed if wanted.items() <= key.items()), Counter())

        result = {"run": run, **_metrics(total())}
        bad = func.sum(cast(~row.truth, Integer))
        confidences = (
            select(row.p_false, bad, func.count() - bad).where(*counted, row.p_false.is_not(None)).group_by(row.p_false)
        )
        result |= confidence_curves([tuple(found) for found in connection.execute(confidences.order_by(row.p_false))])
        hits = connection.execute(
            select(*(_count(row.iou >= threshold) for threshold in IOU_THRESHOLDS)).where(*counted, row.iou > 0)
        ).one()
        result["localisation_curve"] = [
            [t, hit / result["n_located"]] for t, hit in zip(IOU_THRESHOLDS, hits, strict=True) if result["n_located"]
        ]
        result |= {
            "primed": total(primed=True)["n"],
            "unprimed": _metrics(total(primed=False)),
            "blind": _metrics(total(blind=True)),
            "synthetic": result["n"] - total(source="person")["n"],
            "trained": total(trained=True)["n"],
            "trained_included": include_trained,
        }
        if by:
            groups = {
                key: _metrics(tally) for (key,), tally in sorted(_tallies(connection, counted, slice_value(by)).items())
            }
            result |= {
                "by": by,
                "groups": groups,
                "macro_accuracy": fmean(g["accuracy"] for g in groups.values()) if groups else None,
            }
        if against:
            result["against"] = _compare(connection, run_pk, against, include_trained)
        has_predictions = connection.scalar(
            select(predictions.c.item_pk).where(predictions.c.run_pk == run_pk).limit(1)
        )
    return result | {"notes": _notes(result, has_predictions is not None)}


def paired_with(other_pk: int) -> tuple[FromClause, ColumnElement[bool]]:
    """The other run's scores, and the condition that joins them to this run's."""
    other = scores.alias("other")
    return other, (other.c.item_pk == scores.c.item_pk) & (other.c.run_pk == other_pk)


def changes(other: FromClause) -> dict[str, dict[str, ColumnElement[bool]]]:
    """What became of each item between the other run and this one, for verdicts and for boxes."""

    def kinds(now: ColumnElement[bool], before: ColumnElement[bool]) -> dict[str, ColumnElement[bool]]:
        return {
            "fixed": now & ~before,
            "broken": ~now & before,
            "both_right": now & before,
            "both_wrong": ~now & ~before,
        }

    return {
        "verdict": kinds(scores.c.outcome.in_(RIGHT), other.c.outcome.in_(RIGHT)),
        "localisation": kinds(scores.c.iou >= LOCATED_IOU, other.c.iou >= LOCATED_IOU),
    }


def _compare(connection: Connection, run_pk: int, against: str, include_trained: bool) -> dict[str, Any]:
    other, joined = paired_with(require_run(connection, against).pk)
    where = [scores.c.run_pk == run_pk, *([] if include_trained else [~scores.c.trained, ~other.c.trained])]
    compared = {}
    for measure, kinds in changes(other).items():
        counts = connection.execute(
            select(*map(_count, kinds.values())).select_from(scores.join(other, joined)).where(*where)
        ).one()
        (fixed, broken, both_right, *_), n = counts, sum(counts)
        rates = {
            "before": share(both_right + broken, n),
            "after": share(both_right + fixed, n),
            "p_value": mcnemar(fixed, broken),
        }
        compared[measure] = {"n": n, **dict(zip(kinds, counts, strict=True)), **rates}
    return {"run": against, **compared["verdict"], "localisation": compared["localisation"]}


def _notes(result: dict[str, Any], has_predictions: bool) -> list[str]:
    n, trained = result["n"], result["trained"]
    left_out = [f"{trained:,} items are left out, because this checkpoint was trained on their images."] * (
        not result["trained_included"] and trained > 0
    )
    if not n:
        cause = "none of its items has a settled annotation yet" if has_predictions else "it has no predictions yet"
        return left_out or [f"There is nothing to score: {cause}."]
    conditional = {
        f"{trained:,} of these items were in this checkpoint's training data.": result["trained_included"] and trained,
        f"{result['primed']:,} of {n:,} annotations began as this run's own prediction, which flatters it.": result[
            "primed"
        ],
        f"{result['synthetic']:,} of {n:,} truths were made by a script or a model.": result["synthetic"],
        "No truth here has a box, so there is no localisation.": not result["n_located"],
        "This run gives no p_false, so there is no AUC or calibration.": not result["n_confidence"],
        "The items with a p_false all have the same truth, so there is no AUC.": result["n_confidence"]
        and result["auc"] is None,
        f'No scored item has a value for "{result.get("by")}".': list(result.get("groups", ())) == [""],
        "The two runs have no scored item in common.": "against" in result and not result["against"]["n"],
    }
    return left_out + [note for note, applies in conditional.items() if applies]
