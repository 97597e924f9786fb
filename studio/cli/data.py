"""Commands that move data in and out, and keep it safe."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from redmark.studio.cli import shared, verifier_options
from redmark.studio.cli.shared import DEFAULT_WORKSPACE, AsJson, Folder, open_workspace, say, watched

if TYPE_CHECKING:
    from redmark.storage.importing.report import ImportReport
    from redmark.studio.workflows.importing import Preview

commands = typer.Typer()
_SHOWN_NOTES = 50


@commands.command("import")
def import_(
    path: Annotated[str, typer.Argument(help="A file, a folder, a zip or a Hub dataset.")],
    images: Annotated[Path | None, typer.Option(metavar="DIR", help="Where else to look for the pictures.")] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option("--map", metavar="FIELD=COLUMN", help="Which column holds a field, such as prompt=Description."),
    ] = None,
    meanings: Annotated[
        list[str] | None,
        typer.Option("--meaning", metavar="VALUE=pass", help="What a verdict's value means: pass, fail or skip."),
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="For text that is not Unicode, such as cp1252.")] = None,
    prompt: Annotated[str, typer.Option(help="The prompt for images that have none.")] = "",
    meta: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="For every item, such as generator=sdxl.")
    ] = None,
    tags: Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="For every item.")] = None,
    run: Annotated[
        str | None, typer.Option(metavar="NAME", help="The run that a ViVerBench response file becomes.")
    ] = None,
    update: Annotated[
        bool, typer.Option("--update", help="Let rows change the prompt and meta of items that are there.")
    ] = False,
    keep_both: Annotated[
        bool, typer.Option("--keep-both", help="Add a row with a known id and another prompt as a new item.")
    ] = False,
    preview: Annotated[
        bool, typer.Option("--preview", help="Show how the first rows are read, and add nothing.")
    ] = False,
    workspace: Folder = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Add items, annotations and predictions."""
    from redmark.storage.importing.sources import Source
    from redmark.studio.workflows import importing

    options = importing.read_options(
        images=images,
        columns=importing.pairs(columns or [], "FIELD=COLUMN, such as prompt=Description"),
        meanings=importing.pairs(meanings or [], "VALUE=pass, VALUE=fail or VALUE=skip"),
        encoding=encoding,
        prompt=prompt,
        meta=importing.pairs(meta or [], "KEY=VALUE"),
        tags=tags or [],
        update=update,
        keep_both=keep_both,
    )
    with watched() as progress:
        source = Source(importing.local_path(path, progress), options)
        source.require_readable()
        if preview:
            shown = importing.preview(source)
        else:
            with open_workspace(workspace, create=True) as opened:
                report = importing.import_source(opened, source, progress, run=run)
    if preview:
        lines = ["  ".join(f"{name}: {value!r}" for name, value in vars(row).items()) for row in shown.rows]
        _finish_import(shown, "\n".join(lines), as_json)
    else:
        _finish_import(report, report.summary(), as_json)


def _finish_import(result: "Preview | ImportReport", text: str, as_json: bool) -> None:
    more = [f"{len(result.notes) - _SHOWN_NOTES:,} more notes are in --json."] if result.notes[_SHOWN_NOTES:] else []
    for line in (*result.notes[:_SHOWN_NOTES], *more, *result.problems):
        print(line, file=sys.stderr)
    say(result, text, as_json)
    raise typer.Exit(1 if result.problems else 0)


@commands.command()
@verifier_options.takes(*verifier_options.DIALECT)
def export(
    options: verifier_options.Chosen,
    name: Annotated[
        str,
        typer.Option(
            "--format", help="jsonl, sft, m1, llama-factory, ms-swift, coco, label-studio, csv, hub or viverbench."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, or an untouched export of this format.")],
    model: Annotated[
        str | None, typer.Option(metavar="SPEC", help="The model to be trained, which sets the box convention.")
    ] = None,
    val: Annotated[float, typer.Option(help="The share of images to hold out.")] = 0,
    search: shared.Search = "",
    run: Annotated[str | None, typer.Option(metavar="NAME", help="The run, for the viverbench format.")] = None,
    workspace: Folder = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Write training data, or the whole workspace."""
    from redmark.storage.selection import Matching
    from redmark.studio.workflows import exporting

    with open_workspace(workspace) as opened, watched() as progress:
        manifest = exporting.export(
            opened,
            name,
            out,
            progress,
            model=model,
            options=options,
            val_share=val,
            selection=Matching(search),
            run=run,
        )
    result = manifest.model_dump(exclude_none=True) | {"out": str(out)}
    say(result, f"{exporting.describe_export(manifest)} They are in {out}.", as_json)
