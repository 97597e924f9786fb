"""`redmark refine`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from redmark.models.errors import RedmarkError
from redmark.studio.cli import shared, verifier_options

commands = typer.Typer()


@commands.command()
@verifier_options.takes(*verifier_options.ALL)
def refine(
    options: verifier_options.Chosen,
    out: Annotated[Path, typer.Option(metavar="DIR")],
    image: Annotated[Path | None, typer.Argument(help="Without it, the prompt is drawn first.")] = None,
    prompt: Annotated[str | None, typer.Option(help="Without it, the workspace's failing items are refined.")] = None,
    rounds: Annotated[int, typer.Option(min=0, max=50)] = 10,
    candidates: Annotated[int, typer.Option(min=1, max=8, help="Tries a round, of which the verifier picks one.")] = 1,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1)] = 0,
    box: Annotated[
        list[str] | None, typer.Option(metavar="X1,Y1,X2,Y2", help="Stands in for the first verdict.")
    ] = None,
    action: Annotated[str, typer.Option(metavar="A", help="For --box: add, delete or modify.")] = "modify",
    fix: Annotated[str | None, typer.Option(help="For --box: what should be there.  [default: the prompt]")] = None,
    run: Annotated[str | None, typer.Option(metavar="NAME", help="In bulk: the items that this run fails.")] = None,
    search: shared.Search = "",
    referee: Annotated[
        str | None, typer.Option(metavar="SPEC", help="In bulk: a second verifier to grade the results.")
    ] = None,
    verifier: shared.VerifierSpec = None,
    generator: shared.GeneratorSpec = None,
    workspace: shared.Folder = shared.DEFAULT_WORKSPACE,
    as_json: shared.AsJson = False,
) -> None:
    """Verify, crop, regenerate and paste back, until an image passes."""
    from redmark.models.refine.trace import LoopSettings
    from redmark.storage.image_store import ImageStore
    from redmark.storage.scratch import Scratch
    from redmark.studio.runtime.model_host import ModelHost
    from redmark.studio.runtime.rendering import render
    from redmark.studio.workflows import bulk_refining, refining, workspaces
    from redmark.studio.workflows.choice import ModelChoice
    from redmark.studio.workflows.loop_files import write_files

    host = ModelHost(verifier, generator, options)
    settings = LoopSettings(rounds=rounds, candidates=candidates, seed=seed)
    if image is None and prompt is None and not box:
        with shared.open_workspace(workspace) as opened, shared.watched() as progress:
            report = bulk_refining.refine_workspace(
                opened, host, out, settings, progress, run=run, search=search, referee=referee
            )
        table = render("refine_report.txt", report=report).strip()
        shared.say(report, f"{table}\nThe report is {out / 'report.html'}.", as_json)
        if report.failure:
            print(report.failure, file=sys.stderr)
            raise typer.Exit(1)
        return
    if run or search or referee:
        raise RedmarkError(
            "--run, --search and --referee are for a workspace's items, so they go without an image or --prompt."
        )

    with Scratch() as scratch, shared.watched() as progress:
        images = ImageStore(scratch)
        trace = refining.trace_for_image(images.add_path(image) if image else None, prompt or "", settings)
        if box:
            if fix is None:
                fix = "" if action == "delete" else trace.prompt
            corners = [text.strip("[]() ").split(",") for text in box]
            refining.start_from_boxes(trace, [{"bbox": bbox, "action": action, "fix": fix} for bbox in corners])
        out.mkdir(parents=True, exist_ok=True)
        try:
            refining.drive(trace, images, ModelChoice(host, workspaces.labels_in(workspace)), progress)
        except BaseException:
            if len(trace.steps) > 1:  # the rounds so far outlive an interruption
                write_files(trace, images, out)
            elif (out / "trace.json").exists():
                print(f"Nothing was written: the files in {out} are from an earlier run.", file=sys.stderr)
            raise
        written = write_files(trace, images, out)
    refining.require_attempt(trace)
    best = f"The best image is {out / 'final.png'}, from round {trace.steps[trace.best].round}."
    shared.say(written, f"{trace.message} {best}", as_json)
    raise typer.Exit(1 if trace.failure else 0)
