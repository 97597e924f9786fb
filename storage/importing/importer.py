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
from redmark.storage.importing.merging import CheckedRecord, store
from redmark.storage.importing.report import ImportReport
from redmark.storage.records import Record
from redmark.storage.rows import PAGE
from redmark.storage.workspace import Workspace

_MAX_META = 5 * MAX_TEXT  # characters of JSON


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
    report = ImportReport()
    image_files = ImageFiles(workspace)
    rows = iter(entries)
    done = 0
    while page := [(entry.where, _read(entry, image_files)) for entry in islice(rows, page_length)]:
        checked = _prepare(page, image_files, report)
        with workspace.write() as connection:
            image_files.commit(connection)
            store(connection, checked, {} if runs is None else runs, report)
        done += len(page)
        progress(done)
    return report


def _read(entry: Entry, image_files: ImageFiles) -> Record | str:
    """The record, or why there is none."""
    try:
        return entry.read(image_files)
    except (ValueError, OSError, RedmarkError) as error:
        return describe(error)
    except (KeyError, IndexError, TypeError, AttributeError) as error:  # valid JSON of another shape
        return f"it is not laid out as its format says ({describe(error)})"


def _prepare(
    page: list[tuple[str, Record | str]], image_files: ImageFiles, report: ImportReport
) -> list[CheckedRecord]:
    """Store the page's images, and refuse each row that cannot be imported."""
    records = (record for _, record in page if isinstance(record, Record))
    failures = image_files.prefetch(name for record in records for name in (record.image, *record.references))
    checked = []
    for where, record in page:
        if isinstance(record, str):
            report.refuse(where, record)
            continue
        causes = [failures[name] for name in (record.image, *record.references) if name in failures]
        if causes:
            report.refuse(where, causes[0])
            continue
        try:
            checked.append(_check(record, image_files))
        except ValueError as error:
            report.refuse(where, str(error))
    return checked


def _check(record: Record, image_files: ImageFiles) -> CheckedRecord:
    """Changes the record in place: its images get their stored names, and its boxes are kept inside the image."""
    if record.meta and len(pydantic_core.to_json(record.meta)) > _MAX_META:
        raise ValueError(f"its meta is longer than the limit of {_MAX_META:,} characters")
    if record.gold:
        _settle_gold(record)
    filename = record.image.replace("\\", "/").rpartition("/")[2]
    stem = filename.rsplit(".", 1)[0][:200]
    image = image_files[record.image]
    size = (image.width, image.height)
    record.image = image.name
    record.references = [image_files[reference].name for reference in record.references]
    for judgement in (*record.annotations, *record.predictions):
        judgement.boxes[:] = [region.inside(size) for region in judgement.boxes]
    identity = identity_of(record.image, record.references, record.prompt, record.question)
    return CheckedRecord(identity, record, size, stem)


def _settle_gold(record: Record) -> None:
    """Repeat a gold item's last answer as a review, so that the people tested on it cannot outvote it."""
    if any(revision.kind == "review" for revision in record.annotations):
        return
    answers = [revision for revision in record.annotations if revision.kind == "answer"]
    if not answers:
        raise ValueError("it is marked gold, and has no annotation to test anybody against")
    record.annotations.append(answers[-1].model_copy(update={"kind": "review"}))
