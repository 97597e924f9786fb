"""COCO. Its boxes are [x, y, width, height]; prompts and verdicts ride along as further keys of an image."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pydantic_core

from redmark.models.verdict import REGION_DETAILS
from redmark.storage.exporting.writing import Export
from redmark.storage.formats.embedded_prompts import prompt_for
from redmark.storage.importing.image_files import ImageFiles
from redmark.storage.importing.importer import Entry
from redmark.storage.importing.reading import Locator, ReadOptions
from redmark.storage.records import Record
from redmark.storage.standing import Attention


def recognises(data: Any) -> bool:
    return (
        isinstance(data, dict)
        and isinstance(data.get("images"), list)
        and ("annotations" in data or "categories" in data)
    )


def read(path: Path, options: ReadOptions, data: dict[str, Any]) -> Iterator[Entry]:
    """An object with a `score` is a prediction. An image with no objects and no `answer` is still to be annotated."""
    locator, objects = Locator(path, options, by_name=True), defaultdict(list)
    names = {category["id"]: category["name"] for category in data.get("categories", [])}
    for found in data.get("annotations", []):
        objects[found["image_id"]].append(found)

    def region(found: dict[str, Any]) -> dict[str, Any]:
        x, y, width, height = found["bbox"]
        details = {key: found[key] for key in REGION_DETAILS if found.get(key) not in (None, "")}
        return {
            "bbox": [x, y, round(x + width, 6), round(y + height, 6)],
            "label": names.get(found.get("category_id"), ""),
            **details,
        }

    def record(image: dict[str, Any], pictures: ImageFiles) -> Record:
        file, mine = locator.find(image["file_name"]), objects[image["id"]]
        drawn = [region(found) for found in mine if "bbox" in found and "score" not in found]
        scored = sorted(
            (found for found in mine if "bbox" in found and "score" in found), key=lambda found: -found["score"]
        )
        size, stated = pictures[file][1:], (image.get("width"), image.get("height"))
        if (drawn or scored) and all(stated) and stated != size:
            raise ValueError(
                f"its boxes are for a {stated[0]}×{stated[1]} image, and "
                f"{image['file_name']} is {size[0]}×{size[1]} upright"
            )
        prompt = (
            image.get("prompt")
            or image.get("caption")
            or next((found["caption"] for found in mine if "caption" in found), "")
        )
        answer = image.get("answer", False if drawn else None)
        truth = {"annotator": "coco", "answer": answer, "boxes": drawn} | {
            key: image[key] for key in ("annotator", "source", "explanation") if key in image
        }
        return Record.model_validate(
            {
                "id": image.get("item_id"),
                "image": file,
                "references": [locator.find(name) for name in image.get("references", [])],
                "prompt": prompt
                or ("" if image.get("question") else prompt_for(Path(file), options) or options.default_prompt),
                "question": image.get("question", ""),
                "meta": image.get("meta", {}),
                "annotations": [] if answer is None else [truth],
                "predictions": [{"run": path.stem, "answer": False, "boxes": list(map(region, scored))}]
                if scored
                else [],
            }
        )

    return (Entry(f"image {number}", partial(record, image)) for number, image in enumerate(data["images"], 1))


def write(export: Export) -> None:
    categories = {label: number for number, label in enumerate(export.labels, 1)}
    files: defaultdict[str, dict[str, list[Any]]] = defaultdict(lambda: {"images": [], "annotations": []})
    for item, truth in export.truths():
        file = files[export.split(item)]
        image = {
            "id": item.pk,
            "file_name": export.image(item.image),
            "width": item.width,
            "height": item.height,
            "item_id": item.id,
        }
        image |= {
            "prompt": item.prompt,
            "question": item.question,
            "references": list(map(export.image, item.references)),
            "meta": item.meta,
        }
        image |= truth.model_dump(include={"answer", "explanation", "annotator", "source"})
        # A verdict that was agreed without its boxes is no one person's answer.
        file["images"].append(
            image | ({"annotator": "consensus"} if item.attention == Attention.BOXES_DIFFER and not truth.boxes else {})
        )
        for region in truth.boxes:
            box, category = region.bbox, categories.setdefault(region.label, len(categories) + 1)
            found: dict[str, object] = {
                "id": len(file["annotations"]) + 1,
                "image_id": item.pk,
                "category_id": category,
                "iscrowd": 0,
                "area": box.area,
            }
            found |= {"bbox": [box.x1, box.y1, round(box.width, 6), round(box.height, 6)]}
            file["annotations"].append(found | region.model_dump(include=set(REGION_DETAILS), exclude_defaults=True))
    common = {
        "info": {"description": "Errors in generated images"},
        "categories": [{"id": n, "name": label} for label, n in categories.items()],
    }
    for split, file in files.items():
        (export.folder / f"{split}.json").write_bytes(pydantic_core.to_json(common | file))
