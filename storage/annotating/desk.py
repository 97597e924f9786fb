"""One exchange with an annotator's page: saves and drafts in, the next items out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError
from sqlalchemy import Connection, bindparam, delete, insert, select, true

from redmark.models.errors import RedmarkError, describe
from redmark.models.verdict import Judgement, Labels, Text
from redmark.storage import standing
from redmark.storage.annotating import annotations, queue
from redmark.storage.annotating.views import ItemView, Revision, read_revisions, shown_predictions, view_of
from redmark.storage.records import Annotation, Name, Prediction, StoredItem
from redmark.storage.rows import read_item, read_items
from redmark.storage.settings import Settings, read_settings
from redmark.storage.tables import annotations as revisions
from redmark.storage.tables import drafts, items
from redmark.storage.workspace import Workspace

ItemKey = Annotated[int, Field(ge=1, lt=2**31)]
PageId = Annotated[str, Field(pattern=r"^[\w-]{1,64}$")]  # an id that the page made up


class Draft(Judgement):
    """What is in the editor."""

    shown_run: Name | None = None
    seconds: float | None = None


class Save(Draft):
    id: PageId
    item: ItemKey
    kind: Literal["answer", "skip"] = "answer"
    comment: Text = ""


class Sync(BaseModel):
    desk: PageId
    saves: Annotated[list[dict[str, Any]], Field(max_length=100)] = []  # checked one by one: a bad one fails alone
    drafts: Annotated[dict[ItemKey, Draft | None], Field(max_length=100)] = {}
    held: Annotated[list[ItemKey], Field(max_length=queue.MAX_HELD)] = []
    depth: Annotated[int, Field(ge=0, le=queue.MAX_HELD)] = 1
    view: queue.View = queue.View()
    opening: bool = False
    closing: bool = False


class Card(ItemView):
    """An item as one annotator may see it: never another's answer, a blind item's prediction, or what is gold."""

    blind: bool
    prediction: Prediction | None
    revisions: list[Revision]
    draft: Draft | None


@dataclass(frozen=True)
class SyncReply:
    saved: list[str]  # the ids of the saves that are now durable
    refused: dict[str, str]  # the cause, by the id of each save that never will be
    holding: list[int]
    cards: list[Card]  # of the items that the page does not have yet
    progress: dict[str, int]  # items by state
    labels: Labels


@dataclass(frozen=True)
class PastWork:
    pk: int
    id: str
    prompt: str
    question: str
    kind: Literal["answer", "skip"]
    answer: bool | None
    created_at: float


_ME = bindparam("me", type_=drafts.c.annotator.type)
_PKS = bindparam("pks", expanding=True, type_=items.c.pk.type)
_MY_DRAFTS = (drafts.c.annotator == _ME, drafts.c.item_pk.in_(_PKS))
_DRAFTS = select(drafts.c.item_pk, drafts.c.draft).where(*_MY_DRAFTS)
_DRAFTED = select(drafts.c.item_pk).join(items).where(drafts.c.annotator == _ME, ~items.c.archived)
_DROP_DRAFTS = delete(drafts).where(*_MY_DRAFTS)


def sync(workspace: Workspace, annotator: str, request: Sync, *, any_item: bool = False) -> SyncReply:
    """Saves are durable when this returns. Sending the same request again changes nothing.

    `any_item` is for reviewers. Others reach only the items that the queue has given them.
    """
    desk = queue.Desk(annotator, request.desk)
    among = None
    if queue.is_filtered(request.view) and not request.closing:
        with workspace.read() as connection:
            among = queue.shortlist(connection, annotator, request.view, read_settings(connection))

    with workspace.write() as connection:
        settings = read_settings(connection)
        saves, refused = _parse_saves(request.saves)
        named = [*(save.item for save in saves), *request.drafts, *request.held]
        theirs = set(named) if any_item else queue.handed_to(connection, annotator, named)
        refused |= {save.id: "This item was not handed to you." for save in saves if save.item not in theirs}
        saved = _store_saves(connection, annotator, [save for save in saves if save.item in theirs], settings, refused)
        drafted = {pk: draft for pk, draft in request.drafts.items() if pk in theirs}
        _store_drafts(connection, annotator, dict.fromkeys(saved.values()) | drafted)
        held = [pk for pk in request.held if pk in theirs]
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
        return SyncReply(
            saved=list(saved),
            refused=refused,
            holding=holding,
            cards=_cards(connection, fresh, annotator, settings) if fresh else [],
            progress=standing.read_tallies(connection),
            labels=settings.labels,
        )


def _parse_saves(sent: list[dict[str, Any]]) -> tuple[list[Save], dict[str, str]]:
    """The saves that are well formed, and the cause for each that is not."""
    saves = []
    refused = {}
    for raw in sent:
        try:
            saves.append(Save.model_validate(raw))
        except ValidationError as error:
            refused[str(raw.get("id"))] = describe(error)
    return saves, refused


def _store_saves(
    connection: Connection, annotator: str, saves: list[Save], settings: Settings, refused: dict[str, str]
) -> dict[str, int]:
    """Returns the item of each save that was stored, and adds the others to `refused`."""
    saved = {}
    for save in saves:
        try:
            item = read_item(connection, save.item)
            blind = save.shown_run is None and settings.is_blind(item.shuffle)
            revision = Annotation.model_validate(vars(save) | {"annotator": annotator, "blind": blind})
            annotations.append(connection, item, revision, settings, save.id)
            saved[save.id] = save.item
        except (ValidationError, RedmarkError) as error:
            refused[save.id] = describe(error)
    if saved:
        queue.finish(connection, annotator, list(saved.values()))
    return saved


def _store_drafts(connection: Connection, annotator: str, changes: dict[int, Draft | None]) -> None:
    if not changes:
        return
    connection.execute(_DROP_DRAFTS, {"me": annotator, "pks": list(changes)})
    if written := {pk: draft for pk, draft in changes.items() if draft}:
        for item in read_items(connection, list(written)):
            connection.execute(
                insert(drafts).values(annotator=annotator, item_pk=item.pk, draft=written[item.pk].model_dump())
            )


def _cards(connection: Connection, pks: Sequence[int], annotator: str, settings: Settings) -> list[Card]:
    shown = shown_predictions(connection, pks, settings.labels)
    history = read_revisions(connection, pks, settings.labels)
    unsaved = {
        pk: Draft.model_validate(draft).with_actions(settings.labels)
        for pk, draft in connection.execute(_DRAFTS, {"me": annotator, "pks": pks})
    }

    def card(item: StoredItem) -> Card:
        blind = settings.is_blind(item.shuffle)
        return Card(
            **dict(view_of(item)),
            blind=blind,
            prediction=None if blind else shown.get(item.pk),
            revisions=[revision for revision in history[item.pk] if revision.annotator == annotator],
            draft=unsaved.get(item.pk),
        )

    return [card(item) for item in read_items(connection, pks)]


def read_cards(workspace: Workspace, annotator: str, pks: Sequence[int], *, any_item: bool = False) -> list[Card]:
    with workspace.read() as connection:
        theirs = set(pks) if any_item else queue.handed_to(connection, annotator, pks)
        return _cards(connection, [pk for pk in pks if pk in theirs], annotator, read_settings(connection))


def recent_work(workspace: Workspace, annotator: str, limit: int = 200) -> list[PastWork]:
    """The items that this annotator answered or skipped last, newest first."""
    columns = (*items.c["pk", "id", "prompt", "question"], *revisions.c["kind", "answer", "created_at"])
    mine = select(*columns).join(items).where(revisions.c.annotator == annotator, revisions.c.latest == true())
    work = []
    with workspace.read() as connection:
        for kind in ("answer", "skip"):  # one query each follows the index, with no sort
            newest = mine.where(revisions.c.kind == kind).order_by(revisions.c.pk.desc()).limit(limit)
            work += [PastWork(*row) for row in connection.execute(newest)]
    return sorted(work, key=lambda one: -one.created_at)[:limit]


def awaiting_prediction(workspace: Workspace, order: queue.Order, limit: int, but: Sequence[int]) -> list[StoredItem]:
    """The items that annotators will see soonest, among those with no prediction."""
    with workspace.read() as connection:
        return read_items(connection, queue.awaiting_prediction(connection, order, limit, but))
