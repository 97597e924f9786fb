"""What goes around loading any model."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from redmark.models.errors import ModelUnavailable, RedmarkError, Stopped, describe, is_out_of_memory

_RECHECK_SECONDS = 60


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turns whatever loading a model raises into one sentence."""
    # Building a model draws random weights first, which would move the random stream of a program that imports us.
    torch = sys.modules.get("torch")
    try:
        with torch.random.fork_rng(devices=[]) if torch else nullcontext():
            yield
    except (RedmarkError, Stopped):
        raise
    except Exception as error:
        cause = "there is not enough memory for it" if is_out_of_memory(error) else _load_cause(error)
        raise ModelUnavailable(f'The model "{name}" would not load: {cause.rstrip(".")}.') from error


def from_pretrained(kind: Any, spec: str, **options: Any) -> Any:
    """`kind.from_pretrained`, which goes straight to the cache where there is no network."""
    offline = {"local_files_only": is_offline(spec)}
    if kind.__name__.startswith("AutoModel"):  # these first look for an adapter, with arguments of its own
        options["adapter_kwargs"] = offline
    # With the commit named, no cached file needs a request of its own, and all are of one version.
    return kind.from_pretrained(spec, revision=hub_commit(spec), **offline, **options)


def hub_commit(spec: str) -> str | None:
    """The newest commit of a Hub model. None for a folder, and for a model with no config at its top."""
    return None if Path(spec).expanduser().is_dir() else _newest_commit(spec, _period())


@lru_cache(maxsize=16)
def _newest_commit(spec: str, _period: int) -> str | None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    for name in ("config.json", "adapter_config.json"):
        with suppress(EntryNotFoundError):
            return Path(hf_hub_download(spec, name, local_files_only=is_offline(spec))).parent.name
    return None


def _period() -> int:
    """One model takes several calls, which share what the Hub says within a period."""
    return int(time.monotonic() // _RECHECK_SECONDS)


def is_offline(spec: str) -> bool:
    """With no network, the Hub's client would retry each cached file for half a minute before it used it."""
    return not Path(spec).expanduser().is_dir() and not _hub_answers(_period())


@lru_cache(maxsize=1)
def _hub_answers(_period: int) -> bool:
    from huggingface_hub import constants, get_session

    try:
        get_session().head(constants.ENDPOINT, timeout=5)
    except Exception:  # any reply will do, so this is the lack of one
        return False
    return True


def _load_cause(error: BaseException) -> str:
    """The Hub's own status says more than the paragraph that the libraries wrap it in."""
    link: BaseException | None = error
    while link:
        if getattr(getattr(link, "response", None), "status_code", None) in (401, 403, 404):
            return "it is not a local folder, and the Hub does not have it or does not give you access"
        link = link.__cause__ or link.__context__
    return describe(error).split(". ")[0]
