import json
import sqlite3
import zipfile
from contextlib import closing

import pytest
from playwright.sync_api import expect


def test_the_first_five_minutes_with_real_models(serve, cpu_models, visit, workspace):
    tab = visit(serve(cpu_models).url)
    tab.says("checklist"), tab.says("retouch"), tab.says("Drop in your images")
    tab.button("Try the examples").click()
    tab.shows("no-spoon").says("a cup, with no spoon"), tab.says("Verifier: 1 error")

    [before] = tab.boxes()
    tab.drag((380, 200), (400, 200))
    tab.press("3", "Enter")
    tab.shows("cat").saved()
    with closing(sqlite3.connect(workspace.folder / "redmark.db")) as database:
        [[box]] = [json.loads(row) for (row,) in database.execute("SELECT boxes FROM annotations")]
    assert box["bbox"] == pytest.approx([before[0] + 20, before[1], before[2] + 20, before[3]], abs=1)
    assert box["label"] == "wrong_object"

    tab.open_tab("Refine")  # by the new label, the spoon needs something drawn, so it is not on offer
    expect(tab.locator(".rm-picker .rm-tile").first).to_have_attribute("data-item", "blue-cup")
    tab.click(".rm-picker [data-item=blue-cup]")
    for stage in ("verify", "crop", "regenerate", "paste", "verify"):
        tab.locator(f".rm-refine[data-stage={stage}][data-running=false]").wait_for(timeout=300_000)
        tab.click("#refine-step")
    tab.locator(".rm-refine[data-stage=done][data-passed=true]").wait_for(timeout=120_000)
    tab.says("That is its opinion")
    expect(tab.locator(".rm-film button")).to_have_class(["rm-fail", "rm-pass"])

    tab.open_tab("Library")
    with tab.expect_download() as download:
        tab.button("Export").click()
    [row] = zipfile.ZipFile(download.value.path()).read("train.jsonl").splitlines()
    assert json.loads(json.loads(row)["completion"][0]["content"][0]["text"])["errors"][0]["label"] == "wrong_object"
