"""The one place where models load and run, so that they never hold up a person."""

import contextlib
import gc
import itertools
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from redmark.models.errors import RedmarkError
from redmark.models.generators import load_generator
from redmark.models.generators.base import Generator
from redmark.models.hardware import default_pair
from redmark.models.progress import Progress
from redmark.models.verdict import Verdict
from redmark.models.verifiers import SMALL_VLM, load_chat, load_verifier
from redmark.models.verifiers.base import Query, Verifier, VerifierOptions
from redmark.models.vlm.chat import Chat, Message, Reply, Sampling

T = TypeVar("T")
_NICENESS = 8  # people come first; any meeker, and a busy machine would starve it while it holds the GIL
_Call = tuple[int, int, Callable[[], Any], Progress, Future[Any]]


class ModelHost:
    """Local models take turns on one thread, with a waiting person's call first. Remote ones run side by side."""

    def __init__(
        self, verifier: str | None = None, generator: str | None = None, options: VerifierOptions | None = None
    ) -> None:
        self._specs = {"verifier": verifier, "generator": generator}
        self.options = options or VerifierOptions()
        self._verifiers: dict[tuple[str, str], Verifier] = {}
        self._generator: Generator | None = None
        self._problems: dict[str, str] = {}
        self._vacancy = ""  # why no model may load now
        self._running: Progress | None = None
        self._calls: queue.PriorityQueue[_Call] = queue.PriorityQueue()
        self._order = itertools.count()
        self._remote = ThreadPoolExecutor(512, "remote-model")  # callers keep to their own limits
        self._thread = threading.Thread(target=self._serve, name="models", daemon=True)
        self._thread.start()

    def spec(self, role: str) -> str:
        return self._specs[role] or str(getattr(default_pair(), role))

    def submit(self, call: Callable[[], T], progress: Progress, *, urgent: bool = True) -> Future[T]:
        future: Future[T] = Future()
        self._calls.put((0 if urgent else 1, next(self._order), call, progress, future))
        return future

    def run(self, call: Callable[[], T], progress: Progress, *, urgent: bool = True) -> T:
        """Waits for the result. A stop is honoured while the call is still in line."""
        if threading.current_thread() is self._thread:
            return call()
        future = self.submit(call, progress, urgent=urgent)
        try:
            while True:
                with contextlib.suppress(TimeoutError):
                    future.exception(0.1)
                    break
                if progress.stopped and future.cancel():
                    progress.check()
        except KeyboardInterrupt:
            progress.stopping = True
            raise
        return future.result()

    def _serve(self) -> None:
        if sys.platform == "linux":  # where priority belongs to a thread, and to those that it starts
            os.nice(_NICENESS)
        while True:
            _, _, call, progress, future = self._calls.get()
            if future.set_running_or_notify_cancel():
                self._settle(call, progress, future)
            del call, future  # they would keep an unloaded model alive

    def _settle(self, call: Callable[[], T], progress: Progress, future: Future[T]) -> None:
        outer, self._running = self._running, progress
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)
        self._running = outer

    def verifier(self, progress: Progress, spec: str | None = None, options: VerifierOptions | None = None) -> Verifier:
        """The studio's own verifier, or another. One other stays loaded at a time."""
        own = self.spec("verifier")
        key = (spec or own, (options or self.options).model_dump_json())

        def load() -> Verifier:
            if key not in self._verifiers:
                kept = [
                    (held, model)
                    for held, model in self._verifiers.items()
                    if held[0] in (own, key[0]) or key[0] == own
                ]
                self._verifiers = dict(kept[-3:])  # those of one model share its weights
                with self._noting("verifier" if key[0] == own else "other"):
                    self._verifiers[key] = load_verifier(key[0], options or self.options, progress)
            return self._verifiers[key]

        return self._verifiers.get(key) or self.run(load, progress)

    def vlm_spec(self) -> str:
        """The verifier's own model or, where that is the checklist, its small VLM."""
        return SMALL_VLM if self.spec("verifier") == "checklist" else self.spec("verifier")

    def chat(self, spec: str, progress: Progress) -> Chat:
        """A VLM to talk to freely. It stays loaded only while the caller holds it, or a verifier shares it."""

        def load() -> Chat:
            with self._noting("other"):
                return load_chat(spec, self.options, progress)

        return self.run(load, progress)

    def chat_reply(
        self, chat: Chat, messages: Sequence[Message], sampling: Sampling, progress: Progress
    ) -> Future[list[Reply]]:
        return self._dispatch(chat.lanes, lambda: chat.complete(messages, sampling, progress), progress, urgent=False)

    def _dispatch(self, lanes: int, call: Callable[[], T], progress: Progress, *, urgent: bool) -> Future[T]:
        return self._remote.submit(call) if lanes else self.submit(call, progress, urgent=urgent)

    def generator(self, progress: Progress) -> Generator:
        def load() -> Generator:
            if self._generator is None:
                with self._noting("generator"):
                    self._generator = load_generator(self.spec("generator"), progress)
            return self._generator

        return self._generator or self.run(load, progress)

    @contextlib.contextmanager
    def _noting(self, role: str) -> Iterator[None]:
        if self._vacancy:
            raise RedmarkError(self._vacancy)
        self._problems.pop(role, None)
        try:
            yield
        except RedmarkError as error:
            self._problems[role] = str(error)
            raise

    def warm_up(self) -> None:
        """Loads both models in the background. A failure shows in the status."""
        for load in (self.verifier, self.generator):
            self.submit(partial(load, progress := Progress()), progress, urgent=False)

    def verify(
        self, verifier: Verifier, queries: Sequence[Query], progress: Progress, *, urgent: bool = False
    ) -> Future[list[Verdict]]:
        return self._dispatch(verifier.lanes, lambda: verifier.verify(queries, progress), progress, urgent=urgent)

    @contextlib.contextmanager
    def vacated(self, reason: str) -> Iterator[None]:
        """Unloads every model, and loads none until the block ends. They come back when they are next needed."""

        def unload() -> None:
            self._verifiers, self._generator = {}, None
            gc.collect()
            if torch := sys.modules.get("torch"):
                torch.cuda.empty_cache()

        self._vacancy = reason
        try:
            self.run(unload, Progress(), urgent=False)  # after the calls that are already in line
            yield
        finally:
            self._vacancy = ""

    def close(self) -> bool:
        """Stops the call in progress. False if it is in something that cannot be stopped, such as a download."""
        if running := self._running:
            running.stopping = True
        return not wait([self.submit(lambda: None, Progress())], 3).not_done

    def status(self) -> dict[str, Any]:
        running = self._running
        activity = str(running) if running else self._vacancy
        if activity.startswith("Loading ") and (megabytes := _downloading(activity.removeprefix("Loading "))):
            activity = f"Downloading {activity.removeprefix('Loading ')}: {megabytes:,} MB so far"
        return {role: {"name": self.spec(role), "problem": self._problems.get(role)} for role in self._specs} | {
            "activity": activity
        }


def _downloading(repo: str) -> int:
    """Megabytes on disk of a Hub model that is being fetched, else 0."""
    from huggingface_hub.constants import HF_HUB_CACHE

    with contextlib.suppress(OSError, ValueError):
        files = list(Path(HF_HUB_CACHE, f"models--{repo.replace('/', '--')}", "blobs").iterdir())
        if any(file.suffix == ".incomplete" for file in files):
            return sum(file.stat().st_size for file in files) >> 20
    return 0
