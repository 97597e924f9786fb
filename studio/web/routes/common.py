"""What every tab needs: who is here, the pictures and the models' status."""

from dataclasses import dataclass

from starlette.responses import Response

from redmark.models.verdict import LabelList
from redmark.storage.accounts import Role
from redmark.storage.image_store import ImageStore
from redmark.studio.runtime.model_host import HostStatus
from redmark.studio.web.routes.routing import Call, Routes

routes = Routes()
_MEDIA_TYPES = {"png": "image/png", "jpg": "image/jpeg", "webp": "image/webp"}
_FOREVER = {"cache-control": "private, max-age=31536000, immutable"}  # a name is its content's hash


@dataclass(frozen=True)
class Identity:
    name: str
    role: Role
    demo: bool
    logged_in: bool
    owner: str  # keeps this person's unsent work apart from others' in the browser's storage
    labels: LabelList
    guidelines: str


@routes.on("GET", "/me", Role.ANNOTATOR)
def me(call: Call) -> Identity:
    visitor = call.visitor
    settings = visitor.workspace.settings()
    return Identity(
        name=visitor.name,
        role=visitor.role,
        demo=visitor.demo,
        logged_in=visitor.logged_in,
        owner=visitor.key,
        labels=list(settings.labels.items()),
        guidelines=settings.guidelines,
    )


@routes.on("GET", "/models", Role.ANNOTATOR)
def models(call: Call) -> HostStatus:
    return call.studio.model_status(call.visitor)


@routes.on("GET", "/images/{name}", Role.ANNOTATOR)
def image(call: Call, name: str) -> Response:
    images = call.visitor.workspace.images
    if not images.holds(name) and (trying := call.studio.jobs.get(call.visitor.own_job("playground"))):
        images = ImageStore(trying.folder)
    if not images.holds(name):
        return Response(status_code=404)
    return Response(images.bare(name), headers=_FOREVER, media_type=_MEDIA_TYPES[name.partition(".")[2]])


@routes.on("GET", "/thumbnails/{name}", Role.REVIEWER)
def thumbnail(call: Call, name: str) -> Response:
    return Response(call.visitor.workspace.images.thumbnail(name), headers=_FOREVER, media_type="image/jpeg")
