"""Exports: one snapshot of the workspace, written whole or not at all, with a manifest."""

import json
import os
import pkgutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from redmark.models.errors import RedmarkError
from redmark.models.progress import Progress
from redmark.storage.exporting.manifest import FORMAT_VERSION, MANIFEST, Manifest
from redmark.storage.exporting.writing import Export, TrainingDialect
from redmark.storage.selection import EVERYTHING, Selection
from redmark.storage.settings import read_settings
from redmark.storage.standing import read_tallies
from redmark.storage.workspace import Workspace


class Format(NamedTuple):
    writer: str  # in storage.formats; imported only when used
    summary: str
    trains: bool = False  # it holds requests and replies, so its boxes follow a convention


FORMATS = {
    "sft": Format("sft:write_trl", "SFT data for TRL", trains=True),
    "m1": Format("m1:write", "RL data for EasyR1 or verl", trains=True),
    "llama-factory": Format("sft:write_llama_factory", "SFT data for LLaMA-Factory", trains=True),
    "ms-swift": Format("sft:write_ms_swift", "SFT data for ms-swift", trains=True),
    "jsonl": Format("jsonl:write", "everything, as items.jsonl"),
    "coco": Format("coco:write", "COCO boxes"),
    "label-studio": Format("label_studio:write", "Label Studio tasks"),
    "csv": Format("summary:write", "a summary for spreadsheets"),
    "hub": Format("hub:write", "a dataset folder for the Hub"),
    "viverbench": Format("viverbench:write_responses", "a run's ViVerBench responses"),
}


@contextmanager
def replacing(out: Path, manifest: Manifest) -> Iterator[Path]:
    """A folder to fill, which becomes `out` only if all goes well. Only our own earlier output is ever replaced."""
    out = out.resolve()
    if out.exists() and not _is_ours(out):
        raise RedmarkError(f"{out} holds files that Redmark did not write: choose a new or empty folder.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=f".{out.name}-", suffix=".part") as staging:
        folder = Path(staging, "new")
        folder.mkdir()
        yield folder
        manifest.contents = sorted(path.name for path in folder.iterdir())
        (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1, exclude_none=True) + "\n", encoding="utf-8")
        if out.exists():
            out.rename(Path(staging, "old"))
        folder.rename(out)


def _is_ours(folder: Path) -> bool:
    """Whether it is safe to replace: it is empty, or holds only what its manifest lists."""
    if not folder.is_dir() or Path.cwd().is_relative_to(folder) or os.path.ismount(folder):
        return False
    present = {path.name for path in folder.iterdir()} - {".DS_Store"}
    if not present:
        return True
    try:
        listed = json.loads((folder / MANIFEST).read_bytes())["contents"]
        return present <= {MANIFEST, *listed}
    except (OSError, ValueError, KeyError, TypeError):
        return False


def export(
    workspace: Workspace,
    name: str,
    out: Path,
    dialect: TrainingDialect,
    progress: Progress,
    *,
    val_share: float = 0,
    selection: Selection = EVERYTHING,
    run: str | None = None,
) -> Manifest:
    if name not in FORMATS:
        raise RedmarkError(f'There is no export format "{name}": choose from {", ".join(FORMATS)}.')
    if not 0 <= val_share < 1:
        raise RedmarkError("The validation share must be at least 0 and below 1.")
    write = pkgutil.resolve_name(f"redmark.storage.formats.{FORMATS[name].writer}")
    dialect_fields = dialect.recorded() if FORMATS[name].trains else {}
    manifest = Manifest.model_validate({"redmark": FORMAT_VERSION, "format": name, "val": val_share, **dialect_fields})
    with replacing(out, manifest) as folder, workspace.read() as connection:
        labels = read_settings(connection).labels
        manifest.labels = manifest.labels or list(labels)
        where = selection.condition(connection)
        progress.update("Exporting", 0, sum(read_tallies(connection).values()))
        with Export(
            connection, workspace.images, folder, dialect, progress, manifest, where, labels, val_share, run
        ) as writing:
            write(writing)
        if not writing.counts:
            cause = "no chosen item has a settled annotation" if progress.total else "the workspace is empty"
            raise RedmarkError(f"There is nothing to export: {cause}.")
        manifest.items = dict(sorted(writing.counts.items()))
        manifest.sources = dict(sorted(writing.sources.items())) or None
    return manifest
