"""What a table is for, by its first rows: items, images that need prompts, or prompts that need images."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

from redmark.models.errors import RedmarkError
from redmark.storage.formats import summary, viverbench
from redmark.storage.formats.table import HEADER_WITHIN, Columns, RowReader, as_json, no_header
from redmark.storage.importing.answers import AnswerField
from redmark.storage.importing.image_files import ImageFiles
from redmark.storage.importing.importer import Entry, refusal
from redmark.storage.importing.listing import Listed
from redmark.storage.importing.locating import Locator
from redmark.storage.importing.prompt_lists import may_hold_ids
from redmark.storage.importing.prompts import PromptFinder
from redmark.storage.importing.reading import Row, Rows, is_image_name, plain_name
from redmark.storage.importing.report import NeedsPrompt
from redmark.storage.records import Digest, Record

_HUB_COLUMNS = {"id", "image", "references", "prompt", "question", "answer", "boxes", "explanation", "source", "meta"}
_LIKE_A_PROMPT = re.compile(
    r"(?<!negative)(?:prompt|caption)s?(?:text|en)?$|^(?:description|instruction|query|sentence)$"
)
_NO_TEXT = {"", "#N/A", "#REF!", "#VALUE!", "#NAME?", "nan"}  # as spreadsheets and pandas write a gap
_MOST_PROMPTS = 1_000_000  # in a list that names no images, which is held in memory


class Table:
    def __init__(self, file: Listed, rows: Rows, finder: PromptFinder, *, is_benchmark: bool = False) -> None:
        """The images of a benchmark get their generator's folder, and the fields that its lists give their prompts."""
        self.file = file
        self.finder = finder
        self.batch = finder.batch
        self.is_benchmark = is_benchmark
        self._rows = rows
        self._rest = rows()
        self._top = list(islice(self._rest, HEADER_WITHIN))
        self._sample: list[dict[str, Any]] = [row.cells for row in self._top if isinstance(row.cells, dict)]
        self.columns = Columns(self.batch.options)
        self._has_prompts = any(self.columns.fullness(cells) == 2 for cells in self._sample)
        self.reader = RowReader(Locator(file, self.batch, self._references), self.columns)

    @property
    def gives_items(self) -> bool:
        """Also where its first rows cannot be read at all, so that each is refused with its cause."""
        is_viverbench = bool(self._sample) and viverbench.recognises(self._sample[0])
        return self._has_prompts or is_viverbench or all(row.fault for row in self._top)

    @property
    def column_names(self) -> set[str]:
        return {column for cells in self._sample for column in cells}

    @property
    def names_images(self) -> bool:
        """Not where a column of an unknown name seems to hold their prompts, which the user can map."""
        if any(_LIKE_A_PROMPT.search(plain_name(column)) for column in self.column_names):
            return False
        is_mapped = bool(self.batch.options.columns.get("image"))
        return any(is_mapped or is_image_name(one) or isinstance(one, dict | bytes) for one in self._top_of("image"))

    @property
    def lists_prompts(self) -> bool:
        """Not where a column of an unknown name holds images, which the user can map."""
        unknown = (cell for cells in self._sample for column, cell in cells.items() if not may_hold_ids(column))
        return not any(map(is_image_name, unknown)) and any(
            isinstance(prompt, str) for prompt in self._top_of("prompt")
        )

    def all_rows(self) -> Iterator[Row]:
        return chain(self._top, self._rest)

    def unrecognised(self) -> RedmarkError:
        first = self._top[0].cells
        return no_header(self.file.path, first if isinstance(first, dict) else [first])

    def _top_of(self, field: str) -> list[Any]:
        return [value for cells in self._sample if (value := self._cell(cells, field)) not in (None, "")]

    def _cell(self, cells: Any, field: str) -> Any:
        return cells.get(self.columns.column_for(field, cells)) if isinstance(cells, dict) else None

    def _references(self) -> Iterator[object]:
        for row in self._rows():
            yield self._cell(row.cells, "image")
            references = self._cell(row.cells, "references")
            yield from references if isinstance(references, list) else ()

    def entries(self) -> Iterator[Entry]:
        first = self._sample[0] if self._sample else {}
        record: Callable[[Any, ImageFiles], Record] = self._record
        if viverbench.recognises(first):
            record = partial(viverbench.record, self.reader)
        elif summary.recognises(first):
            record = self._summary_record
        elif first.keys() >= _HUB_COLUMNS:
            record = partial(self._record, kind=Digest)
        else:
            self._settle_answers()
        for row in self.all_rows():
            yield Entry(row.where, partial(_read_row, record, row), row.cells)

    def _settle_answers(self) -> None:
        """A column named "answer" may as well answer a question such as "What colour is it?"."""
        wanted = self.batch.options.columns.get("answer")
        column = next(filter(None, (self.columns.column_for("answer", cells) for cells in self._sample)), None)
        if column is None:
            if wanted:
                self.batch.note(f'{self.file.name} has no column "{wanted}" to read a verdict from.')
            return
        values = {str(value) for value in self._top_of("answer")}
        is_numeric = any(value.removesuffix(".0").isdecimal() for value in values)
        if is_numeric:  # 1 is a pass only if no row has a 2
            values = {str(one) for row in self._rows() if (one := self._cell(row.cells, "answer")) not in (None, "")}
        field = AnswerField(column, self.batch.options, values)
        counts = is_numeric and any(
            str(question).lower().startswith("how many") for question in self._top_of("question")
        )
        if values and not wanted and (counts or not any(map(field.knows, values))):
            self.reader = RowReader(self.reader.locator, Columns(self.batch.options, with_answers=False))
        else:
            self.reader = RowReader(self.reader.locator, self.columns, values)
            self.batch.note(f"{self.file.name}: {field.describe(values)}")

    def _summary_record(self, cells: dict[str, str], image_files: ImageFiles) -> Record:
        return self._record(summary.as_row(cells, image_files, self.batch.note), image_files, Digest)

    def _record(self, cells: Any, image_files: ImageFiles, kind: type[Record] = Record) -> Record:
        fields = self.reader.fields(cells, image_files)
        if not (_is_filled(fields.get("prompt")) or _is_filled(fields.get("question"))):
            self._find_prompt(fields)
        elif self.is_benchmark:
            folders = self.finder.folder_meta(self.finder.image_at(fields["image"]), self.file.folders)
            fields["meta"] = folders | self.finder.lists.fields_for(fields["prompt"])
        return kind.model_validate(fields)

    def _find_prompt(self, fields: dict[str, Any]) -> None:
        """Where other rows have prompts, an empty one is a gap, which no prompt for all may fill."""
        if not self._has_prompts:
            found = self.finder.fields_for(fields["image"], str(fields.get("id", "")))
            fields |= found | {"meta": found["meta"] | fields.get("meta", {})}
            return
        image = self.finder.image_at(fields["image"])
        fields["prompt"] = self.finder.typed_for(image)
        if not fields["prompt"]:
            self.batch.mark_named(fields["image"])
            raise NeedsPrompt(image.name, "its row has no prompt or question")

    def list_prompts(self) -> Iterator[Entry]:
        """Hands its prompts to the finder. Yields a refusal for each row that cannot be read."""
        rows = []
        for row in self.all_rows():
            prompt = self._cell(row.cells, "prompt")
            if row.fault or not isinstance(row.cells, dict):
                yield refusal(row.where, row.fault or "it is not an object with a prompt", row.cells)
                continue
            column = self.columns.column_for("prompt", row.cells)
            others = {name: value for name, value in row.cells.items() if name != column and value not in (None, "")}
            rows.append((str(prompt).strip() if _is_filled(prompt) else "", as_json(others)))
            if len(rows) > _MOST_PROMPTS:
                raise RedmarkError(f"{self.file.name} names no images, and has more than {_MOST_PROMPTS:,} prompts.")
        self.finder.lists.add(self.file, rows)


def _is_filled(text: object) -> bool:
    return text is not None and str(text).strip() not in _NO_TEXT


def _read_row(record: Callable[[Any, ImageFiles], Record], row: Row, image_files: ImageFiles) -> Record:
    if row.fault:
        raise ValueError(row.fault)
    return record(row.cells, image_files)
