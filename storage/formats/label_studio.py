"""Label Studio's JSON and JSON-MIN. Its boxes are percentages, rotated clockwise about their top left corner."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, get_args
from xml.sax.saxutils import quoteattr

from redmark.models.verdict import ClaimKind, Judgement, Size
from redmark.storage.exporting.writing import Export
from redmark.storage.formats.table import RowReader
from redmark.storage.importing.image_files import ImageFiles
from redmark.storage.importing.importer import Entry
from redmark.storage.importing.reading import Locator, ReadOptions
from redmark.storage.records import Annotation, Prediction, Record
from redmark.storage.rows import read_records

_VERDICTS = dict.fromkeys(("true", "yes", "pass", "correct", "match", "matches"), True)
_VERDICTS |= dict.fromkeys(("false", "no", "fail", "incorrect", "mismatch", "wrong"), False)
_EDITABLE = {"bbox", "label", "note", "fix", "action"}  # the config has controls for these; the rest rides in `meta`
_WRONG_WORDS = "wrong_words"
_BOOKKEEPING = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time"}


def recognises(data: Any) -> bool:
    first = data[0] if isinstance(data, list) and data and isinstance(data[0], dict) else {}
    return isinstance(first.get("data"), dict) or "annotation_id" in first


def read(path: Path, options: ReadOptions, tasks: list[Any]) -> Iterator[Entry]:
    reader = RowReader(path, options)
    reader.locator = Locator(path, options, by_name=True)

    def record(task: dict[str, Any], pictures: ImageFiles) -> Record:
        task = task if "data" in task else _unabridged(task, reader)
        item = reader.record(task["data"], pictures)
        size = pictures[item.image][1:]
        done = task.get("annotations") or []
        # An export lists predictions by number only, and spells out those that an annotator started from.
        predicted = [
            p for p in (*task.get("predictions", []), *(a.get("prediction") for a in done)) if p and isinstance(p, dict)
        ]
        by_run = {_run(p): _prediction(p, size) for p in predicted}
        return item.model_copy(
            update={"annotations": [_annotation(a, size) for a in done], "predictions": list(by_run.values())}
        )

    return (Entry(f"task {number}", partial(record, task)) for number, task in enumerate(tasks, 1))


def _run(prediction: dict[str, Any]) -> str:
    return str(prediction.get("model_version") or "label-studio")


def _prediction(predicted: dict[str, Any], size: Size) -> Prediction:
    """Label Studio's score is the confidence in the prediction itself. One with no verdict is only a score."""
    judgement = _judgement(predicted.get("result") or [], size)
    confidence = predicted.get("score")
    if confidence is None or judgement["answer"] is None:
        return Prediction(run=_run(predicted), score=confidence, **judgement)
    score = confidence if judgement["answer"] else 1 - confidence
    return Prediction(run=_run(predicted), score=score, p_false=1 - score if 0 <= score <= 1 else None, **judgement)


def _confidence(prediction: Prediction) -> float | None:
    if prediction.answer is None:
        return prediction.score
    if prediction.p_false is None:
        return None
    return 1 - prediction.p_false if prediction.answer else prediction.p_false


def _annotation(done: dict[str, Any], size: Size) -> Annotation:
    who = done.get("completed_by") or "label-studio"
    judgement = {} if done.get("was_cancelled") else _judgement(done["result"], size)
    undecided = judgement.get("answer") is None
    return Annotation(
        annotator=str((who.get("email") or who["id"]) if isinstance(who, dict) else who),
        kind="skip" if undecided else "review" if done.get("ground_truth") else "answer",
        source=done.get("source", "person"),
        comment="Submitted with no verdict and no box." if undecided and judgement else "",
        shown_run=_run(done["prediction"]) if done.get("prediction") else None,
        seconds=done.get("lead_time"),
        created_at=done.get("updated_at") or done.get("created_at"),
        **judgement,
    )


def _judgement(results: list[dict[str, Any]], size: Size) -> dict[str, Any]:
    """A box and its texts are separate results with one id."""
    regions: defaultdict[object, dict[str, Any]] = defaultdict(dict)
    answer = None
    remarks: list[str] = []
    claims = []
    for index, result in enumerate(results):
        value, name = result.get("value", {}), result.get("from_name")
        words = value.get("text") or value.get("choices") or []
        words = [words] if isinstance(words, str) else words
        if name == _WRONG_WORDS:
            claims.append({"span": [value["start"], value["end"]], "kind": value["labels"][0], "holds": 0})
        elif "width" in value or "points" in value:
            region = regions[result.get("id", index)]
            region["bbox"] = _box(value, size)
            region |= (result.get("meta") or {}).get("redmark", {})
            if labels := value.get("rectanglelabels") or value.get("polygonlabels") or value.get("labels"):
                region["label"] = labels[0]
            if words:
                region[name if name in ("fix", "action") else "note"] = "\n".join(words)
        elif "choices" in value and (answer is None or name == "verdict"):
            answer = _VERDICTS.get(words[0].strip().lower()) if words else None
            remarks += words if answer is None else []
        else:
            remarks += words
    return {
        "answer": False if (regions or claims) and answer is None else answer,
        "claims": claims,
        "boxes": list(regions.values()),
        "explanation": "\n".join(remarks),
    }


def _box(value: dict[str, Any], size: Size) -> list[float]:
    """The upright box around a rectangle or a polygon."""
    across, down = size[0] / 100, size[1] / 100
    if "points" in value:
        corners = [(x * across, y * down) for x, y in value["points"]]
    else:
        x, y, width, height = value["x"] * across, value["y"] * down, value["width"] * across, value["height"] * down
        angle = math.radians(value.get("rotation") or 0)
        cos, sin = math.cos(angle), math.sin(angle)
        corners = [(x + dx * cos - dy * sin, y + dx * sin + dy * cos) for dx in (0, width) for dy in (0, height)]
    xs, ys = zip(*corners, strict=True)
    return [round(edge, 2) for edge in (min(xs), min(ys), max(xs), max(ys))]


def _unabridged(row: dict[str, Any], reader: RowReader) -> dict[str, Any]:
    """A JSON-MIN row as a task. It keeps no ids, so texts go with boxes only where there is one for each."""
    fields, boxes, choices, texts = {}, [], [], list[str]()
    for name, value in row.items():
        if isinstance(value, list) and value and isinstance(value[0], dict) and "original_width" in value[0]:
            boxes += value
        elif isinstance(value, str) and value.lower() in _VERDICTS and name not in reader.mapping(row):
            choices.append({"value": {"choices": [value]}, "from_name": name})
        elif name.lower() in ("explanation", "note", "notes"):
            texts += [value] if isinstance(value, str) else value
        elif name not in _BOOKKEEPING:
            fields[name] = value
    paired = len(texts) == len(boxes)
    results = [{"value": box | ({"text": [texts[i]]} if paired else {})} for i, box in enumerate(boxes)]
    results += choices + ([] if paired else [{"value": {"text": texts}}])
    done = [row | {"completed_by": row.get("annotator"), "result": results}] if row.get("annotation_id") else []
    return {"data": fields, "annotations": done}


def _results(judgement: Judgement, size: Size) -> list[dict[str, Any]]:
    def result(name: str, kind: str, value: dict[str, Any], **more: Any) -> dict[str, Any]:
        return {"from_name": name, "to_name": "image", "type": kind, "value": value, **more}

    results = (
        [] if judgement.answer is None else [result("verdict", "choices", {"choices": [str(judgement.answer).lower()]})]
    )
    for index, region in enumerate(judgement.boxes if results else ()):
        box, shared = region.bbox, {"id": f"box{index}", "original_width": size[0], "original_height": size[1]}
        place = {
            "x": box.x1 / size[0],
            "y": box.y1 / size[1],
            "width": box.width / size[0],
            "height": box.height / size[1],
        }
        place = {name: 100 * share for name, share in place.items()} | {"rotation": 0}
        labelled = place | {"rectanglelabels": [region.label] if region.label else []}
        results.append(result("label", "rectanglelabels", labelled, **shared))
        if others := region.model_dump(exclude=_EDITABLE, exclude_defaults=True):
            results[-1]["meta"] = {"redmark": others}
        results += [
            result(name, "textarea", place | {"text": [text]}, **shared)
            for name in ("note", "fix")
            if (text := getattr(region, name))
        ]
        results += (
            [result("action", "choices", place | {"choices": [region.action]}, **shared)] if region.action else []
        )
    for claim in judgement.claims if results else ():
        if claim.fails and claim.span:
            words = {"start": claim.span[0], "end": claim.span[1], "labels": [claim.kind]}
            results.append(result(_WRONG_WORDS, "labels", words, to_name="prompt"))
    return results + (
        [result("explanation", "textarea", {"text": [judgement.explanation]})] if judgement.explanation else []
    )


def write(export: Export) -> None:
    """Each annotator's latest revision, the review as ground truth, every prediction, and a labelling config."""
    labels = dict.fromkeys(export.labels)
    for item, record in export.counted(read_records(export.connection, *export.active)):
        size, latest = (
            (item.width, item.height),
            {None if one.kind == "review" else one.annotator: one for one in record.annotations},
        )
        labels |= {
            region.label: None
            for one in (*latest.values(), *record.predictions)
            for region in one.boxes
            if region.label
        }
        image, *references = (f"/data/local-files/?d={export.image(name)}" for name in (item.image, *item.references))
        data = {
            "id": item.id,
            "image": image,
            "references": references,
            "prompt": item.prompt,
            "question": item.question,
            "meta": item.meta,
        }
        done = [
            {
                "completed_by": {"email": revision.annotator},
                "result": _results(revision, size),
                "was_cancelled": revision.answer is None,
            }
            | {
                "lead_time": revision.seconds,
                "created_at": revision.created_at,
                "ground_truth": revision.kind == "review",
                "source": revision.source,
            }
            for revision in latest.values()
        ]
        predicted = [
            {"model_version": prediction.run, "result": _results(prediction, size), "score": _confidence(prediction)}
            for prediction in record.predictions
        ]
        export.element(
            "val.json" if export.split(item) == "val" else "tasks.json",
            {"data": data, "annotations": done, "predictions": predicted},
        )
    choices = "".join(f"<Label value={quoteattr(label)}/>" for label in labels)
    kinds = "".join(f'<Label value="{kind}"/>' for kind in get_args(ClaimKind))
    (export.folder / "label_config.xml").write_text(_CONFIG.format(labels=choices, kinds=kinds), encoding="utf-8")


_CONFIG = """<View>
  <Labels name="wrong_words" toName="prompt">{kinds}</Labels>
  <Text name="prompt" value="$prompt"/>
  <Text name="question" value="$question"/>
  <Image name="image" value="$image" zoom="true"/>
  <Choices name="verdict" toName="image" choice="single-radio"><Choice value="true"/><Choice value="false"/></Choices>
  <RectangleLabels name="label" toName="image">{labels}</RectangleLabels>
  <Choices name="action" toName="image" perRegion="true">
    <Choice value="add"/><Choice value="delete"/><Choice value="modify"/>
  </Choices>
  <TextArea name="note" toName="image" perRegion="true" placeholder="What is wrong"/>
  <TextArea name="fix" toName="image" perRegion="true" placeholder="What should be there"/>
  <TextArea name="explanation" toName="image" placeholder="Explanation"/>
</View>
"""
