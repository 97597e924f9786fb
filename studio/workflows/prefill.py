"""Predicting new items in the background, ahead of the annotators."""

import logging
import threading
import time

from redmark.models import hardware
from redmark.models.errors import RedmarkError, Stopped
from redmark.models.progress import Progress
from redmark.models.verdict import Verdict
from redmark.storage import runs
from redmark.storage.annotating import desk, queue
from redmark.storage.workspace import Workspace
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.workflows.choice import ModelChoice
from redmark.studio.workflows.predicting import open_own_run, query_for

_ACTIVE_SECONDS = 120  # an open desk asks far more often than this
_RETRY_SECONDS = 120  # for an item that met an error
_REST_SECONDS = 0.5
_AFTER_TROUBLE_SECONDS = 30
_AHEAD = 8  # items at a time


class Prefill:
    def __init__(self, host: ModelHost) -> None:
        self.host = host
        self.progress = Progress()
        self._failed_at: dict[tuple[str, int], float] = {}  # by workspace and item
        self._wanted: dict[Workspace, tuple[queue.Order, float]] = {}
        self._verifier_name = ""  # as its runs record it, once it has loaded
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
        """False if there was nothing to do."""
        self._failed_at = {key: at for key, at in self._failed_at.items() if time.monotonic() - at < _RETRY_SECONDS}
        resting = [pk for owner, pk in self._failed_at if owner == workspace.id]
        items = desk.awaiting_prediction(
            workspace, order, _AHEAD, resting, self._verifier_name or self.host.spec("verifier")
        )
        if not items:
            return False
        models = ModelChoice.of(workspace, self.host)
        verifier = models.verifier(self.progress)
        self._verifier_name = str(verifier.settings["verifier"])
        self.progress.update("Predicting new items")
        if verifier.lanes:
            batches = [[item] for item in items]
        elif hardware.device() == "cpu":  # one at a time, so that nobody's Refine waits long
            batches = [items[:1]]
        else:
            batches = [items]
        flying = [
            self.host.verify(verifier, [query_for(workspace, item) for item in batch], self.progress)
            for batch in batches
        ]
        verdicts: dict[int, Verdict] = {}
        for batch, future in zip(batches, flying, strict=True):
            verdicts.update(zip((item.pk for item in batch), future.result(), strict=True))
        runs.save_predictions(
            workspace,
            open_own_run(workspace, desk.RUN_PREFIX, verifier),
            verdicts,
            {item.pk: item.identity for item in items},
        )
        failed = [pk for pk, verdict in verdicts.items() if verdict.status == "failed"]
        self._failed_at |= {(workspace.id, pk): time.monotonic() for pk in failed}
        if len(failed) == len(verdicts) > 1:  # an outage, not the items
            raise RedmarkError(verdicts[failed[0]].explanation)
        return True
