"""Rows with named columns, from any kind of file, as records."""

import json
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, get_args

from redmark.models.errors import RedmarkError
from redmark.storage.importing import judgements
from redmark.storage.importing.answers import AnswerField, sounds_like_a_verdict
from redmark.storage.importing.image_files import ImageFiles
from redmark.storage.importing.locating import Locator
from redmark.storage.importing.reading import ReadOptions, Row, Unrecognised, plain_name
from redmark.storage.records import Author, Record

# For each field, the usual column names in order of preference, without case, spaces or underscores.
_USUAL_NAMES = {field: [plain_name(field)] for field in Record.model_fields} | {
    "image": ["image", "filename", "path", "imagepath", "filepath", "imagefile", "imagename", "file", "img"],
    "prompt": ["prompt", "caption", "text", "positiveprompt"],
    "answer": ["answer", "verdict"],
}
# The columns that go with a row's own answer. Without one, they may be about anything.
_BESIDE_AN_ANSWER = {
    "annotator": ["annotator", "rater", "worker", "workerid", "labeler", "labeller"],
    "explanation": ["explanation"],
    "source": ["source"],
    "boxes": [*judgements.BOX_LISTS, "bbox"],
    "claims": ["claims"],
}
_ANSWER_PARTS = {"answer", *_BESIDE_AN_ANSWER}
_LIKE_ANNOTATIONS = {"annotation", "annotations", "prediction", "predictions", "bbox", *judgements.BOX_LISTS}
# The fields that are not text. A spreadsheet's cell holds them as JSON.
_FIELD_TYPES: dict[str, Any] = {
    "references": list,
    "tags": list,
    "annotations": list | dict,
    "predictions": list | dict,
    "earlier_prompts": list,
    "boxes": list,
    "claims": list,
    "meta": dict,
    "gold": bool,
    "archived": bool,
}
HEADER_WITHIN = 30  # rows, below any title


class Columns:
    """Works out which column holds which field."""

    def __init__(self, options: ReadOptions, *, with_answers: bool = True) -> None:
        self.options = options
        self._usual = _USUAL_NAMES if with_answers else {**_USUAL_NAMES, "answer": []}
        known = [*_USUAL_NAMES, *_BESIDE_AN_ANSWER]
        if unknown := set(options.columns) - set(known):
            raise RedmarkError(f'A column cannot be mapped to "{min(unknown)}": choose from {", ".join(known)}.')
        self._mapped = {name: column for name, column in options.columns.items() if with_answers or name != "answer"}
        self.fields_of = lru_cache(maxsize=1000)(self._fields_of)

    def _fields_of(self, columns: tuple[str, ...]) -> dict[str, str]:
        """Column → field: those that the user mapped, and for the other fields those with a usual name."""
        by_plain_name = {plain_name(column): column for column in reversed(columns)}  # the first of a name wins
        chosen = {}
        for field, name in self._mapped.items():
            if name and plain_name(name) in by_plain_name:
                chosen[by_plain_name[plain_name(name)]] = field
        for field, names in (self._usual | _BESIDE_AN_ANSWER).items():
            if field in self._mapped or (field in _BESIDE_AN_ANSWER and "answer" not in chosen.values()):
                continue
            free = [
                by_plain_name[name] for name in names if name in by_plain_name and by_plain_name[name] not in chosen
            ]
            chosen |= dict.fromkeys(free[:1], field)
        return chosen

    def column_for(self, field: str, columns: Iterable[str]) -> str | None:
        return next((column for column, held in self.fields_of(tuple(columns)).items() if held == field), None)

    def fullness(self, columns: Iterable[str]) -> int:
        """2 for a header that names images and says what they should show, 1 for one of the two, and else 0."""
        fields = set(self.fields_of(tuple(columns)).values())
        return ("image" in fields) + bool(fields & {"prompt", "question"})


def no_header(path: Path, seen: Iterable[object]) -> Unrecognised:
    names = ", ".join(str(name)[:30] for name in islice(seen, 8)) or "nothing"
    return Unrecognised(
        f"{path.name} has no image and prompt columns that Redmark knows (it starts with {ascii(names)[1:-1]}): "
        "name them, as in --map image=COLUMN --map prompt=COLUMN."
    )


class RowReader:
    """Turns a row into a record's fields."""

    def __init__(self, locator: Locator, columns: Columns, answers: Collection[object] = ()) -> None:
        """`answers` are the values of its answer column."""
        self.locator = locator
        self.columns = columns
        self._answer_field = lru_cache(maxsize=16)(lambda column: AnswerField(column, columns.options, answers))
        self._note_unread = lru_cache(maxsize=1000)(self._note_if_like_an_annotation)

    def fields(self, row: Any, image_files: ImageFiles) -> dict[str, Any]:
        if not isinstance(row, dict):
            raise ValueError("it is not an object with an image and a prompt")
        mapping = self.columns.fields_of(tuple(row))
        fields = {}
        others = {}
        for column, value in row.items():
            if value is None or value == "":
                continue
            field = mapping.get(column)
            if field in _FIELD_TYPES and isinstance(value, str):
                value = _parsed_cell(value, _FIELD_TYPES[field])
            if field and isinstance(value, _FIELD_TYPES.get(field, object)):
                fields[field] = value
            else:
                # This includes a column that only shares a field's name, such as free-text tags.
                others[column] = value
        if "image" not in fields:
            raise ValueError("it names no image")
        self._read_judgements(fields, others, mapping)
        if others:
            for column in others:
                self._note_unread(column)
            fields["meta"] = as_json(others) | fields.get("meta", {})
        fields["image"] = self.picture(fields["image"], image_files)
        if "references" in fields:
            fields["references"] = [self.picture(value, image_files) for value in fields["references"]]
        return fields

    def _read_judgements(self, fields: dict[str, Any], others: dict[str, Any], mapping: dict[str, str]) -> None:
        for name in ("annotations", "predictions"):
            if isinstance(fields.get(name), dict):
                fields[name] = [fields[name]]
        if not _ANSWER_PARTS.isdisjoint(fields):
            own = self._own_answer(fields, others, {field: column for column, field in mapping.items()})
            fields["annotations"] = [*fields.get("annotations", []), *own]
        for name in ("annotations", "predictions"):
            if name in fields:
                judgements.tidy(fields[name], name, self.locator.batch.note)

    def _own_answer(self, fields: dict[str, Any], others: dict[str, Any], columns: dict[str, str]) -> list[Any]:
        """Takes the answer's parts out of `fields`. Those that are not one's go to `others`."""
        parts = {name: fields.pop(name) for name in _ANSWER_PARTS if name in fields}
        foreign = [name for name in parts if name == "source" and parts[name] not in get_args(Author)]
        for name in foreign if "answer" in parts else list(parts):
            others[columns[name]] = parts.pop(name)
        if not parts:
            return []
        parts["answer"] = self._answer_field(columns["answer"]).read(parts["answer"])
        return [parts | {"kind": "skip"} if parts["answer"] is None else parts]

    def _note_if_like_an_annotation(self, column: str) -> None:
        about = f'{self.locator.table.name}: "{column}" is kept in meta'
        if plain_name(column) in _LIKE_ANNOTATIONS:
            self.locator.batch.note(f"{about}. Boxes are read beside an answer, or from a list of annotations.")
        elif sounds_like_a_verdict(column):
            self.locator.batch.note(f"{about}. If it is the verdict, give --map answer={column}.")

    def picture(self, value: Any, image_files: ImageFiles) -> str:
        """A path, or the bytes themselves as Hugging Face parquet files hold them."""
        data = value
        name = None
        if isinstance(value, dict):
            data = value.get("bytes")
            name = value.get("path")
        if isinstance(data, bytes):
            return image_files.embed(data, name or "The image")
        if not isinstance(name or data, str | int):
            raise ValueError("its image is neither a path nor a picture")
        return self.locator.find(str(name or data))


def _parsed_cell(text: str, wanted: Any) -> Any:
    """The text itself, unless it is JSON of the wanted type."""
    try:
        parsed = json.loads(text.lower() if wanted is bool else text)
    except ValueError:
        return text
    return parsed if isinstance(parsed, wanted) else text


def as_json(cells: dict[str, Any]) -> dict[str, Any]:
    """Dates and bytes become text."""
    converted: dict[str, Any] = json.loads(json.dumps(cells, default=_as_text))
    return converted


def _as_text(value: object) -> str:
    return f"{len(value)} bytes" if isinstance(value, bytes) else str(value)


def parquet_rows(path: Path) -> Iterator[Row]:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
        rows = (row for batch in file.iter_batches(batch_size=32) for row in batch.to_pylist())
        yield from (Row(f"row {number}", row) for number, row in enumerate(rows, 1))
