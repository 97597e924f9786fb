"""The work queue: which items an annotator gets next, and the leases that keep them from everyone else."""

import random
import time
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    and_,
    bindparam,
    delete,
    exists,
    func,
    insert,
    select,
    true,
    tuple_,
    update,
)

from redmark.storage.catalogue.language import MAX_SEARCH
from redmark.storage.catalogue.searching import matching
from redmark.storage.settings import BLIND_DRAWS, Settings
from redmark.storage.tables import annotations, handouts, items, leases, predictions, users

Order = Literal["import", "random", "uncertain"]
_Pool = Literal["open", "any", "gold"]  # items that need answers, finished ones too, or those that test annotators
Position = tuple[Any, ...]  # an item's place in an order
MAX_HELD = 16  # items one desk may hold
PREDICTED_AHEAD = 200  # items; each prediction may be a paid call
_SHORTLIST = 200
_MAX_LEFT_FOR_OTHERS = 64


class View(BaseModel):
    """The order and the filter that an annotator has chosen."""

    model_config = ConfigDict(frozen=True)

    order: Order = "import"
    predicted: Literal["any", "fail", "pass", "none"] = "any"
    search: Annotated[str, Field(max_length=MAX_SEARCH)] = ""
    finished: bool = False  # also offer items that others have finished


class Desk(NamedTuple):
    annotator: str
    id: str  # one open page


# Every save runs these, and building a statement costs more than running it.
_ME = bindparam("me", type_=leases.c.annotator.type)
_NOW = bindparam("now", type_=leases.c.expires_at.type)
_PKS = bindparam("pks", expanding=True, type_=items.c.pk.type)
_ORDERS: dict[Order, list[ColumnElement[Any]]] = {
    "import": [items.c.pk],
    "random": [items.c.shuffle],
    "uncertain": [items.c.certainty, items.c.pk],
}
_LIVE = (leases.c.item_pk == items.c.pk, leases.c.expires_at > _NOW)
_HELD_BY_OTHERS = select(func.count()).where(*_LIVE, leases.c.annotator != _ME).scalar_subquery()
# Adding "" stops the database from using its index by annotator, which would walk all of that person's answers.
# It uses the index by item, which has a few rows each.
_UNANSWERED = ~exists().where(
    annotations.c.item_pk == items.c.pk,
    annotations.c.annotator + "" == _ME,
    annotations.c.created_at > items.c.requested_at,
)
_NEW_TO_ME = and_(_UNANSWERED, ~exists().where(*_LIVE, leases.c.annotator == _ME))
# Nobody else holds it, or it needs more answers than its holders will give.
_HAS_ROOM = (_HELD_BY_OTHERS == 0) | (bindparam("overlap") - items.c.responses > _HELD_BY_OTHERS)
# An answer that was sent back is owed by its annotator, for as long as they have an account.
_OWED = (
    select(func.count())
    .where(annotations.c.item_pk == items.c.pk, annotations.c.kind + "" == "returned", annotations.c.latest)
    .where(exists().where(users.c.name == annotations.c.annotator))
    .scalar_subquery()
)
_IS_NOT_ALL_OWED = (
    (items.c.attention == 0) | (items.c.requested_at > 0) | (bindparam("overlap") - items.c.responses > _OWED)
)
_OPEN = and_(items.c.state == "open", _HAS_ROOM, _IS_NOT_ALL_OWED)
_GOLD = and_(items.c.gold == true(), ~items.c.archived)
_RETURNED = select(annotations.c.item_pk).where(
    annotations.c.annotator == _ME, annotations.c.kind == "returned", annotations.c.latest == true()
)
_MY_RETURNED = _RETURNED.join(items).where(~items.c.archived).limit(MAX_HELD)
_MY_LEASES = select(leases).where(leases.c.annotator == _ME)
_ACCOUNTS = select(func.count()).select_from(users)
_DROP = delete(leases).where(leases.c.annotator == _ME, leases.c.item_pk.in_(_PKS))
_TAKE = insert(leases)
_HANDED = select(handouts.c.item_pk).where(handouts.c.annotator == _ME, handouts.c.item_pk.in_(_PKS))
_HANDED_OR_ANSWERED = _HANDED.union(
    select(annotations.c.item_pk).where(annotations.c.annotator + "" == _ME, annotations.c.item_pk.in_(_PKS))
)
_PK = bindparam("pk", type_=items.c.pk.type)
_NOTE_HANDOUT = insert(handouts).from_select(
    ["item_pk", "annotator"],
    select(_PK, _ME).where(~exists().where(handouts.c.item_pk == _PK, handouts.c.annotator == _ME)),
)
_RENEW = (
    update(leases)
    .where(leases.c.annotator == _ME, leases.c.item_pk.in_(_PKS))
    .values(expires_at=bindparam("until"), waiting=leases.c.item_pk != bindparam("on_display"))
)


@cache
def _next_items(order: Order, pool: _Pool, *, among_pks: bool, from_position: bool = False) -> Select[Any]:
    in_pool = {"open": _OPEN, "any": and_(~items.c.archived, _HAS_ROOM), "gold": _GOLD}[pool]
    query = select(items.c.pk).where(in_pool, _NEW_TO_ME)
    if among_pks:
        query = query.where(items.c.pk.in_(_PKS))
    if from_position:
        query = query.where(_from_position(order))
    if pool == "gold":
        order = "import"
    return query.order_by(*_ORDERS[order]).limit(bindparam("count"))


def _from_position(order: Order) -> ColumnElement[bool]:
    columns = _ORDERS[order]
    return tuple_(*columns) >= tuple_(*(bindparam(f"from{at}", type_=one.type) for at, one in enumerate(columns)))


def _position_values(position: Position | None) -> dict[str, Any]:
    return {f"from{at}": value for at, value in enumerate(position or ())}


@cache
def _open_positions(order: Order, *, from_position: bool = False, unanswered: bool = False) -> Select[Any]:
    query = select(*_ORDERS[order]).where(items.c.state == "open").order_by(*_ORDERS[order]).limit(1)
    if from_position:
        query = query.where(_from_position(order))
    return query.where(_UNANSWERED) if unanswered else query


def open_position(connection: Connection, order: Order, offset: int) -> Position | None:
    """Of the open item that comes after this many others."""
    row = connection.execute(_open_positions(order).offset(offset)).first()
    return tuple(row) if row else None


def first_unanswered(connection: Connection, annotator: str, order: Order, start: Position | None) -> Position:
    """The place of the first open item from `start` on that this annotator has not answered, or else of the last."""
    query = _open_positions(order, from_position=bool(start), unanswered=True)
    row = connection.execute(query, {"me": annotator, **_position_values(start)}).first()
    if row is None:
        backwards = _open_positions(order).order_by(None).order_by(*(column.desc() for column in _ORDERS[order]))
        row = connection.execute(backwards).first()
    return tuple(row or start or ())


def _pool_of(view: View) -> _Pool:
    return "any" if view.finished else "open"


def is_filtered(view: View) -> bool:
    return view.predicted != "any" or bool(view.search.strip())


def shortlist(
    connection: Connection, annotator: str, view: View, settings: Settings, start: Position | None, *, words_only: bool
) -> list[int]:
    """The next items that pass a filter. A rare match means a long scan, so call this outside the write lock."""
    query = _next_items(view.order, _pool_of(view), among_pks=False, from_position=bool(start)).where(
        matching(connection, view.search, words_only=words_only)
    )
    if view.predicted != "any":
        shown = exists().where(predictions.c.item_pk == items.c.pk, predictions.c.run_pk == items.c.shown_run_pk)
        answered = {
            "fail": shown.where(~predictions.c.answer),
            "pass": shown.where(predictions.c.answer),
            "none": ~shown.where(predictions.c.answer.is_not(None)),
        }
        # Blind items are left out, because passing the filter would give their prediction away.
        is_not_blind = items.c.shuffle % BLIND_DRAWS >= settings.blind_share * BLIND_DRAWS
        query = query.where(answered[view.predicted], is_not_blind)
    values = {"me": annotator, "now": time.time(), "overlap": settings.overlap, "count": _SHORTLIST}
    values |= _position_values(start)
    return list(connection.scalars(query, values))


def hand_out(
    connection: Connection,
    desk: Desk,
    held: Sequence[int],
    depth: int,
    view: View,
    settings: Settings,
    *,
    opening: bool = False,
    among: list[int] | None = None,
    start: Position | None = None,
) -> list[int]:
    """Renew what a desk holds, the item on display first, and top it up to `depth`. Returns all that it holds now.

    `opening` is a page's first call: it takes over `held` from the page before it.
    `among` is the shortlist of a filtered view, and `start` a place before which nothing is open to this person.
    """
    handout = _Handout(connection, desk, depth, view, settings)
    handout.keep(held, opening=opening)
    handout.drop_stale_leases()
    handout.add_returned()
    handout.add_next(among, start)
    if among is None:
        handout.take_over_if_empty()
    handout.save_leases()
    return handout.holding


class _Handout:
    """The steps of one `hand_out`, which build up `holding`."""

    def __init__(self, connection: Connection, desk: Desk, depth: int, view: View, settings: Settings) -> None:
        self.connection = connection
        self.desk = desk
        self.depth = depth
        self.view = view
        self.settings = settings
        self.now = time.time()
        self.values = {"me": desk.annotator, "now": self.now, "overlap": settings.overlap}
        my_leases = connection.execute(_MY_LEASES, self.values).all()  # on all of this person's desks
        self.live = {lease.item_pk: lease for lease in my_leases if lease.expires_at > self.now}
        self.expired = [lease.item_pk for lease in my_leases if lease.item_pk not in self.live]
        self.on_this_desk = {pk for pk, lease in self.live.items() if lease.desk == desk.id}
        self.returned = connection.scalars(_MY_RETURNED, self.values).all()  # sent back by a reviewer
        self.holding: list[int] = []

    def keep(self, held: Sequence[int], *, opening: bool) -> None:
        """Start from what the page holds. An item whose lease has lapsed stays only if nobody else has taken it."""
        allowed = set(self.live if opening else self.on_this_desk)
        lapsed = [pk for pk in held if pk not in self.live]
        if lapsed:
            allowed.update(self._find(_pool_of(self.view), MAX_HELD, lapsed))
            allowed.update(self._find("gold", MAX_HELD, lapsed))
            allowed.update(pk for pk in self.returned if pk not in self.live)
        self.holding = [pk for pk in held if pk in allowed]

    def drop_stale_leases(self) -> None:
        """Free the expired ones, and those that the page has let go or never heard of, before looking for more."""
        let_go = self.on_this_desk.difference(self.holding)
        self._drop([*self.expired, *let_go])
        self.on_this_desk -= let_go
        for pk in let_go:
            del self.live[pk]

    def add_returned(self) -> None:
        """They come next, even on a desk that is full."""
        returned = [pk for pk in self.returned if pk not in self.live and pk not in self.holding]
        if self.depth:
            self.holding[1:1] = returned[: MAX_HELD - len(self.holding)]

    def add_next(self, among: list[int] | None, start: Position | None) -> None:
        """Top up from the queue, now and then with a gold item first."""
        if len(self.holding) >= self.depth:
            return
        # Leave an item for each other account, so that a short queue is shared out. An empty desk still gets one.
        other_accounts = max(self.connection.execute(_ACCOUNTS).scalar_one() - 1, 0)
        left_for_others = min(other_accounts, _MAX_LEFT_FOR_OTHERS)
        at_least = 0 if self.holding else 1
        candidates = self._find(_pool_of(self.view), self.depth + left_for_others, among, start)
        candidates = [pk for pk in candidates if pk not in self.holding]
        mine = candidates[: max(len(candidates) - left_for_others, at_least)]
        if mine and among is None and random.random() < self.settings.gold_share:
            self._add(self._find("gold", 1, None))
        self._add(mine)

    def take_over_if_empty(self) -> None:
        """Take one item from this person's other pages, which may be dead: if possible, one that is not on display."""
        if self.holding:
            return
        elsewhere = [lease for lease in self.live.values() if lease.desk != self.desk.id]
        waiting = [lease for lease in elsewhere if lease.waiting]
        if elsewhere:
            self._add([(waiting or elsewhere)[0].item_pk])

    def save_leases(self) -> None:
        if not self.holding:
            return
        me = self.desk.annotator
        until = self.now + self.settings.lease_minutes * 60
        new = [pk for pk in self.holding if pk not in self.on_this_desk]
        if new:
            self._drop([pk for pk in new if pk in self.live])  # from this person's other desks
            lease = {"annotator": me, "desk": self.desk.id, "expires_at": until, "waiting": True}
            self.connection.execute(_TAKE, [lease | {"item_pk": pk} for pk in new])
            self.connection.execute(_NOTE_HANDOUT, [{"me": me, "pk": pk} for pk in new])
        self.connection.execute(_RENEW, {"me": me, "pks": self.holding, "until": until, "on_display": self.holding[0]})

    def _find(self, pool: _Pool, count: int, among: Sequence[int] | None, start: Position | None = None) -> list[int]:
        query = _next_items(self.view.order, pool, among_pks=among is not None, from_position=bool(start))
        values = self.values | {"count": count, "pks": among} | _position_values(start)
        return list(self.connection.scalars(query, values))

    def _add(self, pks: Sequence[int]) -> None:
        """As many as there is room for."""
        room = max(self.depth - len(self.holding), 0)
        self.holding += [pk for pk in pks if pk not in self.holding][:room]

    def _drop(self, pks: Sequence[int]) -> None:
        if pks:
            self.connection.execute(_DROP, self.values | {"pks": pks})


def handed_to(connection: Connection, annotator: str, pks: Sequence[int]) -> set[int]:
    """Those of these items that the annotator was ever given, or has answered."""
    return set(connection.scalars(_HANDED_OR_ANSWERED, {"me": annotator, "pks": pks}))


def finish(connection: Connection, annotator: str, pks: Sequence[int]) -> None:
    connection.execute(_DROP, {"me": annotator, "pks": pks})


def release(connection: Connection, desk: Desk) -> None:
    connection.execute(delete(leases).where(leases.c.annotator == desk.annotator, leases.c.desk == desk.id))


def awaiting_prediction(
    connection: Connection, order: Order, limit: int, but: Sequence[int], outdated: ColumnElement[bool]
) -> list[int]:
    """Open items with no prediction, or an `outdated` one: those on a desk first, then the next in this order."""
    is_unpredicted = items.c.shown_run_pk.is_(None) | outdated
    unpredicted = select(items.c.pk).where(is_unpredicted, items.c.pk.not_in(but)).limit(limit)
    on_desks = (
        unpredicted.join(leases).where(leases.c.expires_at > time.time()).order_by(leases.c.waiting, *_ORDERS[order])
    )
    pks = list(dict.fromkeys(connection.scalars(on_desks)))
    if pks:
        return pks
    ahead = select(items.c.pk).where(items.c.state == "open").order_by(*_ORDERS[order]).limit(PREDICTED_AHEAD)
    return list(connection.scalars(unpredicted.where(items.c.pk.in_(ahead)).order_by(*_ORDERS[order])))
