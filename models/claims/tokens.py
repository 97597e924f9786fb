"""A prompt as words, each with its role and its place in the prompt. Generator syntax is left out."""

import re
from dataclasses import dataclass

from redmark.models.claims.lexicon import NUMBER_WORDS, WORDS, usual_tag

_NUMBERS = {word: n for n, word in enumerate(NUMBER_WORDS, 1)} | {"a dozen": 12, "a trio of": 3}
_SYNTAX = re.compile(
    r"""<[^<>]{0,200}>                          # <lora:name:0.8>
    | (?:negative\ prompt|steps)\s*:.*          # what A1111 appends
    | "negative\w*"\s*:\s*(?:"[^"]*"|\[[^\]]*\])  # the same in JSON
    | __[\w/-]+__                               # a wildcard
    | (?<!\w)(?:--|—(?=[a-z]{1,8}\ \d))(?!no\ )[a-z](?:(?!--no\ ).)*  # Midjourney's parameters, which end a prompt
    | https?://\S+ | embedding:\S+ | \bscore_\w+ | ^\s*/imagine(?:\ prompt:)? | \S+\.(?:jpe?g|png|heic|cr2)\b
    | :\s*\d*\.?\d+(?=\s*[)\]]) | (?<=::)[\d.]+ | (?<=\))[\d.]+ | (?<=[\w)])(?:\++|-+)(?=[\s,.]|$)  # weights
    | \bf/?\d+(?:\.\d+)? | \b[\d.]+[:x/]\d+ | \b\d[\d.\ ]{0,6}(?:mm|k|d|p|px|fps|bit|mp|'?s)\b  # f/1.8, 16:9, 8k
    | [()\[\]{}_*\\]""",
    re.VERBOSE | re.DOTALL,
)
_SHORTHANDS = {  # in the order that they are spelt out, since the first uses the second
    "LEFT": "(?:(?:towards?|to|on|at|in) )?(?:the )?(?:far |further |farther |more )?"
    "(?:left|right)(?:wards?|most|[ -]hand)?(?: side| half| part)?(?: of PICTURE)?",
    "PICTURE": "(?:the|this) (?:image|picture|photo|photograph|frame|scene|shot)",
    "MANY": rf"(?:\d+|{'|'.join(NUMBER_WORDS[1:10])})",
}
_QUOTE = r"""["“«][^"“”«»]{1,200}["”»]|(?<!\w)['‘](?:[^'‘]|'(?=\w)){1,200}'(?!\w)"""
# Without one of these, quotes are only wrapping, as in: draw "a cat".
_SPEAKS_OF_TEXT = re.compile(r"\b(?:say|said|read|writ|spell|text\b|word|letter|label|title|sign|slogan|logo|inscri)")
_UNQUOTED_TEXT = re.compile(r"\b(?:says?|saying|reads?|words?|text|written):? ([A-Z][A-Z\d']+(?: [A-Z\d][A-Z\d']*)*)\b")
_ALTERNATIVES = re.compile(r"\{[^{}:]*\|[^{}:]*\}")  # {cat|dog}
_SMALL_WORD_TAGS = ("IN", "CC", "DT", "MD", "PRP", "UH", "WDT", "WP", "WRB")


def _pattern(*, quotes: bool) -> re.Pattern[str]:
    groups = [f"(?P<quote>{_QUOTE})"] if quotes else []
    for entry in WORDS["phrases"]:
        choices = "|".join(entry["match"])
        for short, long in _SHORTHANDS.items():
            choices = choices.replace(short, long)
        groups.append(rf"(?P<{entry['role']}>(?:{choices})(?:(?<=[ :=¦])|(?![\w']|-\w)))")  # it ends where a word ends
    groups += [
        rf"(?P<number>(?:{'|'.join(_NUMBERS)}|[x×]?\d{{1,2}}[x×]?)(?![\w-])|\d(?=girl|boy))",
        r"(?P<word>\w+(?:[-'](?!free\b)\w+)*(?: (?:haired|eyed|skinned|sleeved|headed)\b)?)",
        r"(?P<stop>[.;!?\n]|::)",
        r"(?P<comma>[,|+/#—–]|\s-\s)",
    ]
    return re.compile("|".join(groups))


_TOKEN = {quotes: _pattern(quotes=quotes) for quotes in (True, False)}


@dataclass(eq=False)
class Word:
    role: str  # a role of words.toml, or quote, number, word, verb, filler, comma or stop
    text: str  # in lower case
    start: int
    end: int
    tag: str = ""  # its usual Penn Treebank part of speech
    number: int = 0
    is_capitalised: bool = False


def having(words: list[Word], *roles: str) -> list[Word]:
    return [word for word in words if word.role in roles]


def said(words: list[Word]) -> str:
    return " ".join(word.text for word in words)


def _normalised(prompt: str) -> tuple[str, list[int]]:
    """Lower case, with single spaces and no generator syntax. Also where each character stands in the prompt."""
    text = re.sub(r"\b(?:BREAK|AND)\b(?=.*[a-z])", lambda found: ".".ljust(len(found[0])), prompt)
    text = _ALTERNATIVES.sub(lambda found: found[0].replace("|", "¦"), text)  # a mark that words.toml reads as "or"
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
            digits = word.text.strip("x×")
            word.number = int(digits) if digits.isdecimal() else _NUMBERS.get(word.text) or _NUMBERS[word.role]
            word.role = "number"
        elif word.text in ("nobody", "no-one"):
            words.append(Word("no", "no", word.start, word.end))
            word.text = "person"
        if word.role == "word":
            word.tag = usual_tag(word.text)
            word.is_capitalised = prompt[word.start : word.start + 2].istitle()
            word.role = "filler" if word.tag in _SMALL_WORD_TAGS else "word"
        if word.role != "skip":
            words.append(word)
    for start, end in (found.span(1) for found in _UNQUOTED_TEXT.finditer(prompt)):  # a sign that says OPEN
        before = [word for word in words if word.end <= start]
        after = [word for word in words if word.start >= end]
        words = [*before, Word("quote", prompt[start:end].lower(), start, end), *after]
    return words
