"""An image gets its own prompt, or none and a question."""

import io
import json
import unicodedata
import zipfile

import pandas
import pytest
from PIL import ExifTags, Image

from redmark.models.errors import RedmarkError
from redmark.models.images import png_bytes
from redmark.storage.formats.embedded_prompts import generation_in
from tests.support.data import items, load, noise
from tests.support.metadata import SECRET, png_with


def tree(folder, files):
    """None stands for an image of its own."""
    for seed, (name, content) in enumerate(files.items()):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict | list):
            content = json.dumps(content)
        if content is None:
            content = png_bytes(noise(seed=seed))
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def zipped(folder):
    with zipfile.ZipFile(target := folder.with_suffix(".zip"), "w") as archive:
        for path in folder.rglob("*.*"):
            archive.write(path, path.relative_to(folder))
    return target


def found(workspace):
    return [(item.prompt, item.meta) for item in items(workspace).values()]


def node(kind, **inputs):
    return {"class_type": kind, "inputs": inputs}


def branch(name, text):
    """A sampler with its prompt and its output."""
    links = {"model": ["load", 0], "positive": [f"{name} text", 0], "negative": ["negative", 0]}
    return {
        "load": node("CheckpointLoaderSimple", ckpt_name="dream.safetensors"),
        "negative": node("CLIPTextEncode", text="ugly"),
        f"{name} text": node("CLIPTextEncode", text=text, clip=["load", 1]),
        f"{name} sampler": node("KSampler", seed=len(name), latent_image=["empty", 0], **links),
        f"{name} decode": node("VAEDecode", samples=[f"{name} sampler", 0]),
        f"{name} save": node("SaveImage", images=[f"{name} decode", 0], filename_prefix=f"out/{name}"),
    }


def test_a_graph_with_two_outputs_goes_by_the_files_name():
    data = png_with({"prompt": branch("cat", "a cat") | branch("horse", "a horse")})
    assert generation_in(data, "horse_00001_.png")[:2] == ("a horse", {"model": "dream.safetensors", "seed": 5})
    previewed = branch("cat", "a cat") | branch("horse", "a horse")
    previewed["horse save"] = node("PreviewImage", images=["horse decode", 0])
    assert generation_in(png_with({"prompt": previewed}), "ComfyUI_temp_abcde_00001_.png").prompt == "a horse"
    renamed = generation_in(data, "best.png")
    assert (renamed.prompt, renamed.doubt) == ("", 'in its ComfyUI graph it could be "a cat" or "a horse"')


@pytest.mark.parametrize(
    ("source", "output", "prompt"),
    [
        (node("SDXLPromptStyler", text_positive="a cat", text_negative="ugly", style="base"), 0, "a cat"),
        (node("SDXLPromptStyler", text_positive="a cat", text_negative="ugly", style="base"), 1, ""),
        (node("PrimitiveStringMultiline", value="a cat"), 0, "a cat"),
        (node("StringConcatenate", string_a="a cat", string_b="in snow", delimiter=", "), 0, "a cat, in snow"),
        (node("ImpactWildcardProcessor", wildcard_text="a __pet__", populated_text="a cat"), 0, "a cat"),
        (node("OllamaGenerate", prompt="Write a prompt about pets", seed=1, api_key=SECRET), 0, ""),
        (node("StringReplace", string="a dog", find="dog", replace="cat"), 0, ""),
        (node("LoadTextFile", text="prompts.txt"), 0, ""),
        (node("PrimitiveString", value=["source", 0]), 0, ""),
    ],
)
def test_text_that_merely_lies_on_the_way_is_no_prompt(source, output, prompt):
    graph = branch("cat", ["source", output]) | {"source": source}
    assert generation_in(png_with({"prompt": graph}), "a.png").prompt == prompt


def described(kind, text):
    exif = Image.Exif()
    exif[ExifTags.Base.ImageDescription] = text
    noise().save(buffer := io.BytesIO(), kind, exif=exif)
    return buffer.getvalue()


MIDJOURNEY = "https://s.mj.run/x a cat --ar 3:2 --no dogs --seed 7 --v 6.1 Job ID: 0b5c2a52-0b1d-4c1b-9d5e-7d3f"
SWARM = {"sui_image_params": {"prompt": "a cat", "negativeprompt": "ugly", "model": "flux", "seed": 7}}
A1111 = "a cat\nNegative prompt: ugly\nSteps: 20, Seed: 7, Model hash: ab, Model: flux"
MADE_WITH = {"model": "flux", "seed": 7}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a.png": png_with({"parameters": SWARM})}, ("a cat", MADE_WITH)),
        ({"a.png": png_with({"parameters": A1111, "workflow": "x" * 3_000_000}, packed=True)}, ("a cat", MADE_WITH)),
        ({"a.png": png_with({"parameters": A1111}), "a.txt": "my words"}, ("my words", MADE_WITH)),
        ({"a.png": png_with({"parameters": A1111}), "t.csv": "image,prompt\na.png,a row"}, ("a row", MADE_WITH)),
        ({"a.png": png_with({"Description": MIDJOURNEY})}, ("a cat --no dogs", {"model": "Midjourney 6.1", "seed": 7})),
        ({"a.jpg": described("JPEG", MIDJOURNEY)}, ("a cat --no dogs", {"model": "Midjourney 6.1", "seed": 7})),
        ({"a.png": None, "a.caption": "a cat"}, ("a cat", {})),
        ({"a.png": None, "a.json": {"caption": "a cat", "seed": 7, "api_key": SECRET}}, ("a cat", {"seed": 7})),
        ({"a.png": None, "a.txt": "0 0.5 0.5 0.2 0.2\n", "a.caption": "a cat"}, ("a cat", {})),
        ({unicodedata.normalize("NFD", "é.png"): None, "é.txt": "a cat"}, ("a cat", {})),
        ({unicodedata.normalize("NFD", "é.png"): None, "t.csv": "image,prompt\né.png,a cat"}, ("a cat", {})),
    ],
)
def test_where_prompts_are_kept(workspace, tmp_path, files, expected):
    assert not load(workspace, tree(tmp_path / "in", files)).problems
    assert found(workspace) == [expected]


@pytest.mark.parametrize(
    "files",
    [
        {"a.png": None, "a.txt": "0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.1 0.1"},
        {"a.png": None, "a.txt": "dog 10 20 30 40"},
        {"a.png": None, "a.txt": "10,20,30,20,30,40,10,40,OPEN"},
        {"a.png": None, "a.txt": "https://example.com/a.png"},
        {"a.tif": described("TIFF", "a scan")},
        {"a.png": None, "a.txt": {"boxes": [[1, 2, 3, 4]]}},
        {"a.jpg": described("JPEG", "OLYMPUS DIGITAL CAMERA")},
        {"holiday snap_000001.png": None},
    ],
)
def test_other_text_is_no_prompt(workspace, tmp_path, files):
    [problem] = load(workspace, tree(tmp_path / "in", files)).problems
    assert "it has no prompt" in problem


@pytest.mark.parametrize(
    "table",
    [
        "image,prompt\ncafé.png,a café\n".encode("cp1252"),
        "image,prompt\ncafé.png,\n",
        "image,prompt\ncafé.png,one, two\n",
        'image,prompt\nother.png,"open\ncafé.png,a cat\n',
        "image,prompt\ncafé.png,#N/A\n",
        "image,instruction\ncafé.png,make it blue\n",
        "Bild,Text\ncafé.png,eine Katze\n",
        "Bild,Beschreibung\ncafé.png,eine Katze\n",
        "image,prompt,prompt\ncafé.png,a,b\n",
    ],
)
def test_the_image_of_a_refused_row_is_held_back_until_it_is_mended(workspace, tmp_path, table):
    folder = tree(tmp_path / "in", {"café.png": None, "lone.png": None, "t.csv": table})
    report = load(workspace, folder, default_prompt="for all")
    assert list(items(workspace)) == ["lone"]
    assert "café.png is held back" in " ".join(report.problems + report.notes)
    assert report.refused == 1
    load(workspace, folder, default_prompt="for all", prompts={"café.png": "typed"})
    assert items(workspace)["café"].prompt == "typed"


@pytest.mark.parametrize("name", ["猫.png", r"\u732b.png"])
def test_a_refused_row_holds_back_no_other_name_of_its_script(workspace, tmp_path, name):
    table = f'{{"image": "cat.png", "prompt": "a cat"}}\n{{"image": "{name}", "prompt": \n'
    folder = tree(tmp_path / "in", {"cat.png": None, "猫.png": None, "犬.png": None, "t.jsonl": table})
    load(workspace, folder, default_prompt="for all")
    assert set(items(workspace)) == {"cat", "犬"}


def test_a_table_finds_its_images_in_a_zip_beside_it(workspace, tmp_path):
    folder = tree(tmp_path / "in", {"t.csv": "image,prompt\na.png,a cat\nset/b.png,a dog\n"})
    zipped(tree(tmp_path / "pictures", {"set/a.png": None, "set/b.png": None})).rename(folder / "pictures.zip")
    assert not load(workspace, folder, default_prompt="for all", root=folder).problems
    assert found(workspace) == [("a cat", {}), ("a dog", {})]


def test_a_zip_that_does_not_say_that_its_names_are_utf8(workspace, tmp_path):
    path = zipped(tree(tmp_path / "in", {"cafXX.png": None, "t.csv": "image,prompt\ncafé.png,a café"}))
    path.write_bytes(path.read_bytes().replace(b"cafXX", "café".encode()))
    assert not load(workspace, path).problems
    assert list(items(workspace)) == ["café"]


@pytest.mark.parametrize("orient", [None, "index", "split", "table", "records"])
def test_pandas_json(workspace, tmp_path, orient):
    frame = pandas.DataFrame({"image": ["a.png", "b.png"], "prompt": ["a cat", "a dog"], "seed": [1, 2]})
    folder = tree(tmp_path / "in", {"a.png": None, "b.png": None, "t.json": frame.to_json(orient=orient)})
    assert not load(workspace, folder / "t.json").problems
    assert [(prompt, meta["seed"]) for prompt, meta in found(workspace)] == [("a cat", 1), ("a dog", 2)]


INCLUDE = [{"class": "cat", "count": 1}]
ASKED = [["Is there a cat?", "Yes"]]
QUESTIONS = [{"question": "Is it a cat?", "answer": "yes"}, {"question": "What is it?", "answer": "cat"}]
LAYOUTS = {
    "GenEval": (
        {
            "00017/metadata.jsonl": {"tag": "single_object", "include": INCLUDE, "prompt": "a cat"},
            "00017/grid.png": None,
            "00017/samples/00000.png": None,
            "00017/samples/00001.png": None,
        },
        [{"generator": "sdxl", "tag": "single_object", "include": INCLUDE}] * 2,
    ),
    "T2I-CompBench": (
        {"flux/color/samples/a cat_000000.png": None},
        [{"generator": "flux", "category": "color"}],
    ),
    "a folder a generator": (
        {"prompts.csv": "id,prompt,topic\np01,a cat,pets\np02,a dog,pets", "A/p01.png": None, "B/p01.png": None},
        [{"generator": name, "prompt_id": "p01", "topic": "pets"} for name in "AB"],
    ),
    "GenEval 2": (
        {"paths.json": {"a cat": "A/0.png"}, "rows.jsonl": {"prompt": "a cat", "vqa_list": ASKED}, "A/0.png": None},
        [{"generator": "A", "vqa_list": ASKED}],
    ),
    "TIFA": (
        {
            "imgs.json": {"coco_1": "first.png"},
            "questions.json": [{"id": "coco_1", "caption": "a cat", **question} for question in QUESTIONS],
            "texts.json": [{"id": "coco_1", "caption": "a cat", "coco_val_id": "1"}],
            "first.png": None,
        },
        [{"prompt_id": "coco_1", "questions": QUESTIONS, "coco_val_id": "1"}],
    ),
    "SLD": (
        {"data.json": [{"input_fname": "one", "prompt": "a cat", "generator": "dalle"}], "src_image/one.png": None},
        [{"input_fname": "one", "generator": "dalle"}],
    ),
    "PAL4VST": ({"images/train/1.png": None, "prompt/train/1.txt": "a cat"}, [{}]),
}


@pytest.mark.parametrize("pack", [lambda folder: folder, zipped])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_benchmarks_are_read_as_they_come(workspace, tmp_path, layout, pack):
    files, metas = LAYOUTS[layout]
    assert not load(workspace, pack(tree(tmp_path / "sdxl", files))).problems
    assert found(workspace) == [("a cat", meta) for meta in metas]


def test_a_list_of_prompts_can_be_imported_by_itself(workspace, tmp_path):
    folder = tree(tmp_path / "in", LAYOUTS["a folder a generator"][0] | {"unrelated.png": None})
    assert not load(workspace, folder / "prompts.csv").problems
    assert list(items(workspace)) == ["A-p01", "B-p01"]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("id,prompt\n1,a cat\n2,a dog\n3,a cow", "one off"),
        ("prompt,topic\na cat,x\na dog,y", "no id there"),
        ("index,id,prompt\n0,1,a cat\n1,0,a dog\n", "--map id="),
    ],
)
def test_doubtful_ids_join_nothing(workspace, tmp_path, table, cause):
    report = load(
        workspace, tree(tmp_path / "in", {"prompts.csv": table, "0.png": None, "1.png": None}), default_prompt="for all"
    )
    assert cause in report.problems[-1]
    assert not items(workspace)


def test_a_table_with_no_prompts_adds_to_the_items_of_one_that_has(workspace, tmp_path):
    files = {"a.png": None, "answers.csv": "image,answer\na.png,no", "prompts.csv": "image,prompt\na.png,a cat"}
    assert not load(workspace, tree(tmp_path / "in", files), default_prompt="for all").problems
    [item] = items(workspace).values()
    assert (item.prompt, item.truth.answer) == ("a cat", False)


def test_an_empty_file_is_no_success(workspace, tmp_path):
    with pytest.raises(RedmarkError, match="Nothing to import"):
        load(workspace, tree(tmp_path, {"t.jsonl": "\n"}) / "t.jsonl")


def test_a_batch_is_marked(workspace, redmark, tmp_path):
    tree(tmp_path / "in", {"a.png": None, "a.txt": "a cat"})
    redmark("import", "in", "--meta", "generator=sd=xl", "--tag", "#pilot", "--tag", "cats")
    assert (items(workspace)["a"].meta, items(workspace)["a"].tags) == ({"generator": "sd=xl"}, ["pilot", "cats"])
    assert '"a" has another "generator"' in redmark("import", "in", "--meta", "generator=flux").err
    assert "KEY=VALUE" in redmark("import", "in", "--meta", "flux", code=1).err
