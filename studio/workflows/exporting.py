"""Exporting from a workspace."""

import zipfile
from contextlib import suppress
from pathlib import Path

from redmark.models.errors import ModelUnavailable
from redmark.models.progress import Progress
from redmark.models.verifiers.options import VerifierOptions
from redmark.models.verifiers.wording import Dialect
from redmark.models.vlm.checkpoints import Checkpoint, read_checkpoint
from redmark.models.vlm.conventions import DEFAULT_CONVENTION, family_convention
from redmark.storage.exporting import exporter
from redmark.storage.exporting.manifest import Manifest
from redmark.storage.exporting.writing import describe_left_out
from redmark.storage.selection import EVERYTHING, Selection
from redmark.storage.workspace import Workspace


def dialect_for(model: str | None, options: VerifierOptions) -> Dialect:
    """How to speak to the model that will be trained. A familiar name settles that without the network."""
    if not model:
        return options.over({"convention": DEFAULT_CONVENTION}).dialect_for(Checkpoint(spec="", family=""))
    checkpoint = Checkpoint(model, family=model)
    if Path(model).expanduser().is_dir() or not (options.convention or family_convention(model)):
        with suppress(ModelUnavailable):  # out of reach, so its family is unknown, which is reported below
            checkpoint = read_checkpoint(model)
    return options.dialect_for(checkpoint)


def export(
    workspace: Workspace,
    name: str,
    out: Path,
    progress: Progress,
    *,
    model: str | None = None,
    options: VerifierOptions | None = None,
    val_share: float = 0,
    selection: Selection = EVERYTHING,
    run: str | None = None,
) -> Manifest:
    options = (options or VerifierOptions()).with_labels(workspace.settings().labels)
    if name == "m1":  # its format reward needs a thought
        options = options.model_copy(update={"thinking": True})
    dialect = dialect_for(model, options)
    return exporter.export(workspace, name, out, dialect, progress, val_share=val_share, selection=selection, run=run)


def describe_export(manifest: Manifest) -> str:
    counts = manifest.items or {}
    text = f"Exported {sum(counts.values()):,} items as {manifest.format}"
    if manifest.val:
        text += f", {counts.get('val', 0):,} of them for validation"
    if manifest.convention:
        text += f", with boxes as {manifest.convention}"
    return f"{text}. {describe_left_out(manifest.left_out or {})}".strip()


def zipped(folder: Path, progress: Progress) -> Path:
    """The folder as a zip beside it. Images are compressed already, so nothing is."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    with zipfile.ZipFile(target := folder.with_name(f"{folder.name}.zip"), "w") as archive:
        for done, path in enumerate(files):
            progress.update("Packing", done, len(files))
            archive.write(path, path.relative_to(folder))
            path.unlink()
    return target
