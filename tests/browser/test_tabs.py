import threading
import zipfile

import pytest
from playwright.sync_api import expect

from redmark.storage import accounts
from tests.support.data import Annotator, box, fill, items, noise, predicted, said
from tests.support.scripted import ScriptedHost, ScriptedVerifier, fails

A, B = box(20, 20, 120, 120), box(200, 150, 300, 250)


def test_review_accepts_fixes_and_sends_back(workspace, serve, visit):
    fill(
        workspace,
        [
            {"annotations": [said(False, A), other]}
            for other in (said(False, B, annotator="bob"), said(True, annotator="bob"))
        ]
        + [{"annotations": [said(None, kind="skip", comment="blurry")]}],
    )
    tab = visit(f"{serve().url}/#review", editor="#review-editor").shows("i1")
    tab.press("Enter")
    tab.says("Use somebody's answer")
    tab.press("u", "u")
    tab.get_by_label("Gold").check()
    tab.press("Enter")
    assert tab.shows("i0").boxes("rm-ghost") == [A["bbox"], B["bbox"]]
    tab.drag((70, 70), (90, 70))
    tab.press("Enter")
    tab.shows("i2").says("blurry")
    tab.button("Send back").click()
    tab.keyboard.type("It is sharp enough")
    tab.press("Enter")
    tab.says("Sent back to ann")
    found = items(workspace)
    assert (found["i1"].stored_truth["answer"], found["i1"].gold, found["i0"].stored_truth["boxes"][0]["bbox"]) == (
        True,
        True,
        [40, 20, 140, 120],
    )
    assert Annotator(workspace, "ann").card["revisions"][-1]["comment"] == "It is sharp enough"


def test_team_settings_reach_the_desk_and_the_first_account_closes_the_door(workspace, serve, visit):
    fill(workspace, [{"predictions": [predicted(True)]}] * 3)
    tab = visit(serve().url).shows("i0")
    tab.open_tab("Team")
    expect(tab.get_by_label("Annotators an item")).to_have_value("1")
    tab.get_by_label("Labels").fill("hands: modify\nwatermark: delete")
    tab.get_by_label("Guidelines").fill("Count the fingers.")
    tab.button("Save settings").click()
    tab.says("Open desks pick it up")
    tab.open_tab("Annotate")
    tab.shows("i0").says("watermark")  # on the item that was already open
    tab.press("g")
    tab.says("Count the fingers.")
    tab.press("Escape", "Enter")
    tab.shows("i1").says("watermark")
    tab.open_tab("Team")
    tab.says("Median time")
    tab.get_by_label("Name").fill("ada")
    tab.get_by_label("Password").fill("long enough")
    tab.get_by_role("radio", name="admin").check()
    tab.get_by_role("button", name="Add", exact=True).click()
    tab.button("Log in").wait_for()
    assert accounts.list_users(workspace) == [("ada", "admin")]


def test_inspect_goes_from_a_score_to_its_pictures_and_acts_on_them(workspace, serve, visit):
    rows = [
        {
            "annotations": [said(False, A)],
            "predictions": [predicted(False, A, run="old"), predicted(True, p_false=i / 100, raw="raw words")],
        }
        for i in range(30)
    ]
    fill(workspace, [*rows, {"annotations": [said(True)], "predictions": [predicted(True)], "meta": {"kind": "easy"}}])
    url = serve().url
    tab = visit(f"{url}/#inspect", editor="#inspect-editor")
    tab.says("3.2%")
    tab.get_by_label("Slice by").select_option("kind")
    tab.locator(".rm-scores th", has_text="easy").click()
    tab.says("kind = easy: 1")
    tab.get_by_label("Compare with").select_option("old")
    tab.locator(""".rm-scores td[data-slice*='"broken"']""").first.click()
    tab.says("verdict: broken: 30")
    expect(tab.locator(".rm-gallery .rm-tile").first.locator("svg")).to_have_count(2)

    shared = visit(tab.url, editor="#inspect-editor")
    shared.says("broken: 30")
    shared.locator(".rm-gallery .rm-grid").evaluate("grid => { grid.scrollTop = grid.scrollHeight }")
    shared.locator(".rm-gallery [data-item=i23]").click()
    shared.shows("i23").says("IoU 1.00")
    shared.press("ArrowRight")
    shared.shows("i24").press("r")
    shared.says("raw words")
    shared.press("Escape", "g")
    shared.keyboard.type("hands")
    shared.press("Enter")
    shared.says("#hands")
    shared.press("t", "Enter")
    shared.says("Saved as the reviewed truth")
    shared.press("Escape")
    shared.says("6.5%")
    assert items(workspace)["i24"].tags == ["hands"]

    tab.get_by_label("Search").locator("visible=true").fill("prompt -2 -24")
    tab.press("Enter")
    tab.says("broken: 28")
    tab.get_by_label("Act on these items").select_option("Export")
    tab.locator("dialog").get_by_label("Format").select_option("sft")
    with tab.expect_download() as download:
        tab.button("Export 28 items").click()
    assert zipfile.ZipFile(download.value.path()).read("train.jsonl").count(b"\n") == 28
    tab.get_by_label("Act on these items").select_option("Queue")
    tab.button("Queue 28 items").click()
    tab.says("Queued 28 items")
    assert workspace.tallies()["open"] == 28
    tab.locator(".rm-gallery .rm-tile").first.click()
    tab.button("Refine").click()
    tab.locator(".rm-refine[data-stage=verify]").wait_for()


def test_dropped_images_get_typed_prompts_and_bad_files_a_sentence(workspace, serve, visit, tmp_path):
    for seed, name in enumerate(("a.png", "b.png", "c.png")):
        noise(seed=seed).save(tmp_path / name)
    (tmp_path / "a.txt").write_text("from the <b>sidecar</b>")
    (tmp_path / "fake.png").write_text("text")
    tab = visit(serve().url)
    tab.button("Drop in your images").click()
    tab.set_input_files(
        "#import-files input[type=file]", [tmp_path / name for name in ("a.png", "a.txt", "b.png", "c.png", "fake.png")]
    )
    tab.says("from the <b>sidecar</b>"), tab.says("fake.png is not an image")
    tab.get_by_label("Prompt of c.png").fill("only for c")
    tab.locator("#import-prompt").fill("for the rest")
    tab.get_by_role("button", name="Import", exact=True).click()
    tab.says("Added 3 items")
    expect(tab.locator(".rm-shelves .rm-tile")).to_have_count(3)
    assert [item.prompt for item in items(workspace).values()] == [
        "from the <b>sidecar</b>",
        "for the rest",
        "only for c",
    ]
    tab.open_tab("Annotate")
    tab.shows("a")


def test_a_run_is_started_stopped_and_resumed_and_the_playground_streams(workspace, serve, visit, tmp_path):
    fill(workspace, [{"annotations": [said(True)]}] * 12)
    allowed = threading.Semaphore(4)

    def judge(query, progress):
        progress.reply = "half a repl"
        while not allowed.acquire(timeout=0.05):
            progress.check()
        return fails(5, 5, 30, 30)

    tab = visit(f"{serve(ScriptedHost(ScriptedVerifier(judge))).url}/#verify")
    tab.says("There are no runs yet")
    tab.locator("#run-name input").fill("first")
    tab.button("Start or resume").click()
    tab.says("4 of 12")
    tab.button("Stop").click()
    tab.says("What was finished is kept")
    allowed.release(8)
    tab.button("Start or resume").click()
    tab.says("predicted 8 items")
    expect(tab.get_by_role("row", name="first")).to_contain_text("12")

    noise().save(tmp_path / "one.png")
    tab.set_input_files("#playground-image input[type=file]", tmp_path / "one.png")
    tab.locator("#playground-image").get_by_label("one.png").first.wait_for()
    tab.locator("#playground-prompt :is(input, textarea)").fill("a cat")
    tab.button("Verify this image").click()
    tab.says("half a repl")
    allowed.release()
    tab.says("Verifier: 1 error")
    expect(tab.locator(".rm-playground .rm-box")).to_have_count(1)


@pytest.mark.parametrize("width", [1366, 390])
def test_demo_visitors_each_get_the_examples_and_no_tab_overflows(serve, visit, width):
    url = serve(demo=True).url
    first = visit(url, viewport={"width": width, "height": 768}).shows("no-spoon")
    first.press("Enter")
    first.shows("cat").saved()
    visit(url).shows("no-spoon")
    for name in first.get_by_role("tab").all_inner_texts():
        first.open_tab(name)
        first.wait_for_timeout(400)
        assert first.evaluate("document.documentElement.scrollWidth") <= width, name
