"""Label Studio's JSON and JSON-MIN. Its boxes are percentages, rotated clockwise about their top left corner."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from redmark.models.verdict import Box, Size
from redmark.storage.formats.table import Columns, RowReader
from redmark.storage.importing import answers
from redmark.storage.importing.image_files import ImageFiles
from redmark.storage.importing.importer import MISSHAPEN, Entry, refusal
from redmark.storage.importing.listing import Listed
from redmark.storage.importing.locating import Locator
from redmark.storage.importing.prompts import PromptFinder
from redmark.storage.importing.reading import Row, plain_name
from redmark.storage.records import Annotation, Prediction, Record

Json = dict[str, Any]  # an object of the file, as it stands
WRONG_WORDS = "wrong_words"
_BOOKKEEPING = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time"}
_SHAPES = ("width", "points", "radiusX")  # a key that each kind of outline has


def recognises(data: Any) -> bool:
    top = [task for task in data[:1000] if isinstance(task, dict)] if isinstance(data, list) else []
    return bool(top) and (isinstance(top[0].get("data"), dict) or any("annotation_id" in task for task in top))


def read(file: Listed, finder: PromptFinder, tasks: list[Any]) -> Iterator[Entry]:
    reader = _Reader(file, finder, tasks)
    for number, task in enumerate(reader.tasks, 1):
        yield Entry(f"task {number}", partial(reader.record, task), task.get("data") if isinstance(task, dict) else "")


def read_csv(file: Listed, finder: PromptFinder, rows: Iterator[Row]) -> Iterator[Entry]:
    """It has the same columns as JSON-MIN, with JSON in some cells."""
    tasks = []
    for row in rows:
        if row.fault:
            yield refusal(row.where, row.fault, row.cells)
        else:
            tasks.append({name: _parsed(cell) for name, cell in row.cells.items() if cell != ""})
    yield from read(file, finder, tasks)


def _parsed(cell: Any) -> Any:
    with suppress(ValueError):
        if isinstance(cell, str) and cell.startswith(("[", "{")):
            return json.loads(cell)
    return cell


def _choices_in(results: list[Json]) -> dict[str, list[Any]]:
    """Those about the whole image, by the name of their control."""
    return {
        result.get("from_name", ""): result["value"]["choices"]
        for result in results
        if result.get("value", {}).get("choices") and not _is_a_shape(result["value"])
    }


def _is_a_shape(value: Json) -> bool:
    return any(key in value for key in _SHAPES)


def _predictions_of(task: Json) -> list[Json]:
    """An export lists predictions by number only, and spells out those that an annotator started from."""
    started_from = [done.get("prediction") for done in task.get("annotations") or []]
    return [one for one in (*(task.get("predictions") or []), *started_from) if one and isinstance(one, dict)]


def _run(prediction: Json) -> str:
    return str(prediction.get("model_version") or "label-studio")


class _Reader:
    def __init__(self, file: Listed, finder: PromptFinder, tasks: list[Any]) -> None:
        self.finder = finder
        self.batch = finder.batch
        self.columns = Columns(self.batch.options, with_answers=False)  # a task's data is what annotators were shown
        self.tasks = [
            self._unabridged(task) if isinstance(task, dict) and "data" not in task else task for task in tasks
        ]
        self.rows = RowReader(Locator(file, self.batch, self._references, foreign=True), self.columns)
        self.verdict = self._choose_verdict(file)

    def _references(self) -> Iterator[object]:
        for task in self.tasks:
            with suppress(*MISSHAPEN):  # such a task is refused when its turn comes
                yield task["data"][self.columns.column_for("image", task["data"])]

    def _choose_verdict(self, file: Listed) -> answers.AnswerField | None:
        """One field for the whole file. Without one, an answer that has only choices would be lost."""
        values: defaultdict[str, set[object]] = defaultdict(set)
        is_needed = False
        for task in self.tasks:
            with suppress(*MISSHAPEN):  # such a task is refused when its turn comes
                for judged in (*(task.get("annotations") or []), *_predictions_of(task)):
                    results = [] if judged.get("was_cancelled") else judged.get("result") or []
                    for name, chosen in _choices_in(results).items():
                        values[name].update(chosen)
                        is_needed = is_needed or not any(_is_a_shape(result["value"]) for result in results)
        field = answers.choose_field(values, self.batch.options)
        if field:
            self.batch.note(f"{file.name}: {field.describe(values[field.name])}")
        elif is_needed and "answer" not in self.batch.options.columns:
            raise answers.unclear(values)
        for name in values.keys() - {field and field.name}:
            self.batch.note(f'{file.name}: "{name}" is not the verdict, and is kept in each annotation\'s comment.')
        return field

    def record(self, task: Json, image_files: ImageFiles) -> Record:
        fields = self.rows.fields(task["data"], image_files)
        if not (fields.get("prompt") or fields.get("question")):
            found = self.finder.fields_for(fields["image"])
            fields |= {"prompt": found["prompt"], "meta": found["meta"] | fields.get("meta", {})}
        size = image_files[fields["image"]].size
        by_run = {_run(predicted): self._prediction(predicted, size) for predicted in _predictions_of(task)}
        annotations = [self._annotation(done, size) for done in task.get("annotations") or []]
        return Record.model_validate(fields | {"annotations": annotations, "predictions": list(by_run.values())})

    def _prediction(self, predicted: Json, size: Size) -> Prediction:
        """Label Studio's score is the confidence in the prediction itself. One with no verdict is only a score."""
        judgement = self._judgement(predicted.get("result") or [], size)
        score = predicted.get("score")
        p_false = None
        if score is not None and judgement["answer"] is not None:
            score = score if judgement["answer"] else 1 - score
            p_false = 1 - score if 0 <= score <= 1 else None
        return Prediction.model_validate({"run": _run(predicted), "score": score, "p_false": p_false, **judgement})

    def _annotation(self, done: Json, size: Size) -> Annotation:
        fields = {} if done.get("was_cancelled") else self._judgement(done["result"], size)
        if fields.get("answer") is not None:
            fields["kind"] = "review" if done.get("ground_truth") else "answer"
        else:
            fields["kind"] = "skip"
            if not done.get("was_cancelled"):
                fields["comment"] = fields["comment"] or "Submitted with no verdict and no box."
                self.batch.note("Annotations with neither a verdict nor a box were read as skips.")
        if who := done.get("completed_by"):
            fields["annotator"] = str((who.get("email") or who["id"]) if isinstance(who, dict) else who)
        return Annotation(
            source=done.get("source", "person"),
            shown_run=_run(done["prediction"]) if done.get("prediction") else None,
            seconds=done.get("lead_time"),
            created_at=done.get("updated_at") or done.get("created_at"),
            **fields,
        )

    def _judgement(self, results: list[Json], size: Size) -> Json:
        """A box and its texts are separate results with one id."""
        regions: defaultdict[object, Json] = defaultdict(dict)
        remarks: list[str] = []
        comments: list[str] = []
        claims = []
        for position, result in enumerate(results):
            value = result.get("value", {})
            name = result.get("from_name")
            if name == WRONG_WORDS:
                claims.append({"span": [value["start"], value["end"]], "kind": value["labels"][0], "holds": 0})
            elif _is_a_shape(value):
                regions[result.get("id", position)] |= _region_fields(result, size)
            elif "rle" in value:
                raise ValueError("it has a brush mask, and Redmark reads rectangles, ellipses and polygons")
            elif "text" in value and "start" not in value:
                remarks += _as_list(value["text"])
            elif value and not (self.verdict and name == self.verdict.name):
                said = value.get("choices") or [f"{key} {part}" for key, part in value.items()]
                comments.append(f"{name}: {', '.join(map(str, said))}")
        answer = self._answer(results)
        return {
            "answer": False if (regions or claims) and answer is None else answer,
            "claims": claims,
            "boxes": list(regions.values()),
            "explanation": "\n".join(remarks),
            "comment": "\n".join(comments),
        }

    def _answer(self, results: list[Json]) -> bool | None:
        if not self.verdict:
            return None
        meanings = set(map(self.verdict.read, _choices_in(results).get(self.verdict.name, [])))
        if len(meanings) > 1:
            raise ValueError(f'its choices in "{self.verdict.name}" contradict each other')
        return meanings.pop() if meanings else None

    def _unabridged(self, row: Json) -> Json:
        """A JSON-MIN row as a task. It keeps no ids, so texts go with boxes only where there is one for each."""
        data = {}
        boxes = []
        choices = []
        texts = []
        for name, value in row.items():
            if isinstance(value, list) and value and isinstance(value[0], dict) and "original_width" in value[0]:
                boxes += value
            elif name.lower() in ("explanation", "note", "notes"):
                texts += _as_list(value)
            elif name in _BOOKKEEPING:
                continue
            elif name not in self.columns.fields_of(tuple(row)) and self._is_a_choice(name, value):
                choices.append({"from_name": name, "value": value if isinstance(value, dict) else {"choices": [value]}})
            else:
                data[name] = value
        if len(texts) == len(boxes):
            results = [{"value": box | {"text": [text]}} for box, text in zip(boxes, texts, strict=True)]
        else:
            results = [*({"value": box} for box in boxes), {"value": {"text": texts}}]
        done = row | {"completed_by": row.get("annotator"), "result": [*results, *choices]}
        return {"data": data, "annotations": [done] if row.get("annotation_id") else []}

    def _is_a_choice(self, name: str, value: object) -> bool:
        """JSON-MIN mixes a task's data with its answers, so this goes by the value."""
        if isinstance(value, dict):
            return "choices" in value
        is_chosen = plain_name(name) == plain_name(self.batch.options.columns.get("answer", ""))
        return isinstance(value, str) and (is_chosen or answers.may_be_a_verdict(value, self.batch.options))


def _as_list(texts: Any) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts or [])


def _region_fields(result: Json, size: Size) -> Json:
    value = result["value"]
    fields: Json = {"bbox": _box(value, size), **(result.get("meta") or {}).get("redmark", {})}
    if labels := next((value[key] for key in value if key.endswith("labels") and value[key]), None):
        fields["label"] = labels[0]
    if words := _as_list(value.get("text") or value.get("choices")):
        name = result.get("from_name")
        fields[name if name in ("fix", "action") else "note"] = "\n".join(words)
    return fields


def _box(value: Json, size: Size) -> list[float]:
    """The upright box around a rectangle, an ellipse or a polygon."""
    across = size[0] / 100
    down = size[1] / 100
    if "points" in value:
        corners = [(x * across, y * down) for x, y in value["points"]]
    else:
        if "radiusX" in value:  # x and y are its middle
            offsets = [(dx * value["radiusX"], dy * value["radiusY"]) for dx in (-1, 1) for dy in (-1, 1)]
        elif "height" in value:
            offsets = [(dx, dy) for dx in (0, value["width"]) for dy in (0, value["height"])]
        else:
            raise ValueError("it has a key point, and Redmark reads rectangles, ellipses and polygons")
        angle = math.radians(value.get("rotation") or 0)
        cos = math.cos(angle)
        sin = math.sin(angle)
        corners = [
            ((value["x"] + dx * cos) * across - dy * sin * down, (value["y"] + dy * cos) * down + dx * sin * across)
            for dx, dy in offsets
        ]
    xs, ys = zip(*corners, strict=True)
    edges = [round(edge, 2) for edge in (min(xs), min(ys), max(xs), max(ys))]
    is_a_hull = value.get("rotation") or "radiusX" in value  # it may well stick out of the image
    return list(Box.within(edges, size) or edges) if is_a_hull else edges
