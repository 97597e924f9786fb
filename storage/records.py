"""The record: an item with its annotations and predictions, as items.jsonl has it and as table rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, TypeAdapter, model_validator
from sqlalchemy import ColumnElement, Connection, Row, bindparam, select

from redmark.models.errors import RedmarkError
from redmark.models.verdict import Judgement, Region, Text, Verdict
from redmark.storage import tables

MAX_REFERENCES = 16
PAGE = 2000  # rows a query or a transaction: small enough that a save never waits long behind one

Name = Annotated[str, Field(min_length=1, max_length=300)]
Trimmed = Annotated[Text, StringConstraints(strip_whitespace=True)]
Source = Literal["person", "model", "script"]
_REGIONS = TypeAdapter(list[Region])


class Annotation(Judgement):
    """One revision. A `review` settles the item; `returned` withdraws this annotator's answer until they redo it."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    annotator: Name = "imported"
    kind: Literal["answer", "skip", "review", "returned"] = "answer"
    source: Source = "person"
    comment: Text = ""  # the reason for a skip, or the reviewer's words
    reviewer: Name | None = None  # who returned it
    shown_run: Name | None = None  # the run whose prediction the annotator started from
    blind: bool = False
    seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    created_at: datetime | None = None

    @model_validator(mode="after")
    def _answers_have_a_verdict(self) -> Self:
        if self.kind in ("skip", "returned"):
            self.answer, self.boxes = None, []
        elif self.answer is None:
            raise ValueError('an annotation needs an "answer" of true or false, or "kind": "skip"')
        if self.created_at and not self.created_at.tzinfo:
            self.created_at = self.created_at.replace(tzinfo=UTC)
        return self


class Prediction(Verdict):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    run: Name = "imported"


class Record(BaseModel):
    """`image` and `references` are paths in a file, and stored names in a workspace."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: Name | None = None
    image: Annotated[str, Field(min_length=1)]
    references: Annotated[list[str], Field(max_length=MAX_REFERENCES)] = Field(default_factory=list)
    prompt: Trimmed = ""
    question: Trimmed = ""
    meta: dict[str, Any] = Field(default_factory=dict)
    tags: list[Name] = Field(default_factory=list)
    gold: bool = False
    archived: bool = False
    annotations: list[Annotation] = Field(default_factory=list)
    predictions: list[Prediction] = Field(default_factory=list)

    @model_validator(mode="after")
    def _says_what_to_check(self) -> Self:
        if not (self.prompt or self.question):
            raise ValueError("it has no prompt or question")
        return self


class Truth(Judgement):
    """What an item's annotations settle on, and where that came from."""

    annotator: str
    source: Source = "person"
    shown_run: str | None = None
    blind: bool = False


def dump_regions(regions: list[Region]) -> Any:
    return _REGIONS.dump_python(regions, exclude_defaults=True) if regions else []


def annotation_row(item_pk: int, annotation: Annotation, now: float, save_id: str | None = None) -> dict[str, Any]:
    created_at = annotation.created_at.timestamp() if annotation.created_at else now
    row = {"item_pk": item_pk, "save_id": save_id, "created_at": created_at, "latest": True}
    return vars(annotation) | row | {"boxes": dump_regions(annotation.boxes)}


def prediction_row(item_pk: int, run_pk: int, verdict: Verdict, now: float) -> dict[str, Any]:
    row = vars(verdict) | {
        "item_pk": item_pk,
        "run_pk": run_pk,
        "created_at": now,
        "boxes": dump_regions(verdict.boxes),
    }
    row.pop("run", None)
    return row


def as_dict(row: Row[*tuple[Any, ...]]) -> dict[str, Any]:
    return dict(zip(row._fields, row, strict=True))


def annotation_of(row: Row[Any]) -> Annotation:
    return Annotation.model_validate(as_dict(row) | {"created_at": datetime.fromtimestamp(row.created_at, UTC)})


_PKS = bindparam("pks", expanding=True, type_=tables.items.c.pk.type)
_ANNOTATIONS = (
    select(tables.annotations)
    .where(tables.annotations.c.item_pk.in_(_PKS))
    .order_by(tables.annotations.c.created_at, tables.annotations.c.pk)
)
_PREDICTIONS = (
    select(tables.predictions, tables.runs.c.name.label("run"))
    .join(tables.runs)
    .where(tables.predictions.c.item_pk.in_(_PKS))
    .order_by(tables.predictions.c.created_at, tables.predictions.c.run_pk)
)
_BRIEF_PREDICTIONS = _PREDICTIONS.with_only_columns(
    *tables.predictions.c["item_pk", "status", "answer", "p_false"], tables.runs.c.name.label("run")
)
_ITEMS = select(tables.items).where(tables.items.c.pk.in_(_PKS))
_ITEM_BY_PK = select(tables.items).where(tables.items.c.pk == bindparam("key"))
_ITEM_BY_ID = select(tables.items).where(tables.items.c.id == bindparam("key"))


def item_rows(connection: Connection, pks: Sequence[int]) -> list[Row[Any]]:
    """The items that exist, in the order asked for."""
    found = {row.pk: row for row in connection.execute(_ITEMS, {"pks": pks})}
    return [found[pk] for pk in pks if pk in found]


def item_row(connection: Connection, key: int | str) -> Row[Any]:
    """An item by its primary key or by its id."""
    row = connection.execute(_ITEM_BY_PK if isinstance(key, int) else _ITEM_BY_ID, {"key": key}).first()
    if row is None:
        raise RedmarkError(f'There is no item "{key}" in this workspace.')
    return row


def annotation_rows(connection: Connection, pks: Sequence[int]) -> dict[int, list[Row[Any]]]:
    """Every revision of these items, oldest first."""
    return _by_item(connection.execute(_ANNOTATIONS, {"pks": pks}).all())


def prediction_rows(connection: Connection, pks: Sequence[int], *, brief: bool = False) -> dict[int, list[Row[Any]]]:
    """Every prediction of these items, oldest first, each with its `run`. `brief` leaves out boxes and text."""
    return _by_item(connection.execute(_BRIEF_PREDICTIONS if brief else _PREDICTIONS, {"pks": pks}).all())


def _by_item(rows: Sequence[Any]) -> dict[int, list[Row[Any]]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row.item_pk].append(row)
    return grouped


def item_pages(connection: Connection, *where: ColumnElement[bool]) -> Iterator[Sequence[Row[Any]]]:
    """Items in import order, a page at a time, so that memory stays flat."""
    items, after = tables.items, 0
    while page := connection.execute(
        select(items).where(items.c.pk > after, *where).order_by(items.c.pk).limit(PAGE)
    ).all():
        yield page
        after = page[-1].pk


def item_histories(
    connection: Connection, *where: ColumnElement[bool]
) -> Iterator[tuple[Row[Any], list[Row[Any]], list[Row[Any]]]]:
    """Each item with its annotations and its predictions."""
    for page in item_pages(connection, *where):
        pks = [item.pk for item in page]
        annotations, predictions = annotation_rows(connection, pks), prediction_rows(connection, pks)
        yield from ((item, annotations[item.pk], predictions[item.pk]) for item in page)


def read_records(connection: Connection, *where: ColumnElement[bool]) -> Iterator[tuple[Row[Any], Record]]:
    for item, annotations, predictions in item_histories(connection, *where):
        parts = {"annotations": list(map(as_dict, annotations)), "predictions": list(map(as_dict, predictions))}
        yield item, Record.model_validate(as_dict(item) | parts)
