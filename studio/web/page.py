"""The page: its tabs, and who may see each."""

from collections.abc import Callable
from typing import Any

import gradio as gr
from gradio_client.utils import is_http_url_like

from redmark.storage.accounts import Role
from redmark.studio.web import demo, http_api
from redmark.studio.web.state import Studio
from redmark.studio.web.tabs import library, refine, rover, team, train, verify
from redmark.studio.web.tabs.parts import Widget, on

_CACHE_SECONDS = 3600  # Gradio keeps uploads this long


def _only(module: str) -> Callable[[Studio, Any], None]:
    """Builds a tab that is nothing but one of the modules in assets/js."""

    def build(studio: Studio, tab: Any) -> None:
        Widget(module)

    return build


# Each tab's name, the least role that sees it, and what builds it.
TABS: dict[str, tuple[Role, Callable[[Studio, Any], None]]] = {
    "Annotate": (Role.ANNOTATOR, _only("tabs/desk")),
    "Review": (Role.REVIEWER, _only("tabs/review")),
    "Library": (Role.REVIEWER, library.build),
    "Inspect": (Role.REVIEWER, _only("tabs/inspect")),
    "Refine": (Role.REVIEWER, refine.build),
    "Verify": (Role.ADMIN, verify.build),
    "Train": (Role.ADMIN, train.build),
    "ROVER": (Role.REVIEWER, rover.build),
    "Team": (Role.REVIEWER, team.build),
}


def _refuse_urls(block: Any) -> None:
    """Gradio downloads a URL that is given as a file, to any input and at any size."""
    take = block.async_move_resource_to_block_cache

    async def take_upload(source: Any) -> Any:
        if is_http_url_like(str(source)):
            raise gr.Error("The demo takes uploaded files, not addresses.", print_exception=False)
        return await take(source)

    block.async_move_resource_to_block_cache = take_upload


def build_page(studio: Studio) -> gr.Blocks:
    cache_seconds = demo.CACHE_SECONDS if studio.access.demo else _CACHE_SECONDS
    with gr.Blocks(
        title="Redmark", analytics_enabled=False, fill_width=True, delete_cache=(cache_seconds, cache_seconds)
    ) as page:
        # Hiding a tab is a courtesy. The server checks the role on every call.
        Widget("tabs/header", {"tabs": {name.lower(): role for name, (role, _) in TABS.items()}})
        with gr.Tabs(elem_id="tabs", overflow_behavior="wrap"):
            for name, (_, build) in TABS.items():
                with gr.Tab(name, id=name.lower(), elem_id=f"tab-{name.lower()}") as tab:
                    build(studio, tab)
        http_api.build(studio)
        if studio.zero_gpu:
            # A job that needs the GPU waits for this event, and runs inside it: see zero_gpu.py.
            gpu_event = Widget("lib/gpu").change
            on(gpu_event, Role.REVIEWER, studio.run_parked, trigger_mode="multiple", concurrency_limit=demo.MAX_JOBS)
    if studio.access.demo:
        for block in page.blocks.values():
            _refuse_urls(block)
    page.queue(max_size=256, api_open=False)
    return page
