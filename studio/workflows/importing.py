"""Importing into a workspace."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from pydantic import JsonValue

from redmark.assets import ASSETS
from redmark.models.errors import RedmarkError, describe
from redmark.models.progress import Progress
from redmark.models.verdict import Verdict
from redmark.models.verifiers.replies import parse_reply
from redmark.storage import library
from redmark.storage.importing.adopting import adopt_settings
from redmark.storage.importing.importer import import_entries
from redmark.storage.importing.reading import ReadOptions
from redmark.storage.importing.report import ImportReport
from redmark.storage.importing.responses import import_responses, read_responses
from redmark.storage.importing.sources import Source
from redmark.storage.records import Annotation
from redmark.storage.scratch import Scratch
from redmark.storage.workspace import Workspace

EXAMPLES = ASSETS / "examples" / "items.jsonl"
PREVIEW_ROWS = 8
_MAX_TAG = 300  # characters


@dataclass(frozen=True)
class PreviewRow:
    id: str
    size: str
    prompt: str
    meta: dict[str, JsonValue]
    annotations: int
    verdicts: str  # the annotations, in words
    predictions: int


@dataclass(frozen=True)
class PreviewResponse:
    task: str
    output: str


@dataclass(frozen=True)
class HeldBack:
    name: str
    cause: str  # empty where it simply has no prompt
    takes_default: bool


@dataclass(frozen=True)
class Preview:
    rows: Sequence[PreviewRow | PreviewResponse]
    problems: list[str]
    notes: list[str]
    held_back: list[HeldBack] = field(default_factory=list)


def _read_verdict(reply: str) -> Verdict:
    """ViVerBench scores no boxes."""
    return parse_reply(reply, lambda _: None)


def import_source(
    workspace: Workspace,
    source: Source,
    progress: Progress,
    *,
    run: str | None = None,
    limit: int | None = None,
    name: str = "",
) -> ImportReport:
    """`run` names the predictions of a file that holds nothing else."""
    progress.update("Importing")
    if responses := read_responses(source.path):
        return import_responses(workspace, responses, run or source.path.stem, _read_verdict)
    with source:
        was_empty = not any(workspace.tallies().values())
        report = import_entries(
            workspace,
            islice(source, limit),
            name or "/".join(source.path.resolve().parts[-2:]),
            on_change=source.options.on_change,
            runs=source.runs,
            progress=lambda rows: progress.update("Importing", rows),
        )
        report.notes[:0] = source.notes[:100]
        for manifest in source.manifests if report.added else ():
            adopt_settings(workspace, manifest, report, was_empty=was_empty)
            was_empty = False
    return report


def import_examples(workspace: Workspace) -> ImportReport:
    return import_source(workspace, Source(EXAMPLES, ReadOptions()), Progress(), name="The examples")


def preview(source: Source, *, most_held_back: int = 0) -> Preview:
    """The first rows, as a real import into a throwaway workspace reads them.

    With `most_held_back`, all rows are searched for images that need a prompt, which are then not listed as problems.
    """
    if responses := read_responses(source.path):
        return Preview([PreviewResponse(row.task, row.output) for row in responses[:PREVIEW_ROWS]], [], [])
    with source, Scratch() as folder, Workspace(folder) as scratch:
        lacking = source.held_back(most_held_back) if most_held_back else []
        notes_on_all_rows = source.notes
        report = import_entries(
            scratch, islice(source, PREVIEW_ROWS), "Preview", runs=source.runs, lists_held_back=not lacking
        )
        rows = [
            PreviewRow(
                id=item.id,
                size=f"{item.width}×{item.height}",
                prompt=item.prompt or item.question,
                meta=item.meta,
                annotations=len(record.annotations),
                verdicts=", ".join(map(_in_words, record.annotations)),
                predictions=len(record.predictions),
            )
            for item, record in library.select_records(scratch)
        ]
    held_back = [HeldBack(one.name, one.doubt, one.takes_default) for one in lacking]
    notes = list(dict.fromkeys([*notes_on_all_rows, *source.notes, *report.notes]))
    return Preview(rows, report.problems, notes, held_back)


def _in_words(annotation: Annotation) -> str:
    verdict = {True: "pass", False: "fail", None: "skip"}[annotation.answer]
    return f"{verdict} ({len(annotation.boxes)} boxed)" if annotation.boxes else verdict


def pairs(texts: Sequence[str], shape: str) -> dict[str, str]:
    """From texts such as "prompt=Description". `shape` shows the user what was expected."""
    found = {}
    for text in texts:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals):
            raise RedmarkError(f'"{text}" should have the form {shape}.')
        found[key] = value
    return found


def read_options(
    *,
    images: Path | None = None,
    columns: Mapping[str, str] | None = None,
    meanings: Mapping[str, str] | None = None,
    encoding: str | None = None,
    prompt: str = "",
    prompts: Mapping[str, str] | None = None,
    meta: Mapping[str, JsonValue] | None = None,
    tags: Sequence[str] = (),
    update: bool = False,
    keep_both: bool = False,
) -> ReadOptions:
    """What the user chose, checked."""
    if update and keep_both:
        raise RedmarkError("Choose one of --update and --keep-both.")
    bare_tags = [tag.strip().removeprefix("#") for tag in ([tags] if isinstance(tags, str) else tags)]
    if not all(0 < len(tag) <= _MAX_TAG for tag in bare_tags):
        raise RedmarkError(f"A tag has 1 to {_MAX_TAG} characters.")
    return ReadOptions(
        images=images,
        columns={name.lower(): column for name, column in (columns or {}).items()},
        meanings=dict(meanings or {}),
        encoding=encoding,
        default_prompt=prompt,
        prompts=dict(prompts or {}),
        meta=dict(meta or {}),
        tags=bare_tags,
        on_change="update" if update else "keep_both" if keep_both else "offer",
    )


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
