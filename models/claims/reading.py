"""From a prompt to its demands, each tied to its words. Syntax, style, praise and requests demand nothing."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import combinations, takewhile, zip_longest
from typing import NamedTuple

from redmark.models.claims.demands import OPPOSITE, WORDING, Demand, Side, Thing, yes_or_no
from redmark.models.claims.lexicon import EVERYDAY_THINGS, is_english, label_for, with_article
from redmark.models.claims.mentions import Mention, mentions_of
from redmark.models.claims.phrases import Phrase, is_style, name_of
from redmark.models.claims.tokens import Word, having, said, words_of
from redmark.models.colours import COLOUR_WORDS
from redmark.models.verdict import Span

MOST_CHECKED = 40  # demands; those after are listed, and left unchecked
_MOST_COUNTED = 20
_LONGEST_GIST = 8  # phrases
_RELATING = ("verb", "preposition", "like")
_SPOKEN = (*_RELATING, "has", "word", "determiner", "number")  # the roles that a question repeats
_SIDES: dict[str, Side] = {"left": "left", "right": "right", "above": "above", "higher": "above"}


class _Named(NamedTuple):
    thing: Thing
    spoken: str  # as a question should have it: "a dog", or "dogs"
    span: Span


@lru_cache(maxsize=4096)
def read_prompt(prompt: str) -> tuple[Demand, ...]:
    mentions, doubtful = mentions_of(prompt)
    found = [*_Reader().read(mentions), *(_text(prompt, quote) for quote in having(words_of(prompt), "quote"))]
    found += [Demand("object", _span(*phrase.noun), name_of(phrase.noun), is_checked=False) for phrase in doubtful]
    found += _unread_colours(prompt, found)
    objects = [demand.thing.name for demand in found if demand.kind == "object" and demand.thing]
    unique: dict[object, Demand] = {}
    for demand in found:
        if demand.kind == "count" and demand.thing and objects.count(str(demand.thing)) > 1:
            demand = replace(demand, most=None)  # the second mention may be one of these, or another
        is_an_object = demand.kind == "object" and demand.thing
        unique.setdefault(demand.thing if is_an_object else replace(demand, span=None, context=""), demand)
    demands = list(unique.values())
    return (*demands[:MOST_CHECKED], *(replace(demand, is_checked=False) for demand in demands[MOST_CHECKED:]))


def _unread_colours(prompt: str, demands: list[Demand]) -> list[Demand]:
    """In "a car, blue" it may be the car's colour or the picture's. It is listed as unchecked."""
    spans = [demand.span for demand in demands if demand.span]
    colours = [word for word in words_of(prompt) if word.text in COLOUR_WORDS]
    unread = [word for word in colours if not any(start <= word.start < end for start, end in spans)]
    return [Demand("attribute", _span(word), word.text, is_checked=False) for word in unread]


def is_readable(prompt: str) -> bool:
    """False for a prompt that is mostly not English, or is nothing but style and praise."""
    words = words_of(prompt)
    content = [word for word in having(words, "word") if not is_style(word)]
    foreign = [word for word in content if not word.is_capitalised and (not is_english(word.text) or word.tag == "FW")]
    names_a_thing = any(name_of([word]) in EVERYDAY_THINGS for word in content)
    is_foreign = len(foreign) > 1 and 2 * len(foreign) >= len(having(words, "word", "determiner", "preposition"))
    return names_a_thing or bool(having(words, "quote")) or (bool(content) and not is_foreign)


class _Reader:
    def __init__(self) -> None:
        self.demands: list[Demand] = []
        self.named: list[_Named] = []  # every thing that is wanted
        self.subject: _Named | None = None  # of the present clause
        self.topic: _Named | None = None  # the subject, or what it is "with"
        self.is_open = False  # the topic has had no main verb yet
        self.relation = ""  # the last one of the subject, in words
        self.waiting: tuple[Word, _Named] | None = None  # "to the left of the dog is…"
        self.sides: list[tuple[_Named, Word]] = []  # "a cat on the left"
        self.order: Word | None = None  # "from left to right"
        self.denial: Word | None = None  # that began the present list, as in "no cats, dogs or birds"
        self.gist: list[str] = []  # the sentence's affirmed phrases
        self.sentence_start = 0  # among the demands

    def read(self, mentions: list[Mention]) -> list[Demand]:
        for position, (mention, following) in enumerate(zip_longest(mentions, mentions[1:])):
            if mention.joint == "stop":
                self._end_sentence(keeps_topic=bool(having(mention.lead, "pronoun")))
            if self._is_denied(mention, mentions[position + 1 :]):
                self._deny(mention, following)
            else:
                self._affirm(mention, following)
        self._end_sentence(keeps_topic=False)
        return [*self.demands, *self._sides()]

    def _end_sentence(self, *, keeps_topic: bool) -> None:
        if self.waiting and len(self.named) > 1:  # "Where is the cat? To the left of the dog."
            self.demands.append(_position(self.named[-2], *self.waiting))
        self.waiting = None
        context = " ".join(self.gist) if 1 < len(self.gist) <= _LONGEST_GIST else ""
        sentence = self.demands[self.sentence_start :]
        self.demands[self.sentence_start :] = [replace(demand, context=context) for demand in sentence]
        self.sentence_start = len(self.demands)
        self.gist = []
        self._begin_clause(self.topic if keeps_topic else None)
        self.order = None

    def _is_denied(self, mention: Mention, rest: list[Mention]) -> bool:
        is_listed = mention.joint in ("comma", "or", "and") and not mention.lead
        last = next((one for one in (mention, *rest) if one.joint != "comma" or one.lead), mention)
        list_is_closed = last.joint == "or" or (last.joint == "and" and not last.phrase.openers and not last.lead)
        if not (self.denial and is_listed and (list_is_closed or self.denial.text.endswith(("--no", ":")))):
            self.denial = _denial_before(mention)
        return bool(self.denial) or _is_denied_after(mention)

    def _deny(self, mention: Mention, following: Mention | None) -> None:
        thing = _thing(mention.phrase)
        words = [*mention.phrase.adjectives, *mention.phrase.noun]
        span = _span(*having(mention.lead, "no", "not")[-1:], *words)
        demand = Demand("absence", span, f"no {name_of(words)}", thing, least=0, most=0)
        described = with_article(name_of(words))
        is_placed = following and not following.joint and not mention.tail and following.lead
        if following and is_placed and {link.role for link in following.lead} <= {"preposition", "position"}:
            place = said([*following.lead, *following.phrase.openers, *following.phrase.words])
            described += f" {place}"  # "no cat on the sofa" leaves room for other cats
            following.lead = []
        if described != with_article(str(thing)):
            demand = replace(demand, question=yes_or_no(f"Is there {described}?"), expected=False)
        self.demands.append(demand)

    def _affirm(self, mention: Mention, following: Mention | None) -> None:
        lead = mention.lead
        is_negated = bool(having(lead, "not"))
        is_talk = _is_talk(lead)
        relating = [] if is_talk or having(lead, "side", "inverse") else having(lead, *_RELATING)
        placing = next(iter(having(lead, "position")), None)
        # "A cloud shaped like a dog" needs no dog, and "a man not wearing a hat" no hat.
        is_wanted = not having(lead, "like") and not (is_negated and relating and not placing)
        named = self._name(mention, is_wanted=is_wanted)
        if self.topic and (_has_main_verb(lead) or (mention.joint == "and" and having(lead, "verb"))):
            self._begin_clause(self.topic, is_open=False)

        link = said(having(lead, *_SPOKEN))
        described = said([*mention.phrase.openers, *mention.phrase.adjectives, *mention.phrase.noun])
        joint = link if link and not (is_negated or placing or is_talk) else "and"
        self.gist.append(f"{joint} {described}" if self.gist else described)
        if having(mention.tail[:1], *_RELATING) and not _is_talk(mention.tail) and not having(mention.tail, "not"):
            self.gist.append(said(having(mention.tail, *_SPOKEN)))

        is_fronted = mention.joint and following and not following.joint and _has_main_verb(following.lead)
        if placing and self.subject and not is_fronted:
            self.demands.append(_position(self.subject, placing, named, is_negated=is_negated))
        elif placing:
            self.waiting = placing, named
        elif self.waiting:
            self.demands.append(_position(named, *self.waiting))
            self.waiting = None
            self._begin_clause(named)
        elif relating and self.subject:
            # In "a dog chasing a ball through the grass", the second relation makes no sense without the first.
            before = self.relation if self.relation and not mention.joint and not having(lead, "verb") else ""
            self.relation = f"{self.subject.spoken} {link} {named.spoken}"
            words = f"{before} {link} {named.spoken}" if before else self.relation
            span = _span(*relating, *mention.phrase.noun)
            demand = Demand("relation", span, words, self.subject.thing, named.thing, expected=not is_negated)
            self.demands.append(demand)
            self.relation = "" if is_negated or before else self.relation
        elif self.subject and having(lead, "has") and not mention.joint:
            self.subject = self.subject if lead[-1].text == "of" else named
            self.relation = ""
        elif self.is_open and (self.relation or self.subject != self.topic) and said(mention.phrase.openers) != "the":
            self.subject = named  # "a man in a shirt and a tie is…" may come back to the man
            self.relation = ""
        elif not having(lead[-1:], "preposition"):  # "at the beach" sets the scene, and is no subject
            self._begin_clause(named)
        self._place(mention, named)
        self._predicate(mention, named)
        self.named.append(named)

    def _begin_clause(self, subject: _Named | None, *, is_open: bool = True) -> None:
        self.subject = self.topic = subject
        self.is_open = is_open and subject is not None
        self.relation = ""

    def _name(self, mention: Mention, *, is_wanted: bool) -> _Named:
        """Adds the demands that a mention makes alone: that its thing is there, how many, and what it is like."""
        phrase = mention.phrase
        thing = _thing(phrase)
        is_plural = thing.name != said(phrase.noun).removesuffix("'s")
        spoken = said(phrase.noun)
        if phrase.openers and not is_plural:  # "a snow" would be wrong
            spoken = f"the {thing.name}" if phrase.openers[-1].text in ("the", "some") else with_article(thing.name)
        named = _Named(thing, spoken, _span(*phrase.noun))
        if not is_wanted:
            return named
        if mention.joint == "or" and not mention.lead and self.demands and self.demands[-1].kind == "object":
            self.demands.pop()
            first = self.named.pop()
            thing = Thing(f"{first.thing.name} or {thing.name}")
            named = _Named(thing, with_article(thing.name), (first.span[0], named.span[1]))

        same = [one for one in self.named if f" {one.thing.name}".endswith(f" {thing.name}") and not thing.colour]
        counting = phrase.openers if having(phrase.openers, "number") else _number_after(mention, is_plural=is_plural)
        bounds = _bounds(counting)
        if not bounds and same and said(phrase.openers) == "another":
            bounds = len(same) + 1, None
        if same and said(phrase.openers[:1]) in ("the", ""):
            named = named._replace(thing=same[-1].thing)
        elif not bounds or bounds[0]:  # "at most two dogs" allows none
            self.demands.append(Demand("object", named.span, named.spoken, Thing(thing.name)))
        if bounds:
            counted = [*(counting or phrase.openers), *phrase.adjectives, *phrase.noun]
            self.demands.append(Demand("count", _span(*counted), said(counted), thing, None, *bounds))
        self.demands += _attributes(thing.name, phrase.adjectives, phrase.noun)
        return named

    def _place(self, mention: Mention, named: _Named) -> None:
        """By the words that name a side and no second thing."""
        after = [*mention.tail, *(word for one in mention.asides if not having(one, "word", "verb") for word in one)]
        self.sides += [(named, word) for word in (*_places(mention.lead), *_places(after))]
        if self.named:
            anchors = [
                *having(mention.lead, "inverse"),
                *having(after, "inverse", "order"),
                *([self.order] if self.order else []),
            ]
            self.demands += [_position(named, word, self.named[-1]) for word in anchors]
        self.order = next(iter(having(mention.lead, "order")), self.order)

    def _sides(self) -> Iterator[Demand]:
        """A side is beside the thing on the other side, or else the only other thing, or else the picture's middle."""
        related = {thing for demand in self.demands if demand.other for thing in (demand.thing, demand.other)}
        alone = dict(self.sides)
        for (first, word), (second, other_word) in combinations(self.sides, 2):
            if _side(word) == OPPOSITE[_side(other_word)] and first.thing != second.thing:
                yield replace(_position(first, word, second), span=(word.start, other_word.end))
                alone = {one: side for one, side in alone.items() if one not in (first, second)}
        for named, word in alone.items():
            others = {one.thing: one for one in self.named if one.thing != named.thing}
            is_a_pair = len(others) == 1 and not related
            yield _position(named, word, next(iter(others.values())) if is_a_pair else None)

    def _predicate(self, mention: Mention, named: _Named) -> None:
        """What is said after a thing, with no further thing: "is red", "playing tennis", "and is painted blue"."""
        subject = self.topic if having(mention.tail, "is") and self.topic and not having(mention.lead, "has") else named
        asides = [[word for word in one if word.text != "it"] for one in mention.asides]  # "It is blue."
        coloured = [one for one in asides if having(one[:1], "is") and one[-1].text in COLOUR_WORDS]
        for about, clause in [(subject, mention.tail), *((self.topic or named, aside) for aside in coloured)]:
            clause = [word for word in clause if word.role != "inverse" and word not in _places(clause)]
            is_negated = bool(having(clause, "not"))
            words = Phrase(words=having(clause, "word", "and"))
            verbs = having(clause, "verb")
            if having(clause, "chat", "request", "absent", "quote"):
                continue
            is_said_of_it = verbs or having(clause, "is") or _is_in_a_colour(about.thing, clause)
            if words.words and not words.noun and clause[-1] in words.words and is_said_of_it:
                self.demands += _attributes(about.thing.name, words.adjectives, [], is_negated=is_negated)
            elif verbs and verbs[0].tag != "VBN" and not any(map(is_style, words.words)):
                doing = clause[clause.index(verbs[0]) :]
                doer = (self.topic if _has_main_verb(clause) else self.subject) or about
                text = f"{doer.spoken} {said(doing)}"
                if len(doing) > 1 or not _places(mention.tail):  # "goes on the left" says only where it is
                    self.demands.append(Demand("relation", _span(*doing), text, doer.thing, expected=not is_negated))


def _span(*words: Word) -> Span:
    return min(word.start for word in words), max(word.end for word in words)


def _places(words: list[Word]) -> list[Word]:
    """The sides that say where a thing is, as in "sitting on the left", unlike "facing left"."""
    before_any_noun = takewhile(lambda word: not (word.role == "word" and word.tag.startswith("NN")), words)
    sides = having(list(before_any_noun), "side")  # "with light on the left" is about the light
    return [side for side in sides if side.text.startswith(("on", "at")) or not having(words, "verb")]


def _is_in_a_colour(thing: Thing, clause: list[Word]) -> bool:
    """As in "a car in blue". A woman in blue only wears it."""
    is_a_colour = len(clause) == 2 and clause[0].text == "in" and clause[1].text in COLOUR_WORDS
    return is_a_colour and label_for(thing.name) != "person"


def _is_talk(words: list[Word]) -> bool:
    return bool(having(words, "chat", "request")) or any(map(is_style, having(words, "word")))


def _has_main_verb(lead: list[Word]) -> bool:
    """As in "is on" and "sits on", unlike "sitting on" and "parked on"."""
    verbs = having(lead[:1], "is", "verb")
    return bool(verbs) and not verbs[0].text.endswith("ing") and verbs[0].tag not in ("VBN", "VBD")


def _side(link: Word) -> Side:
    if link.role == "order":  # each thing is to the right of the one before
        return "right"
    return next((side for word, side in _SIDES.items() if word in link.text), "below")


def _text(prompt: str, quote: Word) -> Demand:
    lettering = prompt[quote.start : quote.end]
    words = f'the text "{lettering if lettering[0].isalpha() else lettering[1:-1]}"'
    return Demand("text", _span(quote), words, question=yes_or_no(f"Does {words} appear in this image?"))


def _denial_before(mention: Mention) -> Word | None:
    """In "a cat not on a sofa" and "a man not wearing a hat", only the relation is denied."""
    lead = [word for word in mention.lead if word.role != "is"]
    if [word.role for word in lead[-2:]] == ["no", "has"]:  # "without showing a dog"
        return lead[-2]
    if having(lead[-1:], "no"):
        return lead[-1]
    if not (nots := having(lead, "not")):
        return None
    is_about_the_last_thing = not mention.joint and having(lead, "verb") and not having(lead, "chat")
    is_a_relation = is_about_the_last_thing or having(lead[-1:], "preposition", "position", "like")
    return None if is_a_relation else nots[-1]


def _is_denied_after(mention: Mention) -> bool:
    """As in "the cat is gone", "a cat should not be there" and "Cats? None."."""
    tail = [word for word in mention.tail if word.role not in ("is", "has")]
    answer = tail or next(iter(mention.asides), [])
    return bool(having(tail, "absent")) or (len(answer) == 1 and answer[0].role in ("no", "not"))


def _number_after(mention: Mention, *, is_plural: bool) -> list[Word]:
    """As in "cats, three of them" and "cat x3". A number among other words is a setting, as in "seed: 5"."""
    for clause in (mention.tail, *mention.asides):
        numbers = having(clause, "number")
        if numbers and not having(clause, "word") and (is_plural or clause[0].text[0] in "x×:="):
            is_last = not having(clause[clause.index(numbers[0]) :], *_RELATING)  # unlike "cats, one sleeping"
            return having(clause, "least", "most", "more", "fewer", "number") if is_last else []
    return []


def _attributes(name: str, adjectives: list[Word], noun: list[Word], *, is_negated: bool = False) -> Iterator[Demand]:
    """One demand for the colours together, and one for each other adjective."""
    shades = [word for word in adjectives if word.text in (*COLOUR_WORDS, "and", "light", "dark")]
    has_colour = any(word.text in COLOUR_WORDS for word in shades)
    others = [[word] for word in adjectives if word.role != "and" and not (has_colour and word in shades)]
    for group in [*others, shades] if has_colour else others:
        span = _span(*group, *noun) if group[-1] is adjectives[-1] else _span(*group)
        words = with_article(f"{said(group)} {name}")
        thing = Thing(name, _colour(group, name))
        yield Demand("attribute", span, words, thing, question=f"Is the {name} {said(group)}?", expected=not is_negated)


def _position(named: _Named, link: Word, anchor: _Named | None, *, is_negated: bool = False) -> Demand:
    side = _side(link)
    other = with_article(str(anchor.thing)) if anchor else "the middle"
    words = f"{with_article(str(named.thing))} {WORDING[side]} {other}"
    span = _span(link)
    if anchor and link.role == "position":
        span = min(link.start, anchor.span[0]), max(link.end, anchor.span[1])
    return Demand("position", span, words, named.thing, anchor and anchor.thing, side=side, expected=not is_negated)


def _colour(adjectives: list[Word], name: str) -> str | None:
    """Only one plain colour can be counted in pixels, and a person's colour is no such count."""
    colours = [COLOUR_WORDS[word.text] for word in adjectives if word.text in COLOUR_WORDS]
    return colours[0] if len(colours) == 1 and label_for(name) != "person" else None


def _thing(phrase: Phrase) -> Thing:
    name = name_of(phrase.noun)
    return Thing(name, _colour(phrase.adjectives, name))


def _bounds(words: list[Word]) -> tuple[int, int | None] | None:
    """The least and the most that these words allow, if they have a number."""
    n = next((word.number for word in having(words, "number")), None)
    if n is None or n > _MOST_COUNTED:
        return None
    by_role = {"least": (n, None), "more": (n + 1, None), "most": (0, n), "fewer": (0, n - 1)}
    return next((by_role[word.role] for word in words if word.role in by_role), (n, n))
