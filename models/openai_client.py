"""The client for OpenAI-compatible servers, and its errors with the key taken out."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import openai

from redmark.models.errors import ModelUnavailable, Outage, RedmarkError, describe
from redmark.models.progress import Progress

RETRIES = 5  # for 429s, 5xx, time-outs and cut connections; the client backs off and honours Retry-After
_progress: ContextVar[Progress] = ContextVar("progress")  # of the job that this thread's request is for


def connect(timeout: float, retries: int = RETRIES) -> openai.OpenAI:
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    if not key and not os.environ.get("OPENAI_BASE_URL"):
        raise ModelUnavailable("An openai: model needs OPENAI_BASE_URL, OPENAI_API_KEY or both to be set.")
    http = openai.DefaultHttpxClient(event_hooks={"request": [_unless_stopped]})
    return openai.OpenAI(api_key=key or "no-key", timeout=timeout, max_retries=retries, http_client=http)


def _unless_stopped(request: object) -> None:
    """The client retries by itself, and each retry may be paid for."""
    _progress.get().check()


def redacted(text: str, client: openai.OpenAI) -> str:
    """Servers echo a wrong key in their errors, and those end up in predictions."""
    for secret in (client.api_key, client.base_url.password):
        if secret and len(secret) >= 8:  # anything shorter is a placeholder such as "EMPTY"
            text = text.replace(secret, "[key]")
    return text


@contextmanager
def explained(client: openai.OpenAI, model: str, progress: Progress) -> Iterator[None]:
    """Every request is made inside this."""
    _progress.set(progress)
    server = f"The server at {client.base_url.host}"
    try:
        yield
    except (openai.AuthenticationError, openai.PermissionDeniedError):
        raise ModelUnavailable(f"{server} refuses the key in OPENAI_API_KEY.") from None
    except openai.NotFoundError:
        raise ModelUnavailable(
            f'{server} has no model "{model}": check its name, and that OPENAI_BASE_URL ends in /v1.'
        ) from None
    except openai.APITimeoutError:
        raise Outage(f"{server} did not answer in time.") from None
    except openai.APIConnectionError:
        raise Outage(f"{server} cannot be reached.") from None
    except openai.APIError as error:
        kind = Outage if isinstance(error, openai.RateLimitError | openai.InternalServerError) else RedmarkError
        raise kind(f"{server} answered: {redacted(describe(error), client)[:500]}") from None
