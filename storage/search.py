"""The search box, as a condition on items."""

from typing import Any

from sqlalchemy import ColumnElement, Text, and_, cast, func, true

from storage.tables import items


def meta_value(key: str) -> ColumnElement[Any]:
    """A `meta` value as text, and the empty string where an item lacks the key."""
    return func.coalesce(cast(items.c.meta[key].as_string(), Text), "")


def matching(search: str) -> ColumnElement[bool]:
    """Every word must be in the prompt or question, or be the id. `key=value` matches `meta`, `#word` a tag."""
    conditions = []
    for word in search.replace("\0", " ").split():
        key, _, value = word.partition("=")
        if key and value:
            conditions.append(meta_value(key) == value)
        elif word.startswith("#") and len(word) > 1:
            conditions.append(cast(items.c.tags, Text).contains(f'"{word[1:]}"', autoescape=True))
        else:
            in_text = items.c.prompt.icontains(word, autoescape=True) | items.c.question.icontains(
                word, autoescape=True
            )
            conditions.append(in_text | (items.c.id == word))
    return and_(true(), *conditions)
