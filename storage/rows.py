"""Records to table rows and back, and the queries that fetch them by item."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic import JsonValue, TypeAdapter
from sqlalchemy import ColumnElement, Connection, Row, Table, bindparam, select

from redmark.models.verdict import Judgement, Region, Verdict
from redmark.storage import tables
from redmark.storage.records import Annotation, EarlierPrompt, NoSuchItem, Record, StoredItem

PAGE = 2000  # rows a query or a transaction: small enough that a save never waits long behind one
_REGIONS = TypeAdapter(list[Region])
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
    *tables.predictions.c["item_pk", "run_pk", "status", "answer", "p_false", "score", "boxes"],
    tables.runs.c.name.label("run"),
)
_EARLIER = select(tables.earlier_prompts).where(tables.earlier_prompts.c.item_pk.in_(_PKS)).order_by("pk")
_ITEMS = select(tables.items).where(tables.items.c.pk.in_(_PKS))
_ITEM_BY_PK = select(tables.items).where(tables.items.c.pk == bindparam("key"))
_ITEM_BY_ID = select(tables.items).where(tables.items.c.id == bindparam("key"))


def dump_regions(regions: list[Region]) -> Any:
    return _REGIONS.dump_python(regions, mode="json", exclude_defaults=True) if regions else []


def _json_columns(judgement: Judgement) -> dict[str, JsonValue]:
    return {"boxes": dump_regions(judgement.boxes), "claims": [claim.model_dump() for claim in judgement.claims]}


def annotation_row(item_pk: int, annotation: Annotation, now: float, save_id: str | None = None) -> dict[str, Any]:
    created_at = annotation.created_at.timestamp() if annotation.created_at else now
    row = {"item_pk": item_pk, "save_id": save_id, "created_at": created_at, "latest": True}
    return vars(annotation) | row | _json_columns(annotation)


def prediction_row(item_pk: int, run_pk: int, verdict: Verdict, now: float) -> dict[str, Any]:
    row = vars(verdict) | {
        "item_pk": item_pk,
        "run_pk": run_pk,
        "created_at": now,
        **_json_columns(verdict),
    }
    row.pop("run", None)
    return row


def earlier_row(item_pk: int, identity: str, earlier: EarlierPrompt) -> dict[str, Any]:
    return {"item_pk": item_pk, "identity": identity, "record": earlier.model_dump(mode="json", exclude_defaults=True)}


def insert_tuples(
    connection: Connection, table: Table, rows: Sequence[tuple[Any, ...]], names: Sequence[str] = ()
) -> None:
    """Straight to the driver, with values as it takes them. SQLAlchemy's work on each row took a sixth of an import."""
    if not rows:
        return
    dialect = connection.dialect
    columns = [dialect.identifier_preparer.quote(name) for name in names or table.columns.keys()]
    marks = ", ".join(["?" if dialect.paramstyle == "qmark" else "%s"] * len(columns))
    connection.exec_driver_sql(f"INSERT INTO {table.name} ({', '.join(columns)}) VALUES ({marks})", list(rows))


def as_dict(row: Row[*tuple[Any, ...]]) -> dict[str, Any]:
    return dict(zip(row._fields, row, strict=True))


def annotation_of(row: Row[Any]) -> Annotation:
    return Annotation.model_validate(as_dict(row) | {"created_at": datetime.fromtimestamp(row.created_at, UTC)})


def read_items(connection: Connection, pks: Sequence[int]) -> list[StoredItem]:
    """The items that exist, in the order asked for."""
    found = {item.pk: item for item in map(StoredItem._make, connection.execute(_ITEMS, {"pks": pks}))}
    return [found[pk] for pk in pks if pk in found]


def read_item(connection: Connection, key: int | str) -> StoredItem:
    """An item by its primary key or by its id."""
    row = connection.execute(_ITEM_BY_PK if isinstance(key, int) else _ITEM_BY_ID, {"key": key}).first()
    if row is None:
        raise NoSuchItem(
            "That item has been deleted." if isinstance(key, int) else f'There is no item "{key}" in this workspace.'
        )
    return StoredItem._make(row)


def annotation_rows(connection: Connection, pks: Sequence[int]) -> dict[int, list[Row[Any]]]:
    """Every revision of these items, oldest first."""
    return _by_item(connection.execute(_ANNOTATIONS, {"pks": pks}).all())


def prediction_rows(connection: Connection, pks: Sequence[int], *, brief: bool = False) -> dict[int, list[Row[Any]]]:
    """Every prediction of these items, oldest first, each with its `run`. `brief` leaves out claims and text."""
    return _by_item(connection.execute(_BRIEF_PREDICTIONS if brief else _PREDICTIONS, {"pks": pks}).all())


def earlier_records(connection: Connection, pks: Sequence[int]) -> dict[int, list[dict[str, Any]]]:
    """The earlier prompts of these items, oldest first."""
    rows = _by_item(connection.execute(_EARLIER, {"pks": pks}).all())
    return defaultdict(list, {pk: [row.record for row in found] for pk, found in rows.items()})


def _by_item(rows: Sequence[Any]) -> dict[int, list[Row[Any]]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row.item_pk].append(row)
    return grouped


def item_page(connection: Connection, after: int, *where: ColumnElement[bool]) -> list[StoredItem]:
    """The next items in import order."""
    query = select(tables.items).where(tables.items.c.pk > after, *where).order_by(tables.items.c.pk).limit(PAGE)
    return [StoredItem._make(row) for row in connection.execute(query).all()]


def item_pages(connection: Connection, *where: ColumnElement[bool]) -> Iterator[list[StoredItem]]:
    """A page at a time, so that memory stays flat."""
    after = 0
    while page := item_page(connection, after, *where):
        yield page
        after = page[-1].pk


class History(NamedTuple):
    """An item with the rows of all its annotations and predictions."""

    item: StoredItem
    annotations: list[Row[Any]]
    predictions: list[Row[Any]]
    earlier_prompts: list[dict[str, Any]]

    def record(self) -> Record:
        annotations = [as_dict(row) for row in self.annotations]
        predictions = [as_dict(row) for row in self.predictions]
        said = {"annotations": annotations, "predictions": predictions, "earlier_prompts": self.earlier_prompts}
        return Record.model_validate(self.item._asdict() | said)


def histories_of(connection: Connection, page: Sequence[StoredItem]) -> list[History]:
    pks = [item.pk for item in page]
    annotations = annotation_rows(connection, pks)
    predictions = prediction_rows(connection, pks)
    earlier = earlier_records(connection, pks)
    return [History(item, annotations[item.pk], predictions[item.pk], earlier[item.pk]) for item in page]


def item_histories(connection: Connection, *where: ColumnElement[bool]) -> Iterator[History]:
    for page in item_pages(connection, *where):
        yield from histories_of(connection, page)


def read_records(connection: Connection, *where: ColumnElement[bool]) -> Iterator[tuple[StoredItem, Record]]:
    return ((history.item, history.record()) for history in item_histories(connection, *where))
