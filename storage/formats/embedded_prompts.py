"""What the program that made an image wrote into it: the prompt, the model and the seed."""

import html
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from PIL import ExifTags, Image

from redmark.models.image_metadata import PNG_SIGNATURE, png_texts
from redmark.models.images import opened
from redmark.storage.formats import comfyui

_SETTINGS = re.compile(r"(?:^|\n)(?:Negative [Pp]rompt:|Steps: \d+(?=,|\s*$))")  # what A1111 writes after the prompt
_PNG_KEYS = ("parameters", "invokeai_metadata", "sd-metadata", "prompt", "Comment", "Description")
_XMP_DESCRIPTION = re.compile(r"<dc:description>.*?<rdf:li[^>]*>(.*?)</rdf:li>", re.DOTALL)
_JOB_ID = re.compile(r"\s*Job ID: [0-9a-f-]+\s*$")  # how Midjourney ends its description
_FLAG = re.compile(r"(?:^|\s+)(?=--[a-z])")
_MAX_MODEL_NAME = 200


class Generation(NamedTuple):
    prompt: str = ""
    made_with: dict[str, Any] = {}  # noqa: RUF012  # the model and the seed, where known
    doubt: str = ""  # why there is no prompt, though the file has some


def _generation(prompt: str, model: object, seed: object, doubt: str = "") -> Generation:
    made_with: dict[str, Any] = {}
    if isinstance(model, dict):
        model = model.get("name") or model.get("model_name")
    if model and isinstance(model, str):
        made_with["model"] = model.strip()[:_MAX_MODEL_NAME]
    if re.fullmatch(r"\d{1,20}", str(seed)):
        made_with["seed"] = int(str(seed))
    return Generation(prompt.strip(), made_with, doubt)


def generation_in(data: bytes, filename: str) -> Generation:
    """Empty where the file says nothing."""
    for text in _metadata(data, filename):
        generation = generation_from(text, filename)
        if any(generation):
            return generation
    return Generation()


def _metadata(data: bytes, filename: str) -> Iterator[str]:
    """Each text in the file that may hold a prompt."""
    if data.startswith(PNG_SIGNATURE):
        texts = png_texts(data)
        yield from (texts[key] for key in _PNG_KEYS if key in texts)
        yield from _described_in(texts.get("XML:com.adobe.xmp", ""))
        if b"eXIf" not in data[:4096]:
            return
    with opened(data, filename) as image:
        exif = Image.Image.getexif(image)  # PNG's own getexif would decode the whole picture
        comment = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.UserComment)
        description = exif.get(ExifTags.Base.ImageDescription)
        camera_model = exif.get(ExifTags.Base.Model)  # where ComfyUI puts its graph in a WebP file
        xmp = image.info.get("xmp", b"")
    if isinstance(comment, bytes):
        yield _decoded_comment(comment)
    for text in (comment, description):
        if isinstance(text, str):
            yield text
    if isinstance(camera_model, str) and camera_model.startswith("prompt:"):
        yield camera_model.removeprefix("prompt:")
    if isinstance(xmp, bytes):
        yield from _described_in(xmp.decode(errors="replace"))


def _described_in(xmp: str) -> list[str]:
    start = xmp.find("<dc:description>")
    found = _XMP_DESCRIPTION.match(xmp, start, start + 50_000) if start >= 0 else None
    return [html.unescape(found[1])] if found else []


def _decoded_comment(comment: bytes) -> str:
    """The first eight bytes of an EXIF comment name its character set."""
    text = comment[8:]
    if not comment.startswith(b"UNICODE"):
        encoding = "utf-8"
    else:  # programs differ in its byte order, which the zeros of the Latin letters in the settings give away
        encoding = "utf-16-be" if text[0::2].count(0) >= text[1::2].count(0) else "utf-16-le"
    return text.decode(encoding, errors="replace")


def generation_from(text: str, filename: str) -> Generation:
    """A comment that no known generator wrote is no prompt."""
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        data = None
    if isinstance(data, dict):
        return _from_json(data, filename)
    if _SETTINGS.search(text):
        prompt, *_, last_part = _SETTINGS.split(text)
        settings = dict(re.findall(r"(?:^|, |\n)(Model|Seed): ([^,\n]+)", re.sub(r'"[^"]*"', "", last_part)))
        return _generation(prompt.removeprefix("Prompt:"), settings.get("Model"), settings.get("Seed"))
    if "Job ID: " in text[-100:]:
        return _from_midjourney(_JOB_ID.sub("", text[-50_000:]))
    return Generation()


def _from_midjourney(text: str) -> Generation:
    """Of its parameters only --no is about the picture's content. Addresses before the words are image prompts."""
    words, *flags = _FLAG.split(text)
    settings = {name: value for name, _, value in (flag.partition(" ") for flag in flags)}
    prompt = " ".join(
        [re.sub(r"^(?:<?https?://\S+\s*)+", "", words), *(one for one in flags if one.startswith("--no "))]
    )
    model = f"Niji {settings['--niji']}" if "--niji" in settings else f"Midjourney {settings.get('--v', '')}"
    return _generation(prompt, model, settings.get("--seed"))


def _from_json(data: dict[str, Any], filename: str) -> Generation:
    """SwarmUI, InvokeAI, Fooocus and NovelAI state the prompt under a key. Anything else may be a ComfyUI graph."""
    for nested in ("sui_image_params", "image"):
        if isinstance(data.get(nested), dict):
            data = data | data[nested]
    stated = data.get("positive_prompt") or data.get("prompt")
    if isinstance(stated, list):
        stated = " ".join(str(part.get("prompt", "")) for part in stated if isinstance(part, dict))
    if isinstance(stated, str):
        model = data.get("model") or data.get("base_model") or data.get("model_weights")
        return _generation(stated, model, data.get("seed"))
    drawn = comfyui.read_graph(stated if isinstance(stated, dict) else data, filename)
    if len(drawn.prompts) > 1:
        choices = " or ".join(f'"{prompt[:60]}"' if prompt else "another" for prompt in drawn.prompts[:3])
        return _generation("", drawn.model, drawn.seed, f"in its ComfyUI graph it could be {choices}")
    doubt = "its ComfyUI graph makes the text only when it runs" if drawn.prompts == [""] else ""
    return _generation("".join(drawn.prompts), drawn.model, drawn.seed, doubt)
