"""`redmark list`, `edit` and `delete`, and the same from Python."""

import pytest
from PIL import Image, ImageEnhance

import redmark as api
from redmark.assets import ASSETS
from tests.support.data import fill, items, load, predicted, write_items


def test_list_edit_and_delete(workspace, redmark):
    fill(workspace, [{"predictions": [predicted(True, p_false=i / 10)], "meta": {"n": i}} for i in range(3)])
    assert redmark("list", "--json").json == {"n": 3, "ids": ["i0", "i1", "i2"]}
    assert redmark("list", "--search", "n>0", "--sort", "score", "--limit", "1").out == "i2\n"
    assert "not closed" in redmark("list", "--search", '"a', code=1).err
    assert 'not by "size"' in redmark("list", "--sort", "size", code=1).err

    redmark("edit", "i0", "--prompt", "a cat", "--meta", "n=", "--meta", "by=me")
    assert redmark("edit", "--search", "-cat", "--tag", "other", "--json").json == {"n": 2, "changed": 2}
    assert (items(workspace)["i0"].prompt, items(workspace)["i0"].meta) == ("a cat", {"by": "me"})
    assert "one item at a time" in redmark("edit", "i0", "i1", "--prompt", "x", code=1).err

    assert "spares no item" in redmark("delete", "--search", "-#ohter", "--yes", code=1).err
    assert "Name the items" in redmark("delete", "--yes", code=1).err
    assert "2 items for good (i1, i2)" in redmark("delete", "--search", "#other", code=1).err
    assert "no item" in redmark("delete", "i0", "i9", "--yes", code=1).err
    assert redmark("delete", "i0", "i1", "--search", "#other", "--yes", "--json").json == {"deleted": 1}
    assert list(items(workspace)) == ["i0", "i2"]


def test_the_same_from_python(workspace, tmp_path):
    fill(workspace, [{}, {}])
    with api.open(workspace.folder) as opened:
        batch = opened.add(write_items(tmp_path / "more", [{"id": "x", "prompt": "late"}])).batch
        assert opened.edit("i1", prompt="a cat", meta={"rating": 2}, tags=["t"]) == 1
        assert opened.ids("cat rating<3 #t") == ["i1"]
        assert opened.delete(search=f"import:{batch}") == 1
        assert opened.ids(sort="-import") == ["i1", "i0"]
        with pytest.raises(api.RedmarkError, match="list"):
            opened.edit("i0", tags="hands")


@pytest.mark.slow
def test_similar_pictures_and_near_duplicates(workspace, redmark, tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    for name in ("coffee", "chelsea", "rocket"):
        Image.open(ASSETS / f"examples/{name}.jpg").save(folder / f"{name}.png")
    cat = Image.open(folder / "chelsea.png")
    ImageEnhance.Brightness(cat.reduce(2)).enhance(1.05).save(folder / "small-cat.jpg", quality=80)
    cat.crop((60, 40, 260, 200)).save(folder / "eye.png")
    load(workspace, folder, default_prompt="a picture")
    assert redmark("list", "--like", "chelsea", "--json").json["ids"][:2] == ["small-cat", "eye"]
    assert redmark("list", "--like", "chelsea", "--search", "-id:small-cat", "--limit", "1").out == "eye\n"
    assert redmark("list", "--duplicates", "--json").json["groups"] == [["chelsea", "small-cat"]]
