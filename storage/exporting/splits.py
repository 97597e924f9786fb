"""Which items are held out for validation, in exports and in training alike."""

import hashlib
from collections import Counter

from sqlalchemy import Connection, Text, cast, func, select

from redmark.storage.catalogue.facts import meta_value
from redmark.storage.rows import item_pages
from redmark.storage.tables import items
from redmark.storage.workspace import Workspace

SOURCE_IMAGE = "source_image"  # the meta key that names the picture that an edit was made from
_LARGEST_FAMILY = 32  # images that references may join; a long chain of them would leave nothing to hold out
_SMALLEST_CROWD = 5  # images


class Splitter:
    """A picture, its edits and the images shown with it fall on one side, and adding other items moves none of them."""

    def __init__(self, connection: Connection, val_share: float) -> None:
        self.val_share = val_share
        self._parent: dict[str, str] = {}  # linked images form a tree, and its root decides their side
        self._sizes: dict[str, int] = {}  # of the trees, by root
        if val_share:
            self._link_images(connection)

    def _link_images(self, connection: Connection) -> None:
        linked = (cast(items.c.references, Text) != "[]") | (meta_value(SOURCE_IMAGE, items.c.pk) != "")
        rows = [
            (str(item.meta.get(SOURCE_IMAGE, "")), item.references, item.image)
            for page in item_pages(connection, linked)
            for item in page
        ]
        common = _common_references(connection, {(one, image) for _, shown, image in rows for one in shown})
        for source, references, image in rows:
            # What an image was made from becomes the root, so that editing a picture does not move it.
            if source:
                self._join(source, image)
            for reference in references:
                is_small = self._size(reference) + self._size(image) <= _LARGEST_FAMILY
                if reference not in common and is_small:
                    self._join(*((image, reference) if source or image in self._parent else (reference, image)))

    def _join(self, first: str, second: str) -> None:
        if self._root(first) != self._root(second):
            self._sizes[self._root(first)] = self._size(first) + self._size(second)
            self._parent[self._root(second)] = self._root(first)

    def _size(self, image: str) -> int:
        return self._sizes.get(self._root(image), 1)

    def _root(self, image: str) -> str:
        while image in self._parent:
            image = self._parent[image]
        return image

    def __call__(self, image: str) -> str:
        digest = hashlib.sha256(self._root(image).encode()).digest()
        draw = int.from_bytes(digest[:8]) / 2**64  # evenly spread from 0 to 1
        return "val" if draw < self.val_share else "train"


def _common_references(connection: Connection, uses: set[tuple[str, str]]) -> set[str]:
    """From each reference with an image that it is shown with. A style sheet makes no relatives of all its images."""
    if not uses:
        return set()
    images = connection.execute(select(func.count(items.c.image.distinct()))).scalar_one()
    crowd = max(min(_LARGEST_FAMILY, images / 2), _SMALLEST_CROWD)
    return {reference for reference, count in Counter(reference for reference, _ in uses).items() if count >= crowd}


def splitter_for(workspace: Workspace, val_share: float) -> Splitter:
    with workspace.read() as connection:
        return Splitter(connection, val_share)
