"""One exchange with an annotator's page: saves and drafts in, the next items out."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError
from sqlalchemy import Connection, Row, bindparam, delete, insert, select, true

from redmark.models.errors import RedmarkError, describe
from redmark.models.verdict import Judgement, Text
from redmark.storage import standing
from redmark.storage.annotating import annotations, queue
from redmark.storage.records import Annotation, Name, annotation_rows, as_dict, item_row, item_rows
from redmark.storage.settings import Settings, read_settings
from redmark.storage.tables import annotations as revisions
from redmark.storage.tables import drafts, items, predictions, runs
from redmark.storage.workspace import Workspace

ItemKey = Annotated[int, Field(ge=1, lt=2**31)]
Token = Annotated[str, Field(pattern=r"^[\w-]{1,64}$")]
_JUDGEMENT = ("answer", "boxes", "explanation")


class Draft(Judgement):
    """What is in the editor."""

    shown_run: Name | None = None
    seconds: float | None = None


class Save(Draft):
    id: Token
    item: ItemKey
    kind: Literal["answer", "skip"] = "answer"
    comment: Text = ""


class Sync(BaseModel):
    desk: Token
    saves: Annotated[list[dict[str, Any]], Field(max_length=100)] = []  # checked one by one: a bad one fails alone
    drafts: Annotated[dict[ItemKey, Draft | None], Field(max_length=100)] = {}
    held: Annotated[list[ItemKey], Field(max_length=queue.MAX_HELD)] = []
    depth: Annotated[int, Field(ge=0, le=queue.MAX_HELD)] = 1
    view: queue.View = queue.View()
    opening: bool = False
    closing: bool = False


_ME, _PKS = bindparam("me", type_=drafts.c.annotator.type), bindparam("pks", expanding=True, type_=items.c.pk.type)
_MY_DRAFTS = (drafts.c.annotator == _ME, drafts.c.item_pk.in_(_PKS))
_DRAFTS = select(drafts.c.item_pk, drafts.c.draft).where(*_MY_DRAFTS)
_DRAFTED = select(drafts.c.item_pk).join(items).where(drafts.c.annotator == _ME, ~items.c.archived)
_DROP_DRAFTS = delete(drafts).where(*_MY_DRAFTS)
_SHOWN = (
    select(predictions, runs.c.name.label("run"))
    .select_from(items)
    .join(predictions, (predictions.c.item_pk == items.c.pk) & (predictions.c.run_pk == items.c.shown_run_pk))
    .join(runs)
    .where(items.c.pk.in_(_PKS))
)


def sync(workspace: Workspace, annotator: str, request: Sync) -> dict[str, Any]:
    """Saves are durable when this returns. Sending the same request again changes nothing."""
    desk, among = queue.Desk(annotator, request.desk), None
    if queue.is_filtered(request.view) and not request.closing:
        with workspace.read() as connection:
            among = queue.shortlist(connection, annotator, request.view, read_settings(connection))

    with workspace.write() as connection:
        settings = read_settings(connection)
        saved, refused = _store_saves(connection, annotator, request.saves, settings)
        _store_drafts(connection, annotator, dict.fromkeys(saved.values()) | request.drafts)
        held = request.held
        if request.opening:  # unfinished work comes back first, even where its lease does not
            held = list(dict.fromkeys([*held, *connection.scalars(_DRAFTED, {"me": annotator})]))[: queue.MAX_HELD]
        if request.closing:
            queue.release(connection, desk)
            holding = []
        else:
            holding = queue.hand_out(
                connection, desk, held, request.depth, request.view, settings, opening=request.opening, among=among
            )
        fresh = list(dict.fromkeys(held + holding)) if request.opening else [pk for pk in holding if pk not in held]
        return {
            "saved": list(saved),
            "refused": refused,
            "holding": holding,
            "cards": cards(connection, item_rows(connection, fresh), annotator, settings) if fresh else [],
            "progress": standing.read_tallies(connection),
            "labels": settings.labels,
        }


def _store_saves(
    connection: Connection, annotator: str, saves: list[dict[str, Any]], settings: Settings
) -> tuple[dict[str, int], dict[str, str]]:
    saved, refused = {}, {}
    for raw in saves:
        try:
            save = Save.model_validate(raw)
            item = item_row(connection, save.item)
            blind = save.shown_run is None and settings.is_blind(item.shuffle)
            revision = Annotation.model_validate(vars(save) | {"annotator": annotator, "blind": blind})
            annotations.append(connection, item, revision, settings, save.id)
            saved[save.id] = save.item
        except (ValidationError, RedmarkError) as error:
            refused[str(raw.get("id"))] = describe(error)
    if saved:
        queue.finish(connection, annotator, list(saved.values()))
    return saved, refused


def _store_drafts(connection: Connection, annotator: str, changes: dict[int, Draft | None]) -> None:
    if not changes:
        return
    connection.execute(_DROP_DRAFTS, {"me": annotator, "pks": list(changes)})
    if written := {pk: draft for pk, draft in changes.items() if draft}:
        for item in item_rows(connection, list(written)):
            connection.execute(
                insert(drafts).values(annotator=annotator, item_pk=item.pk, draft=written[item.pk].model_dump())
            )


def picture_of(item: Row[Any]) -> dict[str, Any]:
    """What any page needs to show an item. `meta` is left out, since it can hold the answer."""
    return {
        key: getattr(item, key) for key in ("pk", "id", "image", "width", "height", "references", "prompt", "question")
    }


def revision_of(row: Row[Any]) -> dict[str, Any]:
    return {key: value for key, value in as_dict(row).items() if key not in ("item_pk", "save_id")}


def shown_predictions(connection: Connection, pks: Sequence[int]) -> dict[int, dict[str, Any]]:
    keys = ("run", "status", "p_false", "reasoning", "raw", *_JUDGEMENT)
    return {row.item_pk: {key: getattr(row, key) for key in keys} for row in connection.execute(_SHOWN, {"pks": pks})}


def cards(connection: Connection, rows: Sequence[Row[Any]], annotator: str, settings: Settings) -> list[dict[str, Any]]:
    """Items as this annotator may see them: never another's answer, a blind item's prediction, or what is gold."""
    pks = [item.pk for item in rows]
    shown, history = shown_predictions(connection, pks), annotation_rows(connection, pks)
    unsaved = dict(connection.execute(_DRAFTS, {"me": annotator, "pks": pks}).all())
    return [
        picture_of(item)
        | {
            "blind": (blind := settings.is_blind(item.shuffle)),
            "prediction": None if blind else shown.get(item.pk),
            "revisions": [revision_of(row) for row in history[item.pk] if row.annotator == annotator],
            "draft": unsaved.get(item.pk),
        }
        for item in rows
    ]


def read_cards(workspace: Workspace, annotator: str, pks: Sequence[int]) -> list[dict[str, Any]]:
    with workspace.read() as connection:
        return cards(connection, item_rows(connection, pks), annotator, read_settings(connection))


def recent_work(workspace: Workspace, annotator: str, limit: int = 200) -> list[dict[str, Any]]:
    """The items that this annotator answered or skipped last, newest first."""
    columns = (
        items.c.pk,
        items.c.id,
        items.c.prompt,
        items.c.question,
        revisions.c.kind,
        revisions.c.answer,
        revisions.c.created_at,
    )
    mine = select(*columns).join(items).where(revisions.c.annotator == annotator, revisions.c.latest == true())
    with workspace.read() as connection:
        rows = [
            row
            for kind in ("answer", "skip")  # one query each follows the index, with no sort
            for row in connection.execute(
                mine.where(revisions.c.kind == kind).order_by(revisions.c.pk.desc()).limit(limit)
            )
        ]
    return [as_dict(row) for row in sorted(rows, key=lambda row: -row.created_at)[:limit]]
