"""The Library, and the grid that Inspect shares with it."""

from PIL import Image
from playwright.sync_api import expect

from redmark.assets import ASSETS
from redmark.models.progress import Progress
from redmark.storage import accounts, deleting, editing
from tests.support.data import box, fill, items, load, predicted, records, said

A = box(20, 20, 120, 120)


def tile(tab, item_id):
    return tab.locator(f".rm-grid [data-item='{item_id}']").locator("visible=true")


def search(tab, text):
    tab.get_by_label("Search", exact=True).locator("visible=true").fill(text)
    tab.press("Enter")


def act(tab, name, confirmation, typed=None):
    tab.get_by_label("Act on these items").locator("visible=true").select_option(name)
    if typed:
        tab.locator("dialog input").fill(typed)
    tab.locator("dialog").get_by_role("button", name=confirmation, exact=True).click()


def test_scrolling_searching_facets_and_back(workspace, serve, visit):
    fill(workspace, [{"meta": {"generator": f"Model {i % 3}", "rank": -i}} for i in range(900)])
    tab = visit(f"{serve().url}/#library", editor="#library-editor")
    tab.says("900 items")
    expect(tab.locator("#tab-library .rm-shelves")).to_be_visible()  # it began outside the tab
    expect(tab.locator(".rm-early")).to_have_count(0)
    tab.locator(".rm-shelves .rm-grid").evaluate("grid => { grid.scrollTop = grid.scrollHeight }")
    expect(tile(tab, "i899")).to_be_in_viewport()
    assert tab.locator(".rm-cell").count() < 100

    tab.button("Model 1").click()
    tab.says("300 items")
    expect(tab.get_by_label("Search", exact=True).locator("visible=true")).to_have_value('generator="Model 1"')
    tab.get_by_label("Sort").locator("visible=true").select_option("meta.rank")
    expect(tab.locator(".rm-shelves .rm-tile").first).to_have_attribute("data-item", "i898")
    tile(tab, "i898").click()
    tab.shows("i898").press("ArrowRight")
    tab.shows("i895").reload()
    tab.shows("i895").press("ArrowRight")
    tab.shows("i892").go_back()
    expect(tile(tab, "i898")).to_be_visible()
    search(tab, "rank<low")
    tab.says("needs a number")
    expect(tab.locator(".rm-shelves .rm-tile")).to_have_count(0)
    tab.go_back()
    tab.says("300 items")


def test_actions_show_their_count_and_act_on_nothing_else(workspace, serve, visit):
    fill(workspace, [{}] * 6)
    tab = visit(f"{serve().url}/#library")
    tile(tab, "i1").click(modifiers=["Control"])
    tile(tab, "i3").click(modifiers=["Shift"])
    tab.get_by_label("Sort").locator("visible=true").select_option("-import")
    expect(tab.locator(".rm-shelves .rm-tile").first).to_have_attribute("data-item", "i5")
    act(tab, "Tag", "Tag 3 items", "hands")
    tab.says("Changed 3 items.")
    tab.button("Clear selection").click()
    tab.locator("[data-term='#hands']").click()
    act(tab, "Verify", "Verify 3 items", "mine")
    tab.says("predicted 3 items")
    act(tab, "Archive", "Archive 3 items")
    tab.says("Archived 3 items.")
    act(tab, "Bring back", "Bring back 3 items")
    tab.says("Brought back 3 items.")
    act(tab, "Repair", "Repair 3 items")
    tab.says("3 items: 0 fixed, 3 unchanged")
    act(tab, "Set meta", "Set meta on 3 items", "by=me")
    tab.says("Changed 3 items.")
    assert [item.id for item in items(workspace).values() if item.meta] == ["i1", "i2", "i3"]

    tab.get_by_label("Act on these items").locator("visible=true").select_option("Delete")
    tab.says("cannot be undone")
    editing.amend(workspace, [1], editing.Amendment(add_tags=["hands"]))
    tab.button("Delete 3 items").click()
    tab.says("now has 4 items. Nothing was done")
    tab.press("Escape")
    act(tab, "Delete", "Delete 4 items")
    tab.says("Deleted 4 items.")
    assert list(items(workspace)) == ["i4", "i5"]

    fill(workspace, [{"id": "late", "prompt": "late"}])
    search(tab, "")
    tab.locator("[data-term='import:2']").click()
    tab.button("Undo this import").click()
    tab.button("Delete 1 item").click()
    tab.says("Deleted 1 item.")
    assert list(items(workspace)) == ["i4", "i5"]


def test_a_prompt_is_corrected_and_the_old_answer_confirmed(workspace, serve, visit):
    judged = {"annotations": [said(False, A)], "predictions": [predicted(True, run="old"), predicted(False, A)]}
    fill(workspace, [judged | {"meta": {"seed": 7, "by": "x"}}])
    tab = visit(f"{serve().url}/#library?item=i0", editor="#library-editor").shows("i0")
    tab.says("old: matches")
    tab.button("Edit prompt and meta").click()
    tab.locator("dialog").get_by_label("Prompt", exact=True).fill("a <b>cat</b>")
    tab.locator("dialog").get_by_label("Meta", exact=True).fill("seed=7\nby=y")
    tab.button("Save changes").click()
    tab.says("Earlier prompt: prompt 0")
    item = items(workspace)["i0"]
    assert (item.prompt, item.meta, item.truth) == ("a <b>cat</b>", {"seed": 7, "by": "y"}, None)
    tab.button("Use for this prompt").click()
    tab.shows("i0").press("Enter")
    tab.says("Saved as the reviewed truth")
    assert items(workspace)["i0"].truth.bboxes == [tuple(A["bbox"])]


def test_an_open_desk_follows_a_corrected_prompt_and_a_deletion(workspace, serve, visit):
    fill(workspace, [{}] * 3)
    tab = visit(serve().url).shows("i0")
    editing.edit(workspace, "i0", "a heron", editing.Amendment())
    tab.says("heron")
    tab.shows("i0").press("t", "Enter")
    tab.shows("i1").saved()
    assert records(workspace)["i0"].annotations[0].answer
    deleting.delete_items(workspace, [items(workspace)["i1"].pk], Progress())
    tab.shows("i2")


def test_a_reviewer_sees_it_and_cannot_delete(workspace, serve, visit):
    fill(workspace, [{}])
    for name, role in (("ada", "admin"), ("rex", "reviewer")):
        accounts.add_user(workspace, name, "long enough", accounts.Role(role))
    tab = visit(serve().url)
    tab.log_in("rex", "long enough")
    tab.shows("i0").open_tab("Library")
    expect(tab.get_by_label("Act on these items").locator("option")).to_have_text(
        ["Act on all these…", "Tag", "Untag", "Queue"]
    )
    expect(tab.locator("#library-files")).to_be_hidden()


def test_a_link_into_inspect_opens_any_picture_and_names_an_unknown_run(workspace, serve, visit):
    rows = [{"annotations": [said(False, A)], "predictions": [predicted(True, p_false=i / 1000)]} for i in range(500)]
    rows[250]["meta"] = {"rare": "yes"}
    fill(workspace, rows)
    url = serve().url
    tab = visit(f"{url}/#inspect?run=base&item=i400", editor="#inspect-editor").shows("i400")
    tab.says("i400: False pass")
    tab.press("t", "Enter")
    tab.says("i400: Right pass")
    tab.press("Escape")
    tab.get_by_label("Slice by").select_option("rare")
    tab.says("how often the verifier is right")
    tab.locator(".rm-scores th", has_text="yes").click()
    act(tab, "Tag", "Tag 1 item", "odd")
    tab.says("Changed 1 item.")
    assert items(workspace)["i250"].tags == ["odd"]
    tab.go_back()
    tab.says("All scored items: 500")
    tab.goto(f"{url}/#inspect?run=gone")
    tab.says('There is no run "gone"')
    expect(tab.locator(".rm-scores")).to_be_hidden()


def test_similar_pictures_and_near_duplicates(workspace, serve, visit, tmp_path):
    (tmp_path / "in").mkdir()
    for name, photo, quality in (("a", "coffee", 95), ("b", "rocket", 95), ("c", "coffee", 70)):
        Image.open(ASSETS / f"examples/{photo}.jpg").save(tmp_path / f"in/{name}.jpg", quality=quality)
    load(workspace, tmp_path / "in", default_prompt="a picture")
    load(workspace, tmp_path / "in/a.jpg", default_prompt="the same file")
    tab = visit(f"{serve().url}/#library?item=a", editor="#library-editor").shows("a")
    tab.button("Find similar").click()
    tab.says("most like a", 120_000)
    expect(tab.locator(".rm-shelves .rm-tile").nth(1)).to_have_attribute("data-item", "c")
    tab.button("Near-duplicates").click()
    tab.button("Select all but the first").click()
    act(tab, "Archive", "Archive 1 item")
    tab.says("Archived 1 item.")
    assert items(workspace)["c"].archived
