"""Commands that find, correct and delete items."""

import sys
from typing import Annotated

import typer

from redmark.models.errors import RedmarkError
from redmark.studio.cli.shared import DEFAULT_WORKSPACE, AsJson, Folder, Search, open_workspace, say, watched

commands = typer.Typer()
Ids = Annotated[list[str] | None, typer.Argument(help="Item ids.")]
_NAMED = 5  # of the items that a deletion would take


@commands.command("list")
def list_(
    search: Search = "",
    sort: Annotated[str, typer.Option(help="import, score or meta.KEY. A leading - reverses it.")] = "import",
    limit: Annotated[int | None, typer.Option(min=0, help="List only the first so many.")] = None,
    like: Annotated[str | None, typer.Option(metavar="ID", help="Those that look most like this item.")] = None,
    duplicates: Annotated[bool, typer.Option("--duplicates", help="Groups of nearly the same picture.")] = False,
    workspace: Folder = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """List the ids of the items that match, archived ones too."""
    from redmark.storage import library
    from redmark.storage.catalogue import browsing

    if like is not None and duplicates:
        raise RedmarkError("Choose one of --like and --duplicates.")
    shelf = browsing.Shelf(search=search, sort=sort)
    with open_workspace(workspace) as opened:
        if like is None and not duplicates:
            groups = [browsing.keys_on(opened, shelf).tolist()]
        else:
            from redmark.studio.runtime.model_host import ModelHost
            from redmark.studio.workflows import likeness

            with watched() as progress:
                if like is None:
                    groups = [group.keys for group in likeness.near_duplicates(opened, ModelHost(), shelf, progress)]
                else:
                    groups = [likeness.similar(opened, ModelHost(), like, shelf, progress)]
        named = [library.ids_of(opened, group[:limit]) for group in groups]
    result: dict[str, object] = {"n": sum(map(len, groups)), "ids": [one for group in named for one in group]}
    if duplicates:
        result["groups"] = named
    if not (result["n"] or as_json):
        print("No item matches.", file=sys.stderr)
    else:
        say(result, "\n\n".join(map("\n".join, named)), as_json)


@commands.command()
def edit(
    ids: Ids = None,
    search: Search = "",
    prompt: Annotated[str | None, typer.Option(help="For one item. Earlier work stays in its history.")] = None,
    meta: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="KEY= removes the key.")] = None,
    tags: Annotated[list[str] | None, typer.Option("--tag", metavar="TAG")] = None,
    untags: Annotated[list[str] | None, typer.Option("--untag", metavar="TAG")] = None,
    workspace: Folder = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Change items in place."""
    from redmark.studio.workflows import amending, importing

    values = {key: value or None for key, value in importing.pairs(meta or [], "KEY=VALUE").items()}
    with open_workspace(workspace) as opened:
        result = amending.edit(
            opened, ids or [], search, prompt=prompt, meta=values, tags=tags or [], untags=untags or []
        )
    say(result, result.summary(), as_json)


@commands.command()
def delete(
    ids: Ids = None,
    search: Search = "",
    yes: Annotated[bool, typer.Option("--yes", help="Without it, the items are only counted.")] = False,
    workspace: Folder = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Remove items for good, with their work and the images that nothing else uses."""
    from redmark.storage import deleting, library

    with open_workspace(workspace) as opened:
        keys = deleting.keys_to_delete(opened, ids or [], search)
        if keys and not yes:
            first = ", ".join(library.ids_of(opened, keys[:_NAMED])) + (", …" if keys[_NAMED:] else "")
            raise RedmarkError(f"That would delete {len(keys):,} items for good ({first}): add --yes to do it.")
        with watched() as progress:
            count = deleting.delete_items(opened, keys, progress)
    say(
        {"deleted": count}, f"Deleted {count:,} items." if keys else "No item matches, so nothing was deleted.", as_json
    )
