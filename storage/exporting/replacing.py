"""Putting an export in its place, whole or not at all. It replaces only an untouched one of its own format."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from redmark.models.errors import RedmarkError
from redmark.storage.exporting.manifest import MANIFEST, Manifest
from redmark.storage.scratch import Scratch

_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini", "__pycache__")  # left by looking at a folder, or running it
_BULKY = (".png", ".jpg", ".webp", ".parquet")  # an edit changes their size, which is far quicker to check


@contextmanager
def replacing(out: Path, manifest: Manifest) -> Iterator[Path]:
    """A folder to fill, which becomes `out` only if all goes well."""
    out = out.resolve()
    _require_replaceable(out, manifest.format)
    out.parent.mkdir(parents=True, exist_ok=True)
    with Scratch(beside=out) as staging:
        folder = staging / "new"
        folder.mkdir()
        yield folder
        manifest.contents = sorted(path.name for path in folder.iterdir())
        manifest.fingerprint = _fingerprint(folder)
        (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1, exclude_none=True) + "\n", encoding="utf-8")
        _require_replaceable(out, manifest.format)  # a long export leaves time to put something there
        if out.exists():
            out.rename(staging / "old")
        folder.rename(out)


def _require_replaceable(folder: Path, wanted_format: str) -> None:
    if folder.exists() and (cause := _why_it_must_stay(folder, wanted_format)):
        raise RedmarkError(f"{folder} {cause}: choose a new or empty folder.")


def _why_it_must_stay(folder: Path, wanted_format: str) -> str | None:
    foreign = "holds files that Redmark did not write"
    if not folder.is_dir():
        return "is a file"
    if Path.cwd().is_relative_to(folder) or os.path.ismount(folder):
        return "is in use as the current folder or as a disk"
    present = {path.name for path in folder.iterdir()}.difference(_LITTER)
    if not present:
        return None
    try:
        old = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return foreign
    if not present <= {MANIFEST, *old.contents}:
        return foreign
    if old.format != wanted_format:
        return f"holds a {old.format} export, which a {wanted_format} one does not replace"
    if old.fingerprint:
        is_untouched = old.fingerprint == _fingerprint(folder)
    else:  # release 0.1.0 wrote none, and wrote the manifest last
        written_at = (folder / MANIFEST).stat().st_mtime
        is_untouched = all(entry.stat().st_mtime <= written_at for entry in _entries(str(folder)))
    return None if is_untouched else "has been changed since it was exported"


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as listed:
        entries = sorted((entry for entry in listed if entry.name not in _LITTER), key=lambda entry: entry.name)
    for entry in entries:
        yield entry
        if entry.is_dir(follow_symlinks=False):
            yield from _entries(entry.path)


def _fingerprint(folder: Path) -> str:
    """A checksum of every file but the manifest, against accidents."""
    top = str(folder)
    checksum = 0
    for entry in _entries(top):
        name = entry.path[len(top) + 1 :].replace(os.sep, "/")
        if name == MANIFEST:
            continue
        size = entry.stat().st_size if entry.is_file() else 0
        checksum = zlib.crc32(os.fsencode(f"{name} {size}\n"), checksum)
        if size and not name.endswith(_BULKY):
            with Path(entry).open("rb") as file:
                while block := file.read(2**20):
                    checksum = zlib.crc32(block, checksum)
    return f"{checksum:08x}"
