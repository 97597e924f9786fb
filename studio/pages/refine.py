"""The Refine tab."""

from pathlib import Path
from typing import Any

import gradio as gr

from models.refine.trace import LoopSettings
from storage import loops
from storage.accounts import Role
from studio import refining
from studio.pages.parts import Widget, on
from studio.state import Studio
from studio.web.access import Visitor


def start(visitor: Visitor, image: str | None, prompt: str) -> str:
    visitor.require_room()
    trace = refining.trace_for_file(visitor.workspace.images, Path(image) if image else None, prompt, LoopSettings())
    return loops.create_loop(visitor.workspace, visitor.name, trace.model_dump())


def build(studio: Studio, tab: Any) -> None:
    Widget("refine")
    with gr.Column(elem_id="refine-upload"):
        gr.Markdown("### Or start from your own image, or from a prompt alone")
        with gr.Row(equal_height=True):
            # gr.Image would re-encode it.
            image = gr.File(label="Image (leave empty to generate one)", height=150)
            with gr.Column():
                prompt = gr.Textbox(label="Prompt", placeholder="a cup on a table, with no spoon", max_length=20_000)
                button = gr.Button("Start", variant="primary")
    loop = gr.Textbox(visible="hidden")
    for trigger in (button.click, prompt.submit):
        on(trigger, Role.REVIEWER, start, [image, prompt], [loop]).success(
            None, [loop], js="loop => { location.hash = `refine?loop=${loop}` }"
        )
