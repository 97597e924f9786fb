"""What a prompt says that a detector can check. Whatever else it says is left over for the VLM."""

from dataclasses import dataclass, field, replace

from redmark.models.claims.lexicon import Vocabulary
from redmark.models.claims.phrases import BEING, CONJUNCTIONS, HOLDING, NEGATORS, PUNCTUATION, Phrase, split_phrases
from redmark.models.colours import COLOUR_WORDS

OPPOSITE = {"left": "right", "right": "left", "above": "below", "below": "above"}
_EMPTY_LINKS = (PUNCTUATION | CONJUNCTIONS | BEING | HOLDING | {"placed", "located", "positioned", "situated"}) - {"or"}
_STOPS = {".", ";", "!", "?"}


@dataclass(frozen=True)
class Thing:
    labels: tuple[str, ...]  # any of these will do
    name: str  # the prompt's own word
    colour: str | None = None

    def __str__(self) -> str:
        return f"{self.colour} {self.name}" if self.colour else self.name


@dataclass(frozen=True)
class Amount:
    """Presence (at least one), absence (at most none) or a count, of a thing that may have a colour."""

    thing: Thing
    least: int = 1
    most: int | None = None


@dataclass(frozen=True)
class Position:
    thing: Thing
    relation: str  # a key of OPPOSITE
    anchor: Thing | None  # None for a side of the picture


@dataclass
class Claims:
    amounts: list[Amount] = field(default_factory=list)
    positions: list[Position] = field(default_factory=list)
    left_over: bool = False  # the prompt says more than these claims do


def read_claims(prompt: str, vocabulary: Vocabulary) -> Claims:
    phrases = split_phrases(prompt, vocabulary)
    reader = _Reader(phrases, vocabulary)
    for index in range(len(phrases)):
        reader.read(index)
    claims = reader.claims
    claims.amounts = _reconciled(claims)
    claims.left_over |= not claims.amounts
    return claims


class _Reader:
    def __init__(self, phrases: list[Phrase], vocabulary: Vocabulary) -> None:
        self.phrases, self.vocabulary, self.claims = phrases, vocabulary, Claims()
        self.things: dict[int, Thing] = {}  # what each affirmed phrase names
        self.denied: dict[int, str] = {}  # the word that negates each denied phrase

    def read(self, index: int) -> None:
        phrase = self.phrases[index]
        unread = set(phrase.links) - _EMPTY_LINKS - {"@absent"} | ({phrase.determiner} & {"each"})
        if phrase.words:
            if negator := self._negator(index):
                self.denied[index] = negator
                unread -= NEGATORS | {"or"}
                self._deny(index, negator)
            elif not self._colour_of_previous(index):
                unread -= self._affirm(index)
        if not (set(phrase.links) & NEGATORS):
            unread -= self._place(index)
        self.claims.left_over |= bool(unread)

    def _negator(self, index: int) -> str:
        """The word that denies this phrase, "?" where that is unclear, and nothing where it is affirmed."""
        phrase, following = self.phrases[index], self.phrases[index + 1]
        links = phrase.links
        if "@absent" in following.links[:1]:
            if following.words and not set(following.links) & (PUNCTUATION | CONJUNCTIONS):
                return "?"  # "missing from the sofa"
            return "no" if index == 0 or links[-1:] != ["and"] or phrase.determiner == "the" else "?"
        if negators := [word for word in links if word in NEGATORS]:
            after = set(links[links.index(negators[-1]) + 1 :])
            if after & _STOPS:
                return ""
            if len(negators) > 1 and negators != ["neither", "nor"]:
                return "?"
            if negators[-1] in ("not", "never"):  # "does not contain a dog", unlike "is not chasing a dog"
                return "not" if after <= HOLDING | {"be"} else "?"
            return negators[-1] if not after else "?"
        if (before := self.denied.get(index - 1)) and links:
            if set(links) <= {",", "or"} and ("or" in links or self._list_ends_in_or(index)):
                return before
            if set(links) <= {",", "and"} and (phrase.is_bare or before != "no"):
                return before if "and" in links and phrase.is_bare else "?"
            if not set(links) & (_STOPS | CONJUNCTIONS | PUNCTUATION):
                return "?"  # the sofa in "no cat on a sofa"
        return ""

    def _list_ends_in_or(self, index: int) -> bool:
        ending = next((phrase.links for phrase in self.phrases[index:] if phrase.links != [","]), [])
        return bool({"or", "nor"} & set(ending))

    def _thing(self, phrase: Phrase) -> tuple[Thing, bool] | None:
        """The thing that a phrase names, and whether that is all that the phrase says."""
        words = phrase.words
        plural = (phrase.number or 0) > 1 or (words[-1].endswith("s") and not words[-1].endswith(("ss", "us")))
        noun = self.vocabulary.noun(words, plural=plural)
        if noun is None or (words[-1] in COLOUR_WORDS and phrase.is_bare and not set(phrase.links) & NEGATORS):
            return None
        if (
            self.vocabulary.is_open
            and phrase.is_bare
            and not (noun.plural or self.vocabulary.known(words) or "no" in phrase.links)
        ):
            return None  # probably not a thing that can be boxed, such as "sunlight"
        adjectives = words[: -noun.length]
        colours = [COLOUR_WORDS[word] for word in adjectives if word in COLOUR_WORDS]
        # A person's colour is not a count of pixels, and "a red wine bottle" need not be red.
        colour = colours[0] if len(colours) == 1 and adjectives[-1] in COLOUR_WORDS and noun.label != "person" else None
        thing = Thing(
            (noun.label,), noun.label if noun.exact or noun.plural else " ".join(words[-noun.length :]), colour
        )
        return thing, noun.exact and len(adjectives) == bool(colour)

    def _deny(self, index: int, negator: str) -> None:
        named = self._thing(self.phrases[index])
        after = self.phrases[index + 1].links
        # "No cat on the sofa" and "no black cats" leave room for other cats.
        narrowed = bool(after) and after[0] not in _EMPTY_LINKS | NEGATORS | {"or", "@absent"}
        if named and named[1] and negator != "?" and not narrowed and self.phrases[index].number in (None, 1):
            self.claims.amounts.append(Amount(named[0], 0, 0))
        else:
            self.claims.left_over = True

    def _colour_of_previous(self, index: int) -> bool:
        """Reads "the car is red"."""
        phrase, subject = self.phrases[index], self.things.get(index - 1)
        is_colour = len(phrase.words) == 1 and phrase.words[0] in COLOUR_WORDS and phrase.is_bare
        if not (
            is_colour and subject and phrase.links and set(phrase.links) <= BEING and subject.labels != ("person",)
        ):
            return False
        if not self._stands_alone(index - 1):
            return False
        coloured = replace(subject, colour=COLOUR_WORDS[phrase.words[0]])
        self.claims.amounts = [replace(a, thing=coloured) if a.thing is subject else a for a in self.claims.amounts]
        return True

    def _stands_alone(self, index: int) -> bool:
        """Whether a phrase is the whole subject of what follows: not in "the car by the tree" or "a cat and a dog"."""
        links = set(self.phrases[index].links)
        if index == 0 or links & _STOPS or any(link.startswith("@") for link in links):
            return True
        said_before = self.things.get(index - 1) is None or self.things.get(index) in [
            self.things.get(i) for i in range(index)
        ]
        return links <= PUNCTUATION | CONJUNCTIONS | HOLDING | BEING and said_before

    def _affirm(self, index: int) -> set[str]:
        """Returns the links that it made sense of."""
        phrase = self.phrases[index]
        named = None if {"like", "as", "for", "from"} & set(phrase.links[-1:]) else self._thing(phrase)
        other = self.things.get(index - 1)
        if "or" in phrase.links:  # either will do, so neither is claimed alone
            self.claims.amounts = [amount for amount in self.claims.amounts if amount.thing is not other]
            if not (
                named
                and named[1]
                and other
                and not (other.colour or named[0].colour or phrase.number)
                and phrase.links == ["or"]
            ):
                return set()
            either = self.things[index] = Thing(other.labels + named[0].labels, f"{other.name} or {named[0].name}")
            self.claims.amounts.append(Amount(either))
            self.claims.left_over |= "," in self.phrases[index - 1].links
            return {"or"}
        in_a_choice = self.phrases[index + 1].links == [","] and self._list_ends_in_or(index + 1)
        if not named or in_a_choice:
            self.claims.left_over = True
            return set()

        thing, is_all = named
        least, most = _range(phrase)
        self.things[index] = thing
        self.claims.left_over |= not is_all or phrase.determiner in ("each", "every", "all")
        if phrase.determiner == "another":
            least += sum(
                earlier.labels == thing.labels
                for at, earlier in self.things.items()
                if at != index and not thing.colour
            )
        # "Two women" does not limit the people.
        self.claims.amounts.append(Amount(thing, least, most if is_all or self._is_exact_noun(phrase) else None))
        return set()

    def _is_exact_noun(self, phrase: Phrase) -> bool:
        noun = self.vocabulary.noun(phrase.words, plural=True)
        return bool(noun and noun.exact)

    def _place(self, index: int) -> set[str]:
        """Reads the positions among a phrase's links, and returns those that it could."""
        links, read = self.phrases[index].links, set()
        for at, link in enumerate(links):
            kind, _, relation = link.lstrip("@").rpartition("_")
            if not link.startswith("@") or relation not in OPPOSITE:
                continue
            leads = index == 0 or bool(
                set(links[:at]) & (_STOPS | {"and", ",", "while", "but"})
            )  # "on the left is a cat"
            if kind == "side":
                thing, anchor = self.things.get(index if leads else index - 1), None
            elif kind == "inverse":  # "a cat with a dog to its left"
                thing, anchor = (self.things.get(i) for i in ((index, index - 1) if leads else (index - 1, index - 2)))
            elif leads:  # "left of the cat is a dog"
                subject = self.phrases[index + 1] if index + 1 < len(self.phrases) else None
                named = (
                    self._thing(subject) if subject and subject.words and set(subject.links) <= BEING | {","} else None
                )
                thing, anchor = named[0] if named else None, self.things.get(index)
            else:
                thing, anchor = self.things.get(index - 1), self.things.get(index)
            if not leads and kind != "inverse" and index and not self._stands_alone(index - 1):
                joined = set(self.phrases[index - 1].links) <= CONJUNCTIONS | {","}
                self.claims.left_over = True
                thing = thing if joined else None  # in "a dog holding a ball, left of a car", it could be either
            if thing and (anchor or kind == "side"):
                self.claims.positions.append(Position(thing, relation, anchor))
                read.add(link)
        return read


def _range(phrase: Phrase) -> tuple[int, int | None]:
    n = phrase.number
    if n is None:
        return 2 if phrase.determiner in ("several", "many") else 1, None
    return {"@least": (n, None), "@over": (n + 1, None), "@most": (0, n), "@under": (0, max(n - 1, 0))}.get(
        phrase.bound, (n, n)
    )


def _reconciled(claims: Claims) -> list[Amount]:
    """A thing that is named twice may be the same one or another, so neither mention sets an upper limit."""
    amounts = list(dict.fromkeys(claims.amounts))
    kept = []
    for amount in amounts:
        rivals = [
            other
            for other in claims.amounts
            if other is not amount
            and other.least
            and other.thing.labels == amount.thing.labels
            and (other.thing.colour == amount.thing.colour or not amount.thing.colour)
        ]
        if rivals and amount.most is not None:
            claims.left_over = True
            kept += [replace(amount, most=None)] if amount.least else []
        else:
            kept.append(amount)
    return kept
