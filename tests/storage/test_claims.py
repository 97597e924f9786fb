"""Claims, spans and scores, from a file to the figures and back to a file."""

import json

import pytest

from redmark.models.progress import Progress
from redmark.storage.scoring import gallery
from redmark.storage.scoring.evaluation import evaluate
from redmark.storage.workspace import Workspace
from redmark.studio.workflows import exporting
from tests.support.data import as_json, box, fill, items, load, predicted, read_lines, records, said, write_items

PROMPT = "🙂 a red car and a dog"
RED_CAR, DOG = [4, 11], [18, 21]


def test_a_suggested_box_is_no_truth_and_its_words_are(any_workspace):
    guess = {"bbox": [0, 0, 50, 50], "span": DOG, "suggested": True}
    fill(any_workspace, [{"prompt": PROMPT, "annotations": [said(False, guess)]}])
    truth = items(any_workspace)["i0"].truth
    assert (truth.answer, truth.boxes, truth.wrong_words) == (False, [], [tuple(DOG)])


def test_a_span_past_the_prompt_is_refused(workspace, tmp_path):
    row = {"prompt": "a dog", "annotations": [said(False, claims=[{"span": [2, 6], "holds": 0}])]}
    [problem] = load(workspace, write_items(tmp_path / "in", [row])).problems
    assert "runs past the prompt" in str(problem)


def test_accuracy_by_kind_of_claim(any_workspace):
    claims = [{"span": RED_CAR, "kind": "attribute", "holds": 0.9}, {"span": DOG, "kind": "object", "holds": 0.2}]
    wrong = [{"span": RED_CAR, "holds": 0}, {"span": DOG, "holds": 0}]
    annotated = {"prompt": PROMPT, "predictions": [predicted(False, claims=claims)]}
    rows = [
        annotated | {"image": "a.png", "annotations": [said(False, claims=wrong)]},
        annotated | {"image": "b.png", "annotations": [said(True)]},
    ]
    fill(any_workspace, rows)
    by_kind = evaluate(any_workspace, "base").claims
    assert {kind: (one.n, one.false_pass, one.false_alarm) for kind, one in by_kind.items()} == {
        "attribute": (2, 1, 0),
        "object": (2, 0, 1),
    }
    tiles = as_json(gallery.page(any_workspace, gallery.Slice(run="base", claim_kind="object")))["tiles"]
    assert [tile["id"] for tile in tiles] == ["i1"]


def test_imported_scores_on_any_scale_get_an_auc(any_workspace):
    cases = [(True, 31.5), (True, 20), (False, 25), (False, -3)]
    fill(any_workspace, [{"annotations": [said(a)], "predictions": [{"run": "clip", "score": s}]} for a, s in cases])
    result = evaluate(any_workspace, "clip")
    assert (result.n_score, result.score_auc, result.auc) == (4, 0.75, 0.75)


def test_coco_scores_are_kept(workspace, tmp_path):
    fill(workspace, [{"image": "a.png", "annotations": [said(False, {"bbox": [0, 0, 50, 50]})]}])
    exporting.export(workspace, "coco", tmp_path / "out", Progress())
    data = json.loads((tmp_path / "out" / "train.json").read_text())
    data["annotations"][0]["score"] = 0.75
    (tmp_path / "out" / "detected.json").write_text(json.dumps(data))
    load(workspace, tmp_path / "out" / "detected.json")
    assert evaluate(workspace, "detected").n_score == 1


def test_label_studio_scores_are_kept(workspace, tmp_path):
    fill(workspace, [{"annotations": [said(False)], "predictions": [predicted(False)]}])
    exporting.export(workspace, "label-studio", tmp_path / "out", Progress())
    [task] = json.loads((tmp_path / "out" / "tasks.json").read_text())
    [sure] = task["predictions"]
    task["predictions"] = [sure | {"score": 0.75}, {"model_version": "clip", "score": 31.5, "result": []}]
    (tmp_path / "out" / "tasks.json").write_text(json.dumps([task]))
    with Workspace(tmp_path / "other") as other:
        assert not load(other, tmp_path / "out" / "tasks.json").problems
        assert {one.run: one.score for one in records(other)["i0"].predictions} == {"base": 0.25, "clip": 31.5}


@pytest.mark.parametrize(
    ("name", "file"), [("jsonl", "items.jsonl"), ("coco", "train.json"), ("label-studio", "tasks.json")]
)
def test_exports_carry_the_wrong_words(workspace, tmp_path, name, file):
    answer = said(False, box(1, 1, 9, 9), claims=[{"span": DOG, "holds": 0}])
    fill(workspace, [{"prompt": PROMPT, "annotations": [answer]}])
    exporting.export(workspace, name, tmp_path / "out", Progress())
    with Workspace(tmp_path / "other") as other:
        assert not load(other, tmp_path / "out" / file).problems
        assert items(other)["i0"].truth.wrong_words == [tuple(DOG)]


def test_claims_with_no_words_are_scored_by_their_text(workspace, redmark):
    asked = [{"text": "Is it red? yes", "kind": "attribute"}, {"text": "How many? two", "kind": "count"}]
    prediction = predicted(True, claims=[claim | {"holds": 0.9} for claim in asked])
    fill(workspace, [{"annotations": [said(False, claims=[asked[0] | {"holds": 0}])], "predictions": [prediction]}])
    by_kind = redmark("evaluate", "--run", "base", "--json").json["claims"]
    assert {kind: row["false_pass"] for kind, row in by_kind.items()} == {"attribute": 1, "count": 0}


@pytest.mark.parametrize("name", ["sft", "ms-swift"])
def test_a_list_of_errors_that_leaves_one_out_is_not_taught(workspace, redmark, tmp_path, name):
    boxes = [box(1, 1, 50, 50, span=[0, 8]), box(60, 60, 90, 90, label="missing", span=[10, 18], suggested=True)]
    fill(workspace, [{"prompt": "no spoon, a banana", "annotations": [said(False, *boxes)]}])
    redmark("export", "--format", name, "--out", "out")
    [row] = read_lines(tmp_path / "out" / "train.jsonl")
    assert "errors" not in str(row)
    assert not row.get("objects", {}).get("bbox")
