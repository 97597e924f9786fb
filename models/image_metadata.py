"""Taking embedded metadata out of image files without touching their pixels. It can hold API keys and answers."""

import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from PIL import PngImagePlugin

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_PIXELS = (b"IHDR", b"IDAT", b"IEND")  # all that an opaque RGB picture needs
_PNG_TEXTS = (b"tEXt", b"zTXt", b"iTXt")
_MAX_PNG_TEXT = 32 * 2**20  # bytes, unpacked

_JPEG_START = b"\xff\xd8"
_JPEG_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # those left out stand inside a scan, or have no length
_JPEG_END = 0xD9
_JPEG_NOTES = {*range(0xE0, 0xF0), 0xFE}  # the APPn segments and comments


class _Chunk(NamedTuple):
    kind: bytes
    start: int  # of its length and kind, which take 8 bytes
    end: int  # after its checksum, which takes 4


def without_metadata(data: bytes) -> bytes:
    """`data` is a plain file (see `is_plain`). One that has no metadata comes back as it is."""
    if data.startswith(PNG_SIGNATURE):
        return _png_of(data, [chunk for chunk in _chunks(data) if chunk.kind in _PNG_PIXELS])
    if data.startswith(_JPEG_START):
        return _bare_jpeg(data)
    return _bare_webp(data)


def _chunks(png: bytes) -> Iterator[_Chunk]:
    start = len(PNG_SIGNATURE)
    kind = b""
    while start < len(png) and kind != b"IEND":
        kind = png[start + 4 : start + 8]
        end = start + 12 + int.from_bytes(png[start : start + 4])
        yield _Chunk(kind, start, end)
        start = end


def _png_of(png: bytes, chunks: list[_Chunk]) -> bytes:
    if len(PNG_SIGNATURE) + sum(chunk.end - chunk.start for chunk in chunks) == len(png):
        return png
    view = memoryview(png)
    return b"".join([PNG_SIGNATURE, *(view[chunk.start : chunk.end] for chunk in chunks)])


def png_texts(png: bytes) -> dict[str, str]:
    """By keyword. Pillow gives only short ones, and those after the pixels only once it has decoded them all."""
    texts = {}
    room = _MAX_PNG_TEXT
    for chunk in _chunks(png):
        if chunk.kind in _PNG_TEXTS and room > 0:
            keyword, text = _text_of(png, chunk, room)
            room -= len(text)
            try:
                texts[keyword] = text.decode()  # many programs write UTF-8 where the standard says Latin-1
            except UnicodeDecodeError:
                texts[keyword] = text.decode("latin-1")
    return texts


def _text_of(png: bytes, chunk: _Chunk, most_bytes: int) -> tuple[str, bytes]:
    keyword, _, text = png[chunk.start + 8 : chunk.end - 4].partition(b"\0")
    is_packed = chunk.kind == b"zTXt"
    if is_packed:
        text = text[1:]  # after the method
    elif chunk.kind == b"iTXt":
        is_packed = text.startswith(b"\1")
        text = text[2:].split(b"\0", 2)[-1]  # after the flag, the method, the language and the translated keyword
    try:
        return keyword.decode("latin-1"), zlib.decompressobj().decompress(text, most_bytes) if is_packed else text
    except zlib.error:
        return keyword.decode("latin-1"), b""


def without_long_texts(data: bytes) -> bytes:
    """Any image file, without the PNG texts for which Pillow would refuse it. Its own limit is the whole process's."""
    if not data.startswith(PNG_SIGNATURE) or b"IHDR" not in data[:16]:
        return data
    limit = PngImagePlugin.MAX_TEXT_CHUNK
    chunks = list(_chunks(data))
    kept = [chunk for chunk in chunks if chunk.kind not in _PNG_TEXTS or len(_text_of(data, chunk, limit)[1]) < limit]
    return data if len(kept) == len(chunks) else _png_of(data, kept)


def _bare_jpeg(jpeg: bytes) -> bytes:
    parts = []
    copied = 0  # everything before this is in `parts`, or left out
    position = len(_JPEG_START)
    end = len(jpeg)
    while marker := _JPEG_MARKER.search(jpeg, position):
        if marker[0][1] == _JPEG_END:
            end = marker.end()  # phones put more after it
            break
        position = marker.end() + int.from_bytes(jpeg[marker.end() : marker.end() + 2])
        if marker[0][1] in _JPEG_NOTES:
            parts += [jpeg[copied : marker.start()], _colour_space_of(jpeg[marker.start() : position])]
            copied = position
    return b"".join([*parts, jpeg[copied:end]])


def _colour_space_of(segment: bytes) -> bytes:
    """The fixed parts of JFIF's and Adobe's segments say whether the samples are RGB or YCbCr, so they stay."""
    if segment.startswith(b"\xff\xe0") and segment[4:9] == b"JFIF\0" and len(segment) >= 18:
        return b"\xff\xe0\0\x10" + segment[4:16] + b"\0\0"  # with a thumbnail of 0×0
    if segment.startswith(b"\xff\xee") and segment[4:9] == b"Adobe" and len(segment) >= 16:
        return b"\xff\xee\0\x0e" + segment[4:16]
    return b""


def _bare_webp(webp: bytes) -> bytes:
    """The simple layout: a header, and the one chunk that has the pixels."""
    start = 12
    while start < len(webp):
        size = int.from_bytes(webp[start + 4 : start + 8], "little")
        end = start + 8 + size + size % 2  # chunks are padded to an even length
        if webp[start : start + 4] in (b"VP8 ", b"VP8L"):
            return b"RIFF" + (4 + end - start).to_bytes(4, "little") + b"WEBP" + webp[start:end]
        start = end
    return webp
