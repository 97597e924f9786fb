"""Everything that follows from an item's annotations and predictions: its truth, queue state and scores.

It is stored, so that no screen scans the workspace. Whoever writes an annotation or a prediction calls `refresh`.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, Table, bindparam, case, delete, func, insert, select, update

from redmark.models.agreement import consensus
from redmark.models.metrics import agree, score, score_claims
from redmark.storage import tables
from redmark.storage.catalogue import changes, facts
from redmark.storage.database import Database
from redmark.storage.records import Annotation, Prediction, StoredItem, Truth
from redmark.storage.rows import PAGE, annotation_of, annotation_rows, as_dict, prediction_rows, read_items
from redmark.storage.settings import Settings, read_settings

STATES = ("open", "done", "archived")
UNPREDICTED = 2.0  # a certainty above any prediction's, so that these items are served last
BOX_SIZES = {"small": 0.02, "medium": 0.2, "large": 1.0}  # the main error's largest share of the image


class Attention(IntEnum):
    """Why a reviewer should look at an item, the most pressing highest."""

    NONE = 0
    RETURNED = 1
    SKIPPED = 2
    BOXES_DIFFER = 3
    VERDICTS_DIFFER = 4


class RunFacts(NamedTuple):
    pk: int
    archived: bool
    settings: dict[str, Any]
    trained_on: set[str]


class ItemFacts(NamedTuple):
    """As much of an item as its standing depends on."""

    pk: int
    image: str
    width: int
    height: int
    gold: bool
    archived: bool
    requested_at: float


class Standing(NamedTuple):
    columns: dict[str, Any]  # of the items table
    latest: set[int]  # positions, among the revisions, of those in force
    scores: list[dict[str, Any]]
    claim_scores: list[dict[str, Any]]
    facts: list[facts.Fact]


def assess(
    item: ItemFacts | StoredItem,
    revisions: Sequence[Annotation],
    predictions: Sequence[Prediction],
    runs: Mapping[str, RunFacts],
    settings: Settings,
) -> Standing:
    """Revisions and predictions come oldest first."""
    revisions = [revision.confirmed() for revision in revisions]  # a suggested box is nobody's answer
    # Each annotator's last word is in force, and the last review whoever made it.
    last = {(None if revision.kind == "review" else revision.annotator): i for i, revision in enumerate(revisions)}
    latest = set(last.values())
    reviewed_at = last.pop(None, None)
    # A skip says nothing, so the answer before it stands.
    unskipped = {
        revision.annotator: i for i, revision in enumerate(revisions) if revision.kind in ("answer", "returned")
    }
    latest |= {i for i in unskipped.values() if revisions[i].kind == "answer"}
    responses = [revisions[i] for i in sorted(latest - {reviewed_at})]

    if reviewed_at is None:
        truth, attention = _agreed_truth(responses)
    else:
        truth = _truth(revisions[reviewed_at])
        since = [revisions[i] for i in last.values() if i > reviewed_at and revisions[i].kind == "answer"]
        attention = Attention.NONE if item.gold else _contest(truth, since)

    given = sum(revisions[i].kind != "returned" for i in last.values())  # one that was sent back is still owed
    newest = max((revision.created_at.timestamp() for revision in revisions if revision.created_at), default=0)
    state = _state(
        archived=item.archived,
        requested_at=item.requested_at,
        revised_at=newest,
        reviewed=reviewed_at is not None,
        is_short_of_answers=given < settings.overlap,
    )
    shown = _shown(predictions, runs, settings)
    columns = _columns_for(shown, runs) | {
        "state": state,
        "responses": given,
        "attention": 0 if item.archived else int(attention),
        "truth": truth and truth.model_dump(mode="json", exclude_defaults=True),
    }
    judged = _facts_for(item.pk, truth, shown)
    if item.archived or not truth:
        return Standing(columns, latest, [], [], judged)
    scores = [_score_row(item, prediction, runs, truth) for prediction in predictions]
    claim_scores = [
        {"run_pk": runs[prediction.run].pk, "item_pk": item.pk, "kind": kind, **vars(tally)}
        for prediction in predictions
        if prediction.claims
        for kind, tally in score_claims(prediction, truth).items()
    ]
    return Standing(columns, latest, scores, claim_scores, judged)


def _truth(annotation: Annotation, **changes: Any) -> Truth:
    return Truth.model_validate(vars(annotation) | changes)


def _contest(review: Truth, later_answers: list[Annotation]) -> Attention:
    if any(answer.answer != review.answer for answer in later_answers):
        return Attention.VERDICTS_DIFFER
    return Attention.NONE if all(agree(answer, review) for answer in later_answers) else Attention.BOXES_DIFFER


def _agreed_truth(responses: list[Annotation]) -> tuple[Truth | None, Attention]:
    answers = [response for response in responses if response.kind == "answer"]
    agreement = consensus(answers)
    if agreement == "verdicts_differ":
        return None, Attention.VERDICTS_DIFFER
    if agreement == "boxes_differ":
        return _truth(answers[0], boxes=[], claims=[], explanation=""), Attention.BOXES_DIFFER
    kinds = {response.kind for response in responses}
    attention = Attention.SKIPPED if "skip" in kinds else Attention.RETURNED if "returned" in kinds else Attention.NONE
    return (_truth(answers[0]) if answers else None), attention


def _state(*, archived: bool, requested_at: float, revised_at: float, reviewed: bool, is_short_of_answers: bool) -> str:
    if archived:
        return "archived"
    is_requested = bool(requested_at) and revised_at <= requested_at
    return "open" if is_requested or (is_short_of_answers and not reviewed) else "done"


def _shown(predictions: Sequence[Prediction], runs: Mapping[str, RunFacts], settings: Settings) -> Prediction | None:
    """The chosen run's prediction, else the newest that has an answer, else the newest."""
    live = [one for one in reversed(predictions) if not runs[one.run].archived and one.status != "failed"]
    return max(live, key=lambda one: (one.run == settings.shown_run, one.answer is not None), default=None)


def _facts_for(pk: int, truth: Truth | None, shown: Prediction | None) -> list[facts.Fact]:
    """An item's verdict and labels are its truth's or, lacking one, its prediction's."""
    judgement = truth or shown
    if judgement is None:
        return facts.judged(pk, None, [], None)
    labels = [region.label for region in judgement.boxes]
    return facts.judged(pk, judgement.answer, labels, shown.score if shown else None)


def _columns_for(shown: Prediction | None, runs: Mapping[str, RunFacts]) -> dict[str, Any]:
    if shown is None:
        return {"shown_run_pk": None, "certainty": UNPREDICTED}
    certainty = 0.0 if shown.answer is None else 1.0 if shown.p_false is None else abs(2 * shown.p_false - 1)
    return {"shown_run_pk": runs[shown.run].pk, "certainty": certainty}


def _score_row(
    item: ItemFacts | StoredItem, prediction: Prediction, runs: Mapping[str, RunFacts], truth: Truth
) -> dict[str, Any]:
    run, shown = runs[prediction.run], runs.get(truth.shown_run or "")
    p_false = prediction.p_false
    if p_false is None:
        p_false = 0.5 if prediction.answer is None else float(not prediction.answer)
    main = truth.boxes[0] if truth.boxes else None
    share = main.bbox.area / (item.width * item.height) if main else None
    return score(prediction, truth)._asdict() | {
        "item_pk": item.pk,
        "run_pk": run.pk,
        "truth": truth.answer,
        "p_false": prediction.p_false,
        "score": prediction.score,
        "wrongness": p_false if truth.answer else 1 - p_false,
        "label": main.label if main else "",
        "box_size": "" if share is None else next(name for name, most in BOX_SIZES.items() if share <= most),
        "annotator": truth.annotator,
        "source": truth.source,
        "primed": shown is run or bool(shown and run.settings and shown.settings == run.settings),
        "blind": truth.blind,
        "trained": item.image in run.trained_on,
    }


_ALL_RUNS = select(tables.runs.c.name, tables.runs.c.pk, tables.runs.c.archived, tables.runs.c.settings)
_TRAINED = select(tables.training_images).where(
    tables.training_images.c.run_pk.in_(bindparam("runs", expanding=True)),
    tables.training_images.c.image.in_(bindparam("images", expanding=True)),
)
_UPDATE_ITEM = update(tables.items).where(tables.items.c.pk == bindparam("item"))
_UPDATE_ANNOTATION = update(tables.annotations).where(tables.annotations.c.pk == bindparam("annotation"))
_DELETE_SCORES = {
    table: delete(table).where(
        table.c.run_pk.in_(select(tables.runs.c.pk)), table.c.item_pk.in_(bindparam("pks", expanding=True))
    )
    for table in (tables.scores, tables.claim_scores)
}
_INSERT_SCORES = {table: insert(table) for table in _DELETE_SCORES}
_TALLIES = select(tables.tallies)
_ADD_TO_TALLY = (
    update(tables.tallies)
    .where(tables.tallies.c.state == bindparam("of"))
    .values(count=tables.tallies.c["count"] + bindparam("change"))
)


def run_facts(connection: Connection, images: set[str]) -> dict[str, RunFacts]:
    runs = {
        name: RunFacts(pk, archived, made_with, set())
        for name, pk, archived, made_with in connection.execute(_ALL_RUNS)
    }
    by_pk = {run.pk: run for run in runs.values()}
    for run_pk, image in connection.execute(_TRAINED, {"runs": list(by_pk), "images": list(images)}):
        by_pk[run_pk].trained_on.add(image)
    return runs


def read_tallies(connection: Connection) -> dict[str, int]:
    return dict(connection.execute(_TALLIES).all())


def add_to_tallies(connection: Connection, changes: Counter[str]) -> None:
    if rows := [{"of": state, "change": change} for state, change in changes.items() if change]:
        connection.execute(_ADD_TO_TALLY, rows)


def refresh(connection: Connection, pks: Sequence[int], settings: Settings | None = None) -> None:
    """Recompute these items, at most a PAGE of them, inside the transaction that changed them."""
    settings = settings or read_settings(connection)
    items = read_items(connection, list(dict.fromkeys(pks)))
    if not items:
        return
    annotations = annotation_rows(connection, pks)
    predictions = prediction_rows(connection, pks)
    runs = run_facts(connection, {item.image for item in items})
    item_changes = []
    judged = []
    flag_changes = []
    scores: dict[Table, list[dict[str, Any]]] = {tables.scores: [], tables.claim_scores: []}
    tallies: Counter[str] = Counter()
    for item in items:
        revisions = annotations[item.pk]
        predicted = [Prediction.model_validate(as_dict(row)) for row in predictions[item.pk]]
        standing = assess(item, [annotation_of(row) for row in revisions], predicted, runs, settings)
        item_changes.append(standing.columns | {"item": item.pk})
        flag_changes += [
            {"annotation": row.pk, "latest": not row.latest}
            for i, row in enumerate(revisions)
            if row.latest != (i in standing.latest)
        ]
        judged += standing.facts
        scores[tables.scores] += standing.scores
        scores[tables.claim_scores] += standing.claim_scores
        tallies[item.state] -= 1
        tallies[standing.columns["state"]] += 1
    connection.execute(_UPDATE_ITEM, item_changes)
    if flag_changes:
        connection.execute(_UPDATE_ANNOTATION, flag_changes)
    for table, rows in scores.items():
        connection.execute(_DELETE_SCORES[table], {"pks": pks})
        if rows:
            connection.execute(_INSERT_SCORES[table], rows)
    add_to_tallies(connection, tallies)
    _replace_facts(connection, pks, judged)


def _replace_facts(connection: Connection, pks: Sequence[int], judged: list[facts.Fact]) -> None:
    facts.drop(connection, pks, facts.JUDGED)
    facts.add(connection, judged)
    changes.note(connection, pks)


def refresh_states(connection: Connection, pks: Sequence[int]) -> None:
    """The part of `refresh` that the overlap affects."""
    item, revision, settings = tables.items.c, tables.annotations.c, read_settings(connection)
    history = (func.max(case((revision.kind == "review", 1), else_=0)), func.max(revision.created_at))
    query = select(item.pk, item.state, item.responses, *history, item.archived, item.requested_at)
    query = query.join(tables.annotations).where(item.pk.in_(pks)).group_by(item.pk)
    moved: list[dict[str, Any]] = []
    tallies: Counter[str] = Counter()
    for pk, old, responses, reviewed, newest, archived, requested_at in connection.execute(query).all():
        new = _state(
            archived=archived,
            requested_at=requested_at,
            revised_at=newest,
            reviewed=reviewed,
            is_short_of_answers=responses < settings.overlap,
        )
        if new != old:
            moved.append({"item": pk, "state": new})
            tallies[old] -= 1
            tallies[new] += 1
    if moved:
        connection.execute(_UPDATE_ITEM, moved)
        changes.note(connection, (row["item"] for row in moved))
    add_to_tallies(connection, tallies)


def refresh_shown(connection: Connection, pks: Sequence[int]) -> None:
    """The part of `refresh` that depends on which runs the desk may show."""
    settings, runs = read_settings(connection), run_facts(connection, set())
    predictions = prediction_rows(connection, pks, brief=True)
    columns = []
    judged = []
    for item in read_items(connection, pks):
        shown = _shown([Prediction.model_validate(as_dict(row)) for row in predictions[item.pk]], runs, settings)
        columns.append(_columns_for(shown, runs) | {"item": item.pk})
        judged += _facts_for(item.pk, item.truth, shown)
    if columns:
        connection.execute(_UPDATE_ITEM, columns)
    _replace_facts(connection, pks, judged)


def refresh_all(
    database: Database,
    item_pks: Select[Any] | Sequence[int],
    recompute: Callable[[Connection, Sequence[int]], None] = refresh,
    **columns: Any,
) -> int:
    """Set these columns on many items and recompute them, in short transactions. Returns how many there were."""
    with database.read() as connection:
        pks = connection.scalars(item_pks.distinct()).all() if isinstance(item_pks, Select) else item_pks
    for start in range(0, len(pks), PAGE):
        page = pks[start : start + PAGE]
        with database.write() as connection:
            if columns:
                connection.execute(update(tables.items).where(tables.items.c.pk.in_(page)).values(columns))
            recompute(connection, page)
    return len(pks)
