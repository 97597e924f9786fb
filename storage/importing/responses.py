"""A response file in the form that ViVerBench's scorer reads, as a run."""

import json
from collections import defaultdict, deque
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from redmark.models.errors import RedmarkError
from redmark.models.verdict import Verdict
from redmark.storage import runs
from redmark.storage.catalogue.facts import meta_value
from redmark.storage.importing.report import ImportReport
from redmark.storage.records import StoredItem
from redmark.storage.rows import PAGE, item_pages
from redmark.storage.tables import items
from redmark.storage.workspace import Workspace


class ScorerRow(NamedTuple):
    task: str
    prompt_id: str | None
    answer: object  # the true one
    output: str  # the model's reply


def read_responses(path: Path) -> list[ScorerRow] | None:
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
    if not (isinstance(rows, list) and all(map(_is_response, rows))):
        return None
    responses = []
    for row in rows:
        prompt_id = None if row.get("prompt_id") is None else str(row["prompt_id"])
        output = row.get("output") or ""
        first_output = output[0] if isinstance(output, list) else output
        responses.append(ScorerRow(str(row["task"]), prompt_id, row["answer"], str(first_output or "")))
    return responses


def _is_response(row: object) -> bool:
    return isinstance(row, dict) and {"task", "answer"} <= set(row) and "image" not in row


def import_responses(
    workspace: Workspace, responses: list[ScorerRow], run: str, read_reply: Callable[[str], Verdict]
) -> ImportReport:
    """Rows meet their items by task and prompt_id or, where they have no ids, by their order within the task."""
    waiting = _benchmark_items(workspace)
    report = ImportReport()
    verdicts: dict[int, Verdict] = {}
    for number, row in enumerate(responses, 1):
        candidates = waiting[row.task, row.prompt_id]
        item = candidates.popleft() if candidates else None
        is_out_of_order = item and row.prompt_id is None and item.truth and item.truth.answer != row.answer
        if item is None or is_out_of_order:
            report.refuse(f"item {number}", "no ViVerBench item in the workspace has its task, id and answer")
        else:
            verdicts[item.pk] = read_reply(row.output)
    with workspace.write() as connection:
        existing = runs.find_run(connection, run)
        if existing and existing.settings:
            raise RedmarkError(f'The run "{run}" was made by a verifier: choose another name with --run.')
        run_pk = existing.pk if existing else runs.create_run(connection, run, {})
    pks = list(verdicts)
    for start in range(0, len(pks), PAGE):
        page = {pk: verdicts[pk] for pk in pks[start : start + PAGE]}
        report.predictions += runs.save_predictions(workspace, run_pk, page)
    return report


def _benchmark_items(workspace: Workspace) -> defaultdict[tuple[str, str | None], deque[StoredItem]]:
    """By task and prompt_id. Under None are all of a task's items, in order."""
    found: defaultdict[tuple[str, str | None], deque[StoredItem]] = defaultdict(deque)
    with workspace.read() as connection:
        for page in item_pages(connection, meta_value("task", items.c.pk) != ""):
            for item in page:
                found[item.meta["task"], str(item.meta.get("prompt_id"))].append(item)
                found[item.meta["task"], None].append(item)
    if not found:
        raise RedmarkError(
            "These are ViVerBench responses, and the workspace has no ViVerBench items: import those first."
        )
    return found
