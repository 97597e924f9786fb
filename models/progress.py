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
    stopping: bool = False
    parent: "Progress | None" = None
    _since: tuple[float, float] = (0, 0)  # when this message began, and how much was done by then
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
            self._since, self._seconds_each = (time.monotonic(), done), 0
        elif done > self.done:
            self._seconds_each = (time.monotonic() - self._since[0]) / (done - self._since[1])
        self.message, self.done, self.total = message, done, total

    def __str__(self) -> str:
        """Such as "Verifying: 40 of 242, 3 min left"."""
        if not self.total:
            return f"{self.message}: {self.done:,.0f}" if self.done else self.message
        left = self._seconds_each * (self.total - self.done)
        time_left = (
            f", {left / 3600:.1f} h left"
            if left > 5400
            else f", {left / 60:.0f} min left"
            if left > 90
            else f", {left:.0f} s left"
        )
        return f"{self.message}: {self.done:,.0f} of {self.total:,.0f}{time_left if left >= 1 else ''}"
