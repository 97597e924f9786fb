"""Nothing is lost: migrations, kills, a full disk, backups and archives."""

import resource
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from redmark.models.progress import Progress
from redmark.storage import accounts, backups, integrity, tables
from redmark.storage.database import DATABASE_FILE, Database, file_url
from redmark.storage.workspace import Workspace
from redmark.studio.workflows import exporting
from tests.support import servers
from tests.support.data import Annotator, box, fill, items, load, predicted, records, said, write_items


def is_not_the_text_index(name, *_):
    """SQLAlchemy cannot describe it. Searching an upgraded workspace tests it."""
    return not (name or "").startswith("words_index")


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_the_migrations_give_the_schema(request, tmp_path, kind):
    database = Database(file_url(tmp_path) if kind == "sqlite" else request.getfixturevalue("postgres_url"))
    database.upgrade()
    with closing(database), database.read() as connection:
        context = MigrationContext.configure(
            connection, opts={"compare_type": False, "include_name": is_not_the_text_index}
        )
        assert context.get_current_revision() == tables.REVISION
        assert compare_metadata(context, tables.metadata) == []


def test_a_newer_or_damaged_workspace_is_refused_untouched(workspace, redmark):
    workspace.close()
    with closing(sqlite3.connect(path := workspace.folder / DATABASE_FILE)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    before = path.read_bytes()
    assert "newer release" in redmark("status", code=1).err
    assert path.read_bytes() == before
    path.write_bytes(b"junk" * 1000)
    assert "not a database" in redmark("status", code=1).err
    assert path.read_bytes() == b"junk" * 1000


def test_a_kill_in_the_middle_of_a_migration_leaves_a_workspace_that_opens(tmp_path):
    script = (
        "import os, pathlib, sys; from sqlalchemy import Engine, event\n"
        "from redmark.storage.workspace import Workspace\n"
        "event.listen(Engine, 'after_cursor_execute', lambda c, k, sql, *_: 'TABLE scores' "
        "in sql and os.kill(os.getpid(), 9))\n"
        "Workspace(pathlib.Path(sys.argv[1]))"
    )
    assert (
        subprocess.run(
            [sys.executable, "-c", script, tmp_path / "ws"], env=servers.environment(), check=False
        ).returncode
        == -9
    )
    with Workspace(tmp_path / "ws") as workspace:
        assert fill(workspace, [{}]).added == 1


@pytest.mark.parametrize("fault", ["kill", "full disk"])
@pytest.mark.slow
def test_an_interrupted_import_loses_nothing_and_can_be_finished(workspace, tmp_path, fault):
    fill(workspace, [{"id": "mine", "prompt": "mine"}])
    Annotator(workspace, "ann").answer()
    path = write_items(
        tmp_path / "big", [{"annotations": [said(False, box(1, 1, 9, 9))], "predictions": [predicted(True)]}] * 8000
    )
    limit = (lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, 2**21))) if fault == "full disk" else None
    command = [*servers.REDMARK, "import", path, "-w", workspace.folder]
    with subprocess.Popen(
        command, env=servers.environment(), preexec_fn=limit, stderr=subprocess.PIPE, text=True
    ) as process:
        if fault == "kill":
            servers.wait_for(lambda: workspace.tallies()["done"] > 1)
            process.kill()
        errors = process.communicate()[1]
    assert process.returncode
    assert fault == "kill" or errors.startswith("The database cannot be used")
    status = workspace.status()
    assert 1 <= status.items == status.annotations < 8001
    assert integrity.check(workspace, Progress()).ok
    load(workspace, path)
    assert workspace.status().annotations == 8001
    assert records(workspace)["mine"].annotations


def test_an_import_four_annotators_an_export_and_a_backup_at_once(any_workspace, tmp_path):
    ws = any_workspace
    fill(ws, [{"id": f"first{i}", "prompt": f"first {i}"} for i in range(101)])
    Annotator(ws, "early").answer()
    accounts.add_user(ws, "ann", "long enough", accounts.Role.ADMIN)
    path = write_items(tmp_path / "more", [{}] * 2000)
    with ThreadPoolExecutor(7) as pool:
        jobs = [pool.submit(load, ws, path), pool.submit(exporting.export, ws, "sft", tmp_path / "sft", Progress())]
        jobs += [pool.submit(lambda one: [one.answer() for _ in range(20)], Annotator(ws, f"a{i}")) for i in range(4)]
        backed_up = backups.back_up(ws, tmp_path / "backup", Progress())
        assert all(job.result() for job in jobs)
    assert (ws.status().items, ws.status().annotations) == (2101, 81)
    with Workspace(tmp_path / "backup") as copy:
        assert integrity.check(copy, Progress()).ok
        assert copy.tallies()["done"] == backed_up.annotations >= 1
        assert accounts.log_in(copy, "ann", "long enough")


def test_a_backup_restores_into_either_database(any_workspace, tmp_path):
    with Workspace(tmp_path / "old") as old:
        fill(old, [{"annotations": [said(False, box(1, 1, 9, 9))], "predictions": [predicted(True)]}, {}])
        old.configure(overlap=3)
        backups.back_up(old, tmp_path / "backup", Progress())
        expected = records(old)
    shutil.rmtree(tmp_path / "old")
    backups.restore(tmp_path / "backup", any_workspace, Progress())
    assert records(any_workspace) == expected
    assert any_workspace.settings().overlap == 3
    assert Annotator(any_workspace, "bob").answer() == 1
    assert integrity.check(any_workspace, Progress()).ok
    with pytest.raises(Exception, match="not empty"):
        backups.restore(tmp_path / "backup", any_workspace, Progress())


def test_check_finds_missing_and_damaged_images_and_an_import_mends_them(workspace, redmark, tmp_path):
    path = write_items(tmp_path / "in", [{"image": "a.png"}, {"image": "b.png"}, {"image": "c.png"}])
    redmark("import", path)
    gone, spoilt = (workspace.images.path(items(workspace)[key].image) for key in ("i0", "i1"))
    gone.unlink()
    spoilt.write_bytes(spoilt.read_bytes()[:-1] + b"?")
    result = redmark("check", "--json", code=1).json
    assert (result["missing"], result["damaged"]) == ([gone.name], [spoilt.name])
    assert '"i0"' in result["problems"][0]
    redmark("import", path)
    redmark("check")


def test_a_workspace_can_be_moved_and_its_items_and_runs_archived(workspace, redmark, tmp_path):
    fill(
        workspace,
        [{"annotations": [said(True)], "predictions": [predicted(True)]}] * 2 + [{"predictions": [predicted(True)]}],
    )
    redmark("archive", "i0")
    redmark("archive", "--run", "base")
    assert redmark("evaluate", "--run", "base", "--json").json["n"] == 1
    assert Annotator(workspace, "ann").card["prediction"] is None
    assert redmark("status", "--json").json.items() >= {"items": 2, "archived": 1, "runs": {}}.items()
    workspace.close()
    shutil.move(workspace.folder, tmp_path / "moved")
    redmark("archive", "i0", "--undo", "-w", "moved")
    redmark("archive", "--run", "base", "--undo", "-w", "moved")
    assert redmark("evaluate", "--run", "base", "--json", "-w", "moved").json["n"] == 2
    redmark("check", "-w", "moved")
