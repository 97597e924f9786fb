"""`redmark verify`."""

from typing import Annotated

import typer

from redmark.models.errors import RedmarkError
from redmark.studio.cli import shared

commands = typer.Typer()


@commands.command()
def verify(
    context: typer.Context,
    run: Annotated[str, typer.Option(metavar="NAME", help="A new run, or one to carry on.")],
    verifier: shared.VerifierSpec = None,
    search: Annotated[str, typer.Option(help="Only items that match: words, key=value or #tag.")] = "",
    convention: shared.Convention = None,
    thinking: shared.Thinking = None,
    wording: shared.WordingFile = None,
    verdict_first: Annotated[
        bool, typer.Option("--verdict-first", help="Stop a local model's reply as soon as it passes the image.")
    ] = False,
    max_tokens: shared.MaxTokens = None,
    max_pixels: shared.MaxPixels = None,
    detector: shared.Detector = None,
    batch_size: Annotated[int | None, typer.Option(min=1, help="Items at once for a local VLM.  [default: 32]")] = None,
    concurrency: Annotated[int, typer.Option(min=1, max=512, help="Requests at once for a server.")] = 16,
    timeout: Annotated[float, typer.Option(min=0.01, help="Seconds to wait for a server.")] = 120,
    workspace: shared.Folder = shared.DEFAULT_WORKSPACE,
    as_json: shared.AsJson = False,
) -> None:
    """Predict every item that a run lacks. Several of these can share one run."""
    from redmark.storage.runs import first_failure
    from redmark.storage.search import matching
    from redmark.studio.runtime.model_host import ModelHost
    from redmark.studio.workflows.verifying import describe_run, run_verifier

    options = shared.verifier_options(context)
    with shared.open_workspace(workspace) as opened, shared.watched() as progress:
        result = run_verifier(opened, ModelHost(), run, verifier, options, progress, where=[matching(search)])
        cause = first_failure(opened, run) if result["error"] else ""
    if result["error"] == result["predicted"] > 0:
        raise RedmarkError(f"Every item met an error: {cause}")
    shared.say(
        result,
        describe_run(result) + (f" The first: {cause} The same command tries those again." if cause else ""),
        as_json,
    )
