import json
import random

import pytest
from scipy import stats
from sklearn import calibration, metrics

from redmark.models.statistics import confidence_curves, mcnemar, mean_interval, wilson
from redmark.models.verdict import Verdict
from redmark.storage import runs
from redmark.storage.annotating import desk, review
from redmark.storage.scoring import gallery
from redmark.storage.scoring.evaluation import evaluate
from tests.support.data import Annotator, as_json, box, fill, items, predicted, said

A, NEAR, B = box(0, 0, 100, 100), box(0, 0, 100, 70), box(200, 200, 220, 220, label="text")


def case(truth, *predictions, **more):
    return {"annotations": [truth], "predictions": list(predictions), **more}


def test_a_case_worked_out_on_paper(any_workspace):
    fill(any_workspace, [
        case(said(True), predicted(True), meta={"g": "x"}),
        case(said(True), predicted(False, A), meta={"g": "x"}),
        case(said(False, A, B), predicted(False, NEAR), meta={"g": "x"}),
        case(said(False, B), predicted(False, A, B), meta={"g": "x"}),
        case(said(False, A), predicted(True), meta={"g": 2}),
        case(said(False, source="script"), predicted(False, A), meta={"g": 2}),
        case(said(False, A), predicted(None, status="unparsed")),
        case(said(None, kind="skip"), predicted(True)),
        case(said(True)),
    ])  # fmt: skip
    result = as_json(evaluate(any_workspace, "base", by="g"))
    expected = {
        "n": 7,
        "accuracy": 4 / 7,
        "false_pass": 1,
        "false_alarm": 1,
        "no_answer": 1,
        "n_located": 4,
        "localisation": 1 / 4,
    }
    expected |= {
        "tp": 2,
        "fp": 2,
        "fn": 3,
        "precision": 3 / 4,
        "recall": 3 / 5,
        "synthetic": 1,
        "macro_accuracy": (3 / 4 + 1 / 2 + 0) / 3,
    }
    assert {key: result[key] for key in expected} == pytest.approx(expected)
    assert {key: group["n"] for key, group in result["groups"].items()} == {"": 1, "2": 2, "x": 4}
    assert dict(result["localisation_curve"])[0.7] == 1 / 4
    assert dict(result["localisation_curve"])[0.75] == 0
    assert {
        key: group["n"] for key, group in as_json(evaluate(any_workspace, "base", by="box_size"))["groups"].items()
    } == {
        "": 3,
        "medium": 3,
        "small": 1,
    }
    for outcome, count in result["outcomes"].items():
        assert as_json(gallery.page(any_workspace, gallery.Slice(run="base", outcome=outcome)))["total"] == count == 1
    assert (
        as_json(gallery.page(any_workspace, gallery.Slice(run="base", by="g", value="2", only="wrong")))["tiles"][0][
            "id"
        ]
        == "i4"
    )


@pytest.mark.parametrize("seed", range(3))
def test_against_scikit_learn_and_every_plotted_slice_opens_its_own_items(any_workspace, seed):
    draw = random.Random(seed)
    bad = [draw.random() < 0.4 for _ in range(150)]
    ps = [[round(min(max(draw.gauss(0.35 + gap * is_bad, 0.25), 0), 1), 2) for is_bad in bad] for gap in (0.35, 0.1)]
    fill(
        any_workspace,
        [
            case(said(not b), predicted(p < 0.5, p_false=p), predicted(q < 0.5, run="old"))
            for b, p, q in zip(bad, *ps, strict=True)
        ],
    )
    result, failed = as_json(evaluate(any_workspace, "base", against="old")), [p >= 0.5 for p in ps[0]]
    for name, reference in (
        ("accuracy", metrics.accuracy_score),
        ("precision", metrics.precision_score),
        ("recall", metrics.recall_score),
    ):
        assert result[name] == pytest.approx(reference(bad, failed))
    assert result["auc"] == pytest.approx(metrics.roc_auc_score(bad, ps[0]))
    assert result["auc_ci"][0] < result["auc"] < result["auc_ci"][1]
    shares, _ = calibration.calibration_curve(bad, [min(p + 1e-6, 1) for p in ps[0]], n_bins=10)
    assert [part["share_false"] for part in result["calibration"]] == pytest.approx(shares)

    def listed(**choice):
        found = []
        while tiles := as_json(gallery.page(any_workspace, gallery.Slice(run="base", **choice), len(found), 24))[
            "tiles"
        ]:
            found += tiles
        return found

    for sort in ("wrong", "import"):
        assert (
            gallery.position_of(any_workspace, gallery.Slice(run="base", sort=sort), listed(sort=sort)[30]["id"]) == 30
        )

    assert all(len(listed(confidence=part["bin"])) == part["n"] for part in result["calibration"])
    fixed = sum((p >= 0.5) == b != (q >= 0.5) for b, p, q in zip(bad, *ps, strict=True))
    assert len(listed(against="old", change="fixed")) == result["against"]["fixed"] == fixed
    wrongness = [abs((not tile["truth"]["answer"]) - tile["predictions"][0]["p_false"]) for tile in listed()]
    assert wrongness == sorted(wrongness, reverse=True)
    assert [tile["pk"] for tile in listed(sort="import")] == list(range(1, 151))


def test_intervals_and_tests_against_scipy():
    for hits, n in ((0, 5), (3, 10), (80, 80)):
        assert wilson(hits, n) == pytest.approx(
            tuple(stats.binomtest(hits, n).proportion_ci(method="wilson")), abs=1e-6
        )
    assert [mcnemar(9, 2), mcnemar(4, 4), mcnemar(0, 0)] == pytest.approx([stats.binomtest(2, 11).pvalue, 1, 1])
    assert mean_interval([1, 2, 6]) == pytest.approx(tuple(stats.ttest_1samp([1, 2, 6], 0).confidence_interval()))
    assert confidence_curves([]).auc is confidence_curves([(0.5, 3, 0)]).auc is None


def test_nothing_to_score_is_explained(workspace, redmark):
    assert "has none" in redmark("evaluate", "--run", "base", code=1).err
    fill(workspace, [{"predictions": [predicted(True, p_false=0.2)]}])
    runs.open_run(workspace, "empty", {})
    assert (
        "no predictions"
        in redmark("evaluate", "--run", "empty", "--by", "x", "--against", "base", "--report", "r.html").out
    )
    assert "settled annotation" in redmark("evaluate", "--run", "base").out
    Annotator(workspace, "ann").answer()
    text = redmark("evaluate", "--run", "base", "--by", "x", "--against", "empty", "--json", "--report", "r.html").out
    assert "NaN" not in text
    assert len(json.loads(text)["notes"]) == 4


def test_what_flatters_a_run_is_counted_or_left_out(workspace):
    fill(workspace, [{"image": f"{i}.png"} for i in range(4)])
    run = runs.open_run(workspace, "tuned", {"verifier": "x"}, trained_on=[items(workspace)["i0"].image])
    runs.save_predictions(workspace, run, {pk: Verdict(answer=True, p_false=0.05) for pk in range(1, 5)})
    ann = Annotator(workspace, "ann")
    runs.save_predictions(workspace, runs.open_run(workspace, "twin", {"verifier": "x"}), {2: Verdict(answer=True)})
    ann.answer(True), ann.answer(True, shown_run="twin"), ann.answer(True)
    workspace.configure(blind_share=1)
    ann.answer(False, A)
    result = as_json(evaluate(workspace, "tuned"))
    assert (result["n"], result["trained"], result["primed"], result["unprimed"]["accuracy"]) == (3, 1, 1, 0.5)
    assert (
        result["blind"]["n"],
        result["blind"]["accuracy"],
        as_json(evaluate(workspace, "tuned", include_trained=True))["n"],
    ) == (1, 0, 4)

    doubted = gallery.Slice(run="tuned", only="doubted")
    assert [tile["id"] for tile in as_json(gallery.page(workspace, doubted))["tiles"]] == ["i3"]
    review.settle(workspace, "rev", desk.Save(id="r", item=4, answer=True))
    assert as_json(gallery.page(workspace, doubted))["total"] == 0
    assert as_json(evaluate(workspace, "tuned"))["accuracy"] == 1


def test_the_report_holds_its_pictures_and_keeps_text_as_text(workspace, redmark, tmp_path):
    attack = "<script>alert(1)</script>'\""
    fill(
        workspace,
        [case(said(True), predicted(False, A, explanation=attack, p_false=0.9), prompt=attack, meta={"g": attack})],
    )
    redmark("evaluate", "--run", "base", "--by", "g", "--report", "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert "data:image/jpeg" in page
    assert "src=" not in page
