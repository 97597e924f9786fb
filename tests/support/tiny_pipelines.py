"""Tiny random copies of the real diffusers pipelines."""

import diffusers as df
import torch
import transformers as tf

from tests.support import tiny_vlms

_BLOCKS = {
    "down_block_types": ["DownEncoderBlock2D"] * 4,
    "up_block_types": ["UpDecoderBlock2D"] * 4,
    "block_out_channels": [4] * 4,
}
_VAE = _BLOCKS | {"norm_num_groups": 2, "layers_per_block": 1, "mid_block_add_attention": False}
_TEXT = {"vocab_size": 300, "hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
_DIT = {"num_layers": 1, "attention_head_dim": 16, "num_attention_heads": 1}


def _tokenizer():
    tokenizer = tiny_vlms.byte_tokenizer()
    tokenizer.model_max_length = 77
    return tokenizer


def _clip(kind=tf.CLIPTextModel):
    return kind(tf.CLIPTextConfig(**_TEXT, num_hidden_layers=2, projection_dim=8, bos_token_id=1, eos_token_id=2))


def _qwen3(layers):
    return tf.Qwen3Config(**_TEXT, num_hidden_layers=layers, num_key_value_heads=1, head_dim=8)


def _flow():
    return df.FlowMatchEulerDiscreteScheduler()


def _latents(channels=4):
    return df.AutoencoderKL(**_VAE, latent_channels=channels, shift_factor=0.0)


def _unet(**more):
    blocks = {
        "down_block_types": ["DownBlock2D", "CrossAttnDownBlock2D"],
        "up_block_types": ["CrossAttnUpBlock2D", "UpBlock2D"],
    }
    return df.UNet2DConditionModel(
        sample_size=16,
        block_out_channels=[8, 8],
        norm_num_groups=2,
        layers_per_block=1,
        attention_head_dim=2,
        **blocks,
        **more,
    )


def _flux(kind, in_channels=16):
    t5 = tf.T5EncoderModel(tf.T5Config(vocab_size=300, d_model=8, d_kv=8, d_ff=8, num_layers=1, num_heads=1))
    sizes = {"joint_attention_dim": 8, "pooled_projection_dim": 8, "axes_dims_rope": [4, 4, 8], "num_single_layers": 1}
    transformer = df.FluxTransformer2DModel(
        in_channels=in_channels, out_channels=16, guidance_embeds=True, **_DIT, **sizes
    )
    return kind(_flow(), _latents(), _clip(), _tokenizer(), t5, _tokenizer(), transformer)


def klein(**sizes):
    tiny = _DIT | {"in_channels": 16, "num_single_layers": 1, "joint_attention_dim": 24, "axes_dims_rope": [4] * 4}
    transformer = df.Flux2Transformer2DModel(**tiny | sizes, guidance_embeds=False)
    vae = df.AutoencoderKLFlux2(**_VAE, latent_channels=4)
    return df.Flux2KleinPipeline(
        _flow(), vae, tf.Qwen3ForCausalLM(_qwen3(28)), _tokenizer(), transformer, is_distilled=True
    )


def sd():
    return df.StableDiffusionPipeline(
        _latents(),
        _clip(),
        _tokenizer(),
        _unet(cross_attention_dim=8),
        df.DDIMScheduler(steps_offset=1, clip_sample=False),
        None,
        None,
        requires_safety_checker=False,
    )


def sdxl():
    added = {
        "addition_embed_type": "text_time",
        "addition_time_embed_dim": 4,
        "projection_class_embeddings_input_dim": 32,
    }
    unet = _unet(cross_attention_dim=16, in_channels=9, **added)
    return df.StableDiffusionXLInpaintPipeline(
        _latents(),
        _clip(),
        _clip(tf.CLIPTextModelWithProjection),
        _tokenizer(),
        _tokenizer(),
        unet,
        df.EulerDiscreteScheduler(),
    )


def sd3():
    sizes = {
        "joint_attention_dim": 16,
        "caption_projection_dim": 16,
        "pooled_projection_dim": 16,
        "in_channels": 16,
        "out_channels": 16,
    }
    clips = [part for _ in range(2) for part in (_clip(tf.CLIPTextModelWithProjection), _tokenizer())]
    t5 = tf.T5EncoderModel(tf.T5Config(vocab_size=300, d_model=16, d_kv=8, d_ff=8, num_layers=1, num_heads=1))
    return df.StableDiffusion3Pipeline(
        df.SD3Transformer2DModel(**_DIT, **sizes), _flow(), _latents(16), *clips, t5, _tokenizer()
    )


def z_image():
    sizes = {
        "dim": 16,
        "n_layers": 1,
        "n_refiner_layers": 1,
        "n_heads": 1,
        "n_kv_heads": 1,
        "cap_feat_dim": 8,
        "axes_dims": [8, 4, 4],
    }
    transformer = df.ZImageTransformer2DModel(in_channels=4, **sizes)
    for token in (transformer.x_pad_token, transformer.cap_pad_token):
        torch.nn.init.zeros_(token)
    return df.ZImagePipeline(_flow(), _latents(), tf.Qwen3Model(_qwen3(2)), _tokenizer(), transformer)


def qwen_edit():
    config, processor = tiny_vlms.qwen("qwen2_5_vl", max_pixels=112 * 112)
    vae = df.AutoencoderKLQwenImage(
        base_dim=2, z_dim=4, dim_mult=[1] * 4, num_res_blocks=1, latents_mean=[0.0] * 4, latents_std=[1.0] * 4
    )
    transformer = df.QwenImageTransformer2DModel(
        in_channels=16, out_channels=4, joint_attention_dim=32, axes_dims_rope=[8, 4, 4], **_DIT
    )
    return df.QwenImageEditPipeline(
        _flow(), vae, tf.Qwen2_5_VLForConditionalGeneration(config), processor.tokenizer, processor, transformer
    )


PIPELINES = {
    "klein": klein,
    "kontext": lambda: _flux(df.FluxKontextPipeline),
    "qwen-edit": qwen_edit,
    "fill": lambda: _flux(df.FluxFillPipeline, 16 + 16 + 256),
    "flux": lambda: _flux(df.FluxPipeline),
    "sd": sd,
    "sdxl": sdxl,
    "sd3": sd3,
    "z-image": z_image,
}


def save(name, folder):
    torch.manual_seed(0)
    PIPELINES[name]().save_pretrained(folder)
    return str(folder)
