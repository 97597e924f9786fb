"""A run's scores as one HTML file, with the pictures of its worst failures inside."""

import base64

from redmark.models.errors import RedmarkError
from redmark.storage import tiles
from redmark.storage.scoring import gallery
from redmark.storage.scoring.figures import Evaluation
from redmark.storage.workspace import Workspace
from redmark.studio.runtime.rendering import render_document

_FAILURES = ("false_pass", "false_alarm", "misplaced", "no_answer")
_TILES = 24  # for each kind of failure


def document(workspace: Workspace, result: Evaluation) -> str:
    whole = gallery.Slice(run=result.run, include_trained=result.trained_included)
    sections = {outcome: whole.model_copy(update={"outcome": outcome}) for outcome in _FAILURES}
    if result.against:
        for change in ("fixed", "broken"):
            sections[change] = whole.model_copy(update={"against": result.against.run, "change": change})
    pages = {name: gallery.page(workspace, section, length=_TILES) for name, section in sections.items()}

    def picture(name: str) -> str:
        try:
            return f"data:image/jpeg;base64,{base64.b64encode(workspace.images.thumbnail(name)).decode()}"
        except RedmarkError:  # a missing picture should not cost the whole report
            return ""

    def texts(pk: int) -> tuple[str, str]:
        """The whole prompt, and the run's explanation."""
        item = tiles.in_full(workspace, pk)
        return item.prompt or item.question, next(one.explanation for one in item.predictions if one.run == result.run)

    return render_document(
        f"Scores of {result.run}", "score_report.html", result=result, pages=pages, picture=picture, texts=texts
    )
