"""Every field of a box survives every path. The fields come from the model, so a new one is covered too."""

import json
from functools import partial

import pyarrow.parquet
import pytest

from redmark.models.progress import Progress
from redmark.models.verdict import Judgement, Mark, Region
from redmark.models.verifiers.m1 import _reply_schema
from redmark.models.verifiers.options import VerifierOptions
from redmark.models.verifiers.replies import parse_reply
from redmark.storage import tiles
from redmark.storage.annotating import review
from redmark.storage.workspace import Workspace
from redmark.studio.workflows import exporting
from tests.support.data import Annotator, as_json, fill, items, load, predicted, records, said


def example(name, schema):
    """A value of this JSON schema that is not the field's default."""
    schema = schema.get("anyOf", [schema])[0]
    if "enum" in schema:
        return schema["enum"][-1]
    if schema["type"] == "array":
        return [2, 6]
    return {"string": f"some {name}", "boolean": True, "integer": 3, "number": 0.25}[schema["type"]]


FIELDS = {name: example(name, schema) for name, schema in Region.model_json_schema()["properties"].items()}
FULL = Region.model_validate(FIELDS | {"bbox": [100, 75, 200, 150]})
CONFIRMED = FULL.model_copy(update={"suggested": False})  # a box that is only suggested is never truth


@pytest.fixture
def filled(workspace):
    truth = said(False, CONFIRMED.model_dump())
    fill(workspace, [{"annotations": [truth], "predictions": [predicted(False, FULL.model_dump())]}])
    return workspace


def test_the_example_sets_every_field():
    assert set(FULL.model_dump(exclude_defaults=True)) == set(Region.model_fields)


@pytest.mark.parametrize(
    ("name", "file"), [("jsonl", "items.jsonl"), ("coco", "train.json"), ("label-studio", "tasks.json")]
)
def test_through_an_export_and_back(filled, tmp_path, name, file):
    exporting.export(filled, name, tmp_path / "out", Progress())
    with Workspace(tmp_path / "other") as other:
        assert not load(other, tmp_path / "out" / file).problems
        assert items(other)["i0"].truth.boxes == [CONFIRMED]
        assert name == "coco" or records(other)["i0"].predictions[0].boxes == [FULL]
    assert load(filled, tmp_path / "out" / file).annotations == 0


def test_through_the_hub_folder(filled, tmp_path):
    exporting.export(filled, "hub", tmp_path / "out", Progress())
    [row] = pyarrow.parquet.read_table(tmp_path / "out" / "data" / "train.parquet").to_pylist()
    assert [Region(**box) for box in row["boxes"]] == [CONFIRMED]


@pytest.mark.parametrize("name", sorted(set(Region.model_fields) - {"bbox", "origin"}))
def test_an_import_notices_a_change_in_any_one_field(filled, name):
    other = FULL.model_dump() if name == "suggested" else CONFIRMED.model_dump(exclude={name})
    if name == "action":  # left out, it would be the label's, which is the same
        other["action"] = "add"
    assert fill(filled, [{"annotations": [said(False, other)]}]).annotations == 1


def test_through_the_desk_review_and_inspect(any_workspace):
    fill(any_workspace, [{"predictions": [predicted(False, FULL.model_dump())]}])
    annotator = Annotator(any_workspace, "ann")
    [shown] = annotator.card["prediction"]["boxes"]
    annotator.sync(drafts={1: {"answer": False, "boxes": [shown | {"suggested": False}]}})
    [card] = Annotator(any_workspace, "ann").sync(opening=True)["cards"]
    annotator.answer(False, *card["draft"]["boxes"])
    assert review.case(any_workspace, 1).revisions[0].boxes == [CONFIRMED]
    tile = as_json(tiles.in_full(any_workspace, 1))
    assert tile["truth"]["boxes"] == [as_json(CONFIRMED)]
    assert tile["predictions"][0]["boxes"] == [as_json(FULL)]


def test_a_vlm_is_asked_for_taught_and_read_for_each_field_of_a_mark():
    dialect = exporting.dialect_for(None, VerifierOptions())
    size = (400, 300)
    reply = dialect.target(Judgement(answer=False, boxes=[FULL]), size)
    [read] = parse_reply(reply, partial(dialect.convention.decode, size=size, seen=size)).boxes
    assert read.model_dump(include=set(Mark.model_fields)) == FULL.model_dump(include=set(Mark.model_fields))
    assert list(json.loads(reply)["errors"][0]) == list(Mark.model_fields)
    assert _reply_schema(["a"])["properties"]["errors"]["items"]["required"] == list(Mark.model_fields)
    assert all(f'"{name}"' in dialect.request("judge", "a cup") for name in Mark.model_fields)
