"""The manual's `sh` and `python` blocks run as written. Its `text` blocks need a GPU, a server or the Hub."""

import re
import shlex
import shutil

import pytest

from tests.support.data import noise
from tests.support.servers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def commands(page, language):
    lines = (shlex.split(line, comments=True) for block in blocks(page, language) for line in block.splitlines())
    return [words[words.index("redmark") + 1 :] for words in lines if "redmark" in words]


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page, "sh")], ids=lambda page: page.name)
def test_commands_run(page, redmark, tmp_path, monkeypatch, cpu_models):
    monkeypatch.setattr("redmark.studio.runtime.model_host.ModelHost", lambda *_, **__: cpu_models)
    shutil.copytree(ROOT / "assets" / "examples", tmp_path / "assets" / "examples")
    assert all(redmark(*arguments).out for arguments in commands(page, "sh"))


def test_the_other_commands_name_real_options(redmark):
    for arguments in (arguments for page in PAGES for arguments in commands(page, "text")):
        usage = redmark(*arguments[: 2 if arguments[0] in ("rover", "train", "user") else 1], "--help").out
        assert all(re.search(rf"{word}\b", usage) for word in arguments if word.startswith("--")), arguments


@pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "docs" / "python.md"], ids=lambda page: page.name)
def test_python_examples_run(page, tmp_path, monkeypatch, cpu_models):
    monkeypatch.setattr("redmark.api._host", lambda _: cpu_models)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "assets" / "examples", tmp_path / "assets" / "examples")
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert [box.label for box in names["verdict"].boxes] == ["extra"]


def test_the_api_example(serve, workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    noise().save("cup.png")
    [example], results = blocks(ROOT / "docs" / "deploying.md", "python"), {}
    exec(example.replace("http://127.0.0.1:7860", serve().url), results)
    assert results["report"]["added"] == 1
    assert results["trace"]["passed"]
    assert results["zip_path"].endswith(".zip")


def test_links_lead_somewhere():
    for page in PAGES:
        for path, _, anchor in (
            link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text(encoding="utf-8"))
        ):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text(encoding="utf-8").lower(), (
                page.name,
                anchor,
            )
