"""A private, expiring workspace for each visitor to a demo."""

import os
import secrets
import shutil
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from redmark.models.errors import RedmarkError
from redmark.storage import library
from redmark.storage.database import DATABASE_FILE
from redmark.storage.scratch import Scratch
from redmark.storage.workspace import Workspace
from redmark.studio.workflows.importing import import_examples

IDLE_SECONDS = 3600
MAX_VISITORS = 100
MAX_BYTES = 100 * 2**20  # of a visitor's own files
MAX_UPLOAD_BYTES = 20 * 2**20
MAX_ITEMS = 200
MAX_PIXELS = 2048 * 2048
MAX_JOBS = 16  # of all visitors together
# Gradio keeps a copy of what passes through it, and has one queue for everybody.
CACHE_SECONDS = 300  # it clears files this old, this often
MAX_GRADIO_BYTES = 2 * MAX_BYTES  # for one visitor, in twice CACHE_SECONDS
MAX_GRADIO_CALLS = 200  # for one visitor, in a minute
_CROWDED_IDLE_SECONDS = 300  # when every place is taken, one this idle is given away


class _Visit(NamedTuple):
    workspace: Workspace
    last_seen: float  # by time.monotonic()


class _Charge(NamedTuple):
    at: float  # by time.monotonic()
    size: int  # bytes


class DemoWorkspaces:
    def __init__(self) -> None:
        self._root = Scratch()
        self._seed = self._root.path / "seed"
        with Workspace(self._seed) as seed:
            import_examples(seed)
        self._visits: dict[str, _Visit] = {}  # by token
        self._spent: defaultdict[Workspace, list[_Charge]] = defaultdict(list)
        self._lock = threading.Lock()
        self.on_expiry: list[Callable[[Workspace], None]] = []

    def find(self, token: str) -> Workspace | None:
        with self._lock:
            self._expire(IDLE_SECONDS)
            if token not in self._visits:
                return None
            workspace = self._visits[token].workspace
            self._visits[token] = _Visit(workspace, time.monotonic())
            return workspace

    def admit(self) -> str:
        """A new visitor's token."""
        with self._lock:
            self._expire(IDLE_SECONDS if len(self._visits) < MAX_VISITORS else _CROWDED_IDLE_SECONDS)
            if len(self._visits) >= MAX_VISITORS:
                raise RedmarkError("The demo is full. Try again in a few minutes.")
            folder = Path(tempfile.mkdtemp(dir=self._root.path))
            shutil.copytree(self._seed / "images", folder / "images", copy_function=os.link)
            shutil.copyfile(self._seed / DATABASE_FILE, folder / DATABASE_FILE)
            token = secrets.token_urlsafe(32)
            workspace = Workspace(folder)
            workspace.id = workspace.configure(id=secrets.token_hex(16)).id
            workspace.images.max_pixels = MAX_PIXELS
            self._visits[token] = _Visit(workspace, time.monotonic())
            return token

    def charge(self, workspace: Workspace, size: int) -> None:
        """For one request to Gradio, or one file that it sends back."""
        now = time.monotonic()
        recent = [charge for charge in self._spent[workspace] if now - charge.at < 2 * CACHE_SECONDS]
        cached_bytes = sum(charge.size for charge in recent)
        calls_this_minute = sum(now - charge.at < 60 for charge in recent)
        if cached_bytes + size > MAX_GRADIO_BYTES or calls_this_minute >= MAX_GRADIO_CALLS:
            raise RedmarkError("That is more than the demo takes from one visitor at a time. Wait a few minutes.")
        self._spent[workspace] = [*recent, _Charge(now, size)]

    def _expire(self, idle_seconds: float) -> None:
        now = time.monotonic()
        idle = [token for token, visit in self._visits.items() if now - visit.last_seen > idle_seconds]
        for token in idle:
            workspace = self._visits.pop(token).workspace
            self._spent.pop(workspace, None)
            for forget in self.on_expiry:
                forget(workspace)
            workspace.close()
            shutil.rmtree(workspace.folder, ignore_errors=True)

    def close(self) -> None:
        with self._lock:
            self._expire(idle_seconds=-1)  # everybody
        self._root.close()


def room_left(workspace: Workspace) -> int:
    """Bytes. The examples are links to one shared copy, and do not count."""
    files = (path.stat() for path in workspace.folder.rglob("*") if path.is_file() and path.suffix != ".part")
    return MAX_BYTES - sum(file.st_size for file in files if file.st_nlink == 1)


def require_room(workspace: Workspace) -> None:
    if room_left(workspace) <= 0:
        raise RedmarkError(
            f"A demo workspace holds {MAX_BYTES >> 20} MB, and yours is full. You can still download your work."
        )


def require_export_room(workspace: Workspace, name: str) -> None:
    """Parquet holds a copy of the picture in every row, so one upload with many prompts can become gigabytes."""
    if name not in ("m1", "hub"):
        return
    pictures = [one for item in library.select_items(workspace) for one in (item.image, *item.references)]
    if sum(workspace.images.path(picture).stat().st_size for picture in pictures) > MAX_BYTES:
        raise RedmarkError(f"As {name}, your items are too large for the demo: export them as jsonl.")
