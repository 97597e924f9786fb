"""Backups, integrity checks and archiving."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import URL, Connection, Integer, Table, delete, func, insert, select

from redmark.models.errors import RedmarkError
from redmark.models.progress import Progress
from redmark.storage import standing, tables
from redmark.storage.database import Database
from redmark.storage.image_store import ImageStore
from redmark.storage.loops import loop_images
from redmark.storage.rover.store import rover_images
from redmark.storage.rows import PAGE, read_item
from redmark.storage.selection import matching
from redmark.storage.workspace import DATABASE_FILE, Counts, Workspace


@dataclass(frozen=True)
class Backup(Counts):
    images: int
    missing_images: list[str]


@dataclass(frozen=True)
class Checkup:
    ok: bool
    images: int
    missing: list[str]
    damaged: list[str]
    problems: list[str]


def _images_in_use(connection: Connection) -> dict[str, str]:
    """Each stored name, with one thing that needs it."""
    used = dict.fromkeys(loop_images(connection), "a Refine loop")
    used |= dict.fromkeys(rover_images(connection), "a ROVER task or output")
    pictured = select(*tables.items.c["id", "image", "references"])
    for item_id, image, references in connection.execute(pictured, execution_options={"yield_per": PAGE}):
        used |= dict.fromkeys((image, *references), f'item "{item_id}"')
    return used


def _copy_images(source: ImageStore, target: ImageStore, names: Sequence[str], progress: Progress) -> list[str]:
    """Returns those that are missing."""
    missing = [name for name in names if not source.holds(name)]
    for done, name in enumerate(set(names) - set(missing)):
        progress.update("Copying images", done, len(names))
        target.path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source.path(name), target.path(name))
    return missing


def _copy_tables(source: Connection, target: Connection, progress: Progress) -> None:
    for table in tables.metadata.sorted_tables:
        progress.update(f"Copying {table.name}")
        target.execute(delete(table))  # a new workspace's own settings and tallies
        for rows in source.execute(select(table), execution_options={"yield_per": PAGE}).mappings().partitions():
            target.execute(insert(table), [dict(row) for row in rows])
        if target.dialect.name == "postgresql":
            _advance_sequence(target, table)


def _advance_sequence(connection: Connection, table: Table) -> None:
    """PostgreSQL does not notice keys that were copied in, and would hand them out again."""
    key = table.autoincrement_column
    if key is not None and isinstance(key.type, Integer):
        sequence = func.pg_get_serial_sequence(table.name, key.name)
        next_key = func.coalesce(func.max(key), 0) + 1
        connection.execute(select(func.setval(sequence, next_key, False)))


def back_up(workspace: Workspace, out: Path, progress: Progress) -> Backup:
    """One moment's copy, taken while people work. It is itself a SQLite workspace, whatever the database."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise RedmarkError(f"{out} is not empty: a backup goes in a new folder.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=f".{out.name}-", suffix=".part") as staging:
        folder = Path(staging, "new")
        if workspace.database.is_sqlite:  # page by page, which is many times faster than row by row
            folder.mkdir()
            progress.update("Copying the database")
            workspace.database.copy_file(folder / DATABASE_FILE)
        with Workspace(folder) as copy:
            if not workspace.database.is_sqlite:
                with workspace.read() as source, copy.write() as target:
                    _copy_tables(source, target, progress)
            with copy.read() as connection:
                names = list(_images_in_use(connection))
            missing = _copy_images(workspace.images, copy.images, names, progress)
            counts = copy.status()
        if hasattr(os, "sync"):
            os.sync()
        if out.exists():
            out.rmdir()
        folder.rename(out)
    return Backup(**vars(counts), images=len(names) - len(missing), missing_images=missing)


def restore(backup: Path, workspace: Workspace, progress: Progress) -> Counts:
    """Into an empty workspace only, so that nothing is overwritten."""
    if not (backup / DATABASE_FILE).is_file():
        raise RedmarkError(f"{backup} is not a backup: it has no {DATABASE_FILE}.")
    must_be_empty = (tables.items, tables.users, tables.loops, tables.runs, tables.rover_tasks)
    with _database_copy(backup) as saved, saved.read() as source, workspace.write() as target:
        if any(target.execute(select(table).limit(1)).first() for table in must_be_empty):
            raise RedmarkError(f"The workspace {workspace.folder} is not empty: restore into a new one, with -w.")
        _copy_images(ImageStore(backup / "images"), workspace.images, list(_images_in_use(source)), progress)
        _copy_tables(source, target, progress)
    return workspace.status()


@contextmanager
def _database_copy(backup: Path) -> Iterator[Workspace]:
    """Opening migrates, and a backup must stay as it is for the release that made it."""
    with tempfile.TemporaryDirectory(prefix="redmark-") as scratch:
        with closing(Database(URL.create("sqlite", database=str(backup / DATABASE_FILE)))) as database:
            database.copy_file(Path(scratch, DATABASE_FILE))
        with Workspace(Path(scratch)) as copy:
            yield copy


def check(workspace: Workspace, progress: Progress) -> Checkup:
    """Damaged pictures are set aside, so that importing their source again puts them right."""
    problems = []
    with workspace.read() as connection:
        if workspace.database.is_sqlite:
            progress.update("Checking the database")
            problems += [
                f"The database is damaged: {line}"
                for (line,) in connection.exec_driver_sql("PRAGMA integrity_check")
                if line != "ok"
            ]
        used = _images_in_use(connection)
    missing = []
    damaged = []
    for done, (name, needed_by) in enumerate(used.items()):
        progress.update("Checking images", done, len(used))
        path = workspace.images.path(name)
        if not path.is_file():
            missing.append(name)
            problems.append(f"The image of {needed_by} is missing: {name}")
        elif hashlib.sha256(path.read_bytes()).hexdigest() != path.stem:
            damaged.append(name)
            path.replace(path.with_suffix(".damaged"))
            problems.append(f"The image of {needed_by} is damaged: {name}")
    return Checkup(ok=not problems, images=len(used), missing=missing, damaged=damaged, problems=problems)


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
