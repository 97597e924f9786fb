"""Correcting items in place, by hand and by import."""

import pytest

from redmark.models.errors import RedmarkError
from redmark.models.progress import Progress
from redmark.models.verdict import Verdict
from redmark.storage import editing, runs, tiles
from redmark.storage.annotating import review, stamps
from redmark.storage.annotating.desk import Save
from redmark.storage.editing import Amendment
from redmark.storage.scoring.evaluation import evaluate
from redmark.storage.workspace import Workspace
from redmark.studio.workflows import exporting
from tests.support.data import Annotator, box, fill, items, load, predicted, records, said, write_items

JUDGED = {"annotations": [said(False, box(1, 1, 9, 9, span=[0, 8]))], "predictions": [predicted(False)], "gold": True}


def test_a_corrected_prompt_keeps_the_id_and_history_and_loses_its_truth(any_workspace, tmp_path):
    fill(any_workspace, [JUDGED, {}])
    item = editing.edit(any_workspace, "i0", " cat ", Amendment())
    assert (item.id, item.prompt, item.truth, item.state, item.gold) == ("i0", "cat", None, "open", False)
    assert evaluate(any_workspace, "base").n == 0
    [earlier] = tiles.in_full(any_workspace, "i0").earlier_prompts
    assert (earlier.prompt, earlier.annotations[0].bboxes, earlier.predictions[0].run) == (
        "prompt 0",
        [(1, 1, 9, 9)],
        "base",
    )

    exporting.export(any_workspace, "jsonl", tmp_path / "out", Progress())
    with Workspace(tmp_path / "other") as other:
        assert not load(other, tmp_path / "out").problems
        assert records(other) == records(any_workspace)
    for prompt, cause in (("prompt 1", '"i1" already has'), (" ", "1 to 20,000")):
        with pytest.raises(RedmarkError, match=cause):
            editing.edit(any_workspace, "i0", prompt, Amendment(add_tags=["half done"]))
    assert items(any_workspace)["i0"].tags == []
    with pytest.raises(stamps.Stale):
        editing.edit(any_workspace, "i0", "dog", Amendment(), based_on="prompt 0")


def test_work_on_the_old_prompt_that_arrives_late_is_not_stored(workspace):
    fill(workspace, [{}])
    before = items(workspace)["i0"]
    person = Annotator(workspace, "bob")
    seen = person.card["stamp"]
    reviewed = review.case(workspace, before.pk).stamp
    editing.edit(workspace, "i0", "cat", Amendment())
    assert (
        "s" in person.sync(saves=[{"id": "s", "item": before.pk, "answer": True, "stamp": seen | {"p": 1}}])["refused"]
    )
    with pytest.raises(stamps.Stale):
        review.settle(workspace, "rev", Save(id="r", item=before.pk, answer=True, stamp=reviewed))
    run = runs.open_run(workspace, "live", {"verifier": "v"})
    assert runs.save_predictions(workspace, run, {before.pk: Verdict(answer=True)}, {before.pk: before.identity}) == 0


def test_two_peoples_tags_and_meta_add_up(workspace):
    fill(workspace, [{"tags": ["old"], "meta": {"a": 1, "b": 2, "n": None}}])
    editing.amend(workspace, [1], Amendment(add_tags=["#hands"], meta={"a": True}))
    editing.amend(workspace, [1], Amendment(add_tags=["text"], remove_tags=["old"], meta={"b": None}))
    assert items(workspace)["i0"].tags == ["hands", "text"]
    assert items(workspace)["i0"].meta == {"a": True, "n": None}
    assert editing.amend(workspace, [1, 99], Amendment(add_tags=["text"])) == 0


def test_an_import_offers_a_changed_prompt_or_meta_and_makes_it_when_told(any_workspace, tmp_path):
    load(any_workspace, write_items(tmp_path / "in", [JUDGED, {"meta": {"seed": 1}}]))
    fixed = write_items(tmp_path / "in", [{"prompt": "cat", "annotations": [said(True)]}, {"meta": {"seed": 2}}])
    before = records(any_workspace)
    report = load(any_workspace, fixed)
    assert (report.added, report.updates_offered, records(any_workspace)) == (0, 2, before)
    assert "--update" in report.summary()

    assert load(any_workspace, fixed, on_change="update").updated == 2
    after = items(any_workspace)
    assert (after["i0"].prompt, after["i0"].truth.answer, after["i1"].meta) == ("cat", True, {"seed": 2})
    assert load(any_workspace, fixed, on_change="update").updated == 0
    assert load(any_workspace, write_items(tmp_path / "in", [{"prompt": "dog"}]), on_change="keep_both").added == 1


@pytest.mark.parametrize("name", ["jsonl", "csv"])
def test_answers_in_a_corrected_export_stay_with_the_old_prompt(workspace, tmp_path, name):
    fill(workspace, [{"annotations": [said(True)], "predictions": [predicted(True, p_false=0.123456)]}])
    exporting.export(workspace, name, tmp_path / "out", Progress())
    [table] = (tmp_path / "out").glob(f"*.{name}")
    original = table.read_bytes()
    table.write_bytes(original.replace(b"prompt 0", b"a bicycle"))
    for _ in range(2):
        assert not load(workspace, table, on_change="update").problems
        record = records(workspace)["i0"]
        assert (record.prompt, record.annotations, record.predictions) == ("a bicycle", [], [])
    table.write_bytes(original)
    assert "keeps its corrected prompt" in " ".join(load(workspace, table, on_change="update").notes)
    assert items(workspace)["i0"].prompt == "a bicycle"


def test_what_is_a_new_item_and_what_an_old_copy(workspace, tmp_path):
    two_captions = [{"id": "a", "prompt": "one"}, {"id": "a", "prompt": "two"}]
    assert load(workspace, write_items(tmp_path / "in", two_captions)).added == 2
    three = [*two_captions, {"id": "a", "prompt": "three"}, {"id": None, "prompt": "four"}]
    assert load(workspace, write_items(tmp_path / "in", three), on_change="update").added == 2
    editing.edit(workspace, "shared", "five", Amendment())
    report = load(workspace, write_items(tmp_path / "in", three))
    assert (report.added, report.known) == (0, 4)


def test_an_explanation_alone_keeps_an_item_blind(workspace):
    fill(workspace, [{"annotations": [said(True, blind=True)], "predictions": [predicted(True)]}])
    review.settle(workspace, "rev", Save(id="a", item=1, answer=True, explanation="Clearly.", shown_run="base"))
    assert (evaluate(workspace, "base").blind.n, evaluate(workspace, "base").primed) == (1, 0)
    review.settle(workspace, "rev", Save(id="b", item=1, answer=False, shown_run="base"))
    assert (evaluate(workspace, "base").blind.n, evaluate(workspace, "base").primed) == (0, 1)
