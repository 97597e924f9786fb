"""Where the queue begins for somebody who has answered thousands of items that still wait for other people."""

import time
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from sqlalchemy import Connection

from redmark.storage.annotating import queue
from redmark.storage.workspace import Workspace

FAR_AHEAD = 500  # open items. Passing fewer at every save costs nothing to speak of
_RECHECK_SECONDS = 30  # an item that reopens behind a leader reaches them within this long
_RECHECK_CALLS = 10  # for anybody else, who may be about to become one


class _HeadStart(NamedTuple):
    checked_at: float  # by time.monotonic()
    position: queue.Position | None  # None for somebody who is not far ahead
    calls: int = 0  # since the check


_known: WeakKeyDictionary[Workspace, dict[Any, _HeadStart]] = WeakKeyDictionary()


def position_for(workspace: Workspace, annotator: str, order: queue.Order) -> queue.Position | None:
    """It may pass many rows, so call it outside the write lock."""
    starts = _known.setdefault(workspace, {})
    start = starts.get((annotator, order))
    if start is None or time.monotonic() - start.checked_at > _RECHECK_SECONDS or start.calls >= _RECHECK_CALLS:
        with workspace.read() as connection:
            start = _HeadStart(time.monotonic(), _from_the_top(connection, annotator, order))
    elif start.position:
        with workspace.read() as connection:
            start = start._replace(position=queue.first_unanswered(connection, annotator, order, start.position))
    else:
        start = start._replace(calls=start.calls + 1)
    starts[annotator, order] = start
    return start.position


def _from_the_top(connection: Connection, annotator: str, order: queue.Order) -> queue.Position | None:
    far = queue.open_position(connection, order, FAR_AHEAD)
    first = far and queue.first_unanswered(connection, annotator, order, None)
    return first if far and first and first > far else None
