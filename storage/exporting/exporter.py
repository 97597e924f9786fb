"""Exports: one snapshot of the workspace, written whole or not at all, with a manifest."""

import json
import os
import pkgutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement

from redmark.models.errors import RedmarkError
from redmark.models.progress import Progress
from redmark.storage.exporting.writing import MANIFEST, Dialect, Export
from redmark.storage.settings import read_settings
from redmark.storage.standing import read_tallies
from redmark.storage.workspace import Workspace

FORMAT_VERSION = 1


class Format(NamedTuple):
    writer: str  # in storage.formats; imported only when used
    summary: str
    trains: bool = False  # it holds requests and replies, so its boxes follow a convention


FORMATS = {
    "sft": Format("sft:write_trl", "SFT data for TRL", True),
    "m1": Format("m1:write", "RL data for EasyR1 or verl", True),
    "llama-factory": Format("sft:write_llama_factory", "SFT data for LLaMA-Factory", True),
    "ms-swift": Format("sft:write_ms_swift", "SFT data for ms-swift", True),
    "jsonl": Format("jsonl:write", "everything, as items.jsonl"),
    "coco": Format("coco:write", "COCO boxes"),
    "label-studio": Format("label_studio:write", "Label Studio tasks"),
    "csv": Format("table:write_summary", "a summary for spreadsheets"),
    "hub": Format("hub:write", "a dataset folder for the Hub"),
    "viverbench": Format("viverbench:write_responses", "a run's ViVerBench responses"),
}


@contextmanager
def replacing(out: Path, manifest: dict[str, Any]) -> Iterator[Path]:
    """A folder to fill, which becomes `out` only if all goes well. Only our own earlier output is ever replaced."""
    out = out.resolve()
    if out.exists() and not _is_ours(out):
        raise RedmarkError(f"{out} holds files that Redmark did not write: choose a new or empty folder.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=f".{out.name}-", suffix=".part") as staging:
        folder = Path(staging, "new")
        folder.mkdir()
        yield folder
        listed = {"redmark": FORMAT_VERSION, **manifest, "contents": sorted(path.name for path in folder.iterdir())}
        (folder / MANIFEST).write_text(json.dumps(listed, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
        if out.exists():
            out.rename(Path(staging, "old"))
        folder.rename(out)


def _is_ours(folder: Path) -> bool:
    if not folder.is_dir() or Path.cwd().is_relative_to(folder) or os.path.ismount(folder):
        return False
    present = {path.name for path in folder.iterdir()} - {".DS_Store"}
    try:
        return not present or present <= {MANIFEST, *json.loads((folder / MANIFEST).read_bytes())["contents"]}
    except (OSError, ValueError, KeyError, TypeError):
        return False


def export(
    workspace: Workspace,
    name: str,
    out: Path,
    dialect: Dialect,
    *,
    val_share: float = 0,
    where: Sequence[ColumnElement[bool]] = (),
    run: str | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Returns the manifest. It holds no date, so the same workspace always gives the same files."""
    if name not in FORMATS:
        raise RedmarkError(f'There is no export format "{name}": choose from {", ".join(FORMATS)}.')
    if not 0 <= val_share < 1:
        raise RedmarkError("The validation share must be at least 0 and below 1.")
    write, progress = pkgutil.resolve_name(f"redmark.storage.formats.{FORMATS[name].writer}"), progress or Progress()
    manifest: dict[str, Any] = {"format": name, "val": val_share} | (dialect.recorded() if FORMATS[name].trains else {})
    with replacing(out, manifest) as folder, workspace.read() as connection:
        manifest.setdefault("labels", list(read_settings(connection).labels))
        progress.update("Exporting", 0, sum(read_tallies(connection).values()))
        with Export(connection, workspace.images, folder, dialect, progress, where, val_share, run, manifest) as job:
            write(job)
        if not job.counts:
            raise RedmarkError(
                "There is nothing to export: "
                + ("no chosen item has a settled annotation." if progress.total else "the workspace is empty.")
            )
        manifest |= {"items": dict(sorted(job.counts.items()))} | (
            {"sources": dict(sorted(job.sources.items()))} if job.sources else {}
        )
    return manifest
