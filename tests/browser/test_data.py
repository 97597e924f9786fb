"""Importing and backing up in the Library."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.data import fill, items, noise


@pytest.fixture
def tab(serve, visit, tmp_path):
    for seed, name in enumerate("abcde"):
        noise(seed=seed).save(tmp_path / f"{name}.png")
    tab = visit(serve().url)
    tab.open_tab("Library")
    return tab


def drop(tab, folder, *names):
    tab.locator("#import-files input[type=file]").first.set_input_files([folder / name for name in names])


def start(tab, said):
    tab.get_by_role("button", name="Import", exact=True).click()
    tab.says(said)


def prompts(workspace):
    return {item.id: item.prompt for item in items(workspace).values()}


def test_prompts_are_stored_as_typed_or_pasted_and_survive_one_more_file(workspace, tab, tmp_path):
    drop(tab, tmp_path, "a.png", "b.png", "c.png")
    tab.get_by_label("Prompt of a.png").click()
    tab.keyboard.type("12 eggs\n")
    tab.context.grant_permissions(["clipboard-write"])
    tab.evaluate("text => navigator.clipboard.writeText(text)", '"OPEN" sign\r\n"two\nlines"\r\n')
    tab.press("Control+V")
    drop(tab, tmp_path, "d.png")
    tab.says("4 images need a prompt")
    tab.locator("#import-prompt").fill("for the rest")
    start(tab, "Added 4 items")
    assert prompts(workspace) == {"a": "12 eggs", "b": '"OPEN" sign', "c": "two lines", "d": "for the rest"}

    expect(tab.get_by_label("Prompt of a.png")).to_be_hidden()
    drop(tab, tmp_path, "e.png")
    tab.says("One image needs a prompt")
    start(tab, "1 rows were refused")
    assert "e" not in prompts(workspace)


def test_a_refused_rows_image_is_held_back_and_mended_there(workspace, tab, tmp_path):
    (tmp_path / "t.csv").write_bytes("image,prompt,seed\na.png,café,1\nb.png,,2\n".encode("cp1252"))
    drop(tab, tmp_path, "t.csv", "a.png", "b.png", "c.png")
    tab.says("its row has no prompt")
    tab.locator("#import-prompt").fill("for the rest")
    start(tab, "Added 1 items")
    tab.get_by_label("Encoding").fill("cp1252")
    tab.get_by_label("Prompt of b.png").click()
    tab.says("2 images need a prompt")
    tab.keyboard.type("typed")
    start(tab, "Added 2 items")
    assert prompts(workspace) == {"c": "for the rest", "a": "café", "b": "typed"}
    assert items(workspace)["b"].meta == {"seed": "2"}


def test_an_unclear_verdict_is_mapped_on_the_page(workspace, tab, tmp_path):
    results = [{"from_name": "q1", "value": {"choices": ["No"]}}]
    task = {"data": {"image": "a.png", "prompt": "p"}, "annotations": [{"result": results}]}
    (tmp_path / "ls.json").write_text(json.dumps([task]))
    drop(tab, tmp_path, "ls.json", "a.png")
    tab.says("It is unclear")
    tab.get_by_label("Verdicts").fill("No=pass")
    tab.press("Enter")
    tab.says('the verdict is read from "q1", where "No" is a pass')
    start(tab, "Added 1 items")
    assert items(workspace)["a"].truth.answer is True


def test_the_page_backs_up(workspace, tab, redmark, tmp_path):
    fill(workspace, [{}, {}])
    tab.get_by_role("button", name="Back up").click()
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Download a backup").click()
    download.value.save_as(tmp_path / "backup.zip")
    assert redmark("restore", "backup.zip", "-w", "new", "--json").json["items"] == 2


def test_two_pasted_columns_go_by_name_and_a_tag_stays_with_its_own_batch(workspace, tab, tmp_path):
    def paste(text):
        tab.evaluate("text => navigator.clipboard.writeText(text)", text)
        tab.press("Control+V")

    tab.context.grant_permissions(["clipboard-write"])
    drop(tab, tmp_path, "a.png", "b.png")
    tab.get_by_label("Prompt of a.png").click()
    paste("one\ntwo\nthree")
    tab.says("no row for “three”")
    paste("b.png\ttwo\na.png\tone")
    tab.get_by_role("button", name="Mark every item").click()
    tab.get_by_label("Tags").fill("first")
    start(tab, "Added 2 items")
    expect(tab.get_by_label("Tags")).to_have_value("")
    drop(tab, tmp_path, "c.png")
    tab.get_by_label("Prompt of c.png").fill("three")
    tab.get_by_label("Tags").fill("second")
    start(tab, "Added 1 items")
    found = [(item.prompt, item.tags) for item in items(workspace).values()]
    assert found == [("one", ["first"]), ("two", ["first"]), ("three", ["second"])]
