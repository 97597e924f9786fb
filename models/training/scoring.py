"""The rewards as the functions that TRL calls on a batch of replies."""

from collections.abc import Callable
from functools import partial
from typing import Any

from redmark.models.training import rewards
from redmark.models.training.settings import Example, TrainingSettings
from redmark.models.verdict import Verdict
from redmark.models.verifiers.replies import parse_reply
from redmark.models.verifiers.wording import Dialect

ScoreReply = Callable[[Verdict, Any], float]  # takes a reply and the truth
RewardFunction = Callable[..., list[float | None]]  # gives None for a row that is another task's

_TASKS_OF_OBJECTIVE = {"decoupled": ("judge", "grounding"), "judge-only": ("judge",), "joint": ("joint",)}


def reward_functions(dialect: Dialect, settings: TrainingSettings) -> list[RewardFunction]:
    """First one for the format, then one for each task, so that each has its own curve."""

    def score_format(reply: Verdict, _truth: object) -> float:
        return rewards.format_reward(reply, thinking=dialect.thinking)

    scorers: dict[str, ScoreReply] = {
        "format": score_format,
        "judge": rewards.judge_reward,
        "grounding": partial(rewards.grounding_reward, kind=settings.box_reward),
        "joint": partial(rewards.joint_reward, kind=settings.box_reward),
    }
    names = ("format", *_TASKS_OF_OBJECTIVE[settings.objective])
    return [_over_batch(name, scorers[name], dialect) for name in names]


def _over_batch(name: str, score: ScoreReply, dialect: Dialect) -> RewardFunction:
    def score_row(completion: Any, task: str, example: Example) -> float | None:
        if name not in ("format", task):  # the format counts in every row
            return None
        decode = partial(dialect.convention.decode, size=example.size, seen=dialect.sent_size(example.size))
        reply = parse_reply(completion[0]["content"] or "", decode)
        return score(reply, example.truth)

    # TRL passes the dataset's columns by name.
    def reward(completions: list[Any], task: list[str], example: list[str], **_: Any) -> list[float | None]:
        examples = map(Example.model_validate_json, example)
        return [score_row(*row) for row in zip(completions, task, examples, strict=True)]

    reward.__name__ = name  # TRL names the curve after the function
    return reward
