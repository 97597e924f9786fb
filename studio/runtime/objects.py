"""Pictures encoded ahead of the people who may click on them."""

import logging
import threading
import time
from collections import OrderedDict
from typing import TYPE_CHECKING

from redmark.models.errors import RedmarkError, Stopped
from redmark.models.pictures import Picture
from redmark.models.progress import Progress
from redmark.models.verdict import Box
from redmark.studio.runtime.model_host import ModelHost

if TYPE_CHECKING:
    from redmark.models.pointing import Encoded, ObjectFinder

KEPT = 40  # encoded pictures, of 8 to 16 MB each
_WANTED_SECONDS = 60
_AFTER_TROUBLE_SECONDS = 60


class NotReady(RedmarkError):
    pass


class Objects:
    """Encoding takes its turn with the other models. Answering a click does not, and never waits for one."""

    def __init__(self, host: ModelHost) -> None:
        self._host = host
        self._progress = Progress()
        self._encoded: OrderedDict[str, Encoded] = OrderedDict()  # by picture, the least recently wanted first
        self._wanted: dict[str, tuple[float, list[Picture]]] = {}  # by person: when they asked, and the nearest first
        self._trouble: tuple[float, str] | None = None  # when the models would not load, and why
        self._is_working = False
        self._lock = threading.Lock()

    def prepare(self, person: str, pictures: list[Picture]) -> None:
        """It replaces what this person asked for before."""
        with self._lock:
            self._wanted[person] = (time.monotonic(), pictures)
            for picture in pictures:
                if picture.key in self._encoded:
                    self._encoded.move_to_end(picture.key)
            self._start_next()

    def find(self, person: str, picture: Picture, point: tuple[float, float] | None, rough: Box | None) -> list[Box]:
        """At a point, in a rough box or, given neither, everywhere."""
        encoded = self._encoded.get(picture.key)
        finder = self._host.loaded_object_finder
        if encoded is None or finder is None:
            with self._lock:
                self._encoded.pop(picture.key, None)  # the models were unloaded, and encoding brings them back
            _, upcoming = self._wanted.get(person, (0, []))
            self.prepare(person, [picture, *(other for other in upcoming[:3] if other != picture)])
            cause = self._trouble[1] if self._trouble else "Clicking is not ready for this picture yet."
            raise NotReady(f"{cause} Drag a box, or press Shift+D.")
        if point:
            return finder.at(encoded, point)
        return finder.inside(encoded, rough) if rough else finder.everything(encoded)

    def close(self) -> None:
        self._progress.stopping = True

    def _start_next(self) -> None:
        is_resting = self._trouble and time.monotonic() - self._trouble[0] < _AFTER_TROUBLE_SECONDS
        if not (self._is_working or is_resting or self._progress.stopped) and (turn := self._next()):
            self._is_working = True
            self._host.submit(self._encode_next, self._progress, urgent=turn[0] == 0)

    def _next(self) -> tuple[int, Picture] | None:
        return next((turn for turn in self._turns() if turn[1].key not in self._encoded), None)

    def _turns(self) -> list[tuple[int, Picture]]:
        """Each with its place in its person's list. Everybody's picture on display comes before anybody's next one."""
        now = time.monotonic()
        self._wanted = {person: asked for person, asked in self._wanted.items() if now - asked[0] < _WANTED_SECONDS}
        turns = [turn for _, pictures in self._wanted.values() for turn in enumerate(pictures)]
        return sorted(turns, key=lambda turn: turn[0])[:KEPT]  # any more would push each other out for ever

    def _encode_next(self) -> None:
        try:
            finder = self._host.object_finder(self._progress)
            self._trouble = None
            with self._lock:
                turn = self._next()
            if turn:
                self._encode(finder, turn[1])
        except Stopped:
            pass
        except Exception as error:
            self._trouble = (
                time.monotonic(),
                str(error) if isinstance(error, RedmarkError) else "Clicking has failed.",
            )
            if not isinstance(error, RedmarkError):
                logging.getLogger(__name__).exception("Encoding a picture failed")
        finally:
            with self._lock:
                self._is_working = False
                self._start_next()

    def _encode(self, finder: "ObjectFinder", picture: Picture) -> None:
        self._progress.update("Finding objects")
        try:
            encoded = finder.encode(picture)
        except RedmarkError:  # its file is missing or damaged, which the page says for itself
            with self._lock:
                for _, pictures in self._wanted.values():
                    pictures[:] = [other for other in pictures if other != picture]
            return
        with self._lock:
            self._encoded[picture.key] = encoded
            needed = {one.key for _, one in self._turns()}
            spare = [key for key in self._encoded if key not in needed]
            for key in spare[: max(len(self._encoded) - KEPT, 0)]:
                del self._encoded[key]
