import pytest
import torch
from transformers import AutoModelForObjectDetection, Idefics3Config, Idefics3ForConditionalGeneration

from redmark.models.claims.detector import DEFAULT_DETECTOR
from redmark.models.loading import from_pretrained
from redmark.models.speedups import attend_head_by_head, fold_frozen_norms


@pytest.mark.slow
@torch.no_grad()
def test_folding_its_norms_leaves_detr_as_it_was():
    detr = from_pretrained(AutoModelForObjectDetection, DEFAULT_DETECTOR).eval()
    pixels = torch.randn(1, 3, 96, 128, generator=torch.Generator().manual_seed(0))
    before = detr(pixels).logits
    fold_frozen_norms(detr)
    assert not any("BatchNorm" in type(module).__name__ for module in detr.modules())
    torch.testing.assert_close(detr(pixels).logits, before, atol=1e-2, rtol=0)


@pytest.mark.parametrize("padded_columns", [0, 16])
@torch.no_grad()
def test_attending_head_by_head_sees_the_same(padded_columns):
    torch.manual_seed(0)
    small = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    vision = small | {"image_size": 64, "patch_size": 8, "initializer_range": 0.3}
    text = small | {"model_type": "llama", "vocab_size": 32}
    config = Idefics3Config(vision_config=vision, text_config=text, pad_token_id=0, initializer_range=0.3)
    vlm = Idefics3ForConditionalGeneration(config).eval()
    pixels = torch.randn(1, 1, 3, 64, 64)
    mask = (torch.arange(64) < 64 - padded_columns).expand(1, 1, 64, 64)
    before = vlm.get_image_features(pixels, mask).last_hidden_state
    attend_head_by_head(vlm)
    assert vlm.config.vision_config._attn_implementation != "sdpa"
    torch.testing.assert_close(vlm.get_image_features(pixels, mask).last_hidden_state, before, atol=1e-4, rtol=0)
