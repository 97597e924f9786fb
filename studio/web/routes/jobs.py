"""Following, stopping and downloading from long jobs: the team's, which are for admins, and each person's own."""

from collections.abc import Callable

from starlette.responses import FileResponse, Response

from redmark.models.errors import RedmarkError
from redmark.storage.accounts import Role
from redmark.studio.runtime.jobs import Job, JobKey, JobView
from redmark.studio.web.access import Visitor
from redmark.studio.web.routes.routing import Call, Routes

routes = Routes()


def _declare(prefix: str, role: Role, key_for: Callable[[Visitor, str], JobKey]) -> None:
    def find(call: Call, name: str) -> Job | None:
        return call.studio.jobs.get(key_for(call.visitor, name))

    @routes.on("GET", prefix + "/{name}", role)
    def view(call: Call, name: str) -> JobView | None:
        job = find(call, name)
        return job.view() if job else None

    @routes.on("POST", prefix + "/{name}/stop", role)
    def stop(call: Call, name: str) -> None:
        if job := find(call, name):
            job.progress.stopping = True

    @routes.on("GET", prefix + "/{name}/file", role)
    def download(call: Call, name: str) -> Response:
        job = find(call, name)
        if job is None or job.file is None:
            raise RedmarkError("There is nothing to download: run it again.")
        return FileResponse(job.file, filename=job.file.name, headers={"cache-control": "no-store"})


_declare("/jobs", Role.ADMIN, Visitor.team_job)
_declare("/own-jobs", Role.REVIEWER, Visitor.own_job)
