"""A run's scores as one HTML file, with the pictures of its worst failures inside."""

import base64
from typing import Any

from redmark.models.errors import RedmarkError
from redmark.storage.scoring import gallery
from redmark.storage.workspace import Workspace
from redmark.studio.runtime.rendering import render_document

_TILES = 24  # for each kind of failure


def document(workspace: Workspace, result: dict[str, Any]) -> str:
    scope = {"run": result["run"], "include_trained": result["trained_included"]}
    sections: dict[str, dict[str, Any]] = {
        outcome: {"outcome": outcome} for outcome in ("false_pass", "false_alarm", "misplaced", "no_answer")
    }
    if "against" in result:
        sections |= {change: {"against": result["against"]["run"], "change": change} for change in ("fixed", "broken")}
    pages = {
        name: gallery.page(workspace, gallery.Slice(**scope, **choice), length=_TILES)
        for name, choice in sections.items()
    }

    def picture(name: str) -> str:
        try:
            return f"data:image/jpeg;base64,{base64.b64encode(workspace.images.thumbnail(name).read_bytes()).decode()}"
        except RedmarkError:  # a missing picture should not cost the whole report
            return ""

    return render_document(
        f"Scores of {result['run']}", "score_report.html", result=result, pages=pages, picture=picture
    )
