"""Connections, transactions and migrations, for SQLite and PostgreSQL."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, cast

import pydantic_core
from sqlalchemy import URL, Connection, create_engine, event, inspect, make_url
from sqlalchemy.exc import ArgumentError, DatabaseError, IntegrityError, ProgrammingError

from redmark.models.errors import RedmarkError, describe
from redmark.storage.tables import REVISION, metadata

DATABASE_FILE = "redmark.db"
MIGRATIONS = Path(__file__).with_name("migrations")
_WRITER_LOCK_ID = 0x5245444D  # any number that no other program on the PostgreSQL database locks


class DatabaseUnavailable(RedmarkError):
    """The database is down, full, locked or damaged. The same call may succeed later."""


def file_url(folder: Path) -> URL:
    """Of the database that a workspace has unless it is given another."""
    return URL.create("sqlite", database=str(folder / DATABASE_FILE))


def _configure_sqlite(connection: Any, _: Any) -> None:
    connection.isolation_level = None  # transactions begin where we say so, table changes included
    connection.execute("PRAGMA busy_timeout = 60000")
    connection.execute("PRAGMA journal_mode = WAL")  # readers never wait for the writer
    connection.execute("PRAGMA synchronous = FULL")  # an acknowledged save survives a power cut
    connection.execute("PRAGMA wal_autocheckpoint = 20000")  # pages; an import rewrites the same ones many times
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA cache_size = -32000")  # KiB


def _to_json(value: object) -> str:
    if value == []:  # the commonest value, so it skips the encoder
        return "[]"
    return pydantic_core.to_json(value, inf_nan_mode="null").decode()


class Database:
    """Any number of readers and one writer at a time, across threads and processes."""

    def __init__(self, url: str | URL) -> None:
        try:
            url = make_url(url)
            self.is_sqlite = url.get_backend_name() == "sqlite"
            self.engine = create_engine(
                url if self.is_sqlite else url.set(drivername="postgresql+psycopg"),
                json_serializer=_to_json,
                json_deserializer=pydantic_core.from_json,
                pool_size=8,
                max_overflow=56,
                pool_pre_ping=not self.is_sqlite,
                pool_use_lifo=True,  # the same connection again has its page cache warm
                hide_parameters=True,
            )
        except ArgumentError as error:
            raise RedmarkError("The database URL should look like postgresql://user:password@host/name.") from error
        except ImportError as error:
            raise RedmarkError('PostgreSQL needs its driver: pip install ".[postgres]".') from error
        if self.is_sqlite:
            event.listen(self.engine, "connect", _configure_sqlite)
        # Writers queue here. SQLite itself would make them sleep and retry, which is slow and starves some of them.
        self._writer = threading.Lock()

    @property
    def address(self) -> str:
        """Without the user, the password and the options, any of which may be secret."""
        url = self.engine.url
        return str(URL.create(url.get_backend_name(), host=url.host, port=url.port, database=url.database))

    @property
    def file(self) -> Path | None:
        """None for a server."""
        return Path(self.engine.url.database or "").resolve() if self.is_sqlite else None

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One consistent snapshot."""
        begin = "BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY"
        with self._transaction(begin) as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """The only write transaction in progress. Keep it short, and never call a model inside it."""
        begin = "BEGIN IMMEDIATE" if self.is_sqlite else f"SELECT pg_advisory_xact_lock({_WRITER_LOCK_ID})"
        with self._writer, self._transaction(begin) as connection:
            yield connection

    @contextmanager
    def erasing(self) -> Iterator[Connection]:
        """As `write`, and SQLite overwrites what is deleted."""
        with self.write() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("PRAGMA secure_delete = ON")
            yield connection

    def empty_log(self) -> None:
        """SQLite's log keeps the pages of earlier writes. It stays as it is if somebody is reading those."""
        if self.is_sqlite:
            with self._writer, closing(sqlite3.connect(str(self.file), timeout=0.5)) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        try:
            with self.engine.begin() as connection:
                connection.exec_driver_sql(begin)
                yield connection
        except (IntegrityError, ProgrammingError):
            raise  # our own mistakes
        except DatabaseError as error:
            raise DatabaseUnavailable(f"The database cannot be used: {describe(error.orig or error)}.") from error

    def close(self) -> None:
        self.engine.dispose()

    def copy_file(self, target: Path) -> None:
        """One snapshot of a SQLite database."""
        with self.read() as connection, closing(sqlite3.connect(target)) as copy:
            try:
                cast(sqlite3.Connection, connection.connection.driver_connection).backup(copy)
            except sqlite3.Error as error:
                raise DatabaseUnavailable(f"The database cannot be copied: {describe(error)}.") from error

    def stored_revision(self) -> str | None:
        """None for a new database."""
        if self.file and not self.file.exists():  # connecting would make it
            return None
        with self.read() as connection:
            if not inspect(connection).has_table("alembic_version"):
                return None
            return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()

    def migrate(self) -> None:
        """Bring the schema up to date in one transaction. A newer release's schema is refused untouched."""
        if self.stored_revision() is None:
            self._create()
        self.upgrade()

    def _create(self) -> None:
        """The newest schema at once. Loading Alembic would take longer than a small import does."""
        with self.write() as connection:
            if not inspect(connection).has_table("alembic_version"):  # or another process was first
                metadata.create_all(connection, checkfirst=False)
                connection.exec_driver_sql(
                    "CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)"
                )
                connection.exec_driver_sql(f"INSERT INTO alembic_version VALUES ('{REVISION}')")

    def upgrade(self) -> None:
        """Run the migrations that the database lacks."""
        found = self.stored_revision()
        if found == REVISION:
            return

        from alembic import command
        from alembic.config import Config
        from alembic.script import ScriptDirectory

        config = Config()
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
        if found and found not in known:
            raise RedmarkError(
                f"This workspace is from a newer release of Redmark (format {found}): upgrade to open it."
            )
        with self.write() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
