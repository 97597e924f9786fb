"""Finding pictures that are like one, and pictures that are nearly the same. Embeddings are made on request."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from redmark.models.errors import RedmarkError
from redmark.models.progress import Progress
from redmark.storage import embeddings, library
from redmark.storage.embeddings import Vector
from redmark.storage.selection import Selection
from redmark.storage.workspace import Workspace
from redmark.studio.runtime.model_host import ModelHost

MOST_SIMILAR = 200  # items
NEARLY_THE_SAME = 0.95  # cosine
_MOST_COMPARED = 100_000  # pictures; every one is compared with every other
_BATCH = 8  # pictures a turn on the model thread
_PAGE = 1000


@dataclass(frozen=True)
class Lookalikes:
    """Item keys."""

    first: list[int]  # all that use the file which was imported first
    others: list[int]

    @property
    def keys(self) -> list[int]:
        return self.first + self.others


def _vectors(
    workspace: Workspace, host: ModelHost, images: Sequence[str], progress: Progress
) -> Iterator[tuple[str, Vector]]:
    """A picture whose file is missing or damaged is left out."""
    for start in range(0, len(images), _PAGE):
        page = images[start : start + _PAGE]
        vectors = embeddings.read(workspace, page)
        lacking = [name for name in page if name not in vectors]
        for at in range(0, len(lacking), _BATCH):
            embedder = host.embedder(progress)
            progress.update("Looking at the pictures", start + len(vectors), len(images))
            squares = {}
            for name in lacking[at : at + _BATCH]:
                with suppress(RedmarkError):
                    squares[name] = workspace.images.picture(name).load(embedder.size)
            if squares:
                made = host.run(partial(embedder.embed, list(squares.values())), progress, urgent=False)
                fresh = dict(zip(squares, made, strict=True))
                embeddings.save(workspace, fresh)
                vectors |= fresh
        progress.check()
        yield from ((name, vectors[name]) for name in page if name in vectors)


def similar(workspace: Workspace, host: ModelHost, item_id: str, among: Selection, progress: Progress) -> list[int]:
    """The keys of the other items that look most like this one, the likest first."""
    item = library.find_item(workspace, item_id)
    own = dict(_vectors(workspace, host, [item.image], progress))
    if not own:
        raise RedmarkError(f'The image of "{item.id}" cannot be read: run redmark check.')
    wanted = own[item.image].astype(np.float32)
    items = embeddings.items_by_image(workspace, among)
    likeness = {name: float(vector @ wanted) for name, vector in _vectors(workspace, host, list(items), progress)}
    likest = sorted(likeness, key=likeness.__getitem__, reverse=True)[: MOST_SIMILAR + 1]
    return [pk for name in likest for pk in items[name] if pk != item.pk][:MOST_SIMILAR]


def near_duplicates(workspace: Workspace, host: ModelHost, among: Selection, progress: Progress) -> list[Lookalikes]:
    """Groups of items whose files differ and whose pictures hardly do."""
    items = embeddings.items_by_image(workspace, among)
    if len(items) > _MOST_COMPARED:
        raise RedmarkError(f"That is more than the limit of {_MOST_COMPARED:,} pictures: narrow it with a search.")
    vectors = dict(_vectors(workspace, host, list(items), progress))
    names = list(vectors)
    groups = _groups(np.array(list(vectors.values()), np.float32), progress)
    return [Lookalikes(items[names[first]], [pk for at in rest for pk in items[names[at]]]) for first, *rest in groups]


def _groups(vectors: NDArray[np.float32], progress: Progress) -> Iterator[list[int]]:
    """Each is a picture and the later ones that are like it, so that likeness cannot drift along a chain."""
    is_free = np.ones(len(vectors), bool)
    block = 256
    for start in range(0, len(vectors), block):
        progress.update("Comparing the pictures", start, len(vectors))
        is_alike = vectors[start : start + block] @ vectors[start:].T >= NEARLY_THE_SAME
        for row in np.flatnonzero(is_alike.sum(1) > 1):
            group = start + np.flatnonzero(is_alike[row] & is_free[start:])
            if is_free[start + row] and len(group) > 1:
                is_free[group] = False
                yield group.tolist()
