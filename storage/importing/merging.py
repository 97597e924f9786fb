"""Writing checked records: new items whole, and for known ones only what they lack."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, Table, insert, literal, select

from redmark.models.verdict import Labels, implied_action
from redmark.storage import imports, standing, tables
from redmark.storage.catalogue import facts, indexing
from redmark.storage.exporting.manifest import RunDescription
from redmark.storage.image_store import is_stored_name
from redmark.storage.importing.reading import OnChange
from redmark.storage.importing.report import ImportReport
from redmark.storage.importing.updating import CheckedRecord, Updates
from redmark.storage.records import LOCAL_NAME, Annotation, Digest, Prediction, Record, identity_of
from redmark.storage.rows import (
    annotation_of,
    annotation_row,
    annotation_rows,
    dump_regions,
    earlier_row,
    insert_tuples,
    prediction_row,
    prediction_rows,
)
from redmark.storage.runs import create_run, name_for, read_runs
from redmark.storage.settings import read_settings

_COPIED_FIELDS = ("image", "references", "prompt", "question", "meta", "tags", "gold", "archived")
_MERGED_COLUMNS = ("identity", "pk", "id", "truth")
_Pair = tuple[dict[str, Any], Record]  # a stored item's row, and an incoming record of the same item


@dataclass
class _NewRows:
    """Gathered for a whole page, so that each table takes one statement."""

    items: list[dict[str, Any]] = field(default_factory=list)
    annotations: list[dict[str, Any]] = field(default_factory=list)
    predictions: list[dict[str, Any]] = field(default_factory=list)
    scores: list[dict[str, Any]] = field(default_factory=list)
    claim_scores: list[dict[str, Any]] = field(default_factory=list)
    earlier_prompts: list[dict[str, Any]] = field(default_factory=list)

    def write(self, connection: Connection, report: ImportReport) -> None:
        _insert(connection, tables.items, self.items)
        _insert(connection, tables.annotations, self.annotations)
        _insert(connection, tables.predictions, self.predictions)
        _insert(connection, tables.scores, self.scores)
        _insert(connection, tables.claim_scores, self.claim_scores)
        _insert(connection, tables.earlier_prompts, self.earlier_prompts)
        report.added += len(self.items)
        report.annotations += len(self.annotations)
        report.predictions += len(self.predictions)


class Merger:
    """For one import. `store` takes a page of it."""

    def __init__(
        self, name: str, runs: Mapping[str, RunDescription], report: ImportReport, on_change: OnChange
    ) -> None:
        self._name = name
        self._runs = runs
        self._report = report
        self._updates = Updates(report, on_change)

    def store(self, connection: Connection, checked: list[CheckedRecord]) -> None:
        report = self._report
        self._updates.begin_page(connection)
        renamed = _create_runs(connection, checked, self._runs, report)
        if renamed:
            _rename_runs(checked, renamed)
        if any(run.trained_on for run in self._runs.values()):
            _follow_training_images(connection, checked)
        new, known = _new_and_known(connection, checked)
        if new and (remaining := self._updates.follow_prompts(connection, new, known)) is not None:
            new, known = _new_and_known(connection, remaining)
        if new:
            report.batch = report.batch or imports.begin(connection, self._name)
            _add_new(connection, new, report.batch, report)
        if known:
            self._updates.drop_outdated_work(connection, known)
            _merge(connection, known, report)
            self._updates.follow_meta(connection, known)


def _insert(connection: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    """Converted a column at a time."""
    if not rows:
        return
    dialect = connection.dialect
    columns = [column for column in table.columns if column.name in rows[0]]
    values = []
    for column in columns:
        cells = map(itemgetter(column.name), rows)
        convert = column.type.dialect_impl(dialect).bind_processor(dialect)
        values.append(map(convert, cells) if convert else cells)
    insert_tuples(connection, table, list(zip(*values, strict=True)), [column.name for column in columns])


def _create_runs(
    connection: Connection, checked: list[CheckedRecord], described: Mapping[str, RunDescription], report: ImportReport
) -> dict[str, str]:
    """Returns the runs that had to be renamed, each with its new name.

    A run whose name is taken by another verifier's run gets a number, so that the two are never scored as one.
    """
    renamed = {}
    predicted = (prediction.run for item in checked for prediction in item.record.predictions)
    for wanted in dict.fromkeys([*described, *predicted] if checked else []):
        run = described.get(wanted, RunDescription())
        existing = read_runs(connection)
        name = name_for(wanted, run.settings, existing, reuse_archived=True)
        if name not in {other.name for other in existing}:
            create_run(connection, name, run.settings, run.trained_on, archived=run.archived)
            if name != wanted:
                report.note(f'The run "{wanted}" here was made another way, so the imported one is "{name}".')
        if name != wanted:
            renamed[wanted] = name
    return renamed


def _rename_runs(checked: list[CheckedRecord], renamed: Mapping[str, str]) -> None:
    for item in checked:
        for prediction in item.record.predictions:
            prediction.run = renamed.get(prediction.run, prediction.run)
        for revision in item.record.annotations:
            revision.shown_run = renamed.get(revision.shown_run or "", revision.shown_run)


def _follow_training_images(connection: Connection, checked: list[CheckedRecord]) -> None:
    """An exported picture gets another name here if its workspace stored it with metadata."""
    trained = tables.training_images.c
    for old, new in {item.filename: item.record.image for item in checked}.items():
        if old != new and is_stored_name(old):
            done = select(trained.run_pk).where(trained.image == new)
            lacking = select(trained.run_pk, literal(new)).where(trained.image == old, trained.run_pk.not_in(done))
            connection.execute(insert(tables.training_images).from_select(["run_pk", "image"], lacking))


def _new_and_known(
    connection: Connection, checked: list[CheckedRecord]
) -> tuple[list[CheckedRecord], list[CheckedRecord]]:
    """An item that the page repeats is new the first time, and known after that."""
    identity = tables.items.c.identity
    seen = set(connection.scalars(select(identity).where(identity.in_([item.identity for item in checked]))))
    new = []
    known = []
    for item in checked:
        if item.identity in seen:
            known.append(item)
        else:
            new.append(item)
            seen.add(item.identity)
    return new, known


def _add_new(connection: Connection, new: list[CheckedRecord], batch: int, report: ImportReport) -> None:
    items = tables.items.c
    taken_ids = set(connection.scalars(select(items.id).where(items.id.in_([item.wanted_id for item in new]))))
    descriptions = []
    found_by = []
    settings = read_settings(connection)
    runs = standing.run_facts(connection, {item.record.image for item in new})
    now = time.time()
    rows = _NewRows()

    for pk, item in zip(imports.take_keys(connection, batch, len(new)), new, strict=True):
        record = item.record
        item_id = _free_id(item, taken_ids, report)
        taken_ids.add(item_id)
        revisions = sorted(record.annotations, key=lambda one: one.created_at.timestamp() if one.created_at else now)
        predictions = _last_of_each_run(record.predictions, item_id, report)
        about = standing.ItemFacts(pk, record.image, *item.size, record.gold, record.archived, requested_at=0)
        assessed = standing.assess(about, revisions, predictions, runs, settings)

        rows.items.append(_item_row(pk, item_id, item) | assessed.columns)
        for position, revision in enumerate(revisions):
            rows.annotations.append(annotation_row(pk, revision, now) | {"latest": position in assessed.latest})
        for position, prediction in enumerate(predictions):
            created_at = now + position * 1e-6  # a microsecond apart, so that they come back in the file's order
            rows.predictions.append(prediction_row(pk, runs[prediction.run].pk, prediction, created_at))
        for earlier in record.earlier_prompts:
            identity = identity_of(record.image, record.references, earlier.prompt, earlier.question)
            rows.earlier_prompts.append(earlier_row(pk, identity, earlier))
        descriptions.append(indexing.Description(pk, record.prompt, record.question, record.meta, record.tags))
        found_by += [facts.Fact("import", pk, str(batch)), *assessed.facts]
        rows.scores += assessed.scores
        rows.claim_scores += assessed.claim_scores

    rows.write(connection, report)
    indexing.add(connection, descriptions)
    facts.add(connection, found_by)
    standing.add_to_tallies(connection, Counter(row["state"] for row in rows.items))


def _free_id(item: CheckedRecord, taken: set[str], report: ImportReport) -> str:
    wanted = item.wanted_id
    if wanted and wanted not in taken:
        return wanted
    item_id = f"{wanted}-{item.identity[:12]}"
    if item.record.id:
        report.note(f'The id "{item.record.id}" belongs to another item, so this one is "{item_id}".')
    return item_id


def _last_of_each_run(predictions: list[Prediction], item_id: str, report: ImportReport) -> list[Prediction]:
    by_run = {prediction.run: prediction for prediction in predictions}
    if len(by_run) < len(predictions):
        report.note(f'"{item_id}" has several predictions of one run, and the last was kept.')
    return list(by_run.values())


def _item_row(pk: int, item_id: str, item: CheckedRecord) -> dict[str, Any]:
    width, height = item.size
    return {name: getattr(item.record, name) for name in _COPIED_FIELDS} | {
        "pk": pk,
        "id": item_id,
        "identity": item.identity,
        "width": width,
        "height": height,
        "shuffle": int(item.identity[:7], 16),  # its place in the random order, the same in every workspace
        "requested_at": 0,
    }


def _merge(connection: Connection, known: list[CheckedRecord], report: ImportReport) -> None:
    """Give items that are already there whatever annotations and predictions they lack."""
    found = select(*tables.items.c[_MERGED_COLUMNS]).where(tables.items.c.identity.in_([one.identity for one in known]))
    stored = {row[0]: dict(zip(_MERGED_COLUMNS, row, strict=True)) for row in connection.execute(found).all()}
    pairs = [(stored[item.identity], item.record) for item in known]
    now = time.time()
    rows = _NewRows(
        annotations=_lacking_annotations(connection, pairs, now, report),
        predictions=_lacking_predictions(connection, pairs, now, report),
    )
    rows.write(connection, report)
    changed = {row["item_pk"] for row in (*rows.annotations, *rows.predictions)}
    standing.refresh(connection, list(changed))
    report.known += len(known)


def _lacking_annotations(
    connection: Connection, pairs: list[_Pair], now: float, report: ImportReport
) -> list[dict[str, Any]]:
    labels = read_settings(connection).labels
    stored = annotation_rows(connection, [item["pk"] for item, _ in pairs])
    revisions = {pk: [annotation_of(row) for row in rows] for pk, rows in stored.items()}
    lacking = []
    for item, record in pairs:
        present = revisions.setdefault(item["pk"], [])
        if isinstance(record, Digest) and present:
            truth = item["truth"] or {}
            if any(revision.answer != truth.get("answer") for revision in record.annotations):
                report.note(f'"{item["id"]}" keeps its own annotations, though the file gives it another verdict.')
            continue
        for revision in _unseen(record.annotations, present, labels):
            if not revision.created_at and any(old.annotator == revision.annotator for old in present):
                report.note(f'"{item["id"]}" has a new answer by "{revision.annotator}", which replaces their last.')
            present.append(revision)  # the page may name this item again
            lacking.append(annotation_row(item["pk"], revision, now))
        _note_later_answers(item["id"], record.annotations, present, report)
    return lacking


def _note_later_answers(
    item_id: str, incoming: list[Annotation], stored: list[Annotation], report: ImportReport
) -> None:
    """An undated answer that was given before is taken for an old copy, which must not undo a correction."""
    for annotator, revision in {one.annotator: one for one in incoming if not one.created_at}.items():
        latest = next((old for old in reversed(stored) if old.annotator == annotator), revision)
        if latest.answer != revision.answer:
            report.note(f'"{item_id}" keeps a later answer by "{annotator}". A newer `created_at` would replace it.')


def _lacking_predictions(
    connection: Connection, pairs: list[_Pair], now: float, report: ImportReport
) -> list[dict[str, Any]]:
    """An item has one prediction a run, and an import never replaces it."""
    runs = standing.run_facts(connection, set())
    by_item = prediction_rows(connection, [item["pk"] for item, _ in pairs])
    stored = {(pk, row.run): row for pk, rows in by_item.items() for row in rows}
    lacking: dict[tuple[int, str], dict[str, Any]] = {}
    for item, record in pairs:
        for prediction in record.predictions:
            key = (item["pk"], prediction.run)
            kept = stored.get(key)
            if kept is None:
                lacking.setdefault(key, prediction_row(item["pk"], runs[prediction.run].pk, prediction, now))
            elif kept.answer != prediction.answer or not (
                isinstance(record, Digest) or kept.boxes == dump_regions(prediction.boxes)
            ):
                report.note(f'"{item["id"]}" keeps the prediction that it already has in the run "{prediction.run}".')
    return list(lacking.values())


def _unseen(incoming: list[Annotation], stored: list[Annotation], labels: Labels) -> list[Annotation]:
    """Each stored revision accounts for one incoming one that says the same and, if it is dated, has its date."""

    def same(new: Annotation, old: Annotation) -> bool:
        is_same_date = new.created_at == old.created_at
        is_theirs = new.annotator == old.annotator or (new.annotator == LOCAL_NAME and is_same_date)  # or its heir's
        return is_theirs and (is_same_date or not new.created_at) and _content(new, labels) == _content(old, labels)

    unmatched = list(stored)
    unseen = []
    for revision in incoming:
        twin = next((i for i, old in enumerate(unmatched) if same(revision, old)), None)
        if twin is None:
            unseen.append(revision)
        else:
            del unmatched[twin]
    return unseen


def _content(revision: Annotation, labels: Labels) -> tuple[object, ...]:
    """Without the bookkeeping that other formats drop, so that an export of ours is recognised when it comes back."""
    boxes = [
        vars(region)
        | {
            "bbox": [round(edge, 1) for edge in region.bbox],
            "origin": None,
            "action": region.action or implied_action(region.label, labels),
        }
        for region in revision.boxes
        if not region.suggested
    ]
    return revision.answer, boxes, revision.explanation
