"""OmniVerifier-M1's rule-based rewards: 0.1 × format + 0.9 × task."""

import re

from redmark.models.metrics import LOCATED_IOU, iou, match
from redmark.models.training.settings import BoxReward
from redmark.models.verdict import Box, Judgement, Verdict

FORMAT_WEIGHT, TASK_WEIGHT = 0.1, 0.9
_ONE_THOUGHT = re.compile(
    r"\s*<thinking>(?!\s*</thinking>)(?:(?!</?thinking>).)+</thinking>(?!.*</?thinking>)", re.DOTALL
)


def format_reward(reply: Verdict, *, thinking: bool) -> float:
    """It parses and, with thinking on, opens with one block of it that is not empty."""
    return float(reply.status == "ok" and (not thinking or bool(_ONE_THOUGHT.match(reply.raw))))


def judge_reward(reply: Verdict, truth: Judgement) -> float:
    return float(reply.answer == truth.answer)


def grounding_reward(reply: Verdict, truth: Judgement, kind: BoxReward = "gate") -> float:
    """Boxes are paired one to one, and each spare or missed box dilutes the rest, so spraying them does not pay."""
    predicted, true = reply.bboxes if reply.status == "ok" else [], truth.bboxes
    if kind == "gate":
        credit: float = len(match(predicted, true, LOCATED_IOU))
    elif kind == "iou":
        credit = sum(iou(predicted[i], true[j]) for i, j in match(predicted, true, 1e-9))
    else:
        credit = len(match(predicted, true, 1, _points_into))
    return credit / max(len(predicted), len(true), 1)


def joint_reward(reply: Verdict, truth: Judgement, kind: BoxReward = "gate") -> float:
    """The ablation: a boxed error needs its verdict and its box both right."""
    return judge_reward(reply, truth) * (grounding_reward(reply, truth, kind) if truth.boxes else 1)


def _points_into(pointer: Box, target: Box) -> float:
    """A box stands for the point at its centre."""
    x, y = pointer.centre
    return float(target.x1 <= x <= target.x2 and target.y1 <= y <= target.y2)
