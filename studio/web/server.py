"""Starting the studio: Gradio's app, with our gate in front and our routes inside."""

import os
import signal
import sys
import threading
from typing import Any

import gradio as gr
from starlette.middleware import Middleware
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from redmark.assets import ASSETS
from redmark.models.errors import RedmarkError
from redmark.storage.catalogue import browsing
from redmark.storage.scratch import Scratch
from redmark.studio.web import demo
from redmark.studio.web.early import EarlyAssets
from redmark.studio.web.gate import Gate
from redmark.studio.web.page import build_page
from redmark.studio.web.routes import common, desk, inspect, jobs, library, objects, refine, rover, selection
from redmark.studio.web.state import Studio

MAX_UPLOAD_BYTES = 4 * 2**30
ROUTES = [module.routes for module in (desk, common, objects, jobs, refine, inspect, library, selection, rover)]
_SYSTEM_FONTS = ["system-ui", "-apple-system", "Segoe UI", "Roboto", "sans-serif"]  # nothing to fetch


class _Assets(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Any:
        response = super().file_response(*arguments, **options)
        response.headers["cache-control"] = "no-cache"  # an upgrade must never mix old modules with new
        return response


def _theme() -> Any:
    base = gr.themes.Base(
        primary_hue="red", neutral_hue="zinc", font=_SYSTEM_FONTS, font_mono=["ui-monospace", "monospace"]
    )
    return base.set(
        body_text_color_subdued="*neutral_500",
        button_primary_background_fill="*primary_600",
        button_large_text_size="*text_md",
    )


def launch(
    studio: Studio, host: str, port: int | None, *, share: bool = False, open_browser: bool = False
) -> gr.Blocks:
    """Returns once the studio is listening."""
    routes = [route for declared in ROUTES for route in declared.bound(studio)]
    assets = [Mount(f"/assets/{kind}", _Assets(directory=ASSETS / kind)) for kind in ("js", "css")]
    page = build_page(studio)
    try:
        page.launch(
            server_name=host,
            server_port=port,
            share=share,
            inbrowser=open_browser,
            prevent_thread_lock=True,
            quiet=True,
            ssr_mode=False,
            mcp_server=False,
            run_history=False,
            enable_monitoring=False,
            footer_links=[],
            max_file_size=demo.MAX_UPLOAD_BYTES if studio.access.demo else MAX_UPLOAD_BYTES,
            blocked_paths=[str(studio.access.workspace.folder)] if studio.access.workspace else [],
            theme=_theme(),
            favicon_path=ASSETS / "icon.svg",
            app_kwargs={
                "middleware": [Middleware(Gate, studio.access), Middleware(EarlyAssets)],
                "routes": [Mount("/redmark", routes=[*routes, *assets])],
            },
        )
    except OSError as error:
        raise RedmarkError(
            f"The studio cannot listen on {host}, port {port or '7860 or those after it'}: choose another with --port."
        ) from error
    return page


def serve(studio: Studio, host: str, port: int | None, *, share: bool, open_browser: bool) -> None:
    # The database writer gives up the GIL at every statement, and by default waits 5 ms to have it back.
    sys.setswitchinterval(0.0003)
    stopped = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopped.set())
    # Gradio's own cache is shared by every app on the machine, and keeps the uploads of one that was killed.
    cache = Scratch()
    os.environ.setdefault("GRADIO_TEMP_DIR", str(cache.path))
    if workspace := studio.access.workspace:
        threading.Thread(target=browsing.warm_up, args=(workspace,), name="library", daemon=True).start()
    page = launch(studio, host, port, share=share, open_browser=open_browser)
    print(f"Redmark is at {page.share_url or page.local_url}", flush=True)
    if studio.access.demo:  # so that the first visitor's repair does not wait for a download
        studio.host.warm_up()
    while not stopped.wait(1):  # with no time-out, Windows would not deliver Ctrl+C
        pass
    page.close(verbose=False)
    cache.close()
    if not studio.close():
        os._exit(0)  # everything is stored, and torch would abort if Python shut down beneath it
