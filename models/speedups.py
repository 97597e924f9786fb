"""Changes to a loaded model that make it quicker, and leave its results as they were."""

from itertools import pairwise
from typing import Any

import torch
from torch.nn.utils import fuse_conv_bn_weights
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

_HEAD_BY_HEAD = "redmark_head_by_head"
_DETR_EPSILON = 1e-5


def fold_frozen_norms(detr: torch.nn.Module) -> None:
    """Each of DETR's norms follows a convolution. Apart, in fp32, they take over half of its time on a CPU."""
    for parent in list(detr.modules()):
        for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, torch.nn.Conv2d) and type(norm).__name__ == "DetrFrozenBatchNorm2d":
                numbers = dict(norm.named_buffers())
                statistics = numbers["running_mean"], numbers["running_var"], _DETR_EPSILON
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight, conv.bias, *statistics, numbers["weight"], numbers["bias"]
                )
                setattr(parent, name, torch.nn.Identity())


def remember_last_picture(owl: torch.nn.Module) -> None:
    """OWL's vision tower does not depend on what is sought, so the next search of the same picture skips it."""
    [tower] = [module for name, module in owl.named_modules() if name.endswith("vision_model")]
    forward = tower.forward
    last: tuple[torch.Tensor, Any] | None = None

    def remembering(pixel_values: torch.Tensor, **options: Any) -> Any:
        nonlocal last
        if last is None or not torch.equal(last[0], pixel_values):
            last = pixel_values, forward(pixel_values, **options)
        return last[1]

    tower.forward = remembering


def attend_head_by_head(model: Any) -> None:
    """For a vision tower in bf16 on a CPU, where plain products are over twice as fast as torch's fused attention."""
    if getattr(getattr(model.config, "vision_config", None), "_attn_implementation", None) == "sdpa":
        AttentionInterface.register(_HEAD_BY_HEAD, _attend)
        AttentionMaskInterface.register(_HEAD_BY_HEAD, sdpa_mask)
        model.set_attn_implementation({"vision_config": _HEAD_BY_HEAD})


def _attend(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, attention_mask: Any, **options: Any
) -> Any:
    """It takes (1, heads, patches, width), and gives (1, patches, heads, width)."""
    is_plain = attention_mask is None and not getattr(module, "is_causal", True) and key.shape == query.shape
    if not is_plain or len(query) > 1:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    heads = [((q * scale) @ k.T).softmax(-1) @ v for q, k, v in zip(query[0], key[0], value[0], strict=True)]
    return torch.stack(heads, 1)[None], None
