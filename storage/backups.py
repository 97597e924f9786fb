"""Backing a workspace up, and restoring it. A backup is itself a SQLite workspace, whatever the database."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from zipfile import is_zipfile

from sqlalchemy import Connection, Integer, Table, delete, func, insert, select

from redmark.models.errors import RedmarkError
from redmark.models.progress import Progress
from redmark.storage import chores, integrity, pairing, tables
from redmark.storage.catalogue import words
from redmark.storage.database import DATABASE_FILE, Database, file_url
from redmark.storage.image_store import BadImage, ImageStore
from redmark.storage.importing import archives
from redmark.storage.rows import PAGE
from redmark.storage.scratch import Scratch
from redmark.storage.workspace import CHECKPOINTS, Counts, Workspace


@dataclass(frozen=True)
class Copied(Counts):
    """What a backup or a restore has copied."""

    images: int
    missing_images: list[str]
    damaged_images: list[str]
    models: list[str]  # those trained on the page
    models_left_out: list[str]
    problems: list[str]

    def summary(self, verb: str) -> str:
        text = f"{verb} {self.items:,} items and {self.annotations:,} annotations"
        text += f", with the trained models {', '.join(self.models)}." if self.models else "."
        if self.models_left_out:
            text += f" These trained models were left out: {', '.join(self.models_left_out)}."
        if self.problems:
            text += f" {len(self.problems):,} images could not be copied. {integrity.HOW_TO_MEND}"
        return text


def back_up(workspace: Workspace, out: Path, progress: Progress, *, with_models: bool = True) -> Copied:
    """One moment's copy, taken while people work."""
    out = out.resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise RedmarkError(f"{out} is not empty: a backup goes in a new folder.")
    if out.is_relative_to(workspace.folder / CHECKPOINTS):
        raise RedmarkError(f"{out} is among the trained models that would be copied: choose another folder.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with Scratch(beside=out) as staging:
        folder = staging / "new"
        if workspace.database.is_sqlite:  # page by page, which is many times faster than row by row
            folder.mkdir()
            progress.update("Copying the database")
            workspace.database.copy_file(folder / DATABASE_FILE)
        with Workspace(folder) as copy:
            with copy.write() as target:
                target.execute(delete(tables.pairing))
                if not workspace.database.is_sqlite:
                    with workspace.read() as source:
                        _copy_tables(source, target, progress)
            copied = _copy_files(copy, workspace.folder, folder, progress, with_models=with_models)
        if not (copied.images or copied.problems) and pairing.has_images(workspace.folder):
            raise RedmarkError(
                f"{workspace.folder} holds images, and its database has nothing that uses them. "
                "If it is a team's folder, set REDMARK_DATABASE_URL."
            )
        if hasattr(os, "sync"):
            os.sync()
        if out.exists():
            out.rmdir()
        folder.rename(out)
    return copied


def restore(backup: Path, workspace: Workspace, progress: Progress) -> Copied:
    """From a folder or a zip of one, into an empty workspace only, so that nothing is overwritten."""
    with _as_folder(backup) as folder, _database_copy(folder) as saved, saved.read() as source:
        if problems := integrity.database_problems(source):
            raise RedmarkError(f"{backup} cannot be restored. {problems[0]}.")
        with workspace.write() as target:
            _require_empty(target, workspace.folder)
            copied = _copy_files(saved, folder, workspace.folder, progress, with_models=True)
            _copy_tables(source, target, progress)
    chores.finish(workspace.database)
    return copied


def require_backup(backup: Path) -> None:
    if not ((backup / DATABASE_FILE).is_file() or is_zipfile(backup)):
        raise RedmarkError(f"{backup} is not a backup: it has no {DATABASE_FILE}.")


def _require_empty(connection: Connection, folder: Path) -> None:
    must_be_empty = (tables.items, tables.users, tables.loops, tables.runs, tables.rover_tasks)
    if _models_in(folder) or any(connection.execute(select(table).limit(1)).first() for table in must_be_empty):
        raise RedmarkError(f"The workspace {folder} is not empty: restore into a new one, with -w.")


@contextmanager
def _as_folder(backup: Path) -> Iterator[Path]:
    require_backup(backup)
    if backup.is_dir():
        yield backup
        return
    with Scratch() as unpacked:
        archives.unpack(backup, unpacked)
        found = [*unpacked.glob(DATABASE_FILE), *unpacked.glob(f"*/{DATABASE_FILE}")]
        if not found:
            raise RedmarkError(f"{backup} is not a backup: it has no {DATABASE_FILE}.")
        yield found[0].parent


@contextmanager
def _database_copy(backup: Path) -> Iterator[Workspace]:
    """Opening migrates, and a backup must stay as it is for the release that made it."""
    with Scratch() as scratch:
        with closing(Database(file_url(backup))) as database:
            if not database.stored_revision():
                raise RedmarkError(f"{backup} is not a backup: its {DATABASE_FILE} is empty.")
            database.copy_file(scratch / DATABASE_FILE)
        with Workspace(scratch) as copy:
            yield copy


def _copy_files(rows: Workspace, source: Path, target: Path, progress: Progress, *, with_models: bool) -> Copied:
    """The images that `rows` names, and the trained models, from one workspace's folder to another."""
    with rows.read() as connection:
        used = integrity.images_in_use(connection)
    source_images = ImageStore(source / "images")
    target_images = ImageStore(target / "images")
    bad = []
    for done, name in enumerate(used):
        progress.update("Copying images", done, len(used))
        try:
            data = source_images.checked(name)
        except BadImage as error:
            bad.append(error.with_traceback(None))  # which holds the file's bytes
            continue
        target_images.path(name).parent.mkdir(parents=True, exist_ok=True)
        target_images.path(name).write_bytes(data)
    models = _models_in(source)
    if models and with_models:
        progress.update("Copying trained models")
        _copy_models(source / CHECKPOINTS, target / CHECKPOINTS)
    return Copied(
        **vars(rows.status()),
        images=len(used) - len(bad),
        missing_images=integrity.names_of(bad, "missing"),
        damaged_images=integrity.names_of(bad, "damaged"),
        models=models if with_models else [],
        models_left_out=[] if with_models else models,
        problems=integrity.describe_bad_images(bad, used),
    )


def _models_in(folder: Path) -> list[str]:
    return sorted(path.name for path in (folder / CHECKPOINTS).glob("*"))


def _copy_models(source: Path, target: Path) -> None:
    for parent, _, names in os.walk(source, followlinks=True):
        copy = target / Path(parent).relative_to(source)
        copy.mkdir(parents=True, exist_ok=True)
        for name in names:
            with suppress(FileNotFoundError):  # a run that is training deletes its older checkpoints
                shutil.copyfile(Path(parent, name), copy / name)


def _copy_tables(source: Connection, target: Connection, progress: Progress) -> None:
    for table in tables.metadata.sorted_tables:
        if table is tables.pairing:  # each database keeps to its own folder
            continue
        progress.update(f"Copying {table.name}")
        target.execute(delete(table))  # a new workspace's own settings and tallies
        for rows in source.execute(select(table), execution_options={"yield_per": PAGE}).mappings().partitions():
            target.execute(insert(table), [dict(row) for row in rows])
        if target.dialect.name == "postgresql":
            _advance_sequence(target, table)
    words.rebuild(target)


def _advance_sequence(connection: Connection, table: Table) -> None:
    """PostgreSQL does not notice keys that were copied in, and would hand them out again."""
    key = table.autoincrement_column
    if key is not None and isinstance(key.type, Integer):
        sequence = func.pg_get_serial_sequence(table.name, key.name)
        next_key = func.coalesce(func.max(key), 0) + 1
        connection.execute(select(func.setval(sequence, next_key, False)))
