"""Importing into a workspace and exporting from it, for the page, the commands and the HTTP API alike."""

import re
import tempfile
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement

from redmark.assets import ASSETS
from redmark.models.errors import ModelUnavailable, RedmarkError, describe
from redmark.models.progress import Progress
from redmark.models.verifiers.base import VerifierOptions
from redmark.models.verifiers.wording import Dialect
from redmark.models.vlm.checkpoints import Checkpoint, read_checkpoint
from redmark.models.vlm.conventions import DEFAULT_CONVENTION, family_convention
from redmark.storage.exporting import exporter
from redmark.storage.importing.importer import import_entries
from redmark.storage.importing.reading import ReadOptions
from redmark.storage.importing.report import Report
from redmark.storage.importing.sources import Source
from redmark.storage.records import read_records
from redmark.storage.workspace import Workspace
from redmark.studio.workflows import viverbench

EXAMPLES = ASSETS / "examples" / "items.jsonl"
PREVIEW_ROWS = 8


def import_source(
    workspace: Workspace, source: Source, progress: Progress, *, run: str | None = None, limit: int | None = None
) -> Report:
    """`run` names the predictions of a file that holds nothing else."""
    progress.update("Importing")
    if responses := viverbench.read_responses(source.path):
        return viverbench.import_responses(workspace, responses, run or source.path.stem)
    with source:
        report = import_entries(
            workspace, islice(source, limit), runs=source.runs, progress=lambda rows: progress.update("Importing", rows)
        )
    report.notes += source.notes[:100]
    return report


def import_examples(workspace: Workspace) -> Report:
    return import_source(workspace, Source(EXAMPLES, ReadOptions()), Progress())


def preview(source: Source) -> tuple[list[dict[str, Any]], Report]:
    """The first rows, as a real import into a throwaway workspace reads them."""
    if responses := viverbench.read_responses(source.path):
        return [{"task": row["task"], "output": row.get("output")} for row in responses[:PREVIEW_ROWS]], Report()
    with tempfile.TemporaryDirectory(prefix="redmark-") as folder, Workspace(Path(folder)) as scratch:
        report = import_source(scratch, source, Progress(), limit=PREVIEW_ROWS)
        with scratch.read() as connection:
            rows = [
                {
                    "id": item.id,
                    "size": f"{item.width}×{item.height}",
                    "prompt": item.prompt or item.question,
                    "meta": item.meta,
                }
                | {"annotations": len(record.annotations), "predictions": len(record.predictions)}
                for item, record in read_records(connection)
            ]
    return rows, report


def column_mapping(pairs: Sequence[str]) -> dict[str, str]:
    if unpaired := [pair for pair in pairs if "=" not in pair]:
        raise RedmarkError(f'A column is mapped as FIELD=COLUMN, such as prompt=Description, not "{unpaired[0]}".')
    return {field.strip().lower(): column.strip() for field, column in (pair.split("=", 1) for pair in pairs)}


def local_path(name: str, progress: Progress) -> Path:
    """A file or folder on this machine, or else the parquet files of a Hub dataset."""
    path = Path(name).expanduser()
    if path.exists() or path.parent.exists() or not re.fullmatch(r"[\w-]+/[\w-]+", name):
        return path

    from huggingface_hub import snapshot_download

    progress.update(f"Downloading {name}")
    try:
        return Path(snapshot_download(name, repo_type="dataset", allow_patterns="*.parquet"))
    except Exception as error:
        raise RedmarkError(
            f"{name} is neither a file here nor a dataset that the Hub will give ({describe(error).split('. ')[0]})."
        ) from error


def dialect_for(model: str | None, options: VerifierOptions) -> Dialect:
    """How to speak to the model that will be trained. A familiar name settles that without the network."""
    if not model:
        return Checkpoint("", "").dialect(
            options.model_copy(update={"convention": options.convention or DEFAULT_CONVENTION})
        )
    checkpoint = Checkpoint(model, family=model)
    if Path(model).expanduser().is_dir() or not (options.convention or family_convention(model)):
        with suppress(ModelUnavailable):  # out of reach, so its family is unknown, which `dialect` reports
            checkpoint = read_checkpoint(model)
    return checkpoint.dialect(options)


def export(
    workspace: Workspace,
    name: str,
    out: Path,
    progress: Progress,
    *,
    model: str | None = None,
    options: VerifierOptions | None = None,
    val_share: float = 0,
    where: Sequence[ColumnElement[bool]] = (),
    run: str | None = None,
) -> dict[str, Any]:
    changes = {"labels": list(workspace.settings().labels)} | ({"thinking": True} if name == "m1" else {})
    dialect = dialect_for(model, (options or VerifierOptions()).model_copy(update=changes))
    return exporter.export(workspace, name, out, dialect, val_share=val_share, where=where, run=run, progress=progress)


def describe_export(manifest: dict[str, Any]) -> str:
    counts = manifest["items"]
    held_out = f", {counts.get('val', 0):,} of them for validation" if manifest["val"] else ""
    boxes = f", with boxes as {manifest['convention']}" if "convention" in manifest else ""
    return f"Exported {sum(counts.values()):,} items as {manifest['format']}{held_out}{boxes}."


def zipped(folder: Path, progress: Progress) -> Path:
    """The folder as a zip beside it. Pictures are compressed already, so nothing is."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    with zipfile.ZipFile(target := folder.with_name(f"{folder.name}.zip"), "w") as archive:
        for done, path in enumerate(files):
            progress.update("Packing", done, len(files))
            archive.write(path, path.relative_to(folder))
            path.unlink()
    return target
