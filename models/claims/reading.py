"""From a prompt to its demands, each tied to its words. Syntax, style, praise and requests demand nothing."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from redmark.models.claims.demands import Demand, Side, Thing
from redmark.models.claims.lexicon import label_for, with_article
from redmark.models.claims.phrases import Phrase, is_plain_english, name_of, phrases_of
from redmark.models.claims.tokens import Word, words_of
from redmark.models.colours import COLOUR_WORDS
from redmark.models.verdict import Span

MOST_CHECKED = 40  # demands; those after are listed, and left unchecked
_MOST_COUNTED = 20
_LONGEST_GIST = 8  # phrases
_RELATING = ("verb", "preposition", "like")
_SIDES: dict[str, Side] = {"left": "left", "right": "right", "above": "above", "higher": "above"}


class _Mention(NamedTuple):
    thing: Thing
    spoken: str  # as a question should have it: "a dog", or "dogs"
    span: Span
    is_plural: bool = False


@lru_cache(maxsize=4096)
def read_prompt(prompt: str) -> tuple[Demand, ...]:
    reader = _Reader(prompt)
    fragments = list(_fragments(phrases_of(words_of(prompt))))
    # A prompt of nothing but unknown tags is about the first of them.
    firm = [fragment for fragment in fragments if _is_firm(fragment)]
    firm = firm or [fragment for fragment in fragments if any(phrase.noun for phrase in fragment)][:1]
    for position, fragment in enumerate(fragments):
        reader.read(
            fragment, is_firm=any(fragment is one for one in firm), later=fragments[position + 1 : position + 6]
        )
    reader.end_sentence()
    unique: dict[Demand, Demand] = {}
    for demand in _reconciled(reader.demands):
        unique.setdefault(
            replace(
                demand, span=None, context="", words="" if demand.kind == "object" and demand.thing else demand.words
            ),
            demand,
        )
    demands = list(unique.values())
    return (*demands[:MOST_CHECKED], *(replace(demand, is_checked=False) for demand in demands[MOST_CHECKED:]))


def _fragments(phrases: list[Phrase]) -> Iterator[list[Phrase]]:
    """The stretches between commas, without what they say about the picture's making or about the request."""
    fragment: list[Phrase] = []
    is_over = False
    for phrase in phrases:
        if phrase.linked_by("comma", "stop"):
            yield fragment
            fragment = []
            is_over = False
        last = fragment[-1] if fragment else None
        if last and last.names_the_picture and phrase.linked_by("has", "credit") and not _shows_a_thing(fragment):
            fragment = [Phrase([link for link in fragment[0].links if link.role in ("comma", "stop", "no")])]
            is_over = False  # whatever led up to "a photo of" was the request
        names_a_maker = (
            phrase.links and phrase.links[-1].text == "by" and phrase.words and phrase.words[0].is_capitalised
        )
        is_over = is_over or phrase.linked_by("credit") or bool(names_a_maker and not phrase.openers)
        if not is_over:
            fragment.append(phrase)
        elif phrase.names_the_picture:
            fragment.append(Phrase(words=phrase.words))
    yield fragment


def _shows_a_thing(fragment: list[Phrase]) -> bool:
    return any(phrase.names_a_known_thing for phrase in fragment) and not any(
        phrase.linked_by("chat", "request") for phrase in fragment[:1]
    )


def _is_firm(fragment: list[Phrase]) -> bool:
    """Whether it surely speaks of things in the picture. "Film grain" and any other unknown tag do not."""
    if any(phrase.names_a_known_thing or phrase.linked_by("quote") for phrase in fragment):
        return True
    if any(phrase.noun and phrase.linked_by("request") for phrase in fragment):
        return True
    if any(phrase.linked_by("chat") for phrase in fragment):
        return False
    return any(
        phrase.noun and (phrase.openers or phrase.linked_by("no")) and not phrase.noun[-1].is_capitalised
        for phrase in fragment
    )


def _side(link: Word) -> Side:
    return next((side for word, side in _SIDES.items() if word in link.text), "below")


def _span(*words: Word) -> Span:
    return min(word.start for word in words), max(word.end for word in words)


def _said(words: list[Word]) -> str:
    return " ".join(word.text for word in words)


class _Reader:
    def __init__(self, prompt: str) -> None:
        self.prompt = prompt
        self.demands: list[Demand] = []
        self.mentions: list[_Mention] = []
        self.subject: _Mention | None = None  # of the present clause
        self.topic: _Mention | None = None  # the sentence's first subject
        self.waiting: tuple[Word, _Mention | None] | None = None  # "to the left of the dog is…"
        self.is_inside = False  # the subject is something that the topic is "with"
        self.gist: list[str] = []  # the sentence's affirmed phrases
        self.sentence_start = 0  # among the demands
        self.is_denying = False  # inside a list that began with "no"

    def read(self, fragment: list[Phrase], *, is_firm: bool, later: list[list[Phrase]]) -> None:
        for position, phrase in enumerate(fragment):
            rest = [*fragment[position + 1 :], *(one for more in later for one in more)]
            if phrase.linked_by("stop"):
                self.end_sentence()
            if (phrase.linked_by("and") and phrase.linked_by("is", "verb")) or (
                phrase.linked_by("is") and self.is_inside
            ):
                self.subject = self.topic
            self._quotes_and_sides(phrase)
            if phrase.noun and not is_firm:
                if is_plain_english(phrase.noun) and not any(one.linked_by("chat") for one in fragment):
                    self._add(Demand("object", _span(*phrase.noun), name_of(phrase.noun), is_checked=False))
            elif phrase.noun and self._is_denied(phrase, rest):
                self._deny(phrase, rest)
            elif phrase.noun:
                self._affirm(phrase)
            elif self.subject and (is_firm or phrase.linked_by("is")):
                self._predicate(phrase, self.subject)

    def end_sentence(self) -> None:
        context = " ".join(self.gist) if 1 < len(self.gist) <= _LONGEST_GIST else ""
        self.demands[self.sentence_start :] = [
            replace(one, context=context) for one in self.demands[self.sentence_start :]
        ]
        self.sentence_start = len(self.demands)
        self.gist = []
        self.subject = self.topic = None

    def _add(self, demand: Demand) -> None:
        self.demands.append(demand)

    def _quotes_and_sides(self, phrase: Phrase) -> None:
        """The links that need no noun after them."""
        for at, link in enumerate(phrase.links):
            leads = not self.mentions or any(before.role in ("stop", "comma", "and") for before in phrase.links[:at])
            if link.role == "quote":
                text = self.prompt[link.start + 1 : link.end - 1]
                self._add(
                    Demand(
                        "text",
                        _span(link),
                        f'the text "{text}"',
                        question=f'Does the text "{text}" appear in this image? Answer yes or no.',
                    )
                )
            elif link.role in ("side", "inverse") and leads and (phrase.noun or not self.subject):
                self.waiting = link, self.mentions[-1] if link.role == "inverse" and self.mentions else None
            elif link.role == "side":
                self._place(self.mentions[-1], link, None)
            elif link.role == "inverse" and len(self.mentions) > 1:
                self._place(self.mentions[-1], link, self.mentions[-2])

    def _is_denied(self, phrase: Phrase, rest: list[Phrase]) -> bool:
        roles = [link.role for link in phrase.links if link.role not in ("is", "chat", "request")]
        is_absent = bool(rest and rest[0].links) and rest[0].links[0].role == "absent"
        ends_list = next((one for one in (phrase, *rest) if [link.role for link in one.links] != ["comma"]), None)
        continues = (
            bool(ends_list and ends_list.words)
            and ends_list is not None
            and (ends_list.linked_by("or") or (ends_list.linked_by("and") and not ends_list.openers))
        )
        in_list = self.is_denying and continues and set(roles) <= {"comma", "or", "and"}
        self.is_denying = (
            "no" in roles or in_list or ("not" in roles and set(roles[roles.index("not") + 1 :]) <= {"has"})
        )
        return self.is_denying or is_absent

    def _deny(self, phrase: Phrase, rest: list[Phrase]) -> None:
        thing = _thing(phrase)
        words = [*phrase.adjectives, *phrase.noun]
        described = with_article(name_of(words))
        if rest and rest[0].noun and {link.role for link in rest[0].links} in ({"preposition"}, {"position"}):
            place = rest[0]  # "no cat on the sofa" leaves room for other cats
            described += f" {_said([*place.links, *place.openers, *place.words])}"
            words += place.words
            place.links = []
        negators = [link for link in phrase.links if link.role == "no"]
        demand = Demand("absence", _span(*negators, *words), f"no {name_of(words)}", thing, least=0, most=0)
        is_plain = described == with_article(str(thing))
        self._add(
            demand if is_plain else replace(demand, question=f"Is there {described}? Answer yes or no.", expected=False)
        )

    def _affirm(self, phrase: Phrase) -> None:
        mention = self._mention(phrase)
        relating = [link for link in phrase.links if link.role in _RELATING]
        placing = next((link for link in phrase.links if link.role == "position"), None)
        is_negated = phrase.linked_by("not")
        spoken_links = [link for link in phrase.links if link.role in (*_RELATING, "has", "and", "or", "is")]
        joint = "and" if is_negated or placing else _said(spoken_links) or "and"
        described = _said([*phrase.openers, *phrase.adjectives, *phrase.noun])
        self.gist.append(f"{joint} {described}" if self.gist else described)
        if placing and self.subject and not (phrase.linked_by("comma") and not relating):
            self._place(self.subject, placing, mention, is_negated=is_negated)
        elif placing:
            self.waiting = placing, mention
        elif self.waiting:
            self._place(mention, *self.waiting)
            self.waiting = None
            self._begin_clause(mention)
        elif relating and self.subject:
            link = _said([one for one in phrase.links if one.role in (*_RELATING, "has")])
            words = f"{self.subject.spoken} {link} {mention.spoken}"
            span = _span(*relating, *phrase.noun)
            self._add(
                Demand(
                    "relation",
                    span,
                    words,
                    self.subject.thing,
                    mention.thing,
                    expected=not is_negated,
                )
            )
        elif self.subject and phrase.linked_by("has"):
            if phrase.links[-1].text != "of":
                self.subject = mention
                self.is_inside = True
        elif not relating:  # "at the beach" sets the scene, and is no subject
            self._begin_clause(mention)

    def _begin_clause(self, subject: _Mention) -> None:
        self.subject = self.topic = subject
        self.is_inside = False

    def _mention(self, phrase: Phrase) -> _Mention:
        """Adds the demands that the phrase makes alone: that its thing is there, how many, and what it is like."""
        thing = _thing(phrase)
        noun = phrase.noun
        is_plural = thing.name != _said(noun)
        if is_plural or not phrase.openers:
            spoken = _said(noun)
        else:  # "a snow" would be wrong
            spoken = f"the {thing.name}" if phrase.openers[-1].text in ("the", "some") else with_article(thing.name)
        mention = _Mention(thing, spoken, _span(*noun), is_plural)
        same = [
            one for one in self.mentions if one.thing.name == thing.name or one.thing.name.endswith(f" {thing.name}")
        ]
        openers = {opener.text for opener in phrase.openers}
        if phrase.linked_by("like"):
            return mention  # "a cloud shaped like a dog" has no dog
        if phrase.linked_by("or") and self.demands and self.demands[-1].kind == "object":
            first = self.demands.pop()
            thing = Thing(f"{first.thing.name if first.thing else first.words} or {thing.name}")
            mention = _Mention(thing, with_article(thing.name), ((first.span or mention.span)[0], mention.span[1]))
        bounds = _bounds(phrase)
        if not bounds and "another" in openers and same and not thing.colour:
            bounds = len(same) + 1, None
        if same and "the" in openers and not thing.colour:
            mention = mention._replace(thing=same[-1].thing)
        elif not bounds or bounds[0]:  # "at most two dogs" allows none
            self._add(Demand("object", mention.span, mention.spoken, Thing(thing.name)))
        if bounds:
            counted = [*phrase.openers, *phrase.adjectives, *noun]
            self._add(Demand("count", _span(*counted), _said(counted), thing, least=bounds[0], most=bounds[1]))
        self._describe(mention, phrase.adjectives, noun)
        self.mentions.append(mention)
        return mention

    def _describe(
        self, mention: _Mention, adjectives: list[Word], noun: list[Word], *, is_negated: bool = False
    ) -> None:
        """One demand for the colours together, and one for each other adjective."""
        shades = [word for word in adjectives if word.text in (*COLOUR_WORDS, "and", "light", "dark")]
        has_colour = any(word.text in COLOUR_WORDS for word in shades)
        others = [[word] for word in adjectives if word.role != "and" and not (has_colour and word in shades)]
        name = mention.thing.name
        for group in [*others, shades] if has_colour else others:
            touches_noun = bool(noun) and group[-1] is adjectives[-1]
            span = _span(*group, *noun) if touches_noun else _span(*group)
            thing = Thing(name, _colour(group, name))
            question = f"Is the {name} {_said(group)}?"
            self._add(
                Demand(
                    "attribute",
                    span,
                    with_article(f"{_said(group)} {name}"),
                    thing,
                    question=question,
                    expected=not is_negated,
                )
            )

    def _predicate(self, phrase: Phrase, subject: _Mention) -> None:
        """What is said of the subject with no further thing: "is red", "sleeping"."""
        verbs = [link for link in phrase.links if link.role == "verb" and not phrase.linked_by("comma", "stop")]
        is_negated = phrase.linked_by("not")
        if phrase.is_description and (verbs or phrase.linked_by("is")):
            self._describe(subject, phrase.adjectives, [], is_negated=is_negated)
        elif phrase.linked_by("is") and not phrase.words and subject.is_plural and (bounds := _bounds(phrase)):
            words = f"{_said(phrase.openers)} {subject.spoken}"  # "the number of people is three"
            self._add(Demand("count", _span(*phrase.openers), words, subject.thing, least=bounds[0], most=bounds[1]))
        elif verbs and not phrase.linked_by("chat"):
            words = f"{subject.spoken} {_said(verbs)}"
            self._add(
                Demand(
                    "relation",
                    _span(*verbs),
                    words,
                    subject.thing,
                    expected=not is_negated,
                )
            )

    def _place(self, mention: _Mention, link: Word, anchor: _Mention | None, *, is_negated: bool = False) -> None:
        words = f"{with_article(str(mention.thing))} {link.text}"
        span = _span(link)
        if anchor and link.role == "position":
            words += f" {anchor.spoken}"
            span = link.start, anchor.span[1]
        self._add(
            Demand(
                "position",
                span,
                words,
                mention.thing,
                anchor and anchor.thing,
                side=_side(link),
                expected=not is_negated,
            )
        )


def _colour(adjectives: list[Word], name: str) -> str | None:
    """Only one plain colour can be counted in pixels, and a person's colour is no such count."""
    colours = [COLOUR_WORDS[word.text] for word in adjectives if word.text in COLOUR_WORDS]
    return colours[0] if len(colours) == 1 and label_for(name) != "person" else None


def _thing(phrase: Phrase) -> Thing:
    name = name_of(phrase.noun)
    return Thing(name, _colour(phrase.adjectives, name))


def _bounds(phrase: Phrase) -> tuple[int, int | None] | None:
    """The least and the most that a phrase allows, if it has a number."""
    n = next((opener.number for opener in phrase.openers if opener.role == "number"), None)
    if n is None or n > _MOST_COUNTED:
        return None
    by_role: dict[str, tuple[int, int | None]] = {
        "least": (n, None),
        "more": (n + 1, None),
        "most": (0, n),
        "fewer": (0, n - 1),
    }
    return next((by_role[opener.role] for opener in phrase.openers if opener.role in by_role), (n, n))


def _reconciled(demands: list[Demand]) -> list[Demand]:
    """A thing that is named twice may be the same one or another, so neither mention sets an upper limit."""
    named = [demand.thing.name for demand in demands if demand.kind == "object" and demand.thing]
    return [
        replace(demand, most=None)
        if demand.kind == "count" and demand.thing and not demand.thing.colour and named.count(demand.thing.name) > 1
        else demand
        for demand in demands
    ]
