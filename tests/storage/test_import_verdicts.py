"""Verdicts and boxes are read as they were meant, or reported."""

import json

import pytest

from redmark.models.errors import RedmarkError
from tests.support.data import box, items, load, noise, records, said


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    for seed, name in enumerate("abcd"):
        noise(seed=seed).save(tmp_path / "in" / f"{name}.png")
    return tmp_path / "in"


def saved(path, data):
    path.write_text(json.dumps(data))
    return path


def label_studio(folder, choices, *, abridged=False):
    data = {"image": "/data/upload/1/0a1b2c3d-a.png", "prompt": "p"}
    results = [{"from_name": name, "type": "choices", "value": {"choices": [value]}} for name, value in choices.items()]
    task = {"data": data, "annotations": [{"completed_by": 1, "result": results}]}
    return saved(folder / "ls.json", [data | choices | {"annotation_id": 1, "annotator": 1} if abridged else task])


@pytest.mark.parametrize("abridged", [False, True])
@pytest.mark.parametrize(
    ("choices", "answer", "field"),
    [
        ({"has_errors": "No"}, True, "has_errors"),
        ({"hasErrors": "Yes"}, False, "hasErrors"),
        ({"nsfw": "No", "matches_prompt": "Yes"}, True, "matches_prompt"),
        ({"lighting": "Bad", "is_correct": "true"}, True, "is_correct"),
        ({"safety": "Pass", "prompt_alignment": "No"}, False, "prompt_alignment"),
        ({"choice": "Good"}, True, "choice"),
        ({"anything": "Does not match"}, False, "anything"),
    ],
)
def test_label_studios_verdict_goes_by_the_fields_name(workspace, folder, choices, answer, field, abridged):
    report = load(workspace, label_studio(folder, choices, abridged=abridged))
    assert items(workspace)["a"].truth.answer is answer
    assert items(workspace)["a"].truth.explanation == ""
    assert f'read from "{field}", where "{choices[field]}" is a {"pass" if answer else "fail"}' in report.notes[0]


@pytest.mark.parametrize("abridged", [False, True])
@pytest.mark.parametrize(
    "choices",
    [
        {"nsfw": "No"},
        {"choice": "Yes"},
        {"hands_ok": "Yes"},
        {"no_errors": "Yes"},
        {"lighting": "Good"},
        {"safety": "Pass"},
        {"error_free": "No", "image_quality": "Good"},
        {"matches": "Yes", "has_errors": "Yes"},
    ],
)
def test_an_unclear_verdict_is_refused_until_it_is_mapped(workspace, folder, choices, abridged):
    path = label_studio(folder, choices, abridged=abridged)
    with pytest.raises(RedmarkError, match=r"unclear.*--map answer="):
        load(workspace, path)
    assert not items(workspace)
    field, value = next(iter(choices.items()))
    load(workspace, path, columns={"answer": field}, meanings={value: "fail"})
    assert items(workspace)["a"].truth.answer is False


def test_a_tables_answer_column_is_an_annotation(workspace, redmark, folder):
    rows = ["a.png,p,TRUE,ann,", 'b.png,p,no,ann,"[1, 2, 30, 40]"', "c.png,p,,,", "d.png,p,perhaps,ann,"]
    (folder / "t.csv").write_text("\n".join(["image,prompt,answer,annotator,bbox", *rows]))
    report = redmark("import", folder / "t.csv", "--json", code=1).json
    assert '"perhaps" in "answer"' in report["problems"][0]
    found = items(workspace)
    assert [item.truth and item.truth.answer for item in found.values()] == [True, False, None]
    assert (found["b"].truth.bboxes, found["b"].truth.annotator, found["b"].meta) == ([(1, 2, 30, 40)], "ann", {})
    redmark("import", folder / "t.csv", "--meaning", "perhaps=skip")
    assert records(workspace)["d"].annotations[0].kind == "skip"


@pytest.mark.parametrize(("column", "value"), [("answer", "blue"), ("has_errors", "No"), ("bbox", "1 2 3 4")])
def test_a_column_that_may_be_a_verdict_is_never_moved_to_meta_in_silence(workspace, folder, column, value):
    (folder / "t.csv").write_text(f"image,prompt,{column}\na.png,p,{value}\n")
    [note] = load(workspace, folder / "t.csv").notes
    assert f'"{column}" is kept in meta' in note
    assert (items(workspace)["a"].meta, items(workspace)["a"].truth) == ({column: value}, None)


@pytest.mark.parametrize(
    "answer",
    [
        {"answer": False, "errors": [box(1, 2, 30, 40)]},
        {"answer": False, **box(1, 2, 30, 40)},
        {"bbox": [1, 2, 30, 40]},
        {"answer": False, "boxes": [[1, 2, 30, 40]]},
    ],
)
def test_boxes_are_found_where_people_put_them(workspace, folder, answer):
    row = {"image": "a.png", "prompt": "p", "annotations": answer, "predictions": [answer]}
    assert not load(workspace, saved(folder / "t.jsonl", row)).problems
    record = records(workspace)["a"]
    assert record.annotations[0].bboxes == record.predictions[0].bboxes == [(1, 2, 30, 40)]


def test_what_is_dropped_or_cut_is_reported_and_a_box_on_another_scale_is_refused(workspace, folder):
    answers = [said(False, box(1, 2, 66, 40, colour="red"), mood="glad"), said(False, box(10, 10, 500, 600))]
    rows = [
        {"image": f"{name}.png", "prompt": "p", "annotations": [one]} for name, one in zip("ab", answers, strict=True)
    ]
    report = load(workspace, saved(folder / "t.json", rows))
    for part in ('"mood" of annotations', '"colour" of boxes', "was cut to the 64×48"):
        assert part in " ".join(report.notes)
    assert "far outside" in report.problems[0]
    assert list(items(workspace)) == ["a"]


@pytest.mark.parametrize("name", ["t.json", "t.csv"])
def test_votes_with_no_names_all_count(workspace, folder, name):
    saved(folder / "t.json", [{"image": "a.png", "prompt": "p", "annotations": [{"answer": one} for one in (0, 0, 1)]}])
    (folder / "t.csv").write_text("image,prompt,answer\na.png,p,0\na.png,p,0\na.png,p,1\n")
    assert load(workspace, folder / name).annotations == 3
    assert (items(workspace)["a"].responses, items(workspace)["a"].truth) == (3, None)
    assert load(workspace, folder / name).annotations == 0


def coco(folder, names, objects=()):
    images = [{"id": number, "file_name": name, "prompt": name} for number, name in enumerate(names, 1)]
    categories = [{"id": 5, "name": "extra"}]
    return saved(folder / "c.json", {"images": images, "annotations": list(objects), "categories": categories})


def test_coco_ids_match_whatever_their_type_and_strays_are_reported(workspace, folder):
    drawn = {"image_id": "1", "category_id": "5", "bbox": [1, 2, 10, 10], "score": None}
    outlined = {"image_id": 2, "segmentation": [[1, 2, 11, 2, 11, 12]]}
    report = load(workspace, coco(folder, ["a.png", "b.png"], [drawn, outlined, drawn | {"image_id": 9}]))
    assert [item.truth.bboxes for item in items(workspace).values()] == [[(1, 2, 11, 12)]] * 2
    assert items(workspace)["a"].truth.boxes[0].label == "extra"
    assert report.problems == ["image_id 9: 1 annotations have it, and no image has that id."]


def test_a_detector_passes_the_images_where_it_found_nothing(workspace, redmark, folder):
    names = [f"{name}.png" for name in "abcd"]
    truths = [said(False, box(1, 2, 11, 12)), said(False), said(True), said(True)]
    rows = [{"image": name, "prompt": name, "annotations": [one]} for name, one in zip(names, truths, strict=True)]
    load(workspace, saved(folder / "t.json", rows))
    load(workspace, coco(folder, names, [{"image_id": 1, "bbox": [1, 2, 10, 10], "score": 0.9}]))
    assert redmark("evaluate", "--run", "c", "--json").json["accuracy"] == 0.75


@pytest.mark.parametrize("images", [None, "."])
def test_cocos_boxes_never_land_on_another_folders_image(workspace, folder, images):
    (folder / "sdxl").mkdir()
    (folder / "a.png").rename(folder / "sdxl" / "0001.png")
    [problem] = load(workspace, coco(folder, ["flux/0001.png"]), images=images and folder).problems
    assert "no image file flux/0001.png: sdxl/0001.png is in another folder" in problem
    assert not items(workspace)


def test_two_names_never_share_one_file(workspace, folder):
    (folder / "t.csv").write_text("image,prompt\nflux/a.png,one\nsdxl/a.png,two\nflux/b.png,three\n")
    for path in (folder / "t.csv", coco(folder, ["flux/a.png", "sdxl/a.png"])):
        problems = load(workspace, path, images=folder).problems
        assert ["would both be a.png" in problem for problem in problems] == [True, True]
    assert list(items(workspace)) == ["b"]


def test_a_table_never_takes_a_neighbouring_folders_image(workspace, folder):
    for name, image in (("flux", "a.png"), ("sdxl", "b.png")):
        (folder / name).mkdir()
        (folder / image).rename(folder / name / image)
    (folder / "flux" / "t.csv").write_text("image,prompt\na.png,mine\nb.png,not mine\n")
    load(workspace, folder)
    assert list(items(workspace)) == ["a"]


def test_labelme_files_beside_their_images(workspace, folder):
    shapes = [
        {"label": "extra", "points": [[30, 40], [1, 2]], "shape_type": "rectangle", "description": "a spoon"},
        {"label": "text", "points": [[20, 20], [23, 24]], "shape_type": "circle"},
    ]
    common = {"version": "5.4", "imageData": None, "imageWidth": 64, "imageHeight": 48}
    saved(folder / "a.json", common | {"imagePath": "a.png", "shapes": shapes, "flags": {}})
    saved(folder / "b.json", common | {"imagePath": "b.png", "shapes": [], "flags": {"pass": True, "fail": False}})
    (folder / "a.txt").write_text("a cup")
    assert not load(workspace, folder, default_prompt="any").problems
    found = items(workspace)
    assert (found["a"].prompt, found["a"].truth.bboxes) == ("a cup", [(1, 2, 30, 40), (15, 15, 25, 25)])
    assert (found["b"].truth.answer, len(found)) == (True, 4)


def test_a_rating_of_one_is_no_pass(workspace, folder):
    rows = [f"a.png,prompt {number},{1 if number < 40 else 5}" for number in range(41)]
    (folder / "t.csv").write_text("\n".join(["image,prompt,answer", *rows]))
    report = load(workspace, folder / "t.csv")
    assert (report.added, report.annotations) == (41, 0)


def test_label_studios_csv(workspace, folder):
    boxes = json.dumps([{"x": 0, "y": 0, "width": 50, "height": 50, "original_width": 64}]).replace('"', '""')
    header = "annotation_id,annotator,choice,id,image,label,lead_time,prompt"
    (folder / "ls.csv").write_text(f'{header}\n1,2,Bad,3,/data/upload/1/ab12cd34-a.png,"{boxes}",4.5,[wip] a cat')
    assert not load(workspace, folder / "ls.csv").problems
    assert (items(workspace)["a"].prompt, items(workspace)["a"].truth.bboxes) == ("[wip] a cat", [(0, 0, 32, 24)])
