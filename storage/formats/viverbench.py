"""ViVerBench: its parquet rows in, and out the response file that its authors' scorer reads."""

import json
from typing import Any

from redmark.models.errors import RedmarkError
from redmark.storage.exporting.writing import Export
from redmark.storage.formats.table import RowReader
from redmark.storage.importing.image_files import ImageFiles
from redmark.storage.records import Record
from redmark.storage.rows import read_records
from redmark.storage.runs import require_run


def recognises(row: Any) -> bool:
    return isinstance(row, dict) and {"img", "question", "answer", "task"} <= set(row)


def record(reader: RowReader, row: dict[str, Any], image_files: ImageFiles) -> Record:
    shown = row["img"] if isinstance(row["img"], list) else [row["img"]]
    *references, image = (reader.picture(one, image_files) for one in shown)
    meta = {"task": row["task"], "prompt_id": row.get("prompt_id")}
    truth = {"annotator": "ViVerBench", "answer": row["answer"], "explanation": row.get("explanation") or ""}
    item_id = None if meta["prompt_id"] is None else f"{row['task']}-{meta['prompt_id']}"
    fields = {"id": item_id, "image": image, "references": references, "question": row["question"]}
    return Record.model_validate(fields | {"meta": meta, "annotations": [truth]})


def write_responses(export: Export) -> None:
    """An item that the run lacks, or gave no answer on, gets an empty output, which their scorer counts as wrong."""
    if not export.run:
        raise RedmarkError("A ViVerBench response file needs --run.")
    require_run(export.connection, export.run)
    records = read_records(export.connection, *export.active)
    in_benchmark = ((item, record) for item, record in records if item.stored_truth and "task" in item.meta)
    for item, record in export.counted(in_benchmark):
        verdict = next((one for one in record.predictions if one.run == export.run and one.answer is not None), None)
        output = json.dumps({"answer": verdict.answer, "explanation": verdict.explanation}) if verdict else ""
        row = {"task": item.meta["task"], "prompt_id": item.meta.get("prompt_id"), "question": item.question}
        export.element("responses.json", row | {"answer": export.truth_of(item).answer, "output": output})
