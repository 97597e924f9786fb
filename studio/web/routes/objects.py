"""Boxing an object by a click or a key."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, FiniteFloat

from redmark.models.pictures import Picture
from redmark.models.verdict import Box
from redmark.storage.accounts import Role
from redmark.studio.runtime.objects import NotReady
from redmark.studio.web.routes.routing import Call, Routes

routes = Routes()


@dataclass(frozen=True)
class Found:
    boxes: list[Box]  # the likeliest first
    problem: str = ""


def _pictures(call: Call, names: list[str]) -> list[Picture]:
    images = call.visitor.workspace.images
    return [images.picture(name) for name in names if images.holds(name)]


@routes.on("POST", "/objects/prepare", Role.ANNOTATOR)
def prepare(call: Call, images: Annotated[list[str], Field(max_length=4)]) -> None:
    call.studio.objects.prepare(call.visitor.key, _pictures(call, images))


@routes.on("POST", "/objects/find", Role.ANNOTATOR)
def find(call: Call, image: str, point: tuple[FiniteFloat, FiniteFloat] | None = None, box: Box | None = None) -> Found:
    pictures = _pictures(call, [image])
    if not pictures:
        return Found([], "The image is missing from the workspace.")
    try:
        return Found(call.studio.objects.find(call.visitor.key, pictures[0], point, box))
    except NotReady as error:
        return Found([], str(error))
