"""The Team tab: agreement and quality, the workspace's settings, and accounts."""

from typing import Any, NamedTuple

import gradio as gr

from redmark.models.errors import RedmarkError
from redmark.models.verdict import DEFAULT_LABELS, implied_action
from redmark.storage import accounts, runs
from redmark.storage.accounts import Role
from redmark.storage.annotating.team_report import team_report
from redmark.studio.runtime.rendering import render
from redmark.studio.web.access import Visitor
from redmark.studio.web.state import Studio
from redmark.studio.web.tabs.parts import notify, on, report_view, table

_NEWEST = ""  # the dropdown's value for no run in particular
_NO_ACCOUNTS = (
    "There are no accounts, so only this machine can open the studio. Once you add one, everybody must log in."
)


class _SettingsForm(NamedTuple):
    """The form's components, or a value for each, in the order that `save` takes them."""

    labels: Any
    guidelines: Any
    overlap: Any
    blind_share: Any
    gold_share: Any
    lease_minutes: Any
    shown_run: Any


def report(visitor: Visitor) -> str:
    return render("team.html", report=team_report(visitor.workspace))


def _users(visitor: Visitor) -> str:
    rows = [user._asdict() for user in accounts.list_users(visitor.workspace)]
    return table(rows, notes=[] if rows else [_NO_ACCOUNTS])


def load(visitor: Visitor) -> list[Any]:
    """The admins' row, the settings and the accounts. A reviewer gets them hidden and empty."""
    if not visitor.role.includes(Role.ADMIN):
        untouched_form = [gr.skip() for _ in _SettingsForm._fields]
        return [gr.Row(visible=False), *untouched_form, gr.skip()]
    settings = visitor.workspace.settings()
    choices = [
        ("The newest prediction", _NEWEST),
        *((run.name, run.name) for run in runs.list_runs(visitor.workspace)),
    ]
    form = _SettingsForm(
        labels="\n".join(f"{name}: {action}" for name, action in settings.labels.items()),
        guidelines=settings.guidelines,
        overlap=settings.overlap,
        blind_share=settings.blind_share,
        gold_share=settings.gold_share,
        lease_minutes=settings.lease_minutes,
        shown_run=gr.Dropdown(choices=choices, value=settings.shown_run or _NEWEST),
    )
    return [gr.Row(visible=True), *form, _users(visitor)]


def save(
    visitor: Visitor,
    labels: str,
    guidelines: str,
    overlap: int,
    blind: float,
    gold: float,
    minutes: float,
    shown_run: str,
) -> Any:
    lines = [line.partition(":") for line in labels.splitlines() if line.strip()]
    actions = {
        name.strip(): action.strip().lower() or implied_action(name.strip(), DEFAULT_LABELS)
        for name, _, action in lines
    }
    visitor.workspace.configure(
        labels=actions,
        guidelines=guidelines,
        overlap=overlap,
        blind_share=blind,
        gold_share=gold,
        lease_minutes=minutes,
        shown_run=shown_run or None,
    )
    notify("Saved. Open desks pick it up with their next item.")
    return gr.skip()


def set_account(visitor: Visitor, name: str, password: str, role: str) -> tuple[str, str]:
    """Returns the accounts, and an empty text for the password box."""
    name = name.strip()
    existing = {user.name for user in accounts.list_users(visitor.workspace)}
    if not existing and role != Role.ADMIN:
        raise RedmarkError("The first account must be an admin, or nobody could come back here.")
    if name in existing:
        accounts.change_user(visitor.workspace, name, password=password or None, role=Role(role))
    else:
        accounts.add_user(visitor.workspace, name, password, Role(role))
    return _users(visitor), ""


def remove_account(visitor: Visitor, name: str) -> str:
    accounts.remove_user(visitor.workspace, name.strip())
    return _users(visitor)


def _settings_column(view: Any) -> _SettingsForm:
    gr.Markdown("### Settings")
    with gr.Row():
        labels = gr.Textbox(
            label="Labels",
            info="One a line, with its usual action: add, delete or modify. The first ten get the digit keys.",
            lines=10,
            min_width=240,
        )
        guidelines = gr.Textbox(
            label="Guidelines",
            info="Annotators open these with G. Say what counts as an error, and how to box it.",
            lines=10,
            min_width=240,
        )
    with gr.Row():
        overlap = gr.Number(label="Annotators an item", precision=0, min_width=120)
        blind = gr.Number(label="Blind share, 0 to 1", step=0.05, min_width=120)
        gold = gr.Number(label="Gold share, 0 to 1", step=0.05, min_width=120)
        minutes = gr.Number(label="Lease, in minutes", min_width=120)
    shown_run = gr.Dropdown(label="The desk starts from", choices=[], allow_custom_value=True)
    save_button = gr.Button("Save settings", variant="primary")

    form = _SettingsForm(labels, guidelines, overlap, blind, gold, minutes, shown_run)
    on(save_button.click, Role.ADMIN, save, form, [view], show_progress="minimal")
    return form


def _accounts_column() -> Any:
    """Returns the view that lists the accounts."""
    gr.Markdown("### Accounts")
    users = report_view()
    name = gr.Textbox(label="Name")
    password = gr.Textbox(label="Password", type="password", info="Leave it empty to change only a role.")
    role = gr.Radio([role.value for role in Role], value=Role.ANNOTATOR.value, label="Role")
    with gr.Row():
        set_button = gr.Button("Add or change", variant="primary", min_width=120)
        remove_button = gr.Button("Remove", min_width=120)

    on(set_button.click, Role.ADMIN, set_account, [name, password, role], [users, password], in_demo=False)
    on(remove_button.click, Role.ADMIN, remove_account, [name], [users], in_demo=False)
    return users


def build(studio: Studio, tab: Any) -> None:
    view = report_view()
    with gr.Row(visible=False) as for_admins:
        with gr.Column(scale=2):
            form = _settings_column(view)
        with gr.Column(visible=not studio.access.demo):
            users = _accounts_column()
    on(tab.select, Role.REVIEWER, report, outputs=[view], show_progress="minimal")
    on(tab.select, Role.REVIEWER, load, outputs=[for_admins, *form, users])
