"""The prompt of an image that no row gives one. It is that image's own, or the image is held back."""

import re
import unicodedata
from pathlib import Path
from typing import Any

from redmark.models.images import read_bytes
from redmark.models.verdict import MAX_TEXT
from redmark.storage.formats.embedded_prompts import Generation, generation_from, generation_in
from redmark.storage.importing.batch import Batch
from redmark.storage.importing.listing import Listed, Listing, Place, listed_in
from redmark.storage.importing.prompt_lists import SAMPLES, PromptLists, Stated
from redmark.storage.importing.reading import folded, open_text, require_decoded
from redmark.storage.importing.report import NeedsPrompt

_TEXT_SUFFIXES = (".txt", ".caption")
_PROMPT_FOLDERS = ("prompt", "prompts", "caption", "captions")  # beside images/
_IMAGE_FOLDERS = {SAMPLES, "images", "image", "imgs", "img", "src_image", "outputs", "output", "results", "examples"}
_CATEGORIES = {"color", "shape", "texture", "spatial", "non_spatial", "3d_spatial", "numeracy", "complex"}
_NAMED_BY_PROMPT = re.compile(r"(.+ .+)_\d{6}")  # T2I-CompBench
_LABEL_LINE = re.compile(
    r"(?:[a-zA-Z_-]+[ ,\t]+)?(?:[-+.\de]+[ ,\t]+){3,}[-+.\de]+(?:[ ,][\w#-]+(?: \d)?)?"
)  # YOLO and its like


class PromptFinder:
    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.lists = PromptLists(batch)
        self._folders: dict[Path, Listing] = {}  # for images outside the import's own folder

    def image_at(self, path: str) -> Listed:
        return self.batch.listing.image_at(path) or Listed(Path(path))

    def typed_for(self, image: Listed) -> str:
        return self.batch.options.prompts.get(image.name, "").strip()

    def fields_for(self, path: str, item_id: str | None = None) -> dict[str, Any]:
        """A record's prompt and meta, and for a benchmark's image its id. Raises NeedsPrompt."""
        image = self.image_at(path)
        typed = self.typed_for(image)
        try:
            stated = Stated(typed, {}) if typed else self._stated(image, item_id)
        except NeedsPrompt:
            raise
        except ValueError as error:
            raise NeedsPrompt(image.name, str(error)) from error
        fields: dict[str, Any] = {"prompt": stated.prompt, "meta": self.folder_meta(image, stated.place) | stated.meta}
        if stated.place is not None and "generator" in fields["meta"]:
            numbers = [name for name in image.folders if name.isdecimal()]
            parts = [*self.folder_meta(image, stated.place).values(), *numbers, image.path.stem]
            fields["id"] = "-".join(parts)[:200]
        return fields

    def _stated(self, image: Listed, item_id: str | None) -> Stated:
        batch = self.batch
        given = batch.prompts_given(str(image.path))
        if len(given) > 1:
            raise ValueError("other rows give its image several prompts")
        if given:
            return Stated(next(iter(given)), {})
        if row := batch.refused.cause_for(image.path.name):
            raise NeedsPrompt(image.name, row, is_reported=True)
        beside = self._beside(image)
        if beside.prompt:
            return Stated(beside.prompt, beside.made_with)
        if listed := self.lists.for_image(image, item_id):
            return listed
        inside = generation_in(read_bytes(image.path), image.path.name) if image.path.is_absolute() else Generation()
        if inside.prompt:
            return Stated(inside.prompt, inside.made_with)
        named = _NAMED_BY_PROMPT.fullmatch(image.path.stem)
        if named and image.path.parent.name == SAMPLES:
            batch.note(f"The prompts of the images in {SAMPLES}/ were read from their names.")
            return Stated(unicodedata.normalize("NFC", named[1]), {}, ())
        if table := batch.passed_over.cause_for(image.path.name) or self.lists.doubt_about(image):
            raise ValueError(table)
        if batch.options.default_prompt.strip():
            return Stated(batch.options.default_prompt, {})
        raise NeedsPrompt(image.name, beside.doubt or inside.doubt, takes_default=True)

    def _beside(self, image: Listed) -> Generation:
        """From a text file of the image's name."""
        doubt = ""
        for file in self._text_files(image):
            with open_text(file.path, self.batch.options) as opened:
                text = opened.read(2 * MAX_TEXT).replace("\r\n", "\n").strip()
            try:
                generation = generation_from(require_decoded(text), image.path.name)
            except ValueError as error:
                raise ValueError(f"{file.name}: {error}") from error
            if any(generation):
                return generation
            if _is_data(text):
                doubt = f"{file.name} holds numbers or labels"
                self.batch.note("Text files of numbers or labels, such as YOLO's, are not prompts, and were not read.")
            elif text:
                return Generation(text)
        return Generation(doubt=doubt)

    def _text_files(self, image: Listed) -> list[Listed]:
        listing = self.batch.listing
        if not image.path.is_absolute():  # it was inside a table
            return []
        if not listing.image_at(str(image.path)):
            folder = image.path.parent
            listing = self._folders.setdefault(folder, Listing(listed_in(folder, depth=0)))
        places = [image.folders, *_prompt_places(image.folders)]
        names = [stem + suffix for suffix in _TEXT_SUFFIXES for stem in (image.path.stem, image.path.name)]
        return [file for place in places for name in names if (file := listing.file_at(place, name))]

    def folder_meta(self, image: Listed, place: Place | None) -> dict[str, str]:
        """What an image's folders say of it. `place` is that of a benchmark's list."""
        listing = self.batch.listing
        if place is None:
            folder = "/".join(image.folders[len(listing.common_place) :])
            return {"folder": folder} if folder else {}
        # Samples have no list above their generator's folder, which may be the very one that is imported.
        folders = (listing.title, *image.folders) if SAMPLES in image.path.parts else image.folders[len(place) :]
        names = [name.removesuffix(".zip") for name in folders if name and not name.isdecimal()]
        categories = [name for name in names if name in _CATEGORIES]
        generators = [name for name in names if folded(name) not in _IMAGE_FOLDERS and name not in categories]
        found = {"generator": generators[-1:], "category": categories[-1:]}
        return {key: values[0] for key, values in found.items() if values}


def _prompt_places(folders: Place) -> list[Place]:
    """For images/train: prompt/train, and the like."""
    return [
        (*folders[:at], other, *folders[at + 1 :])
        for at, name in enumerate(folders)
        if folded(name) in _IMAGE_FOLDERS
        for other in _PROMPT_FOLDERS
    ]


def _is_data(text: str) -> bool:
    is_numbers_or_a_link = bool(re.fullmatch(r"[-+.,\s\d]+|https?://\S+", text))
    is_json = bool(re.match(r'\{\s*"|\[\s*(?:[\[{"]|-?[\d.]+\s*,)', text))
    return is_numbers_or_a_link or is_json or bool(_LABEL_LINE.fullmatch(text.partition("\n")[0].strip()))
