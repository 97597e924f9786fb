"""Having a VLM grade a run's outputs."""

import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from redmark.models.errors import ModelUnavailable, Stopped, describe
from redmark.models.progress import Progress
from redmark.models.rover.judging import SAMPLING, Grade, Request, changed_share, read_grade, request_for
from redmark.models.vlm.chat import Reply
from redmark.storage.rover import store
from redmark.storage.rover.store import Graded
from redmark.storage.workspace import Workspace
from redmark.studio.runtime.lanes import Lanes
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.workflows.rover.running import message

_LOCAL_BATCH = 8
_Asked = tuple[int, str, Request]  # an output, a metric and what to send


def judge_run(workspace: Workspace, host: ModelHost, run: str, spec: str | None, progress: Progress) -> dict[str, Any]:
    """Grades whatever this judge has not scored yet, so the same call resumes and retries."""
    spec = spec or host.vlm_spec()
    cases, settled = store.read_cases(workspace, run, spec), []
    asked: list[_Asked] = []
    for case in cases:
        for metric in (metric for metric, score in case.scored.scores.items() if score is None):
            request = request_for(metric, case.task, case.output)
            if isinstance(request, Grade):
                settled.append(Graded(case.pk, metric, *request))
            else:
                asked.append((case.pk, metric, request))
    measuring = ThreadPoolExecutor(1)  # beside the requests, which mostly wait
    measures = [
        measuring.submit(_measure, workspace, case)
        for case in cases
        if case.task.kind == "IG" and case.output.image and case.output.changed is None
    ]
    saved_at = time.monotonic()
    try:
        for graded in _grades(workspace, host, spec, asked, progress) if asked else ():
            settled += graded
            if time.monotonic() - saved_at > 0.5:
                store.save_grades(workspace, spec, settled)
                settled, saved_at = [], time.monotonic()
        wait(measures)
    finally:
        measuring.shutdown(cancel_futures=True)
        store.save_grades(workspace, spec, settled)

    scores = [score for case in store.read_cases(workspace, run, spec) for score in case.scored.scores.values()]
    missing = scores.count(None)
    summary = (
        f"{spec} has scored {len(scores) - missing:,} of {len(scores):,}."
        + f" {missing:,} are missing: the same command tries those again." * bool(missing)
    )
    return {
        "run": run,
        "judge": spec,
        "requests": len(asked),
        "scored": len(scores) - missing,
        "missing": missing,
        "summary": summary,
    }


def _grades(
    workspace: Workspace, host: ModelHost, spec: str, asked: list[_Asked], progress: Progress
) -> Iterator[list[Graded]]:
    """As they come, with an empty list now and then while the judge thinks."""
    chat = host.chat(spec, progress)
    size, done = 1 if chat.lanes else _LOCAL_BATCH, 0
    waiting = deque(asked[start : start + size] for start in range(0, len(asked), size))

    def send(batch: list[_Asked]) -> Future[list[Reply]]:
        messages = [message(workspace, one.images, one.text, host.options.pixel_limit) for _, _, one in batch]
        return host.chat_reply(chat, messages, SAMPLING, progress)

    lanes = Lanes(chat.lanes, lambda: waiting.popleft() if waiting else None, send)
    while lanes.fill():
        progress.update("Judging", done, len(asked))
        yield []
        for batch, future in lanes.landed():
            if isinstance(error := future.exception(), Stopped | ModelUnavailable):
                raise error
            if error and len(batch) > 1:  # one at a time, so that the bad one fails alone
                waiting.extend([one] for one in batch)
                continue
            grades = (
                [Grade(None, describe(error))]
                if error
                else [read_grade(one[1], reply.text) for one, reply in zip(batch, future.result(), strict=True)]
            )
            yield [Graded(pk, metric, *grade) for (pk, metric, _), grade in zip(batch, grades, strict=True)]
            done += len(batch)
            lanes.count(describe(error) if error else None)


def _measure(workspace: Workspace, case: store.Case) -> None:
    before, after = (workspace.images.load(str(name)) for name in (case.task.images[0], case.output.image))
    store.set_changed(workspace, case, changed_share(before, after))
