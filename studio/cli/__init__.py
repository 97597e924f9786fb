"""The `redmark` command. Each command imports what it needs, so that --help and status start at once."""

import atexit
import gc
import json
import os
import sys
import warnings
from collections.abc import Sequence

import typer

from redmark.models.errors import RedmarkError, Stopped, describe
from redmark.studio.cli import data, evaluate, library, refine, rover, serve, train, upkeep, users, verify

app = typer.Typer(
    help="Find, mark and repair errors in generated images.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in (serve, data, library, upkeep, verify, evaluate, refine, train):
    app.add_typer(module.commands)
app.add_typer(rover.commands, name="rover")
app.add_typer(users.commands, name="user")


_QUIET_LIBRARIES = {
    "GRADIO_ANALYTICS_ENABLED": "False",
    "GRADIO_ANALYTICS_CACHE_FREQUENCY": "1000000000",  # or each event has pandas sum up all earlier ones
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_VERBOSITY": "error",
    "PYDANTIC_DISABLE_PLUGINS": "__all__",  # or it reads every installed package's metadata
    "TRANSFORMERS_VERBOSITY": "error",
    "DIFFUSERS_VERBOSITY": "error",
    "USE_HUB_KERNELS": "NO",  # on a GPU, transformers would fetch code at each load, and fail if it could not
}


def _tune_process() -> None:
    """The process is ours. The Python API, which runs in somebody else's, does none of this."""
    for name, value in _QUIET_LIBRARIES.items():
        os.environ.setdefault(name, value)
    os.environ.setdefault("PILLOW_BLOCK_SIZE", "64m")  # glibc keeps smaller blocks for each thread that freed them
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    warnings.filterwarnings("ignore", message=".*decompression bomb")  # our own, lower limit refuses these
    gc.set_threshold(50_000, 20, 20)  # a page of records is many small objects, and few of them cycles
    atexit.register(gc.freeze)  # spares the last sweep over every library, a tenth of a short command's time


def _explain(error: Exception) -> str:
    if isinstance(error, Stopped):
        return "Stopped. What was finished is kept."
    if isinstance(error, RedmarkError | OSError | ValueError):
        return describe(error)
    return f"{type(error).__name__}: {describe(error)} (REDMARK_DEBUG=1 shows where)."


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    _tune_process()
    try:
        app(arguments, prog_name="redmark")
    except Exception as error:
        if os.environ.get("REDMARK_DEBUG"):
            raise
        message = _explain(error)
        print(message, file=sys.stderr)
        if "--json" in arguments:
            print(json.dumps({"error": message}))
        sys.exit(1)
