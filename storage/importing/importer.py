"""Adding records to a workspace. Importing again adds only what is new, and a bad row fails alone."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import pydantic_core

from redmark.models.errors import RedmarkError, describe
from redmark.models.verdict import MAX_TEXT
from redmark.storage.exporting.manifest import RunDescription
from redmark.storage.importing.image_files import ImageFiles
from redmark.storage.importing.merging import Ready, store
from redmark.storage.importing.report import ImportReport
from redmark.storage.records import Record
from redmark.storage.rows import PAGE
from redmark.storage.workspace import Workspace


class Entry(NamedTuple):
    """One row of a source. `read` gives its images as paths, and refuses this row alone if it raises."""

    where: str  # such as "line 12"
    read: Callable[[ImageFiles], Record]


def identity_of(image: str, references: Sequence[str], prompt: str, question: str) -> str:
    return hashlib.sha256(pydantic_core.to_json([image, references, prompt, question])).hexdigest()[:32]


def import_entries(
    workspace: Workspace,
    entries: Iterable[Entry],
    *,
    runs: Mapping[str, RunDescription] | None = None,
    progress: Callable[[int], object] = lambda rows: None,
    page_length: int = PAGE,
) -> ImportReport:
    """Each page of rows is one transaction. `runs` describes the runs that the predictions name, where known."""
    report, pictures, rows = ImportReport(), ImageFiles(workspace), iter(entries)
    done = 0
    while page := [(entry.where, _read(entry, pictures)) for entry in islice(rows, page_length)]:
        ready = _prepare(page, pictures, report)
        with workspace.write() as connection:
            pictures.commit(connection)
            store(connection, ready, {} if runs is None else runs, report)
        done += len(page)
        progress(done)
    return report


def _read(entry: Entry, pictures: ImageFiles) -> Record | str:
    """The record, or why there is none."""
    try:
        return entry.read(pictures)
    except (ValueError, OSError, RedmarkError) as error:
        return describe(error)
    except (KeyError, IndexError, TypeError, AttributeError) as error:  # valid JSON of another shape
        return f"it is not laid out as its format says ({describe(error)})"


def _prepare(page: list[tuple[str, Record | str]], pictures: ImageFiles, report: ImportReport) -> list[Ready]:
    failures = pictures.prefetch(name for _, r in page if isinstance(r, Record) for name in (r.image, *r.references))
    ready = []
    for where, record in page:
        try:
            if isinstance(record, str):
                raise ValueError(record)
            if cause := next(filter(None, map(failures.get, (record.image, *record.references))), None):
                raise ValueError(cause)
            ready.append(_resolve(record, pictures))
        except ValueError as error:
            report.refuse(where, str(error))
    return ready


def _resolve(record: Record, pictures: ImageFiles) -> Ready:
    if record.meta and len(pydantic_core.to_json(record.meta)) > 5 * MAX_TEXT:
        raise ValueError(f"its meta is longer than the limit of {5 * MAX_TEXT:,} characters")
    stem = record.image.replace("\\", "/").rpartition("/")[2].rsplit(".", 1)[0][:200]
    if record.gold and not any(revision.kind == "review" for revision in record.annotations):
        answers = [revision for revision in record.annotations if revision.kind == "answer"]
        if not answers:
            raise ValueError("it is marked gold, and has no annotation to test anybody against")
        record.annotations.append(
            answers[-1].model_copy(update={"kind": "review"})
        )  # so that no tested answer can outvote it
    name, width, height = pictures[record.image]
    record.image, record.references = name, [pictures[reference].name for reference in record.references]
    for judgement in (*record.annotations, *record.predictions):
        judgement.boxes[:] = [region.inside((width, height)) for region in judgement.boxes]
    return Ready(identity_of(name, record.references, record.prompt, record.question), record, (width, height), stem)
