"""The Team tab's accounts. Each button does one thing, with only its own fields."""

from typing import Any

import gradio as gr

from redmark.models.errors import RedmarkError
from redmark.storage import accounts
from redmark.storage.accounts import Role
from redmark.studio.web.access import Visitor
from redmark.studio.web.tabs.parts import notify, on, report_view, table
from redmark.studio.workflows import people

_NO_ACCOUNTS = (
    "There are no accounts, so only this machine can open the studio. Once you add one, everybody must log in. "
    "The first is an admin, and takes over the work that was done so far."
)
_MAY_END_LOGINS = "Even the only account, which switches login off"


def listed_accounts(visitor: Visitor) -> str:
    rows = [user._asdict() for user in accounts.list_users(visitor.workspace)]
    return table(rows, notes=[] if rows else [_NO_ACCOUNTS])


def add_account(visitor: Visitor, name: str, password: str, role: str | None) -> tuple[str, str, None]:
    """Returns the accounts, and an empty password and role for the next one."""
    given = people.add_account(visitor.workspace, name.strip(), password, Role(role) if role else None)
    notify(f"Added {name.strip()} as {given}.")
    return listed_accounts(visitor), "", None


def set_password(visitor: Visitor, name: str, password: str) -> str:
    accounts.change_user(visitor.workspace, name.strip(), password=password)
    notify(f"Changed the password of {name.strip()}.")
    return ""


def set_role(visitor: Visitor, name: str, role: str | None) -> str:
    if not role:
        raise RedmarkError("Choose the role first.")
    accounts.change_user(visitor.workspace, name.strip(), role=Role(role))
    return listed_accounts(visitor)


def remove_account(visitor: Visitor, name: str, may_end_logins: bool) -> tuple[str, bool]:
    how = f'tick "{_MAY_END_LOGINS}" to remove it anyway'
    people.remove_account(visitor.workspace, name.strip(), may_end_logins=may_end_logins, how=how)
    return listed_accounts(visitor), False


def accounts_column() -> Any:
    """Returns the view that lists the accounts."""
    gr.Markdown("### Accounts")
    users = report_view()
    name = gr.Textbox(label="Name")
    password = gr.Textbox(label="Password", type="password")
    role = gr.Radio([role.value for role in Role], label="Role", info="A new account is an annotator by default.")
    with gr.Row():
        add_button = gr.Button("Add", variant="primary", min_width=80)
        password_button = gr.Button("Set password", min_width=120)
        role_button = gr.Button("Set role", min_width=100)
    with gr.Row(equal_height=True):
        remove_button = gr.Button("Remove", min_width=100)
        may_end_logins = gr.Checkbox(label=_MAY_END_LOGINS, container=False, scale=2)

    on(add_button.click, Role.ADMIN, add_account, [name, password, role], [users, password, role], in_demo=False)
    on(password_button.click, Role.ADMIN, set_password, [name, password], [password], in_demo=False)
    on(role_button.click, Role.ADMIN, set_role, [name, role], [users], in_demo=False)
    on(remove_button.click, Role.ADMIN, remove_account, [name, may_end_logins], [users, may_end_logins], in_demo=False)
    return users
