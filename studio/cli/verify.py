"""`redmark verify`."""

from typing import Annotated

import typer

from redmark.studio.cli import shared, verifier_options

commands = typer.Typer()


@commands.command()
@verifier_options.takes(*verifier_options.ALL)
def verify(
    options: verifier_options.Chosen,
    run: Annotated[str, typer.Option(metavar="NAME", help="A new run, or one to carry on.")],
    verifier: shared.VerifierSpec = None,
    search: shared.Search = "",
    workspace: shared.Folder = shared.DEFAULT_WORKSPACE,
    as_json: shared.AsJson = False,
) -> None:
    """Predict every item that a run lacks. Several of these can share one run."""
    from redmark.storage.runs import first_failure
    from redmark.storage.selection import Matching
    from redmark.studio.runtime.model_host import ModelHost
    from redmark.studio.workflows.choice import ModelChoice
    from redmark.studio.workflows.predicting import run_verifier

    with shared.open_workspace(workspace) as opened, shared.watched() as progress:
        models = ModelChoice.of(opened, ModelHost(), verifier, options)
        result = run_verifier(opened, models, run, progress, Matching(search))
        text = result.summary()
        if result.error:
            text += f" The first: {first_failure(opened, run)} The same command tries those again."
    shared.say(result, text, as_json)
