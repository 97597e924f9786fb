"""The wheel, and a git URL, installed outside the checkout. With --fresh-install, so is all that they require."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from redmark.models.progress import Progress
from tests.support import servers


def run(*command, **options):
    ran = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert ran.returncode == 0, ran.stderr[-3000:]
    return ran.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a push would send it, so that a file which git ignores cannot help."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-coz", "--exclude-standard", cwd=servers.ROOT).split("\0"):
        if (servers.ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(servers.ROOT / name, folder / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false")
    for step in (("init",), ("add", "."), (*author, "commit", "-m", "all")):
        run("git", *step, cwd=folder)
    return folder


@pytest.fixture
def install(tmp_path, request):
    """Returns the new environment's `redmark`."""
    home, fresh = tmp_path / "environment", request.config.getoption("--fresh-install")
    venv.create(home, symlinks=True)

    def pip_install(*what):
        run(sys.executable, "-m", "pip", "--python", home, "install", *([] if fresh else ["--no-deps"]), *what)
        if not fresh:  # a plain path reaches our libraries, but not the editable install of this checkout
            libraries = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
            (libraries / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        return home / "bin" / "redmark"

    yield pip_install
    shutil.rmtree(home)


def test_the_wheel_does_the_main_job_with_no_network(repository, install, tmp_path, cpu_models, visit):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, repository)
    redmark = install(*tmp_path.glob("redmark-*.whl"))
    cpu_models.verifier(Progress()), cpu_models.generator(Progress())  # into the cache
    unreachable = {"HF_ENDPOINT": f"http://127.0.0.1:{servers.free_port()}", "PYTHONPATH": ""}
    with servers.StudioProcess(tmp_path / "work", command=(redmark, "serve"), cwd=tmp_path, **unreachable) as studio:
        tab = visit(studio.url)
        tab.button("Try the examples").click()
        tab.shows("no-spoon").press("Enter")
        tab.shows("cat").saved()
        tab.open_tab("Refine")
        tab.click(".rm-picker [data-item=no-spoon]")
        tab.click("#refine-run")
        tab.says("The verifier passes this image", 300_000)
    exported = run(redmark, "export", "--format", "sft", "--out", "sft", "-w", "work", "--json", cwd=tmp_path)
    assert json.loads(exported)["items"] == {"train": 1}


def test_a_git_url_installs_every_file(repository, install, tmp_path):
    redmark = install(f"git+{repository.as_uri()}")
    run(redmark, "space", "--out", "space", cwd=tmp_path)
    for package in ("assets", "models", "storage", "studio"):
        shipped, written = (
            {path.relative_to(root) for path in (root / package).rglob("*.*") if path.suffix != ".pyc"}
            for root in (tmp_path / "space" / "redmark", repository)
        )
        assert shipped == written

    # A Space installs its requirements before the source is there, and brings its own `spaces`.
    for root in (repository, tmp_path / "space"):
        lines = [line.partition("#")[0].strip() for line in (root / "requirements.txt").read_text().splitlines()]
        required = [Requirement(line) for line in lines]
        assert not [one for one in required if one.url or one.name in ("redmark", "spaces")]
        card = dict(line.split(": ") for line in (root / "README.md").read_text().split("---")[1].strip().splitlines())
        assert card["sdk_version"] in next(one.specifier for one in required if one.name == "gradio")
