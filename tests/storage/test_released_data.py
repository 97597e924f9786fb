"""What a released version stored opens whole in this one."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import URL, MetaData, insert, select

from redmark.models.progress import Progress
from redmark.storage import accounts, backups, deleting, integrity, library, loops
from redmark.storage.database import DATABASE_FILE, MIGRATIONS, Database
from redmark.storage.selection import Matching
from redmark.storage.workspace import Workspace
from redmark.studio.workflows import exporting, refining
from redmark.studio.workflows.choice import ModelChoice
from tests.support.data import Annotator, items, load, read_lines, records
from tests.support.scripted import PASSES, ScriptedHost, ScriptedVerifier

RELEASES = sorted(path.parent for path in Path(__file__).parents[1].glob("fixtures/*/outputs.json"))
RENAMED_TABLES = {"claims": "reservations"}


def dump(database):
    """Every row of every table, whatever the schema."""
    schema = MetaData()
    with database.read() as connection:
        schema.reflect(connection, only=lambda name, _: not name.startswith("words_index"))  # SQLite's own
        return {
            table.name: [dict(row) for row in connection.execute(select(table).order_by(*table.primary_key)).mappings()]
            for table in schema.sorted_tables
        }


def as_released(url, rows):
    """Builds the release's own schema with its migrations, and puts its rows in."""
    database = Database(url)
    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS))
    with database.write() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, rows["alembic_version"][0]["version_num"])
        schema = MetaData()
        schema.reflect(connection)
        for table in schema.sorted_tables:
            if table.name == "items":
                table.c.truth.type.none_as_null = True
            if table.name != "alembic_version":
                connection.execute(insert(table), rows[table.name])
    database.close()


def assert_holds(new, old, where=""):
    """A later release may add keys, and changes no value."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_holds(new[key], value, f"{where}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for index, value in enumerate(old):
            assert_holds(new[index], value, f"{where}[{index}]")
    else:
        assert new == old, where


def tree(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request, tmp_path):
    return Path(shutil.copytree(request.param, tmp_path / "release"))


@pytest.fixture
def released_rows(release):
    database = Database(URL.create("sqlite", database=str(release / "workspace" / DATABASE_FILE)))
    rows = dump(database)
    database.close()
    return rows


@pytest.fixture(params=["sqlite", "postgresql"])
def upgraded(request, release, released_rows, monkeypatch):
    url = None
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres_url")
        as_released(url, released_rows)
        (release / "workspace" / DATABASE_FILE).unlink()
        monkeypatch.setenv("REDMARK_DATABASE_URL", url)
    with Workspace(release / "workspace", url) as workspace:
        yield workspace


def test_every_row_survives_the_migrations(upgraded, released_rows):
    now = dump(upgraded.database)
    del released_rows["alembic_version"]
    for name, rows in released_rows.items():
        assert rows, f"the fixture has no rows in {name}"
        assert_holds(now[RENAMED_TABLES.get(name, name)], rows, name)


def test_its_items_can_be_found_and_deleted(upgraded):
    stored = items(upgraded).values()
    first = next(item for item in stored if item.prompt)
    search = f'"{first.prompt}" import:1'
    assert first.pk in library.select_keys(upgraded, Matching(search))
    key, value = next(pair for item in stored for pair in item.meta.items())
    assert len(library.select_keys(upgraded, Matching(f'{key}="{value}"'))) == sum(
        one.meta.get(key) == value for one in stored
    )
    failing = {item.pk for item in stored if item.truth and not item.truth.answer}
    assert failing <= set(library.select_keys(upgraded, Matching("verdict:fail")))
    assert deleting.delete_items(upgraded, [item.pk for item in stored], Progress()) == len(stored)
    assert integrity.check(upgraded, Progress()).ok


def test_commands_say_what_the_release_said(upgraded, release, redmark):
    for line, said in json.loads((release / "outputs.json").read_text()).items():
        assert_holds(redmark(*line.split(), "-w", upgraded.folder, "--json").json, said, line)


def test_it_exports_what_the_release_exported(upgraded, release, tmp_path):
    exporting.export(upgraded, "jsonl", tmp_path / "again", Progress())
    exported = read_lines(tmp_path / "again" / "items.jsonl")
    for prediction in (one for item in exported for one in item.get("predictions", []) if "score" in one):
        assert prediction.pop("score") == 1 - prediction["p_false"]  # the release did not write it out
    assert exported == read_lines(release / "export" / "items.jsonl")
    new, old = (
        json.loads((folder / "manifest.json").read_text()) for folder in (tmp_path / "again", release / "export")
    )
    assert_holds(new, old)
    assert tree(tmp_path / "again" / "images") == tree(release / "export" / "images")


def test_work_in_progress_carries_on(upgraded):
    assert accounts.log_in(upgraded, "a1", "fixture password")
    [drafted] = [card for card in Annotator(upgraded, "a1").sync(opening=True)["cards"] if card["draft"]]
    assert drafted["draft"]["boxes"][0]["bbox"] == [2, 2, 20, 20]

    [listed] = loops.recent_loops(upgraded, "admin")
    trace = loops.read_loop(upgraded, listed.id, "admin").trace
    assert trace.stage == "regenerate"
    refining.drive(trace, upgraded.images, ModelChoice.of(upgraded, ScriptedHost(ScriptedVerifier(PASSES))), Progress())
    assert (trace.passed, trace.best) == (True, 2)


def test_its_export_imports_whole(release, any_workspace):
    assert not load(any_workspace, release / "export").problems
    with Workspace(release / "workspace") as original:
        assert records(any_workspace) == records(original)
        assert any_workspace.status() == replace(original.status(), open=any_workspace.status().open)


def test_it_restores_as_a_backup_and_stays_as_it_was(release, any_workspace):
    before = tree(release / "workspace")
    backups.restore(release / "workspace", any_workspace, Progress())
    assert tree(release / "workspace") == before
    assert integrity.check(any_workspace, Progress()).ok
    assert library.select_keys(any_workspace, Matching(f'"{next(iter(items(any_workspace).values())).prompt}"'))
    with Workspace(release / "workspace") as original:
        assert dump(any_workspace.database) | {"pairing": []} == dump(original.database)
