"""One pass of the vision tower for each distinct picture."""

import inspect
from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

_UNUSED = {"last_hidden_state", "hidden_states", "attentions"}


class Features(NamedTuple):
    kind: type  # the model's own output class
    embeddings: list[torch.Tensor]  # each (tokens, width)
    deepstack: list[list[torch.Tensor]]  # Qwen3-VL's further features, by layer

    def to(self, device: Any) -> "Features":
        deepstack = [[part.to(device) for part in layer] for layer in self.deepstack]
        return Features(self.kind, [part.to(device) for part in self.embeddings], deepstack)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.embeddings) * (1 + len(self.deepstack))


class VisionCache:
    def __init__(self, model: Any, budget: int = 256 * 2**20, *, on_host: bool = False) -> None:
        """`budget` is in bytes. `on_host` keeps the features out of the GPU's memory."""
        self._budget, self._on_host, self._held = budget, on_host, 0
        self._encode = getattr(model.base_model, "get_image_features", None)
        # Other architectures get their pixels with the text, one request at a time.
        self.usable = self._encode is not None and "mm_encoder_outputs" in inspect.signature(model.forward).parameters
        self._model = model
        self._cache: OrderedDict[Hashable, Features] = OrderedDict()

    def features(self, key: Hashable, inputs: Mapping[str, Any]) -> Features | None:
        """None once the model turns out to return features that we cannot join into a batch."""
        if key in self._cache:
            self._cache.move_to_end(key)
            return self._cache[key]
        if not (self.usable and self._encode):
            return None
        wanted = inspect.signature(self._encode).parameters
        output = self._encode(
            **{name: inputs[name].to(self._model.device) for name in wanted if name in inputs}, return_dict=True
        )
        deepstack = getattr(output, "deepstack_features", None) or []
        known = set(output) <= _UNUSED | {"pooler_output", "deepstack_features"}
        if not (known and all(map(_is_tensor_list, (output.pooler_output, *deepstack)))):
            self.usable = False
            return None
        found = Features(type(output), list(output.pooler_output), [list(layer) for layer in deepstack])
        self._cache[key] = found.to("cpu") if self._on_host else found
        self._held += found.nbytes
        while self._held > self._budget:
            self._held -= self._cache.popitem(last=False)[1].nbytes
        return found


def _is_tensor_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(part, torch.Tensor) for part in value)


def joined(pictures: Sequence[Features]) -> Any:
    """What the vision tower would have returned for all these pictures at once."""
    fields: dict[str, Any] = {"pooler_output": [part for picture in pictures for part in picture.embeddings]}
    if pictures[0].deepstack:
        layers = zip(*(picture.deepstack for picture in pictures), strict=True)
        fields["deepstack_features"] = [[part for picture in layer for part in picture] for layer in layers]
    return pictures[0].kind(**fields)
