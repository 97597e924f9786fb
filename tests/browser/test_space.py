import sys

import pytest
from playwright.sync_api import expect

from redmark.models.errors import RedmarkError
from redmark.studio.workflows.space import runs_as_demo
from tests.support.servers import StudioProcess


def test_the_folder_starts_as_a_demo_under_a_spaces_environment(redmark, tmp_path, visit):
    redmark("space", "--out", "space")
    required = (tmp_path / "space" / "requirements.txt").read_text()
    assert "gradio" in required
    assert "psycopg" in required
    assert "pytest" not in required
    space = StudioProcess("unused", cwd=tmp_path / "space", SPACE_ID="ours/redmark", PYTHONPATH="")
    space.command, space.env["GRADIO_SERVER_PORT"] = [sys.executable, "app.py"], str(space.port)
    with space:
        first = visit(space.url).shows("no-spoon")
        expect(first.locator("#editor .rm-box")).to_have_count(1)
        first.press("Enter")
        first.shows("cat").saved()
        visit(space.url).shows("no-spoon")
    assert not (tmp_path / "space" / "workspace").exists()


def test_a_team_space_needs_storage_that_lasts(monkeypatch, tmp_path):
    monkeypatch.setenv("REDMARK_DATABASE_URL", "postgresql://127.0.0.1/team")
    monkeypatch.setattr("os.path.ismount", lambda place: str(place) in ("/", str(tmp_path / "data")))
    assert not runs_as_demo(tmp_path / "workspace")
    monkeypatch.setenv("SPACE_ID", "ours/redmark")
    assert not runs_as_demo(tmp_path / "data" / "workspace")
    with pytest.raises(RedmarkError, match="wiped"):
        runs_as_demo(tmp_path / "workspace")
