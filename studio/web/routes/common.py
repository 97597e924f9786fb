"""What every tab needs: who is here, the pictures, the models' status and the jobs."""

from pathlib import Path
from typing import Any

from starlette.responses import FileResponse, Response

from redmark.models.errors import RedmarkError
from redmark.storage.accounts import Role
from redmark.studio.runtime.jobs import Job
from redmark.studio.web.routes.routing import Call, Routes

routes = Routes()
_FOREVER = {"cache-control": "private, max-age=31536000, immutable"}  # a name is its content's hash


@routes.on("GET", "/me", Role.ANNOTATOR)
def me(call: Call) -> dict[str, Any]:
    visitor, settings = call.visitor, call.visitor.workspace.settings()
    who = {"name": visitor.name, "role": visitor.role, "demo": visitor.demo, "logged_in": visitor.logged_in}
    return who | {
        "owner": f"{settings.id}:{visitor.name}",
        "labels": settings.labels,
        "guidelines": settings.guidelines,
    }


@routes.on("GET", "/models", Role.ANNOTATOR)
def models(call: Call) -> dict[str, Any]:
    return call.studio.model_status(call.visitor)


@routes.on("GET", "/images/{name}", Role.ANNOTATOR)
def image(call: Call, name: str) -> Response:
    images = call.visitor.workspace.images
    return FileResponse(images.path(name), headers=_FOREVER) if images.holds(name) else Response(status_code=404)


@routes.on("GET", "/thumbnails/{name}", Role.REVIEWER)
def thumbnail(call: Call, name: str) -> Response:
    return FileResponse(call.visitor.workspace.images.thumbnail(name), headers=_FOREVER)


def _job(call: Call, name: str) -> Job | None:
    """A name that starts with "my-" is this person's own job. The others are the workspace's, and for admins."""
    if not name.startswith("my-"):
        call.visitor.require(Role.ADMIN)
    return call.studio.jobs.get(call.visitor.workspace, call.visitor.job_name(name))


@routes.on("GET", "/jobs/{name}", Role.REVIEWER)
def job(call: Call, name: str) -> dict[str, Any] | None:
    found = _job(call, name)
    return found.view() if found else None


@routes.on("POST", "/jobs/{name}/stop", Role.REVIEWER)
def stop(call: Call, name: str) -> None:
    if found := _job(call, name):
        found.progress.stopping = True


@routes.on("GET", "/jobs/{name}/file", Role.REVIEWER)
def job_file(call: Call, name: str) -> Response:
    found = _job(call, name)
    path: Path | None = found.file if found else None
    if path is None:
        raise RedmarkError("There is nothing to download: run it again.")
    return FileResponse(path, filename=path.name, headers={"cache-control": "no-store"})
