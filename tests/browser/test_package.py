"""The wheel, and a git URL, installed outside the checkout. With --fresh-install, so is all that they require."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import jedi
import pytest
from packaging.requirements import Requirement

from redmark.models.progress import Progress
from tests.support import servers, tiny_vlms


def run(*command, **options):
    options["env"] = os.environ | {"PYTHONPATH": ""}  # only what was installed may be found
    ran = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert ran.returncode == 0, ran.stderr[-3000:]
    return ran.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a push would send it, so that a file which git ignores cannot help."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-coz", "--exclude-standard", cwd=servers.ROOT).split("\0"):
        if (servers.ROOT / name).is_file() or (servers.ROOT / name).is_symlink():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(servers.ROOT / name, folder / name, follow_symlinks=False)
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


@pytest.fixture
def project(tmp_path):
    """A researcher's own repository, with the usual names."""
    folder = tmp_path / "project"
    for name in ("models/unet.py", "storage.py", "assets/logo.txt", "studio/__init__.py", "datasets/__init__.py"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("THEIRS = True\n")
    return folder


def test_the_wheel_does_the_main_job_with_no_network(repository, install, tmp_path, cpu_models, visit):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, repository)
    [wheel] = tmp_path.glob("redmark-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name.split("/")[0] for name in archive.namelist() if ".dist-info/" not in name} == {"redmark"}
    redmark = install(wheel)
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


SCRIPT = """
import models.unet, storage, redmark, sys
assert models.unet.THEIRS and storage.THEIRS
photo, wrong = sys.argv[1], "a cup, with no spoon"
assert redmark.verify(photo, wrong).boxes
right_score, wrong_score = redmark.score([photo, photo], ["a cup and a spoon", wrong])
assert right_score > 0.5 > wrong_score
assert redmark.refine(photo, wrong, rounds=3).passed
"""


def test_a_git_url_works_inside_a_project_with_the_same_folder_names(repository, install, project, tmp_path, visit):
    redmark = install(f"git+{repository.as_uri()}")
    python = redmark.with_name("python")
    (project / "script.py").write_text(SCRIPT)
    run(python, "script.py", repository / "assets/examples/coffee.jpg", cwd=project)

    model = tiny_vlms.save("qwen3_vl", tmp_path / "start")
    run(redmark, "synth", "--count", 4, "--size", 64, cwd=project)
    training = ("train", "sft", "--model", model, "--out", "tuned", "--steps", 1, "--val", 0)
    run(python, "-P", "-m", "accelerate.commands.launch", "--cpu", "-m", "redmark", *training, cwd=project)
    assert (project / "tuned" / "redmark.json").is_file()

    with servers.StudioProcess("workspace", command=(redmark, "serve"), cwd=project, PYTHONPATH="") as studio:
        tab = visit(f"{studio.url}/#train")
        tab.fill("#train-model :is(input, textarea)", str(model))
        tab.fill("#train-name :is(input, textarea)", "from-the-tab")
        tab.button("Start training").click()
        tab.says("Trained.", 180_000)


def test_an_editable_install_shows_one_name_to_python_and_to_editors(repository, install, project):
    python = install("--editable", repository).with_name("python")
    script = "import importlib.util as u, redmark.storage.tables as t\n"
    script += "print(t.__file__, *map(u.find_spec, ['models', 'app']))"
    assert run(python, "-I", "-c", script).split() == [str(repository / "storage" / "tables.py"), "None", "None"]

    source = "import redmark\nredmark.verify('a.png', 'a cup').boxes[0].bbox\n"
    editor = jedi.Script(source, path=project / "mine.py", environment=jedi.create_environment(str(python), safe=False))
    for word, home in (("verify", "redmark/api.py"), ("boxes", "models/verdict.py")):
        [found] = editor.goto(2, source.splitlines()[1].index(word), follow_imports=True)
        assert found.module_path.resolve() == repository / home


def test_a_checkout_whose_links_were_lost_runs_and_installs(repository, install, tmp_path):
    """Git on Windows writes each link as a text file."""
    checkout = tmp_path / "checkout"
    run("git", "clone", "-c", "core.symlinks=false", repository, checkout)
    assert (checkout / "redmark" / "models").is_file()
    assert "Start the studio" in run(sys.executable, "app.py", "--help", cwd=checkout)
    assert json.loads(run(install(checkout), "synth", "--count", "1", "--json", cwd=tmp_path))["added"] == 1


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
