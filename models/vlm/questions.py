"""Many short questions about one picture, for about the price of one. They share its pass and its KV cache."""

import copy
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import torch

_KEPT_TOKENS = 4096  # of openings, in all: a few pictures for a large model, and many for a small one
_MOST_PADDING = 48  # tokens; a further pass costs about as much as this many
_ROWS = 32  # questions a pass; each row has a copy of the picture's cache


class _Opening(NamedTuple):
    """The model's state after the part of the request that all questions share."""

    cache: Any
    length: int  # tokens
    position: int  # of the next token. Qwen-VL gives a picture fewer positions than tokens


class SharedOpenings:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._openings: OrderedDict[Hashable, _Opening] = OrderedDict()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._openings

    def read(self, key: Hashable, inputs: dict[str, Any]) -> None:
        """`inputs` are the model's, for one row."""
        output = self._model(**inputs, use_cache=True, logits_to_keep=1)
        length = inputs["input_ids"].shape[1]
        shift = getattr(self._model.base_model, "rope_deltas", None)
        cache = next(value for value in output.values() if hasattr(value, "reorder_cache"))
        self._openings[key] = _Opening(cache, length, length + (0 if shift is None else int(shift.flatten()[0])))
        while len(self._openings) > 1 and sum(one.length for one in self._openings.values()) > _KEPT_TOKENS:
            self._openings.popitem(last=False)

    def next_logits(self, key: Hashable, endings: Sequence[list[int]], candidates: list[int]) -> torch.Tensor:
        """(endings, candidates): the logits of the token that would follow the opening and each ending."""
        self._openings.move_to_end(key)
        logits = torch.empty(len(endings), len(candidates))
        for rows in _alike_in_length(endings):
            logits[rows] = self._pass(self._openings[key], [endings[row] for row in rows])[:, candidates]
        return logits

    def _pass(self, opening: _Opening, endings: Sequence[list[int]]) -> torch.Tensor:
        device = self._model.device
        rows = len(endings)
        cache = copy.deepcopy(opening.cache)
        cache.reorder_cache(torch.zeros(rows, dtype=torch.long, device=device))
        # Padded on the right, where a causal model's real tokens never look.
        tokens = torch.nn.utils.rnn.pad_sequence([torch.tensor(ending) for ending in endings], True, endings[0][-1])
        width = tokens.shape[1]
        lasts, which_last = torch.unique(torch.tensor([len(ending) - 1 for ending in endings]), return_inverse=True)
        output = self._model(
            input_ids=tokens.to(device),
            position_ids=torch.arange(opening.position, opening.position + width, device=device).expand(rows, width),
            cache=cache,
            logits_to_keep=lasts.to(device),
        )
        logits: torch.Tensor = output.logits[torch.arange(rows), which_last].float().cpu()
        return logits


def _alike_in_length(endings: Sequence[list[int]]) -> list[list[int]]:
    """The endings' positions, in groups that need little padding."""
    groups: list[list[int]] = []
    for row in sorted(range(len(endings)), key=lambda row: len(endings[row])):
        group = groups[-1] if groups else []
        padding = sum(len(endings[row]) - len(endings[other]) for other in group)
        if not group or len(group) == _ROWS or padding > _MOST_PADDING:
            groups.append([])
        groups[-1].append(row)
    return groups
