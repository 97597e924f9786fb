import json
import os
from uuid import uuid4

import psycopg
import pytest
from hypothesis import settings

os.environ |= {
    "GRADIO_ANALYTICS_ENABLED": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TRANSFORMERS_VERBOSITY": "error",
}
for name in [name for name in os.environ if name.startswith(("REDMARK_", "OPENAI_"))]:
    del os.environ[name]  # never a developer's own workspace or server

from redmark.storage.workspace import Workspace  # noqa: E402
from redmark.studio.cli import main  # noqa: E402
from tests.support import servers  # noqa: E402
from tests.support.scripted import MockServer, ScriptedHost  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--fresh-install", action="store_true", help="the package's tests install its requirements too")


def pytest_collection_modifyitems(items):
    for item in items:
        heavy_fixtures = {"browser", "cpu_models", "postgres_url", "serve"} & set(item.fixturenames)
        if heavy_fixtures or "postgresql" in item.name or item.path.parent.name == "browser":
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def workspace(tmp_path):
    with Workspace(tmp_path / "workspace") as opened:
        yield opened


@pytest.fixture(scope="session")
def postgres_server():
    with servers.postgres() as url:
        yield url


@pytest.fixture
def postgres_url(postgres_server):
    name = f"test_{uuid4().hex}"
    with psycopg.connect(postgres_server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{postgres_server.rpartition('/')[0]}/{name}"


@pytest.fixture(params=["sqlite", "postgresql"])
def any_workspace(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgresql" else None
    with Workspace(tmp_path / "workspace", url) as opened:
        yield opened


class Result:
    def __init__(self, code, out, err):
        self.code, self.out, self.err = code, out, err

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def redmark(tmp_path, monkeypatch, capsys):
    """Runs a command in a temporary folder, where ./workspace is the `workspace` fixture's."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        result = Result(ended.value.code or 0, *capsys.readouterr())
        assert result.code == code, result.err
        assert "Traceback" not in result.err
        assert "REDMARK_DEBUG" not in result.err
        return result

    return run


@pytest.fixture
def mock_server(monkeypatch):
    started = []

    def start(respond):
        started.append(MockServer(respond))
        monkeypatch.setenv("OPENAI_BASE_URL", started[-1].url)
        return started[-1]

    yield start
    for server in started:
        server.shutdown()
        server.server_close()


@pytest.fixture
def serve(workspace, tmp_path_factory, monkeypatch):
    """Starts the studio inside the test's process, with scripted models unless a host is given."""
    from redmark.studio.web import server
    from redmark.studio.web.access import Access
    from redmark.studio.web.state import Studio

    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path_factory.mktemp("gradio")))
    running = []

    def start(host=None, demo=False):
        studio = Studio(Access(None if demo else workspace, "127.0.0.1"), host or ScriptedHost())
        studio.page = server.launch(studio, "127.0.0.1", servers.free_port())
        studio.url = studio.page.local_url.rstrip("/")
        running.append(studio)
        return studio

    yield start
    for studio in running:
        studio.page.close(verbose=False)
        studio.close()


@pytest.fixture(scope="session")
def cpu_models():
    """The real CPU defaults, loaded once."""
    from redmark.studio.runtime.model_host import ModelHost

    return ModelHost("checklist", "retouch")
