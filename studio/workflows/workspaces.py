"""Finding the workspace that a command or a script means."""

import os
from pathlib import Path

from redmark.models.verdict import DEFAULT_LABELS, Labels
from redmark.storage.workspace import DATABASE_FILE, Workspace


def _database_url(given: str | None) -> str | None:
    return given or os.environ.get("REDMARK_DATABASE_URL")


def open_workspace(folder: Path, database_url: str | None = None) -> Workspace:
    """It is made if it is not there."""
    return Workspace(folder.expanduser(), _database_url(database_url))


def is_workspace(folder: Path, database_url: str | None = None) -> bool:
    folder = folder.expanduser()
    return folder.is_dir() if _database_url(database_url) else (folder / DATABASE_FILE).is_file()


def labels_in(folder: Path) -> Labels:
    """For a job that needs no workspace, and should not make one."""
    if not is_workspace(folder):
        return DEFAULT_LABELS
    with open_workspace(folder) as workspace:
        return workspace.settings().labels
