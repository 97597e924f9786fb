"""Writing checked records: new items whole, and for known ones only what they lack."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, Table, func, insert, select, update

from redmark.models.verdict import Labels, Size
from redmark.storage import standing, tables
from redmark.storage.exporting.manifest import RunDescription
from redmark.storage.importing.report import ImportReport
from redmark.storage.records import Annotation, Record
from redmark.storage.rows import (
    annotation_of,
    annotation_row,
    annotation_rows,
    as_dict,
    prediction_row,
    prediction_rows,
)
from redmark.storage.runs import create_run, name_for, read_runs
from redmark.storage.settings import read_settings


class Ready(NamedTuple):
    identity: str
    record: Record  # with stored names for its images, and boxes inside them
    size: Size
    stem: str


def store(connection: Connection, ready: list[Ready], runs: Mapping[str, RunDescription], report: ImportReport) -> None:
    _create_runs(connection, ready, runs, report)
    _merge(connection, _add_new(connection, ready, report), report)


def _insert(connection: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(insert(table), rows)


def _create_runs(
    connection: Connection, ready: list[Ready], described: Mapping[str, RunDescription], report: ImportReport
) -> None:
    """A run of a known name that another verifier made gets a number, so that the two are never scored as one."""
    renamed = {}
    for wanted in dict.fromkeys(prediction.run for item in ready for prediction in item.record.predictions):
        run = described.get(wanted, RunDescription())
        existing = read_runs(connection)
        name = name_for(wanted, run.settings, existing, reuse_archived=True)
        if name not in {other.name for other in existing}:
            create_run(connection, name, run.settings, run.trained_on, archived=run.archived)
            if name != wanted:
                report.note(f'The run "{wanted}" here was made another way, so the imported one is "{name}".')
        if name != wanted:
            renamed[wanted] = name
    if not renamed:
        return
    for item in ready:
        for prediction in item.record.predictions:
            prediction.run = renamed.get(prediction.run, prediction.run)
        for revision in item.record.annotations:
            revision.shown_run = renamed.get(revision.shown_run or "", revision.shown_run)


def _add_new(connection: Connection, ready: list[Ready], report: ImportReport) -> list[Ready]:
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
        item_facts = standing.ItemFacts(pk, record.image, *item.size, record.gold, record.archived, requested_at=0)
        result = standing.assess(item_facts, [revision for _, revision in revisions], predictions, runs, settings)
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


def _merge(connection: Connection, known: list[Ready], report: ImportReport) -> None:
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
    labels = read_settings(connection).labels
    new_annotations, new_predictions = [], []

    for identity, record, _, _ in known:
        item = present[identity]
        pk = item["pk"]
        for revision in _unseen(record.annotations, revisions.setdefault(pk, []), labels):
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


def _unseen(incoming: list[Annotation], stored: list[Annotation], labels: Labels) -> list[Annotation]:
    """Each stored revision accounts for one incoming one that says the same and, if it is dated, has its date."""

    def same(new: Annotation, old: Annotation) -> bool:
        return _content(new, labels) == _content(old, labels) and new.created_at in (None, old.created_at)

    unmatched, unseen = list(stored), []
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
        ([round(edge, 1) for edge in region.bbox], region.model_dump(exclude={"bbox", "origin"}))
        for region in revision.with_actions(labels).boxes
    ]
    return revision.annotator, revision.answer, boxes, revision.explanation
