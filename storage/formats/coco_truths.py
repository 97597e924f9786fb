"""A workspace's truths as COCO. Prompts and verdicts ride along as further keys of an image."""

from collections import defaultdict
from typing import Any

import pydantic_core

from redmark.models.verdict import REGION_DETAILS, Region
from redmark.storage.exporting.writing import Export
from redmark.storage.records import StoredItem, Truth

Json = dict[str, Any]  # an object of the file
OF_THE_ANSWER = ("annotator", "source", "explanation", "claims")  # an image's keys, beside `answer`


def write(export: Export) -> None:
    categories = {label: number for number, label in enumerate(export.labels, 1)}
    images: defaultdict[str, list[Json]] = defaultdict(list)  # by split
    objects: defaultdict[str, list[Json]] = defaultdict(list)
    for item, truth in export.truths(only_located=True):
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
            objects[split].append(entry | _details(region))
    for split in images:
        content = {
            "info": {"description": "Errors in generated images"},
            "categories": [{"id": number, "name": label} for label, number in categories.items()],
            "images": images[split],
            "annotations": objects[split],
        }
        (export.folder / f"{split}.json").write_bytes(pydantic_core.to_json(content))


def _details(region: Region) -> Json:
    """Those that are not at their default, which is always empty."""
    return {name: value for name in REGION_DETAILS if (value := getattr(region, name))}


def _image_entry(export: Export, item: StoredItem, truth: Truth) -> Json:
    return {
        "id": item.pk,
        "file_name": export.image(item.image),
        "width": item.width,
        "height": item.height,
        "item_id": item.id,
        "prompt": item.prompt,
        "question": item.question,
        "references": list(map(export.image, item.references)),
        "meta": item.meta,
        **{name: getattr(truth, name) for name in ("answer", *OF_THE_ANSWER)},
    }
