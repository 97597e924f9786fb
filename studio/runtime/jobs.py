"""Long jobs that outlive the request that started them. The page polls, so no job holds a browser connection."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from redmark.models.errors import RedmarkError, Stopped, describe
from redmark.models.progress import Progress
from redmark.storage.scratch import Scratch
from redmark.storage.workspace import Workspace

_PARKED_SECONDS = 15  # then its page has gone, and it starts by itself


@dataclass(frozen=True)
class JobView:
    """A job as the page shows it."""

    running: bool
    parked: bool
    status: str
    fraction: float | None  # None where the total is unknown
    reply: str
    summary: str
    details: list[str]
    error: str
    data: object
    file: str | None


class JobKey(NamedTuple):
    workspace: Workspace
    name: str
    owner: str | None = None  # None for the workspace's own jobs, which all its admins see


@dataclass
class Job:
    work: Callable[["Job"], object]
    parked_for: str | None = None  # it waits for a request of this person's to run it
    progress: Progress = field(default_factory=lambda: Progress("Waiting"))
    finished: threading.Event = field(default_factory=threading.Event)
    summary: str = ""
    details: list[str] = field(default_factory=list)
    error: str = ""
    data: object = None  # for the page to draw
    file: Path | None = None  # for the page to offer
    _scratch: Scratch | None = None
    _taken: threading.Lock = field(default_factory=threading.Lock)

    def run(self) -> None:
        """Only the first call does anything."""
        if not self._taken.acquire(blocking=False):
            return
        self.parked_for = None
        try:
            self.work(self)
        except Stopped:
            self.summary = "Stopped. What was finished is kept."
        except Exception as error:
            self.error = describe(error)
            if not isinstance(error, RedmarkError | OSError):
                logging.getLogger(__name__).exception("A job failed")
        finally:
            del self.work  # it may hold a model
            self.finished.set()

    @property
    def running(self) -> bool:
        return not self.finished.is_set()

    @property
    def folder(self) -> Path:
        """Goes when the next job of this name replaces this one."""
        self._scratch = self._scratch or Scratch()
        return self._scratch.path

    def view(self) -> JobView:
        progress = self.progress
        return JobView(
            running=self.running,  # read first: a job that has ended has set all the rest
            parked=self.parked_for is not None,
            status=str(progress),
            fraction=progress.done / progress.total if progress.total else None,
            reply=progress.reply,
            summary=self.summary,
            details=self.details,
            error=self.error,
            data=self.data,
            file=self.file.name if self.file else None,
        )


class Jobs:
    """The latest job for each key."""

    def __init__(self) -> None:
        self._jobs: dict[JobKey, Job] = {}
        self._lock = threading.Lock()
        self._side_by_side: deque[Job] = deque(maxlen=16)  # so that one's files outlast the start of the next

    def get(self, key: JobKey) -> Job | None:
        return self._jobs.get(key)

    def running(self, workspace: Workspace | None = None) -> list[Job]:
        return [job for key, job in list(self._jobs.items()) if job.running and workspace in (None, key.workspace)]

    def start(self, key: JobKey, job: Job, *, side_by_side: bool = False) -> Job:
        """Unless they may run `side_by_side`, a job is refused until the last with its key has ended."""
        with self._lock:
            previous = self.get(key)
            if previous and previous.running and not side_by_side:
                raise RedmarkError("That is already running: wait for it, or stop it.")
            self._jobs[key] = job
            if side_by_side:
                self._side_by_side.append(job)
        thread = threading.Timer(0 if job.parked_for is None else _PARKED_SECONDS, job.run)
        thread.name = f"job {key.name}"
        thread.daemon = True
        thread.start()
        return job

    def discard(self, key: JobKey) -> None:
        """Forgets a job that has ended."""
        with self._lock:
            if (job := self.get(key)) and not job.running:
                del self._jobs[key]

    def forget(self, workspace: Workspace) -> None:
        for key in list(self._jobs):
            if key.workspace is workspace:
                self._jobs.pop(key).progress.stopping = True
