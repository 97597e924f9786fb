from playwright.sync_api import expect

from redmark.models.verdict import Claim
from tests.support.data import box, fill, predicted, records, said

PROMPT = "🎨 a blue cup on a <b>shiny</b> table, and a dog"


def span(words):
    return PROMPT.index(words), PROMPT.index(words) + len(words)


def claim(words, kind, holds):
    return {"span": span(words), "kind": kind, "holds": holds}


PREDICTION = predicted(
    False,
    box(250, 150, 350, 250, label="missing", span=span("dog"), suggested=True),
    claims=[claim("blue cup", "attribute", 0.9), claim("shiny", "other", None), claim("dog", "object", 0.1)],
)


def row(index, **more):
    return {"image": f"{index}.png", "prompt": PROMPT, "predictions": [PREDICTION], **more}


def word(tab, text):
    return tab.locator(f"{tab.editor} [data-word]", has_text=text)


def words_that(tab, state):
    return tab.locator(f"{tab.editor} .rm-prompt [data-state={state}]")


def drag_over(tab, first, last):
    start, end = word(tab, first).bounding_box(), word(tab, last).bounding_box()
    tab.mouse.move(start["x"] + start["width"] / 2, start["y"] + start["height"] / 2)
    tab.mouse.down()
    tab.mouse.move(end["x"] + end["width"] / 2, end["y"] + end["height"] / 2, steps=4)
    tab.mouse.up()


def test_words_are_shown_marked_linked_and_saved(workspace, serve, visit):
    fill(workspace, [row(index) for index in range(4)])
    tab = visit(serve().url).shows("i0")
    assert tab.locator("#editor .rm-prompt").text_content() == PROMPT
    expect(words_that(tab, "holds")).to_have_text("blue cup")
    expect(words_that(tab, "unchecked")).to_have_text("shiny")
    expect(words_that(tab, "wrong")).to_have_text("dog")
    expect(tab.locator("#editor .rm-suggested")).to_contain_text("suggested")

    lit_words = tab.locator("#editor .rm-prompt .rm-lit")
    expect(lit_words).to_have_text("dog")
    tab.press("Escape")
    expect(lit_words).to_have_count(0)
    tab.mouse.move(*tab.at(300, 200))
    expect(lit_words).to_have_text("dog")
    word(tab, "dog").hover()
    expect(tab.locator("#editor .rm-box.rm-lit")).to_have_count(1)
    tab.press("Enter")

    tab.shows("i1").press("p", "Escape")
    expect(tab.locator("#editor .rm-suggested")).to_have_count(0)
    word(tab, "table").dblclick()
    expect(words_that(tab, "wrong")).to_have_text("dog")
    word(tab, "shiny").click()
    tab.press("z")
    drag_over(tab, "blue", "cup")
    expect(words_that(tab, "wrong")).to_have_text(["blue cup", "dog"])
    tab.press("Enter")

    tab.shows("i2").drag((300, 200), (200, 200))
    word(tab, "table").click()
    expect(words_that(tab, "fails")).to_have_text("dog")
    tab.press("Enter")

    tab.shows("i3").press("t", "Enter")
    tab.says("All done")
    tab.saved()
    accepted, marked, linked, passed = (records(workspace)[f"i{index}"].annotations[0] for index in range(4))
    no_dog = Claim(span=span("dog"), kind="object", holds=0)
    assert accepted.claims == [no_dog]
    assert (accepted.boxes[0].span, accepted.boxes[0].suggested) == (span("dog"), True)
    assert marked.claims == [no_dog, Claim(span=span("blue cup"), holds=0)]
    assert not marked.boxes[0].suggested
    assert linked.wrong_words == [span("table")]
    assert not linked.boxes[0].suggested
    assert passed.answer
    assert passed.claims == []


def test_keys_mark_and_link_words(workspace, serve, visit):
    doubtful = predicted(True, claims=[claim("blue cup", "attribute", 0.6), claim("dog", "object", 0.9)])
    fill(workspace, [row(0, predictions=[doubtful]), row(1), row(2)])
    tab = visit(serve().url).shows("i0")
    tab.press("q")
    expect(words_that(tab, "wrong")).to_have_text("blue cup")
    expect(tab.locator("#editor .rm-verdicts [aria-pressed=true]")).to_contain_text("Has errors")
    tab.press("Enter")

    tab.shows("i1").press("i", "i", "i", "i", "Shift+I")
    expect(tab.locator("#editor .rm-picked")).to_have_text(["b", "table"])
    tab.press("o", "i", "q", "Enter")

    tab.shows("i2")
    word(tab, "table").click(modifiers=["Shift"])
    tab.press("Enter")
    tab.says("All done")
    tab.saved()
    weakest, linked, marked = (records(workspace)[f"i{index}"].annotations[0] for index in range(3))
    assert (weakest.answer, weakest.wrong_words) == (False, [span("blue cup")])
    assert linked.boxes[0].span == span("table")
    assert marked.boxes[0].span == span("dog")
    assert sorted(marked.wrong_words) == [span("table"), span("dog")]


def test_claims_with_no_words_are_listed_and_marked(workspace, serve, visit):
    asked = predicted(False, claims=[{"text": "Is it <b>raining</b>? no", "holds": 0.2}])
    fill(workspace, [row(0, predictions=[asked])])
    tab = visit(serve().url).shows("i0")
    expect(words_that(tab, "wrong")).to_have_text("Is it <b>raining</b>? no")
    tab.says("Verifier: 1 error")
    words_that(tab, "wrong").click()
    expect(words_that(tab, "fails")).to_have_text("Is it <b>raining</b>? no")
    tab.press("I", "Q")
    expect(words_that(tab, "wrong")).to_have_text("Is it <b>raining</b>? no")


def test_a_blind_item_shows_no_claims(workspace, serve, visit):
    fill(workspace, [row(0)])
    workspace.configure(blind_share=1)
    tab = visit(serve().url).shows("i0")
    tab.says("No prediction is shown")
    expect(tab.locator("#editor .rm-prompt :is([data-state], [title])")).to_have_count(0)


def test_a_kind_of_claim_opens_the_items_where_it_was_misjudged(workspace, serve, visit):
    truths = [said(False, claims=[claim(words, "other", 0)]) for words in ("dog", "blue cup")]
    fill(workspace, [row(index, annotations=[truth]) for index, truth in enumerate(truths)])
    tab = visit(f"{serve().url}/#inspect", editor="#inspect-editor")
    tab.locator(".rm-scores tr", has_text="Attribute").click()
    tab.says("Misjudged claims: attribute: 1")
    tab.locator(".rm-tile").click()
    tab.shows("i1")
    expect(words_that(tab, "wrong")).to_have_text("blue cup")
    expect(words_that(tab, "fails")).to_have_text("dog")
