"""JSON routes for the editor. They bypass Gradio's queue, and each states the role that it needs."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import pydantic_core
from pydantic import JsonValue, ValidationError, create_model
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from redmark.models.errors import RedmarkError, describe
from redmark.storage.accounts import Role
from redmark.storage.annotating.stamps import Stale
from redmark.storage.database import DatabaseUnavailable
from redmark.studio.web.access import Forbidden, Visitor
from redmark.studio.web.state import Studio

MAX_BODY_BYTES = 16 * 2**20
F = TypeVar("F", bound=Callable[..., Any])


class Call(NamedTuple):
    studio: Studio
    visitor: Visitor


class Routes:
    """A handler takes a Call. Its other arguments come from the path, the query or the body, checked by type."""

    def __init__(self) -> None:
        self.declared: list[tuple[str, str, Role, Callable[..., Any]]] = []

    def on(self, method: str, path: str, role: Role) -> Callable[[F], F]:
        def declare(handler: F) -> F:
            self.declared.append((method, path, role, handler))
            return handler

        return declare

    def bound(self, studio: Studio) -> list[Route]:
        return [
            Route(path, _endpoint(studio, role, handler), methods=[method])
            for method, path, role, handler in self.declared
        ]


def _json(content: Any, status: int = 200) -> Response:
    return Response(
        pydantic_core.to_json(content, inf_nan_mode="null"), status, {"cache-control": "no-store"}, "application/json"
    )


def _status_for(error: Exception) -> int:
    if isinstance(error, Forbidden):
        return 403
    if isinstance(error, Stale):
        return 409
    return 503 if isinstance(error, DatabaseUnavailable | OSError) else 400


def _endpoint(studio: Studio, role: Role, handler: Callable[..., Any]) -> Callable[[Request], Any]:
    _, *parameters = inspect.signature(handler).parameters.values()
    fields: dict[str, Any] = {p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in parameters}
    arguments = create_model(handler.__name__, **fields)

    async def endpoint(request: Request) -> Response:
        visitor: Visitor = request.scope["visitor"]
        try:
            visitor.require(role)
            given = await _body(request) if request.method == "POST" else dict(request.query_params)
            checked = arguments.model_validate(given | request.path_params)
            result = await run_in_threadpool(handler, Call(studio, visitor), **vars(checked))
        except (RedmarkError, ValidationError, ClientDisconnect, OSError) as error:
            return _json({"error": describe(error)}, _status_for(error))
        return result if isinstance(result, Response) else _json(result)

    return endpoint


async def _body(request: Request) -> dict[str, JsonValue]:
    # A form on another site cannot send this type, even from a browser that sends no Sec-Fetch headers.
    if request.headers.get("content-type", "").split(";")[0] != "application/json":
        raise RedmarkError("The request must be JSON.")
    if not 0 <= int(request.headers.get("content-length", -1)) <= MAX_BODY_BYTES:
        raise RedmarkError(f"A request must state its length, of at most {MAX_BODY_BYTES >> 20} MB.")
    try:
        return dict(pydantic_core.from_json(await request.body()))
    except (ValueError, TypeError) as error:
        raise RedmarkError("The request is not a JSON object.") from error
