"""Annotations and predictions as people write them, put in the record's own shape. What is left out is reported."""

from collections.abc import Callable
from typing import Any

from redmark.models.verdict import Claim, Region
from redmark.storage.records import Annotation, Prediction

BOX_LISTS = ("boxes", "errors", "bboxes", "regions")  # a verifier's reply says `errors`
_KEYS = {"annotations": frozenset(Annotation.model_fields), "predictions": frozenset(Prediction.model_fields)}
_BOX_KEYS = frozenset(Region.model_fields)
_CLAIM_KEYS = frozenset(Claim.model_fields)
_NAMES = ("annotator", "run")
Note = Callable[[str], None]


def tidy(entries: list[Any], field: str, note: Note) -> list[Any]:
    """`field` is "annotations" or "predictions". The entries are changed in place."""
    known = _KEYS[field]
    for entry in entries:
        if not isinstance(entry, dict):
            continue  # validation refuses it
        if None in entry.values() or "" in entry.values():
            _drop_absent(entry)
        if not known.issuperset(entry):
            _gather_boxes(entry)
            _note_unknown(entry, known, field, note)
        if boxes := entry.get("boxes"):
            entry["boxes"] = _tidy_boxes(boxes, note)
        if isinstance(claims := entry.get("claims"), list):
            for claim in claims:
                _tidy_part(claim, _CLAIM_KEYS, "claims", note)
    return entries


def _drop_absent(entry: dict[str, Any]) -> None:
    """Arrow gives every entry the keys that any of them has, so a null means that the key is absent."""
    for key in [key for key, value in entry.items() if value is None or (value == "" and key in _NAMES)]:
        del entry[key]


def _gather_boxes(entry: dict[str, Any]) -> None:
    lists = {name: entry.pop(name) for name in BOX_LISTS if isinstance(entry.get(name), list)}
    if entry.get("bbox"):
        lists["bbox"] = [{key: entry.pop(key) for key in _BOX_KEYS if key in entry}]
    filled = [name for name, boxes in lists.items() if boxes]
    if len(filled) > 1:
        raise ValueError(f'it has boxes under both "{filled[0]}" and "{filled[1]}"')
    if filled:
        entry["boxes"] = lists[filled[0]]
        if "kind" not in entry and "status" not in entry:
            entry.setdefault("answer", False)


def _tidy_boxes(boxes: Any, note: Note) -> Any:
    if not isinstance(boxes, list):
        return boxes
    if isinstance(boxes[0], int | float):  # the corners of one box
        boxes = [boxes]
    regions = [{"bbox": box} if isinstance(box, list) else box for box in boxes]
    for region in regions:
        _tidy_part(region, _BOX_KEYS, "boxes", note)
    return regions


def _tidy_part(part: Any, known: frozenset[str], field: str, note: Note) -> None:
    if isinstance(part, dict):
        if None in part.values():
            _drop_absent(part)
        if not known.issuperset(part):
            _note_unknown(part, known, field, note)


def _note_unknown(entry: dict[str, Any], known: frozenset[str], field: str, note: Note) -> None:
    for key in sorted(entry.keys() - known):
        if entry[key] != []:
            note(f'The key "{key[:60]}" of {field} is not one of Redmark\'s, and was left out.')
