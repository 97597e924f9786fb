import io
import json
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, PngImagePlugin

from redmark.models.errors import RedmarkError
from redmark.models.images import png_bytes
from tests.support.data import (
    SHARED,
    box,
    fill,
    items,
    load,
    needs_shared,
    noise,
    predicted,
    records,
    said,
    write_items,
)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    for seed, name in enumerate(("a.png", "b.png")):
        noise(seed=seed).save(tmp_path / "in" / name)
    return tmp_path / "in"


def prompts(workspace):
    return {item.id: item.prompt for item in items(workspace).values()}


def test_importing_again_adds_only_what_is_new(any_workspace, tmp_path):
    ws, rows = any_workspace, [{"annotations": [said(True), said(False), said(True)], "predictions": [predicted(True)]}]
    path = write_items(tmp_path / "in", rows)
    load(ws, path)
    again = load(ws, path)
    assert (again.added, again.known, again.annotations, again.predictions) == (0, 1, 0, 0)

    rows[0]["annotations"].append(said(False, annotator="bob"))
    rows[0]["predictions"] = [predicted(False), predicted(False, run="other")]
    report = load(ws, write_items(tmp_path / "in", [*rows, {"id": "i0", "prompt": "another prompt"}]))
    assert (report.added, report.annotations, report.predictions) == (1, 1, 1)
    assert "belongs to another item" in report.notes[0]
    assert "keeps the prediction" in report.notes[1]
    assert ws.status().items == 2
    assert len(list(ws.images.folder.rglob("*.png"))) == 1
    assert items(ws)["i0"].stored_truth is None


def test_each_bad_row_is_reported_and_the_good_ones_arrive(workspace, folder):
    (folder / "text.png").write_text("not a picture")
    good = {"image": "a.png", "prompt": "fine"}
    bad = {
        "not JSON": "{oops",
        "not an object": [1],
        "no prompt or question": {"image": "a.png", "prompt": "  "},
        "names no image": {"prompt": "x"},
        "no image file gone.png": good | {"image": "gone.png"},
        "text.png is not an image": good | {"image": "text.png"},
        "not fetched": good | {"image": "https://example.com/a.png"},
        "cannot have error boxes": good | {"annotations": [said(True, box(1, 1, 5, 5))]},
        "x1 < x2": good | {"annotations": [said(False, box(30, 30, 10, 10))]},
        "outside the 64×48": good | {"predictions": [predicted(False, box(100, 100, 200, 200))]},
        'needs an "answer"': good | {"annotations": [{"annotator": "x"}]},
        "at most 20000": good | {"prompt": "x" * 20_001},
        "at most 200 items": good | {"annotations": [said(False, *[box(1, 1, 5, 5)] * 201)]},
        "nested too deeply": "[" * 100_000,
    }
    lines = [row if isinstance(row, str) else json.dumps(row) for row in (*bad.values(), good)]
    (folder / "items.jsonl").write_bytes("\n".join(lines).encode() + b'\n{"image": "a.png", "prompt": "caf\xe9"}')
    report = load(workspace, folder / "items.jsonl")
    assert prompts(workspace) == {"a": "fine"}
    assert report.refused == len(bad) + 1
    for number, (problem, cause) in enumerate(zip(report.problems, bad, strict=False), 1):
        assert problem.startswith(f"line {number}: ")
        assert cause in problem
    assert "not UTF-8" in report.problems[-1]


TABLE = 'File Name{0}Caption{0}Seed\r\na.png{0}"café, ""two""\ncats"{0}007\r\n\r\n{0}{0}\r\n.\\b.png{0} a dog {0}\r\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text", [TABLE.format(mark) for mark in ",;\t"] + ["sep=;\nMy prompts, 2027\n\n" + TABLE.format(";")]
)
def test_a_table_as_spreadsheets_save_it(workspace, folder, text, encoding):
    (folder / "t.csv").write_bytes(text.encode(encoding))
    assert not load(workspace, folder / "t.csv").problems
    assert prompts(workspace) == {"a": 'café, "two"\ncats', "b": "a dog"}
    assert items(workspace)["a"].meta == {"Seed": "007"}


def test_an_ambiguous_table_names_its_cause(workspace, folder):
    (folder / "t.csv").write_bytes('image,prompt\na.png,café\nb.png,one, two\nb.png,"open\na.png,x\n'.encode("cp1252"))
    problems = load(workspace, folder / "t.csv").problems
    assert [
        part in problem
        for part, problem in zip(
            ("line 2: it is not UTF-8", "line 3: it has more cells", "lines 4 to 5: a quote"), problems, strict=True
        )
    ] == [True] * 3
    load(workspace, folder / "t.csv", encoding="cp1252")
    (folder / "odd.csv").write_text("Bild,Beschreibung\nb.png,Hund\n")
    with pytest.raises(RedmarkError, match=r"starts with Bild, Beschreibung.*--map"):
        load(workspace, folder / "odd.csv")
    load(workspace, folder / "odd.csv", columns={"image": "bild", "prompt": "Beschreibung"})
    assert prompts(workspace) == {"a": "café", "b": "Hund"}


@pytest.mark.parametrize(
    "name", ["t.xlsx", "t.parquet", "inline.parquet", "list.json", "map.json", "lines.json", "metadata.jsonl"]
)
def test_other_tables(workspace, folder, name):
    rows = [{"id": key, "file_name": f"{key}.png", "TEXT": f"prompt {key}"} for key in "ab"]
    if name == "t.xlsx":
        book = openpyxl.Workbook()
        book.active.append(["Notes about this file"])
        sheet = book.create_sheet("Data")
        for cells in (["Title"], list(rows[0]), *(list(row.values()) for row in rows)):
            sheet.append(cells)
        book.save(folder / name)
    elif name.endswith("parquet"):
        inline = [
            row | {"file_name": {"bytes": (folder / row["file_name"]).read_bytes(), "path": None}} for row in rows
        ]
        pq.write_table(pa.Table.from_pylist(inline if name.startswith("inline") else rows), folder / name)
    else:
        whole = {"list.json": {"rows": rows}, "map.json": {row["file_name"]: row["TEXT"] for row in rows}}
        (folder / name).write_text(json.dumps(whole[name]) if name in whole else "\n".join(map(json.dumps, rows)))
    assert not load(workspace, folder if name == "metadata.jsonl" else folder / name).problems
    assert prompts(workspace) == {"a": "prompt a", "b": "prompt b"}


def test_a_folder_or_zip_takes_prompts_from_wherever_they_are_and_lists_the_rest(workspace, folder, tmp_path):
    (folder / "a.txt").write_bytes("a naïve cat\r\n".encode("utf-16"))
    (folder / ".DS_Store").write_text("")
    info = PngImagePlugin.PngInfo()
    info.add_text("parameters", "a duck\non a pond\nNegative prompt: blurry\nSteps: 20")
    noise(seed=5).save(folder / "c.png", pnginfo=info)
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        for path in folder.iterdir():
            archive.write(path, f"set\\{path.name}")
        archive.writestr("__MACOSX/set/._a.png", "junk")
    for source in (folder, tmp_path / "in.zip"):
        [problem] = load(workspace, source).problems
        assert "b.png: it has no prompt" in problem
    load(workspace, folder, prompts={"b.png": "typed"})
    assert prompts(workspace) == {"a": "a naïve cat", "c": "a duck\non a pond", "b": "typed"}


def test_nothing_in_a_zip_reaches_outside_it(workspace, folder, tmp_path):
    table = "".join(
        json.dumps({"image": path, "prompt": "x"}) + "\n"
        for path in (str(folder / "a.png"), "../" * 12 + str(folder / "a.png"))
    )
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        archive.writestr("items.jsonl", table)
        archive.writestr("../" * 12 + str(tmp_path / "escaped.txt"), "x")
    report = load(workspace, tmp_path / "in.zip")
    assert (report.added, report.refused) == (0, 2)
    assert not (tmp_path / "escaped.txt").exists()


def test_a_zip_bomb_and_broken_files_are_refused(workspace, tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("a.csv", "w") as member,
    ):
        for _ in range(400):
            member.write(bytes(2**20))
    with pytest.raises(RedmarkError, match="unpacks to 400 MB"):
        load(workspace, tmp_path / "bomb.zip")
    for suffix in ("zip", "xlsx", "parquet", "json"):
        (tmp_path / f"broken.{suffix}").write_text("junk")
        with pytest.raises(RedmarkError, match=f"broken.{suffix} cannot be read"):
            load(workspace, tmp_path / f"broken.{suffix}")


def test_a_picture_is_never_taken_from_the_wrong_folder(workspace, folder, tmp_path):
    for name in ("x", "y"):
        (tmp_path / "pictures" / name).mkdir(parents=True)
        noise(seed=ord(name)).save(tmp_path / "pictures" / name / "1.png")
    (folder / "t.csv").write_text("image,prompt\n1.png,either\nz/1.png,neither\nC:\\old\\y\\1.png,y\n")
    problems = load(workspace, folder / "t.csv", images=tmp_path / "pictures").problems
    assert "could be x/1.png or y/1.png" in problems[0]
    assert "no image file z/1.png" in problems[1]
    assert workspace.images.load(items(workspace)["1"].image).tobytes() == noise(seed=ord("y")).tobytes()


def test_coco_with_captions_and_scores(workspace, folder):
    images = [
        {"id": 1, "file_name": "a.png", "width": 64, "height": 48},
        {"id": 2, "file_name": "b.png", "width": 640, "height": 480, "caption": "b"},
    ]
    objects = [
        {"image_id": 1, "caption": "a cat"},
        *({"image_id": i, "category_id": 5, "bbox": [10, 10, 20, 5]} for i in (1, 2)),
    ]
    objects.append(objects[1] | {"score": 0.7})
    (folder / "c.json").write_text(
        json.dumps({"images": images, "annotations": objects, "categories": [{"id": 5, "name": "extra"}]})
    )
    [problem], record = load(workspace, folder / "c.json").problems, records(workspace)["a"]
    assert "640×480" in problem
    assert record.prompt == "a cat"
    assert record.annotations[0].bboxes == record.predictions[0].bboxes == [(10, 10, 30, 15)]


def test_a_rotated_label_studio_box_and_an_uploads_name(workspace, folder):
    value = {"x": 50, "y": 25, "width": 25, "height": 25, "rotation": 90}
    results = [
        {"id": "r", "value": value | {"rectanglelabels": ["text"]}},
        {"id": "r", "value": value | {"text": ["typo"]}},
    ]
    tasks = [
        {
            "data": {"image": "/data/upload/3/0a1b2c3d-a.png", "prompt": "p"},
            "annotations": [{"completed_by": 4, "result": results}],
        },
        {"data": 1},
    ]
    (folder / "ls.json").write_text(json.dumps(tasks))
    assert load(workspace, folder / "ls.json").refused == 1
    [region] = records(workspace)["a"].annotations[0].boxes
    assert (region.bbox, region.label, region.note) == ((20, 12, 32, 28), "text", "typo")


@needs_shared
@pytest.mark.parametrize("name", ["export_json.json", "export_json_min.json"])
def test_real_label_studio_exports(workspace, name):
    folder = SHARED / "label_studio"
    assert not load(workspace, folder / name, images=folder / "images").problems
    found = {record.prompt: record for record in records(workspace).values()}
    for task in json.loads((folder / "truth.json").read_text())["tasks"]:
        if task["case"] == "skipped" and "min" in name:
            continue  # JSON-MIN leaves skips out
        for revision, true in zip(found[task["prompt"]].annotations, task["annotations"], strict=True):
            assert revision.answer == {"true": True, "false": False, None: None}[true["verdict"]]
            for region, expected in zip(revision.boxes, true["boxes"], strict=True):
                xs, ys = zip(*expected["corners"], strict=True)
                assert region.bbox == pytest.approx((min(xs), min(ys), max(xs), max(ys)), abs=0.3)
                assert (region.label, region.note) == (expected["label"], expected["text"])
    assert workspace.status().runs == ({} if "min" in name else {"verifier-v1": 1})


@needs_shared
def test_real_embedded_prompts(workspace):
    assert not load(workspace, SHARED / "embedded_prompts").problems
    starts = [
        "photo of a duck",
        "photo of a duck",
        "a smiling goldfish",
        "photograph of victorian",
        "digital artwork",
        "beautiful landscape scenery",
    ]
    found = list(prompts(workspace).values())
    assert [prompt[: len(start)] for prompt, start in zip(found, starts, strict=True)] == starts
    assert found[:3] == starts[:3]


def test_viverbench_rows_and_responses(workspace, redmark, tmp_path):
    rows = [
        {
            "img": [png_bytes(noise(seed=10 * i + k)) for k in range(count)],
            "question": f"q{i}?",
            "answer": i != 1,
            "task": task,
            "prompt_id": i,
            "explanation": "e",
        }
        for i, (count, task) in enumerate([(1, "STEM: Charts"), (2, "STEM: Charts"), (8, "STEM: LaTeX")])
    ]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "bench.parquet")
    redmark("import", "bench.parquet")
    assert [len(item.references) for item in items(workspace).values()] == [0, 1, 7]
    last = list(items(workspace).values())[-1]
    assert workspace.images.load(last.image).tobytes() == Image.open(io.BytesIO(rows[2]["img"][-1])).tobytes()

    outputs = [['<think>x</think>{"answer": true}'], "no idea", '{"answer": true}']
    (tmp_path / "theirs.json").write_text(
        json.dumps(
            [
                {"task": row["task"], "answer": row["answer"], "output": out}
                for row, out in zip(rows, outputs, strict=True)
            ]
        )
    )
    redmark("import", "theirs.json")
    scores = redmark("evaluate", "--run", "theirs", "--by", "task", "--json").json
    assert (scores["macro_accuracy"], scores["no_answer"]) == (0.75, 1)
    redmark("export", "--format", "viverbench", "--run", "theirs", "--out", "out")
    written = json.loads((tmp_path / "out" / "responses.json").read_text())
    assert [(row["answer"], '"answer": true' in row["output"]) for row in written] == [
        (True, True),
        (False, False),
        (True, True),
    ]
    redmark("import", "out/responses.json", "--run", "again")
    assert redmark("evaluate", "--run", "again", "--against", "theirs", "--json").json["against"]["both_right"] == 2


def test_a_preview_adds_nothing(workspace, redmark, tmp_path):
    fill(workspace, [{}])
    write_items(tmp_path / "in", [{"prompt": f"new {i}"} for i in range(20)])
    assert [row["prompt"] for row in redmark("import", "in/items.jsonl", "--preview", "--json").json["rows"]][:2] == [
        "new 0",
        "new 1",
    ]
    assert workspace.status().items == 1


def test_unquoted_tabs_and_columns_that_only_share_a_fields_name(workspace, folder):
    rows = [
        "image\tprompt\ttags\tgold",
        "a.png\t\"OPEN sign\t['cat']\tleaf",
        "b.png\tcat\t\t",
        'b.png\t"SALE" on a wall\t[wip] x\t',
    ]
    (folder / "t.tsv").write_text("\n".join(rows))
    assert not load(workspace, folder / "t.tsv").problems
    assert list(prompts(workspace).values()) == ['"OPEN sign', "cat", '"SALE" on a wall']
    assert items(workspace)["a"].meta == {"tags": "['cat']", "gold": "leaf"}


def test_nulls_that_arrow_adds_mean_absent(workspace, folder):
    answers = [said(False, box(1, 2, 30, 40, note="torn"), {"bbox": [5, 5, 9, 9]}), {"answer": True}]
    rows = [{"image": "a.png", "prompt": f"p{n}", "annotations": [one]} for n, one in enumerate(answers)]
    pq.write_table(pa.Table.from_pylist(rows), folder / "items.parquet")
    assert not load(workspace, folder / "items.parquet").problems
    [failing], [passing] = (record.annotations for record in records(workspace).values())
    assert [region.note for region in failing.boxes] == ["torn", ""]
    assert passing.annotator == "imported"


def test_a_json_list_named_jsonl_is_told_apart(workspace, folder):
    (folder / "items.jsonl").write_text(json.dumps([{"image": "a.png", "prompt": "p"}], indent=1))
    with pytest.raises(RedmarkError, match="rename it"):
        load(workspace, folder / "items.jsonl")
