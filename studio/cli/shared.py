"""The options and the output that commands have in common."""

import json
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from redmark.models.errors import RedmarkError
from redmark.models.progress import Progress

if TYPE_CHECKING:
    from redmark.storage.workspace import Workspace

DEFAULT_WORKSPACE = Path("workspace")
_SPEC = "a Hub id, a folder, openai:MODEL or"

Folder = Annotated[
    Path, typer.Option("--workspace", "-w", envvar="REDMARK_WORKSPACE", metavar="DIR", help="The workspace folder.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Search = Annotated[str, typer.Option(help="Only items that match: words, key=value, key<3, #tag, id:ID or state:open.")]
VerifierSpec = Annotated[
    str | None, typer.Option(metavar="SPEC", envvar="REDMARK_VERIFIER", help=f"The verifier: {_SPEC} checklist.")
]
GeneratorSpec = Annotated[
    str | None, typer.Option(metavar="SPEC", envvar="REDMARK_GENERATOR", help=f"The generator: {_SPEC} retouch.")
]


def open_workspace(folder: Path, *, create: bool = False) -> "Workspace":
    """Only commands that can be the first in a workspace `create` it, so a mistyped name is never an empty one."""
    from redmark.storage.workspace import NoWorkspace
    from redmark.studio.workflows import workspaces

    try:
        return workspaces.open_workspace(folder, create=create)
    except NoWorkspace as error:
        raise RedmarkError(f"{error}: check -w, or start one with redmark import.") from None


def say(result: object, text: str, as_json: bool) -> None:
    """`result` is anything that pydantic can write as JSON."""
    from pydantic_core import to_jsonable_python

    print(json.dumps(to_jsonable_python(result), allow_nan=False) if as_json else text)


@contextmanager
def watched() -> Iterator[Progress]:
    """Shows a job's progress on standard error: one live line on a terminal, and a line now and then in a log."""
    progress = Progress()
    finished = threading.Event()

    def show() -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        with Live(
            console=Console(stderr=True),
            transient=True,
            get_renderable=lambda: Text(str(progress)),
            redirect_stdout=False,
        ):
            finished.wait()

    def log() -> None:
        last = ""
        while not finished.wait(5):
            line = str(progress)
            if line != last:
                print(line, file=sys.stderr, flush=True)
            last = line

    watcher = threading.Thread(target=show if sys.stderr.isatty() else log, daemon=True)
    watcher.start()
    try:
        yield progress
    finally:
        finished.set()
        watcher.join()
