"""Named runs of a verifier, and the claims through which several workers share one."""

import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, exists, func, insert, select, update

from redmark.models.errors import RedmarkError
from redmark.models.verdict import Verdict
from redmark.storage import standing
from redmark.storage.records import prediction_row
from redmark.storage.tables import claims, items, predictions, runs, training_images
from redmark.storage.workspace import Workspace

CLAIM_SECONDS = 12  # a killed worker's items wait this long for another; a live one renews its claims


def find_run(connection: Connection, name: str) -> Row[Any] | None:
    return connection.execute(select(runs).where(runs.c.name == name)).first()


def require_run(connection: Connection, name: str) -> Row[Any]:
    run = find_run(connection, name)
    if run is None:
        known = ", ".join(connection.scalars(select(runs.c.name).order_by(runs.c.pk.desc()).limit(10)))
        raise RedmarkError(
            f'There is no run "{name}": ' + (f"the runs are {known}." if known else "this workspace has none.")
        )
    return run


def create_run(
    connection: Connection,
    name: str,
    settings: Mapping[str, Any],
    trained_on: Collection[str] = (),
    *,
    archived: bool = False,
) -> int:
    row = {"name": name, "settings": settings, "archived": archived, "created_at": time.time(), "cancelled_at": 0}
    pk: int = connection.execute(insert(runs).values(row).returning(runs.c.pk)).scalar_one()
    if trained_on:
        connection.execute(insert(training_images), [{"run_pk": pk, "image": image} for image in set(trained_on)])
    return pk


def open_run(workspace: Workspace, name: str, settings: Mapping[str, Any], trained_on: Collection[str] = ()) -> int:
    """The run of this name, made if it is new. One run never mixes two verifiers' predictions."""
    if not name.strip() or len(name) > 300:
        raise RedmarkError("A run needs a name of at most 300 characters.")
    with workspace.write() as connection:
        run = find_run(connection, name)
        if run is None:
            return create_run(connection, name, settings, trained_on)
        if not run.settings:
            raise RedmarkError(f'The run "{name}" was imported, so its verifier is unknown: choose another name.')
        if differing := [key for key in settings if run.settings.get(key) != settings[key]]:
            raise RedmarkError(
                f'The run "{name}" was made with another {" and ".join(differing)}: choose another name.'
            )
        return int(run.pk)


def list_runs(workspace: Workspace, *, counted: bool = True) -> list[Row[Any]]:
    """Newest first. If `counted`, each has its `predicted` and `unanswered` counts."""
    count = select(func.count()).where(predictions.c.run_pk == runs.c.pk)
    predicted = count.scalar_subquery().label("predicted")
    unanswered = count.where(predictions.c.status != "ok").scalar_subquery().label("unanswered")
    with workspace.read() as connection:
        return list(
            connection.execute(select(runs, *([predicted, unanswered] if counted else [])).order_by(runs.c.pk.desc()))
        )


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
    predicted = select(predictions.c.item_pk).where(predictions.c.run_pk == pk)
    standing.refresh_all(workspace.database, predicted, standing.refresh_shown)


def save_predictions(workspace: Workspace, run_pk: int, verdicts: Mapping[int, Verdict]) -> int:
    """Store verdicts by item, and return how many were new. Only a failure is ever replaced."""
    ours = (predictions.c.run_pk == run_pk, predictions.c.item_pk.in_(verdicts))
    with workspace.write() as connection:
        connection.execute(delete(predictions).where(*ours, predictions.c.status == "failed"))
        present = set(connection.scalars(select(predictions.c.item_pk).where(*ours)))
        now = time.time()
        if rows := [prediction_row(pk, run_pk, verdict, now) for pk, verdict in verdicts.items() if pk not in present]:
            connection.execute(insert(predictions), rows)
        connection.execute(delete(claims).where(claims.c.run_pk == run_pk, claims.c.item_pk.in_(verdicts)))
        standing.refresh(connection, list(verdicts))
    return len(rows)


class Worker:
    """One process's share of a run. Items that failed before it started are tried again."""

    def __init__(self, workspace: Workspace, run_pk: int, name: str, where: Sequence[ColumnElement[bool]] = ()) -> None:
        self.workspace, self.run_pk, self.name, self.where = workspace, run_pk, name, where
        self.started_at = time.time()
        self._after = 0  # everything up to this item has been claimed by someone
        self._mine = (claims.c.run_pk == run_pk, claims.c.worker == name)

    def _lacking(self) -> list[ColumnElement[bool]]:
        settled = (predictions.c.status != "failed") | (predictions.c.created_at >= self.started_at)
        predicted = exists().where(predictions.c.item_pk == items.c.pk, predictions.c.run_pk == self.run_pk, settled)
        return [*self.where, ~items.c.archived, ~predicted]

    def remaining(self) -> int:
        with self.workspace.read() as connection:
            return connection.execute(select(func.count()).select_from(items).where(*self._lacking())).scalar_one()

    def claim(self, limit: int) -> Sequence[Row[Any]]:
        """Up to `limit` items that the run lacks and no live worker holds."""
        held = exists().where(
            claims.c.item_pk == items.c.pk, claims.c.run_pk == self.run_pk, claims.c.expires_at > time.time()
        )
        free = select(items).where(*self._lacking(), ~held).order_by(items.c.pk).limit(limit)
        while True:
            # The search can pass many rows, so it runs before the write lock is taken.
            with self.workspace.read() as connection:
                found = connection.scalars(free.with_only_columns(items.c.pk).where(items.c.pk > self._after)).all()
            if not found:
                self._after = 0  # the next call looks for what other workers dropped
                return []
            self._after = found[-1]
            with self.workspace.write() as connection:
                if rows := connection.execute(free.where(items.c.pk.in_(found))).all():
                    pks = [row.pk for row in rows]
                    connection.execute(delete(claims).where(claims.c.run_pk == self.run_pk, claims.c.item_pk.in_(pks)))
                    claim = {"run_pk": self.run_pk, "worker": self.name, "expires_at": time.time() + CLAIM_SECONDS}
                    connection.execute(insert(claims), [claim | {"item_pk": pk} for pk in pks])
                    return rows

    def renew(self) -> bool:
        """Keep this worker's claims. False once the run has been cancelled."""
        with self.workspace.write() as connection:
            connection.execute(update(claims).where(*self._mine).values(expires_at=time.time() + CLAIM_SECONDS))
            cancelled_at: float = connection.execute(
                select(runs.c.cancelled_at).where(runs.c.pk == self.run_pk)
            ).scalar_one()
        return cancelled_at < self.started_at

    def release(self) -> None:
        with self.workspace.write() as connection:
            connection.execute(delete(claims).where(*self._mine))


def first_failure(workspace: Workspace, name: str) -> str:
    with workspace.read() as connection:
        failed = (predictions.c.run_pk == require_run(connection, name).pk, predictions.c.status == "failed")
        return connection.scalar(select(predictions.c.explanation).where(*failed).limit(1)) or ""
