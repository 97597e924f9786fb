"""TRL's SFT and GRPO trainers, set up as the paper has them."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoConfig, AutoModelForImageTextToText, set_seed
from transformers.trainer_callback import PrinterCallback
from trl import GRPOConfig, SFTConfig, SFTTrainer

from redmark.models import hardware
from redmark.models.errors import RedmarkError, is_out_of_memory
from redmark.models.loading import from_pretrained, is_offline, loading
from redmark.models.progress import Progress
from redmark.models.training import batches, rewards
from redmark.models.training.feature_cache import cache_features
from redmark.models.training.scoring import reward_functions
from redmark.models.training.settings import Example, TrainingSettings
from redmark.models.training.sparing_grpo import SparingGrpo
from redmark.models.training.watcher import Watcher
from redmark.models.verifiers.wording import Dialect
from redmark.models.vlm.checkpoints import Checkpoint
from redmark.models.vlm.local import load_processor

_CHECKPOINTS = 10  # saved over one run
_WORKING_GIB = 2  # beyond the weights, for activations
_MOST_VALIDATED = 200  # held-out examples behind SFT's validation loss


def require_memory(checkpoint: Checkpoint, settings: TrainingSettings) -> None:
    """Refuses a model whose weights alone cannot fit, before any of them are fetched."""
    with loading(checkpoint.spec), torch.device("meta"):
        config = from_pretrained(AutoConfig, checkpoint.weights)
        weights = AutoModelForImageTextToText.from_config(config).num_parameters()
    # Every trained weight has a gradient and Adam's two moments, all in fp32.
    bytes_each = 16 if settings.full else hardware.fast_dtype().itemsize
    needed = weights * bytes_each / hardware.GIB + _WORKING_GIB
    on_gpu = hardware.device() == "cuda"
    present = hardware.gpu_gib() if on_gpu else psutil.virtual_memory().total / hardware.GIB
    if needed > present:
        advice = "leave out --full, or choose a smaller model" if settings.full else "choose a smaller model"
        raise RedmarkError(
            f"Training {checkpoint.spec} needs at least {needed:.0f} GB, and this "
            f"{'GPU' if on_gpu else 'machine'} has {present:.0f}: {advice}."
        )


def _trainable(checkpoint: Checkpoint, settings: TrainingSettings) -> Any:
    """The model with all its weights trainable, or with a LoRA adapter on its language half."""
    with loading(checkpoint.spec):
        model = from_pretrained(
            AutoModelForImageTextToText,
            checkpoint.weights,
            dtype=torch.float32 if settings.full else hardware.fast_dtype(),
        )
        if settings.cache_features and not settings.full:
            cache_features(model)
        if checkpoint.base:  # an adapter is trained further, so the result still needs only its base
            adapted = PeftModel.from_pretrained(
                model, checkpoint.spec, local_files_only=is_offline(checkpoint.spec), is_trainable=True
            )
            return adapted.merge_and_unload().requires_grad_() if settings.full else adapted
    if settings.full:
        return model
    language = set(model.get_decoder().modules())
    targets = [name for name, part in model.named_modules() if part in language and isinstance(part, torch.nn.Linear)]
    return get_peft_model(model, LoraConfig(r=settings.rank, lora_alpha=2 * settings.rank, target_modules=targets))


def train(
    checkpoint: Checkpoint,
    dialect: Dialect,
    settings: TrainingSettings,
    examples: Sequence[Example],
    picture_of: batches.PictureOf,
    out: Path,
    progress: Progress,
) -> bool:
    """Carries on from the last checkpoint in `out`, and saves the model there. True in the process that saved it."""
    set_seed(settings.seed)
    progress.start_loading(checkpoint.spec)
    model = _trainable(checkpoint, settings)
    processor = load_processor(checkpoint)
    make_trainer = _sft_trainer if settings.method == "sft" else _rl_trainer
    trainer = make_trainer(model, processor, dialect, settings, examples, picture_of, out)
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(Watcher(out, progress))
    try:
        trainer.train(resume_from_checkpoint=_resumable(out / "checkpoints"))
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise RedmarkError("Training ran out of memory: lower --micro-batch or --max-pixels.") from error
        raise
    progress.check()
    trainer.save_model(str(out))
    return bool(trainer.is_world_process_zero())


def _shared_arguments(settings: TrainingSettings, out: Path) -> dict[str, Any]:
    """The keyword arguments that SFTConfig and GRPOConfig both take."""
    on_gpu = hardware.device() == "cuda"
    usual_micro_batch = 2 if on_gpu else settings.batch_size
    # A batch must be a whole number of forward passes.
    micro_batch = math.gcd(settings.micro_batch or usual_micro_batch, settings.batch_size)
    return {
        "output_dir": str(out / "checkpoints"),
        "num_train_epochs": settings.epochs,
        "max_steps": settings.steps or -1,
        "learning_rate": settings.rate,
        "per_device_train_batch_size": micro_batch,
        "per_device_eval_batch_size": micro_batch,
        "gradient_accumulation_steps": settings.batch_size // micro_batch,
        "activation_checkpointing": on_gpu,
        "bf16": hardware.fast_dtype() == torch.bfloat16,
        "use_cpu": hardware.device() == "cpu",
        "seed": settings.seed,
        "logging_steps": 1,
        "save_steps": 1 / _CHECKPOINTS,  # a number of steps below 1 is a share of the run
        "save_total_limit": 2,
        "remove_unused_columns": False,
        "ddp_find_unused_parameters": settings.full,
        "report_to": [],
        "disable_tqdm": True,
    }


def _sft_trainer(
    model: Any,
    processor: Any,
    dialect: Dialect,
    settings: TrainingSettings,
    examples: Sequence[Example],
    picture_of: batches.PictureOf,
    out: Path,
) -> Any:
    taught = [example for example in examples if not example.held_out]
    held_out = [example for example in examples if example.held_out]
    validation = batches.sft_dataset(held_out[:_MOST_VALIDATED], dialect, picture_of) if held_out else None
    config = SFTConfig(
        **_shared_arguments(settings, out),
        max_length=None,
        completion_only_loss=True,
        warmup_steps=0.03,
        eval_strategy="steps" if held_out else "no",
        eval_steps=1 / 3,
    )
    dataset = batches.sft_dataset(taught, dialect, picture_of)
    return SFTTrainer(model, config, train_dataset=dataset, eval_dataset=validation, processing_class=processor)


def _rl_trainer(
    model: Any,
    processor: Any,
    dialect: Dialect,
    settings: TrainingSettings,
    examples: Sequence[Example],
    picture_of: batches.PictureOf,
    out: Path,
) -> Any:
    taught = [example for example in examples if not example.held_out]
    scorers = reward_functions(dialect, settings)
    config = GRPOConfig(
        **_shared_arguments(settings, out),
        # DAPO: a higher upper clip, no KL term, and a loss by token.
        loss_type="dapo",
        epsilon=0.2,
        epsilon_high=0.28,
        beta=0.0,
        lr_scheduler_type="constant",
        num_generations=settings.rollouts,
        max_completion_length=settings.max_tokens or (1024 if dialect.thinking else 192),
        reward_weights=[rewards.FORMAT_WEIGHT, *(rewards.TASK_WEIGHT for _ in scorers[1:])],
        chat_template_kwargs={"enable_thinking": dialect.thinking},
    )
    # GRPO drops a batch that is not full, so a handful of items is repeated until it fills one.
    prompts_per_batch = config.generation_batch_size / settings.rollouts
    repeats = math.ceil(prompts_per_batch / len(taught))
    dataset = batches.rl_dataset(taught * repeats, settings.objective, dialect, picture_of)
    return SparingGrpo(model, scorers, config, dataset, processing_class=processor)


def _resumable(folder: Path) -> str | None:
    """The latest whole checkpoint. The trainer writes its state last, so one without it was cut short."""
    whole = [
        path.parent
        for path in folder.glob("checkpoint-*/trainer_state.json")
        if path.read_bytes().rstrip().endswith(b"}")
    ]
    return str(max(whole, key=lambda path: int(path.name.rpartition("-")[2]))) if whole else None
