"""Commands that move data in and out, and keep it safe."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from redmark.models.errors import RedmarkError
from redmark.studio.cli import shared
from redmark.studio.cli.shared import DEFAULT_WORKSPACE, AsJson, Folder, open_workspace, say, watched

commands = typer.Typer()
_SHOWN_PROBLEMS = 50


@commands.command("import")
def import_(
    path: Annotated[str, typer.Argument(help="A file, a folder, a zip or a Hub dataset.")],
    images: Annotated[Path | None, typer.Option(metavar="DIR", help="Where else to look for the pictures.")] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option("--map", metavar="FIELD=COLUMN", help="Which column holds a field, such as prompt=Description."),
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="For text that is not Unicode, such as cp1252.")] = None,
    prompt: Annotated[str, typer.Option(help="The prompt for images that have none.")] = "",
    run: Annotated[
        str | None, typer.Option(metavar="NAME", help="The run that a ViVerBench response file becomes.")
    ] = None,
    preview: Annotated[
        bool, typer.Option("--preview", help="Show how the first rows are read, and add nothing.")
    ] = False,
    workspace: Folder = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Add items, annotations and predictions."""
    from redmark.storage.importing.reading import ReadOptions
    from redmark.storage.importing.sources import Source
    from redmark.studio.workflows import transfer

    options = ReadOptions(images, transfer.column_mapping(columns or []), encoding, default_prompt=prompt)
    with watched() as progress:
        source = Source(transfer.local_path(path, progress), options)
        if preview:
            rows, report = transfer.preview(source)
        else:
            with open_workspace(workspace) as opened:
                report = transfer.import_source(opened, source, progress, run=run)
    for line in (*report.notes[:_SHOWN_PROBLEMS], *report.problems):
        print(line, file=sys.stderr)
    if preview:
        say(
            {"rows": rows, "problems": report.problems},
            "\n".join("  ".join(f"{key}: {value!r}" for key, value in row.items()) for row in rows),
            as_json,
        )
    else:
        say(asdict(report), report.summary(), as_json)
    raise typer.Exit(1 if report.refused else 0)


@commands.command()
def export(
    context: typer.Context,
    name: Annotated[
        str,
        typer.Option(
            "--format", help="jsonl, sft, m1, llama-factory, ms-swift, coco, label-studio, csv, hub or viverbench."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, or an earlier export to replace.")],
    model: Annotated[
        str | None, typer.Option(metavar="SPEC", help="The model to be trained, which sets the box convention.")
    ] = None,
    val: Annotated[float, typer.Option(help="The share of images to hold out.")] = 0,
    search: Annotated[str, typer.Option(help="Only items that match: words, key=value or #tag.")] = "",
    run: Annotated[str | None, typer.Option(metavar="NAME", help="The run, for the viverbench format.")] = None,
    convention: shared.Convention = None,
    thinking: shared.Thinking = None,
    wording: shared.WordingFile = None,
    max_pixels: shared.MaxPixels = None,
    workspace: Folder = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Write training data, or the whole workspace."""
    from redmark.storage.search import matching
    from redmark.studio.workflows import transfer

    options = shared.verifier_options(context)
    with open_workspace(workspace) as opened, watched() as progress:
        manifest = transfer.export(
            opened, name, out, progress, model=model, options=options, val_share=val, where=[matching(search)], run=run
        )
    say(manifest | {"out": str(out)}, f"{transfer.describe_export(manifest)} They are in {out}.", as_json)


@commands.command()
def status(workspace: Folder = DEFAULT_WORKSPACE, as_json: AsJson = False) -> None:
    """Count the items, annotations and runs."""
    with open_workspace(workspace) as opened:
        counts = opened.status()
    lines = [
        f"{counts['items']:,} items, {counts['annotated']:,} annotated, {counts['annotations']:,} "
        f"annotations, {counts['open']:,} in the queue."
    ]
    say(
        counts,
        "\n".join(lines + [f"Run {name}: {count:,} predictions." for name, count in counts["runs"].items()]),
        as_json,
    )


@commands.command()
def backup(
    destination: Annotated[Path | None, typer.Argument(metavar="DIR", help="A new folder for the backup.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The same, as an option.")] = None,
    workspace: Folder = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Copy the workspace, even while people work in it."""
    from redmark.storage import upkeep

    if not (target := destination or out):
        raise RedmarkError("Name a new folder for the backup.")
    with open_workspace(workspace) as opened, watched() as progress:
        result = upkeep.back_up(opened, target, progress)
    lacking = (
        f" {len(result['missing_images']):,} images were missing: run redmark check."
        if result["missing_images"]
        else ""
    )
    say(
        result,
        f"Backed up {result['items']:,} items and {result['annotations']:,} annotations to {target}.{lacking}",
        as_json,
    )
    raise typer.Exit(1 if lacking else 0)


@commands.command()
def restore(
    source: Annotated[Path, typer.Argument(metavar="BACKUP")],
    workspace: Folder = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Fill an empty workspace from a backup."""
    from redmark.storage import upkeep

    with open_workspace(workspace) as opened, watched() as progress:
        result = upkeep.restore(source, opened, progress)
    say(result, f"Restored {result['items']:,} items and {result['annotations']:,} annotations.", as_json)


@commands.command()
def check(workspace: Folder = DEFAULT_WORKSPACE, as_json: AsJson = False) -> None:
    """Look for missing or damaged images, and check the database."""
    from redmark.storage import upkeep

    with open_workspace(workspace) as opened, watched() as progress:
        result = upkeep.check(opened, progress)
    advice = "Importing an image's source again puts it back."
    say(
        result,
        "\n".join([*result["problems"], advice])
        if result["problems"]
        else f"All {result['images']:,} images and the database are sound.",
        as_json,
    )
    raise typer.Exit(0 if result["ok"] else 1)


@commands.command()
def archive(
    ids: Annotated[list[str] | None, typer.Argument(help="Item ids.")] = None,
    search: Annotated[str, typer.Option(help="Items that match: words, key=value or #tag.")] = "",
    run: Annotated[str | None, typer.Option(metavar="NAME", help="A run, in place of items.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Bring them back.")] = False,
    workspace: Folder = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Put items or a run out of the way, without deleting anything."""
    from redmark.storage import runs, upkeep

    verb = "Brought back" if undo else "Archived"
    with open_workspace(workspace) as opened:
        if run:
            runs.archive_run(opened, run, not undo)
            say({"run": run, "archived": not undo}, f'{verb} the run "{run}".', as_json)
        else:
            count = upkeep.archive_items(opened, ids or [], search, archived=not undo)
            say({"items": count, "archived": not undo}, f"{verb} {count:,} items.", as_json)
