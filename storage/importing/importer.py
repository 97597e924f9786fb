"""Adding records to a workspace. Importing again adds only what is new, and a bad row fails alone."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple, NoReturn

import pydantic_core

from redmark.models.errors import RedmarkError, describe
from redmark.models.verdict import Region, Size
from redmark.storage.exporting.manifest import RunDescription
from redmark.storage.exporting.splits import SOURCE_IMAGE
from redmark.storage.image_store import is_stored_name
from redmark.storage.importing.image_files import ImageFiles
from redmark.storage.importing.merging import Merger
from redmark.storage.importing.reading import OnChange
from redmark.storage.importing.report import ImportReport, NeedsPrompt
from redmark.storage.importing.updating import CheckedRecord
from redmark.storage.records import MAX_META, Record, identity_of
from redmark.storage.rows import PAGE
from redmark.storage.workspace import Workspace

_OVERHANG = 0.1  # of the image's side. A box that sticks out further is on another scale, or of another image
MISSHAPEN = (KeyError, IndexError, TypeError, AttributeError)  # valid JSON of another shape
ROW_ERRORS = (ValueError, OSError, RedmarkError, *MISSHAPEN)


class Entry(NamedTuple):
    """One row of a source. `read` gives its images as paths, and refuses this row alone if it raises."""

    where: str  # such as "line 12"
    read: Callable[[ImageFiles], Record]
    text: object = ""  # the row as it stands. If it is refused, the images that this mentions are held back


def refusal(where: str, cause: str, text: object = "") -> Entry:
    """An entry that the import will refuse for this cause."""

    def refuse(_: object) -> NoReturn:
        raise ValueError(cause)

    return Entry(where, refuse, text)


def import_entries(
    workspace: Workspace,
    entries: Iterable[Entry],
    name: str,
    *,
    on_change: OnChange = "offer",
    runs: Mapping[str, RunDescription] | None = None,
    progress: Callable[[int], object] = lambda rows: None,
    page_length: int = PAGE,
    lists_held_back: bool = True,
) -> ImportReport:
    """Each page of rows is one transaction. `runs` describes the runs that the predictions name, where known.

    `name` is the import's, for people.
    """
    report = ImportReport()
    image_files = ImageFiles(workspace)
    merger = Merger(name, {} if runs is None else runs, report, on_change)
    rows = iter(entries)
    done = 0
    unnamed_votes: Counter[int] = Counter()
    while page := [(entry.where, _read(entry, image_files)) for entry in islice(rows, page_length)]:
        done += len(page)
        if not lists_held_back:
            page = [(where, record) for where, record in page if not isinstance(record, NeedsPrompt)]
        checked = _prepare(page, image_files, report)
        _name_votes(checked, unnamed_votes, report)
        with workspace.write() as connection:
            image_files.commit(connection)
            merger.store(connection, _with_their_files(workspace, checked, report))
        progress(done)
    return report


def _with_their_files(workspace: Workspace, checked: list[CheckedRecord], report: ImportReport) -> list[CheckedRecord]:
    """Somebody may have deleted an image's last item since it was found in the store. Call it under the write lock."""
    names = {name for item in checked for name in (item.record.image, *item.record.references)}
    gone = {name for name in names if not workspace.images.holds(name)}
    kept = []
    for item in checked:
        if gone.isdisjoint((item.record.image, *item.record.references)):
            kept.append(item)
        else:
            report.refuse(item.filename, "its image was deleted from the workspace just now: import it again")
    return kept


def _read(entry: Entry, image_files: ImageFiles) -> Record | NeedsPrompt | str:
    """The record, or why there is none."""
    try:
        return entry.read(image_files)
    except NeedsPrompt as lacking:
        return lacking.with_traceback(None)
    except MISSHAPEN as error:
        return f"it is not laid out as its format says ({describe(error)})"
    except ROW_ERRORS as error:
        return describe(error)


def _prepare(
    page: list[tuple[str, Record | NeedsPrompt | str]], image_files: ImageFiles, report: ImportReport
) -> list[CheckedRecord]:
    """Store the page's images, and refuse each row that cannot be imported."""
    records = [record for _, record in page if isinstance(record, Record)]
    described = {record.image for record in records if "seed" in record.meta and "model" in record.meta}
    failures = image_files.prefetch((name for one in records for name in (one.image, *one.references)), described)
    checked = []
    for where, record in page:
        if isinstance(record, NeedsPrompt) and record.is_reported:
            report.note(f"{record}.")
        elif not isinstance(record, Record):
            report.refuse(where, str(record))
        elif failures and (
            causes := [failures[name] for name in (record.image, *record.references) if name in failures]
        ):
            report.refuse(where, causes[0])
        else:
            try:
                checked.append(_check(record, image_files, where, report))
            except (ValueError, RedmarkError) as error:
                report.refuse(where, str(error))
    return checked


def _check(record: Record, image_files: ImageFiles, where: str, report: ImportReport) -> CheckedRecord:
    """Changes the record in place: its images get their stored names, and its boxes are kept inside the image."""
    if record.image in image_files.made_with:
        record.meta = image_files.made_with[record.image] | record.meta
    if record.meta and len(pydantic_core.to_json(record.meta)) > MAX_META:
        raise ValueError(f"its meta is longer than the limit of {MAX_META:,} characters")
    if record.gold:
        _settle_gold(record)
    if SOURCE_IMAGE in record.meta:
        _follow_source_image(record, image_files)
    filename = record.image.replace("\\", "/").rpartition("/")[2]
    image = image_files[record.image]
    size = image.size
    record.image = image.name
    if record.references:
        record.references = [image_files[reference].name for reference in record.references]
    for judgement in (*record.annotations, *record.predictions):
        for position, region in enumerate(judgement.boxes):
            inside = region.inside(size)
            if inside is not region and inside.bbox != region.bbox:
                _require_near(region, size)
                report.note(f"{where}: the box {list(region.bbox)} was cut to the {size[0]}×{size[1]} image.")
                judgement.boxes[position] = inside
    identity = identity_of(record.image, record.references, record.prompt, record.question)
    return CheckedRecord(identity, record, size, filename)


def _require_near(region: Region, size: Size) -> None:
    x1, y1, x2, y2 = region.bbox
    width, height = size
    if max(-x1 / width, -y1 / height, x2 / width - 1, y2 / height - 1) > _OVERHANG:
        raise ValueError(
            f"the box {list(region.bbox)} reaches far outside the {width}×{height} image, and boxes are in its pixels"
        )


def _follow_source_image(record: Record, image_files: ImageFiles) -> None:
    """An exported picture gets another name here if its workspace stored it with metadata."""
    source = str(record.meta[SOURCE_IMAGE])
    if is_stored_name(source) and (path := Path(record.image).with_name(source)).is_file():
        record.meta[SOURCE_IMAGE] = image_files[str(path)].name


def _name_votes(checked: list[CheckedRecord], counts: Counter[int], report: ImportReport) -> None:
    """Under one name, only the last of an item's answers would count."""
    for item in checked:
        for vote in item.record.annotations:
            if "annotator" not in vote.model_fields_set and vote.kind != "review":
                key = hash(item.identity)  # less than half the memory of the identity itself
                counts[key] += 1
                if counts[key] > 1:
                    vote.annotator = f"{vote.annotator}-{counts[key]}"
                    report.note("Where an item has several answers with no annotator, each counts as another person's.")


def _settle_gold(record: Record) -> None:
    """Repeat a gold item's last answer as a review, so that the people tested on it cannot outvote it."""
    if any(revision.kind == "review" for revision in record.annotations):
        return
    answers = [revision for revision in record.annotations if revision.kind == "answer"]
    if not answers:
        raise ValueError("it is marked gold, and has no annotation to test anybody against")
    record.annotations.append(answers[-1].model_copy(update={"kind": "review"}))
