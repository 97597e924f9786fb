"""Files that came through the browser or the HTTP API, read as one folder that nothing can reach out of."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from redmark.models.errors import RedmarkError
from redmark.models.progress import Progress
from redmark.storage.importing.reading import ReadOptions, is_image_name
from redmark.storage.importing.report import ImportReport
from redmark.storage.importing.sources import Source
from redmark.storage.scratch import Scratch
from redmark.studio.web import demo
from redmark.studio.web.access import Visitor
from redmark.studio.workflows import importing

_MOST_LISTED = 1000  # images to ask a prompt for at once


@contextmanager
def gathered(files: Sequence[str]) -> Iterator[Path]:
    """Gradio keeps each upload in a folder of its own."""
    if not files:
        raise RedmarkError("There are no files to import.")
    with Scratch() as folder:
        seen: Counter[str] = Counter()
        for file in map(Path, files):
            seen[file.name] += 1  # the second 1.png goes beside the second 1.txt
            target = folder / (f"set-{seen[file.name]}" if seen[file.name] > 1 else "") / file.name
            target.parent.mkdir(exist_ok=True)
            try:
                target.hardlink_to(file)
            except OSError:
                shutil.copyfile(file, target)
        yield folder


def _source(visitor: Visitor, folder: Path, options: ReadOptions) -> Source:
    files = [path for path in folder.rglob("*") if path.is_file()]
    is_one_table = len(files) == 1 and not is_image_name(files[0].name)
    source = Source(files[0] if is_one_table else folder, replace(options, root=folder))
    if visitor.demo:
        room = demo.room_left(visitor.workspace)
        source.most_unpacked = room // len(files)
        if sum(file.stat().st_size for file in files) > room:
            raise RedmarkError(f"That is more than the {demo.MAX_BYTES >> 20} MB that a demo workspace holds.")
    return source


def preview(visitor: Visitor, files: Sequence[str], options: ReadOptions) -> importing.Preview:
    with gathered(files) as folder:
        return importing.preview(_source(visitor, folder, options), most_held_back=_MOST_LISTED)


def import_files(visitor: Visitor, files: Sequence[str], options: ReadOptions, progress: Progress) -> ImportReport:
    workspace = visitor.workspace
    room = max(demo.MAX_ITEMS - sum(workspace.tallies().values()), 0) if visitor.demo else None
    name = f"{len(files):,} files" if len(files) != 1 else Path(files[0]).name
    with gathered(files) as folder:
        report = importing.import_source(workspace, _source(visitor, folder, options), progress, limit=room, name=name)
    if room is not None and report.added + report.known + report.refused >= room:
        report.note(f"A demo workspace holds {demo.MAX_ITEMS} items, so any further rows were not read.")
    return report
