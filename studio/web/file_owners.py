"""Whose each file in Gradio's cache is. Gradio itself gives any of them to anybody who has the link."""

import os
import threading
import time
from collections.abc import Iterable

_REMEMBERED_SECONDS = 3 * 3600  # longer than Gradio keeps a file


class FileOwners:
    def __init__(self) -> None:
        self._given_at: dict[tuple[str, str], float] = {}  # by owner and path, oldest first
        self._lock = threading.Lock()

    def give(self, owner: str, paths: Iterable[str]) -> None:
        """Two people who upload the same file get the same path, and then both own it."""
        now = time.monotonic()
        with self._lock:
            for path in paths:
                key = (owner, os.path.normpath(path))
                self._given_at.pop(key, None)
                self._given_at[key] = now
            while self._given_at and now - next(iter(self._given_at.values())) > _REMEMBERED_SECONDS:
                del self._given_at[next(iter(self._given_at))]

    def owns(self, owner: str, path: str) -> bool:
        return (owner, os.path.normpath(path)) in self._given_at
