"""Embedded metadata never leaves a workspace, and the pixels stay as they were."""

import base64
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from redmark.models.image_metadata import png_texts, without_metadata
from redmark.storage import runs
from redmark.storage.exporting.exporter import FORMATS
from redmark.storage.workspace import Workspace
from tests.support.data import box, items, load, noise, predicted, records, said
from tests.support.metadata import SECRET, png_with, stored_with_metadata, with_secrets
from tests.support.scripted import completion

KINDS = ["PNG", "JPEG", "WEBP"]


def pixels(data):
    return Image.open(io.BytesIO(data)).tobytes()


@given(
    st.sampled_from(KINDS),
    st.integers(0, 99),
    st.fixed_dictionaries(dict.fromkeys(("progressive", "keep_rgb", "lossless"), st.booleans())),
    st.integers(0, 2),
)
def test_stripping_keeps_the_pixels_and_nothing_else(kind, seed, options, restarts):
    data = with_secrets(kind, seed, restart_marker_rows=restarts, **options)
    bare = without_metadata(data)
    assert SECRET.encode() not in bare
    assert pixels(bare) == pixels(data)
    assert without_metadata(bare) == bare


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_with_no_metadata_is_left_as_it_is(kind):
    noise().save(buffer := io.BytesIO(), kind)
    assert without_metadata(buffer.getvalue()) == buffer.getvalue()


@given(st.text(st.characters(codec="utf-8", min_codepoint=256), min_size=1), st.booleans())
def test_a_pngs_text_reads_back(text, packed):
    assert png_texts(png_with({"prompt": text}, packed=packed)) == {"prompt": text}


@pytest.fixture(params=["new", "stored by 0.1.0"])
def secretive(request, workspace, tmp_path):
    """A workspace made from files with secrets in them. Returns those files' folder."""
    folder = tmp_path / "in"
    folder.mkdir()
    rows = []
    for seed, kind in enumerate(KINDS):
        (folder / f"{seed}.{kind}").write_bytes(with_secrets(kind, seed))
        if request.param != "new":
            stored_with_metadata(workspace, kind, seed)
        judged = {"annotations": [said(False, box(1, 1, 9, 9))], "predictions": [predicted(True)]}
        rows.append({"image": f"{seed}.{kind}", "prompt": kind, "meta": {"task": "t"}, **judged})
    rows[0]["references"] = ["1.JPEG"]
    (folder / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert not load(workspace, folder).problems
    return folder


@pytest.mark.parametrize("name", FORMATS)
def test_no_export_carries_it_and_importing_one_again_adds_nothing(secretive, workspace, redmark, tmp_path, name):
    before = records(workspace)
    redmark("export", "--format", name, "--out", "out", "--run", "base")
    for path in (tmp_path / "out").rglob("*.*"):
        assert SECRET.encode() not in path.read_bytes()
    if name in ("jsonl", "coco", "label-studio", "csv", "hub"):
        redmark("import", "out")
    elif name != "viverbench":
        assert "only trainers read" in redmark("import", "out", code=1).err
    redmark("import", secretive)
    assert records(workspace) == before


def test_an_endpoint_gets_the_pixels_alone(secretive, redmark, mock_server):
    server = mock_server(lambda body: completion('{"answer": true, "errors": []}'))
    redmark("verify", "--run", "r", "--verifier", "openai:qwen3-vl", "--concurrency", 1)
    parts = [part for body in server.requests for part in body["messages"][0]["content"] if "image_url" in part]
    sent = [base64.b64decode(part["image_url"]["url"].partition(",")[2]) for part in parts]
    assert len(sent) == 4
    assert not any(SECRET.encode() in data for data in sent)


def test_what_names_an_image_follows_it_into_another_workspace(secretive, workspace, redmark, tmp_path):
    original = items(workspace)["2"].image
    runs.open_run(workspace, "tuned", {"verifier": "tuned"}, [original])
    edit = {"id": "edit", "image": "1.JPEG", "prompt": "an edit", "meta": {"source_image": original}}
    (secretive / "items.jsonl").write_text(json.dumps(edit))
    load(workspace, secretive / "items.jsonl")
    redmark("export", "--format", "jsonl", "--out", "out")
    redmark("import", "out", "-w", "other")
    described = redmark("export", "--format", "jsonl", "--out", "again", "-w", "other", "--json").json["runs"]
    with Workspace(tmp_path / "other") as other:
        here = items(other)["2"].image
        assert items(other)["edit"].meta["source_image"] == here
    assert here in described["tuned"]["trained_on"]


def test_importing_the_source_mends_an_image_whichever_way_it_was_stored(secretive, workspace, redmark):
    for item in items(workspace).values():
        workspace.images.path(item.image).unlink()
    assert redmark("import", secretive, "--json").json["added"] == 0
    redmark("check")
