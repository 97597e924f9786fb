"""The labels and guidelines that an export brings with it."""

from redmark.models.verdict import DEFAULT_LABELS, implied_action
from redmark.storage.exporting.manifest import Manifest
from redmark.storage.importing.report import ImportReport
from redmark.storage.workspace import Workspace


def adopt_settings(workspace: Workspace, manifest: Manifest, report: ImportReport, *, was_empty: bool) -> None:
    """A fresh workspace takes the export's labels in place of its own. Another only gains those that it lacks."""
    settings = workspace.settings()
    theirs = {label: implied_action(label, manifest.actions or {}) for label in manifest.labels or []}
    if was_empty and theirs and settings.labels == DEFAULT_LABELS:
        labels = theirs
    else:
        gained = {label: action for label, action in theirs.items() if label not in settings.labels | DEFAULT_LABELS}
        labels = settings.labels | gained
    if list(labels.items()) != list(settings.labels.items()):
        workspace.configure(labels=labels)
        report.note(f"The labels are now {', '.join(labels)}.")
    if manifest.guidelines and not settings.guidelines:
        workspace.configure(guidelines=manifest.guidelines)
        report.note("The export's guidelines are now this workspace's.")
