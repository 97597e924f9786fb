"""Exports: one snapshot of the workspace, written whole or not at all, with a manifest."""

import pkgutil
from pathlib import Path
from typing import NamedTuple

from redmark.models.errors import RedmarkError
from redmark.models.progress import Progress
from redmark.storage.exporting.manifest import FORMAT_VERSION, Manifest
from redmark.storage.exporting.replacing import replacing
from redmark.storage.exporting.writing import Export, TrainingDialect, describe_left_out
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
    "coco": Format("coco_truths:write", "COCO boxes"),
    "label-studio": Format("label_studio_tasks:write", "Label Studio tasks"),
    "csv": Format("summary:write", "a summary for spreadsheets"),
    "hub": Format("hub:write", "a dataset folder for the Hub"),
    "viverbench": Format("viverbench:write_responses", "a run's ViVerBench responses"),
}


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
        settings = read_settings(connection)
        manifest.labels = manifest.labels or list(settings.labels)
        manifest.actions = dict(settings.labels)
        where = selection.condition(connection)
        progress.update("Exporting", 0, sum(read_tallies(connection).values()))
        with Export(
            connection, workspace.images, folder, dialect, progress, manifest, where, settings, val_share, run
        ) as writing:
            write(writing)
        if not writing.counts:
            cause = "no chosen item has a settled annotation" if progress.total else "the workspace is empty"
            raise RedmarkError(f"There is nothing to export: {cause}. {describe_left_out(writing.left_out)}".strip())
        manifest.left_out = dict(sorted(writing.left_out.items())) or None
        manifest.items = dict(sorted(writing.counts.items()))
        manifest.sources = dict(sorted(writing.sources.items())) or None
    return manifest
