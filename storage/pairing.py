"""A folder and a database that is kept elsewhere know each other, so that rows and images never part."""

import os
from contextlib import closing
from pathlib import Path
from uuid import uuid4

from pydantic import BaseModel, ValidationError
from sqlalchemy import Connection, insert, select

from redmark.models.errors import RedmarkError
from redmark.storage import tables
from redmark.storage.database import DATABASE_FILE, Database, file_url
from redmark.storage.image_store import ImageStore

PAIRING_FILE = "database.json"
_URL = "REDMARK_DATABASE_URL"
_SAMPLED_IMAGES = 20


class Pairing(BaseModel):
    token: str  # the database has the same one
    database: str  # only for messages, since its address may change. It has no user or password


def _read(folder: Path) -> Pairing | None:
    path = folder / PAIRING_FILE
    try:
        return Pairing.model_validate_json(path.read_bytes()) if path.is_file() else None
    except ValidationError as error:
        raise RedmarkError(f"{path} is damaged: delete it, and give the workspace's database in {_URL}.") from error


def has_images(folder: Path) -> bool:
    return any((folder / "images").glob("[0-9a-f][0-9a-f]/" + "[0-9a-f]" * 64 + ".*"))


def _has_own_items(folder: Path) -> bool:
    if not (folder / DATABASE_FILE).is_file():
        return False
    with closing(Database(file_url(folder))) as own:
        if not own.stored_revision():
            return False
        with own.read() as connection:
            return connection.scalar(select(tables.items.c.pk).limit(1)) is not None


def _belongs_elsewhere(folder: Path, pairing: Pairing | None) -> RedmarkError:
    database = f"the database {pairing.database}" if pairing else "another database"
    return RedmarkError(f"The folder {folder} belongs with {database}: give that in {_URL}, or choose another folder.")


def require_unpaired(folder: Path) -> None:
    """Before a folder is opened with its own database file."""
    pairing = _read(folder)
    if pairing or (not (folder / DATABASE_FILE).is_file() and has_images(folder)):
        raise _belongs_elsewhere(folder, pairing)


def require_unused(folder: Path) -> None:
    """Before a new database is given a folder."""
    pairing = _read(folder)
    if pairing:
        raise _belongs_elsewhere(folder, pairing)
    if (folder / DATABASE_FILE).is_file():
        raise _has_its_own(folder)
    if has_images(folder):
        raise _belongs_elsewhere(folder, None)


def _has_its_own(folder: Path) -> RedmarkError:
    return RedmarkError(f"The workspace {folder} has a database of its own: unset {_URL}, or choose another folder.")


def pair(folder: Path, database: Database) -> None:
    """Raises unless the two belong together. A folder with no pairing file gets one if it has the database's images."""
    with database.read() as connection:
        if _is_paired(connection, folder):
            return
    with database.write() as connection:
        if _is_paired(connection, folder):  # another process was first
            return
        token = connection.scalar(select(tables.pairing.c.token))
        _require_its_folder(connection, folder, database, is_first=token is None)
        if token is None:
            token = uuid4().hex
            connection.execute(insert(tables.pairing).values(token=token))
        folder.mkdir(parents=True, exist_ok=True)
        staged = folder / f"{PAIRING_FILE}.part"
        with staged.open("w", encoding="utf-8") as file:
            file.write(Pairing(token=token, database=database.address).model_dump_json(indent=1) + "\n")
            file.flush()
            os.fsync(file.fileno())
        staged.replace(folder / PAIRING_FILE)


def _is_paired(connection: Connection, folder: Path) -> bool:
    pairing = _read(folder)
    return pairing is not None and pairing.token == connection.scalar(select(tables.pairing.c.token))


def _require_its_folder(connection: Connection, folder: Path, database: Database, *, is_first: bool) -> None:
    if pairing := _read(folder):
        raise _belongs_elsewhere(folder, pairing)
    if _has_own_items(folder):
        raise _has_its_own(folder)
    names = connection.scalars(select(tables.items.c.image).limit(_SAMPLED_IMAGES)).all()
    is_its_folder = any(map(ImageStore(folder / "images").holds, names)) if names else is_first
    if not is_its_folder:
        raise RedmarkError(
            f"The database {database.address} keeps its images in another folder than {folder}: give that one with -w."
        )
