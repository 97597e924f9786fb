"""Commands that look after a workspace."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from redmark.models.errors import RedmarkError
from redmark.studio.cli.shared import DEFAULT_WORKSPACE, AsJson, Folder, Search, open_workspace, say, watched

if TYPE_CHECKING:
    from redmark.storage.backups import Copied

commands = typer.Typer()


@commands.command()
def status(workspace: Folder = DEFAULT_WORKSPACE, as_json: AsJson = False) -> None:
    """Count the items, annotations and runs."""
    with open_workspace(workspace) as opened:
        counts = opened.status()
    lines = [
        f"{counts.items:,} items, {counts.annotated:,} annotated, {counts.annotations:,} "
        f"annotations, {counts.open:,} in the queue."
    ]
    lines += [f"Run {name}: {count:,} predictions." for name, count in counts.runs.items()]
    say(counts, "\n".join(lines), as_json)


@commands.command()
def backup(
    destination: Annotated[Path | None, typer.Argument(metavar="DIR", help="A new folder for the backup.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The same, as an option.")] = None,
    models: Annotated[bool, typer.Option(help="Include the models that were trained on the page.")] = True,
    workspace: Folder = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Copy the workspace, even while people work in it."""
    from redmark.storage import backups

    target = destination or out
    if not target:
        raise RedmarkError("Name a new folder for the backup.")
    with open_workspace(workspace) as opened, watched() as progress:
        result = backups.back_up(opened, target, progress, with_models=models)
    _finish_copy(result, f"{result.summary('Backed up')} The backup is {target}.", as_json)


def _finish_copy(result: "Copied", text: str, as_json: bool) -> None:
    for line in result.problems:
        print(line, file=sys.stderr)
    say(result, text, as_json)
    raise typer.Exit(1 if result.problems else 0)


@commands.command()
def restore(
    source: Annotated[Path, typer.Argument(metavar="BACKUP", help="Its folder, or the zip that the page gives.")],
    workspace: Folder = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Fill an empty workspace from a backup."""
    from redmark.storage import backups

    backups.require_backup(source)
    with open_workspace(workspace, create=True) as opened, watched() as progress:
        result = backups.restore(source, opened, progress)
    _finish_copy(result, result.summary("Restored"), as_json)


@commands.command()
def check(workspace: Folder = DEFAULT_WORKSPACE, as_json: AsJson = False) -> None:
    """Look for missing or damaged images, and check the database."""
    from redmark.storage import integrity

    with open_workspace(workspace) as opened, watched() as progress:
        result = integrity.check(opened, progress)
    if result.problems:
        text = "\n".join([*result.problems, "Importing an image's source again puts it back."])
    else:
        text = f"All {result.images:,} images and the database are sound."
    say(result, text, as_json)
    raise typer.Exit(0 if result.ok else 1)


@commands.command()
def archive(
    ids: Annotated[list[str] | None, typer.Argument(help="Item ids.")] = None,
    search: Search = "",
    run: Annotated[str | None, typer.Option(metavar="NAME", help="A run, in place of items.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Bring them back.")] = False,
    workspace: Folder = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Put items or a run out of the way, without deleting anything."""
    from redmark.storage import archiving, library, runs

    if run and (ids or search):
        raise RedmarkError("--run archives a whole run, so it goes without ids or --search.")
    verb = "Brought back" if undo else "Archived"
    with open_workspace(workspace) as opened:
        if run:
            runs.archive_run(opened, run, not undo)
            say({"run": run, "archived": not undo}, f'{verb} the run "{run}".', as_json)
        else:
            count = archiving.archive(opened, library.named_keys(opened, ids or [], search), archived=not undo)
            say({"items": count, "archived": not undo}, f"{verb} {count:,} items.", as_json)
