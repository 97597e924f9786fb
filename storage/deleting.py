"""Deleting items for good.

Rows go first, and the same transaction notes their images. Files go afterwards, so a kill can leave a file
that nothing uses, until the next `sweep`, and never an item without its file.
"""

import time
from collections import Counter
from collections.abc import Sequence

from sqlalchemy import Connection, delete, select

from redmark.models.progress import Progress
from redmark.storage import imports, library, standing, tables
from redmark.storage.catalogue import facts, indexing, searching, words
from redmark.storage.integrity import uses_of_images
from redmark.storage.loops import delete_loops, discard_images
from redmark.storage.rows import PAGE, read_items
from redmark.storage.workspace import Workspace

_REBUILT_UP_TO = 50_000  # items; rebuilding a larger text index would keep people waiting
_BY_ITEM = (
    *(tables.annotations, tables.predictions, tables.earlier_prompts, tables.scores, tables.claim_scores),
    *(tables.reservations, tables.leases, tables.handouts, tables.stamps, tables.drafts),
)


def keys_to_delete(workspace: Workspace, ids: Sequence[str], search: str) -> list[int]:
    with workspace.read() as connection:
        searching.require_exceptions(connection, search)
    return library.named_keys(workspace, ids, search)


def delete_items(workspace: Workspace, pks: Sequence[int], progress: Progress) -> int:
    """Returns how many there still were."""
    deleted = 0
    try:
        for start in range(0, len(pks), PAGE):
            progress.update("Deleting", start, len(pks))
            with workspace.database.erasing() as connection:
                deleted += _delete_rows(connection, pks[start : start + PAGE])
    finally:
        sweep(workspace)
    return deleted


def _delete_rows(connection: Connection, pks: Sequence[int]) -> int:
    items = read_items(connection, pks)
    if not items:
        return 0
    delete_loops(connection, tables.loops.c.item_pk.in_(pks))
    discard_images(connection, (name for item in items for name in (item.image, *item.references)))
    indexing.drop(connection, items)
    facts.drop(connection, pks, ["import", *facts.JUDGED])
    for table in _BY_ITEM:
        connection.execute(delete(table).where(table.c.item_pk.in_(pks)))
    connection.execute(delete(tables.items).where(tables.items.c.pk.in_(pks)))
    standing.add_to_tallies(
        connection, Counter({state: -n for state, n in Counter(item.state for item in items).items()})
    )
    return len(items)


def sweep(workspace: Workspace) -> None:
    with workspace.read() as connection:
        discarded = connection.execute(select(tables.discarded).order_by(tables.discarded.c.pk)).all()
        if not discarded:
            return
        # The long search for users holds nobody up. Under the lock, only what has come since is searched.
        started_at = time.time()
        highest = imports.highest_key(connection)
        unused = {row.image for row in discarded}
        unused.difference_update(name for name, _ in uses_of_images(connection))
    for start in range(0, len(discarded), PAGE):
        page = discarded[start : start + PAGE]
        with workspace.database.erasing() as connection:
            names = {row.image for row in page} & unused
            names.difference_update(name for name, _ in uses_of_images(connection, highest, started_at - 60))
            for name in names:
                workspace.images.remove(name)
            connection.execute(delete(tables.images).where(tables.images.c.name.in_(names)))
            connection.execute(delete(tables.embeddings).where(tables.embeddings.c.image.in_(names)))
            connection.execute(delete(tables.discarded).where(tables.discarded.c.pk.in_([row.pk for row in page])))
    if sum(workspace.tallies().values()) <= _REBUILT_UP_TO:
        with workspace.database.erasing() as connection:
            words.rebuild(connection)
    workspace.database.empty_log()
