"""Two tabs, two browsers and two reviewers: newer work is never lost without a choice."""

import pytest
from playwright.sync_api import expect

from redmark.storage import accounts
from redmark.storage.annotating import desk
from tests.support import servers
from tests.support.data import Annotator, box, fill, items, predicted, records, said

FAILING = {"predictions": [predicted(False, box(100, 100, 200, 200))]}
DISPUTED = {"annotations": [said(True), said(False, box(10, 10, 90, 90), annotator="bob")], **FAILING}
PASSWORD = "long enough"


def answers(workspace, item="i0"):
    return [(one.kind, one.answer, len(one.boxes)) for one in records(workspace)[item].annotations]


def has_draft(workspace):
    return desk.read_cards(workspace, "local", [1])[0].draft


def test_a_draft_that_was_finished_elsewhere_does_not_return(workspace, serve, visit):
    fill(workspace, [FAILING] * 2)
    url = serve().url
    first = visit(url).shows("i0")
    first.drag((150, 150), (200, 150))
    servers.wait_for(lambda: has_draft(workspace))
    profile = first.context
    first.close()
    second = visit(url).shows("i0")
    second.drag((10, 10), (60, 60))
    second.press("Enter")
    second.shows("i1").saved()
    second.close()
    visit(url, profile).shows("i1")
    assert answers(workspace) == [("answer", False, 2)]


@pytest.mark.parametrize(("key", "last"), [("k", ("answer", False, 0)), ("u", ("answer", True, 0))])
@pytest.mark.parametrize("is_saved", [False, True])
def test_an_edit_that_missed_newer_work_waits_for_a_choice(workspace, serve, visit, key, last, is_saved):
    fill(workspace, [FAILING])
    url = serve().url
    first = visit(url).shows("i0")
    first.route("**/desk/*", lambda route: route.abort())
    first.press("t", *["Enter"] * is_saved)
    second = visit(url).shows("i0")
    second.press("w", "Enter")
    second.says("All done")
    first.unroute("**/desk/*")
    first.says("Newer work on this item is shown")
    first.press("Enter")
    first.says("Choose first")
    assert answers(workspace) == [("answer", False, 0)]
    first.press(key, "Enter")
    first.says("All done")
    assert answers(workspace)[-1] == last


def test_a_conflict_never_takes_the_desk_from_somebody_who_is_typing(workspace, serve, visit):
    fill(workspace, [FAILING] * 2)
    tab = visit(serve().url).shows("i0")
    tab.route("**/desk/*", lambda route: route.abort())
    tab.press("w", "Enter")
    tab.shows("i1").press("e")
    elsewhere = Annotator(workspace, "local")
    elsewhere.sync(saves=[{"id": "other", "item": 1, "answer": True}], drafts={2: {"answer": True}}, closing=True)
    tab.unroute("**/desk/*")
    tab.says("comes back next")
    tab.keyboard.type("the duck, two wings", delay=150)
    expect(tab.shows("i1").locator("#editor textarea")).to_have_value("the duck, two wings")
    assert answers(workspace) == [("answer", True, 0)]


def test_a_second_reviewer_sees_the_firsts_review_and_a_retry_lands_once(workspace, serve, visit):
    fill(workspace, [DISPUTED])
    url = serve().url + "/#review"
    first, second = (visit(url, editor="#review-editor").shows("i0") for _ in range(2))
    first.route("**/review/settle", lambda route: route.fetch() and route.abort(), times=1)
    first.press("t", "Enter")
    first.says("cannot be reached")
    first.press("Enter")
    first.says("Nothing to review")
    second.press("w", "Enter")
    second.says("It was reviewed, answered or given another prompt meanwhile")
    assert answers(workspace)[2:] == [("review", True, 0)]
    second.press("Enter", "u", "Enter")
    second.says("Nothing to review")
    assert answers(workspace)[2:] == [("review", True, 0), ("review", False, 0)]


def test_a_reviewers_unsaved_edit_outlives_the_list_and_a_reload(workspace, serve, visit):
    fill(workspace, [DISPUTED, {"annotations": [said(True)], **FAILING}])
    url = serve().url
    tab = visit(url + "/#review", editor="#review-editor").shows("i0")
    tab.drag((200, 200), (300, 280))
    tab.get_by_label("Show").select_option("gold")
    tab.says("Nothing to review")
    tab.get_by_label("Show").select_option("attention")
    tab.says("Your unsaved edit is back")
    assert len(tab.shows("i0").boxes()) == 1

    tab = visit(url + "/#inspect?run=base&item=i1", editor="#inspect-editor").shows("i1")
    tab.drag((200, 200), (300, 280))
    tab.reload()
    tab.shows("i1").says("Your unsaved edit is back")
    tab.press("Enter")
    tab.says("Saved as the reviewed truth")
    assert answers(workspace, "i1")[-1] == ("review", False, 1)


def test_settings_keep_an_unsaved_edit_and_never_undo_anothers(workspace, serve, visit):
    tab = visit(serve().url)
    tab.open_tab("Team")
    guidelines = tab.get_by_label("Guidelines").locator("visible=true")
    expect(tab.get_by_label("Annotators an item")).to_have_value("1")
    guidelines.fill("Box tightly.")
    tab.open_tab("Library")
    workspace.configure(overlap=2, guidelines="Somebody else's.")
    tab.open_tab("Team")
    expect(tab.get_by_label("Annotators an item")).to_have_value("2")
    expect(guidelines).to_have_value("Box tightly.")
    workspace.configure(overlap=3)
    tab.button("Save settings").click()
    tab.says("somebody was first")
    assert workspace.settings().guidelines == "Somebody else's."
    tab.button("Save settings").click()
    tab.says("Saved.")
    assert (workspace.settings().guidelines, workspace.settings().overlap) == ("Box tightly.", 3)


def test_each_account_button_does_only_its_own_job(workspace, serve, visit):
    for name, role in (("ada", accounts.Role.ADMIN), ("rev", accounts.Role.REVIEWER)):
        accounts.add_user(workspace, name, PASSWORD, role)
    tab = visit(serve().url)
    tab.log_in("ada", PASSWORD)
    tab.open_tab("Team")
    tab.get_by_label("Name", exact=True).fill("rev")
    tab.get_by_label("Password").fill("another password")
    tab.get_by_role("button", name="Add", exact=True).click()
    tab.says("already a user")
    assert accounts.log_in(workspace, "rev", PASSWORD)
    tab.button("Set password").click()
    tab.says("Changed the password")
    assert accounts.log_in(workspace, "rev", "another password")
    assert ("rev", "reviewer") in accounts.list_users(workspace)


def test_somebody_on_another_tab_holds_no_items(workspace, serve, visit):
    fill(workspace, [FAILING] * 4)
    tab = visit(serve().url).shows("i0")
    other = Annotator(workspace, "bob", depth=9)
    assert other.card is None
    tab.open_tab("Library")
    servers.wait_for(lambda: len(other.sync()["holding"]) == 4)
    other.answer()
    other.sync(closing=True)
    tab.open_tab("Annotate")
    tab.shows("i1")


def test_a_new_blind_share_reaches_the_prefetched_items(workspace, serve, visit):
    fill(workspace, [FAILING] * 4)
    tab = visit(serve().url).shows("i0")
    workspace.configure(blind_share=1)
    for _ in range(2):  # the page asks again only once it has taken in the first reply
        tab.wait_for_event("response", lambda reply: "desk/cards" in reply.url and '"blind":true' in reply.text())
    tab.press("Enter")
    tab.shows("i1").says("No prediction is shown")
    tab.press("t", "Enter")
    tab.shows("i2").saved()
    assert [items(workspace)[key].truth.blind for key in ("i0", "i1")] == [False, True]
