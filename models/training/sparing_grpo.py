"""TRL's GRPO trainer, with the same gradient from fewer forward and backward passes."""

from collections import defaultdict
from typing import Any

import torch
from trl import GRPOTrainer

from redmark.models.pictures import Picture


class SparingGrpo(GRPOTrainer):  # type: ignore[misc]
    """With no KL term and one update a batch, the loss is linear in the advantages.

    So a reply with no advantage can be dropped, and identical replies can become one, with their advantages summed.
    """

    def compute_loss(self, model: Any, inputs: dict[str, Any], *arguments: Any, **options: Any) -> Any:
        groups = _identical_rows(inputs)
        kept = [rows[0] for rows in groups]
        fewer = {name: _take_rows(value, kept) for name, value in inputs.items()}
        fewer["advantages"] = torch.stack([inputs["advantages"][rows].sum() for rows in groups])
        return super().compute_loss(model, fewer, *arguments, **options)


def _identical_rows(inputs: dict[str, Any]) -> list[list[int]]:
    """The rows that have an advantage, grouped by their tokens and pictures."""
    # One row always stays, because the processes wait for each other's gradients.
    useful = inputs["advantages"].nonzero()[:, 0].tolist() or [0]
    groups = defaultdict(list)
    for row in useful:
        tokens = [tuple(inputs[name][row].tolist()) for name in ("prompt_ids", "completion_ids", "completion_mask")]
        pictures = [Picture.of(image).key for image in inputs["images"][row]]
        groups[*tokens, *pictures].append(row)
    return list(groups.values())


def _take_rows(value: Any, rows: list[int]) -> Any:
    if isinstance(value, list):
        return [value[row] for row in rows]
    return value[rows] if value.ndim else value  # a scalar holds for the whole batch
