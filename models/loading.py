"""What goes around loading any model."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from redmark.models.errors import ModelUnavailable, RedmarkError, Stopped, describe, is_out_of_memory


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turns whatever loading a model raises into one sentence."""
    if not Path(name).expanduser().is_dir():
        _use_cache_if_offline()
    try:
        yield
    except (RedmarkError, Stopped):
        raise
    except Exception as error:
        cause = "there is not enough memory for it" if is_out_of_memory(error) else _load_cause(error)
        raise ModelUnavailable(f'The model "{name}" would not load: {cause.rstrip(".")}.') from error


def _use_cache_if_offline() -> None:
    """With no network, the Hub's client would retry each cached file for half a minute before it used it."""
    from huggingface_hub import constants, get_session

    if "HF_HUB_OFFLINE" not in os.environ:
        constants.HF_HUB_OFFLINE = False
        try:
            get_session().head(constants.ENDPOINT, timeout=5)
        except Exception:  # any reply will do, so this is the lack of one
            constants.HF_HUB_OFFLINE = True


def _load_cause(error: BaseException) -> str:
    """The Hub's own status says more than the paragraph that the libraries wrap it in."""
    link: BaseException | None = error
    while link:
        if getattr(getattr(link, "response", None), "status_code", None) in (401, 403, 404):
            return "it is not a local folder, and the Hub does not have it or does not give you access"
        link = link.__cause__ or link.__context__
    return describe(error).split(". ")[0]
