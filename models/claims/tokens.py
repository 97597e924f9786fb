"""A prompt as words, each with its role and its place in the prompt. Generator syntax is left out."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

from textblob.en import parser

WORDS = tomllib.loads(Path(__file__).with_name("words.toml").read_text(encoding="utf-8"))
NUMBER_WORDS: list[str] = WORDS["numbers"]
_NUMBERS = {word: n for n, word in enumerate(NUMBER_WORDS, 1)} | {"a dozen": 12, "a trio of": 3}
_SYNTAX = re.compile(
    r"""<[^<>]{0,200}>                          # <lora:name:0.8>
    | (?:negative\ prompt|steps)\s*:.*          # what A1111 appends
    | (?<!\w)(?:--|—(?=[a-z]{1,8}\ \d))[a-z].*  # Midjourney's parameters, which end a prompt
    | https?://\S+ | embedding:\S+ | \bscore_\w+ | ^\s*/imagine(?:\ prompt:)?
    | :\s*-?\d*\.?\d+(?=\s*[)\]]) | (?<=::)-?[\d.]+ | (?<=\))[\d.]+ | (?<=[\w)])(?:\++|-+)(?=[\s,.]|$)  # weights
    | \bf/?\d+(?:\.\d+)? | \b\d+[:x/]\d+ | \b\d[\d.\ ]{0,6}(?:mm|k|d|p|px|fps|bit|mp|s)\b  # f/1.8, 16:9, 50 mm, 8k
    | [()\[\]{}_*\\#]""",
    re.VERBOSE | re.DOTALL,
)
_PICTURE = "(?:the|this) (?:image|picture|photo|photograph|frame|scene|shot)"
_LEFT = "(?:(?:to|on|at) )?(?:the )?(?:left|right)(?:[ -]hand)?(?: side)?"
_QUOTE = r"""["“«][^"“”«»]{1,200}["”»]|(?<!\w)['‘](?:[^'‘]|'(?=\w)){1,200}'(?!\w)"""
# Without one of these, quotes are only wrapping, as in: draw "a cat".
_SPEAKS_OF_TEXT = re.compile(
    r"\b(?:say|said|read|writ|spell|text|word|letter|label|title|sign|slogan|logo|inscri|engrav)"
)


def _pattern(*, quotes: bool) -> re.Pattern[str]:
    groups = [f"(?P<quote>{_QUOTE})"] if quotes else []
    for entry in WORDS["phrases"]:
        choices = "|".join(entry["match"]).replace("PICTURE", _PICTURE).replace("LEFT", _LEFT)
        groups.append(rf"(?P<{entry['role']}>(?:{choices})(?:(?<= )|(?![\w']|-\w)))")  # it ends where a word ends
    number = "|".join(_NUMBERS)
    groups += [
        rf"(?P<number>(?:{number}|\d{{1,2}})(?![\w-])|\d(?=girl|boy))",
        r"(?P<word>\w+(?:[-'](?!free\b)\w+)*)",
        r"(?P<stop>[.;!?\n]|::)",
        r"(?P<comma>[,:|+/—–]|\s-\s)",
    ]
    return re.compile("|".join(groups))


_TOKEN = {quotes: _pattern(quotes=quotes) for quotes in (True, False)}


@dataclass
class Word:
    role: str  # a role of words.toml, or quote, number, word, comma or stop
    text: str  # in lower case
    start: int
    end: int
    tag: str = ""  # its usual Penn Treebank part of speech
    number: int = 0
    is_capitalised: bool = False


def _normalised(prompt: str) -> tuple[str, list[int]]:
    """Lower case, with single spaces and no generator syntax. Also where each character stands in the prompt."""
    text = re.sub(r"\b(?:BREAK|AND)\b(?=.*[a-z])", lambda found: ".".ljust(len(found[0])), prompt)
    text = "".join(letter.lower()[0] for letter in text).replace("’", "'")
    text = re.sub(r"[^\S\n]", " ", _SYNTAX.sub(lambda found: " " * len(found[0]), text))
    places = [at for at in range(len(text)) if text[at : at + 2] != "  "]
    return "".join(text[at] for at in places), places


def words_of(prompt: str) -> list[Word]:
    text, places = _normalised(prompt)
    words = []
    for found in _TOKEN[bool(_SPEAKS_OF_TEXT.search(text))].finditer(text):
        word = Word(str(found.lastgroup), found[0].strip(), places[found.start()], places[found.end() - 1] + 1)
        if word.role in ("number", "one", "two"):
            word.number = int(word.text) if word.text.isdecimal() else _NUMBERS.get(word.text) or _NUMBERS[word.role]
            word.role = "number"
        elif word.text in ("nobody", "no-one"):
            words.append(Word("no", "no", word.start, word.end))
            word.text = "person"
        if word.role == "word":
            word.tag = parser.find_tags([word.text])[0][1]
            word.is_capitalised = prompt[word.start].isupper()
        if word.role != "skip":
            words.append(word)
    return words
