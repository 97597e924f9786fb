"""How several workers share one run: each reserves the items that it is about to predict."""

import time
from uuid import uuid4

from sqlalchemy import ColumnElement, Connection, delete, exists, func, insert, select, update

from redmark.storage.records import StoredItem
from redmark.storage.selection import EVERYTHING, Selection
from redmark.storage.tables import items, predictions, reservations, runs
from redmark.storage.workspace import Workspace

RESERVED_SECONDS = 12  # a killed worker's items wait this long for another; a live one renews its reservations


class Worker:
    """One process's share of a run. Items that failed before it started are tried again."""

    def __init__(self, workspace: Workspace, run_pk: int, selection: Selection = EVERYTHING) -> None:
        self.workspace = workspace
        self.run_pk = run_pk
        self.selection = selection
        self.name = uuid4().hex
        self.started_at = time.time()
        self._after = 0  # everything up to this item has been reserved by someone
        self._mine = (reservations.c.run_pk == run_pk) & (reservations.c.worker == self.name)

    def _lacking(self, connection: Connection) -> ColumnElement[bool]:
        settled = (predictions.c.status != "failed") | (predictions.c.created_at >= self.started_at)
        predicted = exists().where(predictions.c.item_pk == items.c.pk, predictions.c.run_pk == self.run_pk, settled)
        return self.selection.condition(connection) & ~items.c.archived & ~predicted

    def _free(self, connection: Connection) -> ColumnElement[bool]:
        held = exists().where(
            reservations.c.item_pk == items.c.pk,
            reservations.c.run_pk == self.run_pk,
            reservations.c.expires_at > time.time(),
        )
        return self._lacking(connection) & ~held

    def remaining(self) -> int:
        with self.workspace.read() as connection:
            query = select(func.count()).select_from(items).where(self._lacking(connection))
            return connection.execute(query).scalar_one()

    def reserve(self, limit: int) -> list[StoredItem]:
        """Up to `limit` items that the run lacks and no live worker holds."""
        while True:
            # The search can pass many rows, so it runs before the write lock is taken.
            with self.workspace.read() as connection:
                query = select(items.c.pk).where(self._free(connection), items.c.pk > self._after)
                found = list(connection.scalars(query.order_by(items.c.pk).limit(limit)))
            if not found:
                self._after = 0  # the next call looks for what other workers dropped
                return []
            self._after = found[-1]
            if taken := self._take(found):
                return taken

    def _take(self, pks: list[int]) -> list[StoredItem]:
        """Those that are still free."""
        with self.workspace.write() as connection:
            query = select(items).where(self._free(connection), items.c.pk.in_(pks)).order_by(items.c.pk)
            taken = [StoredItem._make(row) for row in connection.execute(query)]
            if taken:
                lapsed = reservations.c.item_pk.in_([item.pk for item in taken])
                connection.execute(delete(reservations).where(reservations.c.run_pk == self.run_pk, lapsed))
                mine = {"run_pk": self.run_pk, "worker": self.name, "expires_at": time.time() + RESERVED_SECONDS}
                connection.execute(insert(reservations), [mine | {"item_pk": item.pk} for item in taken])
        return taken

    def renew(self) -> bool:
        """Keeps this worker's reservations. False once the run has been cancelled."""
        cancellation = select(runs.c.cancelled_at).where(runs.c.pk == self.run_pk)
        with self.workspace.write() as connection:
            connection.execute(update(reservations).where(self._mine).values(expires_at=time.time() + RESERVED_SECONDS))
            cancelled_at: float = connection.execute(cancellation).scalar_one()
        return cancelled_at < self.started_at

    def release(self) -> None:
        with self.workspace.write() as connection:
            connection.execute(delete(reservations).where(self._mine))
