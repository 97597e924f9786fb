"""The ROVER tab's routes: a run's report, its outputs one by one, and people's ratings of them."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from redmark.models.errors import RedmarkError
from redmark.models.progress import Progress
from redmark.storage.accounts import Role
from redmark.storage.records import Name
from redmark.storage.rover import store
from redmark.studio.runtime.rendering import render
from redmark.studio.web.routes.routing import Call, Routes
from redmark.studio.workflows.rover import reviewing, running

routes = Routes()
Score = Annotated[int, Field(ge=1, le=5)]


@dataclass(frozen=True)
class ListedRoverCase:
    pk: int
    id: str
    prompt: str


@dataclass(frozen=True)
class RoverOverview:
    html: str  # the report
    cases: list[ListedRoverCase]  # the worst first


def _case(call: Call, run: str, judge: str | None, output: int) -> store.Case:
    cases = store.read_cases(call.visitor.workspace, run, judge, only=output)
    if not cases:
        raise RedmarkError("That output is not in this run.")
    return cases[0]


@routes.on("GET", "/rover/runs", Role.REVIEWER)
def runs(call: Call) -> dict[str, list[str]]:
    return store.list_runs(call.visitor.workspace)


@routes.on("POST", "/rover/overview", Role.REVIEWER)
def overview(call: Call, run: Name, judge: str | None = None, against: str | None = None) -> RoverOverview:
    workspace = call.visitor.workspace
    cases = store.read_cases(workspace, run, judge)
    baseline = [case.scored for case in store.read_cases(workspace, against, judge)] if against else None
    listed = [ListedRoverCase(case.pk, case.task.id, case.task.prompt[:200]) for case in reviewing.worst_first(cases)]
    return RoverOverview(html=render("rover.html", report=reviewing.report(cases, baseline)), cases=listed)


@routes.on("POST", "/rover/case", Role.REVIEWER)
def case(call: Call, run: Name, output: int, judge: str | None = None, rating: bool = True) -> reviewing.RoverCaseView:
    return reviewing.case_view(_case(call, run, judge, output), call.visitor.name, rating=rating)


@routes.on("POST", "/rover/rate", Role.REVIEWER)
def rate(
    call: Call, run: Name, output: int, metric: str, score: Score, judge: str | None = None
) -> reviewing.RoverCaseView:
    applies = metric in _case(call, run, judge, output).metrics
    if metric == "ACC" and not (applies and score in (1, 5)):
        raise RedmarkError("An answer is 5 if it is right, and 1 if it is wrong.")
    if not applies:
        raise RedmarkError("This output has no such metric.")
    store.save_grades(
        call.visitor.workspace, call.visitor.name, [store.Graded(output, metric, score, "")], by_person=True
    )
    return case(call, run, output, judge)


@routes.on("POST", "/rover/send", Role.REVIEWER)
def send(
    call: Call,
    run: Name,
    judge: str | None = None,
    output: int | None = None,
    at_most: Score = 2,
    to_queue: bool = True,
) -> list[str]:
    """One output, or else all the low-scoring ones."""
    workspace = call.visitor.workspace
    if output:
        chosen = [_case(call, run, judge, output)]
    else:
        chosen = reviewing.low_scoring(store.read_cases(workspace, run, judge), at_most)
    return reviewing.as_items(workspace, run, chosen, to_queue=to_queue)


@routes.on("POST", "/rover/examples", Role.ADMIN)
def examples(call: Call) -> str:
    return running.import_examples(call.visitor.workspace, Progress())
