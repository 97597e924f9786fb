"""Who a request comes from, and which workspace is theirs."""

import ipaddress
import time
from dataclasses import dataclass

from redmark.models.errors import RedmarkError
from redmark.storage import accounts
from redmark.storage.accounts import Role
from redmark.storage.records import LOCAL_NAME
from redmark.storage.workspace import Workspace
from redmark.studio.runtime.jobs import JobKey
from redmark.studio.web.demo import DemoWorkspaces, require_export_room, require_room
from redmark.studio.web.file_owners import FileOwners

_FRESH_SECONDS = 1.0  # how long a removed account or a changed role can go unnoticed
_MOST_REMEMBERED = 10_000  # tokens, so that they cannot fill the memory


class Forbidden(RedmarkError):
    pass


@dataclass(frozen=True)
class Visitor:
    name: str
    role: Role
    workspace: Workspace
    demo: bool = False
    logged_in: bool = False

    @property
    def key(self) -> str:
        """Tells this person from everybody else on the server, though a demo's visitors all have one name."""
        return f"{self.workspace.id}:{self.name}"

    def own_job(self, name: str) -> JobKey:
        """Nobody else sees it."""
        return JobKey(self.workspace, name, self.name)

    def team_job(self, name: str) -> JobKey:
        """All the workspace's admins see it, and only one of its name runs at a time."""
        return JobKey(self.workspace, name)

    def require_room(self) -> None:
        if self.demo:
            require_room(self.workspace)

    def require_export_room(self, name: str) -> None:
        if self.demo:
            require_export_room(self.workspace, name)

    def require(self, role: Role, *, in_demo: bool = True) -> None:
        if not self.role.includes(role):
            raise Forbidden(f"That needs the {role} role.")
        if self.demo and not in_demo:
            raise Forbidden("That is switched off in the demo. Run Redmark yourself to use it.")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


class Access:
    """Turns a login's token into a visitor. Given no workspace, it runs a demo, in which each visitor gets one."""

    def __init__(self, workspace: Workspace | None, bind: str, *, share: bool = False) -> None:
        self.workspace = workspace
        self.private = is_loopback(bind) and not share  # only this machine can connect
        if workspace and not self.private and not accounts.list_users(workspace):
            opening = "A share link" if share else f"Listening on {bind}"
            raise RedmarkError(
                f"{opening} would open the workspace to anyone: add an account with "
                "`redmark user add NAME`, or use --demo."
            )
        self.demo = None if workspace else DemoWorkspaces()
        self._known: dict[str, tuple[float, Visitor | None]] = {}  # by token: when it was checked, and whose it is
        self.files = FileOwners()

    def cached(self, token: str) -> Visitor | None:
        """The visitor, if this token was checked a moment ago. It never blocks, so the event loop can call it."""
        checked_at, visitor = self._known.get(token, (0, None))
        return visitor if time.monotonic() - checked_at < _FRESH_SECONDS else None

    def visitor(self, token: str) -> Visitor | None:
        if self.demo:
            workspace = self.demo.find(token)
            return Visitor("visitor", Role.ADMIN, workspace, demo=True) if workspace else None
        assert self.workspace
        user, has_accounts = accounts.identify(self.workspace, token)
        if user:
            visitor = Visitor(user.name, user.role, self.workspace, logged_in=True)
        elif self.private and not has_accounts:
            visitor = Visitor(LOCAL_NAME, Role.ADMIN, self.workspace)
        else:
            return None
        if len(self._known) > _MOST_REMEMBERED:
            self._known.clear()
        self._known[token] = (time.monotonic(), visitor)
        return visitor

    def log_out(self, token: str) -> None:
        if self.workspace:
            accounts.log_out(self.workspace, token)
        self._known.pop(token, None)

    def close(self) -> None:
        if self.workspace:
            self.workspace.close()
        if self.demo:
            self.demo.close()
