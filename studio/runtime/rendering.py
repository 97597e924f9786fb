"""Reports and plots, from the templates that the page and the commands share. HTML and SVG escape every value."""

from functools import cache
from typing import Any

import jinja2

from redmark.assets import ASSETS


def _percent(share: float | None, digits: int = 1) -> str:
    return "–" if share is None else f"{share:.{digits}%}"


def _number(value: float | None, digits: int = 0) -> str:
    return "–" if value is None else f"{value:,.{digits}f}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS / "templates"),
        autoescape=jinja2.select_autoescape(["html", "svg"]),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": _percent, "number": _number}
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


def render_document(title: str, template: str, **values: Any) -> str:
    """A whole page that needs no other file."""
    style = "".join((ASSETS / "css" / name).read_text(encoding="utf-8") for name in ("base.css", "reports.css"))
    return render("document.html", title=title, style=style, body=template, **values)
