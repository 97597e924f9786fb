"""Reading COCO. Its boxes are [x, y, width, height]."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from redmark.models.verdict import REGION_DETAILS, Region, Size
from redmark.storage.formats.coco_truths import OF_THE_ANSWER
from redmark.storage.importing.image_files import ImageFiles
from redmark.storage.importing.importer import Entry, refusal
from redmark.storage.importing.listing import Listed
from redmark.storage.importing.locating import Locator
from redmark.storage.importing.prompts import PromptFinder
from redmark.storage.records import Annotation, Prediction, Record

Json = dict[str, Any]  # an object of the file, as it stands
# An image's other keys go to its meta.
_READ_KEYS = {"id", "file_name", "width", "height", "item_id", "prompt", "caption", "question", "references", "meta"}
_READ_KEYS |= {"answer", *OF_THE_ANSWER}


def recognises(data: Any) -> bool:
    has_images = isinstance(data, dict) and isinstance(data.get("images"), list)
    return has_images and ("annotations" in data or "categories" in data)


def read(file: Listed, finder: PromptFinder, data: Json) -> Iterator[Entry]:
    """An object with a `score` is a prediction. An image with no objects and no `answer` is still to be annotated."""
    reader = _Reader(file, finder, data)
    for number, image in enumerate(data["images"], 1):
        yield Entry(f"image {number}", partial(reader.record, image), image)
    for image_id, objects in reader.objects.items():
        if image_id not in reader.uses_of_id:
            yield refusal(f"image_id {image_id}", f"{len(objects):,} annotations have it, and no image has that id")


def require_size(stated: tuple[Any, Any], size: Size, name: str) -> None:
    if all(stated) and tuple(map(float, stated)) != size:
        raise ValueError(
            f"its boxes are for a {stated[0]}×{stated[1]} image, and {name} is {size[0]}×{size[1]} upright"
        )


def _key(value: object) -> str:
    """1, 1.0 and "1" are one id."""
    return str(value).removesuffix(".0")


def _is_scored(found: Json) -> bool:
    return found.get("score") is not None


class _Reader:
    def __init__(self, file: Listed, finder: PromptFinder, data: Json) -> None:
        self.run = file.path.stem
        self.finder = finder
        images = [image for image in data["images"] if isinstance(image, dict)]
        self.locator = Locator(file, finder.batch, lambda: (image.get("file_name") for image in images), foreign=True)
        self.uses_of_id = Counter(_key(image.get("id")) for image in images)
        self.labels = {_key(category["id"]): category["name"] for category in data.get("categories") or []}
        self.objects: defaultdict[str, list[Json]] = defaultdict(list)
        for found in data.get("annotations") or []:
            self.objects[_key(found["image_id"])].append(found)
        self.is_a_run = any(map(_is_scored, data.get("annotations") or []))

    def record(self, image: Json, files: ImageFiles) -> Record:
        file = self.locator.find(image["file_name"])
        objects = self.objects.get(_key(image["id"]), [])
        if objects and self.uses_of_id[_key(image["id"])] > 1:
            raise ValueError(f"another image has its id {image['id']} too, so its annotations could be either's")
        fields = self._prompt(image, objects, file)
        boxed = [found for found in objects if "caption" not in found or found.get("bbox")]
        if boxed:
            require_size((image.get("width"), image.get("height")), files[file].size, image["file_name"])
        others = {key: value for key, value in image.items() if key not in _READ_KEYS and value not in (None, "")}
        return Record(
            id=image.get("item_id") or fields.get("id"),
            image=file,
            references=[self.locator.find(name) for name in image.get("references") or []],
            prompt=fields["prompt"],
            question=image.get("question") or "",
            meta=fields["meta"] | others | (image.get("meta") or {}),
            annotations=self._annotations(image, [found for found in boxed if not _is_scored(found)]),
            predictions=[self._prediction(list(filter(_is_scored, boxed)))] if self.is_a_run else [],
        )

    def _prompt(self, image: Json, objects: list[Json], file: str) -> Json:
        captions = [found["caption"] for found in objects if found.get("caption")]
        stated = image.get("prompt") or image.get("caption")
        if not stated and len(set(captions)) > 1:
            self.finder.batch.note("Where an image has several captions, the first is its prompt.")
        if stated or captions or image.get("question"):
            return {"prompt": stated or next(iter(captions), ""), "meta": {}}
        return self.finder.fields_for(file)

    def _annotations(self, image: Json, drawn: list[Json]) -> list[Annotation]:
        answer = False if drawn and image.get("answer") is None else image.get("answer")
        if answer is None:
            return []
        details = {"annotator": "coco"} | {key: image[key] for key in OF_THE_ANSWER if image.get(key)}
        return [Annotation.model_validate({"answer": answer, "boxes": list(map(self._region, drawn)), **details})]

    def _prediction(self, scored: list[Json]) -> Prediction:
        """A detection's score is its confidence in an error, and a detector that finds none passes the image."""
        surest_first = sorted(scored, key=lambda found: -float(found["score"]))
        confidence = float(surest_first[0]["score"]) if scored else 0
        return Prediction(
            run=self.run,
            answer=not scored,
            boxes=list(map(self._region, surest_first)),
            p_false=confidence if 0 <= confidence <= 1 else None,
            score=1 - confidence,
        )

    def _region(self, found: Json) -> Region:
        x, y, width, height = map(float, found.get("bbox") or _around_polygons(found))
        details = {key: found[key] for key in REGION_DETAILS if found.get(key) not in (None, "")}
        bbox = [x, y, round(x + width, 6), round(y + height, 6)]
        category = found.get("category_id")
        if category is not None and _key(category) not in self.labels:
            self.finder.batch.note(f"No category has the id {category}, so its boxes have no label.")
        return Region.model_validate({"bbox": bbox, "label": self.labels.get(_key(category), ""), **details})


def _around_polygons(found: Json) -> list[float]:
    polygons = found.get("segmentation")
    if not (polygons and isinstance(polygons, list)):
        raise ValueError("one of its annotations has neither a bbox nor a polygon")
    xs = [x for polygon in polygons for x in polygon[0::2]]
    ys = [y for polygon in polygons for y in polygon[1::2]]
    return [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]
