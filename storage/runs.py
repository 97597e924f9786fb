"""Named runs of a verifier, and their predictions."""

import time
from collections.abc import Collection, Mapping, Sequence
from itertools import chain, count
from typing import NamedTuple

from pydantic import JsonValue
from sqlalchemy import Connection, delete, func, insert, select, update

from redmark.models.errors import RedmarkError
from redmark.models.verdict import Verdict
from redmark.storage import chores, standing
from redmark.storage.rows import prediction_row
from redmark.storage.tables import items, predictions, reservations, runs, training_images
from redmark.storage.workspace import Workspace

RunSettings = Mapping[str, JsonValue]  # all that decides a verifier's verdicts; empty for an imported run
MAX_NAME = 300  # characters


class Run(NamedTuple):
    pk: int
    name: str
    settings: RunSettings
    archived: bool

    @property
    def verifier(self) -> str | None:
        """None for an imported run."""
        return str(self.settings["verifier"]) if "verifier" in self.settings else None


class RunCount(NamedTuple):
    run: Run
    predicted: int
    unanswered: int


_RUNS = select(*runs.c[Run._fields]).order_by(runs.c.pk.desc())


def read_runs(connection: Connection) -> list[Run]:
    """Newest first."""
    return [Run._make(row) for row in connection.execute(_RUNS)]


def find_run(connection: Connection, name: str) -> Run | None:
    row = connection.execute(_RUNS.where(runs.c.name == name)).first()
    return Run._make(row) if row else None


def require_run(connection: Connection, name: str) -> Run:
    if run := find_run(connection, name):
        return run
    known = ", ".join(run.name for run in read_runs(connection)[:10])
    hint = f"the runs are {known}." if known else "this workspace has none."
    raise RedmarkError(f'There is no run "{name}": {hint}')


def create_run(
    connection: Connection,
    name: str,
    settings: RunSettings,
    trained_on: Collection[str] = (),
    *,
    archived: bool = False,
) -> int:
    row = {"name": name, "settings": settings, "archived": archived, "created_at": time.time(), "cancelled_at": 0}
    pk: int = connection.execute(insert(runs).values(row).returning(runs.c.pk)).scalar_one()
    if trained_on:
        connection.execute(insert(training_images), [{"run_pk": pk, "image": image} for image in set(trained_on)])
    return pk


def differences(recorded: RunSettings, settings: RunSettings) -> list[str]:
    """The settings that are not as a run recorded them. A run cannot differ in what it never recorded."""
    return [name for name, value in settings.items() if recorded.get(name, value) != value]


def name_for(wanted: str, settings: RunSettings, existing: Sequence[Run], *, reuse_archived: bool) -> str:
    """The first of `wanted`, `wanted-2`, … that is free, or is a run made with these settings."""
    by_name = {run.name: run for run in existing}

    def will_do(name: str) -> bool:
        run = by_name.get(name)
        if run is None or not settings:  # predictions of unknown origin go where their file says
            return True
        is_same_verifier = bool(run.settings) and not differences(run.settings, settings)
        return is_same_verifier and (reuse_archived or not run.archived)

    numbered = chain([wanted], (f"{wanted}-{number}" for number in count(2)))
    return next(filter(will_do, numbered))


def open_run(workspace: Workspace, name: str, settings: RunSettings, trained_on: Collection[str] = ()) -> int:
    """The run of this name, made if it is new. One run never mixes two verifiers' predictions."""
    if not name.strip() or len(name) > MAX_NAME:
        raise RedmarkError(f"A run needs a name of at most {MAX_NAME} characters.")
    with workspace.write() as connection:
        run = find_run(connection, name)
        if run is None:
            return create_run(connection, name, settings, trained_on)
    if not run.settings:
        raise RedmarkError(f'The run "{name}" was imported, so its verifier is unknown: choose another name.')
    if differing := differences(run.settings, settings):
        raise RedmarkError(f'The run "{name}" was made with another {" and ".join(differing)}: choose another name.')
    return run.pk


def list_runs(workspace: Workspace) -> list[Run]:
    with workspace.read() as connection:
        return read_runs(connection)


def named_run(workspace: Workspace, name: str) -> Run:
    with workspace.read() as connection:
        return require_run(connection, name)


def count_predictions(workspace: Workspace) -> list[RunCount]:
    """For every run, newest first."""
    predicted = select(func.count()).where(predictions.c.run_pk == runs.c.pk)
    unanswered = predicted.where(predictions.c.status != "ok")
    query = _RUNS.add_columns(predicted.scalar_subquery(), unanswered.scalar_subquery())
    with workspace.read() as connection:
        return [RunCount(Run._make(row[:-2]), *row[-2:]) for row in connection.execute(query)]


def cancel_run(workspace: Workspace, name: str) -> None:
    """Every worker that is on the run now stops after its batch, whichever process it is in."""
    with workspace.write() as connection:
        connection.execute(
            update(runs).where(runs.c.pk == require_run(connection, name).pk).values(cancelled_at=time.time())
        )


def archive_run(workspace: Workspace, name: str, archived: bool) -> None:
    with workspace.write() as connection:
        pk = require_run(connection, name).pk
        connection.execute(update(runs).where(runs.c.pk == pk).values(archived=archived))
        chores.add(connection, "shown")
    chores.finish(workspace.database)


def save_predictions(
    workspace: Workspace, run_pk: int, verdicts: Mapping[int, Verdict], identities: Mapping[int, str] | None = None
) -> int:
    """Store verdicts by item, and return how many were new. Only a failure is ever replaced.

    `identities` are the items' when the verifier saw them. One that has since been corrected or deleted gets nothing.
    """
    with workspace.write() as connection:
        now_there = connection.execute(select(items.c.pk, items.c.identity).where(items.c.pk.in_(verdicts))).all()
        verdicts = {pk: verdicts[pk] for pk, identity in now_there if not identities or identities[pk] == identity}
        ours = (predictions.c.run_pk == run_pk, predictions.c.item_pk.in_(verdicts))
        connection.execute(delete(predictions).where(*ours, predictions.c.status == "failed"))
        present = set(connection.scalars(select(predictions.c.item_pk).where(*ours)))
        now = time.time()
        if rows := [prediction_row(pk, run_pk, verdict, now) for pk, verdict in verdicts.items() if pk not in present]:
            connection.execute(insert(predictions), rows)
        connection.execute(
            delete(reservations).where(reservations.c.run_pk == run_pk, reservations.c.item_pk.in_(verdicts))
        )
        standing.refresh(connection, list(verdicts))
    return len(rows)


def first_failure(workspace: Workspace, name: str) -> str:
    with workspace.read() as connection:
        failed = (predictions.c.run_pk == require_run(connection, name).pk, predictions.c.status == "failed")
        return connection.scalar(select(predictions.c.explanation).where(*failed).limit(1)) or ""
