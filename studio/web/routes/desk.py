"""Annotate and Review."""

from typing import Annotated

from pydantic import Field

from redmark.models.verdict import Text
from redmark.storage.accounts import Role
from redmark.storage.annotating import desk, review
from redmark.storage.annotating.desk import ItemKey
from redmark.storage.annotating.stamps import Stamp
from redmark.storage.records import Name
from redmark.studio.web.access import Forbidden
from redmark.studio.web.routes.routing import Call, Routes
from redmark.studio.workflows import importing

routes = Routes()


@routes.on("POST", "/desk/sync", Role.ANNOTATOR)
def sync(call: Call, owner: str, request: desk.Sync) -> desk.SyncReply:
    """`owner` says whose work the page believes it holds, in case the login or the workspace has changed."""
    visitor = call.visitor
    if owner != visitor.key:
        raise Forbidden(
            "This page belongs to another login or workspace: reload it. Its unsaved "
            "work is kept for when that is back."
        )
    if request.view.finished:
        visitor.require(Role.REVIEWER)
    is_reviewer = visitor.role.includes(Role.REVIEWER)
    if request.saves or request.drafts:
        visitor.require_room()
    reply = desk.sync(visitor.workspace, visitor.name, request, any_item=is_reviewer)
    if reply.holding:
        call.studio.prefill.want(visitor.workspace, request.view.order)
    return reply


@routes.on("POST", "/desk/cards", Role.ANNOTATOR)
def cards(call: Call, items: Annotated[list[ItemKey], Field(max_length=32)]) -> list[desk.Card]:
    visitor = call.visitor
    return desk.read_cards(visitor.workspace, visitor.name, items, any_item=visitor.role.includes(Role.REVIEWER))


@routes.on("GET", "/desk/history", Role.ANNOTATOR)
def history(call: Call) -> list[desk.PastWork]:
    return desk.recent_work(call.visitor.workspace, call.visitor.name)


@routes.on("POST", "/desk/examples", Role.ADMIN)
def examples(call: Call) -> str:
    return importing.import_examples(call.visitor.workspace).summary()


@routes.on("GET", "/review", Role.REVIEWER)
def worklist(
    call: Call, scope: review.Scope = "attention", search: str = "", page: Annotated[int, Field(ge=0, lt=10**6)] = 0
) -> review.Worklist:
    return review.worklist(call.visitor.workspace, scope, search, page)


@routes.on("GET", "/review/{item}", Role.REVIEWER)
def case(call: Call, item: ItemKey) -> review.ReviewCase:
    return review.case(call.visitor.workspace, item)


@routes.on("POST", "/review/settle", Role.REVIEWER)
def settle(call: Call, save: desk.Save, blind: bool = False, gold: bool | None = None) -> None:
    call.visitor.require_room()
    review.settle(call.visitor.workspace, call.visitor.name, save, blind=blind, gold=gold)


@routes.on("POST", "/review/return", Role.REVIEWER)
def send_back(call: Call, item: ItemKey, annotator: Name, comment: Text, stamp: Stamp | None = None) -> None:
    call.visitor.require_room()
    review.send_back(call.visitor.workspace, call.visitor.name, item, annotator, comment, stamp)
