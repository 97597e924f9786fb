"""Deleting for good, under a kill and beside other people."""

import subprocess
import sys

import numpy as np
import pytest
from sqlalchemy import func, select

from redmark.models.errors import RedmarkError
from redmark.models.progress import Progress
from redmark.models.refine.trace import LoopSettings
from redmark.models.verdict import Verdict
from redmark.storage import deleting, editing, embeddings, integrity, loops, runs, tables
from redmark.storage.importing import importer
from redmark.studio.workflows import refining, workspaces
from tests.support import servers
from tests.support.data import Annotator, fill, items, load, noise, predicted, said, write_items

JUDGED = {"annotations": [said(True)], "predictions": [predicted(True, claims=[{"span": [0, 3], "holds": 0.9}])]}


def files(workspace):
    return {path.stem for folder in ("images", "thumbnails") for path in (workspace.folder / folder).glob("*/*")}


def delete(workspace, *ids):
    return deleting.delete_items(workspace, [items(workspace)[one].pk for one in ids], Progress())


def test_all_that_is_only_its_own_goes(any_workspace):
    workspace = any_workspace
    secret = {"image": "own.png", "references": ["shared.png", "ref.png"], "prompt": "xyzzy", "meta": {"k": "plugh"}}
    fill(workspace, [{}, secret | JUDGED | {"tags": ["t"]}])
    kept, item = items(workspace).values()
    editing.edit(workspace, item.pk, "xyzzy two", editing.Amendment())
    person = Annotator(workspace, "bob", depth=2)
    person.sync()
    person.sync(drafts={item.pk: {"answer": True, "stamp": None}})
    loop = loops.create_loop(workspace, "bob", refining.trace_for_item(item, LoopSettings()), item.pk)
    workspace.images.thumbnail(item.image)
    embeddings.save(workspace, {item.image: np.ones(4)})

    assert delete(workspace, "i1") == 1
    assert files(workspace) == {kept.image.partition(".")[0]}
    with workspace.read() as connection:
        for table in (table for table in tables.metadata.sorted_tables if "item_pk" in table.c):
            assert not connection.scalar(select(func.count()).where(table.c.item_pk == item.pk)), table.name
        assert connection.scalars(select(tables.images.c.name)).all() == [kept.image]
    assert not embeddings.read(workspace, [item.image])
    assert workspace.tallies() == {"open": 1, "done": 0, "archived": 0}
    on_disk = b"".join(path.read_bytes() for path in workspace.folder.glob("redmark.db*"))
    assert b"xyzzy" not in on_disk
    assert b"plugh" not in on_disk

    # Work that was under way finds it gone, and never lands on the next item.
    fill(workspace, [{"id": "next", "prompt": "next"}])
    assert items(workspace)["next"].pk > item.pk
    assert "deleted" in person.sync(saves=[{"id": "s", "item": item.pk, "answer": True}])["refused"]["s"]
    run = runs.open_run(workspace, "live", {"verifier": "v"})
    assert runs.save_predictions(workspace, run, {item.pk: Verdict(answer=True), kept.pk: Verdict(answer=True)}) == 1
    loop.trace.steps[0].image = workspace.images.add(noise())
    with pytest.raises(RedmarkError, match="deleted"):
        loops.save_loop(workspace, loop)
    deleting.sweep(workspace)
    assert not workspace.images.holds(loop.trace.steps[0].image)
    assert integrity.check(workspace, Progress()).ok


KILLED = """
import os, sys
from redmark.storage.image_store import ImageStore
from redmark.studio.cli import main

remove = ImageStore.remove
ImageStore.remove = lambda store, name: (remove(store, name), os._exit(9))
main(["delete", "--search", "import:1", "--yes", "-w", sys.argv[1]])
"""


def test_a_killed_deletion_is_finished_by_the_next_command(workspace):
    fill(workspace, [{"image": f"{name}.png"} for name in "abc"])
    fill(workspace, [{"id": "kept"}])
    killed = subprocess.run([sys.executable, "-c", KILLED, workspace.folder], env=servers.environment(), check=False)
    assert (killed.returncode, len(files(workspace))) == (9, 3)
    assert integrity.check(workspace, Progress()).ok
    workspaces.open_workspace(workspace.folder).close()
    assert (list(items(workspace)), len(files(workspace))) == (["kept"], 1)


def test_an_import_never_stores_an_item_whose_image_has_just_gone(workspace, tmp_path, monkeypatch):
    fill(workspace, [{}])
    source = write_items(tmp_path / "in", [{"id": "late", "prompt": "another"}])
    with monkeypatch.context() as patch:
        patch.setattr(importer, "_name_votes", lambda *_: delete(workspace, "i0"))  # after the image was found
        assert "import it again" in load(workspace, source).problems[0]
    assert load(workspace, source).added == 1
    assert integrity.check(workspace, Progress()).ok


def test_an_image_that_gains_a_user_during_the_search_for_users_stays(workspace, monkeypatch):
    fill(workspace, [{}])
    search = deleting.uses_of_images

    def with_an_import_meanwhile(connection, *limits):
        if not limits:
            fill(workspace, [{"id": "late", "prompt": "another"}])
        return search(connection, *limits)

    monkeypatch.setattr(deleting, "uses_of_images", with_an_import_meanwhile)
    delete(workspace, "i0")
    assert workspace.images.holds(items(workspace)["late"].image)
