"""The queue, on SQLite and on a real PostgreSQL server."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import false

from redmark.models.progress import Progress
from redmark.models.verdict import Verdict
from redmark.storage import accounts, runs
from redmark.storage.annotating import desk, head_starts, queue, review
from redmark.storage.annotating.stamps import Stale
from redmark.storage.annotating.team_report import Rate, team_report
from redmark.storage.selection import EVERYTHING
from redmark.storage.workspace import Workspace
from redmark.studio.workflows import exporting
from tests.support.data import Annotator, as_json, box, fill, items, load, predicted, records, said

A, B = box(10, 10, 110, 110), box(200, 150, 300, 250)


@pytest.fixture
def ws(any_workspace):
    return any_workspace


def drain(annotator):
    ids = []
    while annotator.card:
        ids.append(annotator.card["id"])
        annotator.answer()
    return ids


def settle(ws, pk, answer, *boxes, **more):
    review.settle(ws, "rev", desk.Save(id=f"review-{pk}", item=pk, answer=answer, boxes=list(boxes)), **more)


def test_eight_annotators_in_two_servers_get_eight_items_and_finish_each_once(ws):
    fill(ws, [{}] * 60)
    with Workspace(ws.folder, ws.database.engine.url) as second, ThreadPoolExecutor(8) as pool:
        team = [Annotator((ws, second)[i % 2], f"a{i}", depth=4) for i in range(8)]
        assert len(set(pool.map(lambda one: one.card["id"], team))) == 8
        done = [item for ids in pool.map(drain, team) for item in ids]
    assert sorted(done) == sorted(items(ws))
    assert ws.status().annotations == 60
    assert ws.tallies()["done"] == 60


def test_prefetching_leaves_a_short_queue_for_the_rest_of_the_team(ws):
    fill(ws, [{}] * 3)
    for name in "abc":
        accounts.add_user(ws, name, "long enough", accounts.Role.ANNOTATOR)
    assert [Annotator(ws, name, depth=4).card["id"] for name in "abc"] == ["i0", "i1", "i2"]


def test_one_person_in_several_windows_gets_different_items(ws):
    fill(ws, [{}] * 4)
    assert len({Annotator(ws, "local", depth=4).card["id"] for _ in range(4)}) == 4


def test_a_lease_expires_and_a_late_save_still_lands(ws, monkeypatch):
    fill(ws, [{}] * 2)
    slow, other, now = Annotator(ws, "slow", depth=2), Annotator(ws, "other"), time.time()
    assert slow.card
    assert other.card is None
    monkeypatch.setattr(queue.time, "time", lambda: now + 601)
    assert other.card["id"] == "i0"
    late = {"id": "late", "item": slow.held[0], "answer": True}
    assert slow.sync()["holding"] == [2]
    assert slow.sync(saves=[late])["saved"] == ["late"]


def test_items_sent_again_after_a_lost_reply_are_still_leased(ws):
    fill(ws, [{}] * 2)
    page = Annotator(ws, "ann")
    assert page.sync()["holding"] == page.sync(held=[])["holding"] == [1]
    assert Annotator(ws, "bob").card["id"] == "i1"


def test_a_closed_page_frees_its_items_and_a_reload_keeps_its_place_and_draft(ws):
    fill(ws, [{}] * 6)
    page = Annotator(ws, "ann", depth=2)
    page.sync()
    page.sync(drafts={2: {"answer": False, "boxes": [A]}})
    page.sync(closing=True)
    assert Annotator(ws, "bob").card["id"] == "i0"
    again = Annotator(ws, "ann")
    again.sync(opening=True)
    assert again.card["id"] == "i1"
    assert again.card["draft"]["boxes"][0]["bbox"] == A["bbox"]
    again.answer()
    assert desk.read_cards(ws, "ann", [2])[0].draft is None


def test_a_retried_save_lands_once_and_a_bad_one_fails_alone(ws):
    fill(ws, [{}] * 3)
    saves = [
        {"id": "good", "item": 1, "answer": False, "boxes": [A], "explanation": "nul \0 and 猫"},
        {"id": "pass-with-boxes", "item": 2, "answer": True, "boxes": [A]},
        {"id": "outside", "item": 2, "answer": False, "boxes": [box(900, 900, 950, 950)]},
        {"id": "no-item", "item": 99, "answer": True},
        {"id": "no-verdict", "item": 3},
    ]
    Annotator(ws, "ann", depth=3).sync()
    for _ in range(2):
        reply = Annotator(ws, "ann").sync(saves=saves)
        assert reply["saved"] == ["good"]
        assert len(reply["refused"]) == 4
    assert ws.status().annotations == 1


def test_origins_and_the_shown_prediction_are_recorded(ws):
    fill(ws, [{"predictions": [predicted(False, A, B)]}])
    moved = box(205, 150, 305, 250, origin="kept")
    Annotator(ws, "ann").answer(False, A | {"origin": "kept"}, moved, box(1, 1, 9, 9), shown_run="base")
    [revision] = records(ws)["i0"].annotations
    assert [region.origin for region in revision.boxes] == ["kept", "changed", "drawn"]
    assert revision.shown_run == "base"


def test_overlap_never_shows_anothers_answer_and_disagreement_goes_to_review(ws):
    fill(ws, [{"meta": {"truth": "secret"}}] * 4)
    ws.configure(overlap=2)
    ann, bob, cid = (Annotator(ws, name) for name in ("ann", "bob", "cid"))
    for answer in ([False, A], [False, A], [False, A], [True]):
        ann.answer(*answer, explanation="secret")
    for answer in ([False, box(12, 10, 110, 110)], [False, B], [True]):
        bob.answer(*answer)
    bob.answer(None, kind="skip", comment="blurry")
    assert "secret" not in json.dumps(bob.cards)
    assert cid.card is None

    truths = [
        item.truth and (item.stored_truth["answer"], [b["bbox"] for b in item.stored_truth.get("boxes", [])])
        for item in items(ws).values()
    ]
    assert truths == [(False, [A["bbox"]]), (False, []), None, (True, [])]
    listed = [(row.id, row.attention) for row in review.worklist(ws, "attention").items]
    assert listed == [("i2", "verdicts_differ"), ("i1", "boxes_differ"), ("i3", "skipped")]

    report = as_json(team_report(ws))
    assert (report["shared_items"], report["verdict_alpha"], report["box_f1"]) == (3, 0, 0.5)
    assert report["annotators"]["bob"]["skips"] == 1
    assert report["annotators"]["ann"]["peers"]["share"] == pytest.approx(1 / 3)
    settle(ws, 3, False, B)
    assert items(ws)["i2"].stored_truth["boxes"][0]["bbox"] == B["bbox"]
    assert review.worklist(ws, "attention").waiting == 2
    ws.configure(overlap=3)
    assert drain(cid) == ["i0", "i1", "i3"]


def test_an_answer_that_is_sent_back_is_withdrawn_and_comes_first(ws):
    fill(ws, [{}] * 3)
    accounts.add_user(ws, "ann", "long enough", accounts.Role.ADMIN)
    ann = Annotator(ws, "ann")
    review.send_back(ws, "rev", ann.answer(), "ann", "Look at the hands")
    assert (items(ws)["i0"].stored_truth, items(ws)["i0"].state) == (None, "open")
    assert Annotator(ws, "bob").card["id"] == "i2"
    ann.answer()
    assert ann.card["id"] == "i0"
    assert ann.card["revisions"][-1]["comment"] == "Look at the hands"
    ann.answer(False, A)
    assert [revision.kind for revision in records(ws)["i0"].annotations] == ["answer", "returned", "answer"]
    assert items(ws)["i0"].stored_truth["answer"] is False
    assert ann.card is None


def test_gold_items_look_like_any_other_and_score_the_annotator(ws):
    fill(ws, [{}] * 3)
    ws.configure(gold_share=1)
    settle(ws, 1, False, A, gold=True)
    ann = Annotator(ws, "ann")
    gold = ann.card
    ann.answer(True)
    assert gold["id"] == "i0"
    assert gold.keys() == ann.card.keys()
    assert not gold["revisions"]
    assert drain(ann) == ["i1", "i2"]
    assert items(ws)["i0"].stored_truth["answer"] is False
    assert as_json(team_report(ws))["annotators"]["ann"]["gold"] == {"n": 1, "share": 0}


def test_blind_items_never_reveal_their_prediction(ws):
    fill(ws, [{"predictions": [predicted(False, A)]}] * 30)
    ws.configure(blind_share=0.5)
    ann = Annotator(ws, "ann")
    while card := ann.card:
        assert card["blind"] == (card["prediction"] is None)
        ann.answer(True) if card["blind"] else ann.answer(False, A, shown_run="base")
    sway = as_json(team_report(ws))["sway"]
    assert 5 < sway["blind"]["verdict"]["n"] < 25
    assert (
        sway["blind"]["verdict"]["share"],
        sway["shown"]["verdict"]["share"],
    ) == (0, 1)
    filtered = Annotator(ws, "rev", depth=16, predicted="fail", finished=True)
    assert filtered.card
    assert not any(card["blind"] for card in filtered.cards.values())


def test_orders_and_filters(ws):
    confidences = [0.95, None, 0.45, 0.1]
    rows = [{"predictions": [predicted(p < 0.5, p_false=p)] if p else []} for p in confidences]
    rows[3] |= {"prompt": "100% Cat_", "meta": {"seed": 7, "odd": True}, "tags": ["hard"]}
    fill(ws, rows + [{}] * 8)

    def ids(depth=4, **view):
        page = Annotator(ws, "ann", depth=depth, **view)
        found = [card["id"] for card in page.sync()["cards"]]
        page.sync(closing=True)
        return found

    assert ids(order="uncertain") == ["i2", "i3", "i0", "i1"]
    assert ids(12, order="random") != ids(12)
    assert sorted(ids(12, order="random")) == sorted(ids(12))
    assert ids(predicted="fail") == ["i0"]
    assert ids(predicted="pass") == ["i2", "i3"]
    assert ids(1, predicted="none") == ["i1"]
    assert ids(search="100% cat_") == ids(search="i3") == ["i3"]
    assert ids(search="%") == ids(search="seed=7") == []
    as_reviewer = desk.sync(ws, "rev", desk.Sync(desk="r", view={"search": "seed=7 odd=true #hard"}), any_item=True)
    assert [card.id for card in as_reviewer.cards] == ["i3"]
    assert ids(search="'; drop table items; --") == []


def test_uncertainty_order_serves_items_with_no_predictions_and_the_desks_items_are_predicted_first(ws):
    fill(ws, [{}] * 5)
    assert Annotator(ws, "ann", order="uncertain", search="3").card["id"] == "i3"
    with ws.read() as connection:
        assert queue.awaiting_prediction(connection, "uncertain", 8, [], false()) == [4]
    runs.save_predictions(ws, runs.open_run(ws, "r", {"verifier": "x"}), {4: Verdict(answer=True, raw="nul \0")})
    with ws.read() as connection:
        assert queue.awaiting_prediction(connection, "import", 8, [], false()) == [1, 2, 3, 5]


def test_an_item_sent_to_the_queue_is_asked_again_even_of_the_same_person(ws):
    fill(ws, [{"annotations": [said(True)]}])
    ann = Annotator(ws, "ann")
    assert ann.card is None
    review.send_to_queue(ws, EVERYTHING)
    assert drain(ann) == ["i0"]
    assert ws.tallies()["open"] == 0


def test_a_later_skip_leaves_the_answer_standing(ws):
    fill(ws, [{"annotations": [said(False, A), said(None, kind="skip")]}])
    assert items(ws)["i0"].stored_truth["answer"] is False
    assert review.worklist(ws, "attention").items[0].attention == "skipped"


def test_an_imported_gold_item_keeps_its_truth_and_two_settings_change_together(ws):
    fill(ws, [{"gold": True, "annotations": [said(False, A)]}, {}, {"annotations": [said(True)]}])
    ws.configure(gold_share=1, overlap=2, shown_run="base")
    assert drain(Annotator(ws, "bob")) == ["i0", "i1", "i2"]
    assert items(ws)["i0"].stored_truth["answer"] is False
    assert as_json(team_report(ws))["annotators"]["bob"]["gold"] == {
        "n": 1,
        "share": 0,
    }


def test_an_annotator_reaches_only_the_items_that_were_handed_to_them(ws):
    fill(ws, [{}] * 4)
    ann = Annotator(ws, "ann")
    assert ann.card["pk"] == 1
    reply = ann.sync(
        saves=[{"id": "stolen", "item": 3, "answer": True}], drafts={4: {"answer": True}}, held=[1, 2], opening=True
    )
    assert list(reply["refused"]) == ["stolen"]
    assert (reply["holding"], [card["pk"] for card in reply["cards"]]) == ([1], [1])
    assert [card.pk for card in desk.read_cards(ws, "ann", [1, 2, 3, 4])] == [1]
    ann.sync(closing=True)
    assert ann.sync(saves=[{"id": "late", "item": 1, "answer": True}])["saved"] == ["late"]
    assert ws.status().annotations == 1


@pytest.mark.parametrize("order", ["import", "random", "uncertain"])
def test_prediction_stays_a_bounded_distance_ahead_of_the_desks(workspace, order):
    fill(workspace, [{}] * (2 * queue.PREDICTED_AHEAD))
    run_pk = runs.open_run(workspace, "desk", {"verifier": "any"})
    while waiting := desk.awaiting_prediction(workspace, order, 50, []):
        runs.save_predictions(workspace, run_pk, {item.pk: Verdict(answer=True, p_false=0.3) for item in waiting})
    assert workspace.status().runs == {"desk": queue.PREDICTED_AHEAD}
    Annotator(workspace, "ann", order=order).answer()
    assert len(desk.awaiting_prediction(workspace, order, 50, [])) == 1


def test_stale_work_is_refused_and_newer_work_stays(ws):
    fill(ws, [{}])
    a, b = Annotator(ws, "ann"), Annotator(ws, "ann")
    a.sync()
    assert not a.sync(drafts={1: {"explanation": "from a", "stamp": {"a": 1}}})["overtaken"]
    assert not b.sync(drafts={1: {"explanation": "from b", "stamp": {"a": 1, "b": 1}}})["overtaken"]
    late = {1: {"explanation": "a again", "stamp": {"a": 2}}}
    reply = a.sync(saves=[{"id": "stale", "item": 1, "answer": True, "stamp": {"a": 3}}], drafts=late)
    assert (list(reply["refused"]), reply["overtaken"]) == (["stale"], [1])
    assert desk.read_cards(ws, "ann", [1])[0].draft.explanation == "from b"

    save = {"id": "fresh", "item": 1, "answer": False, "stamp": {"a": 1, "b": 2}}
    assert b.sync(saves=[save])["saved"] == ["fresh"]
    b.sync(drafts={1: {"explanation": "slow in the post", "stamp": {"a": 1, "b": 1}}})
    assert desk.read_cards(ws, "ann", [1])[0].draft is None
    b.sync(drafts={1: {"explanation": "second thoughts", "stamp": {"a": 1, "b": 3}}})
    assert b.sync(saves=[save], drafts={1: {"boxes": "not boxes"}})["saved"] == ["fresh"]
    assert desk.read_cards(ws, "ann", [1])[0].draft.explanation == "second thoughts"


def test_a_review_lands_once_and_never_over_one_that_it_has_not_seen(ws):
    fill(ws, [{"annotations": [said(True)]}])
    seen = review.case(ws, 1).stamp
    first = desk.Save(id="one", item=1, answer=True, stamp=seen | {"p": 1})
    for _ in range(2):
        review.settle(ws, "ada", first)
    with pytest.raises(Stale):
        review.settle(ws, "bob", desk.Save(id="two", item=1, answer=False, stamp=seen | {"q": 1}), gold=True)
    with pytest.raises(Stale):
        review.send_back(ws, "bob", 1, "ann", "why?", seen)
    assert (ws.status().annotations, items(ws)["i0"].gold) == (2, False)
    seen = review.case(ws, 1).stamp
    Annotator(ws, "cy", finished=True).answer(False)
    with pytest.raises(Stale):
        review.settle(ws, "bob", desk.Save(id="three", item=1, answer=True, stamp=seen | {"q": 2}))


def test_going_back_and_skipping_withdraws_the_answer(ws):
    fill(ws, [{}])
    ann = Annotator(ws, "ann")
    ann.sync(saves=[{"id": "skip", "item": ann.answer(), "kind": "skip"}])
    assert (items(ws)["i0"].stored_truth, items(ws)["i0"].state) == (None, "done")
    assert team_report(ws).annotators["ann"].returned == 0


def test_a_sent_back_item_comes_next_and_goes_to_others_once_its_annotator_is_gone(ws):
    fill(ws, [{}] * 9)
    for name in ("ada", "ann"):
        accounts.add_user(ws, name, "long enough", accounts.Role.ADMIN)
    ann = Annotator(ws, "ann", depth=4)
    review.send_back(ws, "ada", ann.answer(), "ann", "Look again")
    assert ann.sync()["holding"] == [2, 1, 3, 4, 5]
    accounts.remove_user(ws, "ann")
    assert Annotator(ws, "ada").answer() == 1
    assert items(ws)["i0"].state == "done"


def test_the_first_admin_takes_over_locals_work_and_a_logout_frees_items(ws, tmp_path):
    fill(ws, [{}] * 6)
    local = Annotator(ws, "local", depth=4)
    local.answer()
    local.sync(drafts={3: {"explanation": "half done"}})
    exporting.export(ws, "jsonl", tmp_path / "before", Progress())
    accounts.add_user(ws, "ada", "long enough", accounts.Role.ADMIN)
    assert [work.pk for work in desk.recent_work(ws, "ada")] == [1]
    assert items(ws)["i0"].truth.annotator == "ada"
    assert load(ws, tmp_path / "before").annotations == 0
    token = accounts.log_in(ws, "ada", "long enough")
    ada = Annotator(ws, "ada", depth=9)
    assert ada.sync(opening=True)["holding"] == [3, 2, 4, 5, 6]
    assert ada.card["draft"]["explanation"] == "half done"
    accounts.log_out(ws, token)
    assert Annotator(ws, "bob").card["pk"] == 2


@pytest.mark.parametrize("order", ["import", "random", "uncertain"])
def test_a_leader_gets_the_same_items_with_a_head_start(ws, monkeypatch, order):
    monkeypatch.setattr(head_starts, "FAR_AHEAD", 2)
    monkeypatch.setattr(head_starts, "_RECHECK_SECONDS", -1)
    ws.configure(overlap=3)
    fill(ws, [{"predictions": [predicted(True, p_false=n % 4 / 10)]} for n in range(12)])
    leader = Annotator(ws, "leader", order=order)
    given = [leader.answer() for _ in range(5)]
    monkeypatch.setattr(head_starts, "_RECHECK_SECONDS", 60)
    assert head_starts.position_for(ws, "leader", order)
    given += [leader.answer() for _ in range(7)]
    follower = Annotator(ws, "follower", order=order)
    assert (given, leader.card) == ([follower.answer() for _ in range(12)], None)


def test_figures_keep_to_what_was_shown_and_a_changed_verdict_is_called_one(ws):
    fill(ws, [{"predictions": [predicted(True)]}])
    ann = Annotator(ws, "ann")
    pk = ann.answer(shown_run="base")
    fill(ws, [{"predictions": [predicted(False, run="later")]}])
    assert team_report(ws).sway["shown"].verdict == Rate(1, 1.0)
    review.settle(ws, "rev", desk.Save(id="r", item=pk, answer=True))
    ann.sync(saves=[{"id": "again", "item": pk, "answer": False}])
    assert review.worklist(ws, "attention").items[0].attention == "verdicts_differ"


def test_an_earlier_verifiers_background_predictions_are_made_again(ws):
    fill(ws, [{}, {"predictions": [predicted(True)]}])
    for name in ("old", "new"):
        assert [item.pk for item in desk.awaiting_prediction(ws, "import", 9, [], name)] == [1]
        runs.save_predictions(ws, runs.open_run(ws, f"desk:{name}", {"verifier": name}), {1: Verdict(answer=True)})
        assert not desk.awaiting_prediction(ws, "import", 9, [], name)
