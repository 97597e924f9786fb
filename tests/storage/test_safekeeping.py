"""No command loses work, or calls a loss a success."""

import json
import subprocess
import sys
import tempfile
import threading

import pytest

from redmark.models import images
from redmark.models.errors import RedmarkError
from redmark.models.progress import Progress
from redmark.storage import backups, standing
from redmark.storage.scratch import Scratch
from redmark.storage.workspace import Workspace
from redmark.studio.workflows import exporting, training
from tests.support import servers
from tests.support.data import box, fill, items, noise, predicted, read_lines, records, said

PASSED = {"annotations": [said(True)]}


@pytest.mark.parametrize(
    "command", ["backup saved", "check", "status", "export --format csv --out o", "evaluate --run r", "user list"]
)
def test_a_mistyped_workspace_is_refused_and_not_made(redmark, tmp_path, command):
    assert "There is no workspace" in redmark(*command.split(), "-w", "wrokspace", code=1).err
    assert not list(tmp_path.iterdir())


def test_a_folder_and_its_database_know_each_other(postgres_url, postgres_server, workspace, tmp_path):
    with Workspace(tmp_path / "team", postgres_url.replace("@", ":hunter2@")) as team:
        fill(team, [{}])
        backups.back_up(team, tmp_path / "saved", Progress())
    assert "hunter2" not in (tmp_path / "team" / "database.json").read_text()
    fill(workspace, [{}])
    mismatches = [
        ("team", None, "belongs with the database postgresql://"),
        ("team", postgres_server, "belongs with the database"),
        ("other", postgres_url, "another folder"),
        ("saved", postgres_url, "a database of its own"),
        ("workspace", postgres_server, "a database of its own"),
    ]
    for folder, url, cause in mismatches:
        with pytest.raises(RedmarkError, match=cause):
            Workspace(tmp_path / folder, url)
    assert not (tmp_path / "other").exists()
    assert not (tmp_path / "team" / "redmark.db").exists()

    (tmp_path / "team").rename(tmp_path / "moved")
    (tmp_path / "moved" / "database.json").unlink()  # as release 0.1.0 left it
    with pytest.raises(RedmarkError, match="belongs with another database"):
        Workspace(tmp_path / "moved")
    for folder, url in (("moved", postgres_url), ("saved", None)):
        with Workspace(tmp_path / folder, url) as opened:
            assert opened.status().items == 1


def spoil(folder, workspace):
    """Deletes i0's image and flips a bit of i1's."""
    gone, damaged = (next(folder.rglob(items(workspace)[key].image)) for key in ("i0", "i1"))
    gone.unlink()
    data = bytearray(damaged.read_bytes())
    data[len(data) // 2] ^= 1
    damaged.write_bytes(data)


@pytest.mark.parametrize(
    "command",
    ["backup again", "restore saved -w new", *(f"export --format {name} --out o" for name in ("jsonl", "hub", "m1"))],
)
def test_bad_images_are_named_with_a_failing_exit(workspace, redmark, tmp_path, command):
    fill(workspace, [PASSED | {"image": f"{name}.png"} for name in "abc"])
    redmark("backup", "saved")
    spoil(tmp_path / "saved" if "restore" in command else workspace.folder, workspace)
    said_there = redmark(*command.split(), code=1).err
    assert '"i0" is missing' in said_there
    assert '"i1" is damaged' in said_there
    assert '"i2"' not in said_there


def test_trained_models_are_backed_up_or_named(workspace, redmark, tmp_path):
    fill(workspace, [{}])
    (workspace.folder / "checkpoints" / "tuned").mkdir(parents=True)
    (workspace.folder / "checkpoints" / "tuned" / "adapter.bin").write_text("weights")
    assert "left out: tuned" in redmark("backup", "small", "--no-models").out
    redmark("backup", "saved")
    redmark("restore", exporting.zipped(tmp_path / "saved", Progress()), "-w", "new")
    assert (tmp_path / "new" / "checkpoints" / "tuned" / "adapter.bin").read_text() == "weights"


def same_size_edit(out):
    path = out / "items.jsonl"
    path.write_text(path.read_text().replace("prompt 0", "prompt X"))


@pytest.mark.parametrize(
    "touch",
    [same_size_edit, lambda out: (out / "images" / "notes.txt").write_text("mine"), lambda out: (out / "x").mkdir()],
)
def test_only_an_untouched_export_of_the_same_format_is_replaced(workspace, redmark, tmp_path, touch):
    fill(workspace, [PASSED])
    redmark("export", "--format", "jsonl", "--out", "out")
    assert "holds a jsonl export" in redmark("export", "--format", "csv", "--out", "out", code=1).err
    (tmp_path / "out" / "images" / ".DS_Store").write_text("")
    redmark("export", "--format", "jsonl", "--out", "out")
    touch(tmp_path / "out")
    assert "choose a new" in redmark("export", "--format", "jsonl", "--out", "out", code=1).err


def test_labels_and_guidelines_travel_with_jsonl(workspace, redmark, tmp_path):
    labels = {"watermark": "delete", "extra": "modify"}
    workspace.configure(labels=labels, guidelines="Box tightly.")
    fill(workspace, [PASSED])
    redmark("export", "--format", "jsonl", "--out", "out")
    redmark("import", "out", "-w", "fresh")
    with Workspace(tmp_path / "fresh") as fresh, Workspace(tmp_path / "busy") as busy:
        assert (fresh.settings().labels, fresh.settings().guidelines) == (labels, "Box tightly.")
        fill(busy, [{"id": "own", "prompt": "its own"}])
        before = busy.settings().labels
        redmark("import", "out", "-w", "busy")
        assert busy.settings().labels == before | {"watermark": "delete"}


@pytest.mark.parametrize("name", ["csv", "hub"])
def test_a_summary_imported_again_changes_nothing(workspace, redmark, tmp_path, name):
    rows = [
        {"prompt": "-5 degrees", "id": "=1", "tags": ["a, b", "@c"], "meta": {"seed": 7}, **PASSED},
        {"prompt": "'=quoted\r\nline", "references": ["r.png"], "annotations": [said(False, box(1, 1, 9, 9))]},
        {"question": "+1?", "prompt": "", "predictions": [predicted(False, box(1, 1, 9, 9), p_false=0.9)], **PASSED},
    ]
    fill(workspace, rows)
    before = records(workspace)
    redmark("export", "--format", name, "--out", "out")
    redmark("import", "out")
    assert records(workspace) == before
    redmark("import", "out", "-w", "fresh")
    with Workspace(tmp_path / "fresh") as fresh:
        ours, theirs = (
            [(item.identity, item.meta, item.truth.answer) for item in items(one).values()]
            for one in (workspace, fresh)
        )
    assert theirs == ours


def test_an_interrupted_change_of_overlap_is_finished_on_the_next_open(any_workspace, monkeypatch):
    fill(any_workspace, [PASSED] * 3)
    url = any_workspace.database.engine.url.render_as_string(hide_password=False)
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr(standing, "refresh_all", lambda *_: 1 / 0)
        any_workspace.configure(overlap=2)
    assert any_workspace.tallies()["open"] == 0
    with Workspace(any_workspace.folder, url) as reopened:
        assert reopened.tallies()["open"] == 3


def test_a_killed_commands_folders_are_cleared_and_a_live_ones_are_not(workspace, redmark, tmp_path, monkeypatch):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    script = (
        "import os, pathlib; from redmark.storage.scratch import Scratch\n"
        "kept = Scratch(), Scratch(beside=pathlib.Path('out').resolve()); os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", script], env=servers.environment(TMPDIR=str(temporary)), check=False)
    assert len(list(tmp_path.rglob("*.part"))) == 2
    fill(workspace, [PASSED])
    redmark("export", "--format", "csv", "--out", "out")
    assert not list(tmp_path.rglob("*.part"))
    with Scratch() as live:
        redmark("status")
        assert live.is_dir()


def test_answers_short_of_the_overlap_are_no_training_data(any_workspace, tmp_path):
    any_workspace.configure(overlap=3)
    skips = [said(None, kind="skip", annotator=name) for name in "bc"]
    answers = [
        [said(True)],
        [said(True), *skips],
        [said(True, annotator=name) for name in "abc"],
        [said(True, kind="review")],
        [said(False, source="script")],
    ]
    fill(any_workspace, [{"annotations": one} for one in answers])
    manifest = exporting.export(any_workspace, "sft", tmp_path / "sft", Progress())
    assert [row["id"] for row in read_lines(tmp_path / "sft" / "train.jsonl")] == ["i2", "i3", "i4"]
    assert "Left out 2 items" in exporting.describe_export(manifest)
    assert [example.item_pk for example in training._examples(any_workspace, 0)] == [3, 4, 5]
    manifest = exporting.export(any_workspace, "coco", tmp_path / "coco", Progress())
    assert manifest.left_out == {"awaiting_answers": 2, "unlocated": 1}
    assert len(json.loads((tmp_path / "coco" / "train.json").read_text())["images"]) == 2


@pytest.mark.parametrize("reference", [lambda n: "style.png", lambda n: "0.png", lambda n: f"{max(n - 1, 0)}.png"])
def test_shared_references_leave_a_real_split(workspace, tmp_path, reference):
    fill(workspace, [PASSED | {"image": f"{n}.png", "references": [reference(n)]} for n in range(400)], (8, 6))
    manifest = exporting.export(workspace, "sft", tmp_path / "out", Progress(), val_share=0.4)
    assert 0.15 < manifest.items["val"] / 400 < 0.65


def test_large_pictures_are_decoded_in_turn(monkeypatch):
    data = images.png_bytes(noise())
    monkeypatch.setattr(images, "MAX_PIXELS", 2 * 64 * 48)
    is_open = threading.Event()

    def open_another():
        with images.opened(data, "third"):
            is_open.set()

    with images.opened(data, "first"), images.opened(data, "second"):
        threading.Thread(target=open_another).start()
        assert not is_open.wait(0.2)
    assert is_open.wait(30)
