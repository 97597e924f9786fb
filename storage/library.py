"""Reading a workspace's items. No transaction stays open while the caller works on them."""

from collections.abc import Iterator, Sequence

from sqlalchemy import func, select

from redmark.models.errors import RedmarkError
from redmark.storage import rows, tables
from redmark.storage.records import Record, StoredItem
from redmark.storage.selection import EVERYTHING, Matching, Selection
from redmark.storage.workspace import Workspace


def find_item(workspace: Workspace, key: int | str) -> StoredItem:
    """By its primary key or by its id."""
    with workspace.read() as connection:
        return rows.read_item(connection, key)


def select_keys(workspace: Workspace, selection: Selection) -> list[int]:
    pk = tables.items.c.pk
    with workspace.read() as connection:
        return list(connection.scalars(select(pk).where(selection.condition(connection)).order_by(pk)))


def named_keys(workspace: Workspace, ids: Sequence[str], search: str) -> list[int]:
    """For what changes or removes items, which never takes them all by default. With both, an item must meet both."""
    if not (ids or search.strip()):
        raise RedmarkError("Name the items by id, or with a search.")
    with workspace.read() as connection:
        named = {rows.read_item(connection, str(item_id)).pk for item_id in ids}
    if not search.strip():
        return sorted(named)
    return [pk for pk in select_keys(workspace, Matching(search)) if pk in named or not named]


def ids_of(workspace: Workspace, pks: Sequence[int]) -> list[str]:
    item = tables.items.c
    ids: dict[int, str] = {}
    with workspace.read() as connection:
        for start in range(0, len(pks), rows.PAGE):
            ids.update(
                connection.execute(select(item.pk, item.id).where(item.pk.in_(pks[start : start + rows.PAGE]))).all()
            )
    return [ids[pk] for pk in pks if pk in ids]


def newest_key(workspace: Workspace) -> int:
    """0 in an empty workspace."""
    with workspace.read() as connection:
        return connection.scalar(select(func.max(tables.items.c.pk))) or 0


def select_items(workspace: Workspace, selection: Selection = EVERYTHING) -> Iterator[StoredItem]:
    """In import order."""
    for page in _pages(workspace, selection):
        yield from page


def select_records(workspace: Workspace, selection: Selection = EVERYTHING) -> Iterator[tuple[StoredItem, Record]]:
    """Each item with its annotations and predictions, in import order."""
    for page in _pages(workspace, selection):
        with workspace.read() as connection:
            histories = rows.histories_of(connection, page)
        for history in histories:
            yield history.item, history.record()


def _pages(workspace: Workspace, selection: Selection) -> Iterator[list[StoredItem]]:
    after = 0
    while True:
        with workspace.read() as connection:
            page = rows.item_page(connection, after, selection.condition(connection))
        if not page:
            return
        yield page
        after = page[-1].pk
