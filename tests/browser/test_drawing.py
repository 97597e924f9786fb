"""Only what somebody meant becomes an answer, and a box takes one click or a few keys."""

import pytest
from playwright.sync_api import expect

from redmark.assets import ASSETS
from redmark.models.metrics import iou
from redmark.models.pointing import ObjectFinder
from redmark.models.progress import Progress
from redmark.models.verdict import Box
from redmark.storage import accounts
from tests.support import servers
from tests.support.data import box, fill, items, predicted, records
from tests.support.scripted import ScriptedHost

PASSING = {"predictions": [predicted(True)]}
FAILING = {"predictions": [predicted(False, box(100.5, 100.25, 200.5, 200.75))]}
SPOON = Box(325, 67, 425, 326)  # in the example coffee.jpg, by eye


@pytest.fixture
def desk(workspace, serve, visit):
    def open_desk(rows, host=None):
        fill(workspace, rows)
        tab = visit((studio := serve(host)).url).shows("i0")
        tab.studio = studio
        return tab

    return open_desk


def truth(workspace, item="i0"):
    servers.wait_for(lambda: items(workspace)[item].truth)
    return items(workspace)[item].truth


def test_a_double_click_saves_one_item_and_fast_keys_save_many(desk, workspace):
    tab = desk([PASSING] * 5)
    tab.wait_for_load_state("networkidle")
    tab.button("Save").dblclick(delay=60)
    tab.shows("i1").saved()
    assert workspace.status().annotations == 1
    tab.press("Enter", "Enter")
    tab.shows("i3")


def test_a_second_enter_after_a_dialog_answers_nothing(desk, workspace):
    tab = desk([PASSING] * 3)
    tab.wait_for_load_state("networkidle")
    tab.press("s")
    # In one go, so that a busy machine puts no pause between the two.
    tab.evaluate("""async () => {
        const second = new KeyboardEvent("keydown", {key: "Enter", bubbles: true});
        document.querySelector("dialog form").requestSubmit();
        await new Promise(resolve => setTimeout(resolve));
        document.body.dispatchEvent(second);
    }""")
    tab.saved()
    tab.shows("i1")


def test_words_typed_after_n_are_never_keys(desk, workspace):
    tab = desk([PASSING, FAILING])
    tab.keyboard.type("ntwo\n\n")
    tab.shows("i1").press("Escape")
    tab.keyboard.type("ntwo\n\n")
    assert (truth(workspace).answer, truth(workspace).explanation) == (True, "two")
    assert truth(workspace, "i1").boxes[0].note == "two"


def test_has_errors_waits_for_a_mark(desk, workspace):
    tab = desk([PASSING])
    tab.press("f", "Enter")
    tab.says("Box the error")
    expect(tab.button("Has errors")).to_have_attribute("aria-pressed", "true")
    expect(tab.button("All wrong")).to_have_attribute("aria-pressed", "false")
    assert not records(workspace)["i0"].annotations


def test_tab_then_enter_saves(workspace, serve, visit):
    fill(workspace, [PASSING, FAILING, PASSING])
    accounts.add_user(workspace, "ada", "long enough", accounts.Role.ADMIN)
    tab = visit(serve().url)
    tab.log_in("ada", "long enough")
    tab.shows("i0").press("Tab", "Enter")
    tab.shows("i1").press("Tab", "Enter")
    tab.shows("i2")


def test_a_long_prompt_scrolls_by_key_and_the_view_starts_afresh(desk, workspace):
    tab = desk([FAILING | {"prompt": f"{number} " + "a long prompt " * 200} for number in range(2)])
    prompt = tab.locator("#editor .rm-prompt")
    fitted = tab.at(0, 0)
    prompt.hover()
    tab.press("ArrowDown", "PageDown", "+")
    assert prompt.evaluate("element => element.scrollTop") > 50
    tab.press("Enter")
    assert (tab.shows("i1").at(0, 0), prompt.evaluate("element => element.scrollTop")) == (fitted, 0)
    assert truth(workspace).boxes[0].origin == "kept"


def test_pulling_one_edge_leaves_the_other_three(desk, workspace):
    tab = desk([FAILING])
    tab.drag((200.5, 150), (250, 150))
    tab.press("Enter")
    assert truth(workspace).bboxes == [(100.5, 100.25, pytest.approx(250, abs=1), 200.75)]


def test_labels_that_are_numbers_keep_their_keys(desk, workspace):
    workspace.configure(labels={"extra": "delete", "2": "add", "1": "modify"})
    tab = desk([FAILING] * 2)
    tab.press("2", "Enter")
    tab.shows("i1").press("3", "Enter")
    assert [truth(workspace, key).boxes[0].label for key in ("i0", "i1")] == ["2", "1"]


def test_without_the_models_a_click_says_so_and_keys_and_drags_still_draw(desk, workspace):
    tab = desk([PASSING])
    tab.mouse.click(*tab.at(50, 50))
    tab.says("Drag a box")
    tab.drag((10, 10), (60, 60))
    tab.press("Shift+D", "Shift+ArrowLeft", "Alt+Shift+ArrowDown", "Enter")
    assert truth(workspace).bboxes[1] == (140, 113, 240, 198)


def test_real_models_box_an_object_by_a_click_a_snap_or_a_key(desk, workspace):
    host = ScriptedHost()
    host.loaded_object_finder = ObjectFinder(Progress())
    tab = desk([PASSING | {"image": str(ASSETS / "examples" / "coffee.jpg")}], host)
    servers.wait_for(lambda: tab.wait_for_timeout(100) or tab.studio.objects._encoded, 120)
    drawn = tab.locator("#editor .rm-box")

    tab.mouse.click(*tab.at(362, 280))
    expect(drawn).to_have_count(1)
    choices = [tab.boxes()[0]]
    for _ in range(2):
        tab.mouse.click(*tab.at(362, 280))
        choices += tab.boxes()
    assert len(choices) == 3
    assert choices[0] != choices[1]
    assert max(iou(Box(*choice), SPOON) for choice in choices) > 0.6
    tab.press("z")
    expect(drawn).to_have_count(0)

    tab.press("]")
    expect(drawn).to_have_count(1)
    first = tab.boxes()
    tab.press("]")
    assert tab.boxes() != first
    tab.press("[")
    assert tab.boxes() == first

    tab.press("z")
    tab.drag((140, 5), (450, 330))
    with tab.expect_response("**/objects/find"):
        tab.press("Shift+S")
    servers.wait_for(lambda: iou(Box(*tab.boxes()[0]), Box(170, 17, 411, 307)) > 0.8)  # the cup

    tab.press("]", "2", "Enter")  # faster than the box comes
    assert [region.label for region in truth(workspace).boxes] == ["artifact", "extra"]
