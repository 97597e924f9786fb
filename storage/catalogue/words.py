"""The text index: FTS5 on SQLite, and GIN on PostgreSQL. Words are cut here, so that both find the same."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

import regex
from sqlalchemy import Connection, Select, cast, column, delete, func, insert, literal, literal_column, select, table
from sqlalchemy.dialects.postgresql import TSQUERY

from redmark.storage.rows import insert_tuples
from redmark.storage.tables import words

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[\p{{L}}\p{{N}}--[{_UNSPACED}]]"
# A sign, such as an emoji, is a word. So is each letter of a script that has no spaces.
_WORD = regex.compile(rf"[{_UNSPACED}\p{{So}}]|{_LETTER}(?:{_LETTER}|\p{{M}}){{0,99}}", regex.V1)
_ASCII_WORD = re.compile("[a-z0-9]{1,100}")  # the same, four times as fast
_SQLITE_INDEX = table("words_index", column("words_index"), column("rowid"), column("words"))


def words_in(text: str) -> list[str]:
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    folded = unicodedata.normalize("NFKC", text.replace("İ", "i").casefold()).lower()
    return list(_WORD.findall(folded))


def _is_sqlite(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"


def add(connection: Connection, texts: Mapping[int, str]) -> None:
    """By item."""
    insert_tuples(connection, words, [(pk, " ".join(words_in(text))) for pk, text in texts.items()])
    if _is_sqlite(connection):
        added = select(words).where(words.c.item_pk.in_(texts))
        connection.execute(insert(_SQLITE_INDEX).from_select(["rowid", "words"], added))


def drop(connection: Connection, pks: Sequence[int]) -> None:
    chosen = words.c.item_pk.in_(pks)
    if _is_sqlite(connection):
        dropped = select(literal("delete"), words).where(chosen)
        connection.execute(insert(_SQLITE_INDEX).from_select(["words_index", "rowid", "words"], dropped))
    connection.execute(delete(words).where(chosen))


def rebuild(connection: Connection) -> None:
    """For when the `words` table has been copied, or nothing of a deleted prompt may stay in the index."""
    if _is_sqlite(connection):
        connection.execute(insert(_SQLITE_INDEX).values(words_index="rebuild"))


def having(connection: Connection, phrase: Sequence[str]) -> Select[int]:
    """The keys of the items that have these words, in this order."""
    text = " ".join(phrase)
    if _is_sqlite(connection):
        return select(_SQLITE_INDEX.c.rowid).where(_SQLITE_INDEX.c.words_index.match(f'"{text}"'))
    indexed = func.array_to_tsvector(func.string_to_array(words.c.words, literal_column("' '")))
    query = select(words.c.item_pk).where(indexed.op("@@")(cast(" & ".join(f"'{word}'" for word in phrase), TSQUERY)))
    return query.where((" " + words.c.words + " ").contains(f" {text} ")) if len(phrase) > 1 else query
