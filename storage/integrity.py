"""Finding what is missing or damaged in a workspace."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from sqlalchemy import Connection, select

from redmark.models.progress import Progress
from redmark.storage import chores, tables
from redmark.storage.image_store import BadImage
from redmark.storage.loops import loop_images
from redmark.storage.rover.store import rover_images
from redmark.storage.rows import PAGE
from redmark.storage.workspace import Workspace

HOW_TO_MEND = "Run redmark check, and import their source again to put them back."


@dataclass(frozen=True)
class Checkup:
    ok: bool
    images: int
    missing: list[str]
    damaged: list[str]
    problems: list[str]


def uses_of_images(connection: Connection, after_item: int = 0, since: float = 0) -> Iterator[tuple[str, str]]:
    """Stored names, each with a thing that needs it. The limits leave out older items, and loops that are older."""
    yield from ((name, "a Refine loop") for name in loop_images(connection, since))
    yield from ((name, "a ROVER task or output") for name in rover_images(connection))
    pictured = select(*tables.items.c["id", "image", "references"]).where(tables.items.c.pk > after_item)
    for item_id, image, references in connection.execute(pictured, execution_options={"yield_per": PAGE}):
        yield from ((name, f'item "{item_id}"') for name in (image, *references))


def images_in_use(connection: Connection) -> dict[str, str]:
    return dict(uses_of_images(connection))


def describe_bad_images(bad: Iterable[BadImage], used: Mapping[str, str]) -> list[str]:
    return [f"The image of {used[image.name]} is {image.fault}: {image.name}" for image in bad]


def names_of(bad: Iterable[BadImage], fault: str) -> list[str]:
    return [image.name for image in bad if image.fault == fault]


def database_problems(connection: Connection) -> list[str]:
    if connection.dialect.name != "sqlite":
        return []
    lines = connection.exec_driver_sql("PRAGMA integrity_check").scalars()
    return [f"The database is damaged: {line}" for line in lines if line != "ok"]


def check(workspace: Workspace, progress: Progress) -> Checkup:
    """Damaged pictures are set aside, so that importing their source again puts them right."""
    progress.update("Checking the database")
    with workspace.read() as connection:
        problems = database_problems(connection)
        used = images_in_use(connection)
    if not problems:
        chores.finish(workspace.database)
    bad = []
    for done, name in enumerate(used):
        progress.update("Checking images", done, len(used))
        try:
            workspace.images.checked(name)
        except BadImage as error:
            bad.append(error.with_traceback(None))  # which holds the file's bytes
    damaged = names_of(bad, "damaged")
    for path in map(workspace.images.path, damaged):
        path.replace(path.with_suffix(".damaged"))
    workspace.images.clear_abandoned()
    problems += describe_bad_images(bad, used)
    return Checkup(not problems, len(used), names_of(bad, "missing"), damaged, problems)
