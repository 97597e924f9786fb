"""`verify`, `score` and `refine`. They store nothing, and keep their models loaded between calls."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence, Sized
from functools import cache
from itertools import chain
from typing import cast

from pydantic import ValidationError

from redmark.inputs import AnyImage, is_one_image, picture_from
from redmark.models.errors import RedmarkError, describe
from redmark.models.progress import Progress
from redmark.models.refine.memory import ImagesInMemory
from redmark.models.refine.trace import LoopSettings
from redmark.models.verdict import DEFAULT_LABELS, Labels, Region, Verdict
from redmark.models.verifiers.base import Query
from redmark.models.verifiers.options import VerifierOptions
from redmark.results import ImageVerdict, Repair
from redmark.storage.image_store import StoredImage
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.workflows import refining, verifying
from redmark.studio.workflows.choice import ModelChoice

Spec = str | os.PathLike[str]  # a Hub id, a folder, openai:MODEL, checklist or retouch


@cache
def _host(_process: int) -> ModelHost:
    """One for each process, because a fork does not inherit the host's thread."""
    return ModelHost(keeps_all=True)


def choose_models(
    verifier: Spec | None,
    options: VerifierOptions | None,
    generator: Spec | None = None,
    labels: Labels = DEFAULT_LABELS,
) -> ModelChoice:
    """With the same defaults as the commands."""
    if not isinstance(options, VerifierOptions | None):
        raise RedmarkError(f"`options` is a redmark.VerifierOptions(…), not a {type(options).__name__}.")
    return ModelChoice(
        host=_host(os.getpid()),
        labels=labels,
        verifier_spec=os.fspath(verifier or os.environ.get("REDMARK_VERIFIER", "")) or None,
        options=options,
        generator_spec=os.fspath(generator or os.environ.get("REDMARK_GENERATOR", "")) or None,
    )


def verify(
    image: AnyImage,
    prompt: str,
    *,
    references: Sequence[AnyImage] = (),
    verifier: Spec | None = None,
    options: VerifierOptions | None = None,
) -> ImageVerdict:
    """Whether an image matches its prompt and, if not, where it is wrong. `references` are shown before it."""
    if is_one_image(references):
        raise RedmarkError("`references` is a list of images.")
    picture = picture_from(image)
    shown_first = [picture_from(reference) for reference in references]
    verdict = verifying.verify_one(choose_models(verifier, options), picture, prompt, Progress(), shown_first)
    if verdict.status == "failed":
        raise RedmarkError(verdict.explanation)
    return ImageVerdict.of(verdict, picture, prompt.strip())


def score(
    images: "Iterable[AnyImage] | AnyImage",
    prompts: Iterable[str] | str,
    *,
    verifier: Spec | None = None,
    options: VerifierOptions | None = None,
) -> list[float]:
    """How well each image matches its prompt, from 0 to 1. It is NaN where a VLM's reply had no verdict.

    `images` can be a batch tensor or array. A lone image goes with every prompt, and a lone prompt with every image.
    """
    queries = _queries(images, prompts)
    first = next(queries, None)  # so that bad input is refused before a model loads
    if first is None:
        return []
    scores = {}
    for position, verdict in verifying.verify_many(
        choose_models(verifier, options), chain([first], queries), Progress()
    ):
        if verdict.status == "failed":
            raise RedmarkError(f"Image {position} was not scored: {verdict.explanation}")
        scores[position] = _reward(verdict)
    return [scores[position] for position in range(len(scores))]


def _reward(verdict: Verdict) -> float:
    if verdict.score is not None:
        return verdict.score
    return math.nan if verdict.answer is None else float(verdict.answer)  # a server that gives no probabilities


def _queries(images: "Iterable[AnyImage] | AnyImage", prompts: Iterable[str] | str) -> Iterator[Query]:
    """Each image is copied before the next is drawn, since a generator may reuse its file or its buffer."""
    if is_one_image(images):
        picture = picture_from(cast(AnyImage, images))
        yield from (Query(picture, text) for text in _checked(prompts))
        return
    texts = _checked(prompts)
    is_shared = isinstance(prompts, str)
    if not is_shared and isinstance(images, Sized) and len(images) != len(texts):
        raise RedmarkError(f"There are {len(images):,} images and {len(texts):,} prompts.")
    count = 0
    for image in cast("Iterable[AnyImage]", images):
        if not is_shared and count == len(texts):
            raise RedmarkError(f"There are more images than the {len(texts):,} prompts.")
        try:
            picture = picture_from(image)
        except RedmarkError as error:
            raise RedmarkError(f"Image {count} was not scored: {error}") from error
        yield Query(picture, texts[0 if is_shared else count])
        count += 1
    if not is_shared and count < len(texts):
        raise RedmarkError(f"There are {count:,} images and {len(texts):,} prompts.")


def _checked(prompts: Iterable[str] | str) -> list[str]:
    return [verifying.checked_prompt(text) for text in ([prompts] if isinstance(prompts, str) else prompts)]


def refine(
    image: "AnyImage | None",
    prompt: str,
    *,
    rounds: int = 10,
    candidates: int = 1,
    seed: int = 0,
    boxes: Sequence[Region] = (),
    verifier: Spec | None = None,
    generator: Spec | None = None,
    options: VerifierOptions | None = None,
) -> Repair:
    """Verify, crop, regenerate and paste back, until the image passes. With no image, the prompt is drawn first.

    `boxes` stand in for the first verdict. The result is the best image that the loop saw, not the last.
    """
    try:
        settings = LoopSettings(rounds=rounds, candidates=candidates, seed=seed)
    except ValidationError as error:
        raise RedmarkError(f"That setting is refused: {describe(error)}.") from error
    images = ImagesInMemory()
    first = None
    if image is not None:
        picture = picture_from(image)
        first = StoredImage(images.add(picture.load()), *picture.size)
    trace = refining.trace_for_image(first, prompt, settings)
    if boxes:
        refining.start_from_boxes(trace, boxes)
    refining.drive(trace, images, choose_models(verifier, options, generator), Progress())
    refining.require_attempt(trace)
    return Repair(trace, images)


def unload() -> None:
    """Frees every model that these calls have loaded."""
    _host(os.getpid()).unload()
