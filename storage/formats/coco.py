"""COCO. Its boxes are [x, y, width, height]; prompts and verdicts ride along as further keys of an image."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pydantic_core

from redmark.models.verdict import REGION_DETAILS, Region
from redmark.storage.exporting.writing import Export
from redmark.storage.formats.embedded_prompts import prompt_for
from redmark.storage.importing.image_files import ImageFiles
from redmark.storage.importing.importer import Entry
from redmark.storage.importing.reading import Locator, ReadOptions
from redmark.storage.records import Annotation, Prediction, Record, StoredItem, Truth
from redmark.storage.standing import Attention

Json = dict[str, Any]  # an object of the file, as it stands
_OF_THE_ANSWER = ("annotator", "source", "explanation", "claims")


def recognises(data: Any) -> bool:
    has_images = isinstance(data, dict) and isinstance(data.get("images"), list)
    return has_images and ("annotations" in data or "categories" in data)


def read(path: Path, options: ReadOptions, data: Json) -> Iterator[Entry]:
    """An object with a `score` is a prediction. An image with no objects and no `answer` is still to be annotated."""
    reader = _Reader(path, options, data)
    return (Entry(f"image {number}", partial(reader.record, image)) for number, image in enumerate(data["images"], 1))


def _is_scored(found: Json) -> bool:
    return found.get("score") is not None


class _Reader:
    def __init__(self, path: Path, options: ReadOptions, data: Json) -> None:
        self.run = path.stem
        self.options = options
        self.locator = Locator(path, options, by_name=True)
        self.labels = {category["id"]: category["name"] for category in data.get("categories", [])}
        self.objects: defaultdict[object, list[Json]] = defaultdict(list)
        for found in data.get("annotations", []):
            self.objects[found["image_id"]].append(found)
        self.is_a_run = any(map(_is_scored, data.get("annotations", [])))

    def record(self, image: Json, files: ImageFiles) -> Record:
        file = self.locator.find(image["file_name"])
        boxed = [found for found in self.objects[image["id"]] if "bbox" in found]
        size = files[file].size
        stated = (image.get("width"), image.get("height"))
        if boxed and all(stated) and stated != size:
            raise ValueError(
                f"its boxes are for a {stated[0]}×{stated[1]} image, and "
                f"{image['file_name']} is {size[0]}×{size[1]} upright"
            )
        return Record(
            id=image.get("item_id"),
            image=file,
            references=[self.locator.find(name) for name in image.get("references", [])],
            prompt=self._prompt(image, file),
            question=image.get("question", ""),
            meta=image.get("meta", {}),
            annotations=self._annotations(image, [found for found in boxed if not _is_scored(found)]),
            predictions=[self._prediction(list(filter(_is_scored, boxed)))] if self.is_a_run else [],
        )

    def _prompt(self, image: Json, file: str) -> str:
        captions = (found["caption"] for found in self.objects[image["id"]] if "caption" in found)
        stated: str = image.get("prompt") or image.get("caption") or next(captions, "")
        if stated or image.get("question"):
            return stated
        return prompt_for(Path(file), self.options) or self.options.default_prompt

    def _annotations(self, image: Json, drawn: list[Json]) -> list[Annotation]:
        answer = image.get("answer", False if drawn else None)
        if answer is None:
            return []
        details = {"annotator": "coco"} | {key: image[key] for key in _OF_THE_ANSWER if key in image}
        return [Annotation.model_validate({"answer": answer, "boxes": list(map(self._region, drawn)), **details})]

    def _prediction(self, scored: list[Json]) -> Prediction:
        """A detection's score is its confidence in an error, and a detector that finds none passes the image."""
        surest_first = sorted(scored, key=lambda found: -found["score"])
        confidence = surest_first[0]["score"] if scored else 0
        return Prediction(
            run=self.run,
            answer=not scored,
            boxes=list(map(self._region, surest_first)),
            p_false=confidence if 0 <= confidence <= 1 else None,
            score=1 - confidence,
        )

    def _region(self, found: Json) -> Region:
        x, y, width, height = found["bbox"]
        details = {key: found[key] for key in REGION_DETAILS if found.get(key) not in (None, "")}
        bbox = [x, y, round(x + width, 6), round(y + height, 6)]
        return Region.model_validate({"bbox": bbox, "label": self.labels.get(found.get("category_id"), ""), **details})


def write(export: Export) -> None:
    categories = {label: number for number, label in enumerate(export.labels, 1)}
    images: defaultdict[str, list[Json]] = defaultdict(list)  # by split
    objects: defaultdict[str, list[Json]] = defaultdict(list)
    for item, truth in export.truths():
        split = export.split(item)
        images[split].append(_image_entry(export, item, truth))
        for region in truth.boxes:
            box = region.bbox
            entry = {
                "id": len(objects[split]) + 1,
                "image_id": item.pk,
                "category_id": categories.setdefault(region.label, len(categories) + 1),
                "iscrowd": 0,
                "area": box.area,
                "bbox": [box.x1, box.y1, round(box.width, 6), round(box.height, 6)],
            }
            objects[split].append(entry | region.model_dump(include=set(REGION_DETAILS), exclude_defaults=True))
    for split in images:
        content = {
            "info": {"description": "Errors in generated images"},
            "categories": [{"id": number, "name": label} for label, number in categories.items()],
            "images": images[split],
            "annotations": objects[split],
        }
        (export.folder / f"{split}.json").write_bytes(pydantic_core.to_json(content))


def _image_entry(export: Export, item: StoredItem, truth: Truth) -> Json:
    entry = {
        "id": item.pk,
        "file_name": export.image(item.image),
        "width": item.width,
        "height": item.height,
        "item_id": item.id,
        "prompt": item.prompt,
        "question": item.question,
        "references": list(map(export.image, item.references)),
        "meta": item.meta,
        **truth.model_dump(include={"answer", *_OF_THE_ANSWER}),
    }
    if item.attention == Attention.BOXES_DIFFER and not truth.boxes:
        entry["annotator"] = "consensus"  # a verdict that was agreed without its boxes is no one person's answer
    return entry
