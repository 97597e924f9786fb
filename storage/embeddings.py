"""Each picture's embedding, kept once it has been computed."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import insert, select

from redmark.storage.rows import PAGE
from redmark.storage.selection import Selection
from redmark.storage.tables import embeddings, items
from redmark.storage.workspace import Workspace

Vector = NDArray[np.float16]


def items_by_image(workspace: Workspace, selection: Selection) -> dict[str, list[int]]:
    """In import order."""
    found: dict[str, list[int]] = {}
    with workspace.read() as connection:
        query = select(items.c.image, items.c.pk).where(selection.condition(connection)).order_by(items.c.pk)
        for image, pk in connection.execute(query, execution_options={"yield_per": PAGE}):
            found.setdefault(image, []).append(pk)
    return found


def read(workspace: Workspace, images: Sequence[str]) -> dict[str, Vector]:
    """Of at most a PAGE of images, those that have one."""
    with workspace.read() as connection:
        rows = connection.execute(select(embeddings).where(embeddings.c.image.in_(images)))
        return {image: np.frombuffer(vector, "<f2") for image, vector in rows}


def save(workspace: Workspace, vectors: Mapping[str, Vector]) -> None:
    with workspace.write() as connection:
        present = set(connection.scalars(select(embeddings.c.image).where(embeddings.c.image.in_(vectors))))
        rows = [
            {"image": image, "vector": vector.astype("<f2").tobytes()}
            for image, vector in vectors.items()
            if image not in present and workspace.images.holds(image)  # or it has just been deleted
        ]
        if rows:
            connection.execute(insert(embeddings), rows)
