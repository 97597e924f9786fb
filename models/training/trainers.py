"""TRL's SFT and GRPO trainers, set up as the paper has them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoConfig, AutoModelForImageTextToText, set_seed
from transformers.trainer_callback import PrinterCallback
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

from redmark.models import hardware
from redmark.models.errors import RedmarkError, is_out_of_memory
from redmark.models.loading import from_pretrained, is_offline, loading
from redmark.models.pictures import Picture
from redmark.models.progress import Progress
from redmark.models.training import batches, rewards
from redmark.models.training.feature_cache import cache_features
from redmark.models.training.scoring import reward_functions
from redmark.models.training.settings import Example, TrainingSettings
from redmark.models.training.watcher import Watcher
from redmark.models.verifiers.wording import Dialect
from redmark.models.vlm.checkpoints import Checkpoint
from redmark.models.vlm.local import load_processor

_CHECKPOINTS = 10  # a run
_WORKING_GIB = 2


def require_memory(checkpoint: Checkpoint, settings: TrainingSettings) -> None:
    """A floor from the model's size alone, checked before any weights are fetched."""
    with loading(checkpoint.spec), torch.device("meta"):
        weights = AutoModelForImageTextToText.from_config(
            from_pretrained(AutoConfig, checkpoint.weights)
        ).num_parameters()
    # Every trained weight has a gradient and Adam's two moments, all in fp32.
    needed = weights * (16 if settings.full else hardware.training_dtype().itemsize) / hardware.GIB + _WORKING_GIB
    on_gpu = hardware.device() == "cuda"
    present = hardware.gpu_gib() if on_gpu else psutil.virtual_memory().total / hardware.GIB
    if needed > present:
        advice = "leave out --full, or choose a smaller model" if settings.full else "choose a smaller model"
        raise RedmarkError(
            f"Training {checkpoint.spec} needs at least {needed:.0f} GB, and this "
            f"{'GPU' if on_gpu else 'machine'} has {present:.0f}: {advice}."
        )


def _trainable(checkpoint: Checkpoint, settings: TrainingSettings) -> Any:
    with loading(checkpoint.spec):
        model = from_pretrained(
            AutoModelForImageTextToText,
            checkpoint.weights,
            dtype=torch.float32 if settings.full else hardware.training_dtype(),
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


class SparingGrpo(GRPOTrainer):  # type: ignore[misc]
    """With no KL term and one update a batch, the loss is linear in the advantages, so many replies need no pass.

    One with no advantage is dropped. Identical ones, such as a group's passes, become one with their advantages summed.
    """

    def compute_loss(self, model: Any, inputs: dict[str, Any], *arguments: Any, **options: Any) -> Any:
        twins = defaultdict(list)
        # One row always stays, because the processes wait for each other's gradients.
        for row in inputs["advantages"].nonzero()[:, 0].tolist() or [0]:
            tokens = (tuple(inputs[name][row].tolist()) for name in ("prompt_ids", "completion_ids", "completion_mask"))
            twins[*tokens, *(Picture.of(image).key for image in inputs["images"][row])].append(row)
        kept = [same[0] for same in twins.values()]
        fewer = {
            name: [value[row] for row in kept] if isinstance(value, list) else value[kept] if value.ndim else value
            for name, value in inputs.items()
        }
        fewer["advantages"] = torch.stack([inputs["advantages"][same].sum() for same in twins.values()])
        return super().compute_loss(model, fewer, *arguments, **options)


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
    model, processor, on_gpu = _trainable(checkpoint, settings), load_processor(checkpoint), hardware.device() == "cuda"
    taught, held_out = ([one for one in examples if one.held_out is side] for side in (False, True))
    micro = math.gcd(settings.micro_batch or (2 if on_gpu else settings.batch_size), settings.batch_size)
    shared = {
        "output_dir": str(out / "checkpoints"),
        "num_train_epochs": settings.epochs,
        "max_steps": settings.steps or -1,
        "learning_rate": settings.rate,
        "per_device_train_batch_size": micro,
        "per_device_eval_batch_size": micro,
        "gradient_accumulation_steps": settings.batch_size // micro,
        "activation_checkpointing": on_gpu,
        "bf16": hardware.training_dtype() == torch.bfloat16,
        "use_cpu": hardware.device() == "cpu",
        "seed": settings.seed,
        "logging_steps": 1,
        "save_steps": 1 / _CHECKPOINTS,
        "save_total_limit": 2,
        "remove_unused_columns": False,
        "ddp_find_unused_parameters": settings.full,
        "report_to": [],
        "disable_tqdm": True,
    }
    if settings.method == "sft":
        validation = batches.sft_dataset(held_out[:200], dialect, picture_of) if held_out else None
        config = SFTConfig(
            **shared,
            max_length=None,
            completion_only_loss=True,
            warmup_steps=0.03,
            eval_strategy="steps" if held_out else "no",
            eval_steps=1 / 3,
        )
        trainer = SFTTrainer(
            model,
            config,
            train_dataset=batches.sft_dataset(taught, dialect, picture_of),
            eval_dataset=validation,
            processing_class=processor,
        )
    else:
        scorers = reward_functions(dialect, settings)
        config = GRPOConfig(
            **shared,
            # DAPO: a higher upper clip, no KL term, and a loss by token.
            loss_type="dapo",
            epsilon=0.2,
            epsilon_high=0.28,
            beta=0.0,
            lr_scheduler_type="constant",
            num_generations=settings.rollouts,
            max_completion_length=settings.max_tokens or (1024 if dialect.thinking else 192),
            reward_weights=[rewards.FORMAT_WEIGHT] + [rewards.TASK_WEIGHT] * (len(scorers) - 1),
            chat_template_kwargs={"enable_thinking": dialect.thinking},
        )
        # GRPO drops a batch that is not full, which for a handful of items would be all of them.
        taught *= math.ceil(config.generation_batch_size / settings.rollouts / len(taught))
        trainer = SparingGrpo(
            model,
            scorers,
            config,
            batches.rl_dataset(taught, settings.objective, dialect, picture_of),
            processing_class=processor,
        )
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


def _resumable(folder: Path) -> str | None:
    """The trainer writes its state last, so a checkpoint without it was cut short."""
    whole = [
        path.parent
        for path in folder.glob("checkpoint-*/trainer_state.json")
        if path.read_bytes().rstrip().endswith(b"}")
    ]
    return str(max(whole, key=lambda path: int(path.name.rpartition("-")[2]))) if whole else None
