"""Small images, items and workspaces."""

import json
from pathlib import Path
from uuid import uuid4

import numpy as np
import pytest
from PIL import Image
from pydantic_core import to_jsonable_python
from sqlalchemy import select

from redmark.models.progress import Progress
from redmark.storage import tables
from redmark.storage.annotating import desk
from redmark.storage.importing.reading import ReadOptions
from redmark.storage.importing.sources import Source
from redmark.storage.records import StoredItem
from redmark.storage.rows import read_records
from redmark.studio.workflows import importing

SHARED = Path(__file__).parents[3] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the sample data in ../shared/data is absent")


def noise(size=(64, 48), seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8))


def box(*corners, label="extra", **more):
    return {"bbox": list(corners), "label": label, **more}


def said(answer, *boxes, annotator="ann", **more):
    return {"annotator": annotator, "answer": answer, "boxes": list(boxes), **more}


def predicted(answer, *boxes, run="base", **more):
    return {"run": run, "answer": answer, "boxes": list(boxes), **more}


def write_items(folder, rows, size=(400, 300)):
    """Each row gets an id, a prompt and a picture unless it has its own."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = []
    for index, row in enumerate(rows):
        row = {"id": f"i{index}", "image": "shared.png", "prompt": f"prompt {index}", **row}
        for name in (row["image"], *row.get("references", [])):
            if not (folder / name).exists():
                noise((8, 6), sum(name.encode()) * 31 + index).resize(size, Image.Resampling.BICUBIC).save(
                    folder / name
                )
        lines.append(json.dumps(row))
    (folder / "items.jsonl").write_text("\n".join(lines) + "\n")
    return folder / "items.jsonl"


def load(workspace, path, **options):
    return importing.import_source(workspace, Source(Path(path), ReadOptions(**options)), Progress())


def fill(workspace, rows, size=(400, 300)):
    report = load(workspace, write_items(workspace.folder.parent / f"source-{uuid4().hex}", rows, size))
    assert not report.problems
    return report


def records(workspace):
    with workspace.read() as connection:
        return {item.id: record for item, record in read_records(connection)}


def items(workspace):
    with workspace.read() as connection:
        return {
            row.id: StoredItem._make(row)
            for row in connection.execute(select(tables.items).order_by(tables.items.c.pk))
        }


def as_json(result):
    """As a page or `--json` gets it."""
    return to_jsonable_python(result)


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


class Annotator:
    """Talks to the queue as a page does."""

    def __init__(self, workspace, name, depth=1, **view):
        self.workspace, self.name, self.depth, self.view = workspace, name, depth, view
        self.desk, self.held, self.cards = uuid4().hex, [], {}

    def sync(self, **more):
        request = {"desk": self.desk, "held": self.held, "depth": self.depth, "view": self.view} | more
        reply = as_json(desk.sync(self.workspace, self.name, desk.Sync.model_validate(request)))
        self.held = reply["holding"]
        self.cards |= {card["pk"]: card for card in reply["cards"]}
        return reply

    @property
    def card(self):
        if not self.held:
            self.sync()
        return self.cards[self.held[0]] if self.held else None

    def answer(self, answer=True, *boxes, **more):
        save = {"id": uuid4().hex, "item": self.card["pk"], "answer": answer, "boxes": list(boxes), **more}
        self.held = self.held[1:]
        reply = self.sync(saves=[save])
        assert reply["saved"] == [save["id"]], reply["refused"]
        return save["item"]
