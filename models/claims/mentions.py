"""The things that a prompt names, each with the words around it. A noun of style, praise or small talk is no thing."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

from redmark.models.claims.lexicon import ALL_THINGS, EVERYDAY_THINGS, PLAIN_THINGS, is_english, singular
from redmark.models.claims.phrases import MEDIA, Phrase, is_adjective, is_style, phrases_of
from redmark.models.claims.tokens import Word, having, said, words_of
from redmark.models.colours import COLOUR_WORDS

_JOINTS = ("stop", "or", "and", "comma")  # the strongest first
_SIDES = ("side", "inverse", "order")


@dataclass
class Mention:
    phrase: Phrase
    joint: str = ""  # the strongest of the _JOINTS since the last mention
    lead: list[Word] = field(default_factory=list)  # before it, in its own clause
    tail: list[Word] = field(default_factory=list)  # after it, in its own clause
    asides: list[list[Word]] = field(default_factory=list)  # the clauses after that, which name no thing


def mentions_of(prompt: str) -> tuple[list[Mention], list[Phrase]]:
    """Also the phrases that may be a thing and may be a style."""
    fragments = list(_fragments(phrases_of(words_of(prompt))))
    things = list(_things_among(fragments)) or _likeliest(fragments)
    mentions: list[Mention] = []
    gap: list[Word] = []
    for phrase in (phrase for fragment in fragments for phrase in fragment):
        gap += phrase.links
        if phrase in things:
            mentions.append(Mention(phrase))
            _share_out(gap, mentions[-2] if len(mentions) > 1 else Mention(Phrase()), mentions[-1])
            gap = []
        else:
            gap += [*phrase.openers, *phrase.words]
    if mentions:
        _share_out([*gap, Word("stop", "", 0, 0)], mentions[-1], Mention(Phrase()))
    return mentions, [phrase for fragment in fragments for phrase in _doubtful_in(fragment, things)]


def _fragments(phrases: list[Phrase]) -> Iterator[list[Phrase]]:
    """The stretches between commas, without what they say of the picture's making or of the request."""
    fragment: list[Phrase] = []
    is_credit = False
    for phrase in phrases:
        if having(phrase.links, "comma", "stop"):
            yield fragment
            fragment = []
            is_credit = False
        follows_medium = bool(fragment and fragment[-1].words) and singular(fragment[-1].words[-1].text) in MEDIA
        opens = having(phrase.links, "request") or (follows_medium and having(phrase.links[:1], "has"))
        if opens and not any(one.names_one_of(PLAIN_THINGS) and not _ends_in_style(one) for one in fragment):
            # Whatever led up to "a photo of" was the request.
            fragment = [Phrase([link for one in fragment for link in having(one.links, "comma", "stop", *_SIDES)])]
        is_resumed = (
            opens or phrase.names_one_of(EVERYDAY_THINGS) or (having(phrase.openers, "determiner") and not phrase.links)
        )
        is_credit = _is_credited(phrase) or (is_credit and not is_resumed)
        fragment.append(Phrase(having(phrase.links, "comma", "stop")) if is_credit else phrase)
    yield fragment


def _is_credited(phrase: Phrase) -> bool:
    """As in "shot on a phone" and "by Monet"."""
    if said(phrase.links[-1:]) == "by" and phrase.words and not phrase.openers:
        return phrase.words[0].is_capitalised
    return bool(having(having(phrase.links, "credit", "request")[-1:], "credit"))


def _ends_in_style(phrase: Phrase) -> bool:
    return bool(phrase.words) and phrase.words[-1] not in phrase.noun and is_style(phrase.words[-1])


def _is_making(phrase: Phrase) -> bool:
    """Such as "Francis Bacon", "street photography" and "as a pencil sketch", unlike "a cat oil painting"."""
    if not (phrase.openers or having(phrase.links, "no", "position")):
        return _ends_in_style(phrase) or (len(phrase.words) > 1 and all(word.is_capitalised for word in phrase.words))
    is_a_thing = phrase.names_one_of(PLAIN_THINGS) and not phrase.noun[-1].tag.startswith("JJ")  # "the overall mood"
    return _ends_in_style(phrase) and (said(phrase.links[-1:]) in ("as", "in") or not is_a_thing)


def _things_among(fragments: list[list[Phrase]]) -> Iterator[Phrase]:
    """A plain thing counts anywhere. Another needs one beside it, or else an article.

    Once a sentence has begun with talk, as in "The mood is…" or "Could you…", only an everyday thing counts as plain.
    """
    is_talk = False
    has_begun = False
    for fragment in filter(None, fragments):
        nouns = [phrase for phrase in fragment if phrase.noun and singular(phrase.words[-1].text) not in MEDIA]
        if having(fragment[0].links, "stop"):
            is_talk = has_begun = False
        things = _candidates(fragment)
        if nouns and not has_begun:
            has_begun = True
            is_talk = nouns[0] not in things and bool(nouns[0].openers or having(nouns[0].links, "chat", "pronoun"))
        if not things:
            continue
        is_asked_for = having(things[0].links, "request")
        is_introduced = (things[0].openers or having(things[0].links, "no")) and things[0] in nouns[:1]
        is_chat = any(having(phrase.links, "chat") for phrase in fragment)
        has_plain = any(phrase.names_one_of(EVERYDAY_THINGS if is_talk else PLAIN_THINGS) for phrase in things)
        if has_plain or is_asked_for or (is_introduced and not (is_talk or is_chat)):
            is_talk = False
            yield from things


def _candidates(fragment: list[Phrase]) -> list[Phrase]:
    """Not a word that is only set before the prompt proper, as in "expressionist a cat"."""
    prefixes = [one for one, after in pairwise(fragment) if after.openers and not (one.openers or after.links)]
    nouns = [one for one in fragment if one.noun and not (_is_making(one) or _is_a_simile(one, fragment))]
    nouns = [one for one in nouns if one not in prefixes or one.names_one_of(EVERYDAY_THINGS)]
    return [phrase for phrase in nouns if phrase.names_one_of(ALL_THINGS) or _is_unheard_of(phrase)]


def _is_a_simile(phrase: Phrase, fragment: list[Phrase]) -> bool:
    """As in "majestic like a lion" and "sharp as a knife", unlike "I would also like a lion"."""
    position = fragment.index(phrase)
    before = fragment[position - 1].words if position else []
    link = said(phrase.links[-1:])
    if not (phrase.openers and link in ("like", "as")) or having(phrase.links, "chat", "request"):
        return False
    is_after_a_verb = bool(having(phrase.links, "verb"))
    return (link == "like" and (is_after_a_verb or bool(before))) or (bool(before) and is_adjective(before[-1]))


def _doubtful_in(fragment: list[Phrase], things: list[Phrase]) -> list[Phrase]:
    if any(having(phrase.links, "chat") for phrase in fragment):
        return []
    others = [one for one in fragment if one not in things and one.noun and not is_style(one.words[-1])]
    others = [one for one in others if not _is_a_simile(one, fragment)]
    has_things = any(phrase in things for phrase in fragment)
    return [phrase for phrase in others if has_things or phrase.names_one_of(ALL_THINGS)]


def _is_unheard_of(phrase: Phrase) -> bool:
    """Such as "a quadcopter" and "a robot vacuum", which the dictionary lacks."""
    *before, head = phrase.noun
    is_new = not is_english(head.text) or any(word.text in EVERYDAY_THINGS for word in before)
    return is_new and bool(phrase.openers) and not (is_style(head) or head.is_capitalised)


def _likeliest(fragments: list[list[Phrase]]) -> list[Phrase]:
    """A prompt that names nothing for certain is about the first fragment that comes nearest to it."""

    def rank(phrase: Phrase) -> tuple[bool, bool, bool]:
        return phrase.names_one_of(ALL_THINGS), not _is_making(phrase), bool(phrase.openers)

    nouns = [[one for one in fragment if one.noun and not is_style(one.noun[-1])] for fragment in fragments]
    best = max(filter(None, nouns), key=lambda phrases: max(map(rank, phrases)), default=[])
    return [phrase for phrase in best if phrase.names_one_of(ALL_THINGS)] or best


def _share_out(gap: list[Word], before: Mention, after: Mention) -> None:
    """Gives each word between two mentions to the one that it is about."""
    clauses: list[list[Word]] = [[]]
    for position, word in enumerate(gap):
        joins_colours = word.role == "and" and position > 0 and gap[position - 1].text in COLOUR_WORDS
        if word.role in _JOINTS and not (joins_colours and having(gap[position + 1 : position + 2], "word")):
            clauses.append([])
        else:
            clauses[-1].append(word)
    if len(clauses) == 1:  # "a cat on the left holding a cup"
        about_first = [word for word in gap if word.role in ("absent", *_SIDES) or word.text in COLOUR_WORDS]
        cut = gap.index(about_first[-1]) + 1 if about_first and before.phrase.words else 0
        clauses = [gap[:cut], gap[cut:]]
    before.tail, *before.asides, after.lead = clauses
    after.joint = next((joint for joint in _JOINTS if having(gap, joint)), "")
    leads_on = having(having(gap, *_JOINTS)[-1:], "comma") and (not after.lead or after.joint == "stop")
    if leads_on and before.asides and having(before.asides[-1], *_SIDES):
        after.lead = [*before.asides.pop(), *after.lead]  # "and, on the left, a cat"
    if before.tail and before.tail[0].role == "side" and before.phrase.words[-1:] and _is_owner(before.phrase):
        before.lead.append(replace(before.tail.pop(0), role="position"))  # "on the bench's left"


def _is_owner(phrase: Phrase) -> bool:
    return phrase.words[-1].text.endswith("'s")
