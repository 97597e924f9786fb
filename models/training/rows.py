"""Which rows a trainer gets, and their shape. Redmark's own trainers and its exports both come here."""

from collections.abc import Sequence
from typing import Literal, Protocol, TypedDict, TypeVar

from redmark.models.statistics import balancing_repeats
from redmark.models.training.settings import Objective
from redmark.models.vlm.text import Turn, turn

RlTask = Literal["judge", "grounding", "joint"]


class Settled(Protocol):
    """As much of an example as the mix depends on."""

    @property
    def matches(self) -> bool: ...
    @property
    def is_boxed(self) -> bool: ...


T = TypeVar("T", bound=Settled)


class SftTurns(TypedDict):
    prompt: list[Turn]
    completion: list[Turn]


def sft_turns(request: str, reply: str, images: int) -> SftTurns:
    return {"prompt": [turn("user", request, images)], "completion": [turn("assistant", reply)]}


def rl_mix(
    examples: Sequence[T], objective: Objective = "decoupled", *, balanced: bool = True
) -> list[tuple[RlTask, T]]:
    """The paper's mix: passes and failures at 1:1 for the verdict, and then each boxed failure again, to be grounded.

    The rarer verdict is repeated, so six passes and two failures give twelve Judge rows and six Grounding rows.
    """
    judged = list(examples)
    if balanced:
        passes = [one for one in examples if one.matches]
        failures = [one for one in examples if not one.matches]
        judged += balancing_repeats(passes, failures)
    verdict_task: RlTask = "joint" if objective == "joint" else "judge"
    rows: list[tuple[RlTask, T]] = [(verdict_task, one) for one in judged]
    if objective == "decoupled":
        rows += [("grounding", one) for one in judged if one.is_boxed]
    return rows
