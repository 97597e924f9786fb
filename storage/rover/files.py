"""ROVER's own files: its task tables, folders of gen_{id}.png and .txt, and rover_metrics.jsonl."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from redmark.models.errors import RedmarkError, describe
from redmark.models.progress import Progress
from redmark.models.rover.summary import Scored
from redmark.models.rover.tasks import DIMENSIONS, METRICS, Kind, Output, Task, final_answer, groups_in_id, text_domain
from redmark.storage.formats.table import Columns, RowReader, parquet_rows
from redmark.storage.importing.batch import Batch
from redmark.storage.importing.image_files import ImageFiles
from redmark.storage.importing.listing import Listed
from redmark.storage.importing.locating import Locator
from redmark.storage.importing.reading import IMAGE_SUFFIXES, ReadOptions, Row, open_text, require_decoded, walk
from redmark.storage.importing.report import ImportReport
from redmark.storage.rover import store
from redmark.storage.workspace import Workspace

_MAX_REASONING = 100_000  # characters


def _json_lines(path: Path) -> Iterator[Row]:
    with open_text(path, ReadOptions()) as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                row = json.loads(require_decoded(line))
            except ValueError as error:
                raise RedmarkError(f"{path.name}, line {number}, is not JSON: {describe(error)}.") from error
            if row is not None:
                yield Row(f"line {number}", row)


def _task(row: dict[str, Any], reader: RowReader, image_files: ImageFiles) -> Task:
    def stored(column: str) -> str | None:
        value = row.get(column)
        if not value or (isinstance(value, dict) and not any(value.values())):
            return None
        return image_files[reader.picture(value, image_files)].name

    def text(column: str) -> str:
        value = row.get(column)
        if isinstance(value, list):
            return ", ".join(map(str, value))
        return "" if value is None else str(value)

    images = [name for name in (stored("image"), stored("image2")) if name]
    if "problem_type" in row:
        return Task(
            id=text("id"),
            kind="TG",
            dimension=text_domain(text("problem_type")),
            reasoning_type=text("problem_type"),
            prompt=text("prompt"),
            images=images,
            target_image=stored("reasoning_image"),
            answer=text("answer"),
        )

    dimension_in_id, type_in_id = groups_in_id(text("id"))
    dimension = row.get("dimension")
    if isinstance(dimension, int):  # the Hub stores a class label as its index
        dimension = DIMENSIONS[dimension]
    return Task(
        id=text("id"),
        kind="IG",
        dimension=dimension or dimension_in_id,
        reasoning_type=text("reasoning_type").lower() or type_in_id,
        prompt=text("prompt"),
        images=images,
        target_image=stored("target_image"),
        target_description=text("target_description"),
        keywords=text("keywords"),
    )


def _count(report: ImportReport, *, is_new: bool) -> None:
    if is_new:
        report.added += 1
    else:
        report.known += 1


def import_tasks(workspace: Workspace, path: Path, progress: Progress, root: Path | None = None) -> ImportReport:
    """Parquet as the Hub has it, or JSON Lines with the same columns and paths for pictures."""
    candidates = walk(path) if path.is_dir() else [path]
    tables = [file for file in candidates if file.suffix in (".parquet", ".jsonl") and file.is_file()]
    if not tables:
        raise RedmarkError(f"There is no parquet or JSON Lines file of ROVER tasks at {path.name}.")
    report = ImportReport()
    image_files = ImageFiles(workspace)
    for table in tables:
        reader = RowReader(Locator(Listed(table, fence=root), Batch(ReadOptions())), Columns(ReadOptions()))
        rows = parquet_rows(table) if table.suffix == ".parquet" else _json_lines(table)
        for where, row, _ in rows:
            progress.update("Importing tasks", report.added + report.known)
            try:
                task = _task(row, reader, image_files)
                with workspace.write() as connection:
                    image_files.commit(connection)
                    is_new = store.add_task(connection, task)
                _count(report, is_new=is_new)
            except (RedmarkError, ValueError, IndexError, AttributeError) as error:
                report.refuse(f"{table.name}, {where}", describe(error))
    return report


def output_files(folder: Path) -> dict[str, list[Path]]:
    """By task id."""
    found: dict[str, list[Path]] = {}
    if not folder.is_dir():
        return found
    for path in walk(folder):
        if path.name.startswith("gen_") and path.suffix.lower() in {*IMAGE_SUFFIXES, ".txt"}:
            found.setdefault(path.stem.removeprefix("gen_"), []).append(path)
    return found


def import_outputs(workspace: Workspace, folder: Path, run: str, progress: Progress) -> ImportReport:
    report = ImportReport()
    files = output_files(folder)
    tasks = store.read_tasks(workspace)
    store.finished_tasks(workspace, run, {})  # raises if a run of this name was produced here, not imported
    for done, (task_id, paths) in enumerate(files.items()):
        progress.update("Importing outputs", done, len(files))
        try:
            task_pk = _only_task(tasks, task_id, paths)
            output = _read_output(workspace, paths, tasks[task_pk].kind)
            is_new = store.save_output(workspace, run, task_pk, {}, output)
            _count(report, is_new=is_new)
        except (RedmarkError, ValueError) as error:
            report.refuse(paths[0].name, describe(error))
    return report


def _is_text(path: Path) -> bool:
    return path.suffix.lower() == ".txt"


def _only_task(tasks: dict[int, Task], task_id: str, paths: list[Path]) -> int:
    """The key of the one task that these files belong to. It can have one text and one picture."""
    matches = [pk for pk, task in tasks.items() if task.id == task_id]
    if not matches:
        raise ValueError("no task has this id: import the tasks first")
    texts = sum(map(_is_text, paths))
    pictures = len(paths) - texts
    if len(matches) > 1 or texts > 1 or pictures > 1:
        raise ValueError("several tasks or files have this id")
    return matches[0]


def _read_output(workspace: Workspace, paths: list[Path], kind: Kind) -> Output:
    output = Output()
    for path in paths:
        if _is_text(path):
            with open_text(path, ReadOptions()) as file:
                output.reasoning = require_decoded(file.read(_MAX_REASONING)).strip()
        else:
            output.image = workspace.images.add_path(path).name
    if kind == "TG":
        output.answer = final_answer(output.reasoning)
    return output


def read_metrics(path: Path) -> list[Scored]:
    """A 0 is the authors' mark of a judge's error, so it is missing. A key's last line counts."""
    rows: dict[tuple[Kind, str], Scored] = {}
    for where, line, _ in _json_lines(path):
        if not (isinstance(line, dict) and "key" in line and isinstance(line.get("result") or {}, dict)):
            raise RedmarkError(f'{path.name}, {where}, is not of the form {{"key": id, "result": {{…}}}}.')
        key = str(line["key"])
        result = line.get("result") or {}
        kind: Kind = "TG" if any(f"{name}_score" in result for name in METRICS["TG"].values()) else "IG"
        scores = {
            metric: _in_range(result.get(f"{name}_score"))
            for metric, name in METRICS[kind].items()
            if kind == "IG" or f"{name}_score" in result
        }
        dimension, reasoning_type = groups_in_id(key)
        rows[kind, key] = Scored(
            key, kind, str(line.get("dimension", dimension)), str(line.get("reasoning_type", reasoning_type)), scores
        )
    if not rows:
        raise RedmarkError(f"{path.name} holds no results.")
    return list(rows.values())


def _in_range(score: Any) -> float | None:
    try:
        return float(score) if 1 <= float(score) <= 5 and not isinstance(score, bool) else None
    except (TypeError, ValueError):
        return None


def write_metrics(cases: Sequence[store.Case], path: Path) -> None:
    lines = []
    for case in cases:
        result: dict[str, float | str | None] = {}
        if case.output.changed is not None:
            result["changed_pixels"] = case.output.changed
        for metric, score in case.scored.scores.items():
            name = METRICS[case.task.kind][metric]
            result[f"{name}_score"] = score
            result[f"{name}_reasoning"] = case.judged[metric].reason if metric in case.judged else None
        groups = {"dimension": case.task.dimension, "reasoning_type": case.task.reasoning_type}
        lines.append(json.dumps({"key": case.task.id, "result": result, **groups}, ensure_ascii=False) + "\n")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(lines), encoding="utf-8")
