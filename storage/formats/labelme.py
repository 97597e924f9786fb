"""labelme, which saves a JSON file beside each image. Its shapes are in pixels."""

import math
from collections.abc import Iterator
from typing import Any

from redmark.storage.formats.coco import require_size
from redmark.storage.importing.answers import choose_field
from redmark.storage.importing.image_files import ImageFiles
from redmark.storage.importing.importer import Entry
from redmark.storage.importing.listing import Listed
from redmark.storage.importing.locating import Locator
from redmark.storage.importing.prompts import PromptFinder
from redmark.storage.records import Record


def recognises(data: Any) -> bool:
    return isinstance(data, dict) and isinstance(data.get("shapes"), list) and "imagePath" in data


def read(file: Listed, finder: PromptFinder, data: dict[str, Any]) -> Iterator[Entry]:
    """Each shape is an error. With none, a ticked flag such as "pass" gives the verdict."""
    batch = finder.batch
    data.pop("imageData", None)  # a copy of the image, which would wait in memory

    def record(image_files: ImageFiles) -> Record:
        image = Locator(file, batch, foreign=True).find(data["imagePath"])
        stated = data.get("prompt") or data.get("caption")
        fields = {"prompt": stated, "meta": {}} if stated else finder.fields_for(image)
        boxes = [_region(shape) for shape in data["shapes"]]
        if boxes:
            require_size((data.get("imageWidth"), data.get("imageHeight")), image_files[image].size, data["imagePath"])
            batch.note("labelme's shapes were read as errors, each as the box around it.")
        flags = [name for name, is_ticked in (data.get("flags") or {}).items() if is_ticked]
        if flags:
            fields["meta"]["flags"] = flags
        field = choose_field({"flags": flags}, batch.options) if flags else None
        verdicts = {field.read(flag) for flag in flags if field and field.knows(flag)} - {None}
        if len(verdicts) > 1:
            raise ValueError("its flags say both that it passes and that it fails")
        answers = verdicts or ([False] if boxes else [])
        annotations = [{"annotator": "labelme", "answer": answer, "boxes": boxes} for answer in answers]
        return Record.model_validate(fields | {"image": image, "annotations": annotations})

    yield Entry("", record, data["imagePath"])


def _region(shape: dict[str, Any]) -> dict[str, Any]:
    points = shape["points"]
    if shape.get("shape_type") == "circle":
        x, y = points[0]
        radius = math.dist(*points)
        points = [(max(x - radius, 0), max(y - radius, 0)), (x + radius, y + radius)]
    xs, ys = zip(*points, strict=True)
    if min(xs) == max(xs) or min(ys) == max(ys):
        raise ValueError(f'its {shape.get("shape_type", "shape")} "{shape.get("label")}" has no area to box')
    bbox = [round(edge, 2) for edge in (min(xs), min(ys), max(xs), max(ys))]
    return {"bbox": bbox, "label": shape.get("label") or "", "note": shape.get("description") or ""}
