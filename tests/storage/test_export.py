import csv
import json
import tempfile
from functools import partial
from pathlib import Path

import datasets
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO

from redmark.models.pictures import Picture
from redmark.models.progress import Progress
from redmark.models.verifiers import load_verifier
from redmark.models.verifiers.base import Query
from redmark.models.verifiers.replies import parse_reply
from redmark.models.vlm.conventions import CONVENTIONS
from redmark.storage import runs
from redmark.storage.exporting.exporter import FORMATS
from redmark.storage.workspace import Workspace
from redmark.studio.workflows import exporting
from tests.support import tiny_vlms
from tests.support.data import Annotator, box, fill, items, load, noise, predicted, read_lines, records, said
from tests.support.scripted import completion

ERROR = box(500, 250, 1000, 500, note="a <image> spoon", fix="=1+1", action="delete")
MIXED = [
    {"annotations": [said(True)], "predictions": [predicted(True, p_false=0.1)], "meta": {"task": "t"}},
    {
        "annotations": [said(False, ERROR, explanation="It has a spoon.", source="model")],
        "image": "b.png",
        "references": ["shared.png"],
    },
    {"annotations": [said(False)], "prompt": "=cmd|' /c calc'!A1"},
    {"annotations": [said(None, kind="skip")]},
    {"annotations": [said(True), said(False, annotator="bob")]},
    {},
]


@pytest.fixture
def mixed(workspace):
    fill(workspace, MIXED, (2000, 1000))
    return workspace


def reply_of(row):
    return row["completion"][0]["content"][0]["text"]


def tree(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_only_items_with_a_truth_become_rows(mixed, redmark, tmp_path):
    redmark("export", "--format", "sft", "--out", "sft", "--thinking")
    rows = read_lines(tmp_path / "sft" / "train.jsonl")
    assert [(row["id"], row["source"], len(row["images"])) for row in rows] == [
        ("i0", "person", 1),
        ("i1", "model", 2),
        ("i2", "person", 1),
    ]
    assert [reply_of(rows[i]) for i in (0, 2)] == ['{"answer": true, "errors": []}', '{"answer": false}']
    assert reply_of(rows[1]).startswith(
        '<thinking>It has a spoon.</thinking>{"answer": false, "errors": [{"bbox": [250, 250, 500, 500]'
    )
    requests = [row["prompt"][0]["content"][-1]["text"] for row in rows]
    assert [("<thinking>" in text, "errors" in text) for text in requests] == [
        (False, True),
        (True, True),
        (False, False),
    ]


def test_a_flipped_verdict_does_not_inherit_the_verifiers_explanation(workspace, redmark, tmp_path):
    fill(workspace, [{"predictions": [predicted(False, box(1, 1, 50, 50), explanation="the verifier's words")]}])
    Annotator(workspace, "ann").answer(True, shown_run="base")
    redmark("export", "--format", "sft", "--out", "sft", "--thinking")
    assert "verifier's words" not in (tmp_path / "sft" / "train.jsonl").read_text()


@pytest.mark.parametrize("model", ["Qwen/Qwen3-VL-8B-Instruct", "Qwen/Qwen2.5-VL-7B-Instruct", "openai:gemini-2.5-pro"])
def test_the_request_is_the_verifiers_and_the_boxes_read_back(mixed, redmark, mock_server, tmp_path, model):
    manifest = redmark("export", "--format", "sft", "--out", "sft", "--model", model, "--json").json
    row = read_lines(tmp_path / "sft" / "train.jsonl")[1]
    seen = Image.open(tmp_path / "sft" / row["images"][-1]).size
    verdict = parse_reply(
        reply_of(row), partial(CONVENTIONS[manifest["convention"]].decode, size=(2000, 1000), seen=seen)
    )
    assert verdict.bboxes[0] == pytest.approx(ERROR["bbox"], abs=2)

    server, picture = mock_server(lambda body: completion(reply_of(row))), Picture.of(noise((2000, 1000)))
    [live] = load_verifier(f"openai:{model}").verify([Query(picture, "prompt 1", references=(picture,))])
    assert server.requests[0]["messages"][0]["content"][-1] == row["prompt"][0]["content"][-1]
    assert live.bboxes == verdict.bboxes


def test_an_unknown_model_needs_a_convention(mixed, redmark):
    assert "--convention" in redmark("export", "--format", "sft", "--out", "x", "--model", "openai:gpt-4.1", code=1).err
    redmark("export", "--format", "sft", "--out", "x", "--model", "openai:gpt-4.1", "--convention", "pixels")


words = st.text(st.characters(codec="utf-8"), max_size=8)
regions = st.builds(
    lambda x, note, label: box(x, 1.5, x + 10.25, 30, note=note, label=label), st.integers(0, 40), words, words
)
verdicts = st.tuples(st.just(True)) | st.lists(regions, max_size=2).map(lambda boxes: (False, *boxes))
revisions = st.builds(
    lambda v, who, why: said(*v, annotator=who, explanation=why), verdicts, st.sampled_from("ab"), words
)
others = st.sampled_from(
    [said(None, kind="skip", comment="?"), said(False, kind="review"), said(None, kind="returned", reviewer="r")]
)
guesses = st.builds(
    lambda v, run, raw: predicted(*v, run=run, raw=raw, p_false=1 / 3), verdicts, st.sampled_from("xy"), words
)
rows = st.fixed_dictionaries(
    {
        "annotations": st.lists(revisions | others, max_size=4),
        "predictions": st.lists(guesses, max_size=2, unique_by=lambda p: p["run"]),
    },
    optional={
        "question": words,
        "meta": st.dictionaries(words, words | st.lists(st.integers(-9, 9)), max_size=2),
        "archived": st.booleans(),
    },
)


@settings(max_examples=25)
@given(st.lists(rows, min_size=1, max_size=3))
def test_jsonl_is_a_lossless_round_trip(rows):
    with (
        tempfile.TemporaryDirectory() as folder,
        Workspace(Path(folder, "a")) as first,
        Workspace(Path(folder, "b")) as second,
    ):
        fill(first, rows, (64, 48))
        exporting.export(first, "jsonl", Path(folder, "one"), Progress())
        assert not load(second, Path(folder, "one")).problems
        exporting.export(second, "jsonl", Path(folder, "two"), Progress())
        assert tree(Path(folder, "one")) == tree(Path(folder, "two"))
        assert records(first) == records(second)
        assert items(first)["i0"].stored_truth == items(second)["i0"].stored_truth
        again = load(first, Path(folder, "one", "items.jsonl"))
        assert (again.added, again.annotations, again.predictions) == (0, 0, 0)


@pytest.mark.parametrize("name", FORMATS)
def test_every_export_is_reproducible(mixed, redmark, tmp_path, name):
    for out in ("one", "two", "two"):
        redmark("export", "--format", name, "--out", out, "--run", "base")
    assert tree(tmp_path / "one") == tree(tmp_path / "two")
    assert not any(str(tmp_path).encode() in data for data in tree(tmp_path / "one").values())


def test_an_export_replaces_only_an_export_and_a_failed_one_changes_nothing(mixed, redmark, tmp_path):
    redmark("export", "--format", "sft", "--out", "out")
    before = tree(tmp_path / "out")
    mixed.images.path(items(mixed)["i1"].image).unlink()
    assert "redmark check" in redmark("export", "--format", "sft", "--out", "out", code=1).err
    assert tree(tmp_path / "out") == before
    assert not list(tmp_path.glob(".*.part"))
    (tmp_path / "out" / "thesis.tex").write_text("mine")
    assert "did not write" in redmark("export", "--format", "csv", "--out", "out", code=1).err


def test_the_split_keeps_a_picture_with_its_edits_and_is_stable(workspace, redmark, tmp_path):
    def sides():
        redmark("export", "--format", "sft", "--out", "out", "--val", "0.4")
        return {row["id"]: side for side in ("train", "val") for row in read_lines(tmp_path / "out" / f"{side}.jsonl")}

    done = {"annotations": [said(True)]}
    fill(
        workspace,
        [done | {"id": f"{kind}{i}", "image": f"{i}.png", "prompt": kind} for i in range(20) for kind in "ab"],
        (32, 24),
    )
    before = sides()
    fill(
        workspace,
        [
            done | {"id": f"c{i}", "image": f"edit{i}.png", "meta": {"source_image": items(workspace)[f"a{i}"].image}}
            for i in range(20)
        ],
        (32, 25),
    )
    after = sides()
    assert before.items() <= after.items()
    assert all(after[f"a{i}"] == after[f"b{i}"] == after[f"c{i}"] for i in range(20))


@pytest.mark.slow
def test_datasets_reads_m1_and_the_hub_folder(mixed, redmark, tmp_path):
    redmark("export", "--format", "m1", "--out", "m1")
    rows = datasets.load_dataset("parquet", data_files="m1/train.parquet", cache_dir="cache")["train"]
    assert [(row["id"], row["task"], row["answer"]["bool"], row["answer"]["bbox"]) for row in rows] == [
        ("i0", "Judge", True, None),
        ("i1", "Judge", False, [250, 250, 500, 500]),
        ("i2", "Judge", False, None),
        ("i0", "Judge", True, None),
        ("i1", "Grounding", False, [250, 250, 500, 500]),
    ]
    assert all(row["problem"].count("<image>") == len(row["images"]) and "<thinking>" in row["problem"] for row in rows)
    assert rows[0]["images"][0].size == (2000, 1000)

    redmark("export", "--format", "hub", "--out", "hub")
    row = datasets.load_dataset(str(tmp_path / "hub"), cache_dir="cache")["train"][1]
    assert (row["image"].size, len(row["references"]), row["boxes"][0]["bbox"]) == ((2000, 1000), 1, ERROR["bbox"])


@pytest.mark.slow
def test_trl_takes_a_step_on_sft(mixed, redmark, tmp_path, monkeypatch):
    from trl import SFTConfig, SFTTrainer

    redmark("export", "--format", "sft", "--out", "sft")
    model = tiny_vlms.save("qwen3_vl", tmp_path / "model", max_pixels=128 * 128)
    monkeypatch.chdir(tmp_path / "sft")
    data = datasets.load_dataset("json", data_files="train.jsonl", cache_dir="../cache")["train"].cast_column(
        "images", datasets.List(datasets.Image())
    )
    config = SFTConfig(
        "../trained",
        max_steps=1,
        per_device_train_batch_size=3,
        max_length=None,
        use_cpu=True,
        bf16=False,
        report_to=[],
        save_strategy="no",
    )
    assert 0 < SFTTrainer(model, config, train_dataset=data).train().training_loss < 100


def test_llama_factory_and_ms_swift_have_their_placeholders(mixed, redmark, tmp_path):
    for name in ("llama-factory", "ms-swift"):
        redmark("export", "--format", name, "--out", name)
        rows = read_lines(tmp_path / name / "train.jsonl")
        assert (
            [json.dumps(row["messages"]).count("<image>") for row in rows]
            == [len(row["images"]) for row in rows]
            == [1, 2, 1]
        )
    assert '"bbox": <bbox>, "label": "<ref-object>"' in rows[1]["messages"][1]["content"]
    assert rows[1]["objects"] == {"ref": ["extra"], "bbox": [ERROR["bbox"]], "image_id": [1]}
    assert (
        json.loads((tmp_path / "llama-factory" / "dataset_info.json").read_text())["redmark_train"]["formatting"]
        == "sharegpt"
    )


@pytest.mark.parametrize(("name", "file"), [("coco", "train.json"), ("label-studio", "tasks.json")])
def test_coco_and_label_studio_come_back_with_the_same_truths(mixed, redmark, tmp_path, name, file):
    redmark("export", "--format", name, "--out", "out")
    redmark("import", f"out/{file}", "-w", "back")
    with Workspace(tmp_path / "back") as back:
        truths = [
            {
                key: (item.stored_truth["answer"], item.stored_truth.get("boxes"), item.image, item.references)
                for key, item in items(ws).items()
                if item.truth
            }
            for ws in (mixed, back)
        ]
    if name == "coco":
        del truths[0]["i2"]  # its error has no box
    assert truths[0] == truths[1]
    if name == "coco":
        coco = COCO("out/train.json")
        [found] = coco.loadAnns(coco.getAnnIds())
        assert (found["bbox"], coco.cats[found["category_id"]]["name"]) == ([500, 250, 500, 250], "extra")


def test_csv_cells_are_never_formulas(mixed, redmark, tmp_path):
    redmark("export", "--format", "csv", "--out", "out")
    rows = list(csv.DictReader((tmp_path / "out" / "summary.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert len(rows) == 6
    assert rows[2]["prompt"].startswith("'=cmd")
    assert rows[0]["base p_false"] == "0.1"


@pytest.mark.parametrize("name", ["coco", "label-studio", "jsonl"])
def test_importing_an_old_export_undoes_no_correction(workspace, redmark, name):
    fill(workspace, [{"predictions": [predicted(False, box(1, 1, 50, 50))]}])
    ann = Annotator(workspace, "ann")
    pk = ann.answer(False, box(1, 1, 50, 50), shown_run="base", seconds=2)
    redmark("export", "--format", name, "--out", "old")
    ann.sync(saves=[{"id": "later", "item": pk, "answer": True}])
    assert redmark("import", "old", "--json").json["annotations"] == 0
    assert items(workspace)["i0"].stored_truth["answer"] is True


def test_another_verifiers_run_of_the_same_name_is_kept_apart(workspace, redmark, tmp_path):
    with Workspace(tmp_path / "theirs") as theirs:
        for one, model in ((workspace, "A"), (theirs, "B")):
            runs.open_run(one, "base", {"verifier": model})
            fill(one, [{"id": model, "prompt": model, "predictions": [predicted(True)]}])
    redmark("export", "--format", "jsonl", "--out", "out", "-w", "theirs")
    assert 'the imported one is "base-2"' in redmark("import", "out").err
    redmark("import", "out")
    assert workspace.status().runs == {"base": 1, "base-2": 1}
