"""ROVER's tasks, each run's outputs, and their grades."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import Connection, delete, func, insert, select, tuple_, update

from redmark.models.errors import RedmarkError
from redmark.models.rover.summary import Scored
from redmark.models.rover.tasks import METRICS, Output, Task
from redmark.storage.tables import rover_grades as grades
from redmark.storage.tables import rover_outputs as outputs
from redmark.storage.tables import rover_tasks as tasks
from redmark.storage.workspace import Workspace

MadeWith = dict[str, str | int]  # a run's mode, seed and models; empty for imported outputs


class Graded(NamedTuple):
    output_pk: int
    metric: str
    score: int | None
    reason: str


@dataclass
class Case:
    pk: int  # the output's
    task: Task
    output: Output
    judged: dict[str, Graded] = field(default_factory=dict)  # by metric
    rated: dict[str, dict[str, int]] = field(default_factory=dict)  # by metric and person

    @property
    def metrics(self) -> list[str]:
        """A text-only answer has no intermediate picture to grade."""
        return [metric for metric in METRICS[self.task.kind] if metric not in ("IR", "AL") or self.output.image]

    @property
    def scored(self) -> Scored:
        scores: dict[str, float | None] = {
            metric: self.judged[metric].score if metric in self.judged else None for metric in self.metrics
        }
        return Scored(self.task.id, self.task.kind, self.task.dimension, self.task.reasoning_type, scores)


def add_task(connection: Connection, task: Task) -> bool:
    """False if it is there already."""
    stored = connection.scalar(select(tasks.c.task).where(tasks.c.kind == task.kind, tasks.c.id == task.id))
    if stored is None:
        connection.execute(insert(tasks).values(kind=task.kind, id=task.id, task=task.model_dump()))
    elif Task.model_validate(stored) != task:
        raise RedmarkError(f'The id "{task.id}" belongs to another task')
    return stored is None


def read_tasks(workspace: Workspace) -> dict[int, Task]:
    with workspace.read() as connection:
        return {row.pk: Task.model_validate(row.task) for row in connection.execute(select(tasks).order_by(tasks.c.pk))}


def save_output(workspace: Workspace, run: str, task_pk: int, made_with: MadeWith, output: Output) -> bool:
    """Only a failure is ever replaced. False if the run keeps the output that it had."""
    if not 0 < len(run.strip()) <= 200:
        raise RedmarkError("A run needs a name of at most 200 characters.")
    ours = (outputs.c.run == run, outputs.c.task_pk == task_pk)
    with workspace.write() as connection:
        stored = connection.scalar(select(outputs.c.output).where(*ours))
        if stored is not None and not stored["error"]:
            return False
        connection.execute(delete(outputs).where(*ours))
        connection.execute(
            insert(outputs).values(run=run, task_pk=task_pk, made_with=made_with, output=output.model_dump())
        )
    return True


def finished_tasks(workspace: Workspace, run: str, made_with: MadeWith) -> set[int]:
    with workspace.read() as connection:
        rows = connection.execute(select(outputs).where(outputs.c.run == run)).all()
    if any(row.made_with != made_with for row in rows):
        raise RedmarkError(f'The ROVER run "{run}" was made another way: choose another name.')
    return {row.task_pk for row in rows if not row.output["error"]}


def save_grades(workspace: Workspace, grader: str, graded: Sequence[Graded], *, by_person: bool = False) -> None:
    """These replace the grader's earlier grades of the same outputs and metrics."""
    if not graded:
        return
    same = tuple_(grades.c.output_pk, grades.c.metric).in_([(one.output_pk, one.metric) for one in graded])
    with workspace.write() as connection:
        connection.execute(delete(grades).where(same, grades.c.grader == grader, grades.c.by_person == by_person))
        rows = [one._asdict() | {"grader": grader, "by_person": by_person, "created_at": time.time()} for one in graded]
        connection.execute(insert(grades), rows)


def set_changed(workspace: Workspace, case: Case, share: float) -> None:
    with workspace.write() as connection:
        connection.execute(
            update(outputs).where(outputs.c.pk == case.pk).values(output=case.output.model_dump() | {"changed": share})
        )


def list_runs(workspace: Workspace) -> dict[str, list[str]]:
    """Each run, newest first, with its judges, the latest first."""
    newest_first = select(outputs.c.run).group_by(outputs.c.run).order_by(func.max(outputs.c.pk).desc())
    judged = (
        select(outputs.c.run, grades.c.grader)
        .join(grades)
        .where(~grades.c.by_person)
        .group_by(outputs.c.run, grades.c.grader)
    )
    with workspace.read() as connection:
        runs: dict[str, list[str]] = {run: [] for run in connection.scalars(newest_first)}
        for run, judge in connection.execute(judged.order_by(func.max(grades.c.created_at).desc())):
            runs[run].append(judge)
    return runs


def read_cases(workspace: Workspace, run: str, judge: str | None = None, only: int | None = None) -> list[Case]:
    """With one judge's grades: by default, those of the judge that graded the run last."""
    runs = list_runs(workspace)
    if not runs:
        raise RedmarkError(f'There is no ROVER run "{run}" in this workspace.')
    if run not in runs:
        raise RedmarkError(f'There is no ROVER run "{run}": the runs are {", ".join(runs)}.')
    judge = judge or next(iter(runs[run]), None)
    chosen = [outputs.c.run == run]
    if only is not None:
        chosen.append(outputs.c.pk == only)
    with workspace.read() as connection:
        rows = connection.execute(select(outputs, tasks.c.task).join(tasks).where(*chosen).order_by(tasks.c.pk))
        cases = {row.pk: Case(row.pk, Task.model_validate(row.task), Output.model_validate(row.output)) for row in rows}
        for row in connection.execute(select(grades).join(outputs).where(*chosen)):
            if row.by_person:
                cases[row.output_pk].rated.setdefault(row.metric, {})[row.grader] = row.score
            elif row.grader == judge:
                cases[row.output_pk].judged[row.metric] = Graded(row.output_pk, row.metric, row.score, row.reason)
    return list(cases.values())


def rover_images(connection: Connection) -> Iterator[str]:
    """The stored name of every picture that a task or an output needs."""
    for task in connection.scalars(select(tasks.c.task)).all():
        yield from filter(None, [*task["images"], task.get("target_image")])
    for output in connection.scalars(select(outputs.c.output)).all():
        if output.get("image"):
            yield output["image"]
