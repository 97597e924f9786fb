"""Finding the workspace that a command or a script means."""

import os
from pathlib import Path

from redmark.models.verdict import DEFAULT_LABELS, Labels
from redmark.storage import deleting
from redmark.storage.scratch import clear_abandoned
from redmark.storage.workspace import NoWorkspace, Workspace


def open_workspace(folder: Path, database_url: str | None = None, *, create: bool = False) -> Workspace:
    """Raises NoWorkspace where there is none, unless it may `create` one."""
    clear_abandoned()
    workspace = Workspace(folder.expanduser(), database_url or os.environ.get("REDMARK_DATABASE_URL"), create=create)
    deleting.sweep(workspace)  # in case a deletion was killed
    return workspace


def labels_in(folder: Path) -> Labels:
    """For a job that needs no workspace, and should not make one."""
    try:
        with open_workspace(folder) as workspace:
            return workspace.settings().labels
    except NoWorkspace:
        return DEFAULT_LABELS
