"""`redmark rover`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from redmark.models.errors import RedmarkError
from redmark.studio.cli import shared, verifier_options
from redmark.studio.cli.shared import DEFAULT_WORKSPACE, AsJson, Folder, open_workspace, say, watched

commands = typer.Typer(help="The ROVER benchmark: import, run, judge and report.", no_args_is_help=True)
Run = Annotated[str, typer.Option(metavar="NAME")]


@commands.command("import")
def import_(
    path: Annotated[
        str, typer.Argument(help="Tasks as a Hub id or parquet; a folder of gen_{id}.png and .txt; or `examples`.")
    ],
    run: Annotated[str | None, typer.Option(metavar="NAME", help="For outputs.  [default: the folder's name]")] = None,
    workspace: Folder = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Add tasks, or a model's outputs."""
    from redmark.studio.workflows import importing
    from redmark.studio.workflows.rover import running

    with open_workspace(workspace, create=True) as opened, watched() as progress:
        if path == "examples" and not Path(path).exists():
            summary = running.import_examples(opened, progress)
            return say({"summary": summary}, summary, as_json)
        report, summary = running.import_path(opened, importing.local_path(path, progress), run, progress)
    for problem in report.problems:
        print(problem, file=sys.stderr)
    say(report, summary, as_json)
    raise typer.Exit(1 if report.refused else 0)


@commands.command("run")
@verifier_options.takes(*verifier_options.ALL)
def run_(
    options: verifier_options.Chosen,
    run: Run,
    mode: Annotated[
        Literal["direct", "reason", "repair", "text", "visual"],
        typer.Option(help="IG: direct, reason or repair. TG: text or visual."),
    ] = "direct",
    model: Annotated[str | None, typer.Option(metavar="SPEC", help="The VLM that reasons and answers.")] = None,
    generator: shared.GeneratorSpec = None,
    verifier: shared.VerifierSpec = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1)] = 0,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first tasks.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write gen_{id}.png and .txt here.")] = None,
    workspace: Folder = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Produce an output for every task that the run lacks."""
    from redmark.studio.runtime.model_host import ModelHost
    from redmark.studio.workflows.rover import running

    host = ModelHost(verifier, generator, options)
    with open_workspace(workspace) as opened, watched() as progress:
        result = running.produce(opened, host, run, mode, model, progress, seed=seed, limit=limit)
        if out:
            running.write_outputs(opened, run, out)
    say(result, result.summary, as_json)
    raise typer.Exit(1 if result.failed else 0)


@commands.command()
@verifier_options.takes("max_pixels", "concurrency", "timeout")
def judge(
    options: verifier_options.Chosen,
    run: Run,
    judge: Annotated[str | None, typer.Option(metavar="SPEC", help="A Hub id, a folder or openai:MODEL.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write rover_metrics.jsonl here.")] = None,
    workspace: Folder = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Grade a run's outputs with a VLM. The same command resumes, and retries what is missing."""
    from redmark.storage.rover import files, store
    from redmark.studio.runtime.model_host import ModelHost
    from redmark.studio.workflows.rover.judging import judge_run

    host = ModelHost(options=options)
    with open_workspace(workspace) as opened, watched() as progress:
        result = judge_run(opened, host, run, judge, progress)
        if out:
            files.write_metrics(store.read_cases(opened, run, result.judge), out)
    say(result, result.summary, as_json)


@commands.command()
def report(
    file: Annotated[Path | None, typer.Argument(help="A rover_metrics.jsonl.")] = None,
    run: Annotated[str | None, typer.Option(metavar="NAME", help="A run in the workspace, in place of a file.")] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="FILE_OR_NAME", help="The baseline for paired gains: direct for IG, text for TG."),
    ] = None,
    judge: Annotated[
        str | None, typer.Option(metavar="SPEC", help="Whose grades.  [default: the latest judge]")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the run's rover_metrics.jsonl here.")] = None,
    workspace: Folder = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Print the tables by domain and type."""
    from redmark.models.rover.summary import summarise
    from redmark.storage.rover import files, store
    from redmark.studio.runtime.rendering import render
    from redmark.studio.workflows.rover import reviewing

    def cases_of(name: str) -> list[store.Case]:
        with open_workspace(workspace) as opened:
            return store.read_cases(opened, name, judge)

    if bool(file) == bool(run) or (out and not run):
        raise RedmarkError("Give either a rover_metrics.jsonl or --run, which --out needs.")
    baseline = None
    if against:
        is_file = Path(against).is_file() or against.endswith(".jsonl")
        baseline = files.read_metrics(Path(against)) if is_file else [case.scored for case in cases_of(against)]
    if file:
        result = summarise(files.read_metrics(file), baseline)
    else:
        cases = cases_of(run or "")
        result = reviewing.report(cases, baseline)
        if out:
            files.write_metrics(cases, out)
    say(result, render("rover.txt", report=result).strip(), as_json)


@commands.command()
def send(
    run: Run,
    at_most: Annotated[int, typer.Option(min=1, max=5, help="Send outputs whose picture scored this or less.")] = 2,
    workspace: Folder = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Send low-scoring outputs to Annotate, where their errors get boxes."""
    from redmark.storage.rover import store
    from redmark.studio.workflows.rover import reviewing

    with open_workspace(workspace) as opened:
        low_scoring = reviewing.low_scoring(store.read_cases(opened, run), at_most)
        ids = reviewing.as_items(opened, run, low_scoring, to_queue=True)
    say({"items": ids}, f"Sent {len(ids):,} outputs to the queue.", as_json)
