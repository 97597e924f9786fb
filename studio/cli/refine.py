"""`redmark refine`."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from redmark.models.errors import RedmarkError
from redmark.studio.cli import shared

if TYPE_CHECKING:
    from redmark.models.refine.trace import Trace

commands = typer.Typer()


@commands.command()
def refine(
    context: typer.Context,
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
    referee: Annotated[
        str | None, typer.Option(metavar="SPEC", help="In bulk: a second verifier to grade the results.")
    ] = None,
    verifier: shared.VerifierSpec = None,
    generator: shared.GeneratorSpec = None,
    convention: shared.Convention = None,
    thinking: shared.Thinking = None,
    wording: shared.WordingFile = None,
    max_tokens: shared.MaxTokens = None,
    max_pixels: shared.MaxPixels = None,
    detector: shared.Detector = None,
    workspace: shared.Folder = shared.DEFAULT_WORKSPACE,
    as_json: shared.AsJson = False,
) -> None:
    """Verify, crop, regenerate and paste back, until an image passes."""
    from redmark.models.refine.trace import LoopSettings
    from redmark.storage.image_store import ImageStore
    from redmark.studio.runtime import rendering
    from redmark.studio.runtime.model_host import ModelHost
    from redmark.studio.workflows import bulk_refining, refining

    options = shared.verifier_options(context)
    host, settings = (
        ModelHost(verifier, generator, options),
        LoopSettings(rounds=rounds, candidates=candidates, seed=seed),
    )
    if image is None and prompt is None and not box:
        with shared.open_workspace(workspace) as opened, shared.watched() as progress:
            report = bulk_refining.refine_workspace(opened, host, out, settings, progress, run=run, referee=referee)
        shared.say(
            report,
            f"{rendering.render('refine_report.txt', report=report).strip()}\nThe report is {out / 'report.html'}.",
            as_json,
        )
        return
    if run or referee:
        raise RedmarkError("--run and --referee are for a workspace's items, so they go without an image or --prompt.")

    with tempfile.TemporaryDirectory(prefix="redmark-") as scratch, shared.watched() as progress:
        images = ImageStore(Path(scratch))
        trace = refining.trace_for_file(images, image, prompt or "", settings)
        if box:
            _stand_in(trace, box, action, fix)
        out.mkdir(parents=True, exist_ok=True)
        try:
            refining.drive(trace, images, host, progress, lambda: None)
        finally:  # the rounds so far outlive an interruption
            written = refining.write_files(trace, images, out) if trace.stage == "done" or len(trace.steps) > 1 else {}
    failures = [step.note for step in trace.steps if step.outcome == "failed"]
    if failures and len(failures) == len(trace.steps) - 1:
        raise RedmarkError(failures[0])
    if box and trace.ending == "cannot" and len(trace.steps) == 1:
        raise RedmarkError(trace.message)
    shared.say(
        written,
        f"{trace.message} The best image is {out / 'final.png'}, from round {trace.steps[trace.best].round}.",
        as_json,
    )


def _stand_in(trace: "Trace", boxes: list[str], action: str, fix: str | None) -> None:
    from redmark.models.errors import describe
    from redmark.models.verdict import Judgement, Region

    if trace.size is None:
        raise RedmarkError("--box needs an image.")
    fields = {"action": action, "fix": ("" if action == "delete" else trace.prompt) if fix is None else fix}
    try:
        regions = [
            Region.model_validate({"bbox": box.strip("[]() ").split(","), **fields}).inside(trace.size) for box in boxes
        ]
    except ValueError as error:
        raise RedmarkError(f"--box and --action are refused: {describe(error)}.") from error
    trace.correct(0, Judgement(answer=False, boxes=regions))
