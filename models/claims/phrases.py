"""Cutting a prompt into noun phrases and the words that link them."""

import re
from dataclasses import dataclass, field

from redmark.models.claims.lexicon import Vocabulary
from redmark.models.colours import COLOUR_WORDS


def _words(text: str) -> set[str]:
    return set(text.split())


NUMBERS = {
    word: n
    for n, word in enumerate(
        ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"]
    )
}
DETERMINERS = _words("a an the any some several many its his her their another this these those each every all")
PUNCTUATION = _words(", . ; : ! ? ( )")
NEGATORS = _words("no not without neither nor never")
CONJUNCTIONS = _words("and or but plus while whereas also too yet")
BEING = _words("is are was were be being been there here can could should must do does it they that which who where")
HOLDING = _words(
    "with has have having contain contains containing include includes including show shows showing shown "
    "feature features featuring depict depicts depicting see seen visible present appear appears of"
)
PREPOSITIONS = _words(
    "on in at by to from for into onto inside outside near beside behind between among against across along "
    "around through toward towards up down off out during like as than atop within next"
)
_POSES = _words(
    "sit sits stand stands lie lies lay lays rest rests hold holds ride rides wear wears eat eats play plays run runs "
    "walk walks fly flies look looks sleep sleeps sat stood held made"
)
_NOUNS_IN_ING = _words(
    "building painting drawing ceiling ring king wing string swing dining living parking flying being earring"
)

_PLACE = r"(?:(?:to|on|at) )?(?:the )?(left|right)(?: hand)?(?: side)?"
_PICTURE = r"(?:the|this) (?:image|picture|photo|photograph|frame|scene|shot)"
# Many wordings become one. A word that starts with @ is a link that the parser knows.
_REWRITES = [
    (r"[\"“”«][^\"“”«»]*[\"“”»]|(?<!\w)['‘][^'‘’]+['’](?!\w)", " @quote "),
    (r"n['’]t\b|(?<=\bcan)not\b", " not"),
    (r"\b(there|it|here)['’]s\b", r"\1 is"),
    (
        r"\b(?:\d+|one|two|three|four|five|six|twenty|thirty|forty|fifty)-(?=\w)|"
        r"\b\w+ (?:dozen|hundred)s?\b(?<!a dozen)",
        "unread ",
    ),
    (
        r"\b(\d+|two|three|four|five|six) (?:to|or) (?=\d|three|four|five|six|seven)|\b(?:twenty|thirty|forty|fifty) ",
        "unread ",
    ),
    (r"(\w+)-free\b", r", no \1 ,"),
    (r"(?<=\w)[-_/](?=\w)", " "),
    (r"\s+", " "),
    (
        r"\b(?:highly |ultra |very )?(?:detailed|(?:photo ?)?realistic|high (?:quality|resolution)|"
        r"best quality|masterpiece|[48]k|u?hd|sharp focus)\b",
        "",
    ),
    (r"\b(?:nobody|no one)\b", "no person"),
    (r"\bthe number of ([\w ]+?) (?:is|equals) (?:exactly )?(\w+)", r"\2 \1"),
    (r"\bnot (?:even )?(?:a single|one|any)\b", "no"),
    (r"\b(?:no more than|not more than|at most|up to)\b", "@most"),
    (r"\b(?:no fewer than|no less than|at least)\b", "@least"),
    (r"\b(\w+) or more\b", r"@least \1"),
    (r"\bmore than\b", "@over"),
    (r"\b(?:fewer|less) than\b", "@under"),
    (r"\b(?:zero|0)\b", "no"),
    (
        r"\b(?:free (?:of|from)|devoid of|lack(?:s|ing)|excluding|instead of|rather than|minus|"
        r"except(?: for)?|other than|(?:the )?absence of|empty of)\b",
        "without",
    ),
    (r"\b(?:(?:is|are|was|were|has been) )?(?:removed|taken away|missing(?= from))\b", "@absent"),
    (r"\b(?:no sign of|no trace of)\b", "no"),
    (
        r"\b(?:is|are) (?:missing|absent|nowhere(?: to be seen)?|not (?:present|visible|there|shown|included|in it))\b",
        "@absent",
    ),
    (rf"\b(?:is|are) not in {_PICTURE}", "@absent"),
    (r"\b(?:a|one) (?:single|lone|solitary)\b|\b(?:single|lone|solitary)\b", "one"),
    (r"\b(?:a )?pair of (skis|scissors|glasses)\b", r"a \1"),
    (r"\b(?:a )?(?:pair|couple) of\b|\bboth(?= \w+s\b)", "two"),
    (r"\b(?:a )?trio of\b", "three"),
    (r"\ba dozen\b", "twelve"),
    (r"\b(?:a )?(?:group|herd|flock|crowd|bunch|row|total) of (?=\d|two|three|four|five|six|seven|eight|nine|ten)", ""),
    (r"\b(?:a )?(?:group|herd|flock|crowd|bunch|row|lot|lots) of\b|\ba few\b|\bmultiple\b", "several"),
    (
        r"\b(?:exactly|precisely|just|only|both|in total|altogether|at all|anywhere|in sight|"
        r"in view|together|directly|somewhere)\b",
        "",
    ),
    (r"\s+", " "),
    (rf"\b{_PLACE} (?:half )?of {_PICTURE}", r"@side_\1"),
    (rf"\b(?:in|from) {_PICTURE}|\bin it\b", ""),
    (rf"\b{_PLACE} of (?:it|them|him|her)\b|\b(?:to|on) (?:its|his|her|their) (left|right)\b", r"@inverse_\1\2"),
    (rf"\b{_PLACE} of\b", r"@\1"),
    (
        r"\b(?:on|to|at) the (left|right)(?: hand)?(?: side)?(?= ?(?:[,.;]|$|and\b|with\b|is\b|are\b|there\b|an?\b))",
        r"@side_\1",
    ),
    (r"\b(?:above|higher than) (?:it|them)\b", "@inverse_above"),
    (r"\b(?:below|under|beneath|underneath) (?:it|them)\b", "@inverse_below"),
    (r"\b(?:above|higher than)\b", "@above"),
    (r"\b(?:below|under|beneath|underneath|lower than)\b", "@below"),
    (
        r"\b(?:in the (?:shape|form|style) of|shaped like|made (?:out )?(?:of|from)|dressed as|"
        r"looks? like|looking like|resembling)\b",
        "like",
    ),
    (r"\b(?:on top of|in front of|close to|over)\b", "near"),
    (r"\b(?:as well as|along with|together with)\b", "and"),
    (r"\b(?:colou?red|in colou?r)\b", ""),
    (r"(?:^|(?<=[.,;] ))\s*(?:(?:an?|the|this)\s+)?(?:photo|photograph|picture|image|snapshot|shot|scene|view)\b", ""),
]
_COMPILED = [(re.compile(pattern), replacement) for pattern, replacement in _REWRITES]
_TOKEN = re.compile(r"@?\w+(?:['’]s)?|[,.;:!?()]")


@dataclass
class Phrase:
    """Such as "at least two red cars", with the links that came before it."""

    links: list[str]
    determiner: str = ""
    bound: str = ""  # @least, @most, @over or @under
    number: int | None = None
    words: list[str] = field(default_factory=list)

    @property
    def is_bare(self) -> bool:
        return not (self.determiner or self.bound) and self.number is None


def tokens(prompt: str) -> list[str]:
    text = prompt.lower()
    for pattern, replacement in _COMPILED:
        text = pattern.sub(replacement, text)
    return _TOKEN.findall(text)


def split_phrases(prompt: str, vocabulary: Vocabulary) -> list[Phrase]:
    """The last phrase has no words: it holds the links that end the prompt."""
    words = tokens(prompt)
    phrases = [Phrase([])]
    for word, following in zip(words, [*words[1:], ""], strict=False):
        current = phrases[-1]
        number = int(word) if word.isdecimal() and len(word) < 4 else NUMBERS.get(word)
        if current.words[-1:] == ["unread"] or current.determiner in ("a", "an"):
            number = None  # the end of a range, or "a 3 tier cake"
        opens = word in DETERMINERS or number is not None or word in ("@least", "@most", "@over", "@under")
        joins_colours = (
            word == "and"
            and following in COLOUR_WORDS
            and bool(current.words)
            and set(current.words) <= set(COLOUR_WORDS)
        )
        is_link = not opens and not joins_colours and _is_link(word, current, vocabulary)
        if (opens or is_link) and current.words:
            phrases.append(current := Phrase([]))
        if is_link:
            current.links += [
                *filter(None, [current.determiner, current.bound]),
                *(["@number"] if current.number else []),
                word,
            ]
            current.determiner, current.bound, current.number = "", "", None
        elif number is not None:
            current.number = number
        elif opens:
            setattr(current, "bound" if word.startswith("@") else "determiner", word)
        elif not joins_colours:
            current.words.append(word)
    return [*phrases, Phrase([])] if phrases[-1].words else phrases


def _is_link(word: str, phrase: Phrase, vocabulary: Vocabulary) -> bool:
    if word.startswith("@") or any(
        word in group for group in (PUNCTUATION, NEGATORS, CONJUNCTIONS, BEING, HOLDING, PREPOSITIONS)
    ):
        return True
    if vocabulary.known([*phrase.words, word]):
        return False
    follows_noun = bool(phrase.words) and not set(phrase.words) <= set(COLOUR_WORDS)
    if word in _POSES:
        return follows_noun or phrase.is_bare
    participle = len(word) > 4 and word.endswith(("ing", "ed")) and word not in _NOUNS_IN_ING
    if participle:  # "a dog sleeping", unlike "a sleeping dog"
        return follows_noun or (not phrase.words and phrase.is_bare and bool(set(phrase.links[-1:]) & BEING))
    singular = phrase.determiner in ("a", "an") or phrase.number == 1
    return (
        singular
        and word.endswith("s")
        and not word.endswith("ss")
        and bool(phrase.words and vocabulary.known(phrase.words))
    )
