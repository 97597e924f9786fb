"""Puts our styles and early.js into the page's HTML. Gradio would add them only once it has started, a second later."""

import json

from starlette.datastructures import MutableHeaders
from starlette.middleware.gzip import GZipMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from redmark.assets import ASSETS


def _early_script() -> bytes:
    """Only a script that is written into the page runs before Gradio's, whose hundred files would be fetched first."""
    folders = ("lib", "editor", "items", "tabs/library")
    modules = [
        "tabs/library.js",
        *(f"{name}/{path.name}" for name in folders for path in (ASSETS / "js" / name).iterdir()),
    ]
    tags = [f'<link rel="modulepreload" href="redmark/assets/js/{module}">' for module in modules]
    tags.append('<script type="module" src="redmark/assets/js/early.js"></script>')
    text = json.dumps("".join(tags)).replace("</", "<\\/")
    return f'<script>if (location.hash.startsWith("#library")) document.write({text})</script>'.encode()


def _with_our_assets(page: bytes) -> bytes:
    sheets = sorted((ASSETS / "css").iterdir())
    links = "".join(f'<link rel="stylesheet" href="redmark/assets/css/{sheet.name}">' for sheet in sheets)
    head, _, body = page.rpartition(b"</head>")
    return (
        head.replace(b"<style>", _early_script() + b"<style>", 1) + links.encode() + b"</head>" + body if head else page
    )


class EarlyAssets:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._page = GZipMiddleware(self._with_tags, compresslevel=1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_page = scope.get("method") == "GET" and scope["path"].removeprefix(scope.get("root_path", "")) in ("", "/")
        await (self._page if is_page else self._app)(scope, receive, send)

    async def _with_tags(self, scope: Scope, receive: Receive, send: Send) -> None:
        messages: list[Message] = []

        async def keep(message: Message) -> None:
            messages.append(message)

        uncompressed = [header for header in scope["headers"] if header[0] != b"accept-encoding"]
        await self._app({**scope, "headers": uncompressed}, receive, keep)
        start, *parts = messages
        body = _with_our_assets(b"".join(part.get("body", b"") for part in parts))
        MutableHeaders(scope=start)["content-length"] = str(len(body))
        await send(start)
        await send({"type": "http.response.body", "body": body})
