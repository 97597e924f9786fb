"""One search language, with the same results on both databases, in SQL and from the Library's arrays."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from redmark.models.progress import Progress
from redmark.models.verdict import Verdict
from redmark.storage import archiving, deleting, editing, library, runs
from redmark.storage.annotating import annotations
from redmark.storage.catalogue import browsing, facts, language, words
from redmark.storage.catalogue.browsing import Shelf
from redmark.storage.catalogue.language import BadSearch
from redmark.storage.records import Annotation
from redmark.storage.selection import Matching
from tests.support.data import Annotator, box, fill, predicted, said

ROWS = [
    {"id": "7", "prompt": "A cat in a cathedral", "meta": {"generator": "Stable Diffusion XL", "rating": 2}},
    {"id": "my item", "prompt": "Un ÉLÉPHANT, Straße", "meta": {"generator": "Stable", "rating": "10"}},
    {"id": "c", "prompt": "the cathedral's red-car 17", "meta": {"rating": 2.5, "my key": True}, "tags": ["two words"]},
    {"id": "d", "prompt": "一只黑猫 🐱 किताब", "meta": {"rating": "n/a", "long": "x" * 5000}, "tags": ["hands"]},
    {"id": "e", "prompt": "a car, red", "predictions": [predicted(False, box(1, 1, 9, 9), p_false=0.8)]},
    {
        "id": "f",
        "prompt": "CAT",
        "annotations": [said(True)],
        "predictions": [predicted(False, p_false=0.4, run="new one")],
    },
]
FOUND = {
    "cat": "7 f",
    "cat -cathedral": "f",
    "cat \u2212cathedral": "f",
    "éléphant strasse": "my item",
    "e\u0301le\u0301phant": "my item",
    "red car": "c e",
    '"red car"': "c",
    "“red car”": "c",
    "car - red": "c e",
    "黑猫": "d",
    "猫黑": "",
    "🐱": "d",
    "किताब": "d",
    "किता": "",
    "7": "7",
    "17": "c",
    "id:7": "7",
    "my item": "my item",
    "id:my item": "my item",
    'id:"my item"': "my item",
    "generator=Stable Diffusion XL": "7",
    "generator=Stable Diffusion XL cat": "7",
    'generator="Stable Diffusion XL"': "7",
    "generator=Stable éléphant": "my item",
    "generator!=Stable car": "c e",
    "rating<3": "7 c",
    "rating >= 2.5": "my item c",
    "rating=2.0": "7",
    "-rating<3 -#hands": "my item e f",
    '"my key"=true': "c",
    f"long={'x' * 1000}": "",
    "#two words": "c",
    "#hand": "",
    "verdict:fail": "e",
    "verdict:pass state:done": "f",
    "label:extra": "e",
    "run:new one": "f",
    "score:<0.5": "e",
    "import:1 cat": "7 f",
    "import:2": "",
    "'; DROP TABLE items; -- % _ * NEAR": "",
}


def ids(workspace, search="", **more):
    return library.ids_of(workspace, browsing.keys_on(workspace, Shelf(search=search, **more)).tolist())


def test_what_each_search_finds(any_workspace):
    fill(any_workspace, ROWS)
    for search, expected in FOUND.items():
        in_sql = [item.id for item in library.select_items(any_workspace, Matching(search))]
        assert (" ".join(in_sql), ids(any_workspace, search)) == (expected, in_sql), search


@pytest.mark.parametrize(
    ("search", "cause"),
    [
        ('"red car', "not closed"),
        ("rating<high", "needs a number"),
        ("rating=", "no value"),
        ("=3", "no key"),
        ("#", "no value"),
        ("state:new", "open, done, archived"),
        ("generater=sdxl", 'no item has "generater"'),
        ("-generater=sdxl", 'no item has "generater"'),  # or it would take every item
        ("score<0.5", "score:<0.5"),
        ("- cat", "right before"),
        ("cat OR dog", "no OR"),
        ("run:gone", "no run"),
        ("generator:glide", "write generator=glide"),
        ("?!", "no letter or digit"),
        ("a " * 60, "50 terms"),
    ],
)
def test_a_search_that_cannot_be_read_says_why(workspace, search, cause):
    fill(workspace, ROWS)
    with pytest.raises(BadSearch, match=cause):
        ids(workspace, search)


@given(
    st.text(max_size=12).filter(lambda key: "\0" not in key), st.text(max_size=20).filter(lambda text: "\0" not in text)
)
def test_a_facets_term_reads_back_as_its_value(key, value):
    for field in (facts.META + key, "tag", "run"):
        [term] = language.read(language.written(field, value))
        assert (term.field, term.value, term.test, term.is_negated) == (field, value, "=", False)


@given(st.text(st.sampled_from('a1 -#=<>!"“”:é'), max_size=14) | st.text(max_size=30))
def test_any_text_is_read_or_refused_and_its_words_are_stable(text):
    found = words.words_in(text)
    assert words.words_in(" ".join(found)) == found
    try:
        terms = language.read(text)
    except BadSearch:
        return
    assert bool(terms) == bool(text.replace("\0", " ").strip())


def test_sorting_and_facets(any_workspace):
    fill(any_workspace, ROWS)
    assert ids(any_workspace, sort="meta.rating") == ["7", "c", "my item", "d", "e", "f"]
    assert ids(any_workspace, sort="-meta.rating") == ["my item", "c", "7", "d", "e", "f"]
    assert ids(any_workspace, "-cathedral", sort="-score")[:3] == ["f", "e", "my item"]
    assert ids(any_workspace, "cat", sort="-import") == ["f", "7"]
    assert ids(any_workspace, among=[6, 99, 1, 2, -1], search="cat") == ["f", "7"]
    found = browsing.facets_of(any_workspace, Shelf(search="-#hands"))
    counts = {facet.name: {value.name: value.count for value in facet.values} for facet in found}
    assert counts["verdict"] == {"none": 3, "fail": 1, "pass": 1}
    assert counts["tag"] == {"two words": 1}
    for value in (value for facet in found for value in facet.values):
        assert len(ids(any_workspace, f"-#hands {value.term}")) == value.count, value.term


def test_the_arrays_follow_every_kind_of_write(any_workspace):
    workspace = any_workspace
    draw = random.Random(0)
    fill(workspace, ROWS)
    run = runs.open_run(workspace, "live", {"verifier": "v"})
    writes = [
        lambda pk: fill(workspace, [{"prompt": f"cat {draw.random()}", "meta": {"rating": draw.randint(1, 5)}}]),
        lambda pk: editing.amend(
            workspace, [pk], editing.Amendment(meta={"rating": draw.randint(1, 5)}, add_tags=["hands"])
        ),
        lambda pk: editing.edit(workspace, pk, f"{draw.choice(['cat', 'dog'])} {draw.random()}", editing.Amendment()),
        lambda pk: annotations.annotate(workspace, pk, Annotation(answer=draw.random() < 0.5)),
        lambda pk: runs.save_predictions(workspace, run, {pk: Verdict(answer=False, p_false=draw.random())}),
        lambda pk: archiving.archive(workspace, [pk], archived=draw.random() < 0.5),
        lambda pk: workspace.configure(overlap=draw.randint(1, 2), shown_run=draw.choice(["live", "base"])),
        lambda pk: deleting.delete_items(workspace, [pk], Progress()),
    ]
    for write in writes * 4:
        write(draw.choice(library.select_keys(workspace, Matching())))
        for search in ("cat", "rating<3", "#hands", "verdict:fail", "state:open", "score:>0.3", "run:live"):
            assert ids(workspace, search) == [item.id for item in library.select_items(workspace, Matching(search))]
        for facet in browsing.facets_of(workspace, Shelf()):
            assert all(one.count == len(library.select_keys(workspace, Matching(one.term))) for one in facet.values)


@pytest.mark.parametrize("search", ["verdict:fail", "-#hands", "rating<3", '"cat'])
def test_an_annotators_search_reaches_no_answer_and_never_holds_up_a_save(workspace, search):
    fill(workspace, ROWS)
    person = Annotator(workspace, "bob")
    assert person.card
    person.view = {"search": search}
    person.answer(True)
    reply = person.sync()
    assert reply["holding"] == []
    assert "cannot be read" in reply["search_problem"]
