"""The options and the output that commands have in common."""

import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from redmark.models.progress import Progress

if TYPE_CHECKING:
    from redmark.models.verifiers.base import VerifierOptions
    from redmark.storage.workspace import Workspace

DEFAULT_WORKSPACE = Path("workspace")
_SPEC = "a Hub id, a folder, openai:MODEL or"

Folder = Annotated[
    Path, typer.Option("--workspace", "-w", envvar="REDMARK_WORKSPACE", metavar="DIR", help="The workspace folder.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
VerifierSpec = Annotated[
    str | None, typer.Option(metavar="SPEC", envvar="REDMARK_VERIFIER", help=f"The verifier: {_SPEC} checklist.")
]
GeneratorSpec = Annotated[
    str | None, typer.Option(metavar="SPEC", envvar="REDMARK_GENERATOR", help=f"The generator: {_SPEC} retouch.")
]
Convention = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="How the model writes boxes: xyxy-1000, yxyx-1000, resized-pixels or pixels."),
]
Thinking = Annotated[
    bool | None,
    typer.Option("--thinking/--no-thinking", help="Ask for reasoning before the answer.", show_default=False),
]
WordingFile = Annotated[
    Path | None, typer.Option("--wording", metavar="FILE", help="A TOML file that changes the request's wording.")
]
MaxPixels = Annotated[
    int | None, typer.Option(min=3136, help="Shrink larger images to this many pixels for a VLM.  [default: 1048576]")
]
MaxTokens = Annotated[int | None, typer.Option(min=1, help="The longest reply.  [default: 512, or 2048 with thinking]")]
Detector = Annotated[str | None, typer.Option(metavar="SPEC", help="The checklist's detector: a Hub id or a folder.")]


def open_workspace(folder: Path) -> "Workspace":
    from redmark.storage.workspace import Workspace

    return Workspace(folder.expanduser(), os.environ.get("REDMARK_DATABASE_URL"))


def verifier_options(context: typer.Context) -> "VerifierOptions":
    """Whichever of them the command declares."""
    from redmark.models.verifiers.base import VerifierOptions
    from redmark.models.verifiers.wording import Wording

    given = {name: value for name in VerifierOptions.model_fields if (value := context.params.get(name)) is not None}
    if "wording" in given:
        given["wording"] = Wording.parse(Path(given["wording"]).read_text(encoding="utf-8-sig"))
    return VerifierOptions(**given)


def say(result: dict[str, Any], text: str, as_json: bool) -> None:
    print(json.dumps(result, allow_nan=False) if as_json else text)


@contextmanager
def watched() -> Iterator[Progress]:
    """Shows a job's progress on standard error: one live line on a terminal, and a line now and then in a log."""
    progress, finished = Progress(), threading.Event()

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
            if last != (last := str(progress)):
                print(last, file=sys.stderr, flush=True)

    watcher = threading.Thread(target=show if sys.stderr.isatty() else log, daemon=True)
    watcher.start()
    try:
        yield progress
    finally:
        finished.set()
        watcher.join()
