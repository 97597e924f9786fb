"""Long jobs that outlive the request that started them. The page polls, so no job holds a browser connection."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from redmark.models.errors import RedmarkError, Stopped, describe
from redmark.models.progress import Progress
from redmark.storage.workspace import Workspace

_PARKED_SECONDS = 15  # then its page has gone, and it starts by itself


@dataclass
class Job:
    work: Callable[["Job"], object]
    parked_for: str | None = None  # it waits for a request of this person's to run it
    progress: Progress = field(default_factory=lambda: Progress("Waiting"))
    finished: threading.Event = field(default_factory=threading.Event)
    summary: str = ""
    details: list[str] = field(default_factory=list)
    error: str = ""
    data: Any = None  # for the page to draw
    file: Path | None = None  # for the page to offer
    _scratch: TemporaryDirectory[str] | None = None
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
        self._scratch = self._scratch or TemporaryDirectory(prefix="redmark-")
        return Path(self._scratch.name)

    def view(self) -> dict[str, Any]:
        progress = self.progress
        shown = {name: getattr(self, name) for name in ("running", "summary", "details", "error", "data")}
        fraction = progress.done / progress.total if progress.total else None
        return shown | {
            "status": str(progress),
            "fraction": fraction,
            "reply": progress.reply,
            "file": self.file and self.file.name,
            "parked": self.parked_for is not None,
        }


class Jobs:
    """The latest job of each name, for each workspace."""

    def __init__(self) -> None:
        self._jobs: dict[tuple[Workspace, str], Job] = {}
        self._lock = threading.Lock()
        self._side_by_side: deque[Job] = deque(maxlen=16)  # so that one's files outlast the start of the next

    def get(self, workspace: Workspace, name: str) -> Job | None:
        return self._jobs.get((workspace, name))

    def running(self, workspace: Workspace | None = None) -> list[Job]:
        return [job for (owner, _), job in list(self._jobs.items()) if job.running and workspace in (None, owner)]

    def start(self, workspace: Workspace, name: str, job: Job, *, shared: bool = False) -> Job:
        """Unless the name is `shared`, only one job of that name runs at a time."""
        with self._lock:
            if not shared and (previous := self.get(workspace, name)) and previous.running:
                raise RedmarkError("That is already running: wait for it, or stop it.")
            self._jobs[workspace, name] = job
            if shared:
                self._side_by_side.append(job)
        thread = threading.Timer(0 if job.parked_for is None else _PARKED_SECONDS, job.run)
        thread.name, thread.daemon = f"job {name}", True
        thread.start()
        return job

    def forget(self, workspace: Workspace) -> None:
        for key in [key for key in list(self._jobs) if key[0] is workspace]:
            self._jobs.pop(key).progress.stopping = True
