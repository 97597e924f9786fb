"""Unpacking a zip within limits."""

import shutil
import zipfile
from contextlib import suppress
from pathlib import Path

from redmark.models.errors import RedmarkError

MAX_UNPACKED_BYTES = 50 * 2**30
MAX_MEMBERS = 1_000_000
_MAX_RATIO = 200  # of unpacked to packed size; pictures barely compress, and tables about tenfold
_ANY_RATIO_UNDER = 256 * 2**20  # bytes unpacked
# Bits of a member's flags.
_ENCRYPTED = 1
_NAMED_IN_UTF8 = 0x800


def require_unpackable(path: Path) -> int:
    """The unpacked size. A member cannot exceed its stated size, since zipfile stops reading there."""
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    size = sum(member.file_size for member in members)
    limit = min(MAX_UNPACKED_BYTES, max(_MAX_RATIO * path.stat().st_size, _ANY_RATIO_UNDER))
    if size > limit or len(members) > MAX_MEMBERS:
        raise RedmarkError(
            f"{path.name} unpacks to {size >> 20:,} MB in {len(members):,} files, over its limit of "
            f"{limit >> 20:,} MB in {MAX_MEMBERS:,}."
        )
    if any(member.flag_bits & _ENCRYPTED for member in members):
        raise RedmarkError(f"{path.name} is protected by a password.")
    return size


def unpack(path: Path, folder: Path, most_bytes: int = MAX_UNPACKED_BYTES) -> None:
    """zipfile drops `..` and drive letters from names and makes no links, so nothing lands outside the folder."""
    size = require_unpackable(path)
    if size > min(most_bytes, shutil.disk_usage(folder).free // 2):
        raise RedmarkError(f"There is not room to unpack the {size >> 20:,} MB in {path.name}.")
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            member.filename = _name_of(member).replace("\\", "/")  # as some Windows tools write them
            archive.extract(member, folder)


def _name_of(member: zipfile.ZipInfo) -> str:
    """`zip` and macOS write names in UTF-8 without saying so, and zipfile then reads them as cp437."""
    if not member.flag_bits & _NAMED_IN_UTF8:
        with suppress(UnicodeError):
            return member.filename.encode("cp437").decode()
    return member.filename
