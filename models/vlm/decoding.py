"""Greedy decoding in which a finished row leaves the batch. `generate` alone would carry it to the end."""

from collections.abc import Callable
from typing import Any

import torch
from transformers.cache_utils import DynamicLayer

# Takes the original row numbers, their new tokens and their logits (rows, vocabulary); says which rows go on.
Observer = Callable[[list[int], list[int], torch.Tensor], list[bool]]


class _RoomyLayer(DynamicLayer):  # type: ignore[misc]
    """A KV cache layer that grows in steps. The stock one copies itself for every token, which is slow."""

    STEP = 64  # tokens

    def __init__(self, filled: DynamicLayer) -> None:
        self.__dict__.update(vars(filled))
        self._room: list[torch.Tensor] = []  # the keys and the values, each with spare places for more tokens

    def update(self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any) -> tuple[torch.Tensor, torch.Tensor]:
        old = self.get_seq_length()  # tensors are (rows, heads, tokens, head size)
        new = old + keys.shape[-2]
        if not self._room or new > self._room[0].shape[-2]:
            added = new - old + self.STEP
            self._room = [torch.nn.functional.pad(part, (0, 0, 0, added)) for part in (self.keys, self.values)]
        key_room, value_room = self._room
        key_room[:, :, old:new] = keys
        value_room[:, :, old:new] = values
        self.keys: torch.Tensor = key_room[:, :, :new]
        self.values: torch.Tensor = value_room[:, :, :new]
        return self.keys, self.values

    def reorder_cache(self, rows: torch.Tensor) -> None:
        length = self.get_seq_length()
        self._room = [part.index_select(0, rows.to(part.device)) for part in self._room or (self.keys, self.values)]
        self.keys, self.values = (part[:, :, :length] for part in self._room)


def decode(model: Any, inputs: dict[str, Any], max_tokens: int, observe: Observer) -> None:
    """`generate` prepares what each architecture needs, such as its positions, and then runs our loop."""

    def loop(
        model: Any,
        input_ids: torch.Tensor,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        **state: Any,
    ) -> torch.Tensor:
        rows = list(range(len(input_ids)))
        for step in range(max_tokens):
            is_first = step == 0  # it reads the whole prompt, and each later step reads one token
            fed = model.prepare_inputs_for_generation(
                input_ids, next_sequence_length=None if is_first else 1, is_first_iteration=is_first, **state
            )
            outputs = model(**fed, return_dict=True)
            state = model._update_model_kwargs_for_generation(outputs, state)
            logits = outputs.logits[:, -1]
            tokens = logits.argmax(-1).to(input_ids.device)
            going = observe(rows, tokens.tolist(), logits)
            if not any(going):
                break
            if is_first:
                cache = state["cache"]
                cache.layers = [_RoomyLayer(layer) if type(layer) is DynamicLayer else layer for layer in cache.layers]
            input_ids = torch.cat([input_ids, tokens[:, None]], dim=-1)
            if not all(going):
                kept = torch.tensor(going, device=input_ids.device).nonzero()[:, 0]
                rows = [row for row, goes_on in zip(rows, going, strict=True) if goes_on]
                input_ids = input_ids[kept]
                _keep_rows(state, kept)
        return input_ids

    model.generate(
        **inputs,
        custom_generate=loop,
        max_new_tokens=max_tokens,
        do_sample=False,
        num_beams=1,
        use_cache=True,
        cache_implementation="dynamic",
    )


def _keep_rows(state: dict[str, Any], kept: torch.Tensor) -> None:
    state["cache"].reorder_cache(kept)
    for name, value in state.items():
        if isinstance(value, torch.Tensor) and name.endswith(("attention_mask", "position_ids", "token_type_ids")):
            state[name] = value.index_select(-2, kept)  # (rows, tokens), or (axes, rows, tokens) for positions
