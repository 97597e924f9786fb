"""Having a VLM grade a run's outputs."""

import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import NamedTuple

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
_SAVE_EVERY = 0.5  # seconds


@dataclass(frozen=True)
class JudgedRun:
    run: str
    judge: str
    requests: int  # that this call needed; the other counts are of the whole run
    scored: int
    missing: int
    summary: str


class _Question(NamedTuple):
    output_pk: int
    metric: str
    request: Request

    def graded(self, grade: Grade) -> Graded:
        return Graded(self.output_pk, self.metric, grade.score, grade.reason)


def judge_run(workspace: Workspace, host: ModelHost, run: str, spec: str | None, progress: Progress) -> JudgedRun:
    """Grades whatever this judge has not scored yet, so the same call resumes and retries."""
    spec = spec or host.vlm_spec()
    cases = store.read_cases(workspace, run, spec)
    unsaved, questions = _unscored(cases)
    measuring = ThreadPoolExecutor(1)  # compares pixels while we wait for the judge
    measures = [
        measuring.submit(_measure, workspace, case)
        for case in cases
        if case.task.kind == "IG" and case.output.image and case.output.changed is None
    ]
    saved_at = time.monotonic()
    try:
        for graded in _grades(workspace, host, spec, questions, progress):
            unsaved += graded
            if time.monotonic() - saved_at > _SAVE_EVERY:
                store.save_grades(workspace, spec, unsaved)
                unsaved = []
                saved_at = time.monotonic()
        wait(measures)
    finally:
        measuring.shutdown(cancel_futures=True)
        store.save_grades(workspace, spec, unsaved)
    return _outcome(workspace, run, spec, requests=len(questions))


def _unscored(cases: list[store.Case]) -> tuple[list[Graded], list[_Question]]:
    """What has no score yet: the grades that need no judge, and the questions for the rest."""
    obvious = []
    questions = []
    for case in cases:
        for metric, score in case.scored.scores.items():
            if score is not None:
                continue
            request = request_for(metric, case.task, case.output)
            if isinstance(request, Grade):
                obvious.append(Graded(case.pk, metric, request.score, request.reason))
            else:
                questions.append(_Question(case.pk, metric, request))
    return obvious, questions


def _outcome(workspace: Workspace, run: str, spec: str, requests: int) -> JudgedRun:
    scores = [score for case in store.read_cases(workspace, run, spec) for score in case.scored.scores.values()]
    missing = scores.count(None)
    scored = len(scores) - missing
    summary = f"{spec} has scored {scored:,} of {len(scores):,}."
    if missing:
        summary += f" {missing:,} are missing: the same command tries those again."
    return JudgedRun(run=run, judge=spec, requests=requests, scored=scored, missing=missing, summary=summary)


def _grades(
    workspace: Workspace, host: ModelHost, spec: str, questions: list[_Question], progress: Progress
) -> Iterator[list[Graded]]:
    """Grades as they arrive. While the judge thinks it yields empty lists, so that the caller can save."""
    if not questions:
        return
    chat = host.chat(spec, progress)
    size = 1 if chat.lanes else _LOCAL_BATCH
    waiting = deque(questions[start : start + size] for start in range(0, len(questions), size))

    def send(batch: list[_Question]) -> Future[list[Reply]]:
        messages = [message(workspace, one.request.images, one.request.text, host.options.pixel_limit) for one in batch]
        return host.chat_reply(chat, messages, SAMPLING, progress)

    lanes = Lanes(chat.lanes, lambda: waiting.popleft() if waiting else None, send)
    done = 0
    while lanes.fill():
        progress.update("Judging", done, len(questions))
        yield []
        for batch, future in lanes.landed():
            error = future.exception()
            if isinstance(error, Stopped | ModelUnavailable):
                raise error
            if error and len(batch) > 1:  # ask again one at a time, so that the bad one fails alone
                waiting.extend([one] for one in batch)
                continue
            if error:
                yield [batch[0].graded(Grade(None, describe(error)))]
            else:
                replies = zip(batch, future.result(), strict=True)
                yield [one.graded(read_grade(one.metric, reply.text)) for one, reply in replies]
            done += len(batch)
            lanes.count(describe(error) if error else None)


def _measure(workspace: Workspace, case: store.Case) -> None:
    before = workspace.images.load(case.task.images[0])
    after = workspace.images.load(str(case.output.image))
    store.set_changed(workspace, case, changed_share(before, after))
