"""A response file in the form that ViVerBench's scorer reads, as a run."""

import json
from collections import defaultdict, deque
from pathlib import Path
from typing import Any

from redmark.models.errors import RedmarkError
from redmark.models.verdict import Verdict
from redmark.models.verifiers.replies import parse_reply
from redmark.storage import runs
from redmark.storage.importing.report import Report
from redmark.storage.records import PAGE, item_pages
from redmark.storage.search import meta_value
from redmark.storage.workspace import Workspace


def read_responses(path: Path) -> list[dict[str, Any]] | None:
    """None where the file is something else."""
    if path.suffix.lower() != ".json" or not path.is_file():
        return None
    with path.open("rb") as file:
        if b'"output"' not in file.read(2**16):
            return None
    try:
        rows = json.loads(path.read_bytes())
    except ValueError:
        return None
    fits = isinstance(rows, list) and all(
        isinstance(row, dict) and {"task", "answer"} <= set(row) and "image" not in row for row in rows
    )
    return rows if fits else None


def import_responses(workspace: Workspace, rows: list[dict[str, Any]], run: str) -> Report:
    """Rows meet their items by task and prompt_id or, where they have no ids, by their order within the task."""
    by_id: defaultdict[tuple[str, str], deque[Any]] = defaultdict(deque)
    with workspace.read() as connection:
        for item in (item for page in item_pages(connection, meta_value("task") != "") for item in page):
            for key in (str(item.meta.get("prompt_id")), "in order"):
                by_id[item.meta["task"], key].append((item.pk, item.truth))
    if not by_id:
        raise RedmarkError(
            "These are ViVerBench responses, and the workspace has no ViVerBench items: import those first."
        )

    report, verdicts = Report(), dict[int, Verdict]()
    for number, row in enumerate(rows, 1):
        waiting = by_id[str(row["task"]), "in order" if row.get("prompt_id") is None else str(row["prompt_id"])]
        pk, truth = waiting.popleft() if waiting else (None, None)
        if pk is None or (row.get("prompt_id") is None and truth and truth["answer"] != row["answer"]):
            report.refuse(f"item {number}", "no ViVerBench item in the workspace has its task, id and answer")
        else:
            output = row.get("output")
            verdicts[pk] = parse_reply(
                str((output[0] if isinstance(output, list) and output else output) or ""), lambda _: None
            )
    with workspace.write() as connection:
        existing = runs.find_run(connection, run)
        if existing and existing.settings:
            raise RedmarkError(f'The run "{run}" was made by a verifier: choose another name with --run.')
        run_pk = existing.pk if existing else runs.create_run(connection, run, {})
    pks = list(verdicts)
    for start in range(0, len(pks), PAGE):
        report.predictions += runs.save_predictions(
            workspace, run_pk, {pk: verdicts[pk] for pk in pks[start : start + PAGE]}
        )
    return report
