"""`redmark evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from redmark.studio.cli import shared

commands = typer.Typer()


@commands.command()
def evaluate(
    run: Annotated[str, typer.Option(metavar="NAME")],
    against: Annotated[
        str | None, typer.Option(metavar="NAME", help="Compare with this run on their common items.")
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="KEY", help="Group by label, box_size, annotator, source or a meta key.")
    ] = None,
    include_trained: Annotated[
        bool, typer.Option("--include-trained", help="Also score the images that the checkpoint was trained on.")
    ] = False,
    report: Annotated[
        Path | None,
        typer.Option("--report", "--html", metavar="FILE", help="Write one HTML file with plots and pictures."),
    ] = None,
    workspace: shared.Folder = shared.DEFAULT_WORKSPACE,
    as_json: shared.AsJson = False,
) -> None:
    """Score a run against the annotations."""
    from redmark.storage.scoring import evaluation
    from redmark.studio.runtime import rendering
    from redmark.studio.workflows import score_report

    with shared.open_workspace(workspace) as opened:
        result = evaluation.evaluate(opened, run, by=by, against=against, include_trained=include_trained)
        if report:
            report.parent.mkdir(parents=True, exist_ok=True)
            report.write_text(score_report.document(opened, result), encoding="utf-8")
    shared.say(result, "" if as_json else rendering.render("scores.txt", result=result).strip(), as_json)
