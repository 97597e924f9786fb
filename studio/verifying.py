"""Running a verifier over a workspace."""

import time
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any
from uuid import uuid4

from sqlalchemy import ColumnElement, Row

from models.errors import RedmarkError, Stopped
from models.progress import Progress
from models.verdict import Verdict
from models.verifiers.base import Picture, Query, Verifier, VerifierOptions
from storage import runs
from storage.image_store import StoredImage
from storage.workspace import Workspace
from studio.model_host import ModelHost

_GIVE_UP_AFTER = 32  # failures in a row with one cause: the model is at fault, not the items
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
        self.workspace, self.host, self.verifier, self.worker, self.progress = (
            workspace,
            host,
            verifier,
            worker,
            progress,
        )
        self.claimed: deque[Row[Any]] = deque()
        self.flying: dict[Future[list[Verdict]], Sequence[int]] = {}
        self.finished: dict[int, Verdict] = {}
        self.outcomes = Counter({"pass": 0, "fail": 0, "no_answer": 0, "error": 0})
        self.streak: list[str] = []
        self.exhausted = False

    def complete(self) -> Counter[str]:
        total, renewed, saved = self.worker.remaining(), time.monotonic(), 0.0
        try:
            while True:
                self.progress.update("Verifying", self.outcomes.total(), total)
                self._launch()
                if self.flying:
                    self._collect(wait(self.flying, 0.2, FIRST_COMPLETED).done)
                if not self.flying or time.monotonic() - saved > 0.25:  # a fast endpoint's verdicts share a commit
                    self._save()
                    saved = time.monotonic()
                if time.monotonic() - renewed > _RENEW_SECONDS:
                    if not self.worker.renew():
                        raise Stopped
                    renewed = time.monotonic()
                if self.exhausted and not (self.flying or self.claimed):
                    self.exhausted = False
                    self._launch()  # one more look from the start, for what another worker dropped
                    if not self.flying:
                        if not self.worker.remaining():
                            return self.outcomes
                        time.sleep(0.5)  # another worker holds the rest, and may die
        except BaseException:
            self.progress.stopping = True
            for future in self.flying:
                future.cancel()
            wait(self.flying, 0 if self.verifier.lanes else 30)
            self._collect(
                {
                    future
                    for future in self.flying
                    if future.done() and not future.cancelled() and not future.exception()
                }
            )
            raise
        finally:
            self._save()
            self.worker.release()

    def _launch(self) -> None:
        """Keep the model busy: all of a server's lanes, or one local batch and the next in line."""
        size = self.verifier.batch_size
        while len(self.flying) < (self.verifier.lanes or 2):
            if not (self.claimed or self.exhausted):
                # Sorted so that a batch needs little padding, and one picture's prompts go together.
                page = self.worker.claim(4 * max(size, self.verifier.lanes))
                self.claimed.extend(
                    sorted(
                        page,
                        key=lambda item: (len(item.references), item.width * item.height, item.image, len(item.prompt)),
                    )
                )
                self.exhausted = not page
            if not self.claimed:
                return
            batch = [self.claimed.popleft() for _ in range(min(size, len(self.claimed)))]
            future = self.host.verify(self.verifier, [query_for(self.workspace, item) for item in batch], self.progress)
            self.flying[future] = [item.pk for item in batch]

    def _collect(self, futures: set[Future[list[Verdict]]]) -> None:
        for future in futures:
            self.finished.update(zip(self.flying.pop(future), future.result(), strict=True))

    def _save(self) -> None:
        verdicts, self.finished = self.finished, {}
        if not verdicts:
            return
        runs.save_predictions(self.workspace, self.worker.run_pk, verdicts)
        for verdict in verdicts.values():
            failed = verdict.status == "failed"
            self.outcomes["error" if failed else {True: "pass", False: "fail", None: "no_answer"}[verdict.answer]] += 1
            self.streak = (
                [*(cause for cause in self.streak if cause == verdict.explanation), verdict.explanation]
                if failed
                else []
            )
        if len(self.streak) >= _GIVE_UP_AFTER and self.verifier.lanes and not self.progress.stopping:
            raise RedmarkError(f"The run stopped after {len(self.streak)} failures in a row: {self.streak[0]}")
