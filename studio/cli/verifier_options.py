"""The verifier's options as command-line options, written once for every command that takes any."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

import typer

if TYPE_CHECKING:
    from redmark.models.verifiers.options import VerifierOptions

    Chosen: TypeAlias = VerifierOptions
else:
    Chosen = object  # the class loads pydantic, which --help should not wait for

Command = Callable[..., None]

# By their names in VerifierOptions. Each is None unless it is given.
_OPTIONS = {
    "method": Annotated[
        Literal["m1", "claims"] | None,
        typer.Option(help="One request for the whole prompt, or a check for each claim.  [default for a VLM: m1]"),
    ],
    "write_claims": Annotated[
        bool | None, typer.Option("--write-claims", help="For claims: the VLM reads the prompt, in any language.")
    ],
    "convention": Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="How the model writes boxes: xyxy-1000, yxyx-1000, resized-pixels or pixels."
        ),
    ],
    "thinking": Annotated[
        bool | None,
        typer.Option("--thinking/--no-thinking", help="Ask for reasoning before the answer.", show_default=False),
    ],
    "wording": Annotated[
        Path | None, typer.Option(metavar="FILE", help="A TOML file that changes the request's wording.")
    ],
    "max_pixels": Annotated[
        int | None,
        typer.Option(min=3136, help="Shrink larger images to this many pixels for a VLM.  [default: 1048576]"),
    ],
    "max_tokens": Annotated[
        int | None, typer.Option(min=1, help="The longest reply.  [default: 512, or 2048 with thinking]")
    ],
    "verdict_first": Annotated[
        bool | None, typer.Option("--verdict-first", help="Stop a local model's reply as soon as it passes the image.")
    ],
    "detector": Annotated[
        str | None, typer.Option(metavar="SPEC", help="The checklist's detector: a Hub id or a folder.")
    ],
    "batch_size": Annotated[int | None, typer.Option(min=1, help="Items at once for a local VLM.  [default: 32]")],
    "concurrency": Annotated[
        int | None, typer.Option(min=1, max=512, help="Requests at once for a server.  [default: 16]")
    ],
    "timeout": Annotated[float | None, typer.Option(min=0.01, help="Seconds to wait for a server.  [default: 120]")],
}
ALL = tuple(_OPTIONS)
DIALECT = ("convention", "thinking", "wording", "max_pixels")  # all that training data depends on


def takes(*names: str) -> Callable[[Command], Command]:
    """Gives a command these options. It receives them together, as its argument `options`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            from redmark.models.verifiers.options import VerifierOptions

            values = {name: arguments.pop(name) for name in names}
            given = {name: value for name, value in values.items() if value is not None}
            command(**arguments, options=VerifierOptions(**given))

        own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "options"]
        keyword = inspect.Parameter.KEYWORD_ONLY
        added = [inspect.Parameter(name, keyword, default=None, annotation=_OPTIONS[name]) for name in names]
        vars(run)["__signature__"] = inspect.Signature([*own, *added])
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
        return run

    return decorate
