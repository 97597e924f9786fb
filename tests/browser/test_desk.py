import threading

import pytest
from PIL import Image
from playwright.sync_api import expect

from redmark.storage import accounts
from tests.support import servers
from tests.support.data import box, fill, items, load, predicted, records, write_items
from tests.support.scripted import ScriptedHost, ScriptedVerifier, fails

BOX = box(100, 100, 200, 200, note="the model's note", fix="the model's fix")
FAILING = {"predictions": [predicted(False, BOX, explanation="why", reasoning="step by step")]}


def near(*corners, by=1):
    return [pytest.approx(list(one), abs=by) for one in corners]


def saved(workspace, item="i0"):
    return records(workspace)[item].annotations


@pytest.fixture
def desk(workspace, serve, visit):
    def open_desk(rows, size=(400, 300), **options):
        fill(workspace, rows, size)
        return visit(serve().url, **options).shows("i0")

    return open_desk


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_laptop_window_and_text_stays_text(desk, scheme):
    attack = "<img src=x onerror=alert(1)> ${alert(1)} "
    boxes = [box(10 * i, 10, 10 * i + 50, 90, label=attack, note=attack) for i in range(12)]
    tab = desk(
        [
            {
                "prompt": attack * 40,
                "references": ["a.png", "b.png"],
                "predictions": [predicted(False, *boxes, explanation=attack * 9)],
            }
        ],
        color_scheme=scheme,
    )
    assert tab.evaluate("[document.documentElement.scrollHeight, document.documentElement.scrollWidth]") == [768, 1366]
    for part in ("canvas", ".rm-prompt", ".rm-verdicts", ".rm-box-list", ".rm-footer", ".rm-references img >> nth=1"):
        expect(tab.locator(f"#editor {part}")).to_be_in_viewport(ratio=0.99)
    expect(tab.locator("#editor .rm-prompt")).to_contain_text("<img src=x")
    assert tab.evaluate("getComputedStyle(document.querySelector('#editor')).colorScheme") == scheme


def test_a_box_on_a_tall_image_survives_a_resize_and_a_reload(desk, workspace):
    tab = desk([{"predictions": [predicted(True)]}], (1500, 3000))
    tab.drag((750, 1500), (1560, 3040))
    tab.set_viewport_size({"width": 1000, "height": 600})
    tab.reload()
    assert tab.shows("i0").boxes() == near((750, 1500, 1500, 3000), by=6)
    tab.press("Enter")
    tab.says("All done")
    assert saved(workspace)[0].bboxes == near((750, 1500, 1500, 3000), by=6)


def test_a_turned_photo_shows_upright(workspace, serve, visit, tmp_path):
    sideways, exif = Image.new("RGB", (100, 200), "blue"), Image.Exif()
    sideways.paste("red", (0, 150, 50, 200))  # the top left corner, once upright
    exif[0x0112] = 6
    sideways.save(tmp_path / "turned.jpg", exif=exif)
    load(workspace, write_items(tmp_path, [{"image": "turned.jpg"}]))
    tab = visit(serve().url).shows("i0")
    tab.screenshot(path=tmp_path / "page.png")
    shot = Image.open(tmp_path / "page.png").convert("RGB")
    assert shot.getpixel(tab.at(20, 20))[0] > 200
    assert shot.getpixel(tab.at(180, 80))[2] > 200


def test_pointer_gestures(desk):
    tab = desk([{"predictions": [predicted(False, box(0, 0, 400, 300))]}])
    tab.drag((130, 130), (100, 100))  # backwards, and inside a box of the whole image
    tab.press("Escape")
    tab.drag((115, 115), (165, 115))
    assert tab.boxes() == near((0, 0, 400, 300), (150, 100, 180, 130))
    tab.drag((180, 130), (120, 60))  # a corner past its opposite
    assert tab.boxes()[1:] == near((120, 60, 150, 100))
    tab.press("z")
    assert tab.boxes()[1:] == near((150, 100, 180, 130))
    tab.press("Control+z", "Control+z")
    assert len(tab.boxes()) == 1
    tab.press("y", "Control+Shift+z")

    tab.mouse.move(*(point := tab.at(165, 115)))
    tab.mouse.wheel(0, -600)
    tab.wait_for_function("document.querySelector('#editor canvas').clientWidth > 2000")
    assert tab.at(165, 115) == pytest.approx(point, abs=2)
    tab.keyboard.down("Space")
    tab.drag((165, 115), (145, 105))
    tab.keyboard.up("Space")
    assert tab.at(165, 115)[0] < point[0] - 50
    tab.drag((165, 115), (170, 115))
    assert tab.boxes()[1:] == near((155, 100, 185, 130))
    assert tab.boxes("rm-ghost") == near((0, 0, 400, 300))


def test_pen_and_touch(desk):
    tab = desk([{"predictions": [predicted(True)]}], has_touch=True)
    send = tab.context.new_cdp_session(tab.page).send

    def touch(*fingers):
        for kind, index in (("touchStart", 0), ("touchMove", 1)):
            send(
                "Input.dispatchTouchEvent",
                {
                    "type": kind,
                    "touchPoints": [dict(zip("xy", f[index], strict=True)) | {"id": n} for n, f in enumerate(fingers)],
                },
            )
        send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    touch((tab.at(20, 20), tab.at(120, 100)))
    for kind, point in (("mousePressed", (200, 150)), ("mouseMoved", (300, 250)), ("mouseReleased", (300, 250))):
        send(
            "Input.dispatchMouseEvent",
            dict(zip("xy", tab.at(*point), strict=True))
            | {"type": kind, "button": "left", "buttons": 1, "pointerType": "pen"},
        )
    touch((tab.at(150, 200), tab.at(100, 200)), (tab.at(350, 50), tab.at(390, 20)))
    tab.wait_for_function("document.querySelector('#editor canvas').clientWidth > 1000")
    assert tab.boxes() == near((20, 20, 120, 100), (200, 150, 300, 250))


def test_the_keyboard(desk, workspace):
    tab = desk(
        [
            {"predictions": [predicted(False, BOX, box(10, 10, 60, 60, note="kept"))]},
            *[FAILING] * 4,
            {"predictions": [predicted(None)]},
        ]
    )
    tab.press("1", "ArrowRight", "Shift+ArrowDown", "Alt+ArrowRight", "x")
    tab.keyboard.type("a1 d t")
    tab.press("Enter")
    tab.shows("i0").press("c", "m", "a", "e")
    tab.keyboard.type("s b w")
    tab.press("Escape", "h")
    assert tab.boxes() == []
    tab.press("Enter")
    tab.shows("i1").press("r")
    tab.says("step by step")
    tab.press("Escape", "?")
    tab.says("Nudge the box")
    tab.press("Escape", "Enter")
    tab.shows("i2").press("t", "f", "t", "Enter")
    tab.shows("i3").press("Delete", "Enter")
    tab.says("Give a verdict first")
    tab.press("w", "Enter")
    tab.shows("i4").press("s")
    tab.keyboard.type("too dark")
    tab.press("Enter")
    tab.shows("i5").press("Enter")
    tab.shows("i5").saved()

    [first] = saved(workspace)
    assert first.explanation == "s b w"
    assert [region.model_dump(exclude_defaults=True) for region in first.boxes] == [
        {"bbox": [10, 10, 60, 60], "label": "extra", "note": "kept", "action": "modify", "origin": "kept"},
        {"bbox": [101, 110, 202, 210], "label": "missing", "fix": "a1 d t", "action": "add", "origin": "changed"},
    ]
    rest = [
        (one.kind, one.answer, len(one.boxes), one.explanation, one.comment)
        for key in ("i1", "i2", "i3", "i4", "i5")
        for one in saved(workspace, key)
    ]
    assert rest == [
        ("answer", False, 1, "", ""),
        ("answer", True, 0, "", ""),
        ("answer", False, 0, "", ""),
        ("skip", None, 0, "", "too dark"),
    ]


def test_back_and_revisions(desk, workspace):
    tab = desk([FAILING] * 3)
    tab.drag((150, 150), (200, 150))
    tab.press("z", "Enter")
    tab.shows("i1").press("b")
    assert tab.shows("i0").boxes() == near(BOX["bbox"])
    tab.press("t", "Enter")
    tab.shows("i1").saved()
    tab.reload()
    tab.shows("i1").press("b")
    tab.shows("i0").press("v")
    tab.get_by_role("button", name="Restore").last.click()
    tab.press("Enter")
    tab.shows("i1").saved()
    assert [revision.answer for revision in saved(workspace)] == [False, True, False]
    assert items(workspace)["i0"].stored_truth["boxes"]


def test_a_late_prediction_shows_on_its_own_item_and_never_replaces_an_edit(workspace, serve, visit):
    fill(workspace, [{}] * 3)
    gate = threading.Semaphore(0)
    verifier = ScriptedVerifier(
        lambda query, _: gate.acquire(timeout=30) and fails(50 * int(query.prompt[-1]), 10, 190, 90)
    )
    tab = visit(serve(ScriptedHost(verifier)).url).shows("i0")
    tab.drag((200, 200), (300, 280))
    gate.release()
    tab.says("Verifier: 1 error")
    assert (tab.boxes(), tab.boxes("rm-ghost")) == (near((200, 200, 300, 280)), near((0, 10, 190, 90)))
    tab.press("Enter")
    tab.shows("i1").press("t", "Enter")
    tab.shows("i2")
    gate.release()
    servers.wait_for(lambda: records(workspace)["i1"].predictions)
    tab.wait_for_timeout(1000)
    assert tab.boxes() == tab.boxes("rm-ghost") == []
    gate.release()
    tab.says("Verifier: 1 error")
    assert tab.boxes() == near((100, 10, 190, 90))
    assert saved(workspace)[0].shown_run == "desk:scripted"


def test_nothing_is_lost_to_a_dead_server_a_lost_reply_or_a_closed_tab(workspace, visit):
    fill(workspace, [FAILING] * 8)
    accounts.add_user(workspace, "ann", "long enough", accounts.Role.ANNOTATOR)
    with servers.StudioProcess(workspace.folder) as studio:
        tab = visit(studio.url)
        tab.log_in("ann", "long enough")
        tab.shows("i0")
        expect(tab.get_by_role("tab")).to_have_count(1)
        tab.route("**/desk/sync", lambda route: route.fetch() and route.abort(), times=2)
        tab.press("Enter")
        tab.shows("i1").saved()
        tab.wait_for_load_state("networkidle")

        studio.kill()
        tab.press("Enter")
        tab.shows("i2").press("t", "Enter")
        tab.shows("i3").says("2 not saved yet")
        studio.start()
        tab.saved()

        studio.kill()
        tab.press("Enter")
        tab.shows("i4").drag((150, 150), (200, 180))
        profile = tab.context
        tab.close()
        studio.start()
        tab = visit(studio.url, profile).shows("i4")
        assert tab.boxes() == near((150, 130, 250, 230))
        tab.saved()
    assert [len(record.annotations) for record in records(workspace).values()] == [1, 1, 1, 1, 0, 0, 0, 0]


def test_a_draft_follows_its_annotator_to_another_browser_and_two_browsers_get_different_items(workspace, serve, visit):
    fill(workspace, [FAILING] * 12)
    url = serve().url
    first = visit(url).shows("i0")
    assert visit(url).current() != "i0"
    with first.expect_response(lambda response: '"drafts":{"1"' in (response.request.post_data or "")):
        first.drag((150, 150), (200, 150))
    first.context.close()
    assert visit(url).shows("i0").boxes() == near((150, 100, 250, 200))


def test_order_and_filter(desk):
    tab = desk([{"predictions": [predicted(p < 0.5, p_false=p)]} for p in (0.99, 0.02, 0.55, 0.3)])
    tab.get_by_label("Order").select_option("uncertain")
    tab.shows("i2").get_by_label("Filter").select_option("pass")
    tab.shows("i3").press("Enter")
    tab.shows("i1").press("Enter")
    tab.says("Nothing matches")


def test_a_correction_that_is_left_unsaved_comes_up_again_and_a_missing_image_cannot_be_accepted(desk, workspace):
    tab = desk([FAILING] * 5 + [FAILING | {"image": "gone.png"}])
    workspace.images.path(items(workspace)["i5"].image).unlink()
    tab.press("Enter")
    tab.shows("i1").press("Enter")
    tab.shows("i2").press("b")
    tab.shows("i1").press("t", "b")
    tab.shows("i0").press("Enter")
    for item in ("i1", "i2", "i3", "i4"):
        tab.shows(item).press("Enter")
    tab.says("The image is missing")
    tab.press("Enter")
    tab.saved()
    assert items(workspace)["i1"].stored_truth["answer"] is True
    assert not saved(workspace, "i5")
