import io
import json
import shutil
import time
import zipfile

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from sqlalchemy import select

from redmark.models.errors import Outage
from redmark.storage import tables
from tests.support import servers
from tests.support.data import Annotator, box, fill, items, noise, predicted, records
from tests.support.loops import seeded_noise
from tests.support.scripted import PASSES, ScriptedGenerator, ScriptedHost, ScriptedVerifier, fails

A = box(20, 20, 120, 120)


def at_stage(tab, stage):
    tab.locator(f".rm-refine[data-stage={stage}][data-running=false]").wait_for(timeout=60_000)


def test_a_person_steers_the_loop_and_it_survives_a_restart(workspace, serve, visit):
    fill(workspace, [{"predictions": [predicted(False, A)]}])
    generator = ScriptedGenerator()
    tab = visit(
        f"{serve(ScriptedHost(ScriptedVerifier(fails(*A['bbox']), PASSES), generator)).url}/#refine?item=i0",
        editor="#refine-editor",
    )
    at_stage(tab, "verify")
    tab.press("Enter")
    at_stage(tab, "crop")
    tab.drag((70, 70), (170, 70))
    tab.press("Enter")
    at_stage(tab, "regenerate")
    tab.get_by_label("Instruction").fill("my own words")
    tab.get_by_label("Seed").fill("42")
    tab.click("#refine-run")
    at_stage(tab, "done")
    assert (generator.jobs[0].text, generator.jobs[0].seed) == ("my own words", 42)
    assert records(workspace)["i0"].annotations[0].bboxes == [(120, 20, 220, 120)]

    restarted = serve(ScriptedHost(ScriptedVerifier(PASSES), generator))
    tab = visit(f"{restarted.url}/#{tab.url.partition('#')[2]}", editor="#refine-editor").shows("step-1")
    tab.button("Changed pixels").click()
    tab.says("% of the pixels changed")
    tab.button("Send to Annotate").click()
    tab.says("It is in the queue")
    assert Annotator(workspace, "bob").card["id"].startswith("refined-")
    tab.button("Start").click()
    tab.button("Branch from here").click()
    at_stage(tab, "crop")
    tab.click("#refine-run")
    expect(tab.locator(".rm-film button")).to_have_count(3)
    at_stage(tab, "done")
    assert generator.jobs[1].seed == 43


def test_ten_rounds_download_with_untouched_pixels_identical_and_profiles_share_nothing(
    workspace, serve, visit, tmp_path, monkeypatch
):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "cache"))
    verdicts = [fails(20 * i, 30, 20 * i + 15, 60, p_false=0.99 - 0.06 * i, label="text") for i in range(10)]
    url = serve(ScriptedHost(ScriptedVerifier(*verdicts, PASSES))).url
    tabs = [visit(f"{url}/#refine", editor="#refine-editor") for _ in range(2)]
    for seed, tab in enumerate(tabs):
        noise((300, 200), seed).save(tmp_path / f"{seed}.png")
        tab.set_input_files("#refine-upload input[type=file]", tmp_path / f"{seed}.png")
        tab.locator("#refine-upload").get_by_label(f"{seed}.png").first.wait_for()
        tab.locator("#refine-upload").get_by_label("Prompt").fill(f"noise {seed}")
        tab.press("Enter")
        at_stage(tab, "verify")
    tabs[0].click("#refine-run")
    at_stage(tabs[0], "done")
    shutil.rmtree(tmp_path / "cache")
    with tabs[0].expect_download() as download:
        tabs[0].button("Download").click()
    archive = zipfile.ZipFile(download.value.path())
    trace, final = json.loads(archive.read("trace.json")), Image.open(io.BytesIO(archive.read("final.png")))
    changed = (np.asarray(final) != np.asarray(noise((300, 200), 0))).any(-1)
    assert trace["passed"]
    assert len(trace["steps"]) == 11
    assert "steps.gif" in archive.namelist()
    assert changed[24:66, :201].sum() == changed.sum() > 0
    assert len(list(workspace.images.folder.rglob("*.png"))) == 2 + 10 * 2  # an image and a patch a round
    tabs[1].reload()
    tabs[1].says("noise 1")
    expect(tabs[1].locator(".rm-film button")).to_have_count(1)


def test_a_label_is_saved_while_six_tabs_wait_on_the_generator_and_stop_stops(workspace, serve, visit):
    fill(workspace, [{"predictions": [predicted(False, A)]}] * 2)

    def endless(job, progress):
        while True:
            progress.update("Regenerating", 1, 4)
            time.sleep(0.02)

    studio = serve(ScriptedHost(ScriptedVerifier(fails(*A["bbox"])), ScriptedGenerator(endless)))
    desk = visit(studio.url).shows("i0")
    waiting = [visit(f"{studio.url}/#refine?item=i0", desk.context) for _ in range(6)]
    for tab in waiting:
        at_stage(tab, "verify")
        tab.click("#refine-run")
    servers.wait_for(lambda: len(studio.jobs.running()) == 6)
    waiting[0].says("Regenerating: 1 of 4")
    with workspace.read() as connection:  # the other tabs have left the desk its items
        assert len(set(connection.scalars(select(tables.leases.c.desk)))) == 1
    desk.press("Enter")
    desk.shows("i1").saved()
    assert workspace.status().annotations == 1
    assert len(studio.jobs.running()) == 6
    for tab in (waiting[-1], waiting[0]):  # one that is in line, and the one that is running
        tab.click("#refine-stop")
        tab.says("Stopped.")
    assert len(studio.jobs.running()) == 4


def test_every_failing_item_is_refined_from_the_page(workspace, serve, visit):
    fill(workspace, [{"predictions": [predicted(False, A)]}, {"predictions": [predicted(True)]}])
    tab = visit(f"{serve(ScriptedHost(ScriptedVerifier(fails(*A['bbox']), PASSES))).url}/#refine")
    tab.button("Refine every failing item").click()
    tab.button("Start or resume").click()
    tab.says("1 items: 1 fixed")
    with tab.expect_download() as download:
        tab.get_by_role("link", name="Download repairs.zip").click()
    assert {"report.html", "00001-i0/final.png"} <= set(zipfile.ZipFile(download.value.path()).namelist())


def open_loop(workspace, serve, visit, *verdicts, generator=None):
    fill(workspace, [{"predictions": [predicted(False, A)]}] * 2)
    host = ScriptedHost(ScriptedVerifier(*verdicts), generator or seeded_noise())
    tab = visit(f"{serve(host).url}/#refine", editor="#refine-editor")
    tab.click(".rm-picker [data-item=i0]")
    at_stage(tab, "verify")
    return tab


def run_to_the_end(tab, frames):
    tab.click("#refine-run")
    expect(tab.locator(".rm-film button")).to_have_count(frames)
    at_stage(tab, "done")


def test_a_rewrite_and_a_moved_box_outlive_a_reload_and_an_outage(workspace, serve, visit):
    def paint(job, progress):
        if len(generator.jobs) == 1:
            raise Outage("The server is down.")
        return noise(job.crop.size, job.seed + 1)

    generator = ScriptedGenerator(paint)
    tab = open_loop(workspace, serve, visit, fails(*A["bbox"]), fails(*A["bbox"]), PASSES, generator=generator)
    for stage in ("crop", "regenerate"):
        tab.click("#refine-step")
        at_stage(tab, stage)
    tab.shows("step-0").drag((70, 70), (270, 170))
    tab.get_by_label("Instruction").fill("my own words")
    tab.reload()
    expect(tab.get_by_label("Instruction")).to_have_value("my own words")
    tab.get_by_label("Instruction").fill("my better words")
    tab.click("#refine-run")
    expect(tab.locator(".rm-status.rm-problem")).to_have_text("The server is down.")
    run_to_the_end(tab, 3)
    assert [job.text for job in generator.jobs] == ["my better words"] * 3
    assert records(workspace)["i0"].annotations[0].bboxes == [(220, 120, 320, 220)]


def test_any_step_can_be_the_result_and_its_download_leaves_no_link(workspace, serve, visit):
    tab = open_loop(workspace, serve, visit, fails(*A["bbox"], p_false=0.99), fails(*A["bbox"], p_false=0.8), PASSES)
    run_to_the_end(tab, 3)
    expect(tab.locator(".rm-status.rm-pass")).to_be_visible()
    tab.button("Round 1").click()
    tab.button("Use as the result").click()
    tab.says("Round 1 · ★ your choice")
    expect(tab.locator(".rm-status.rm-pass")).to_have_count(0)
    with tab.expect_download() as download:
        tab.button("Download").click()
    archive = zipfile.ZipFile(download.value.path())
    assert archive.read("final.png") == archive.read("step_01.png")
    expect(tab.locator(".rm-refine a[download]")).to_have_count(0)

    tab.go_back()
    expect(tab.locator(".rm-picker [data-item=i1]")).to_be_visible()
    tab.go_forward()
    tab.says("Round 1 · ★ your choice")


def test_before_and_after_has_a_handle_and_can_be_drawn_on(workspace, serve, visit):
    tab = open_loop(workspace, serve, visit, fails(*A["bbox"]), PASSES)
    run_to_the_end(tab, 2)
    frame = tab.locator(".rm-slider").bounding_box()
    scale = frame["width"] / items(workspace)["i0"].width

    def drag(start, end):
        tab.mouse.move(frame["x"] + start[0] * scale, frame["y"] + start[1] * scale)
        tab.mouse.down()
        tab.mouse.move(frame["x"] + end[0] * scale, frame["y"] + end[1] * scale, steps=4)
        tab.mouse.up()

    handle = tab.get_by_label("Before and after")
    at_first = float(handle.input_value())
    drag((70, 150), (140, 150))
    assert float(handle.input_value()) == pytest.approx(2 * at_first, abs=2)
    drag((250, 100), (330, 200))
    [drawn] = tab.boxes()
    assert drawn == pytest.approx([250, 100, 330, 200], abs=3)


def test_it_asks_about_an_unsure_deletion_and_goes_on_when_told(workspace, serve, visit):
    tab = open_loop(workspace, serve, visit, fails(*A["bbox"], p_false=0.55), PASSES)
    run_to_the_end(tab, 1)
    tab.says("only 55% sure")
    tab.button("These boxes are right").click()
    tab.says("The verifier passes this image")


def test_retouch_offers_only_what_it_can_do(serve, visit):
    host = ScriptedHost()
    host._specs["generator"] = "retouch"
    tab = visit(serve(host, demo=True).url).shows("no-spoon")
    tab.open_tab("Refine")
    tab.says("Items that need something drawn are left out")
    offered = tab.locator(".rm-picker [data-item]").evaluate_all("tiles => tiles.map(tile => tile.dataset.item)")
    assert offered == ["no-spoon", "blue-cup", "two-people", "spoon-left"]
    expect(tab.get_by_text("leave empty")).to_have_count(0)
    tab.locator("#refine-upload").get_by_label("Prompt").fill("a cat")
    tab.press("Enter")
    tab.says("start from an image")


def test_a_download_has_the_image_just_accepted_and_a_stale_tab_catches_up(workspace, serve, visit):
    tab = open_loop(workspace, serve, visit, fails(*A["bbox"]))
    for stage in ("crop", "regenerate"):
        tab.click("#refine-step")
        at_stage(tab, stage)
    other = visit(tab.url, editor="#refine-editor")
    at_stage(other, "regenerate")
    run_to_the_end(other, 4)
    tab.get_by_label("Instruction").fill("too late")
    tab.click("#refine-step")
    at_stage(tab, "done")

    tab.button("Round 2").click()
    tab.shows("step-2").button("Matches").click()
    with tab.expect_download() as download:
        tab.button("Download").click()
    archive = zipfile.ZipFile(download.value.path())
    assert archive.read("final.png") == archive.read("step_02.png")
