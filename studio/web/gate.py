"""Every request passes through here first: ours, Gradio's and the HTTP API's."""

import json
import re

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from redmark.models.errors import RedmarkError
from redmark.storage.accounts import Role
from redmark.storage.database import DatabaseUnavailable
from redmark.studio.runtime.rendering import render
from redmark.studio.web.access import Access, Forbidden, Visitor, is_loopback
from redmark.studio.web.logins import Logins

_OPEN = ("/redmark/assets/", "/gradio_api/startup-events")  # Gradio calls the last itself as it starts
# All that an annotator's page needs of Gradio's own API. Each event then checks the role for itself.
_FOR_ANNOTATORS = ("/gradio_api/queue/", "/gradio_api/run/", "/gradio_api/info", "/gradio_api/app_id")
_UPLOAD = "/gradio_api/upload"
_DOWNLOAD = re.compile(r"/gradio_api/file[=/](.*)", re.DOTALL)
_MAX_LOGIN_BYTES = 4096
_COOKIE_SECONDS = 365 * 24 * 3600  # a login itself ends sooner, on the server


class Gate:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app = app
        self.access = access
        # Cookies ignore ports, so two studios on one machine need two names.
        self.cookie = f"redmark-{access.workspace.id[:8] if access.workspace else 'demo'}"
        self.logins = Logins(access.workspace) if access.workspace else None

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

        if path == _UPLOAD:
            return await self.app(scope, receive, self._noting_uploads(scope["visitor"], send_guarded))
        return await self.app(scope, receive, send_guarded)

    def _noting_uploads(self, visitor: Visitor, send: Send) -> Send:
        """Gradio answers an upload with a list of the paths that it gave the files."""
        is_accepted = False
        body = bytearray()

        async def note(message: Message) -> None:
            nonlocal is_accepted
            if message["type"] == "http.response.start":
                is_accepted = message["status"] == 200
            elif is_accepted:
                body.extend(message.get("body", b""))
                if not message.get("more_body"):
                    self.access.files.give(visitor.key, json.loads(body))
            await send(message)

        return note

    async def _screen(self, request: Request, path: str) -> Response | None:
        """None lets the request in, with its visitor in the scope."""
        _refuse_other_sites(request)
        token = request.cookies.get(self.cookie, "")
        if path == "/login":
            if request.method == "POST":
                return await self._log_in(request)
            return await self._login_page(token)
        if path == "/logout" and request.method == "POST":
            await run_in_threadpool(self.access.log_out, token)
            return RedirectResponse("login", 303)

        visitor = self.access.cached(token) or await run_in_threadpool(self.access.visitor, token)
        if visitor is None:
            if path == "/":
                return RedirectResponse("login", 303)
            return JSONResponse({"error": "You are logged out: reload the page."}, 401)
        _refuse_other_host_names(request, visitor)
        _keep_annotators_from_gradio(path, visitor)
        if (download := _DOWNLOAD.fullmatch(path)) and not self.access.files.owns(visitor.key, download[1]):
            raise Forbidden("That file is not yours, or has expired.")
        self._charge_demo(request, path, visitor)
        request.scope["visitor"] = visitor
        request.scope["file_owners"] = self.access.files
        return None

    def _charge_demo(self, request: Request, path: str, visitor: Visitor) -> None:
        """Counts what a demo's visitor posts to Gradio against their allowance."""
        if not self.access.demo or request.method != "POST" or path.startswith("/redmark/"):
            return
        if "transfer-encoding" in request.headers:
            raise Forbidden("A request to the demo must state its length.")
        self.access.demo.charge(visitor.workspace, int(request.headers.get("content-length", 0)))

    async def _login_page(self, token: str) -> Response:
        if await run_in_threadpool(self.access.visitor, token):
            return RedirectResponse("./", 303)
        return HTMLResponse(render("login.html", demo=bool(self.access.demo)))

    async def _log_in(self, request: Request) -> Response:
        if not 0 <= int(request.headers.get("content-length", -1)) <= _MAX_LOGIN_BYTES:
            raise Forbidden("That is not a login.")
        form = await request.form()
        cookies = {}
        try:
            if self.access.demo:
                cookies[self.cookie] = await run_in_threadpool(self.access.demo.admit)
            elif self.logins:
                name = str(form.get("username", "")).strip()
                password = str(form.get("password", ""))
                pass_cookie = f"{self.cookie}-seen"
                login = await run_in_threadpool(
                    self.logins.log_in, name, password, request.cookies.get(pass_cookie, "")
                )
                cookies = {self.cookie: login.token, pass_cookie: login.browser_pass}
        except DatabaseUnavailable:
            raise
        except RedmarkError as error:
            return HTMLResponse(render("login.html", demo=bool(self.access.demo), problem=str(error)), 401)
        return self._logged_in(request, cookies)

    def _logged_in(self, request: Request, cookies: dict[str, str]) -> Response:
        """The reply that sets the cookies: a redirect for a browser, and the JSON that gradio_client expects."""
        from_browser = "text/html" in request.headers.get("accept", "")
        reply = RedirectResponse("./", 303) if from_browser else JSONResponse({"success": True})
        secure = request.headers.get("x-forwarded-proto", request.url.scheme) == "https"
        # Inside a Space's frame the cookie counts as a third party's.
        framing = "Secure; SameSite=None; Partitioned" if secure else "SameSite=Lax"
        for name, value in cookies.items():
            reply.headers.append(
                "set-cookie", f"{name}={value}; Path=/; Max-Age={_COOKIE_SECONDS}; HttpOnly; {framing}"
            )
        return reply


def _refuse_other_sites(request: Request) -> None:
    """Another site may link to the studio, but not send requests to it with a visitor's cookie."""
    headers = request.headers
    is_visit = request.method in ("GET", "HEAD") and headers.get("sec-fetch-mode", "navigate") == "navigate"
    if headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_visit:
        raise Forbidden("Other sites cannot call the studio.")


def _refuse_other_host_names(request: Request, visitor: Visitor) -> None:
    """Another site can point a name of its own at 127.0.0.1, and so reach a studio that needs no login."""
    if not (visitor.logged_in or visitor.demo or is_loopback(request.url.hostname or "")):
        raise Forbidden(
            "With no accounts, the studio answers only at localhost. To reach it by another "
            "name, run `redmark user add NAME`."
        )


def _keep_annotators_from_gradio(path: str, visitor: Visitor) -> None:
    is_gradio = path.startswith(("/gradio_api/", "/monitoring"))
    if visitor.role is Role.ANNOTATOR and is_gradio and not path.startswith(_FOR_ANNOTATORS):
        raise Forbidden("That needs the reviewer role.")
