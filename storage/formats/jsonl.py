"""items.jsonl, the native format. Import and export are inverses."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from storage.formats.table import RowReader
from storage.importer import Entry, Pictures
from storage.reading import ReadOptions, open_text, refusal, require_decoded
from storage.records import Record, read_records
from storage.writing import Export

MAX_LINE = 2**24  # characters


def read(path: Path, options: ReadOptions) -> Iterator[Entry]:
    reader = RowReader(path, options)

    def record(line: str, pictures: Pictures) -> Record:
        try:
            row = json.loads(require_decoded(line))
        except json.JSONDecodeError as error:
            raise ValueError(f"it is not JSON ({error.msg.lower()} at column {error.colno})") from error
        except RecursionError as error:
            raise ValueError("it is nested too deeply") from error
        return reader.record(row, pictures)

    with open_text(path, options) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE), ""), 1):
            if len(line) == MAX_LINE:
                yield refusal(f"line {number}", f"it is longer than the limit of {MAX_LINE:,} characters")
                while len(line) == MAX_LINE and not line.endswith("\n"):
                    line = file.readline(MAX_LINE)
            elif text := line.strip().lstrip("\ufeff"):  # files joined end to end keep their marks
                yield Entry(f"line {number}", partial(record, text))


def write(export: Export) -> None:
    export.manifest["runs"] = export.runs()
    for item, record in export.counted(read_records(export.connection, *export.where)):
        row = record.model_dump(mode="json", exclude_defaults=True)
        row["image"] = export.image(record.image)
        if record.references:
            row["references"] = [export.image(name) for name in record.references]
        # What a reader expects to find is written even where it is the default.
        for part, revision in zip(row.get("annotations", ()), record.annotations, strict=True):
            part |= {"annotator": revision.annotator, "answer": revision.answer, "boxes": part.get("boxes", [])}
        for part, verdict in zip(row.get("predictions", ()), record.predictions, strict=True):
            part |= {
                "run": verdict.run,
                "status": verdict.status,
                "answer": verdict.answer,
                "boxes": part.get("boxes", []),
            }
        row.setdefault("annotations", [])
        row.setdefault("predictions", [])
        export.line("val.jsonl" if export.split(item) == "val" else "items.jsonl", row)
