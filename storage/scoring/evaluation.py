"""A run's scores against the truth. The command, the page and the report all read them from here."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from statistics import fmean
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, FromClause, Integer, case, cast, func, select

from redmark.models.metrics import LOCATED_IOU
from redmark.models.statistics import ConfidenceCurves, confidence_curves, mcnemar, share, wilson
from redmark.storage.catalogue.facts import meta_value
from redmark.storage.rows import as_dict
from redmark.storage.runs import require_run
from redmark.storage.scoring.figures import RIGHT, Change, ClaimAccuracy, Comparison, Evaluation, Metrics
from redmark.storage.tables import claim_scores, predictions, scores
from redmark.storage.workspace import Workspace

OWN_SLICES = ("label", "box_size", "annotator", "source")  # anything else is a key of `meta`
IOU_THRESHOLDS = [step / 20 for step in range(1, 20)]


def slice_value(key: str) -> ColumnElement[Any]:
    """`meta.source` reaches a meta key that has the name of one of our own slices."""
    return scores.c[key] if key in OWN_SLICES else meta_value(key.removeprefix("meta."), scores.c.item_pk)


def _count(condition: ColumnElement[bool]) -> ColumnElement[int]:
    return func.coalesce(func.sum(case((condition, 1), else_=0)), 0)


def _tallies(
    connection: Connection, where: list[ColumnElement[bool]], *keys: ColumnElement[Any]
) -> dict[tuple[Any, ...], Counter[str]]:
    """What `Metrics.of` takes, for each combination of the keys' values."""
    row = scores.c
    sums = {
        "n": func.count(),
        "n_false": _count(~row.truth),
        "n_located": func.count(row.iou),
        "hit": _count(row.iou >= LOCATED_IOU),
        "tp": func.sum(row.tp),
        "fp": func.sum(row.fp),
        "fn": func.sum(row.fn),
    }
    named = [key.label(f"key{index}") for index, key in enumerate(keys)]
    query = select(*named, row.outcome, *sums.values())
    tallies: defaultdict[tuple[Any, ...], Counter[str]] = defaultdict(Counter)
    for found in connection.execute(query.select_from(scores).where(*where).group_by(*named, row.outcome)):
        outcome, *numbers = found[len(keys) :]
        counts = dict(zip(sums, numbers, strict=True))
        tallies[tuple(found[: len(keys)])].update(counts | {outcome: counts["n"]})
    return tallies


class _Provenance(NamedTuple):
    """The columns of `scores` that say how far a truth can be trusted."""

    trained: bool
    primed: bool
    blind: bool
    source: str


def evaluate(
    workspace: Workspace, run: str, *, by: str | None = None, against: str | None = None, include_trained: bool = False
) -> Evaluation:
    with workspace.read() as connection:
        run_pk = require_run(connection, run).pk
        of_run = [scores.c.run_pk == run_pk]
        counted = of_run if include_trained else [*of_run, ~scores.c.trained]
        tallies = _tallies(connection, of_run, *scores.c[_Provenance._fields])
        parts = {_Provenance(*key): tally for key, tally in tallies.items()}

        def metrics(wanted: Callable[[_Provenance], bool]) -> Metrics:
            chosen = (tally for part, tally in parts.items() if wanted(part) and (include_trained or not part.trained))
            return Metrics.of(sum(chosen, Counter()))

        overall = metrics(lambda part: True)
        curves = _confidence(connection, counted)
        by_score = _ranking(connection, counted)
        if not curves.n_confidence:  # a run of bare scores is ranked by those
            curves = curves.model_copy(update=by_score.model_dump(include={"auc", "auc_ci", "roc"}))
        result = Evaluation(
            **dict(overall),
            **dict(curves),
            n_score=by_score.n_confidence,
            score_auc=by_score.auc,
            score_auc_ci=by_score.auc_ci,
            claims=_claim_accuracies(connection, counted),
            run=run,
            localisation_curve=_localisation_curve(connection, counted, overall.n_located),
            primed=metrics(lambda part: part.primed).n,
            unprimed=metrics(lambda part: not part.primed),
            blind=metrics(lambda part: part.blind),
            synthetic=metrics(lambda part: part.source != "person").n,
            trained=sum(tally["n"] for part, tally in parts.items() if part.trained),
            trained_included=include_trained,
        )
        if by:
            groups = sorted(_tallies(connection, counted, slice_value(by)).items())
            result.by = by
            result.groups = {value: Metrics.of(tally) for (value,), tally in groups}
            result.macro_accuracy = fmean(group.accuracy or 0 for group in result.groups.values()) if groups else None
        if against:
            result.against = _compare(connection, run_pk, against, include_trained)
        any_prediction = connection.scalar(select(predictions.c.item_pk).where(predictions.c.run_pk == run_pk).limit(1))
    result.notes = list(_notes(result, has_predictions=any_prediction is not None))
    return result


def _tallied_by(
    connection: Connection, counted: list[ColumnElement[bool]], column: ColumnElement[float]
) -> list[tuple[float, int, int]]:
    """Each value of the column, in rising order, with how many bad and good images have it."""
    bad = func.sum(cast(~scores.c.truth, Integer))
    query = select(column, bad, func.count() - bad).where(*counted, column.is_not(None))
    return list(connection.execute(query.group_by(column).order_by(column)).tuples())


def _confidence(connection: Connection, counted: list[ColumnElement[bool]]) -> ConfidenceCurves:
    return confidence_curves(_tallied_by(connection, counted, scores.c.p_false))


def _ranking(connection: Connection, counted: list[ColumnElement[bool]]) -> ConfidenceCurves:
    """A score can be on any scale, so only its order counts, and the calibration in this means nothing."""
    best_first = reversed(_tallied_by(connection, counted, scores.c.score))
    return confidence_curves([(0, bad, good) for _, bad, good in best_first])


def _claim_accuracies(connection: Connection, counted: list[ColumnElement[bool]]) -> dict[str, ClaimAccuracy]:
    row = claim_scores.c
    same_prediction = (scores.c.run_pk == row.run_pk) & (scores.c.item_pk == row.item_pk)
    query = select(row.kind, func.sum(row.n), func.sum(row.false_pass), func.sum(row.false_alarm))
    query = query.select_from(claim_scores.join(scores, same_prediction)).where(*counted)
    accuracies = {}
    for kind, n, false_pass, false_alarm in connection.execute(query.group_by(row.kind).order_by(row.kind)):
        right = n - false_pass - false_alarm
        accuracies[kind] = ClaimAccuracy(
            n=n, false_pass=false_pass, false_alarm=false_alarm, accuracy=share(right, n), accuracy_ci=wilson(right, n)
        )
    return accuracies


def _localisation_curve(
    connection: Connection, counted: list[ColumnElement[bool]], n_located: int
) -> list[tuple[float, float]]:
    if not n_located:
        return []
    query = select(*(_count(scores.c.iou >= threshold) for threshold in IOU_THRESHOLDS))
    hits = connection.execute(query.where(*counted, scores.c.iou > 0)).one()
    return [(threshold, hit / n_located) for threshold, hit in zip(IOU_THRESHOLDS, hits, strict=True)]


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


def _compare(connection: Connection, run_pk: int, against: str, include_trained: bool) -> Comparison:
    other, joined = paired_with(require_run(connection, against).pk)
    where = [scores.c.run_pk == run_pk]
    if not include_trained:
        where += [~scores.c.trained, ~other.c.trained]

    def change(measure: str) -> Change:
        query = select(*(_count(condition).label(kind) for kind, condition in changes(other)[measure].items()))
        counts = connection.execute(query.select_from(scores.join(other, joined)).where(*where)).one()
        n = sum(counts)
        return Change(
            **as_dict(counts),
            n=n,
            before=share(counts.both_right + counts.broken, n),
            after=share(counts.both_right + counts.fixed, n),
            p_value=mcnemar(counts.fixed, counts.broken),
        )

    return Comparison(**dict(change("verdict")), run=against, localisation=change("localisation"))


def _notes(result: Evaluation, *, has_predictions: bool) -> Iterator[str]:
    has_left_out = result.trained and not result.trained_included
    if has_left_out:
        yield f"{result.trained:,} items are left out, because this checkpoint was trained on their images."
    if not result.n:
        cause = "none of its items has a settled annotation yet" if has_predictions else "it has no predictions yet"
        if not has_left_out:
            yield f"There is nothing to score: {cause}."
        return
    if result.trained and result.trained_included:
        yield f"{result.trained:,} of these items were in this checkpoint's training data."
    if result.primed:
        yield f"{result.primed:,} of {result.n:,} annotations began as this run's own prediction, which flatters it."
    if result.synthetic:
        yield f"{result.synthetic:,} of {result.n:,} truths were made by a script or a model."
    if not result.n_located:
        yield "No truth here has a box, so there is no localisation."
    if not result.n_confidence and result.n_score:
        yield "This run gives scores and no p_false, so its AUC is of the scores, and there is no calibration."
    elif not result.n_confidence:
        yield "This run gives no p_false, so there is no AUC or calibration."
    elif result.auc is None:
        yield "The items with a p_false all have the same truth, so there is no AUC."
    if list(result.groups or ()) == [""]:
        yield f'No scored item has a value for "{result.by}".'
    if result.against and not result.against.n:
        yield "The two runs have no scored item in common."
