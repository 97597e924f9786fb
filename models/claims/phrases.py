"""Grouping a prompt's words into noun phrases, and telling the phrases that name things from the rest."""

from dataclasses import dataclass, field
from itertools import pairwise

from textblob.en import lexicon as usual_tags

from redmark.models.claims.lexicon import KNOWN_NOUNS, singular
from redmark.models.claims.tokens import WORDS, Word
from redmark.models.colours import COLOUR_WORDS

_MEDIA = set(WORDS["media"])
_NOT_THINGS = _MEDIA | set(WORDS["unpictured"])
_MANNER = set(WORDS["manner"])
_THINGS = KNOWN_NOUNS | set(WORDS["things"])
_ABSTRACT_ENDINGS = ("ness", "ity", "ism", "graphy", "punk", "core")
_OPENERS = ("determiner", "number", "several", "least", "most", "more", "fewer")
_NOUNS_IN_ING = {"building", "painting", "drawing", "ceiling", "ring", "string", "swing", "wing", "lighting", "railing"}


@dataclass
class Phrase:
    """Such as "at least two red cars", with the words that link it to what came before."""

    links: list[Word] = field(default_factory=list)
    openers: list[Word] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)

    def linked_by(self, *roles: str) -> bool:
        return any(link.role in roles for link in self.links)

    @property
    def is_description(self) -> bool:
        """It has adjectives and no noun, as after "is"."""
        if not self.words or self.linked_by("no"):
            return False
        last = self.words[-1].text
        if last in COLOUR_WORDS and last != "orange":  # "painted a light blue"
            return not any(_is_known([word]) for word in self.words)
        return not self.openers and all(map(_is_adjective, self.words))

    @property
    def noun(self) -> list[Word]:
        """The last word and those that name it further, as in "tennis racket". Empty where it names no thing."""
        words = list(self.words)
        while (
            len(words) > 1
            and _is_style(words[-1])
            and any(_is_known([word]) for word in words)
            and not _is_known(words[-2:])
        ):
            words.pop()  # "a cat oil painting"
        if not words or self.is_description:
            return []
        start = len(words) - 1
        while start and (
            _is_known(words[start - 1 :]) or not (_is_adjective(words[start - 1]) or _is_style(words[start - 1]))
        ):
            start -= 1
        return words[start:] if _is_known(words[start:]) or not _is_style(words[-1]) else []

    @property
    def adjectives(self) -> list[Word]:
        before = self.words[: self.words.index(self.noun[0])] if self.noun else self.words
        shades = [word for word, after in pairwise(before) if word.text == "light" and after.text in COLOUR_WORDS]
        return [word for word in before if not _is_style(word) or word in shades]

    @property
    def names_a_known_thing(self) -> bool:
        return bool(self.noun) and (_is_known(self.noun) or _is_known(self.noun[-1:]))

    @property
    def names_the_picture(self) -> bool:
        return bool(self.words) and singular(self.words[-1].text) in _MEDIA


def name_of(words: list[Word]) -> str:
    *before, last = (word.text for word in words)
    compound = singular(" ".join([*before, last]))  # "glasses" has no singular, and "wine glasses" has
    return compound if compound in KNOWN_NOUNS else " ".join([*before, singular(last.removesuffix("'s"))])


def is_plain_english(words: list[Word]) -> bool:
    return all(word.text in usual_tags and not word.is_capitalised for word in words)


def _is_known(words: list[Word]) -> bool:
    return name_of(words) in _THINGS


def _is_style(word: Word) -> bool:
    last = singular(word.text.rpartition("-")[2])
    is_abstract = last in _NOT_THINGS or last in _MANNER or (len(last) > 5 and last.endswith(_ABSTRACT_ENDINGS))
    return is_abstract or word.text in _MANNER or word.text in _NOT_THINGS or any(map(str.isdigit, word.text))


def _is_adjective(word: Word) -> bool:
    if word.text in COLOUR_WORDS or word.text in WORDS["materials"] or word.role == "and":
        return True
    return not _is_known([word]) and word.tag.startswith(("JJ", "VBN", "VBD", "VBG"))


def _is_verb(word: Word, phrase: Phrase, following: Word) -> bool:
    """A word's usual tag says little alone, so this goes by its neighbours."""
    before = phrase.words[-1] if phrase.words else None
    is_participle = word.tag in ("VBN", "VBD")
    is_gerund = word.text.endswith("ing") and word.text not in _NOUNS_IN_ING and not _is_known([word])
    if (following.role == "word" and _is_known([word, following])) or (before and _is_known([before, word])):
        return False
    if before is None:
        if phrase.openers or _is_known([word]):
            return False
        if following.role == "word":  # "is eating pizza", unlike "sleeping cat"
            return (
                (is_gerund or word.tag == "VBZ")
                and phrase.linked_by("is", "and", "pronoun")
                and not phrase.linked_by("has")
            )
        return is_gerund or (word.tag.startswith("VB") and following.role in (*_OPENERS, "preposition", "has"))
    if _is_adjective(before) or before.text.endswith("'s"):
        return False
    if is_participle:  # "a car parked on", unlike "a snow covered hill"
        return following.role != "word" or following.text in COLOUR_WORDS or following.tag == "RB"
    if is_gerund or following.role in _OPENERS:
        return True
    if word.tag in ("VB", "VBP") and following.role == "word" and _is_known([before]) and not _is_known([word]):
        return True  # "person wear jeans"
    if singular(before.text) != before.text:  # "zebras graze"
        return not _is_known([word])
    wants_singular = any(opener.text in ("a", "an", "another") or opener.number == 1 for opener in phrase.openers)
    return singular(word.text) != word.text and (wants_singular or (word.tag == "VBZ" and not _is_known([word])))


def phrases_of(words: list[Word]) -> list[Phrase]:
    """A phrase with no words holds links that lead nowhere, as at the end of a sentence."""
    phrases = [Phrase()]
    for word, following in pairwise([*words, Word("stop", "", 0, 0)]):
        phrase = phrases[-1]
        if word.role == "word" and word.tag.startswith("RB") and not _is_known([word]):
            continue
        if word.role == "number" and phrase.openers and phrase.openers[-1].text in ("a", "an"):
            continue  # "a 3 tier cake"
        if word.role == "word" and _is_verb(word, phrase, following):
            word.role = "verb"
        between_adjectives = (
            phrase.words
            and all(map(_is_adjective, phrase.words))
            and _is_adjective(following)
            and following.role == "word"
        )
        if word.role == "and" and between_adjectives:  # "a black and white cat"
            phrase.words.append(word)
        elif word.role == "comma" and between_adjectives and phrase.openers and phrase.words[-1].text != "orange":
            continue  # "a small, bare tree"
        elif word.role == "word":
            phrase.words.append(word)
        else:
            if phrase.words or (phrase.links and word.role in ("comma", "stop")):
                phrases.append(phrase := Phrase())
            if word.role in _OPENERS:
                phrase.openers.append(word)
            else:
                phrase.links.append(word)
                phrase.openers.clear()
    return phrases
