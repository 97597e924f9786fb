"""Changing items in place: a prompt, meta and tags. Each change names only what it adds or removes."""

import time
from collections.abc import Sequence
from typing import Annotated, Any

import pydantic_core
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, StringConstraints
from sqlalchemy import Connection, bindparam, delete, insert, select, union, update

from redmark.models.errors import RedmarkError
from redmark.models.verdict import MAX_TEXT
from redmark.storage import standing, tables
from redmark.storage.annotating import stamps
from redmark.storage.catalogue import indexing
from redmark.storage.loops import delete_loops
from redmark.storage.records import MAX_META, EarlierPrompt, StoredItem, identity_of
from redmark.storage.rows import PAGE, earlier_row, histories_of, read_item, read_items
from redmark.storage.workspace import Workspace

Tag = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=300)]
_Hashless = Annotated[Tag, BeforeValidator(lambda tag: tag.strip().removeprefix("#") if isinstance(tag, str) else tag)]
_SET_META_AND_TAGS = update(tables.items).where(tables.items.c.pk == bindparam("item"))


class Amendment(BaseModel):
    """Two people's amendments add up, in whichever order they come."""

    model_config = ConfigDict(extra="forbid")

    meta: dict[Tag, JsonValue] = {}  # None removes the key
    add_tags: Annotated[list[_Hashless], Field(max_length=100)] = []
    remove_tags: Annotated[list[_Hashless], Field(max_length=100)] = []

    def applied_to(self, item: StoredItem) -> StoredItem:
        meta = {key: value for key, value in (item.meta | self.meta).items() if self.meta.get(key, "") is not None}
        if self.meta and len(pydantic_core.to_json(meta)) > MAX_META:
            raise RedmarkError(f'The meta of "{item.id}" would be longer than the limit of {MAX_META:,} characters.')
        tags = [tag for tag in dict.fromkeys([*item.tags, *self.add_tags]) if tag not in self.remove_tags]
        return item._replace(meta=meta, tags=tags)


def amend(workspace: Workspace, pks: Sequence[int], amendment: Amendment) -> int:
    """Returns how many items it changed."""
    changed = 0
    for start in range(0, len(pks), PAGE):
        with workspace.write() as connection:
            before = read_items(connection, pks[start : start + PAGE])
            changed += store_meta_and_tags(connection, before, list(map(amendment.applied_to, before)))
    return changed


def store_meta_and_tags(connection: Connection, before: Sequence[StoredItem], after: Sequence[StoredItem]) -> int:
    def as_json(item: StoredItem) -> bytes:  # since to Python, 1 equals True
        return pydantic_core.to_json([item.meta, item.tags])

    pairs = [(old, new) for old, new in zip(before, after, strict=True) if as_json(old) != as_json(new)]
    if pairs:
        connection.execute(
            _SET_META_AND_TAGS, [{"item": new.pk, "meta": new.meta, "tags": new.tags} for _, new in pairs]
        )
        indexing.follow_meta_and_tags(connection, [old for old, _ in pairs], [new for _, new in pairs])
    return len(pairs)


def edit(
    workspace: Workspace, key: int | str, prompt: str | None, amendment: Amendment, *, based_on: str | None = None
) -> StoredItem:
    """All of it or none. `based_on` is the prompt that the person saw."""
    with workspace.write() as connection:
        item = read_item(connection, key)
        store_meta_and_tags(connection, [item], [amendment.applied_to(item)])
        if prompt is not None:
            if based_on is not None and item.prompt not in (based_on, prompt.strip()):
                raise stamps.Stale("Somebody has changed this prompt since you opened it.")
            replace_prompt(connection, item.pk, prompt, item.question)
        return read_item(connection, item.pk)


def replace_prompt(connection: Connection, pk: int, prompt: str, question: str) -> None:
    """What was said of the old prompt goes into the item's history, and it is open again."""
    item = read_item(connection, pk)
    prompt = prompt.strip()
    if (prompt, question) == (item.prompt, item.question):
        return
    if not (prompt or question) or len(prompt) > MAX_TEXT:
        raise RedmarkError(f"A prompt has 1 to {MAX_TEXT:,} characters.")
    identity = identity_of(item.image, item.references, prompt, question)
    if twin := connection.scalar(select(tables.items.c.id).where(tables.items.c.identity == identity)):
        raise RedmarkError(f'The item "{twin}" already has this image and that prompt.')

    [history] = histories_of(connection, [item])
    earlier = EarlierPrompt.model_validate(dict(history.record()) | {"replaced_at": time.time()})
    connection.execute(insert(tables.earlier_prompts), earlier_row(pk, item.identity, earlier))
    _outdate_open_pages(connection, pk)
    for table in (tables.annotations, tables.predictions, tables.drafts, tables.reservations):
        connection.execute(delete(table).where(table.c.item_pk == pk))
    delete_loops(connection, tables.loops.c.item_pk == pk, tables.loops.c.batch.is_not(None))  # or they would resume
    indexing.drop(connection, [item])
    changes: dict[str, Any] = {"prompt": prompt, "question": question, "identity": identity, "gold": False}
    connection.execute(update(tables.items).where(tables.items.c.pk == pk).values(changes))
    indexing.add(connection, [item._replace(**changes)])
    standing.refresh(connection, [pk])


def _outdate_open_pages(connection: Connection, pk: int) -> None:
    """An answer that is on its way was given to the old prompt."""
    people = union(
        *(select(table.c.annotator).where(table.c.item_pk == pk) for table in (tables.handouts, tables.annotations))
    )
    for line in {stamps.REVIEW, *connection.scalars(people)}:
        stamps.Ledger(connection, line, [pk]).record(pk, None)
