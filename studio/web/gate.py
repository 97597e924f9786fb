"""Every request passes through here first: ours, Gradio's and the HTTP API's."""

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from redmark.models.errors import RedmarkError
from redmark.storage.accounts import LOGIN_SECONDS, Role
from redmark.storage.database import DatabaseUnavailable
from redmark.studio.runtime.rendering import render
from redmark.studio.web.access import Access, Forbidden, is_loopback

_OPEN = ("/redmark/assets/", "/gradio_api/startup-events")  # Gradio calls the last itself as it starts
# All that an annotator's page needs of Gradio's own API. Each event then checks the role for itself.
_FOR_ANNOTATORS = ("/gradio_api/queue/", "/gradio_api/run/", "/gradio_api/info", "/gradio_api/app_id")
_MAX_LOGIN_BYTES = 4096


class Gate:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app, self.access = app, access
        # Cookies ignore ports, so two studios on one machine need two names.
        self.cookie = f"redmark-{access.workspace.id[:8] if access.workspace else 'demo'}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            return await send({"type": "websocket.close"})
        path = scope.get("path", "").removeprefix(scope.get("root_path", "")) or "/"
        if scope["type"] != "http" or (path.startswith(_OPEN) and ".." not in path):
            return await self.app(scope, receive, send)
        request = Request(scope, receive)
        try:
            reply = await self._screen(request, path)
        except RedmarkError as error:
            reply = PlainTextResponse(str(error), 403 if isinstance(error, Forbidden) else 503)
        if reply:
            return await reply(scope, receive, send)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start" and not self.access.demo:  # a Space shows its demo in a frame
                message["headers"] = [
                    *message["headers"],
                    (b"content-security-policy", b"frame-ancestors 'self' https://huggingface.co"),
                ]
            await send(message)

        return await self.app(scope, receive, send_guarded)

    async def _screen(self, request: Request, path: str) -> Response | None:
        """None lets the request in, with its visitor in the scope."""
        access, headers = self.access, request.headers
        is_visit = request.method in ("GET", "HEAD") and headers.get("sec-fetch-mode", "navigate") == "navigate"
        if headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_visit:
            raise Forbidden("Other sites cannot call the studio.")
        token = request.cookies.get(self.cookie, "")
        if path == "/login":
            return await self._log_in(request)
        if path == "/logout" and request.method == "POST":
            await run_in_threadpool(access.log_out, token)
            return RedirectResponse("login", 303)

        visitor = access.cached(token) or await run_in_threadpool(access.visitor, token)
        if visitor is None:
            return (
                RedirectResponse("login", 303)
                if path == "/"
                else JSONResponse({"error": "You are logged out: reload the page."}, 401)
            )
        # Another site can point a name of its own at 127.0.0.1.
        if not (visitor.logged_in or visitor.demo or is_loopback(request.url.hostname or "")):
            raise Forbidden(
                "With no accounts, the studio answers only at localhost. To reach it by another "
                "name, run `redmark user add NAME`."
            )
        if (
            visitor.role is Role.ANNOTATOR
            and path.startswith(("/gradio_api/", "/monitoring"))
            and not path.startswith(_FOR_ANNOTATORS)
        ):
            raise Forbidden("That needs the reviewer role.")
        if access.demo and request.method == "POST" and not path.startswith("/redmark/"):
            if "transfer-encoding" in headers:
                raise Forbidden("A request to the demo must state its length.")
            access.demo.charge(visitor.workspace, int(headers.get("content-length", 0)))
        request.scope["visitor"] = visitor
        return None

    async def _log_in(self, request: Request) -> Response:
        from_browser = "text/html" in request.headers.get("accept", "")
        if request.method != "POST":
            visitor = await run_in_threadpool(self.access.visitor, request.cookies.get(self.cookie, ""))
            if visitor:
                return RedirectResponse("./", 303)
            return HTMLResponse(render("login.html", demo=bool(self.access.demo)))
        if not 0 <= int(request.headers.get("content-length", -1)) <= _MAX_LOGIN_BYTES:
            raise Forbidden("That is not a login.")
        form = await request.form()
        try:
            if self.access.demo:
                token = await run_in_threadpool(self.access.demo.admit)
            else:
                address = request.client.host if request.client else ""
                token = await run_in_threadpool(
                    self.access.log_in, str(form.get("username", "")).strip(), str(form.get("password", "")), address
                )
        except DatabaseUnavailable:
            raise
        except RedmarkError as error:
            return HTMLResponse(render("login.html", demo=bool(self.access.demo), problem=str(error)), 401)
        reply: Response = (
            RedirectResponse("./", 303) if from_browser else JSONResponse({"success": True})
        )  # as gradio_client expects
        secure = request.headers.get("x-forwarded-proto", request.url.scheme) == "https"
        # Inside a Space's frame the cookie counts as a third party's.
        framing = "Secure; SameSite=None; Partitioned" if secure else "SameSite=Lax"
        reply.headers.append(
            "set-cookie", f"{self.cookie}={token}; Path=/; Max-Age={LOGIN_SECONDS}; HttpOnly; {framing}"
        )
        return reply
