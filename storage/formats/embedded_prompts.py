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

_SETTINGS = re.compile(r"(?:^|\n)(?:Negative prompt:|Steps: \d)")
# A ComfyUI node's inputs that can lead to the positive prompt, most likely first.
_TOWARDS_TEXT = re.compile(r"positive|cond(?:itioning\w*|1)|guider|(?:text|prompt|string)\w*|t5xxl|clip_[lg]|value")


def prompt_for(image: Path, options: ReadOptions) -> str:
    """Empty where there is none."""
    for sidecar in (image.with_suffix(".txt"), image.with_name(f"{image.name}.txt"), image.with_suffix(".TXT")):
        if sidecar.is_file():
            with open_text(sidecar, options) as file:
                if text := require_decoded(file.read(2 * MAX_TEXT)).replace("\r\n", "\n").strip():
                    return _before_settings(text)
    with opened(read_bytes(image), image.name) as picture:
        return next(filter(None, map(_from_metadata, _metadata(picture))), "")


def _before_settings(text: str) -> str:
    return _SETTINGS.split(text)[0].strip()


def _metadata(image: Image.Image) -> Iterator[str]:
    keys = ("parameters", "invokeai_metadata", "sd-metadata", "prompt", "Comment")
    yield from (value for key in keys if isinstance(value := image.info.get(key), str))
    exif = Image.Image.getexif(image)
    comment = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.UserComment)
    if isinstance(comment, bytes):  # eight bytes name the character set
        wide = "utf-16-be" if comment[8:9] == b"\0" or exif.endian == ">" else "utf-16-le"
        comment = comment[8:].decode(wide if comment.startswith(b"UNICODE") else "utf-8", errors="replace")
    if isinstance(comment, str):
        yield comment
    if isinstance(graph := exif.get(ExifTags.Base.Model), str) and graph.startswith("prompt:"):  # ComfyUI's WebP
        yield graph.removeprefix("prompt:")


def _from_metadata(text: str) -> str:
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        return _before_settings(text) if _SETTINGS.search(text) else ""  # A1111; other comments are not prompts
    if not isinstance(data, dict):
        return ""
    stated = (
        data.get("positive_prompt") or data.get("prompt") or (data.get("image") or {}).get("prompt")
    )  # InvokeAI, Fooocus
    if isinstance(stated, list):
        stated = " ".join(part["prompt"] for part in stated)
    return stated.strip() if isinstance(stated, str) else _from_graph(data)


def _from_graph(graph: dict[str, Any]) -> str:
    """Follow a ComfyUI graph back from its sampler. Any text node would do for the negative prompt too."""
    nodes = {
        key: node["inputs"]
        for key, node in graph.items()
        if isinstance(node, dict) and isinstance(node.get("inputs"), dict)
    }
    visited: set[tuple[str, object]] = set()

    def texts(key: str, output: object) -> Iterator[str]:
        if key in nodes and (key, output) not in visited and len(visited) < 200:
            visited.add((key, output))
            for name, value in nodes[key].items():
                if _TOWARDS_TEXT.fullmatch(name):
                    if isinstance(value, str):
                        yield value.strip()
                    elif isinstance(value, list) and len(value) == 2:
                        yield from texts(str(value[0]), value[1])

    samplers = [
        key for key, inputs in nodes.items() if {"positive", "guider"} & set(inputs) and "latent_image" in inputs
    ]
    return ", ".join(dict.fromkeys(filter(None, texts(samplers[0], None)))) if samplers else ""
