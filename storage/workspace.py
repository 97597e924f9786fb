"""A workspace: a database and an image store in one folder that can be moved or copied whole."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError
from sqlalchemy import func, insert, select

from redmark.models.errors import RedmarkError, describe
from redmark.storage import chores, pairing, standing, tables
from redmark.storage.database import DATABASE_FILE, Database, file_url
from redmark.storage.image_store import ImageStore
from redmark.storage.settings import Settings, read_settings, write_settings

CHECKPOINTS = "checkpoints"  # the folder of the models that are trained on the page


@dataclass(frozen=True)
class Counts:
    items: int  # without the archived ones
    annotated: int
    annotations: int
    runs: dict[str, int]  # predictions, by the name of each run that is not archived
    open: int  # items in the queue
    archived: int


class NoWorkspace(RedmarkError):
    """Its message lacks an ending, since how to make a workspace depends on who asks."""


class Workspace:
    def __init__(self, folder: Path, database_url: str | None = None, *, create: bool = True) -> None:
        self.folder = folder.resolve()
        self.images = ImageStore(self.folder / "images")
        self.database = Database(database_url or file_url(self.folder))
        # Transactions are for storage's own modules. Everything else calls those.
        self.read = self.database.read
        self.write = self.database.write
        try:
            self._open(create=create)
        except BaseException:
            self.close()
            raise
        self.id = self.settings().id

    def _open(self, *, create: bool) -> None:
        has_own_database = self.database.file == (self.folder / DATABASE_FILE).resolve()
        if has_own_database:
            pairing.require_unpaired(self.folder)
        if not self.database.stored_revision():
            if not has_own_database:
                pairing.require_unused(self.folder)
            if not create:
                place = self.folder if has_own_database else f"the database {self.database.address}"
                raise NoWorkspace(f"There is no workspace in {place}")
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise RedmarkError(f"{self.folder} cannot be a workspace: {error.strerror}.") from error
        self.database.migrate()
        if not has_own_database:
            pairing.pair(self.folder, self.database)
        self._seed()
        chores.finish(self.database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    def _seed(self) -> None:
        seeded = select(tables.tallies).limit(1)
        with self.read() as connection:
            if connection.execute(seeded).first():
                return
        with self.write() as connection:
            if not connection.execute(seeded).first():
                connection.execute(insert(tables.tallies), [{"state": state, "count": 0} for state in standing.STATES])
                write_settings(connection, Settings())

    def settings(self) -> Settings:
        with self.read() as connection:
            return read_settings(connection)

    def configure(self, **changes: Any) -> Settings:
        with self.write() as connection:
            before = read_settings(connection)
            try:
                after = Settings.model_validate(before.model_dump() | changes)
            except ValidationError as error:
                raise RedmarkError(f"That setting is refused: {describe(error)}.") from error
            write_settings(connection, after)
            if after.shown_run != before.shown_run:
                chores.add(connection, "shown")
            if after.overlap != before.overlap:
                chores.add(connection, "states")
        chores.finish(self.database)
        return after

    def tallies(self) -> dict[str, int]:
        with self.read() as connection:
            return standing.read_tallies(connection)

    def status(self) -> Counts:
        revision = tables.annotations.c
        run = tables.runs.c
        answers = select(func.count(revision.item_pk.distinct()), func.count())
        predicted = select(func.count()).where(tables.predictions.c.run_pk == run.pk).scalar_subquery()
        with self.read() as connection:
            tallies = standing.read_tallies(connection)
            annotated, annotations = connection.execute(answers.where(revision.kind.in_(["answer", "review"]))).one()
            runs = connection.execute(select(run.name, predicted).where(~run.archived).order_by(run.pk)).all()
        return Counts(
            items=tallies["open"] + tallies["done"],
            annotated=annotated,
            annotations=annotations,
            runs=dict(runs),
            open=tallies["open"],
            archived=tallies["archived"],
        )
