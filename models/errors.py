"""The errors that people are meant to read."""

from pydantic import ValidationError


class RedmarkError(Exception):
    """A failure that the user can act on. Its message is one sentence that names the cause."""


class ModelUnavailable(RedmarkError):
    """The model cannot be used at all, so trying the next item is pointless."""


class Outage(RedmarkError):
    """A model gave no reply, as when its server is down or overloaded. The same request may work later."""


class Stopped(Exception):
    """Raised inside a long job when the user asks it to stop."""


def is_out_of_memory(error: BaseException) -> bool:
    text = str(error).lower()
    return isinstance(error, MemoryError) or "out of memory" in text or "can't allocate memory" in text


def describe(error: BaseException) -> str:
    """One line that names an exception's cause."""
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        place = ".".join(str(part) for part in first["loc"])
        reason = first["msg"].removeprefix("Value error, ")
        return f"{place}: {reason}" if place else reason
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__
