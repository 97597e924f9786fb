"""Tiny random models of the real architectures, saved as checkpoints."""

import torch
import transformers as tf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

SPECIAL = [
    "<|endoftext|>",
    "<|im_start|>",
    "<|im_end|>",
    "<|vision_start|>",
    "<|vision_end|>",
    "<|image_pad|>",
    "<|video_pad|>",
]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.content is string %}{{ m.content }}{% else %}"
    "{% for part in m.content %}{% if part.type == 'image' %}<|vision_start|><|image_pad|><|vision_end|>"
    "{% else %}{{ part.text }}{% endif %}{% endfor %}{% endif %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def byte_tokenizer():
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({token: index for index, token in enumerate(SPECIAL + alphabet)}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer = tf.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<|im_end|>", pad_token=SPECIAL[0], chat_template=TEMPLATE
    )
    tokenizer.add_special_tokens({"additional_special_tokens": SPECIAL})
    tokenizer.add_tokens([" true", " false"])
    return tokenizer


def qwen(family, text=None, vision=None, max_pixels=1024 * 1024):
    """A config and its processor. `text` and `vision` change the sizes."""
    tokenizer = byte_tokenizer()
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}
    language = {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "initializer_range": 0.3,
    }
    language |= {
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "rope_parameters": rope,
        "eos_token_id": 2,
        "bos_token_id": 0,
    }
    tower = {
        "depth": 2,
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_heads": 2,
        "out_hidden_size": 32,
        "initializer_range": 0.3,
    }
    if family == "qwen2_vl":
        tower = {"depth": 2, "embed_dim": 32, "hidden_size": 32, "num_heads": 2}
    elif family == "qwen2_5_vl":
        tower |= {"fullatt_block_indexes": [1]}
    else:
        language |= {"head_dim": 16}
        tower |= {"patch_size": 16} | ({"deepstack_visual_indexes": [0]} if family == "qwen3_vl" else {})
    if family == "qwen3_5":
        language |= {
            "layer_types": ["linear_attention", "full_attention"],
            "rope_parameters": rope | {"partial_rotary_factor": 1.0},
        }
        language |= {
            "linear_key_head_dim": 8,
            "linear_value_head_dim": 8,
            "linear_num_key_heads": 2,
            "linear_num_value_heads": 2,
        }
    ids = {"vision_start_token_id": 3, "vision_end_token_id": 4, "image_token_id": 5, "video_token_id": 6}
    config = tf.AutoConfig.for_model(
        family, text_config=language | (text or {}), vision_config=tower | (vision or {}), **ids
    )

    size = {"shortest_edge": 56 * 56, "longest_edge": max_pixels}
    images = tf.Qwen2VLImageProcessor(patch_size=config.vision_config.patch_size, size=size)
    kind = {"qwen2_vl": tf.Qwen2VLProcessor, "qwen2_5_vl": tf.Qwen2_5_VLProcessor}.get(family, tf.Qwen3VLProcessor)
    videos = tf.Qwen3VLVideoProcessor() if kind is tf.Qwen3VLProcessor else tf.Qwen2VLVideoProcessor()
    return config, kind(image_processor=images, tokenizer=tokenizer, video_processor=videos, chat_template=TEMPLATE)


def llava():
    """A family whose box convention nobody has told us."""
    tokenizer = byte_tokenizer()
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = tf.LlavaConfig(
        text_config=tf.LlamaConfig(vocab_size=len(tokenizer), initializer_range=0.3, eos_token_id=2, **sizes),
        vision_config=tf.CLIPVisionConfig(image_size=28, patch_size=14, **sizes),
        image_token_index=5,
    )
    images = tf.CLIPImageProcessor(size={"shortest_edge": 28}, crop_size=28)
    options = {"patch_size": 14, "vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
    return config, tf.LlavaProcessor(images, tokenizer, chat_template=TEMPLATE, image_token="<|image_pad|>", **options)


def save(family, folder, **options):
    config, processor = llava() if family == "llava" else qwen(family, **options)
    torch.manual_seed(0)
    tf.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)
