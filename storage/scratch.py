"""Temporary folders. One that a killed process left is removed when the next is made beside it."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

_LOCK = "lock"  # the system frees it when its process ends, however that happens
_WORK = "work"  # made once the lock is held, so a folder without it may be just starting


class Scratch:
    """`path` is an empty folder until `close`. Give `beside` for one that will be renamed to that path."""

    def __init__(self, beside: Path | None = None) -> None:
        parent = beside.parent if beside else None
        clear_abandoned(parent)
        prefix = ".redmark-" if beside else "redmark-"
        self._folder = tempfile.TemporaryDirectory(".part", prefix, parent, ignore_cleanup_errors=True)
        self._lock = FileLock(Path(self._folder.name, _LOCK), thread_local=False)
        self._lock.acquire()
        self.path = Path(self._folder.name, _WORK).resolve()
        self.path.mkdir()

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self._lock.release()
        self._folder.cleanup()


def clear_abandoned(parent: Path | None = None) -> None:
    """In this folder, or in the system's for temporary files."""
    for work in list(Path(parent or tempfile.gettempdir()).glob(f"*redmark-*.part/{_WORK}")):
        with suppress(OSError):  # it is in use, or another user's
            with FileLock(work.with_name(_LOCK), blocking=False):
                shutil.rmtree(work)
            shutil.rmtree(work.parent)
