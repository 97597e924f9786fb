"""ZeroGPU: a Space borrows a GPU for one call at a time, against the quota of the visitor who asked.

Its rules: models go to CUDA on the main thread before the launch, a call runs in a forked worker, and only a queued
Gradio event tells it whose quota to charge. So a job that needs a model waits for the page to send such an event.
"""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple, TypeVar

import spaces
from gradio.context import LocalContext

from redmark.models import hardware
from redmark.models.errors import ModelUnavailable, RedmarkError, describe
from redmark.models.progress import Progress
from redmark.models.verifiers.options import VerifierOptions
from redmark.models.vlm import load_chat
from redmark.models.vlm.checkpoints import ENDPOINT_PREFIX, read_checkpoint
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.web.access import Visitor

T = TypeVar("T")
_CALL_SECONDS = 30  # refused unless this much quota is left; only the time used is charged
_RETRY_SECONDS = 600  # a visitor who was refused the GPU stays on the CPU models this long


class NoGpu(ModelUnavailable):
    def __init__(self, cause: str = "") -> None:
        super().__init__("That model needs the GPU, which cannot be had now. Try later, or start a new run on the CPU.")
        self.cause = cause


class _Refusal(NamedTuple):
    at: float  # by time.monotonic()
    cause: str


class _EventHost(ModelHost):
    """Calls still take turns, but each runs on its caller's thread, inside the event."""

    _turn = threading.RLock()

    def submit(self, call: Callable[[], T], progress: Progress, *, urgent: bool = True) -> Future[T]:
        future: Future[T] = Future()
        with self._turn:
            self._settle(call, progress, future)
        return future


class ZeroGpu:
    def __init__(self, verifier: str | None, generator: str | None, options: VerifierOptions) -> None:
        os.environ["HF_DEACTIVATE_ASYNC_LOAD"] = "1"  # transformers' loading threads would reach the real CUDA
        default = hardware.pair_for(hardware.gpu_gib())
        on_cpu = hardware.pair_for(0)
        pair = hardware.ModelPair(verifier or default.verifier, generator or default.generator)
        self.pair = pair
        # Without the GPU, a model behind a server still works, and any other gives way to a small one.
        spare = hardware.ModelPair(
            pair.verifier if pair.verifier.startswith(ENDPOINT_PREFIX) else on_cpu.verifier,
            pair.generator if pair.generator.startswith(ENDPOINT_PREFIX) else on_cpu.generator,
        )
        self._host = _EventHost(*pair, options)
        self.cpu_host = ModelHost(*spare, options, gives_way=True)
        self._refused: dict[tuple[str, str], _Refusal] = {}  # by workspace and person
        self._methods: dict[str, Callable[..., Any]] = {}  # the models' own methods, which the worker calls
        self._in_worker = spaces.GPU(duration=_CALL_SECONDS)(self._attempt)
        if pair.verifier != spare.verifier:
            self._host.verifier(Progress())
            self._divert(load_chat(read_checkpoint(pair.verifier), Progress()), "complete", "first_words")
        if pair.generator != spare.generator:
            self._divert(self._host.generator(Progress()), "paint", "create")
        hardware.keep_to_cpu()

    def _divert(self, model: object, *names: str) -> None:
        """Every method that touches the weights goes to the worker. Each takes its progress last."""
        for name in names:
            self._methods[name] = getattr(model, name)
            setattr(model, name, partial(self._borrow, name))

    def _attempt(self, name: str, *arguments: Any) -> Any:
        """A failure comes back as a value, because ZeroGPU would keep only its type's name."""
        try:
            return self._methods[name](*arguments, Progress())
        except Exception as error:
            return RedmarkError(describe(error))

    def _borrow(self, name: str, *arguments: Any) -> Any:
        *given, progress = arguments
        progress.check()
        if LocalContext.request.get(None) is None:  # outside a Gradio event, there is no quota to charge
            raise NoGpu
        try:
            result = self._in_worker(name, *given)
        except Exception as error:
            progress.check()
            raise NoGpu(str(getattr(error, "title", None) or describe(error))) from error
        if isinstance(result, RedmarkError):
            raise result
        return result

    def refusal(self, visitor: Visitor) -> str:
        """Why this visitor is on the CPU models for now, if they are."""
        refusal = self._refused.get((visitor.workspace.id, visitor.name))
        if refusal and time.monotonic() - refusal.at < _RETRY_SECONDS:
            return refusal.cause
        return ""

    def _note_refusal(self, visitor: Visitor, cause: str) -> None:
        """Also forgets old refusals. It works on a copy, because other threads use the table meanwhile."""
        now = time.monotonic()
        recent = {who: refusal for who, refusal in self._refused.copy().items() if now - refusal.at < _RETRY_SECONDS}
        recent[visitor.workspace.id, visitor.name] = _Refusal(now, cause)
        self._refused = recent

    def host_for(self, visitor: Visitor) -> ModelHost:
        return self.cpu_host if self.refusal(visitor) else self._host

    def run(self, visitor: Visitor, work: Callable[[ModelHost], object], progress: Progress) -> None:
        """Work that loses the GPU starts again on the CPU models, from what it had stored."""
        try:
            work(self._host if LocalContext.request.get(None) else self.cpu_host)
        except NoGpu as error:
            if not error.cause:
                raise
            self._note_refusal(visitor, error.cause)
            progress.stopping = False  # set by a run as it winds down
            work(self.cpu_host)
