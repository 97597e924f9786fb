"""Grouping a prompt's words into noun phrases, and finding the noun and the adjectives of each."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from redmark.models.claims.lexicon import ALL_THINGS, EVERYDAY_THINGS, PLAIN_THINGS, WORDS, is_english, singular
from redmark.models.claims.tokens import Word, having, said
from redmark.models.colours import COLOUR_WORDS

MEDIA = set(WORDS["media"])
OPENERS = ("determiner", "number", "several", "least", "most", "more", "fewer")
_STYLE_NOUNS = MEDIA | set(WORDS["unpictured"])
_STYLE_WORDS = _STYLE_NOUNS | set(WORDS["manner"])
_NOUNS_IN_ING = {"building", "ceiling", "ring", "string", "swing", "wing", "railing", "clothing", "thing"}


@dataclass(eq=False)
class Phrase:
    """Such as "at least two red cars", with the words that link it to what came before."""

    links: list[Word] = field(default_factory=list)
    openers: list[Word] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)

    @cached_property
    def noun(self) -> list[Word]:
        """The last word and those that name it further, as in "tennis racket". A style after it is left out."""
        words = list(self.words)
        if len(words) > 2 and words[-2].text in MEDIA and name_of(words[-1:]) not in EVERYDAY_THINGS:
            words = words[:-1] if name_of(words[-3:-2]) in EVERYDAY_THINGS else words  # "a cat photo bro"
        while len(words) > 1 and not _is_compound(words[-2:]) and _is_an_afterthought(words[-1], words[-2]):
            words.pop()
        is_a_colour = bool(words) and words[-1].text in COLOUR_WORDS and words[-1].text != "orange"
        if not words or is_a_colour or (not self.openers and all(map(is_adjective, words)) and said(words) != "orange"):
            return []
        start = len(words) - 1
        while start and (_is_compound(words[start - 1 :]) or _names_further(words[start - 1])):
            start -= 1
        return words[start:]

    @property
    def adjectives(self) -> list[Word]:
        """Those before a noun of style are about the style, as in "pop art cat", unless they are colours."""
        before = self.words[: self.words.index(self.noun[0])] if self.noun else self.words
        styled = max((at for at, word in enumerate(before) if word.text in _STYLE_NOUNS - {"light"}), default=-1)
        kept = [word for at, word in enumerate(before) if at > styled or word.text in COLOUR_WORDS]
        shades = [word for word, after in pairwise(kept) if word.text == "light" and after.text in COLOUR_WORDS]
        return [word for word in kept if word in shades or not (is_style(word) or word.text in WORDS["vague"])]

    def names_one_of(self, nouns: set[str] | frozenset[str]) -> bool:
        is_a_style = bool(self.noun) and is_style(self.noun[-1]) and name_of(self.noun[-2:]) not in PLAIN_THINGS
        is_a_style = is_a_style or (len(self.noun) == 1 and is_style(self.noun[0]))
        return not is_a_style and any(name_of(self.noun[start:]) in nouns for start in range(len(self.noun)))


def name_of(words: list[Word]) -> str:
    *before, last = (word.text for word in words)
    compound = singular(" ".join([*before, last]))  # "glasses" has no singular, and "wine glasses" has
    return compound if compound in EVERYDAY_THINGS else " ".join([*before, singular(last.removesuffix("'s"))])


def is_style(word: Word) -> bool:
    forms = {word.text, singular(word.text.rpartition("-")[2])}
    return bool(forms & _STYLE_WORDS) or any(map(str.isdigit, word.text))


def is_adjective(word: Word) -> bool:
    is_listed = word.text in COLOUR_WORDS or word.text in WORDS["materials"] or word.role == "and"
    return is_listed or word.tag.startswith(("JJ", "VBN", "VBD", "VBG"))


def _is_compound(words: list[Word]) -> bool:
    """WordNet's "red fox" and "young woman" are better checked as two claims."""
    name = name_of(words)
    return name in EVERYDAY_THINGS or (name in ALL_THINGS and not words[0].tag.startswith("JJ"))


def _names_further(word: Word) -> bool:
    return not (is_adjective(word) or is_style(word) or word.text in WORDS["vague"])


def _is_an_afterthought(word: Word, before: Word) -> bool:
    """As in "a cat oil painting", "a kitchen area" and "a cat lol"."""
    says_little = is_style(word) or singular(word.text) in WORDS["vague"]
    return says_little or (name_of([before]) in PLAIN_THINGS and not is_english(word.text))


def _is_verb(word: Word, phrase: Phrase, following: Word) -> bool:
    """A word's usual tag says little alone, so this goes by its neighbours."""
    before = phrase.words[-1] if phrase.words else None
    is_a_thing = name_of([word]) in EVERYDAY_THINGS
    is_gerund = word.text.endswith("ing") and word.text not in _NOUNS_IN_ING and not is_a_thing
    leads_a_noun = following.role == "word"
    if (leads_a_noun and not before and _is_compound([word, following])) or (before and _is_compound([before, word])):
        return following.role in OPENERS
    if before and is_gerund and following.role in OPENERS:  # "a man painting a fence", unlike "oil painting a fence"
        return not is_style(word) or name_of([before]) in EVERYDAY_THINGS
    if before is None:
        if phrase.openers or is_a_thing or is_style(word):
            return False
        if leads_a_noun:  # "is eating pizza", unlike "sleeping cat"
            follows_a_subject = bool(having(phrase.links[-1:], "is", "and", "pronoun", "not"))
            is_an_order = word.tag == "VB" and word.text not in PLAIN_THINGS  # "add cats"
            return is_an_order or (follows_a_subject and (is_gerund or word.tag == "VBZ"))
        return is_gerund or word.tag.startswith("VB")
    if is_adjective(before) or before.text.endswith("'s") or (leads_a_noun and _is_compound([word, following])):
        return False
    is_inflected = singular(word.text) != word.text
    if is_inflected and any(opener.text in ("a", "an", "another") or opener.number == 1 for opener in phrase.openers):
        return True  # "a napkin rests"
    if is_style(word):
        return False
    if word.tag in ("VBN", "VBD"):  # "a car parked on", unlike "a snow covered hill"
        return not leads_a_noun or following.text in COLOUR_WORDS
    if singular(before.text) != before.text:  # "zebras graze"
        return not is_a_thing
    may_be_a_noun = name_of([word]) in ALL_THINGS and not (leads_a_noun or following.role in OPENERS)  # "a tv stand"
    follows_a_subject = name_of([before]) in PLAIN_THINGS and not may_be_a_noun
    return is_gerund or word.tag == "VBZ" or (word.tag.startswith("VB") and follows_a_subject)


def _is_part_of_a_name(number: Word, phrase: Phrase) -> bool:
    """As in "a 3 tier cake" and "Formula 1 car"."""
    if not phrase.words:
        return said(phrase.openers) in ("a", "an")
    return number.text.isdecimal() and phrase.words[-1].is_capitalised and not is_style(phrase.words[-1])


def phrases_of(words: list[Word]) -> list[Phrase]:
    """A phrase with no words holds links that lead nowhere, as at the end of a sentence."""
    phrases = [Phrase()]
    kept = [word for word in words if not word.tag.startswith("RB")]
    for word, following in pairwise([*kept, Word("stop", "", 0, 0)]):
        phrase = phrases[-1]
        if word.role == "word" and _is_verb(word, phrase, following):
            word.role = "verb"
        joins_adjectives = bool(phrase.words) and all(map(is_adjective, [*phrase.words, following]))
        joins_adjectives = joins_adjectives and following.role == "word"
        if word.role == "word" or (word.text == "and" and joins_adjectives):  # "a black and white cat"
            phrase.words.append(word)
        elif word.role == "comma" and joins_adjectives and phrase.openers and phrase.words[-1].text != "orange":
            continue  # "a small, bare tree"
        elif word.role == "number" and _is_part_of_a_name(word, phrase):
            continue
        else:
            is_over = word.role in ("comma", "stop") and bool(phrase.links or phrase.openers)
            if phrase.words or is_over or (phrase.openers and word.role not in OPENERS):
                phrases.append(phrase := Phrase())
            (phrase.openers if word.role in OPENERS else phrase.links).append(word)
    return phrases
