"""Predicting new items in the background, ahead of the annotators."""

import logging
import threading
import time

from redmark.models import hardware
from redmark.models.errors import RedmarkError, Stopped
from redmark.models.progress import Progress
from redmark.storage import runs
from redmark.storage.annotating import queue
from redmark.storage.records import item_rows
from redmark.storage.workspace import Workspace
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.workflows.verifying import open_own_run, query_for, with_labels

_ACTIVE_SECONDS = 120  # an open desk asks far more often than this
_RETRY_SECONDS = 120  # for an item that met an error
_REST_SECONDS, _AFTER_TROUBLE_SECONDS = 0.5, 30


class Prefill:
    def __init__(self, host: ModelHost) -> None:
        self.host, self.progress = host, Progress()
        self._failed_at: dict[tuple[str, int], float] = {}  # by workspace and item
        self._wanted: dict[Workspace, tuple[queue.Order, float]] = {}
        self._closed = threading.Event()
        threading.Thread(target=self._work, name="prefill", daemon=True).start()

    def want(self, workspace: Workspace, order: queue.Order) -> None:
        self._wanted[workspace] = (order, time.monotonic())

    def forget(self, workspace: Workspace) -> None:
        self._wanted.pop(workspace, None)

    def close(self) -> None:
        self.progress.stopping = True
        self._closed.set()

    def _work(self) -> None:
        rest = _REST_SECONDS
        while not self._closed.wait(rest):
            rest = _REST_SECONDS
            for workspace, (order, asked_at) in list(self._wanted.items()):
                try:
                    if time.monotonic() - asked_at > _ACTIVE_SECONDS:
                        self.forget(workspace)
                    elif self._predict_some(workspace, order):
                        rest = 0
                except (RedmarkError, Stopped):  # the page's header says what is wrong with the model
                    rest = _AFTER_TROUBLE_SECONDS
                except Exception:
                    logging.getLogger(__name__).exception("Background prediction failed")
                    rest = _AFTER_TROUBLE_SECONDS

    def _predict_some(self, workspace: Workspace, order: queue.Order) -> bool:
        self._failed_at = {key: at for key, at in self._failed_at.items() if time.monotonic() - at < _RETRY_SECONDS}
        resting = [pk for owner, pk in self._failed_at if owner == workspace.id]
        with workspace.read() as connection:
            items = item_rows(connection, queue.awaiting_prediction(connection, order, 8, resting))
        if not items:
            return False
        verifier = self.host.verifier(self.progress, options=with_labels(workspace, self.host.options))
        self.progress.update("Predicting new items")
        # One at a time on a CPU, so that the item on display comes first and nobody's Refine waits long.
        size = 1 if verifier.lanes or hardware.device() == "cpu" else len(items)
        batches = [items[start : start + size] for start in range(0, len(items) if verifier.lanes else size, size)]
        flying = [
            self.host.verify(verifier, [query_for(workspace, item) for item in batch], self.progress)
            for batch in batches
        ]
        verdicts = {
            item.pk: verdict
            for batch, future in zip(batches, flying, strict=True)
            for item, verdict in zip(batch, future.result(), strict=True)
        }
        runs.save_predictions(workspace, open_own_run(workspace, "desk", verifier), verdicts)
        failed = [pk for pk, verdict in verdicts.items() if verdict.status == "failed"]
        self._failed_at |= {(workspace.id, pk): time.monotonic() for pk in failed}
        if len(failed) == len(verdicts) > 1:  # an outage, not the items
            raise RedmarkError(verdicts[failed[0]].explanation)
        return True
