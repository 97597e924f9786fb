"""Rows that give an item another prompt or other meta. An import offers these changes, and makes them when told to."""

import math
from collections import defaultdict
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, select

from redmark.models.verdict import Size
from redmark.storage import editing, imports, tables
from redmark.storage.importing.reading import OnChange
from redmark.storage.importing.report import ImportReport
from redmark.storage.records import Annotation, Digest, EarlierPrompt, Prediction, Record, StoredItem


class CheckedRecord(NamedTuple):
    identity: str
    record: Record  # with stored names for its images, and boxes inside them
    size: Size
    filename: str  # of its image

    @property
    def wanted_id(self) -> str:
        return self.record.id or self.filename.rsplit(".", 1)[0][:200]


class Updates:
    """For one import."""

    def __init__(self, report: ImportReport, on_change: OnChange) -> None:
        self._report = report
        self._is_wanted = on_change == "update"
        self._keeps_both = on_change == "keep_both"
        self._last_old_pk: int | None = None  # later items are this import's own
        self._counted: set[int] = set()  # the items that it has updated, or has offered to

    def begin_page(self, connection: Connection) -> None:
        if self._last_old_pk is None:
            self._last_old_pk = imports.highest_key(connection)

    def follow_prompts(
        self, connection: Connection, new: list[CheckedRecord], known: list[CheckedRecord]
    ) -> list[CheckedRecord] | None:
        """Takes rows that would be new items. Returns all that are still to be stored, or None for no change.

        A row with an item's id and image is about that item. So is one with a prompt that the item used to have.
        """
        if self._keeps_both or not self._last_old_pk:
            return None
        item = tables.items.c
        earlier = tables.earlier_prompts
        ids = [row.record.id for row in new if row.record.id]
        by_id = {one.id: one for one in _items(connection, item.id.in_(ids), item.pk <= self._last_old_pk)}
        corrected = select(earlier.c.identity, item.id).join(tables.items)
        corrected_ids = dict(
            connection.execute(corrected.where(earlier.c.identity.in_([row.identity for row in new]))).all()
        )
        if not (by_id or corrected_ids):
            return None

        still_there = {row.identity for row in known}  # one id can stand for an image with several prompts
        remaining = []
        for row in new:
            record = row.record
            stored = by_id.get(record.id or "")
            is_the_same = stored and (stored.image, stored.references) == (record.image, record.references)
            corrected_id = corrected_ids.get(row.identity)
            if corrected_id and record.id in (None, corrected_id):
                self._report.known += 1
                self._report.note(f'"{corrected_id}" keeps its corrected prompt, since the file has an earlier one.')
            elif stored and is_the_same and stored.identity not in still_there and stored.pk not in self._counted:
                self._count(stored, f'"{stored.id}" has another prompt in the file: "{_short(record.prompt)}".')
                if self._is_wanted:
                    editing.replace_prompt(connection, stored.pk, record.prompt, record.question)
                    remaining.append(row)
            else:
                remaining.append(row)
        return [*remaining, *known]

    def drop_outdated_work(self, connection: Connection, known: list[CheckedRecord]) -> None:
        """An export whose prompts were then corrected still has the answers that were given to the old ones."""
        earlier = tables.earlier_prompts.c
        identity = tables.items.c.identity
        query = select(identity, tables.items.c.id, earlier.record).join_from(tables.earlier_prompts, tables.items)
        records = defaultdict(list)
        for row in known:
            records[row.identity].append(row.record)
        for found, item_id, stored in connection.execute(query.where(identity.in_(records))).all():
            old = EarlierPrompt.model_validate(stored)
            for record in records[found]:
                answers = [one for one in record.annotations if not _is_among(one, old.annotations, record)]
                predictions = [
                    one for one in record.predictions if not any(_is_same(one, other) for other in old.predictions)
                ]
                if (answers, predictions) != (record.annotations, record.predictions):
                    self._report.note(f'"{item_id}": what the file repeats of an earlier prompt stays in its history.')
                record.annotations = answers
                record.predictions = predictions

    def follow_meta(self, connection: Connection, known: list[CheckedRecord]) -> None:
        """Keys and tags that an item lacks are always added."""
        identities = [row.identity for row in known if row.record.meta or row.record.tags]
        before = {item.identity: item for item in _items(connection, tables.items.c.identity.in_(identities))}
        after = dict(before)
        for identity, record, *_ in known:
            item = after.get(identity)
            if item is None or (record.meta == item.meta and record.tags == item.tags):
                continue
            for key in (key for key, value in record.meta.items() if item.meta.get(key, value) != value):
                self._count(
                    item, f'"{item.id}" has another "{key}" in the file, in place of {_short(repr(item.meta[key]))}.'
                )
            tags = list(dict.fromkeys(item.tags + record.tags))
            for tag in tags[len(item.tags) :]:
                self._report.note(f'Items that were already there were given the tag "{tag}".')
            meta = item.meta | record.meta if self._is_wanted else record.meta | item.meta
            after[identity] = item._replace(meta=meta, tags=tags)
        editing.store_meta_and_tags(connection, list(before.values()), list(after.values()))

    def _count(self, item: StoredItem, note: str) -> None:
        self._report.note(note)
        if item.pk in self._counted:
            return
        self._counted.add(item.pk)
        if self._is_wanted:
            self._report.updated += 1
        else:
            self._report.updates_offered += 1


def _is_among(answer: Annotation, old: list[Annotation], record: Record) -> bool:
    """A new `created_at` makes it a new answer. A summary says neither who nor when."""
    same_verdict = [one for one in old if one.answer == answer.answer]
    if isinstance(record, Digest):
        return bool(same_verdict)
    return any(
        one.annotator == answer.annotator and answer.created_at in (None, one.created_at) for one in same_verdict
    )


def _is_same(prediction: Prediction, old: Prediction) -> bool:
    is_as_sure = math.isclose(prediction.p_false or 0, old.p_false or 0, abs_tol=1e-3) or prediction.p_false is None
    return (prediction.run, prediction.answer) == (old.run, old.answer) and is_as_sure


def _items(connection: Connection, *where: ColumnElement[bool]) -> list[StoredItem]:
    return [StoredItem._make(row) for row in connection.execute(select(tables.items).where(*where))]


def _short(text: str) -> str:
    return text if len(text) <= 80 else f"{text[:79]}…"
