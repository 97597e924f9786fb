"""A VLM with random weights that is small enough to teach the drawn scenes in minutes."""

import json

import torch
from transformers import AutoModelForImageTextToText

from redmark.models.synth.shapes import PAINTS, PLACES, SHAPES
from tests.support import tiny_vlms

# A model that learns from nothing has no use for instructions or role names, and they would be most of its tokens.
WORDING = 'task = "$prompt"\njudge = "$task"\nverdict = "$task"\ngrounding = "where $task"\nthinking = ""'
_TEMPLATE = (
    "{% for m in messages %}{% for part in m.content %}"
    "{% if part.type == 'image' %}<|vision_start|><|image_pad|><|vision_end|>{% else %}{{ part.text }}{% endif %}"
    "{% endfor %}{{ '<|im_start|>' if m.role == 'user' else '<|im_end|>' }}{% endfor %}"
)
_PHRASES = [
    *('{"answer":', ', "errors": [{"bbox": [', '], "label": "', '", "action": "modify", "fix": "', '"}]}'),
    *(', "errors": []}', ", ", " and ", "attribute", "wrong_object", "where "),
    *("<thinking>", "</thinking>", ", as asked.", ", not asked for."),
    *(f"{space}{place}: " for place in PLACES for space in ("", " ")),
    *map(str, range(10, 65)),
    *(f"a {paint}" for paint in PAINTS),
    *(f" {shape}" for shape in SHAPES),
]


def save(folder):
    """Qwen3-VL's architecture, with a token for each phrase and coordinate. Returns the number of parameters."""
    both = {"hidden_size": 128, "intermediate_size": 384, "initializer_range": 0.05}
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [6, 5, 5]}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 4, "head_dim": 32}
    text = both | heads | {"num_hidden_layers": 4, "rope_parameters": rope}
    vision = both | {"depth": 2, "num_heads": 4, "out_hidden_size": 128, "num_position_embeddings": 16}
    config, processor = tiny_vlms.qwen("qwen3_vl", text, vision)
    processor.chat_template = processor.tokenizer.chat_template = _TEMPLATE
    processor.tokenizer.add_tokens(_PHRASES)
    config.text_config.vocab_size = len(processor.tokenizer)
    torch.manual_seed(0)
    model = AutoModelForImageTextToText.from_config(config)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    # On a CPU, the fused attention's backward pass takes a third of a step at this size.
    saved = folder / "config.json"
    saved.write_text(json.dumps(json.loads(saved.read_text()) | {"attn_implementation": "eager"}))
    return model.num_parameters()
