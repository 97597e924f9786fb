"""Which of a file's fields is the verdict, and what its values mean. "No" alone is neither a pass nor a fail."""

import re
from collections.abc import Collection, Iterable, Mapping

from redmark.models.errors import RedmarkError
from redmark.storage.importing.reading import ReadOptions, plain_name

Meaning = bool | None  # a pass, a fail or a skip
_MEANINGS: dict[str, Meaning] = {"pass": True, "fail": False, "skip": None}
_NUMBER = re.compile(r"-?[\d.]+")
_HOW = "name the verdict's field and its values, as in --map answer=FIELD --meaning No=pass --meaning Yes=fail"


def _words(text: str) -> set[str]:
    return set(text.split())


# Values, as `_plain` writes them.
_YES_WORDS = _words("yes y true")
_NO_WORDS = _words("no n false")
_YES = _YES_WORDS | {"1"}
_NO = _NO_WORDS | {"0"}
_VERDICTS = dict.fromkeys(_words("match matches aligned noerror noerrors"), True)
_VERDICTS |= dict.fromkeys(_words("mismatch misaligned nomatch doesnotmatch"), False)
_VERDICTS |= dict.fromkeys(_words("error errors haserror haserrors"), False)
_OPINIONS = dict.fromkeys(
    _words("pass passed correct good ok okay accept accepted"), True
)  # of whatever their field is about
_OPINIONS |= dict.fromkeys(_words("fail failed incorrect wrong bad reject rejected"), False)
_SKIPS = dict.fromkeys(_words("skip skipped unsure unclear notsure canttell cannottell"))

# Words of a field's name.
_ASKS_IF_RIGHT = _words("answer verdict match matches matching correct aligned faithful follows pass passes ok good")
_ASKS_IF_RIGHT |= _words("alignment adherence faithfulness correctness")
_ASKS_IF_WRONG = _words("error errors wrong incorrect mismatch misaligned fail fails failed bad mistakes")
_ASKS_NOTHING = _words("choice choices label result rating judgement judgment decision quality status flags")
_ASKS_NOTHING |= _words("assessment evaluation review check grade class outcome")
_FILLERS = _words("is has have does do it the an any there image picture prompt caption contains with to overall found")


def _plain(value: object) -> str:
    """A spreadsheet may give 1 as 1.0, and -1 is not 1."""
    text = str(value).strip().lower()
    return text.removesuffix(".0") if _NUMBER.fullmatch(text) else plain_name(text) or text


def _subject(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())) - _FILLERS


def _meaning_of_yes(name: str) -> bool | None:
    """None unless the whole name is understood: hands_ok and no_errors_in_text are not the verdict."""
    subject = _subject(name)
    if subject and subject <= _ASKS_IF_RIGHT:
        return True
    return False if subject and subject <= _ASKS_IF_WRONG else None


def sounds_like_a_verdict(name: str) -> bool:
    return _meaning_of_yes(name) is not None


def may_be_a_verdict(value: str, options: ReadOptions) -> bool:
    """Numbers are not, since a seed can be 1."""
    known = _YES_WORDS | _NO_WORDS | _VERDICTS.keys() | _OPINIONS.keys() | stated_meanings(options).keys()
    return _plain(value) in known


def stated_meanings(options: ReadOptions) -> dict[str, Meaning]:
    for value, meaning in options.meanings.items():
        if meaning.lower() not in _MEANINGS:
            raise RedmarkError(f'The value "{value}" can mean pass, fail or skip, not "{meaning}".')
    return {_plain(value): _MEANINGS[meaning.lower()] for value, meaning in options.meanings.items()}


class AnswerField:
    def __init__(self, name: str, options: ReadOptions, values: Iterable[object] = ()) -> None:
        """`values` are all that it has."""
        self.name = name
        self._meanings: dict[str, Meaning] = {**_SKIPS, **_VERDICTS}
        yes = _meaning_of_yes(name)
        is_chosen = plain_name(options.columns.get("answer", "")) == plain_name(name)
        if yes is not None:
            self._meanings |= dict.fromkeys(_YES, yes) | dict.fromkeys(_NO, not yes)
        if yes is not None or is_chosen or _subject(name) <= _ASKS_NOTHING:
            self._meanings |= _OPINIONS
        if any(_NUMBER.fullmatch(text) and text not in ("0", "1") for text in map(_plain, values)):
            self._meanings = {text: one for text, one in self._meanings.items() if not text.isdecimal()}  # a rating
        stated = stated_meanings(options)
        for same, opposite in ((_YES_WORDS, _NO_WORDS), (_NO_WORDS, _YES_WORDS)):  # what "yes" means settles "no"
            for meaning in (stated[value] for value in same & stated.keys()):
                self._meanings |= {} if meaning is None else dict.fromkeys(opposite, not meaning)
        self._meanings |= stated

    def knows(self, value: object) -> bool:
        return _plain(value) in self._meanings

    def read(self, value: object) -> Meaning:
        try:
            return self._meanings[_plain(value)]
        except KeyError:
            raise ValueError(
                f'it is unclear what "{str(value)[:40]}" in "{self.name}" means: '
                "say so with --meaning VALUE=pass, fail or skip, or give --map answer= to read no verdict"
            ) from None

    def describe(self, values: Iterable[object]) -> str:
        words = {meaning: word for word, meaning in _MEANINGS.items()}
        known = sorted({str(value) for value in values if self.knows(value)})
        meanings = ", ".join(f'"{value}" is a {words[self.read(value)]}' for value in known)
        return f'the verdict is read from "{self.name}"' + (f", where {meanings}." if meanings else ".")


def choose_field(values: Mapping[str, Collection[object]], options: ReadOptions) -> AnswerField | None:
    """From each field's values. None where no field is clearly the verdict; raises where several may be."""
    if "answer" in options.columns:
        wanted = options.columns["answer"]
        named = [name for name in values if plain_name(name) == plain_name(wanted)]
        if wanted and values and not named:
            raise RedmarkError(f'There is no field "{wanted}" to read the verdict from, only {_listed(values)}.')
        return AnswerField(named[0], options, values[named[0]]) if named else None
    fields = [AnswerField(name, options, seen) for name, seen in values.items()]
    readable = [
        one for one in fields if any(one.knows(value) and one.read(value) is not None for value in values[one.name])
    ]
    ours = [one for one in readable if one.name == "verdict"]
    best = ours or [one for one in readable if sounds_like_a_verdict(one.name)]
    if readable and not best:  # only its values speak for it, and another field's may speak as well
        rivals = [name for name, seen in values.items() if any(may_be_a_verdict(str(one), options) for one in seen)]
        if len(rivals) > 1:
            raise unclear({name: values[name] for name in rivals})
        best = readable
    if len(best) > 1:
        raise unclear({one.name: values[one.name] for one in best})
    return best[0] if best else None


def unclear(values: Mapping[str, Collection[object]]) -> RedmarkError:
    return RedmarkError(f"It is unclear which verdicts are meant by {_listed(values)}: {_HOW}.")


def _listed(values: Mapping[str, Collection[object]]) -> str:
    return " and ".join(f'"{name}" ({", ".join(sorted(map(str, seen))[:6])})' for name, seen in values.items())
