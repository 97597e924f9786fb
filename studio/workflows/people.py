"""Adding and removing accounts, as the page and the command both do it."""

from redmark.models.errors import RedmarkError
from redmark.storage import accounts
from redmark.storage.accounts import Role
from redmark.storage.workspace import Workspace


def add_account(workspace: Workspace, name: str, password: str, role: Role | None) -> Role:
    """With no role, the first account is an admin and any other an annotator."""
    is_first = not accounts.list_users(workspace)
    role = role or (Role.ADMIN if is_first else Role.ANNOTATOR)
    if is_first and role is not Role.ADMIN:
        raise RedmarkError("The first account must be an admin, or nobody could reach the settings.")
    accounts.add_user(workspace, name, password, role)
    return role


def remove_account(workspace: Workspace, name: str, *, may_end_logins: bool, how: str) -> None:
    """`how` says how to allow that, for the message."""
    if [user.name for user in accounts.list_users(workspace)] == [name] and not may_end_logins:
        raise RedmarkError(f'"{name}" is the only account, and without it anybody on this machine is an admin: {how}.')
    accounts.remove_user(workspace, name)
