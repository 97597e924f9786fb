"""Adding records to a workspace. Importing again adds only what is new, and a bad row fails alone."""

import hashlib
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

import pydantic_core
from sqlalchemy import Connection, Row, Table, func, insert, select, update

from models.errors import RedmarkError, describe
from models.images import read_bytes
from models.verdict import MAX_TEXT, Size
from storage import standing, tables
from storage.image_store import StoredImage
from storage.records import (
    PAGE,
    Annotation,
    Record,
    annotation_of,
    annotation_row,
    annotation_rows,
    as_dict,
    prediction_row,
    prediction_rows,
)
from storage.runs import create_run
from storage.settings import read_settings
from storage.workspace import Workspace

LISTED = 1000  # refusals and notes kept for the report; the rest are only counted
_REMEMBERED_FILES = 20_000


class Entry(NamedTuple):
    """One row of a source. `read` gives its images as paths, and refuses this row alone if it raises."""

    where: str  # such as "line 12"
    read: Callable[["Pictures"], Record]


@dataclass
class Report:
    added: int = 0
    known: int = 0
    annotations: int = 0
    predictions: int = 0
    refused: int = 0
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def refuse(self, where: str, cause: str) -> None:
        self.refused += 1
        if len(self.problems) < LISTED:
            self.problems.append(f"{where}: {cause.rstrip('.')}.")

    def note(self, text: str) -> None:
        if len(self.notes) < LISTED:
            self.notes.append(text)

    def summary(self) -> str:
        text = f"Added {self.added:,} items, {self.annotations:,} annotations and {self.predictions:,} predictions."
        text += f" {self.known:,} items were already there." if self.known else ""
        return text + (f" {self.refused:,} rows were refused." if self.refused else "")


class Pictures:
    """Stores the image files that an import names, reading each once."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._seen: dict[str, StoredImage] = {}
        self._new: dict[str, StoredImage] = {}  # by the file's hash, until the next commit

    def __getitem__(self, reference: str) -> StoredImage:
        if (stored := self._seen.get(reference)) is None:
            path = Path(reference)
            stored = self._seen[reference] = self.from_bytes(read_bytes(path), path.name)
        return stored

    def from_bytes(self, data: bytes, filename: str) -> StoredImage:
        sha256, images = hashlib.sha256(data).hexdigest(), tables.images.c
        with self.workspace.read() as connection:
            row = connection.execute(
                select(images.name, images.width, images.height).where(images.source_sha256 == sha256)
            ).first()
        if row and self.workspace.images.holds(row.name):
            return StoredImage(*row)
        stored = self._new[sha256] = self.workspace.images.add_file(data, filename, sha256)
        return stored

    def embed(self, data: bytes, filename: str) -> str:
        """A reference for a picture that is inside the source file."""
        stored = self.from_bytes(data, filename)
        self._seen[stored.name] = stored
        return stored.name

    def adopt(self, name: str, size: Size) -> str:
        """A reference for a picture that is already in the store."""
        self._seen[name] = StoredImage(name, *size)
        return name

    def prefetch(self, references: Iterable[str]) -> dict[str, str]:
        """Store these on several threads. Returns the cause for each that cannot be."""

        def attempt(reference: str) -> str | None:
            try:
                self[reference]
            except RedmarkError as error:
                return str(error)
            return None

        unseen = [reference for reference in dict.fromkeys(references) if reference not in self._seen]
        with ThreadPoolExecutor(4) as pool:
            return {
                reference: cause for reference, cause in zip(unseen, pool.map(attempt, unseen), strict=True) if cause
            }

    def commit(self, connection: Connection) -> None:
        if self._new:
            source = tables.images.c.source_sha256
            known = set(connection.scalars(select(source).where(source.in_(self._new))))
            _insert(
                connection,
                tables.images,
                [v._asdict() | {"source_sha256": k} for k, v in self._new.items() if k not in known],
            )
            self._new.clear()
        if len(self._seen) > _REMEMBERED_FILES:
            self._seen.clear()


class _Ready(NamedTuple):
    identity: str
    record: Record  # with stored names for its images, and boxes inside them
    size: Size
    stem: str


def identity_of(image: str, references: Sequence[str], prompt: str, question: str) -> str:
    return hashlib.sha256(pydantic_core.to_json([image, references, prompt, question])).hexdigest()[:32]


def import_entries(
    workspace: Workspace,
    entries: Iterable[Entry],
    *,
    runs: Mapping[str, Mapping[str, Any]] | None = None,
    progress: Callable[[int], object] = lambda rows: None,
    page_length: int = PAGE,
) -> Report:
    """Each page of rows is one transaction. `runs` describes the runs that the predictions name, where known."""
    report, pictures, rows = Report(), Pictures(workspace), iter(entries)
    done = 0
    while page := [(entry.where, _read(entry, pictures)) for entry in islice(rows, page_length)]:
        ready = _prepare(page, pictures, report)
        with workspace.write() as connection:
            pictures.commit(connection)
            _create_runs(connection, ready, {} if runs is None else runs, report)
            _merge(connection, _add_new(connection, ready, report), report)
        done += len(page)
        progress(done)
    return report


def _read(entry: Entry, pictures: Pictures) -> Record | str:
    """The record, or why there is none."""
    try:
        return entry.read(pictures)
    except (ValueError, OSError, RedmarkError) as error:
        return describe(error)
    except (KeyError, IndexError, TypeError, AttributeError) as error:  # valid JSON of another shape
        return f"it is not laid out as its format says ({describe(error)})"


def _prepare(page: list[tuple[str, Record | str]], pictures: Pictures, report: Report) -> list[_Ready]:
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


def _resolve(record: Record, pictures: Pictures) -> _Ready:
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
    return _Ready(identity_of(name, record.references, record.prompt, record.question), record, (width, height), stem)


def _insert(connection: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(insert(table), rows)


def _create_runs(
    connection: Connection, ready: list[_Ready], described: Mapping[str, Mapping[str, Any]], report: Report
) -> None:
    """A run of a known name that another verifier made gets a number, so that the two are never scored as one."""
    predictions = [prediction for item in ready for prediction in item.record.predictions]
    present = dict(connection.execute(select(tables.runs.c.name, tables.runs.c.settings)).all()) if predictions else {}
    renamed = {}
    for name in dict.fromkeys(prediction.run for prediction in predictions):
        run = described.get(name, {})
        made_with = run.get("settings", {})
        numbered = (name if number == 1 else f"{name}-{number}" for number in count(1))
        free = next(
            candidate for candidate in numbered if not made_with or present.get(candidate, made_with) == made_with
        )
        if free not in present:
            present[free] = made_with
            create_run(connection, free, made_with, run.get("trained_on", ()), archived=run.get("archived", False))
            if free != name:
                report.note(f'The run "{name}" here was made another way, so the imported one is "{free}".')
        if free != name:
            renamed[name] = free
    for record in (item.record for item in ready if renamed):
        for prediction in record.predictions:
            prediction.run = renamed.get(prediction.run, prediction.run)
        for revision in record.annotations:
            revision.shown_run = renamed.get(revision.shown_run or "", revision.shown_run)


def _add_new(connection: Connection, ready: list[_Ready], report: Report) -> list[_Ready]:
    """Insert the items that the workspace lacks, and return the others."""
    items = tables.items.c
    seen = set(connection.scalars(select(items.identity).where(items.identity.in_([item.identity for item in ready]))))
    wanted_ids = [item.record.id or item.stem for item in ready]
    taken = set(connection.scalars(select(items.id).where(items.id.in_(wanted_ids))))
    pk = connection.scalar(select(func.max(items.pk))) or 0
    settings, now = read_settings(connection), time.time()
    runs = standing.run_facts(connection, {item.record.image for item in ready})
    rows: dict[Table, list[dict[str, Any]]] = {
        t: [] for t in (tables.items, tables.annotations, tables.predictions, tables.scores)
    }
    known = []

    for item, item_id in zip(ready, wanted_ids, strict=True):
        if item.identity in seen:
            known.append(item)
            continue
        seen.add(item.identity)
        record, pk = item.record, pk + 1
        if item_id in taken or not item_id:
            item_id = f"{item_id}-{item.identity[:12]}"
            if record.id:
                report.note(f'The id "{record.id}" belongs to another item, so this one is "{item_id}".')
        taken.add(item_id)
        row = {
            key: getattr(record, key)
            for key in ("image", "references", "prompt", "question", "meta", "tags", "gold", "archived")
        }
        row |= {"pk": pk, "id": item_id, "identity": item.identity, "width": item.size[0], "height": item.size[1]}
        row |= {"shuffle": int(item.identity[:7], 16), "requested_at": 0}

        revisions = sorted(
            ((annotation_row(pk, a, now), a) for a in record.annotations), key=lambda pair: pair[0]["created_at"]
        )
        predictions = list({prediction.run: prediction for prediction in record.predictions}.values())
        if len(predictions) < len(record.predictions):
            report.note(f'"{item_id}" has several predictions of one run, and the last was kept.')
        result = standing.assess(row, [revision for _, revision in revisions], predictions, runs, settings)
        rows[tables.items].append(row | result.columns)
        rows[tables.annotations] += [
            revision | {"latest": i in result.latest} for i, (revision, _) in enumerate(revisions)
        ]
        # A microsecond apart, so that they come back in the file's order.
        rows[tables.predictions] += [
            prediction_row(pk, runs[p.run].pk, p, now + i * 1e-6) for i, p in enumerate(predictions)
        ]
        rows[tables.scores] += result.scores

    for table, table_rows in rows.items():
        _insert(connection, table, table_rows)
    standing.add_to_tallies(connection, Counter(row["state"] for row in rows[tables.items]))
    report.added += len(rows[tables.items])
    report.annotations += len(rows[tables.annotations])
    report.predictions += len(rows[tables.predictions])
    return known


def _merge(connection: Connection, known: list[_Ready], report: Report) -> None:
    """Give items that are already there whatever annotations, predictions, meta keys and tags they lack."""
    if not known:
        return
    report.known += len(known)
    found = connection.execute(
        select(tables.items).where(tables.items.c.identity.in_([item.identity for item in known]))
    )
    present = {row.identity: as_dict(row) for row in found}
    pks = [row["pk"] for row in present.values()]
    revisions = {pk: [annotation_of(row) for row in rows] for pk, rows in annotation_rows(connection, pks).items()}
    predicted: dict[tuple[int, str], Row[Any] | None] = {
        (pk, row.run): row for pk, rows in prediction_rows(connection, pks).items() for row in rows
    }
    runs, now, changed = standing.run_facts(connection, set()), time.time(), set()
    new_annotations, new_predictions = [], []

    for identity, record, _, _ in known:
        item = present[identity]
        pk = item["pk"]
        for revision in _unseen(record.annotations, revisions.setdefault(pk, [])):
            revisions[pk].append(revision)
            new_annotations.append(annotation_row(pk, revision, now))
            changed.add(pk)
        for prediction in record.predictions:
            row = prediction_row(pk, runs[prediction.run].pk, prediction, now)
            if (pk, prediction.run) not in predicted:
                predicted[pk, prediction.run] = None
                new_predictions.append(row)
                changed.add(pk)
            elif (kept := predicted[pk, prediction.run]) and (kept.answer, kept.boxes) != (row["answer"], row["boxes"]):
                report.note(f'"{item["id"]}" keeps the prediction that it already has in the run "{prediction.run}".')
        merged = {"meta": record.meta | item["meta"], "tags": list(dict.fromkeys(item["tags"] + record.tags))}
        if any(item[key] != value for key, value in merged.items()):
            item |= merged
            connection.execute(update(tables.items).where(tables.items.c.pk == pk).values(merged))

    _insert(connection, tables.annotations, new_annotations)
    _insert(connection, tables.predictions, new_predictions)
    standing.refresh(connection, list(changed))
    report.annotations += len(new_annotations)
    report.predictions += len(new_predictions)


def _unseen(incoming: list[Annotation], stored: list[Annotation]) -> list[Annotation]:
    """Each stored revision accounts for one incoming one that says the same and, if it is dated, has its date."""

    def same(new: Annotation, old: Annotation) -> bool:
        return _content(new) == _content(old) and new.created_at in (None, old.created_at)

    unmatched, unseen = list(stored), []
    for revision in incoming:
        twin = next((i for i, old in enumerate(unmatched) if same(revision, old)), None)
        if twin is None:
            unseen.append(revision)
        else:
            del unmatched[twin]
    return unseen


def _content(revision: Annotation) -> tuple[Any, ...]:
    """Without the bookkeeping that other formats drop, so that an export of ours is recognised when it comes back."""
    boxes = [
        ([round(edge, 1) for edge in region.bbox], region.label, region.note, region.fix, region.repair)
        for region in revision.boxes
    ]
    return revision.annotator, revision.answer, boxes, revision.explanation
