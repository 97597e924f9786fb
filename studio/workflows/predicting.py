"""Running a verifier over a workspace, into a named run."""

import time
from collections import Counter, deque
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from redmark.models.errors import RedmarkError, Stopped
from redmark.models.progress import Progress
from redmark.models.verdict import Verdict
from redmark.models.verifiers.base import Query, Verifier
from redmark.storage import runs
from redmark.storage.records import StoredItem
from redmark.storage.reservations import RESERVED_SECONDS, Worker
from redmark.storage.selection import EVERYTHING, Selection
from redmark.storage.workspace import Workspace
from redmark.studio.runtime.lanes import Lanes
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.workflows.choice import ModelChoice
from redmark.studio.workflows.verifying import batch_order, look_ahead

_RENEW_SECONDS = RESERVED_SECONDS / 6
_SAVE_SECONDS = 0.25  # a fast server's verdicts share a commit


class RunResult(BaseModel):
    """What one call added to a run."""

    model_config = ConfigDict(serialize_by_alias=True)

    run: str
    verifier: str
    predicted: int
    passed: int = Field(serialization_alias="pass")
    failed: int = Field(serialization_alias="fail")
    no_answer: int
    error: int  # these are tried again by the next call

    def summary(self) -> str:
        counts = {
            "pass": self.passed,
            "fail": self.failed,
            "have no answer": self.no_answer,
            "met an error": self.error,
        }
        listed = ", ".join(f"{count:,} {words}" for words, count in counts.items() if count)
        total = f'{self.verifier} predicted {self.predicted:,} items in the run "{self.run}"'
        return f"{total}: {listed}." if listed else f"{total}."


def query_for(workspace: Workspace, item: StoredItem) -> Query:
    references = tuple(workspace.images.picture(name) for name in item.references)
    return Query(workspace.images.picture(item.image, item.size), item.prompt, item.question, references, item.meta)


def open_own_run(workspace: Workspace, prefix: str, verifier: Verifier) -> int:
    """A run that the studio names itself, numbered once its settings have changed or it has been archived."""
    wanted = f"{prefix}:{Path(verifier.name).name}"[:250]
    name = runs.name_for(wanted, verifier.settings, runs.list_runs(workspace), reuse_archived=False)
    return runs.open_run(workspace, name, verifier.settings, verifier.trained_on)


def run_verifier(
    workspace: Workspace, models: ModelChoice, name: str, progress: Progress, selection: Selection = EVERYTHING
) -> RunResult:
    """Predict every item that the run lacks. An existing run keeps the verifier and settings that it began with."""
    if not any(workspace.tallies().values()):
        raise RedmarkError("The workspace has no items: import some first.")
    existing = next((run for run in runs.list_runs(workspace) if run.name == name), None)
    if existing and existing.verifier and models.verifier_spec in (None, existing.verifier):
        options = (models.options or models.host.options).over(existing.settings)
        models = replace(models, verifier_spec=existing.verifier, options=options)
    verifier = models.verifier(progress)
    worker = Worker(workspace, runs.open_run(workspace, name, verifier.settings, verifier.trained_on), selection)
    outcomes = _Shift(workspace, models.host, verifier, worker, progress).complete()
    result = RunResult(
        run=name,
        verifier=verifier.name,
        predicted=outcomes.total(),
        passed=outcomes["pass"],
        failed=outcomes["fail"],
        no_answer=outcomes["no_answer"],
        error=outcomes["error"],
    )
    if result.predicted and result.error == result.predicted:
        raise RedmarkError(f"Every item met an error: {runs.first_failure(workspace, name)}")
    return result


def _outcome(verdict: Verdict) -> str:
    if verdict.status == "failed":
        return "error"
    return {True: "pass", False: "fail", None: "no_answer"}[verdict.answer]


class _Reserved(NamedTuple):
    item_pk: int
    identity: str
    query: Query


class _Shift:
    """One worker's time on a run: reserve items, send them to the model, and save what comes back."""

    def __init__(
        self, workspace: Workspace, host: ModelHost, verifier: Verifier, worker: Worker, progress: Progress
    ) -> None:
        self.workspace = workspace
        self.verifier = verifier
        self.worker = worker
        self.progress = progress
        self.lanes: Lanes[list[_Reserved], list[Verdict]] = Lanes(
            verifier.lanes,
            self._next_batch,
            lambda batch: host.verify(verifier, [one.query for one in batch], progress),
        )
        self.reserved: deque[_Reserved] = deque()
        self.unsaved: dict[int, Verdict] = {}
        self.identities: dict[int, str] = {}  # of the unsaved verdicts' items
        self.outcomes: Counter[str] = Counter()
        self.exhausted = False  # the last look found nothing to reserve
        self.saved_at = 0.0
        self.renewed_at = time.monotonic()

    def complete(self) -> Counter[str]:
        total = self.worker.remaining()
        try:
            while not self._is_finished():
                self.progress.update("Verifying", self.outcomes.total(), total)
                self.lanes.fill()
                self._collect(self.lanes.landed())
                if not self.lanes.flying or time.monotonic() - self.saved_at > _SAVE_SECONDS:
                    self._save()
                self._renew()
        except BaseException:
            self.progress.stopping = True
            for batch, verdicts in self.lanes.abandon(0 if self.verifier.lanes else 30):
                self._keep(batch, verdicts)
            raise
        finally:
            self._save()
            self.worker.release()
        return self.outcomes

    def _is_finished(self) -> bool:
        if not self.exhausted or self.lanes.flying or self.reserved:
            return False
        self.exhausted = False
        if self.lanes.fill():  # one more look from the start, for what another worker dropped
            return False
        if not self.worker.remaining():
            return True
        time.sleep(0.5)  # another worker holds the rest, and may die
        return False

    def _renew(self) -> None:
        if time.monotonic() - self.renewed_at > _RENEW_SECONDS:
            if not self.worker.renew():
                raise Stopped
            self.renewed_at = time.monotonic()

    def _next_batch(self) -> list[_Reserved]:
        if not (self.reserved or self.exhausted):
            items = self.worker.reserve(look_ahead(self.verifier))
            page = [_Reserved(item.pk, item.identity, query_for(self.workspace, item)) for item in items]
            self.reserved.extend(sorted(page, key=lambda one: batch_order(one.query)))
            self.exhausted = not page
        return [self.reserved.popleft() for _ in range(min(self.verifier.batch_size, len(self.reserved)))]

    def _collect(self, landed: list[tuple[list[_Reserved], Future[list[Verdict]]]]) -> None:
        for batch, future in landed:  # what succeeded is kept before any error is raised
            if not future.exception():
                self._keep(batch, future.result())
        verdicts = [verdict for _, future in landed for verdict in future.result()]
        if self.verifier.lanes:  # a local model's failures are the items' own
            for verdict in verdicts:
                self.lanes.count(verdict.explanation if verdict.status == "failed" else None, verdict.explanation)

    def _keep(self, batch: list[_Reserved], verdicts: list[Verdict]) -> None:
        self.unsaved.update(zip((one.item_pk for one in batch), verdicts, strict=True))
        self.identities.update((one.item_pk, one.identity) for one in batch)

    def _save(self) -> None:
        verdicts = self.unsaved
        self.unsaved = {}
        if verdicts:
            runs.save_predictions(self.workspace, self.worker.run_pk, verdicts, self.identities)
            self.identities = {}
        self.outcomes.update(map(_outcome, verdicts.values()))
        self.saved_at = time.monotonic()
