"""How a long job tells its watchers where it is, and learns that it should stop."""

import time
from dataclasses import dataclass

from redmark.models.errors import Stopped


@dataclass
class Progress:
    """Written by the job's thread and read by any other."""

    message: str = ""
    done: float = 0
    total: float = 0  # 0 where unknown
    reply: str = ""  # a model's words so far
    streaming: bool = False  # somebody is watching `reply`
    loading: str = ""  # the model that is being loaded, if any
    stops_cleanly: bool = False  # a stop will first save what has been done, so it is worth waiting for
    stopping: bool = False
    parent: "Progress | None" = None
    _began_at: float = 0  # when this message began
    _done_before: float = 0  # how much was done by then
    _seconds_each: float = 0

    def check(self) -> None:
        if self.stopped:
            raise Stopped

    @property
    def stopped(self) -> bool:
        return self.stopping or bool(self.parent and self.parent.stopped)

    def child(self) -> "Progress":
        """For one part of the job: it stops when this does, and leaves this one's count alone."""
        return Progress(parent=self)

    def update(self, message: str, done: float = 0, total: float = 0) -> None:
        self.check()
        if message != self.message or done < self.done:
            self._began_at = time.monotonic()
            self._done_before = done
            self._seconds_each = 0
            self.loading = ""
        elif done > self.done:
            self._seconds_each = (time.monotonic() - self._began_at) / (done - self._done_before)
        self.message = message
        self.done = done
        self.total = total

    def start_loading(self, model: str) -> None:
        self.update(f"Loading {model}")
        self.loading = model

    def __str__(self) -> str:
        """Such as "Verifying: 40 of 242, 3 min left"."""
        if not self.total:
            return f"{self.message}: {self.done:,.0f}" if self.done else self.message
        count = f"{self.message}: {self.done:,.0f} of {self.total:,.0f}"
        seconds_left = self._seconds_each * (self.total - self.done)
        return f"{count}, {_duration(seconds_left)} left" if seconds_left >= 1 else count


def _duration(seconds: float) -> str:
    if seconds > 5400:
        return f"{seconds / 3600:.1f} h"
    if seconds > 90:
        return f"{seconds / 60:.0f} min"
    return f"{seconds:.0f} s"
