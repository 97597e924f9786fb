"""Verifying pictures that belong to no workspace. Nothing is stored."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from redmark.models.errors import RedmarkError
from redmark.models.pictures import Picture
from redmark.models.progress import Progress
from redmark.models.verdict import MAX_TEXT, Verdict
from redmark.models.verifiers.base import Query, Verifier
from redmark.studio.runtime.lanes import Lanes
from redmark.studio.workflows.choice import ModelChoice

_Numbered = tuple[int, Query]


def checked_prompt(prompt: str) -> str:
    """As a workspace would store it."""
    if not isinstance(prompt, str) or not prompt.strip():
        raise RedmarkError("Give the prompt that the image should match, as text.")
    if len(prompt) > MAX_TEXT:
        raise RedmarkError(f"The prompt is longer than the limit of {MAX_TEXT:,} characters.")
    return prompt.strip()


def verify_one(
    models: ModelChoice, picture: Picture, prompt: str, progress: Progress, references: Sequence[Picture] = ()
) -> Verdict:
    query = Query(picture, checked_prompt(prompt), references=tuple(references))
    models.verifier(progress)
    progress.update("Verifying")
    return models.verify([query], progress)[0]


def look_ahead(verifier: Verifier) -> int:
    """How many queries to gather and sort at a time."""
    return 4 * max(verifier.batch_size, verifier.lanes)


def batch_order(query: Query) -> tuple[int, int, str, int]:
    """Sorted by this, a batch needs little padding, and one picture's prompts go together."""
    width, height = query.picture.size
    return len(query.references), width * height, query.picture.key, len(query.prompt)


def verify_many(models: ModelChoice, queries: Iterable[Query], progress: Progress) -> Iterator[tuple[int, Verdict]]:
    """Each query's position with its verdict, as they come. Only a few batches are drawn from `queries` at a time."""
    verifier = models.verifier(progress)
    unread = enumerate(queries)
    gathered: deque[_Numbered] = deque()

    def next_batch() -> list[_Numbered]:
        if not gathered:
            gathered.extend(sorted(islice(unread, look_ahead(verifier)), key=lambda one: batch_order(one[1])))
        return [gathered.popleft() for _ in range(min(verifier.batch_size, len(gathered)))]

    calls = progress.child()
    lanes: Lanes[list[_Numbered], list[Verdict]] = Lanes(
        verifier.lanes, next_batch, lambda batch: models.host.verify(verifier, [query for _, query in batch], calls)
    )
    try:
        while lanes.fill():
            for batch, future in lanes.landed():
                yield from zip((position for position, _ in batch), future.result(), strict=True)
    finally:  # after an error or Ctrl+C, the model must not go on working
        calls.stopping = True
        lanes.abandon(0)
