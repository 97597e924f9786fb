"""Items as a grid shows them, and one item in full."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, select

from redmark.models.metrics import Outcome, best_iou
from redmark.models.verdict import Box
from redmark.storage.annotating import review
from redmark.storage.records import EarlierPrompt, Prediction, StoredItem
from redmark.storage.rows import as_dict, earlier_records, prediction_rows, read_item, read_items
from redmark.storage.settings import read_settings
from redmark.storage.tables import scores
from redmark.storage.workspace import Workspace

LONGEST_PAGE = 200
_CAPTION = 300  # characters


@dataclass(frozen=True)
class TileTruth:
    answer: bool | None
    boxes: list[Box]


@dataclass(frozen=True)
class TilePrediction(TileTruth):
    run: str
    p_false: float | None
    score: float | None
    outcome: Outcome | None


@dataclass(frozen=True)
class Tile:
    pk: int
    id: str
    image: str
    width: int
    height: int
    caption: str
    state: str
    tags: list[str]
    truth: TileTruth | None
    predictions: list[TilePrediction]


@dataclass(frozen=True)
class TilePage:
    total: int | None  # None where it was not counted again
    tiles: list[Tile]


class ScoredPrediction(Prediction):
    outcome: Outcome | None
    ious: list[float]  # of each box with its best true box; empty where the truth has none


class ItemInFull(review.ReviewCase):
    state: str
    predictions: list[ScoredPrediction]  # of every run
    earlier_prompts: list[EarlierPrompt]


def _outcomes(connection: Connection, pks: Sequence[int]) -> dict[tuple[int, int], Outcome]:
    """By item and run."""
    scored = select(*scores.c["item_pk", "run_pk", "outcome"]).where(scores.c.item_pk.in_(pks))
    return {(item_pk, run_pk): outcome for item_pk, run_pk, outcome in connection.execute(scored)}


def tiles_of(connection: Connection, pks: Sequence[int], runs: Sequence[str] = ()) -> list[Tile]:
    """With these runs' predictions or, given none, with the one that the desk shows."""
    predicted = prediction_rows(connection, pks, brief=True)
    outcomes = _outcomes(connection, pks)

    def tile(item: StoredItem) -> Tile:
        rows = [row for run in runs for row in predicted[item.pk] if row.run == run]
        if not runs:
            rows = [row for row in predicted[item.pk] if row.run_pk == item.shown_run_pk]
        predictions = []
        for row in rows:
            shown = Prediction.model_validate(as_dict(row))
            outcome = outcomes.get((item.pk, row.run_pk))
            predictions.append(
                TilePrediction(shown.answer, shown.bboxes, shown.run, shown.p_false, shown.score, outcome)
            )
        truth = item.truth
        return Tile(
            *(item.pk, item.id, item.image, item.width, item.height),
            caption=(item.prompt or item.question)[:_CAPTION],
            state=item.state,
            tags=item.tags,
            truth=TileTruth(truth.answer, truth.bboxes) if truth else None,
            predictions=predictions,
        )

    return [tile(item) for item in read_items(connection, pks)]


def read_tiles(workspace: Workspace, pks: Sequence[int]) -> list[Tile]:
    with workspace.read() as connection:
        return tiles_of(connection, pks)


def in_full(workspace: Workspace, key: int | str) -> ItemInFull:
    with workspace.read() as connection:
        item = read_item(connection, key)
        case = review.case_of(connection, item)
        labels = read_settings(connection).labels
        true_boxes = case.truth.bboxes if case.truth else []
        outcomes = _outcomes(connection, [item.pk])
        predictions = [
            ScoredPrediction(
                **as_dict(row),
                outcome=outcomes.get((item.pk, row.run_pk)),
                ious=[best_iou(Box(*region["bbox"]), true_boxes) for region in row.boxes if true_boxes],
            ).with_actions(labels)
            for row in prediction_rows(connection, [item.pk])[item.pk]
        ]
        earlier = list(map(EarlierPrompt.model_validate, earlier_records(connection, [item.pk])[item.pk]))
        return ItemInFull(**dict(case), state=item.state, predictions=predictions, earlier_prompts=earlier)
