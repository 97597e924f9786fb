"""Running a verifier over a workspace."""

import time
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any
from uuid import uuid4

from sqlalchemy import ColumnElement, Row

from redmark.models.errors import RedmarkError, Stopped
from redmark.models.progress import Progress
from redmark.models.verdict import Verdict
from redmark.models.verifiers.base import Picture, Query, Verifier, VerifierOptions
from redmark.storage import runs
from redmark.storage.image_store import StoredImage
from redmark.storage.workspace import Workspace
from redmark.studio.runtime.lanes import Lanes
from redmark.studio.runtime.model_host import ModelHost

_RENEW_SECONDS = runs.CLAIM_SECONDS / 6


def query_for(workspace: Workspace, item: Row[Any]) -> Query:
    references = tuple(Picture.stored(workspace.images.path(name)) for name in item.references)
    return Query(
        Picture.stored(workspace.images.path(item.image), (item.width, item.height)),
        item.prompt,
        item.question,
        references,
    )


def with_labels(workspace: Workspace, options: VerifierOptions) -> VerifierOptions:
    return options.model_copy(update={"labels": list(workspace.settings().labels)})


def open_own_run(workspace: Workspace, prefix: str, verifier: Verifier) -> int:
    """A run that the studio names itself, numbered once its settings have changed or it has been archived."""
    name = f"{prefix}:{Path(verifier.settings['verifier']).name}"[:250]
    taken = {run.name: None if run.archived else run.settings for run in runs.list_runs(workspace, counted=False)}
    numbered = (name if number == 1 else f"{name}-{number}" for number in range(1, len(taken) + 2))
    chosen = next(candidate for candidate in numbered if taken.get(candidate, verifier.settings) == verifier.settings)
    return runs.open_run(workspace, chosen, verifier.settings, verifier.trained_on)


def run_verifier(
    workspace: Workspace,
    host: ModelHost,
    name: str,
    spec: str | None,
    options: VerifierOptions,
    progress: Progress,
    *,
    where: Sequence[ColumnElement[bool]] = (),
) -> dict[str, Any]:
    """Predict every item that the run lacks. An existing run keeps the verifier and settings that it began with."""
    with workspace.read() as connection:
        existing = runs.find_run(connection, name)
    if not any(workspace.tallies().values()):
        raise RedmarkError("The workspace has no items: import some first.")
    if existing and existing.settings and spec in (None, existing.settings["verifier"]):
        spec = existing.settings["verifier"]
        options = VerifierOptions.model_validate(existing.settings | options.model_dump(exclude_defaults=True))
    else:
        options = with_labels(workspace, options)
    verifier = host.verifier(progress, spec, options)
    worker = runs.Worker(
        workspace, runs.open_run(workspace, name, verifier.settings, verifier.trained_on), uuid4().hex, where
    )
    outcomes = _Run(workspace, host, verifier, worker, progress).complete()
    return {"run": name, "verifier": verifier.settings["verifier"], "predicted": outcomes.total(), **outcomes}


def verify_one(
    workspace: Workspace,
    host: ModelHost,
    image: StoredImage,
    prompt: str,
    spec: str | None,
    options: VerifierOptions,
    progress: Progress,
) -> Verdict:
    verifier = host.verifier(progress, spec, with_labels(workspace, options))
    progress.update("Verifying")
    query = Query(Picture.stored(workspace.images.path(image.name), image[1:]), prompt.strip())
    return host.verify(verifier, [query], progress, urgent=True).result()[0]


def describe_run(result: dict[str, Any]) -> str:
    counts = [
        f"{result[key]:,} {words}"
        for key, words in (
            ("pass", "pass"),
            ("fail", "fail"),
            ("no_answer", "have no answer"),
            ("error", "met an error"),
        )
        if result[key]
    ]
    return f'{result["verifier"]} predicted {result["predicted"]:,} items in the run "{result["run"]}"' + (
        f": {', '.join(counts)}." if counts else "."
    )


class _Run:
    def __init__(
        self, workspace: Workspace, host: ModelHost, verifier: Verifier, worker: runs.Worker, progress: Progress
    ) -> None:
        self.workspace, self.verifier, self.worker, self.progress = workspace, verifier, worker, progress
        self.lanes: Lanes[list[Row[Any]], list[Verdict]] = Lanes(
            verifier.lanes,
            self._next_batch,
            lambda batch: host.verify(verifier, [query_for(workspace, item) for item in batch], progress),
        )
        self.claimed: deque[Row[Any]] = deque()
        self.finished: dict[int, Verdict] = {}
        self.outcomes = Counter({"pass": 0, "fail": 0, "no_answer": 0, "error": 0})
        self.exhausted = False

    def complete(self) -> Counter[str]:
        total, renewed, saved = self.worker.remaining(), time.monotonic(), 0.0
        try:
            while True:
                self.progress.update("Verifying", self.outcomes.total(), total)
                self.lanes.fill()
                self._collect(self.lanes.landed())
                if not self.lanes.flying or time.monotonic() - saved > 0.25:  # a fast endpoint's share a commit
                    self._save()
                    saved = time.monotonic()
                if time.monotonic() - renewed > _RENEW_SECONDS:
                    if not self.worker.renew():
                        raise Stopped
                    renewed = time.monotonic()
                if self.exhausted and not (self.lanes.flying or self.claimed):
                    self.exhausted = False
                    if not self.lanes.fill():  # one more look from the start, for what another worker dropped
                        if not self.worker.remaining():
                            return self.outcomes
                        time.sleep(0.5)  # another worker holds the rest, and may die
        except BaseException:
            self.progress.stopping = True
            for batch, verdicts in self.lanes.abandon(0 if self.verifier.lanes else 30):
                self._keep(batch, verdicts)
            raise
        finally:
            self._save()
            self.worker.release()

    def _next_batch(self) -> list[Row[Any]]:
        size = self.verifier.batch_size
        if not (self.claimed or self.exhausted):
            page = self.worker.claim(4 * max(size, self.verifier.lanes))
            # Sorted so that a batch needs little padding, and one picture's prompts go together.
            self.claimed.extend(
                sorted(page, key=lambda one: (len(one.references), one.width * one.height, one.image, len(one.prompt)))
            )
            self.exhausted = not page
        return [self.claimed.popleft() for _ in range(min(size, len(self.claimed)))]

    def _collect(self, landed: list[tuple[list[Row[Any]], Future[list[Verdict]]]]) -> None:
        for batch, future in landed:
            if not future.exception():
                self._keep(batch, future.result())
        for verdict in (verdict for _, future in landed for verdict in future.result()):
            if self.verifier.lanes:  # a local model's failures are the items' own
                self.lanes.count(verdict.explanation if verdict.status == "failed" else None, verdict.explanation)

    def _keep(self, batch: list[Row[Any]], verdicts: list[Verdict]) -> None:
        self.finished.update(zip((item.pk for item in batch), verdicts, strict=True))

    def _save(self) -> None:
        verdicts, self.finished = self.finished, {}
        if verdicts:
            runs.save_predictions(self.workspace, self.worker.run_pk, verdicts)
        for verdict in verdicts.values():
            failed = verdict.status == "failed"
            self.outcomes["error" if failed else {True: "pass", False: "fail", None: "no_answer"}[verdict.answer]] += 1
