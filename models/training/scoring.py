"""The rewards as the functions that TRL calls on a batch of replies."""

from collections.abc import Callable
from functools import partial
from typing import Any

from redmark.models.training import rewards
from redmark.models.training.settings import Example, TrainingSettings
from redmark.models.verdict import Verdict
from redmark.models.verifiers.replies import parse_reply
from redmark.models.verifiers.wording import Dialect


def reward_functions(dialect: Dialect, settings: TrainingSettings) -> list[Callable[..., list[float | None]]]:
    """One for the format and one for each task, so that each has a curve. None means that a row is another task's."""

    def scorer(name: str, score: Callable[[Verdict, Any], float]) -> Callable[..., list[float | None]]:
        def reward(completions: list[Any], task: list[str], example: list[str], **_: Any) -> list[float | None]:
            scores: list[float | None] = []
            for completion, kind, one in zip(completions, task, map(Example.model_validate_json, example), strict=True):
                decode = partial(dialect.convention.decode, size=one.size, seen=dialect.sent_size(one.size))
                scores.append(
                    score(parse_reply(completion[0]["content"] or "", decode), one.truth)
                    if name in ("format", kind)
                    else None
                )
            return scores

        reward.__name__ = name
        return reward

    tasks: dict[str, Callable[[Verdict, Any], float]] = {
        "judge": rewards.judge_reward,
        "grounding": partial(rewards.grounding_reward, kind=settings.box_reward),
        "joint": partial(rewards.joint_reward, kind=settings.box_reward),
    }
    used = {"decoupled": ("judge", "grounding"), "judge-only": ("judge",), "joint": ("joint",)}[settings.objective]
    return [
        scorer("format", lambda reply, _: rewards.format_reward(reply, thinking=dialect.thinking)),
        *(scorer(name, tasks[name]) for name in used),
    ]
