"""The Team tab: agreement and quality, and the workspace's settings."""

import html
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import gradio as gr

from redmark.models.verdict import DEFAULT_LABELS, implied_action
from redmark.storage import runs
from redmark.storage.accounts import Role
from redmark.storage.annotating.team_report import team_report
from redmark.storage.settings import Settings
from redmark.studio.runtime.rendering import render
from redmark.studio.web.access import Visitor
from redmark.studio.web.state import Studio
from redmark.studio.web.tabs.accounts import accounts_column, listed_accounts
from redmark.studio.web.tabs.parts import notify, on, report_view

_NEWEST = ""  # the dropdown's value for no run in particular


class _SettingsForm(NamedTuple):
    """The form's components, or a value for each."""

    labels: Any
    guidelines: Any
    overlap: Any
    blind_share: Any
    gold_share: Any
    lease_minutes: Any
    shown_run: Any


def report(visitor: Visitor) -> str:
    return render("team.html", report=team_report(visitor.workspace))


def _as_form(settings: Settings) -> _SettingsForm:
    return _SettingsForm(
        labels="\n".join(f"{name}: {action}" for name, action in settings.labels.items()),
        guidelines=settings.guidelines,
        overlap=settings.overlap,
        blind_share=settings.blind_share,
        gold_share=settings.gold_share,
        lease_minutes=settings.lease_minutes,
        shown_run=settings.shown_run or _NEWEST,
    )


def _edits(loaded: str, values: Sequence[Any]) -> dict[str, Any]:
    """The fields that differ from what the form was loaded with, which `loaded` has as JSON."""
    before = json.loads(loaded or "{}")
    typed = _SettingsForm(*values)._asdict()
    return {name: typed[name] for name in before if (typed[name] or None) != (before[name] or None)}


def load(visitor: Visitor, loaded: str, *values: Any) -> list[Any]:
    """The admins' row, the settings and the accounts. An unsaved edit stays. A reviewer gets them hidden and empty."""
    if not visitor.role.includes(Role.ADMIN):
        untouched_form = [gr.skip() for _ in _SettingsForm._fields]
        return [gr.Row(visible=False), gr.skip(), *untouched_form, gr.skip()]
    edits = _edits(loaded, values)
    stored = _as_form(visitor.workspace.settings())
    basis = stored._asdict() | {name: json.loads(loaded)[name] for name in edits}
    form = stored._replace(**edits)
    choices = [("The newest prediction", _NEWEST), *((run.name, run.name) for run in runs.list_runs(visitor.workspace))]
    form = form._replace(shown_run=gr.Dropdown(choices=choices, value=form.shown_run))
    return [gr.Row(visible=True), json.dumps(basis), *form, listed_accounts(visitor)]


def save(visitor: Visitor, loaded: str, *values: Any) -> list[Any]:
    """Only what was edited is saved. Returns the form's new basis, and the form."""
    edits = _edits(loaded, values)
    stored = _as_form(visitor.workspace.settings())._asdict()
    contested = [name for name in edits if stored[name] not in (json.loads(loaded)[name], edits[name])]
    if contested:
        theirs = "; ".join(f'{name.replace("_", " ")} is now "{str(stored[name])[:500]}"' for name in contested)
        gr.Warning(html.escape(f"Not saved, since somebody was first: {theirs}. Save again to replace that."), 60)
        return [json.dumps(stored), *_SettingsForm(**stored | edits)]
    if "labels" in edits:
        lines = [line.partition(":") for line in edits["labels"].splitlines() if line.strip()]
        edits["labels"] = {
            name.strip(): action.strip().lower() or implied_action(name.strip(), DEFAULT_LABELS)
            for name, _, action in lines
        }
    if "shown_run" in edits:
        edits["shown_run"] = edits["shown_run"] or None
    saved = _as_form(visitor.workspace.configure(**edits))
    notify("Saved. Open desks pick it up with their next item.")
    return [json.dumps(saved._asdict()), *saved]


def _settings_column(loaded: Any) -> _SettingsForm:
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
    on(save_button.click, Role.ADMIN, save, [loaded, *form], [loaded, *form], show_progress="minimal")
    return form


def build(studio: Studio, tab: Any) -> None:
    view = report_view()
    loaded = gr.Textbox(visible="hidden")
    with gr.Row(visible=False) as for_admins:
        with gr.Column(scale=2):
            form = _settings_column(loaded)
        with gr.Column(visible=not studio.access.demo):
            users = accounts_column()
    on(tab.select, Role.REVIEWER, report, outputs=[view], show_progress="minimal")
    on(tab.select, Role.REVIEWER, load, [loaded, *form], [for_admins, loaded, *form, users])
