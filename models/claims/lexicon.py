"""What is known of single words: their part of speech, their singular, and the detector's label for them."""

import tomllib
from pathlib import Path

from textblob.en import lexicon as usual_tags
from textblob.en import parser
from textblob.en.inflect import pluralize

_DATA, WORDS, _THINGS = (
    tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))
    for name in ("lexicon", "words", "things")
)
NUMBER_WORDS: list[str] = WORDS["numbers"]
_LABEL_OF = {word: label for label, words in _DATA["synonyms"].items() for word in words}
_KIND_OF = {word: label for label, words in _DATA["kinds"].items() for word in words}
_FAMILY_OF = {label: family for family, labels in _DATA["families"].items() for label in labels}
_PLURAL_ENDINGS = (("ies", "y"), ("ves", "fe"), ("ves", "f"), ("men", "man"), ("s", ""), ("es", ""))
COMMON_LABELS = frozenset({*_DATA["synonyms"], *_DATA["kinds"], *_FAMILY_OF, *_DATA["plain_labels"]})
# A plain thing is one wherever it is named. Another, such as "key" or "outline", can also be a term of style.
EVERYDAY_THINGS = COMMON_LABELS | {*_LABEL_OF, *_KIND_OF, *WORDS["things"]}
PLAIN_THINGS = EVERYDAY_THINGS | {name.replace("_", " ") for name in _THINGS["plain"].split()}
ALL_THINGS = PLAIN_THINGS | {name.replace("_", " ") for name in _THINGS["other"].split()} - set(WORDS["vague"])
UNLABELLED_IN_COCO = set(_DATA["unlabelled_in_coco"])
LOOKALIKES: dict[str, list[str]] = _DATA["lookalikes"]
BACKDROPS = set(_DATA["backdrops"])
_PAIRS = set(_DATA["pairs"])


def usual_tag(word: str) -> str:
    """The tagger's list is from newspapers, and has "rose" as a verb and "iguana" as an adjective."""
    tag = str(parser.find_tags([word])[0][1])
    return "NN" if word in EVERYDAY_THINGS or (word in PLAIN_THINGS and tag == "JJ") else tag


def is_english(word: str) -> bool:
    return word in usual_tags or singular(word) in ALL_THINGS


def canonical(label: str) -> str:
    """One spelling for the labels of different detectors."""
    name = label.lower().replace("_", " ").strip()
    return str(_LABEL_OF.get(name, name))


def label_for(name: str) -> str | None:
    """The common label that a singular noun falls under, by its longest known ending."""
    words = name.split()
    for start in range(len(words)):
        ending = " ".join(words[start:])
        if canonical(ending) in COMMON_LABELS:
            return canonical(ending)
        if ending in _KIND_OF:
            return str(_KIND_OF[ending])
    return None


def same_family(a: str, b: str) -> bool:
    return a in _FAMILY_OF and _FAMILY_OF[a] == _FAMILY_OF.get(b)


def singular(word: str) -> str:
    if word in _DATA["irregular_plurals"]:
        return str(_DATA["irregular_plurals"][word])
    looks_singular = word.endswith(("ss", "us", "is")) and word[:-1] not in EVERYDAY_THINGS  # "iris", unlike "taxis"
    if word in _PAIRS or word in EVERYDAY_THINGS or looks_singular or usual_tags.get(word) == "NN":
        return word
    stems = [word.removesuffix(many) + one for many, one in _PLURAL_ENDINGS if word.endswith(many)]
    known = (stem for nouns in (EVERYDAY_THINGS, ALL_THINGS, usual_tags) for stem in stems if stem in nouns)
    return next(known, word.removesuffix("s") or word)


def with_article(phrase: str) -> str:
    if phrase.split()[-1] in _PAIRS:
        return phrase
    return f"{'an' if phrase[0] in 'aeiou' else 'a'} {phrase}"


def plural(phrase: str) -> str:
    *before, last = phrase.split()
    return phrase if last in _PAIRS else " ".join([*before, pluralize(last, classical=False)])
