"""Putting items out of the way, and bringing them back."""

from collections.abc import Sequence

from sqlalchemy import select

from redmark.models.errors import RedmarkError
from redmark.storage import standing, tables
from redmark.storage.rows import read_item
from redmark.storage.selection import matching
from redmark.storage.workspace import Workspace


def archive_items(workspace: Workspace, ids: Sequence[str], search: str, *, archived: bool) -> int:
    """Archived items leave the queue, the scores and the training exports, and keep all their work."""
    if not (ids or search.strip()):
        raise RedmarkError("Name the items by id, or with a search.")
    with workspace.read() as connection:
        named = [read_item(connection, item_id).pk for item_id in ids]
    chosen = select(tables.items.c.pk).where(matching(search), tables.items.c.archived != archived)
    if named:
        chosen = chosen.where(tables.items.c.pk.in_(named))
    return standing.refresh_all(workspace.database, chosen, archived=archived)
