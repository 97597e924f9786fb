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
    update,
)

from redmark.storage.selection import matching
from redmark.storage.settings import BLIND_DRAWS, Settings
from redmark.storage.tables import annotations, items, leases, predictions, users

Order = Literal["import", "random", "uncertain"]
MAX_HELD = 16  # items one desk may hold
_SHORTLIST = 200


class View(BaseModel):
    """The order and the filter that an annotator has chosen."""

    model_config = ConfigDict(frozen=True)

    order: Order = "import"
    predicted: Literal["any", "fail", "pass", "none"] = "any"
    search: Annotated[str, Field(max_length=200)] = ""
    finished: bool = False  # also offer items that others have finished


class Desk(NamedTuple):
    annotator: str
    id: str  # one open page


# Every save runs these, and building a statement costs more than running it.
_ME, _NOW = bindparam("me", type_=leases.c.annotator.type), bindparam("now", type_=leases.c.expires_at.type)
_PKS = bindparam("pks", expanding=True, type_=items.c.pk.type)
_ORDERS: dict[Order, list[ColumnElement[Any]]] = {
    "import": [items.c.pk],
    "random": [items.c.shuffle],
    "uncertain": [items.c.certainty, items.c.pk],
}
_LIVE = (leases.c.item_pk == items.c.pk, leases.c.expires_at > _NOW)
_OTHERS = select(func.count()).where(*_LIVE, leases.c.annotator != _ME).scalar_subquery()
_NEW_TO_ME = and_(
    # Adding "" stops the database from using its index by annotator, which would walk all of that person's answers.
    # It uses the index by item, which has a few rows each.
    ~exists().where(
        annotations.c.item_pk == items.c.pk,
        annotations.c.annotator + "" == _ME,
        annotations.c.created_at > items.c.requested_at,
    ),
    ~exists().where(*_LIVE, leases.c.annotator == _ME),
)
_HAS_ROOM = (_OTHERS == 0) | (bindparam("overlap") - items.c.responses > _OTHERS)
_OPEN = and_(items.c.state == "open", _HAS_ROOM)
_GOLD = and_(items.c.gold == true(), ~items.c.archived)
_RETURNED = select(annotations.c.item_pk).where(
    annotations.c.annotator == _ME, annotations.c.kind == "returned", annotations.c.latest == true()
)
_MY_RETURNED = _RETURNED.join(items).where(~items.c.archived).limit(MAX_HELD)
_MY_LEASES = select(leases).where(leases.c.annotator == _ME)
_ACCOUNTS = select(func.count()).select_from(users)
_DROP = delete(leases).where(leases.c.annotator == _ME, leases.c.item_pk.in_(_PKS))
_TAKE = insert(leases)
_RENEW = (
    update(leases)
    .where(leases.c.annotator == _ME, leases.c.item_pk.in_(_PKS))
    .values(expires_at=bindparam("until"), waiting=leases.c.item_pk != bindparam("on_display"))
)


@cache
def _next_items(order: Order, source: Literal["open", "any", "gold"], shortlisted: bool) -> Select[Any]:
    pool = {"open": _OPEN, "any": and_(~items.c.archived, _HAS_ROOM), "gold": _GOLD}[source]
    query = select(items.c.pk).where(pool, _NEW_TO_ME, *([items.c.pk.in_(_PKS)] if shortlisted else []))
    return query.order_by(*_ORDERS["import" if source == "gold" else order]).limit(bindparam("count"))


def is_filtered(view: View) -> bool:
    return view.predicted != "any" or bool(view.search.strip())


def shortlist(connection: Connection, annotator: str, view: View, settings: Settings) -> list[int]:
    """The next items that pass a filter. A rare match means a long scan, so call this outside the write lock."""
    query = _next_items(view.order, "any" if view.finished else "open", False).where(matching(view.search))
    if view.predicted != "any":
        shown = exists().where(predictions.c.item_pk == items.c.pk, predictions.c.run_pk == items.c.shown_run_pk)
        answered = {
            "fail": shown.where(~predictions.c.answer),
            "pass": shown.where(predictions.c.answer),
            "none": ~shown.where(predictions.c.answer.is_not(None)),
        }
        # The filter would give a blind item's prediction away.
        query = query.where(
            answered[view.predicted], items.c.shuffle % BLIND_DRAWS >= settings.blind_share * BLIND_DRAWS
        )
    values = {"me": annotator, "now": time.time(), "overlap": settings.overlap, "count": _SHORTLIST}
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
) -> list[int]:
    """Renew what a desk holds, the item on display first, and top it up to `depth`. Returns all that it holds now.

    `opening` is a page's first call: it takes over `held` from the page before it.
    `among` is the shortlist of a filtered view.
    """
    now = time.time()
    values = {"me": desk.annotator, "now": now, "overlap": settings.overlap}
    rows = connection.execute(_MY_LEASES, values).all()
    live = {row.item_pk: row for row in rows if row.expires_at > now}
    here = {pk for pk, row in live.items() if row.desk == desk.id}
    returned = connection.scalars(_MY_RETURNED, values).all()
    source: Literal["open", "any"] = "any" if view.finished else "open"

    def find(pool: Literal["open", "any", "gold"], count: int, pks: Sequence[int] | None) -> list[int]:
        query = _next_items(view.order, pool, pks is not None)
        return list(connection.scalars(query, values | {"count": count, "pks": pks}))

    keep = set(live) if opening else set(here)
    if lapsed := [pk for pk in held if pk not in live]:  # kept only if nobody else has taken them meanwhile
        keep |= {
            *find(source, MAX_HELD, lapsed),
            *find("gold", MAX_HELD, lapsed),
            *(pk for pk in returned if pk not in live),
        }
    holding = [pk for pk in held if pk in keep]

    def add(pks: Sequence[int]) -> None:
        holding.extend([pk for pk in pks if pk not in holding][: max(depth - len(holding), 0)])

    # Leases that the page has let go, or whose reply it never got, are free again before we look.
    if stale := [
        row.item_pk for row in rows if row.item_pk not in live or (row.item_pk in here and row.item_pk not in holding)
    ]:
        connection.execute(_DROP, values | {"pks": stale})
        here -= set(stale)
    add([pk for pk in returned if pk not in live or pk in stale])
    if len(holding) < depth:
        # Prefetching leaves an item for everybody else, so that a short queue is shared out.
        spare = min(max(connection.execute(_ACCOUNTS).scalar_one() - 1, 0), 64)
        found = [pk for pk in find(source, depth + spare, among) if pk not in holding]
        found = found[: max(len(found) - spare, 0 if holding else 1)]
        if found and among is None and random.random() < settings.gold_share:
            add(find("gold", 1, None))
        add(found)
    if depth and not holding and among is None:  # the rest is with this person's other pages, which may be dead
        elsewhere = sorted((row for row in live.values() if row.desk != desk.id), key=lambda row: not row.waiting)
        add([row.item_pk for row in elsewhere[:1]])

    until = now + settings.lease_minutes * 60
    if new := [pk for pk in holding if pk not in here]:
        if taken_over := [pk for pk in new if pk in live]:
            connection.execute(_DROP, values | {"pks": taken_over})
        lease = {"annotator": desk.annotator, "desk": desk.id, "expires_at": until, "waiting": True}
        connection.execute(_TAKE, [lease | {"item_pk": pk} for pk in new])
    if holding:
        connection.execute(_RENEW, {"me": desk.annotator, "pks": holding, "until": until, "on_display": holding[0]})
    return holding


def finish(connection: Connection, annotator: str, pks: Sequence[int]) -> None:
    connection.execute(_DROP, {"me": annotator, "pks": pks})


def release(connection: Connection, desk: Desk) -> None:
    connection.execute(delete(leases).where(leases.c.annotator == desk.annotator, leases.c.desk == desk.id))


def awaiting_prediction(connection: Connection, order: Order, limit: int, but: Sequence[int] = ()) -> list[int]:
    """Open items with no prediction: those on someone's desk first, then those that come next in this order."""
    unpredicted = select(items.c.pk).where(items.c.shown_run_pk.is_(None), items.c.pk.not_in(but)).limit(limit)
    on_desks = (
        unpredicted.join(leases).where(leases.c.expires_at > time.time()).order_by(leases.c.waiting, *_ORDERS[order])
    )
    if pks := list(dict.fromkeys(connection.scalars(on_desks))):
        return pks
    if order == "uncertain":  # this order needs every item predicted
        return list(
            connection.scalars(
                unpredicted.where(items.c.state == "open", items.c.certainty > 1).order_by(*_ORDERS[order])
            )
        )
    ahead = select(items.c.pk).where(items.c.state == "open").order_by(*_ORDERS[order]).limit(_SHORTLIST)
    return list(connection.scalars(unpredicted.where(items.c.pk.in_(ahead)).order_by(*_ORDERS[order])))
