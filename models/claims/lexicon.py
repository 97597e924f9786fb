"""From a prompt's words to a detector's labels."""

import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

_DATA = tomllib.loads(Path(__file__).with_name("lexicon.toml").read_text(encoding="utf-8"))
_LABEL_OF = {word: label for label, words in _DATA["synonyms"].items() for word in words}
_KIND_OF = {word: label for label, words in _DATA["kinds"].items() for word in words}
_FAMILY_OF = {label: family for family, labels in _DATA["families"].items() for label in labels}
_PLURAL_ENDINGS = (("s", ""), ("es", ""), ("ses", ""), ("ies", "y"), ("ves", "fe"), ("ves", "f"), ("men", "man"))
UNLABELLED_IN_COCO = set(_DATA["unlabelled_in_coco"])
BACKDROPS, PAIRS = set(_DATA["backdrops"]), set(_DATA["pairs"])


class Noun(NamedTuple):
    label: str
    length: int  # in words
    exact: bool  # False for a narrower word, such as "puppy"
    plural: bool


def canonical(label: str) -> str:
    """One spelling for the labels of different detectors."""
    name = label.lower().replace("_", " ").strip()
    return str(_LABEL_OF.get(name, name))


def same_family(a: str, b: str) -> bool:
    return a in _FAMILY_OF and _FAMILY_OF[a] == _FAMILY_OF.get(b)


def _singulars(word: str) -> list[str]:
    """The word itself, then whatever it could be the plural of."""
    stems = [word.removesuffix(plural) + singular for plural, singular in _PLURAL_ENDINGS if word.endswith(plural)]
    return [word, *([_DATA["irregular_plurals"][word]] if word in _DATA["irregular_plurals"] else []), *stems]


def with_article(phrase: str) -> str:
    if phrase.split()[-1] in PAIRS:
        return phrase
    return f"{'an' if phrase[0] in 'aeiou' else 'a'} {phrase}"


class Vocabulary:
    """What one detector can be asked for. An open one can be asked for any noun."""

    def __init__(self, labels: Iterable[str], *, is_open: bool = False) -> None:
        self.labels, self.is_open = {canonical(label) for label in labels}, is_open

    def known(self, words: Sequence[str]) -> Noun | None:
        """The longest known noun that these words end with."""
        for start in range(max(len(words) - 3, 0), len(words)):
            for head in _singulars(words[-1]):
                phrase = " ".join([*words[start:-1], head])
                label = _LABEL_OF.get(phrase, phrase)
                if label in self.labels or _KIND_OF.get(phrase) in self.labels:
                    exact = label in self.labels
                    return Noun(label if exact else _KIND_OF[phrase], len(words) - start, exact, head != words[-1])
        return None

    def noun(self, words: Sequence[str], *, plural: bool) -> Noun | None:
        known = self.known(words)
        if not self.is_open or (known and known.exact):
            return known
        head = words[-1]
        if plural and head not in PAIRS:
            sibilant = head.endswith(("sses", "xes", "shes", "ches", "oes"))
            endings = [("es", "")] if sibilant else [("ies", "y"), ("lves", "lf"), ("men", "man"), ("s", "")]
            stems = (head.removesuffix(many) + one for many, one in endings if head.endswith(many))
            head = _DATA["irregular_plurals"].get(head) or next(stems, head)
        return Noun(head, 1, True, plural)


def common_labels() -> list[str]:
    """What an open-vocabulary detector also looks for, to tell what is there instead."""
    return sorted({*_DATA["synonyms"], *_DATA["kinds"], *_FAMILY_OF})
