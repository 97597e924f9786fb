"""Accounts, roles and logins. Logins are stored, so that a server restart signs nobody out."""

import hashlib
import hmac
import re
import secrets
import time
from enum import StrEnum
from functools import cache
from typing import NamedTuple

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import Connection, delete, func, insert, select, update

from redmark.models.errors import RedmarkError
from redmark.storage import chores
from redmark.storage.annotating.inheriting import inherit
from redmark.storage.records import LOCAL_NAME
from redmark.storage.tables import leases, logins, users
from redmark.storage.workspace import Workspace

LOGIN_SECONDS = 30 * 24 * 3600
MIN_PASSWORD = 8
_HASHER = PasswordHasher()
_NAME = re.compile(r"\w[\w.@+-]{0,63}")


class Role(StrEnum):
    ANNOTATOR = "annotator"
    REVIEWER = "reviewer"
    ADMIN = "admin"

    def includes(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)


class User(NamedTuple):
    name: str
    role: Role


def _hash(password: str) -> str:
    if len(password) < MIN_PASSWORD:
        raise RedmarkError(f"A password needs at least {MIN_PASSWORD} characters.")
    return _HASHER.hash(password)


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def list_users(workspace: Workspace) -> list[User]:
    with workspace.read() as connection:
        return [User(row.name, Role(row.role)) for row in connection.execute(select(users).order_by(users.c.name))]


def add_user(workspace: Workspace, name: str, password: str, role: Role) -> None:
    if not _NAME.fullmatch(name):
        raise RedmarkError("A user name is up to 64 letters, digits and . @ + - _, with no spaces.")
    password_hash = _hash(password)
    with workspace.write() as connection:
        if connection.scalar(select(users.c.name).where(users.c.name == name)):
            raise RedmarkError(f'There is already a user "{name}".')
        if not connection.scalar(select(users.c.name).limit(1)):
            connection.execute(delete(leases).where(leases.c.annotator == LOCAL_NAME))
            if role is Role.ADMIN:
                inherit(connection, name)
        connection.execute(insert(users).values(name=name, password_hash=password_hash, role=role.value))
    chores.finish(workspace.database)


def change_user(workspace: Workspace, name: str, *, password: str | None = None, role: Role | None = None) -> None:
    """A new password signs the user out everywhere."""
    password_hash = None if password is None else _hash(password)
    with workspace.write() as connection:
        _require_user(connection, name)
        if role not in (None, Role.ADMIN):
            _refuse_if_only_admin(connection, name)
        if role:
            connection.execute(update(users).where(users.c.name == name).values(role=role.value))
        if password_hash:
            connection.execute(update(users).where(users.c.name == name).values(password_hash=password_hash))
            connection.execute(delete(logins).where(logins.c.name == name))
            connection.execute(delete(leases).where(leases.c.annotator == name))


def remove_user(workspace: Workspace, name: str) -> None:
    """Their annotations stay, and what was sent back to them goes to somebody else."""
    with workspace.write() as connection:
        _require_user(connection, name)
        is_last_user = connection.scalar(select(func.count()).select_from(users)) == 1
        if not is_last_user:  # a workspace with no accounts needs no admin
            _refuse_if_only_admin(connection, name)
        connection.execute(delete(users).where(users.c.name == name))
        connection.execute(delete(leases).where(leases.c.annotator == name))
        chores.add(connection, "attention")  # release 0.1.0 counted an item that was sent back as done
    chores.finish(workspace.database)


def _require_user(connection: Connection, name: str) -> None:
    if not connection.scalar(select(users.c.name).where(users.c.name == name)):
        raise RedmarkError(f'There is no user "{name}".')


def _refuse_if_only_admin(connection: Connection, name: str) -> None:
    admins = connection.scalars(select(users.c.name).where(users.c.role == Role.ADMIN.value)).all()
    if admins == [name]:
        raise RedmarkError(f'"{name}" is the only admin: make another one first.')


@cache
def _decoy_hash() -> str:
    return _HASHER.hash(secrets.token_hex())


def _stored_hash(workspace: Workspace, name: str) -> str:
    """Of the account with exactly this name, or a decoy, so that an unknown name takes as long as a wrong password."""
    if not _NAME.fullmatch(name):
        return _decoy_hash()
    with workspace.read() as connection:
        return connection.scalar(select(users.c.password_hash).where(users.c.name == name)) or _decoy_hash()


def browser_pass(workspace: Workspace, name: str, serial: str) -> str:
    """Shows that a browser has logged in to this account before. It opens nothing, and a new password voids it."""
    signature = hmac.new(_stored_hash(workspace, name).encode(), serial.encode(), "sha256")
    return f"{serial}.{signature.hexdigest()}"


def is_browser_pass(workspace: Workspace, name: str, shown: str) -> bool:
    genuine = browser_pass(workspace, name, shown.partition(".")[0])
    return hmac.compare_digest(shown.encode(), genuine.encode())


def log_in(workspace: Workspace, name: str, password: str) -> str | None:
    """A new login token, or None if the name or the password is wrong."""
    try:
        _HASHER.verify(_stored_hash(workspace, name), password)
    except VerificationError:
        return None
    token = secrets.token_urlsafe(32)
    now = time.time()
    with workspace.write() as connection:
        connection.execute(delete(logins).where(logins.c.expires_at < now))
        connection.execute(
            insert(logins).values(token_sha256=_digest(token), name=name, expires_at=now + LOGIN_SECONDS)
        )
    return token


def log_out(workspace: Workspace, token: str) -> None:
    """Their items go back to the queue. Another page of theirs that is still open takes its own again."""
    this_login = logins.c.token_sha256 == _digest(token)
    with workspace.write() as connection:
        connection.execute(delete(leases).where(leases.c.annotator.in_(select(logins.c.name).where(this_login))))
        connection.execute(delete(logins).where(this_login))


def identify(workspace: Workspace, token: str) -> tuple[User | None, bool]:
    """The user whom a token belongs to, and whether the workspace has accounts at all."""
    valid = (logins.c.token_sha256 == _digest(token), logins.c.expires_at > time.time())
    with workspace.read() as connection:
        row = connection.execute(select(users.c.name, users.c.role).join(logins).where(*valid)).first()
        if row:
            return User(row.name, Role(row.role)), True
        return None, connection.scalar(select(users.c.name).limit(1)) is not None
