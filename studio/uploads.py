"""Files that came through the browser or the HTTP API, read as one folder that nothing can reach out of."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from models.errors import RedmarkError
from models.progress import Progress
from storage.importer import Report
from storage.reading import ReadOptions
from storage.sources import Source
from studio import transfer
from studio.web import demo
from studio.web.access import Visitor

_MOST_LISTED = 1000  # images to ask a prompt for at once


def _source(visitor: Visitor, files: Sequence[str], scratch: Path, form: dict[str, Any]) -> Source:
    if not files:
        raise RedmarkError("There are no files to import.")
    visitor.require_room()
    folder = Path(tempfile.mkdtemp(dir=scratch)).resolve()
    for number, file in enumerate(map(Path, files)):
        target = folder / file.name
        if target.exists():  # two files of one name, from different folders
            target = folder / f"duplicate-{number}" / file.name
            target.parent.mkdir()
        try:
            target.hardlink_to(file)
        except OSError:
            shutil.copyfile(file, target)
    source = Source(target if len(files) == 1 else folder, ReadOptions(**form, root=folder))
    if visitor.demo:
        source.most_unpacked = demo.room_left(visitor.workspace) // len(files)
        if sum(Path(file).stat().st_size for file in files) > demo.room_left(visitor.workspace):
            raise RedmarkError(f"That is more than the {demo.MAX_BYTES >> 20} MB that a demo workspace holds.")
    return source


def preview(
    visitor: Visitor, files: Sequence[str], scratch: Path, form: dict[str, Any]
) -> tuple[list[dict[str, Any]], Report, list[str]]:
    """The first rows, what went wrong among them, and the images that need a prompt typed."""
    rows, report = transfer.preview(_source(visitor, files, scratch, form))
    with _source(visitor, files, scratch, form) as source:
        return rows, report, source.images_without_prompts(_MOST_LISTED)


def import_files(
    visitor: Visitor, files: Sequence[str], scratch: Path, form: dict[str, Any], progress: Progress
) -> Report:
    source, workspace = _source(visitor, files, scratch, form), visitor.workspace
    room = demo.MAX_ITEMS - sum(workspace.tallies().values()) if visitor.demo else None
    try:
        report = transfer.import_source(workspace, source, progress, limit=None if room is None else max(room, 0))
    finally:
        shutil.rmtree(source.options.root or source.path)
    if room is not None and report.added + report.known + report.refused >= room:
        report.note(f"A demo workspace holds {demo.MAX_ITEMS} items, so any further rows were not read.")
    return report
