"""The prompt that goes with a lone image: in a .txt file beside it, or written into it by the program that made it."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image

from redmark.models.images import opened, read_bytes
from redmark.models.verdict import MAX_TEXT
from redmark.storage.importing.reading import ReadOptions, open_text, require_decoded

_SETTINGS = re.compile(r"(?:^|\n)(?:Negative prompt:|Steps: \d)")  # what A1111 writes after the prompt
_METADATA_KEYS = ("parameters", "invokeai_metadata", "sd-metadata", "prompt", "Comment")
# A ComfyUI node's inputs that can lead to the positive prompt, most likely first.
_TOWARDS_TEXT = re.compile(r"positive|cond(?:itioning\w*|1)|guider|(?:text|prompt|string)\w*|t5xxl|clip_[lg]|value")


def prompt_for(image: Path, options: ReadOptions) -> str:
    """Empty where there is none."""
    for sidecar in (image.with_suffix(".txt"), image.with_name(f"{image.name}.txt"), image.with_suffix(".TXT")):
        if sidecar.is_file():
            with open_text(sidecar, options) as file:
                text = require_decoded(file.read(2 * MAX_TEXT)).replace("\r\n", "\n").strip()
            if text:
                return _before_settings(text)
    with opened(read_bytes(image), image.name) as picture:
        return next(filter(None, map(_from_metadata, _metadata(picture))), "")


def _before_settings(text: str) -> str:
    return _SETTINGS.split(text)[0].strip()


def _metadata(image: Image.Image) -> Iterator[str]:
    """Each text in the file that may hold a prompt."""
    for key in _METADATA_KEYS:
        value = image.info.get(key)
        if isinstance(value, str):
            yield value
    exif = Image.Image.getexif(image)  # PNG's own getexif would decode the whole picture
    comment = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.UserComment)
    if isinstance(comment, bytes):
        yield _decoded_comment(comment, exif.endian)
    elif isinstance(comment, str):
        yield comment
    camera_model = exif.get(ExifTags.Base.Model)  # where ComfyUI puts its graph in a WebP file
    if isinstance(camera_model, str) and camera_model.startswith("prompt:"):
        yield camera_model.removeprefix("prompt:")


def _decoded_comment(comment: bytes, endian: str | None) -> str:
    """The first eight bytes of an EXIF comment name its character set."""
    text = comment[8:]
    if not comment.startswith(b"UNICODE"):
        encoding = "utf-8"
    elif text.startswith(b"\0") or endian == ">":
        encoding = "utf-16-be"
    else:
        encoding = "utf-16-le"
    return text.decode(encoding, errors="replace")


def _from_metadata(text: str) -> str:
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        return _before_settings(text) if _SETTINGS.search(text) else ""  # A1111; other comments are not prompts
    if not isinstance(data, dict):
        return ""
    # InvokeAI and Fooocus state the prompt under a key.
    stated = data.get("positive_prompt") or data.get("prompt") or (data.get("image") or {}).get("prompt")
    if isinstance(stated, list):
        stated = " ".join(part["prompt"] for part in stated)
    return stated.strip() if isinstance(stated, str) else _from_graph(data)


def _from_graph(graph: dict[str, Any]) -> str:
    """Follow a ComfyUI graph back from its sampler, since a text node alone may as well be the negative prompt."""
    nodes = {
        key: node["inputs"]
        for key, node in graph.items()
        if isinstance(node, dict) and isinstance(node.get("inputs"), dict)
    }
    visited: set[tuple[str, object]] = set()

    def texts(key: str, output: object) -> Iterator[str]:
        if key not in nodes or (key, output) in visited or len(visited) >= 200:
            return
        visited.add((key, output))
        for name, value in nodes[key].items():
            if not _TOWARDS_TEXT.fullmatch(name):
                continue
            if isinstance(value, str):
                yield value.strip()
            elif isinstance(value, list) and len(value) == 2:  # a link to another node's output
                yield from texts(str(value[0]), value[1])

    samplers = [
        key for key, inputs in nodes.items() if {"positive", "guider"} & set(inputs) and "latent_image" in inputs
    ]
    if not samplers:
        return ""
    distinct = dict.fromkeys(text for text in texts(samplers[0], None) if text)
    return ", ".join(distinct)
