"""Items, revisions and predictions as the page shows them. Every box in them has its action."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, field_serializer
from sqlalchemy import Connection, bindparam, select

from redmark.models.verdict import Labels
from redmark.storage.records import Annotation, Prediction, StoredItem
from redmark.storage.rows import annotation_rows, as_dict
from redmark.storage.tables import items, predictions, runs

_SHOWN = (
    select(predictions, runs.c.name.label("run"))
    .select_from(items)
    .join(predictions, (predictions.c.item_pk == items.c.pk) & (predictions.c.run_pk == items.c.shown_run_pk))
    .join(runs)
    .where(items.c.pk.in_(bindparam("pks", expanding=True, type_=items.c.pk.type)))
)


class ItemView(BaseModel):
    """What any page needs to show an item. `meta` is left out, since it can hold the answer."""

    pk: int
    id: str
    image: str
    width: int
    height: int
    references: list[str]
    prompt: str
    question: str


class Revision(Annotation):
    pk: int
    latest: bool  # it is in force

    @field_serializer("created_at")
    def _as_seconds(self, moment: datetime) -> float:
        return moment.timestamp()


def view_of(item: StoredItem) -> ItemView:
    return ItemView.model_validate(item, from_attributes=True)


def read_revisions(connection: Connection, pks: Sequence[int], labels: Labels) -> dict[int, list[Revision]]:
    """By item, oldest first."""
    rows = annotation_rows(connection, pks)
    return {pk: [Revision.model_validate(as_dict(row)).with_actions(labels) for row in rows[pk]] for pk in pks}


def shown_predictions(connection: Connection, pks: Sequence[int], labels: Labels) -> dict[int, Prediction]:
    """By item, for those that have one."""
    rows = connection.execute(_SHOWN, {"pks": pks})
    return {row.item_pk: Prediction.model_validate(as_dict(row)).with_actions(labels) for row in rows}
