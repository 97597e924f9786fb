"""One exchange with an annotator's page: saves and drafts in, the next items out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError
from sqlalchemy import Connection, bindparam, delete, exists, insert, select, true

from redmark.models.errors import RedmarkError, describe
from redmark.models.verdict import Judgement, LabelList, Text
from redmark.storage import standing
from redmark.storage.annotating import annotations, head_starts, queue, stamps
from redmark.storage.annotating.stamps import PageId, Stamp
from redmark.storage.annotating.views import ItemView, Revision, read_revisions, shown_predictions, view_of
from redmark.storage.catalogue.language import BadSearch
from redmark.storage.records import Annotation, Name, Prediction, StoredItem
from redmark.storage.rows import read_item, read_items
from redmark.storage.runs import read_runs
from redmark.storage.settings import Settings, read_settings
from redmark.storage.tables import annotations as revisions
from redmark.storage.tables import drafts, items, predictions
from redmark.storage.workspace import Workspace

ItemKey = Annotated[int, Field(ge=1, lt=2**31)]
RUN_PREFIX = "desk"  # of the runs that are made in the background


class Draft(Judgement):
    """What is in the editor."""

    shown_run: Name | None = None
    seconds: float | None = None
    stamp: Stamp | None = None


class Save(Draft):
    id: PageId
    item: ItemKey
    kind: Literal["answer", "skip"] = "answer"
    comment: Text = ""


class Sync(BaseModel):
    desk: PageId
    saves: Annotated[list[dict[str, Any]], Field(max_length=100)] = []  # checked one by one: a bad one fails alone
    drafts: Annotated[dict[ItemKey, dict[str, Any] | None], Field(max_length=100)] = {}  # and so are these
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
    stamp: Stamp  # of their latest draft or revision


@dataclass(frozen=True)
class SyncReply:
    saved: list[str]  # the ids of the saves that are now durable
    refused: dict[str, str]  # the cause, by the id of each save that never will be
    overtaken: list[int]  # the items of drafts that were not stored, since there is newer work
    holding: list[int]
    cards: list[Card]  # of the items that the page does not have yet
    progress: dict[str, int]  # items by state
    labels: LabelList
    search_problem: str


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
    search_problem = ""
    start = None
    if not (request.closing or request.view.finished):
        start = head_starts.position_for(workspace, annotator, request.view.order)
    if queue.is_filtered(request.view) and not request.closing:
        try:
            with workspace.read() as connection:
                settings = read_settings(connection)
                among = queue.shortlist(connection, annotator, request.view, settings, start, words_only=not any_item)
        except BadSearch as error:  # which must not keep any save from landing
            among = []
            search_problem = str(error)

    with workspace.write() as connection:
        settings = read_settings(connection)
        saves, refused = _parse_saves(request.saves)
        written = [*(save.item for save in saves), *request.drafts]
        named = [*written, *request.held]
        theirs = set(named) if any_item else queue.handed_to(connection, annotator, named)
        refused |= {
            save.id: "This item has been deleted, or was not handed to you."
            for save in saves
            if save.item not in theirs
        }
        writer = _Writer(connection, annotator, settings, written)
        saved = writer.store_saves([save for save in saves if save.item in theirs], refused)
        overtaken = writer.store_drafts({pk: draft for pk, draft in request.drafts.items() if pk in theirs})
        held = [pk for pk in request.held if pk in theirs]
        if request.opening:  # unfinished work comes back first, even where its lease does not
            held = list(dict.fromkeys([*held, *connection.scalars(_DRAFTED, {"me": annotator})]))[: queue.MAX_HELD]
        if request.closing:
            queue.release(connection, desk)
            holding = []
        else:
            holding = queue.hand_out(
                connection,
                desk,
                held,
                request.depth,
                request.view,
                settings,
                opening=request.opening,
                among=among,
                start=start,
            )
        fresh = list(dict.fromkeys(held + holding)) if request.opening else [pk for pk in holding if pk not in held]
        return SyncReply(
            saved=saved,
            overtaken=overtaken,
            refused=refused,
            holding=holding,
            cards=_cards(connection, fresh, annotator, settings) if fresh else [],
            progress=standing.read_tallies(connection),
            labels=list(settings.labels.items()),
            search_problem=search_problem,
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


class _Writer:
    """Stores one person's work on these items, unless they have newer work that it has missed."""

    def __init__(self, connection: Connection, annotator: str, settings: Settings, pks: list[int]) -> None:
        self.connection = connection
        self.annotator = annotator
        self.settings = settings
        self.ledger = stamps.Ledger(connection, annotator, pks)

    def store_saves(self, saves: list[Save], refused: dict[str, str]) -> list[str]:
        """Returns the ids of those that are stored, and adds the others to `refused`."""
        saved = []
        answered = []
        for save in saves:
            try:
                if not annotations.is_saved(self.connection, save.id):
                    self._store(save)
                    answered.append(save.item)
                saved.append(save.id)
            except (ValidationError, RedmarkError) as error:
                refused[save.id] = describe(error)
        if answered:
            queue.finish(self.connection, self.annotator, answered)
            self.connection.execute(_DROP_DRAFTS, {"me": self.annotator, "pks": answered})
        return saved

    def _store(self, save: Save) -> None:
        if not self.ledger.is_current(save.item, save.stamp):
            raise stamps.Stale("There is newer work on this item, from another tab or browser or from a reviewer.")
        item = read_item(self.connection, save.item)
        blind = save.shown_run is None and self.settings.is_blind(item.shuffle)
        revision = Annotation.model_validate(vars(save) | {"annotator": self.annotator, "blind": blind})
        if save.kind == "skip":
            annotations.withdraw_answer(self.connection, item, self.annotator, self.settings)
        annotations.append(self.connection, item, revision, self.settings, save.id)
        self.ledger.record(save.item, save.stamp)

    def store_drafts(self, sent: dict[int, dict[str, Any] | None]) -> list[int]:
        """Returns the items where there is newer work. A draft that is not well formed stays in its browser."""
        overtaken = []
        for item in read_items(self.connection, list(sent)) if sent else ():
            try:
                draft = Draft.model_validate(sent[item.pk]) if sent[item.pk] else None
            except ValidationError:
                continue
            stamp = draft.stamp if draft else None
            if not self.ledger.is_current(item.pk, stamp):
                overtaken.append(item.pk)
            elif not self.ledger.has_seen(item.pk, stamp):
                self._replace_draft(item.pk, draft)
                self.ledger.record(item.pk, stamp)
        return overtaken

    def _replace_draft(self, pk: int, draft: Draft | None) -> None:
        self.connection.execute(_DROP_DRAFTS, {"me": self.annotator, "pks": [pk]})
        if draft:
            self.connection.execute(
                insert(drafts).values(annotator=self.annotator, item_pk=pk, draft=draft.model_dump())
            )


def _cards(connection: Connection, pks: Sequence[int], annotator: str, settings: Settings) -> list[Card]:
    shown = shown_predictions(connection, pks, settings.labels)
    history = read_revisions(connection, pks, settings.labels)
    latest = stamps.read(connection, annotator, pks)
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
            stamp=latest.get(item.pk, {}),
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


def awaiting_prediction(
    workspace: Workspace, order: queue.Order, limit: int, but: Sequence[int], verifier: str = ""
) -> list[StoredItem]:
    """The items that annotators will see soonest, among those with no prediction or only an earlier `verifier`'s."""
    with workspace.read() as connection:
        background = [
            run for run in read_runs(connection) if run.name.startswith(f"{RUN_PREFIX}:") and not run.archived
        ]
        current = [run.pk for run in background if run.settings.get("verifier") == verifier]
        earlier = [run.pk for run in background if verifier and run.pk not in current]
        is_redone = exists().where(
            predictions.c.item_pk == items.c.pk, predictions.c.run_pk.in_(current), predictions.c.status != "failed"
        )
        outdated = items.c.shown_run_pk.in_(earlier) & ~is_redone
        return read_items(connection, queue.awaiting_prediction(connection, order, limit, but, outdated))
