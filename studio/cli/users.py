"""`redmark user`."""

import sys
from typing import Annotated, Literal

import typer

from redmark.studio.cli.shared import DEFAULT_WORKSPACE, AsJson, Folder, open_workspace, say

commands = typer.Typer(help="Manage accounts. Once there is one, everybody must log in.", no_args_is_help=True)
RoleName = Literal["annotator", "reviewer", "admin"]
Password = Annotated[
    str | None, typer.Option(envvar="REDMARK_PASSWORD", help="Asked for, or read from standard input, if not given.")
]


def _password(given: str | None) -> str:
    if given is not None:
        return given
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().rstrip("\r\n")


@commands.command()
def add(
    name: str,
    role: Annotated[
        RoleName | None, typer.Option(help="[default: admin for the first account, else annotator]")
    ] = None,
    password: Password = None,
    workspace: Folder = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Make an account."""
    from redmark.storage.accounts import Role
    from redmark.studio.workflows import people

    with open_workspace(workspace, create=True) as opened:
        chosen = people.add_account(opened, name, _password(password), Role(role) if role else None)
    say({"name": name, "role": chosen}, f"Added {name} as {chosen}.", as_json)


@commands.command("list")
def list_(workspace: Folder = DEFAULT_WORKSPACE, as_json: AsJson = False) -> None:
    """Show the accounts."""
    from redmark.storage import accounts

    with open_workspace(workspace) as opened:
        users = accounts.list_users(opened)
    text = "\n".join(f"{user.name}  {user.role}" for user in users) or "There are no accounts."
    say({"users": [user._asdict() for user in users]}, text, as_json)


@commands.command("password")
def set_password(
    name: str, password: Password = None, workspace: Folder = DEFAULT_WORKSPACE, as_json: AsJson = False
) -> None:
    """Set a new password, which signs the user out everywhere."""
    from redmark.storage import accounts

    with open_workspace(workspace) as opened:
        accounts.change_user(opened, name, password=_password(password))
    say({"name": name}, f"Changed the password of {name}.", as_json)


@commands.command("role")
def set_role(name: str, role: RoleName, workspace: Folder = DEFAULT_WORKSPACE, as_json: AsJson = False) -> None:
    """Change a user's role."""
    from redmark.storage import accounts

    with open_workspace(workspace) as opened:
        accounts.change_user(opened, name, role=accounts.Role(role))
    say({"name": name, "role": role}, f"{name} is now {role}.", as_json)


@commands.command()
def remove(
    name: str,
    yes: Annotated[bool, typer.Option("--yes", help="Even the only account, which switches login off.")] = False,
    workspace: Folder = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Delete an account. Its annotations stay."""
    from redmark.studio.workflows import people

    with open_workspace(workspace) as opened:
        people.remove_account(opened, name, may_end_logins=yes, how="give --yes to remove it anyway")
    say({"name": name}, f"Removed {name}.", as_json)
