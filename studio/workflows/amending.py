"""Editing items from a command or a script."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import JsonValue, ValidationError

from redmark.models.errors import RedmarkError, describe
from redmark.storage import editing, library
from redmark.storage.workspace import Workspace


@dataclass(frozen=True)
class Edited:
    n: int  # items that were named
    changed: int

    def summary(self) -> str:
        return f"Changed {self.changed:,} of {self.n:,} items."


def edit(
    workspace: Workspace,
    ids: Sequence[str],
    search: str,
    *,
    prompt: str | None,
    meta: Mapping[str, JsonValue],
    tags: Sequence[str],
    untags: Sequence[str],
) -> Edited:
    if prompt is None and not (meta or tags or untags):
        raise RedmarkError("Say what to change: the prompt, meta or tags.")
    try:
        amendment = editing.Amendment.model_validate({"meta": meta, "add_tags": tags, "remove_tags": untags})
    except ValidationError as error:
        raise RedmarkError(f"That change is refused: {describe(error)}.") from error
    keys = library.named_keys(workspace, ids, search)
    if prompt is None:
        return Edited(len(keys), editing.amend(workspace, keys, amendment))
    if len(keys) != 1:
        raise RedmarkError(f"A prompt is changed for one item at a time, and that names {len(keys):,}.")
    before = library.find_item(workspace, keys[0])
    return Edited(1, int(editing.edit(workspace, before.pk, prompt, amendment) != before))
