import pytest
from hypothesis import given
from hypothesis import strategies as st

from redmark.models.claims.given import OwnClaims
from redmark.models.claims.reading import is_readable, read_prompt
from tests.support.data import SHARED, needs_shared, read_lines


def brief(demand):
    """Such as "car", "red car", "2 cat", "no cup" or "cat left dog"."""
    if demand.kind == "count":
        limit = {None: "+", demand.least: ""}.get(demand.most, f"-{demand.most}")
        return f"{demand.least}{limit} {demand.thing}"
    if demand.kind == "position":
        return f"{demand.thing} {'' if demand.expected else 'not '}{demand.side} {demand.other or 'side'}"
    if demand.kind == "absence":
        return demand.words
    if demand.kind == "object" or (demand.kind == "attribute" and demand.thing.colour):
        return str(demand.thing)
    return f"{demand.kind}: {demand.words}"


def summary(prompt):
    return "; ".join(brief(demand) for demand in read_prompt(prompt) if demand.is_checked)


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("A picture with 2 giraffes in it", "giraffe; 2 giraffe"),
        ("There are three knives, but no forks or spoons.", "knife; 3 knife; no fork; no spoon"),
        ("at least three sheep and no more than two dogs", "sheep; 3+ sheep; 0-2 dog"),
        ("a pair of scissors and a couple of mugs", "scissors; mug; 2 mug"),
        ("a fridge and not a single person", "fridge; no person"),
        ("the picture doesn't contain any dogs", "no dog"),
        ("neither cats nor dogs", "no cat; no dog"),
        ("A bowl is present; the bottle is missing", "bowl; no bottle"),
        ("a dog, no cats, birds or horses", "dog; no cat; no bird; no horse"),
        ("no cats and a dog", "no cat; dog"),
        ("a red car and a blue bus, 4k, highly detailed", "car; red car; bus; blue bus"),
        ("the car is red", "car; red car"),
        ("an orange cat and two oranges", "cat; orange cat; orange; 2 orange"),
        ("an orange tennis racket", "tennis racket; orange tennis racket"),
        ("a space ship", "space ship"),
        ("a cat. Avoid: dogs, people", "cat; no dog; no person"),
        ("a cat, majestic like a lion, sharp as a knife", "cat"),
        ("a cat to print on a t-shirt, my dog would love this", "cat"),
        ("gimme a cat pic bro", "cat"),
        ("a {cat|dog}, __lighting__", "cat or dog"),
        ('{"subject": "cat", "negative": "dog"}', "cat"),
        ("a cup::2 spoon::-1", "cup; no spoon"),
        ("a cup, (spoon:-1)", "cup; no spoon"),
        ("a car in blue", "car; blue car"),
        ("a car. It is blue.", "car; blue car"),
        ("a cup that says HELLO THERE", 'cup; text: the text "HELLO THERE"'),
        ("a cup with the word HELLO on it", 'cup; text: the text "HELLO"'),
        ('a cup that says "Good Morning"', 'cup; text: the text "Good Morning"'),
        ("<lora:add_detail:0.8> cat", "cat"),
        ("a hot dog and a teddy bear", "hot dog; teddy bear"),
        ("a cat or a dog", "cat or dog"),
        ("a cup with a spoon to its left", "cup; spoon; spoon left cup"),
        ("To the right of the dog is a cat", "dog; cat; cat right dog"),
        ("a cat on the left and a dog on the right", "cat; dog; cat left dog"),
        ("one bird above a boat", "bird; 1 bird; boat; bird above boat"),
        ("the number of people is three", "person; 3 person"),
        ("a cat and another cat", "cat; 2+ cat"),
        ("a cat and a dog, with the cat on the left", "cat; dog; cat left dog"),
        ("a dog holding a cup", "dog; cup; relation: a dog holding a cup"),
        ("twenty-two cats, 2-3 dogs and two dozen donuts", "cat; dog; donut"),
        ("a dozen donuts", "donut; 12 donut"),
        ("a table empty of cups, the cat removed", "table; no cup; no cat"),
        ("a cat missing from the sofa", "no cat; sofa"),
        ("two women", "woman; 2 woman"),
        ("a black man", "man; attribute: a black man"),
        ("a cat that is not left of a dog", "cat; dog; cat not left dog"),
        ("a cloud shaped like a dog", "cloud; relation: a cloud shaped like a dog"),
        ("a harbour, avoid depicting boats", "harbour; no boat"),
        ("two turtles, without any boxes", "turtle; 2 turtle; no box"),
        ("a photo", ""),
        ("I want a cat, and I don't want any dogs in it.", "cat; no dog"),
        ("photo of cat w/o dog", "cat; no dog"),
        ("a cat --ar 3:2 --no dog, bird", "cat; no dog; no bird"),
        ("Dogs? None. But there is a cat.", "no dog; cat"),
        ("a cat; the dog should not be there", "cat; no dog"),
        ("Don't forget the cat", "cat"),
        ("a man not wearing a hat", "man; relation: a man wearing a hat"),
        ("Show me cats. There should be three of them.", "cat; 3 cat"),
        ("cat x3", "cat; 3 cat"),
        ("cats, seed: 5, 3 point lighting", "cat"),
        ("cats, one sleeping", "cat"),
        ("a Formula 1 car", "formula car"),
        ("left: cat, right: dog", "cat; dog; cat left dog"),
        ("From left to right: a cat, then a dog", "cat; dog; dog right cat"),
        ("a cat on the dog's left", "cat; dog; cat left dog"),
        ("A cat. To its right, add a dog.", "cat; dog; dog right cat"),
        ("a cat. It is left of a dog", "cat; dog; cat left dog"),
        ("a cat facing left", "cat; relation: a cat facing left"),
        ("a cat on the left", "cat; cat left side"),
        ("a man in a hat and tie is left of a car", "man; hat; relation: a man in a hat; tie; car; man left car"),
        ("a quadcopter and a cat", "quadcopter; cat"),
        ("Pikachu, 8k", "pikachu"),
        ("Oil painting by John Sargent a cat, shot on a phone", "cat"),
        ("You are an expert photographer. Show me a lamp.", "lamp"),
        ("A cat and keep dogs out of the frame", "cat; no dog"),
        ("a cat with the light on the left", "cat"),
        ("A ROBOT VACUUM", "robot vacuum"),
        ("green iguana, red rose", "iguana; green iguana; rose; red rose"),
        ("a slice of cake", "cake"),
        ("a pencil next to a key", "pencil; key; relation: a pencil next to a key"),
        ("a cat as a pencil drawing, low key", "cat"),
    ],
)
def test_claims(prompt, expected):
    assert summary(prompt) == expected


def test_each_claim_is_tied_to_its_words():
    prompt = '🙂 (two red cars:1.2) left of a sign that says "no dogs"'
    words = [(demand.kind, prompt[slice(*demand.span)]) for demand in read_prompt(prompt)]
    assert {("count", "two red cars"), ("position", "left of a sign"), ("text", '"no dogs"')} <= set(words)
    assert "absence" not in dict(words)


_PLAIN = ["two cats and a red sofa", "a cup left of a laptop", "a bench with no people", "a turtle wearing a hat"]
_TAGS = ["50mm", "film grain", "f/1.8", "8k", "masterpiece", "trending on artstation", "by Greg Rutkowski", "bokeh"]
_TAGS += ["linocut print", "street photography", "bold outlines", "a wistful sense of nostalgia", "Francis Bacon"]
_WRAPS = [
    "{}",
    "({}:1.2) <lora:x:0.8>",
    "<lora:add_detail:0.8> (({}))",
    "{} --ar 16:9 --v 6",
    "Could you please generate an image of {}? Thank you!",
    "A highly detailed oil painting of {}",
    "stained glass style {} . translucent, luminous",
    "Good evening! For a lecture next week, what I am after is {}. The mood should suggest an old memory.",
]


@given(st.sampled_from(_PLAIN), st.lists(st.sampled_from(_TAGS), max_size=4), st.sampled_from(_WRAPS))
def test_style_and_syntax_change_no_claim(plain, tags, wrap):
    assert summary(wrap.format(", ".join([plain, *tags]))) == summary(plain) != ""


_WORDS = "a the no not or and , . with without two 0 red is cat dogs left of on to its above missing least 's \" 猫 ("


@given(st.lists(st.sampled_from(_WORDS.split()), max_size=12).map(" ".join) | st.text(max_size=40))
def test_any_text_is_read_and_its_spans_lie_within_it(prompt):
    assert all(0 <= demand.span[0] < demand.span[1] <= len(prompt) for demand in read_prompt(prompt))


@needs_shared
def test_geneval_prompts_say_what_their_own_claims_say():
    def facts(demands):
        return {brief(demand).replace("+", "") for demand in demands if demand.least}

    for row in read_lines(SHARED / "prompts" / "geneval.jsonl"):
        assert facts(read_prompt(row["prompt"])) == facts(OwnClaims.in_meta(row).demands(row["prompt"])), row["prompt"]


def test_an_item_brings_its_own_claims():
    meta = {"include": '[{"class": "cup", "count": 2}]', "exclude": [{"class": "cup", "count": 3}]}
    assert [brief(demand) for demand in OwnClaims.in_meta(meta).demands("two cups")] == ["cup", "2 cup"]
    asked = OwnClaims.in_meta({"vqa_list": [["Is it raining?", "No"], ["How many cats?", "four"]]}).demands("")
    assert [(demand.expected, demand.most) for demand in asked] == [(False, None), (True, 4)]
    assert OwnClaims.in_meta({"include": "yes"}) is None


def test_a_colour_of_nothing_in_particular_is_listed_as_unchecked():
    [_, colour] = read_prompt("a car, blue")
    assert (colour.span, colour.is_checked) == ((7, 11), False)


def test_other_languages_and_mere_praise_are_not_readable():
    unread = ["un gato", "foto de un gato, muy bonito", "eine Katze auf dem Tisch", "masterpiece, best quality, 8k"]
    assert not [prompt for prompt in unread if is_readable(prompt)]
    read = ["a quadcopter", "pikachu", "sadness", "Eiffel Tower", "cat, rutkowski, mucha, wlop, artgerm"]
    assert not [prompt for prompt in read if not is_readable(prompt)]
