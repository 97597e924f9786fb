"""Which items are held out for validation, in exports and in training alike."""

import hashlib

from sqlalchemy import Connection, Text, cast

from redmark.storage.rows import item_pages
from redmark.storage.selection import meta_value
from redmark.storage.tables import items
from redmark.storage.workspace import Workspace

SOURCE_IMAGE = "source_image"  # the meta key that names the picture that an edit was made from


class Splitter:
    """A picture, its edits and the images shown with it fall on one side, and adding other items moves none of them."""

    def __init__(self, connection: Connection, val_share: float) -> None:
        self.val_share = val_share
        self._parent: dict[str, str] = {}  # linked images form a tree, and its root decides their side
        if val_share:
            self._link_images(connection)

    def _link_images(self, connection: Connection) -> None:
        linked = (cast(items.c.references, Text) != "[]") | (meta_value(SOURCE_IMAGE) != "")
        for page in item_pages(connection, linked):
            for item in page:
                # The source comes first and so becomes the root: editing a picture does not move it.
                source = str(item.meta.get(SOURCE_IMAGE, ""))
                first, *others = filter(None, [source, *item.references, item.image])
                for other in others:
                    if self._root(other) != self._root(first):
                        self._parent[self._root(other)] = self._root(first)

    def _root(self, image: str) -> str:
        while image in self._parent:
            image = self._parent[image]
        return image

    def __call__(self, image: str) -> str:
        digest = hashlib.sha256(self._root(image).encode()).digest()
        draw = int.from_bytes(digest[:8]) / 2**64  # evenly spread from 0 to 1
        return "val" if draw < self.val_share else "train"


def splitter_for(workspace: Workspace, val_share: float) -> Splitter:
    with workspace.read() as connection:
        return Splitter(connection, val_share)
