import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from redmark.assets import ASSETS
from redmark.studio.runtime import model_host
from tests.support import servers
from tests.support.data import box, read_lines, said

COFFEE = ASSETS / "examples" / "coffee.jpg"


@pytest.fixture
def real_models(monkeypatch, cpu_models):
    monkeypatch.setattr(model_host, "ModelHost", lambda *_: cpu_models)


def test_import_verify_evaluate_and_export_with_real_models(redmark, real_models, tmp_path):
    truths = {"a cup and a spoon": said(True), "a cup but no spoon": said(False, box(325, 65, 425, 328))}
    rows = [{"image": str(COFFEE), "prompt": prompt, "annotations": [truth]} for prompt, truth in truths.items()]
    (tmp_path / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    redmark("import", "items.jsonl")
    redmark("verify", "--run", "base")
    assert (
        redmark("evaluate", "--run", "base", "--json").json.items()
        >= {"n": 2, "accuracy": 1, "localisation": 1}.items()
    )
    redmark("export", "--format", "sft", "--out", "sft")
    assert len(read_lines(tmp_path / "sft" / "train.jsonl")) == 2


def test_refine_with_a_box_and_real_models(redmark, real_models, tmp_path):
    start = [
        "refine",
        COFFEE,
        "--prompt",
        "a cup, with no spoon",
        "--out",
        "out",
        "--box",
        "325,65,425,328",
        "--action",
    ]
    assert "cannot add" in redmark(*start, "add", "--fix", "a dog", code=1).err
    trace = redmark(*start, "delete", "--json").json
    assert trace == json.loads((tmp_path / "out" / "trace.json").read_text())
    assert trace["passed"]
    assert len(trace["steps"]) == 2
    changed = (np.asarray(Image.open(tmp_path / "out" / "final.png")) != np.asarray(Image.open(COFFEE))).any(-1)
    assert trace["steps"][1]["edits"][0]["region"] == [312, 52, 438, 341]
    assert changed[52:341, 312:438].sum() == changed.sum() > 0
    assert Image.open(tmp_path / "out" / "steps.gif").n_frames == 2
    assert not (tmp_path / "workspace").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["import", "nothing.jsonl"], "no file or folder"),
        (["import", "notes.pdf"], "not an image, a zip or a table"),
        (["refine", "notes.pdf", "--prompt", "x", "--out", "o"], "notes.pdf is not an image"),
        (["refine", COFFEE, "--out", "o"], "Give the prompt"),
        (["refine", COFFEE, "--prompt", "x", "--out", "o", "--box", "9,9,1,1"], "x1 < x2"),
        (["refine", "--out", "o"], "No item fails"),
        (["export", "--format", "sft", "--out", "o"], "workspace is empty"),
        (["export", "--format", "sft", "--out", "o", "--val", "10"], "below 1"),
        (["verify", "--run", "r"], "no items"),
        (["import", COFFEE, "-w", "notes.pdf"], "cannot be a workspace"),
    ],
)
def test_bad_input_gets_one_sentence(workspace, redmark, tmp_path, arguments, cause):
    (tmp_path / "notes.pdf").write_text("%PDF")
    result = redmark(*arguments, "--json", code=1)
    assert cause in result.err
    assert result.err.count("\n") == 1
    assert result.json == {"error": result.err.strip()}


def test_status_loads_no_heavy_library(workspace):
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from redmark.studio.cli import main; main()"
    )
    run = subprocess.run(
        [sys.executable, "-c", script, "status", "-w", workspace.folder],
        env=servers.environment(),
        capture_output=True,
        text=True,
        check=True,
    )
    assert "sqlalchemy" in run.stdout.split()
    assert not {"torch", "gradio", "transformers", "alembic", "numpy"} & set(run.stdout.split())
