import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from redmark.assets import ASSETS
from redmark.models.errors import Stopped
from redmark.models.progress import Progress
from redmark.models.refine.trace import LoopSettings
from redmark.studio.runtime import model_host
from redmark.studio.workflows import bulk_refining
from tests.support import servers
from tests.support.data import box, fill, noise, predicted, read_lines, said
from tests.support.scripted import PASSES, ScriptedGenerator, ScriptedHost, ScriptedVerifier, fails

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
    assert "cannot add" in redmark(*start, "add", code=1).err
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


def test_bulk_refining_resumes_and_a_referee_finds_the_harm(workspace, tmp_path):
    fill(workspace, [{"predictions": [predicted(answer)]} for answer in (False, False, False, True)])
    first = {}

    def is_first(query):
        return first.setdefault(query.prompt, query.picture.key) == query.picture.key

    guide = ScriptedVerifier(
        lambda query, _: fails(50, 50, 150, 150) if is_first(query) or query.prompt == "prompt 2" else PASSES
    )
    referee = ScriptedVerifier(lambda query, _: PASSES if is_first(query) == (query.prompt == "prompt 1") else fails())
    progress = Progress()
    generator = ScriptedGenerator(
        lambda job, _: setattr(progress, "stopping", len(generator.jobs) == 1) or noise(job.crop.size, job.seed)
    )
    arguments = (workspace, ScriptedHost(guide, generator, referee=referee), tmp_path / "out", LoopSettings(rounds=2))
    with pytest.raises(Stopped):
        bulk_refining.refine_workspace(*arguments, progress, referee="referee")
    report = bulk_refining.refine_workspace(*arguments, Progress(), referee="referee")
    assert len(generator.jobs) == 4 + 1  # only the stage that the stop cut short is done again
    report = report.model_dump()
    assert report.items() >= {"n": 3, "fixed": 1, "harmed": 1, "unchanged": 1, "rounds": 4, "rounds_wasted": 2}.items()
    assert report["by_label"]["extra"]["n"] == 3
    assert report["pass_rate_by_round"] == pytest.approx([1 / 3] * 3)
    assert len(list((tmp_path / "out").glob("*/final.png"))) == 3
    assert "<polyline" in (tmp_path / "out" / "pass_rate.svg").read_text()
