"""Keeping a model busy with a long job's batches."""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Generic, TypeVar

from redmark.models.errors import RedmarkError

Batch = TypeVar("Batch")
Result = TypeVar("Result")
_GIVE_UP_AFTER = 32  # failures in a row: the model is at fault, not the items


class Lanes(Generic[Batch, Result]):
    """Fills all of a server's lanes or, for a local model, has one batch running and the next in line."""

    def __init__(self, lanes: int, take: Callable[[], Batch | None], send: Callable[[Batch], Future[Result]]) -> None:
        self._width = lanes or 2
        self._take = take
        self._send = send
        self.flying: dict[Future[Result], Batch] = {}
        self._cause = ""
        self._failures = 0  # in a row

    def fill(self) -> bool:
        """False once there is nothing to wait for."""
        while len(self.flying) < self._width and (batch := self._take()):
            self.flying[self._send(batch)] = batch
        return bool(self.flying)

    def landed(self) -> list[tuple[Batch, Future[Result]]]:
        """Waits a moment at most, so that the caller can save and report."""
        return [(self.flying.pop(future), future) for future in wait(self.flying, 0.2, FIRST_COMPLETED).done]

    def abandon(self, seconds: float) -> list[tuple[Batch, Result]]:
        """Drops what has not started, and returns what succeeds in this time."""
        started = [future for future in self.flying if not future.cancel()]
        done = wait(started, seconds).done
        return [(self.flying[future], future.result()) for future in done if not future.exception()]

    def count(self, failure: str | None, cause: str = "") -> None:
        """Takes each item's outcome, and raises where carrying on is pointless. A new `cause` starts a new row."""
        if failure is None or cause != self._cause:
            self._failures = 0
        if failure is not None:
            self._failures += 1
        self._cause = cause
        if self._failures >= _GIVE_UP_AFTER:
            raise RedmarkError(f"It stopped after {self._failures} failures in a row: {failure}")
