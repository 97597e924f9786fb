"""The one place where models load and run, so that they never hold up a person."""

import contextlib
import gc
import itertools
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from redmark.models.errors import RedmarkError, Stopped
from redmark.models.generators import load_generator
from redmark.models.generators.base import Generator
from redmark.models.hardware import default_pair
from redmark.models.progress import Progress
from redmark.models.verdict import Verdict
from redmark.models.verifiers import load_verifier
from redmark.models.verifiers.base import Query, Verifier
from redmark.models.verifiers.options import VerifierOptions
from redmark.models.vlm import SMALL_VLM, load_chat
from redmark.models.vlm.chat import Chat, Message, Reply, Sampling
from redmark.models.vlm.checkpoints import read_checkpoint

if TYPE_CHECKING:
    from redmark.models.embedding import Embedder
    from redmark.models.pointing import ObjectFinder

T = TypeVar("T")
ModelRole = Literal["verifier", "generator"]
_NICENESS = 8  # people come first; any meeker, and a busy machine would starve it while it holds the GIL


class _Waiting(NamedTuple):
    """A call in line. They sort by the first two fields."""

    priority: int
    arrival: int
    call: Callable[[], Any]
    progress: Progress
    future: Future[Any]


class _RemoteCall(Future[T]):
    """On a thread of its own, which the process does not wait for, as it would for a pool's. A server can hang."""

    def __init__(self, call: Callable[[], T]) -> None:
        super().__init__()
        self.set_running_or_notify_cancel()
        threading.Thread(target=_fulfil, args=(self, call), name="remote-model", daemon=True).start()


def _fulfil(future: Future[T], call: Callable[[], T]) -> None:
    try:
        future.set_result(call())
    except Exception as error:
        future.set_exception(error)


class _VerifierKey(NamedTuple):
    spec: str
    options: str  # as JSON


@dataclass(frozen=True)
class ModelState:
    name: str
    problem: str | None  # why it last failed to load


@dataclass(frozen=True)
class HostStatus:
    verifier: ModelState
    generator: ModelState
    activity: str
    notice: str = ""


class ModelHost:
    """Local models take turns on one thread, with a waiting person's call first. Remote ones run side by side."""

    def __init__(
        self,
        verifier: str | None = None,
        generator: str | None = None,
        options: VerifierOptions | None = None,
        *,
        gives_way: bool = False,
        keeps_all: bool = False,
    ) -> None:
        """`gives_way` lowers the models' CPU priority. `keeps_all` never unloads one to make room for another."""
        self._specs = {"verifier": verifier, "generator": generator}
        self.options = options or VerifierOptions()
        self._gives_way = gives_way
        self._keeps_all = keeps_all
        self._verifiers: dict[_VerifierKey, Verifier] = {}
        self._generators: dict[str, Generator] = {}
        self.loaded_object_finder: ObjectFinder | None = None
        self._embedder: Embedder | None = None
        self._problems: dict[str, str] = {}
        self._vacancy = ""  # why no model may load now
        self._running: Progress | None = None
        self._calls: queue.PriorityQueue[_Waiting] = queue.PriorityQueue()
        self._arrivals = itertools.count()
        self._thread = threading.Thread(target=self._serve, name="models", daemon=True)
        self._thread.start()

    def spec(self, role: ModelRole) -> str:
        return self._specs[role] or str(getattr(default_pair(), role))

    def submit(self, call: Callable[[], T], progress: Progress, *, urgent: bool = True) -> Future[T]:
        future: Future[T] = Future()
        self._calls.put(_Waiting(0 if urgent else 1, next(self._arrivals), call, progress, future))
        return future

    def run(self, call: Callable[[], T], progress: Progress, *, urgent: bool = True, is_remote: bool = False) -> T:
        if threading.current_thread() is self._thread:
            return call()
        return self.result_of(self._dispatch(is_remote, call, progress, urgent=urgent), progress)

    def result_of(self, future: Future[T], progress: Progress) -> T:
        """Waits for it. A stop is honoured while the call is still in line, or is waiting for a server."""
        try:
            while not wait([future], 0.1).done:
                if progress.stopped and (future.cancel() or isinstance(future, _RemoteCall)):
                    raise Stopped
        except KeyboardInterrupt:
            progress.stopping = True
            raise
        return future.result()

    def _serve(self) -> None:
        if self._gives_way and sys.platform == "linux":  # where priority belongs to a thread, and to those it starts
            os.nice(_NICENESS)
        while True:
            waiting = self._calls.get()
            if waiting.future.set_running_or_notify_cancel():
                self._settle(waiting.call, waiting.progress, waiting.future)
            del waiting  # it would keep an unloaded model alive

    def _settle(self, call: Callable[[], T], progress: Progress, future: Future[T]) -> None:
        outer = self._running
        self._running = progress
        _fulfil(future, call)
        self._running = outer

    def verifier(self, progress: Progress, spec: str | None = None, options: VerifierOptions | None = None) -> Verifier:
        """The host's own verifier, or another."""
        chosen = options or self.options
        key = _VerifierKey(spec or self.spec("verifier"), chosen.model_dump_json())

        def load() -> Verifier:
            if key not in self._verifiers:
                self._make_room_for(key.spec)
                with self._noting("verifier" if key.spec == self.spec("verifier") else "other"):
                    self._verifiers[key] = load_verifier(key.spec, chosen, progress)
            return self._verifiers[key]

        return self._verifiers.get(key) or self.run(load, progress)

    def _make_room_for(self, spec: str) -> None:
        """Beside the host's own model, one other stays loaded. Verifiers of one model share its weights."""
        if self._keeps_all:
            return
        own = self.spec("verifier")
        kept = [(key, verifier) for key, verifier in self._verifiers.items() if spec == own or key.spec in (own, spec)]
        self._verifiers = dict(kept[-3:])

    def vlm_spec(self) -> str:
        """The verifier's own model or, where that is the checklist, its small VLM."""
        return SMALL_VLM if self.spec("verifier") == "checklist" else self.spec("verifier")

    def chat(self, spec: str, progress: Progress) -> Chat:
        """A VLM to talk to freely. It stays loaded only while the caller holds it, or a verifier shares it."""

        def load() -> Chat:
            with self._noting("other"):
                return load_chat(read_checkpoint(spec), progress, self.options.concurrency, self.options.timeout)

        return self.run(load, progress)

    def chat_reply(
        self, chat: Chat, messages: Sequence[Message], sampling: Sampling, progress: Progress
    ) -> Future[list[Reply]]:
        return self._dispatch(
            chat.lanes > 0, lambda: chat.complete(messages, sampling, progress), progress, urgent=False
        )

    def _dispatch(self, is_remote: bool, call: Callable[[], T], progress: Progress, *, urgent: bool) -> Future[T]:
        return _RemoteCall(call) if is_remote else self.submit(call, progress, urgent=urgent)

    def generator(self, progress: Progress, spec: str | None = None) -> Generator:
        chosen = spec or self.spec("generator")

        def load() -> Generator:
            if chosen not in self._generators:
                with self._noting("generator"):
                    self._generators[chosen] = load_generator(chosen, progress)
            return self._generators[chosen]

        return self._generators.get(chosen) or self.run(load, progress)

    def object_finder(self, progress: Progress) -> "ObjectFinder":
        def load() -> "ObjectFinder":
            from redmark.models.pointing import ObjectFinder

            with self._noting("other"):
                self.loaded_object_finder = self.loaded_object_finder or ObjectFinder(progress)
            return self.loaded_object_finder

        return self.loaded_object_finder or self.run(load, progress)

    def embedder(self, progress: Progress) -> "Embedder":
        def load() -> "Embedder":
            from redmark.models.embedding import Embedder

            with self._noting("other"):
                self._embedder = self._embedder or Embedder(progress)
            return self._embedder

        return self._embedder or self.run(load, progress)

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
            progress = Progress()
            self.submit(partial(load, progress), progress, urgent=False)

    def verify(
        self, verifier: Verifier, queries: Sequence[Query], progress: Progress, *, urgent: bool = False
    ) -> Future[list[Verdict]]:
        return self._dispatch(verifier.is_remote, lambda: verifier.verify(queries, progress), progress, urgent=urgent)

    def unload(self) -> None:
        """After the calls that are already in line. Models come back when they are next needed."""

        def free() -> None:
            self._verifiers = {}
            self._generators = {}
            self.loaded_object_finder = None
            self._embedder = None
            gc.collect()
            if torch := sys.modules.get("torch"):
                torch.cuda.empty_cache()

        self.run(free, Progress(), urgent=False)

    @contextlib.contextmanager
    def vacated(self, reason: str) -> Iterator[None]:
        """Unloads every model, and loads none until the block ends."""
        self._vacancy = reason
        try:
            self.unload()
            yield
        finally:
            self._vacancy = ""

    def close(self) -> bool:
        """Stops the call in progress. False if it is in something that cannot be stopped, such as a download."""
        if running := self._running:
            running.stopping = True
        return not wait([self.submit(lambda: None, Progress())], 3).not_done

    def status(self) -> HostStatus:
        running = self._running
        activity = str(running) if running else self._vacancy
        if running and running.loading and (megabytes := _downloading(running.loading)):
            activity = f"Downloading {running.loading}: {megabytes:,} MB so far"
        return HostStatus(
            verifier=ModelState(self.spec("verifier"), self._problems.get("verifier")),
            generator=ModelState(self.spec("generator"), self._problems.get("generator")),
            activity=activity,
        )


def _downloading(repo: str) -> int:
    """Megabytes on disk of a Hub model that is being fetched, else 0."""
    from huggingface_hub.constants import HF_HUB_CACHE

    with contextlib.suppress(OSError, ValueError):
        files = list(Path(HF_HUB_CACHE, f"models--{repo.replace('/', '--')}", "blobs").iterdir())
        if any(file.suffix == ".incomplete" for file in files):
            return sum(file.stat().st_size for file in files) >> 20
    return 0
