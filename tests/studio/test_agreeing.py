"""The page, the commands, the exports and the trainer apply each rule alike."""

import json
from collections import Counter

import pyarrow.parquet
import pytest

from redmark.models.progress import Progress
from redmark.models.refine.trace import LoopSettings
from redmark.models.training.rows import rl_mix
from redmark.models.verdict import DEFAULT_LABELS
from redmark.models.verifiers.options import VerifierOptions
from redmark.models.vlm.checkpoints import Checkpoint
from redmark.storage import runs
from redmark.storage.annotating import review
from redmark.studio.workflows import bulk_refining, training
from tests.support.data import Annotator, box, fill, noise, predicted, read_lines, said
from tests.support.scripted import PASSES, ScriptedGenerator, ScriptedHost, ScriptedVerifier, completion, fails

LABELS = {"watermark": "delete", "extra": "add"}
SERVED = ["--verifier", "openai:qwen3-vl"]
PASS = completion('{"answer": true, "errors": []}')


def request_text(body):
    return body["messages"][0]["content"][-1]["text"]


@pytest.mark.parametrize(
    ("label", "action"), [("watermark", "delete"), ("extra", "add"), ("missing", "add"), ("odd", "modify")]
)
def test_a_label_implies_one_action_everywhere(workspace, redmark, tmp_path, label, action):
    workspace.configure(labels=LABELS)
    marked = box(10, 10, 90, 90, label=label)
    fill(workspace, [{"annotations": [said(False, marked)], "predictions": [predicted(False, marked)]}])
    for name in ("sft", "hub", "coco"):
        redmark("export", "--format", name, "--out", name)
    generator = ScriptedGenerator()
    host = ScriptedHost(ScriptedVerifier(fails(10, 10, 90, 90, label=label), PASSES), generator)
    bulk_refining.refine_workspace(workspace, host, tmp_path / "out", LoopSettings(), Progress())

    [lesson] = read_lines(tmp_path / "sft" / "train.jsonl")
    [example] = training._examples(workspace, 0)
    workspace.configure(overlap=2)  # so that bob is given the item too
    found = {
        "desk": Annotator(workspace, "bob").card["prediction"]["boxes"][0]["action"],
        "review": review.case(workspace, 1).revisions[0].boxes[0].action,
        "sft": json.loads(lesson["completion"][0]["content"][0]["text"])["errors"][0]["action"],
        "hub": pyarrow.parquet.read_table(tmp_path / "hub/data/train.parquet").to_pylist()[0]["boxes"][0]["action"],
        "coco": json.loads((tmp_path / "coco" / "train.json").read_text())["annotations"][0]["action"],
        "trainer": example.truth.boxes[0].action,
        "generator": generator.jobs[0].errors[0].action,
    }
    assert found == dict.fromkeys(found, action)


@pytest.mark.parametrize(
    "arguments",
    [
        ["verify", "--run", "r", *SERVED],
        ["refine", "--out", "out", *SERVED],
        ["refine", "--out", "out", *SERVED, "--referee", "openai:gemini"],
        ["refine", "cup.png", "--prompt", "a cup", "--out", "out", *SERVED],
    ],
)
def test_every_request_names_the_workspaces_labels(workspace, redmark, mock_server, tmp_path, arguments):
    workspace.configure(labels=LABELS)
    fill(workspace, [{"predictions": [predicted(False)]}])
    noise().save(tmp_path / "cup.png")
    server = mock_server(lambda body: PASS)
    redmark(*arguments)
    assert len(server.requests) == 1 + ("--referee" in arguments)
    assert all("Labels: watermark, extra." in request_text(body) for body in server.requests)


def test_the_m1_export_has_the_trainers_rows(workspace, redmark, tmp_path):
    fill(workspace, [{"annotations": [said(True)]}] * 6 + [{"annotations": [said(False, box(9, 9, 90, 90))]}] * 2)
    assert redmark("export", "--format", "m1", "--out", "m1", "--json").json["repeated_for_balance"] == 4
    exported = pyarrow.parquet.read_table(tmp_path / "m1" / "train.parquet", columns=["task", "id"]).to_pylist()
    trained = rl_mix(training._examples(workspace, 0))
    assert [(row["task"].lower(), row["id"]) for row in exported] == [
        (task, f"i{one.item_pk - 1}") for task, one in trained
    ]
    assert Counter(row["task"] for row in exported) == {"Judge": 12, "Grounding": 6}


def test_an_option_given_at_its_default_wins_over_the_checkpoints():
    checkpoint = Checkpoint("tuned", "qwen3_vl", card={"max_pixels": 4096, "thinking": True, "labels": ["smudge"]})
    left_open = VerifierOptions().with_labels(DEFAULT_LABELS).dialect_for(checkpoint)
    assert (left_open.max_pixels, left_open.thinking, left_open.labels) == (4096, True, ["smudge"])
    given = VerifierOptions(max_pixels=1048576, thinking=False).with_labels(LABELS).dialect_for(checkpoint)
    assert (given.max_pixels, given.thinking, given.labels) == (1048576, False, ["watermark", "extra"])


def test_an_option_given_at_its_default_is_not_replaced_by_the_runs(workspace, redmark, mock_server):
    fill(workspace, [{}])
    mock_server(lambda body: PASS)
    redmark("verify", "--run", "r", *SERVED, "--max-pixels", 4096)
    assert "another max_pixels" in redmark("verify", "--run", "r", "--max-pixels", 1048576, code=1).err
    assert redmark("verify", "--run", "r", "--json").json["predicted"] == 0


@pytest.mark.parametrize("command", [["verify"], ["refine"], ["serve"], ["rover", "run"]])
def test_commands_that_verify_take_every_option(redmark, command):
    usage = redmark(*command, "--help").out
    for name in set(VerifierOptions.model_fields) - {"labels"}:
        assert f"--{name.replace('_', '-')} " in usage


def test_run_numbering():
    ours = {"verifier": "a", "max_pixels": 9}
    existing = [
        runs.Run(1, "r", {"verifier": "b"}, archived=False),
        runs.Run(2, "r-2", {}, archived=False),
        runs.Run(3, "r-3", {"verifier": "a"}, archived=True),  # from before max_pixels was recorded
    ]
    assert runs.name_for("r", ours, existing, reuse_archived=True) == "r-3"
    assert runs.name_for("r", ours, existing, reuse_archived=False) == "r-4"
    assert runs.name_for("r", {}, existing, reuse_archived=True) == "r"
    assert runs.name_for("new", ours, existing, reuse_archived=False) == "new"
