"""What the tabs are built from: hosted widgets, and event handlers that check their caller's role."""

import html
import inspect
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import gradio as gr
from pydantic import ValidationError

from redmark.models.errors import RedmarkError, describe
from redmark.storage.accounts import Role
from redmark.studio.runtime.rendering import render
from redmark.studio.web.access import Forbidden, Visitor
from redmark.studio.web.file_owners import FileOwners


class Widget(gr.HTML):  # type: ignore[misc]
    """Hosts one of the ES modules in assets/js. It talks to our own routes, so Gradio never redraws it."""

    def __init__(self, module: str, options: dict[str, Any] | None = None) -> None:
        address = f"new URL('redmark/assets/js/{module}.js', location.href).href"
        mount = (
            f"import({address}).then(module => module.mount(element.querySelector('.rm'), "
            f"{json.dumps(options or {})}, () => trigger('change')))"
        )
        super().__init__(html_template='<div class="rm"></div>', js_on_load=mount, apply_default_css=False)


def on(
    trigger: Any,
    role: Role,
    handle: Callable[..., Any],
    inputs: Sequence[Any] = (),
    outputs: Sequence[Any] = (),
    *,
    in_demo: bool = True,
    names: Sequence[str] = (),
    **options: Any,
) -> Any:
    """The only way that a tab listens to an event. `handle` gets the visitor, then the inputs' values.

    `names` are the arguments' names in the HTTP API.
    """

    def guarded(request: gr.Request, *values: Any) -> Any:
        visitor: Visitor = request.request.scope["visitor"]
        owners: FileOwners = request.request.scope["file_owners"]
        try:
            visitor.require(role, in_demo=in_demo)
            if visitor.demo and not all(owners.owns(visitor.key, path) for path in _files_among(inputs, values)):
                raise Forbidden("That file is not yours, or has expired: upload it again.")
            result = handle(visitor, *_with_empty_texts(inputs, values))
            _give_files(owners, visitor, outputs, [result] if len(outputs) == 1 else result or [])
            return result
        except (RedmarkError, ValidationError, OSError) as error:
            raise gr.Error(html.escape(describe(error)), print_exception=False) from error

    vars(guarded)["role"] = role  # so that a test can check that every event has one
    if names:
        vars(guarded)["__signature__"] = _signature(names)
    defaults = {
        "api_visibility": "private",
        "api_name": handle.__name__.strip("<>"),
        "show_progress": "hidden",
        "concurrency_limit": 8,
    }
    return trigger(guarded, list(inputs), list(outputs), **defaults | options)


def _files_among(components: Sequence[Any], values: Sequence[Any]) -> Iterator[str]:
    for component, value in zip(components, values, strict=True):
        if isinstance(component, gr.File) and value:
            yield from value if isinstance(value, list) else [value]


def _give_files(owners: FileOwners, visitor: Visitor, outputs: Sequence[Any], values: Sequence[Any]) -> None:
    """Gradio copies a returned file into its cache, and links to the copy."""
    for component, value in zip(outputs, values, strict=False):
        if isinstance(component, gr.File) and isinstance(value, str):
            owners.give(visitor.key, [component.move_resource_to_block_cache(value)])


def _with_empty_texts(inputs: Sequence[Any], values: Sequence[Any]) -> list[Any]:
    """Gradio gives None for a text box that was never touched. Handlers get an empty string."""
    return [
        "" if isinstance(component, gr.Textbox) and not value else value
        for component, value in zip(inputs, values, strict=True)
    ]


def _signature(names: Sequence[str]) -> inspect.Signature:
    """Gradio reads the names of an event's arguments from its function's signature."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    request = inspect.Parameter("request", kind, annotation=gr.Request)
    return inspect.Signature([request, *(inspect.Parameter(name, kind) for name in names)])


def then_watch(event: Any, job: str) -> None:
    """Tell a job's widget that it has started."""
    event.success(None, js=f"() => {{ dispatchEvent(new CustomEvent('redmark:job', {{detail: {json.dumps(job)}}})) }}")


def notify(text: str) -> None:
    gr.Info(html.escape(text), duration=4)


def table(
    rows: Sequence[Mapping[str, object]] = (),
    caption: str = "",
    notes: Sequence[str] = (),
    problems: Sequence[str] = (),
) -> str:
    return render("table.html", rows=rows, caption=caption, notes=notes, problems=problems)


def report_view() -> Any:
    return gr.HTML(apply_default_css=False, js_on_load=None)
