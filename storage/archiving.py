"""Putting items out of the way, and bringing them back."""

from collections.abc import Sequence

from sqlalchemy import select

from redmark.storage import standing, tables
from redmark.storage.workspace import Workspace


def archive(workspace: Workspace, pks: Sequence[int], *, archived: bool) -> int:
    """Archived items leave the queue, the scores and the training exports, and keep all their work.

    Returns how many were not so already.
    """
    with workspace.read() as connection:
        away = set(connection.scalars(select(tables.items.c.pk).where(tables.items.c.state == "archived")))
    changing = [pk for pk in pks if (pk in away) != archived]
    return standing.refresh_all(workspace.database, changing, archived=archived)
