"""The limit on guessing passwords."""

import secrets
import threading
import time
from typing import NamedTuple

from redmark.storage import accounts
from redmark.storage.workspace import Workspace
from redmark.studio.web.access import Forbidden

TRIES = 10  # wrong passwords for one account
TRIES_SECONDS = 60  # within this long


class Login(NamedTuple):
    token: str
    browser_pass: str


class _Guesser(NamedTuple):
    name: str
    browser_pass: str  # empty for a browser that has never logged in to this account


class Logins:
    """Tries count by account, since a request can claim any address.

    A browser that has logged in to the account before has tries of its own, which a stranger cannot use up.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._tries: list[tuple[float, _Guesser]] = []  # the slow hash bounds how many a minute can hold
        self._counting = threading.Lock()
        self._hashing = threading.Semaphore(2)  # each check takes 64 MB

    def log_in(self, name: str, password: str, shown_pass: str) -> Login:
        with self._hashing:
            is_known_browser = accounts.is_browser_pass(self._workspace, name, shown_pass)
            attempt = self._count(_Guesser(name, shown_pass if is_known_browser else ""))
            token = accounts.log_in(self._workspace, name, password)
        if not token:
            raise Forbidden("The name or the password is wrong.")
        with self._counting:
            self._tries = [other for other in self._tries if other is not attempt]
        return Login(token, accounts.browser_pass(self._workspace, name, secrets.token_hex(8)))

    def _count(self, guesser: _Guesser) -> tuple[float, _Guesser]:
        """A try counts before it is checked, so that several at once gain nothing. A refused one does not count."""
        with self._counting:
            now = time.monotonic()
            self._tries = [attempt for attempt in self._tries if now - attempt[0] < TRIES_SECONDS]
            if sum(other == guesser for _, other in self._tries) >= TRIES:
                raise Forbidden("Too many wrong tries. Wait a minute.")
            self._tries.append((now, guesser))
            return self._tries[-1]
