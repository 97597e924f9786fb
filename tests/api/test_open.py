import pytest
from PIL import Image

import redmark as api
from tests.support.data import as_json, box, fill, predicted, said, write_items
from tests.support.scripted import completion

ROWS = [
    {"meta": {"generator": "sdxl"}, "annotations": [said(False, box(9, 9, 90, 90))], "predictions": [predicted(True)]},
    {"meta": {"generator": "flux"}, "annotations": [said(True)], "predictions": [predicted(True)]},
    {"meta": {"generator": "sdxl"}, "references": ["b.png"]},
    {"meta": {"generator": "sdxl"}, "archived": True},
]


def test_items_are_typed_and_the_figures_are_the_commands(workspace, redmark):
    fill(workspace, ROWS)
    with api.open("workspace") as opened:
        first, second = opened.items("generator=sdxl")
        assert (first.id, first.truth.boxes[0].action, first.predictions[0].run) == ("i0", "delete", "base")
        assert Image.open(first.image).size == (first.width, first.height)
        assert second.truth is None
        assert Image.open(second.references[0]).size == (400, 300)
        assert len(list(opened.items(include_archived=True))) == 4
        result = opened.evaluate("base", by="generator")
        assert (result.accuracy, result.groups["flux"].accuracy) == (0.5, 1)
        assert as_json(result) == redmark("evaluate", "--run", "base", "--by", "generator", "--json").json
        assert as_json(opened.status()) == redmark("status", "--json").json


def test_items_stream_and_hold_no_transaction_open(any_workspace, monkeypatch):
    monkeypatch.setattr("redmark.storage.rows.PAGE", 2)
    fill(any_workspace, [{}] * 3)
    stream = api.OpenWorkspace(any_workspace).items()
    assert next(stream).id == "i0"
    assert any_workspace.database.engine.pool.checkedout() == 0
    fill(any_workspace, [{"id": "late", "prompt": "late"}])
    assert [item.id for item in stream] == ["i1", "i2", "late"]


def test_from_files_to_training_data(tmp_path, mock_server):
    with pytest.raises(api.RedmarkError, match="no workspace"):
        api.open(tmp_path / "new")
    assert not (tmp_path / "new").exists()
    mock_server(lambda body: completion('{"answer": true, "errors": []}'))
    with api.open(tmp_path / "new", create=True) as opened:
        assert opened.add(write_items(tmp_path / "in", ROWS)).added == 4
        assert opened.verify("served", "generator=sdxl", verifier="openai:qwen3-vl").passed == 2
        assert opened.export("sft", tmp_path / "sft", "generator=flux").items == {"train": 1}
    api.unload()
