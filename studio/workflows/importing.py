"""Importing into a workspace."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from pydantic import JsonValue

from redmark.assets import ASSETS
from redmark.models.errors import RedmarkError, describe
from redmark.models.progress import Progress
from redmark.models.verdict import Verdict
from redmark.models.verifiers.replies import parse_reply
from redmark.storage import library
from redmark.storage.importing.importer import import_entries
from redmark.storage.importing.reading import ReadOptions
from redmark.storage.importing.report import ImportReport
from redmark.storage.importing.responses import import_responses, read_responses
from redmark.storage.importing.sources import Source
from redmark.storage.workspace import Workspace

EXAMPLES = ASSETS / "examples" / "items.jsonl"
PREVIEW_ROWS = 8


@dataclass(frozen=True)
class PreviewRow:
    id: str
    size: str
    prompt: str
    meta: dict[str, JsonValue]
    annotations: int
    predictions: int


@dataclass(frozen=True)
class PreviewResponse:
    task: str
    output: str


@dataclass(frozen=True)
class Preview:
    rows: Sequence[PreviewRow | PreviewResponse]
    problems: list[str]
    notes: list[str]


def _read_verdict(reply: str) -> Verdict:
    """ViVerBench scores no boxes."""
    return parse_reply(reply, lambda _: None)


def import_source(
    workspace: Workspace, source: Source, progress: Progress, *, run: str | None = None, limit: int | None = None
) -> ImportReport:
    """`run` names the predictions of a file that holds nothing else."""
    progress.update("Importing")
    if responses := read_responses(source.path):
        return import_responses(workspace, responses, run or source.path.stem, _read_verdict)
    with source:
        report = import_entries(
            workspace, islice(source, limit), runs=source.runs, progress=lambda rows: progress.update("Importing", rows)
        )
    report.notes += source.notes[:100]
    return report


def import_examples(workspace: Workspace) -> ImportReport:
    return import_source(workspace, Source(EXAMPLES, ReadOptions()), Progress())


def preview(source: Source) -> Preview:
    """The first rows, as a real import into a throwaway workspace reads them."""
    if responses := read_responses(source.path):
        return Preview([PreviewResponse(row.task, row.output) for row in responses[:PREVIEW_ROWS]], [], [])
    with tempfile.TemporaryDirectory(prefix="redmark-") as folder, Workspace(Path(folder)) as scratch:
        report = import_source(scratch, source, Progress(), limit=PREVIEW_ROWS)
        rows = [
            PreviewRow(
                id=item.id,
                size=f"{item.width}×{item.height}",
                prompt=item.prompt or item.question,
                meta=item.meta,
                annotations=len(record.annotations),
                predictions=len(record.predictions),
            )
            for item, record in library.select_records(scratch)
        ]
    return Preview(rows, report.problems, report.notes)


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
