"""A private, expiring workspace for each visitor to a demo."""

import os
import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

from models.errors import RedmarkError
from storage.workspace import DATABASE_FILE, Workspace
from studio.transfer import import_examples

IDLE_SECONDS = 3600
MAX_VISITORS = 100
MAX_BYTES = 100 * 2**20  # of a visitor's own files
MAX_UPLOAD_BYTES = 20 * 2**20
MAX_ITEMS = 200
MAX_PIXELS = 2048 * 2048
MAX_JOBS = 16  # of all visitors together
_CROWDED_IDLE_SECONDS = 300  # when every place is taken, one this idle is given away


class DemoWorkspaces:
    def __init__(self) -> None:
        self._root = tempfile.TemporaryDirectory(prefix="redmark-demo-", ignore_cleanup_errors=True)
        self._seed = Path(self._root.name, "seed")
        with Workspace(self._seed) as seed:
            import_examples(seed)
        self._visits: dict[str, tuple[Workspace, float]] = {}
        self._lock = threading.Lock()
        self.on_expiry: list[Callable[[Workspace], None]] = []

    def find(self, token: str) -> Workspace | None:
        with self._lock:
            self._expire(IDLE_SECONDS)
            if token not in self._visits:
                return None
            workspace = self._visits[token][0]
            self._visits[token] = (workspace, time.monotonic())
            return workspace

    def admit(self) -> str:
        """A new visitor's token."""
        with self._lock:
            self._expire(IDLE_SECONDS if len(self._visits) < MAX_VISITORS else _CROWDED_IDLE_SECONDS)
            if len(self._visits) >= MAX_VISITORS:
                raise RedmarkError("The demo is full. Try again in a few minutes.")
            folder = Path(tempfile.mkdtemp(dir=self._root.name))
            shutil.copytree(self._seed / "images", folder / "images", copy_function=os.link)
            shutil.copyfile(self._seed / DATABASE_FILE, folder / DATABASE_FILE)
            workspace, token = Workspace(folder), secrets.token_urlsafe(32)
            workspace.id = workspace.configure(id=secrets.token_hex(16)).id
            workspace.images.max_pixels = MAX_PIXELS
            self._visits[token] = (workspace, time.monotonic())
            return token

    def _expire(self, idle_seconds: float) -> None:
        for token in [token for token, (_, seen) in self._visits.items() if time.monotonic() - seen > idle_seconds]:
            workspace, _ = self._visits.pop(token)
            for forget in self.on_expiry:
                forget(workspace)
            workspace.close()
            shutil.rmtree(workspace.folder, ignore_errors=True)

    def close(self) -> None:
        with self._lock:
            self._expire(-1)
        self._root.cleanup()


def room_left(workspace: Workspace) -> int:
    """Bytes. The examples are links to one shared copy, and do not count."""
    files = (path.stat() for path in workspace.folder.rglob("*") if path.is_file() and path.suffix != ".part")
    return MAX_BYTES - sum(file.st_size for file in files if file.st_nlink == 1)


def require_room(workspace: Workspace) -> None:
    if room_left(workspace) <= 0:
        raise RedmarkError(
            f"A demo workspace holds {MAX_BYTES >> 20} MB, and yours is full. You can still download your work."
        )
