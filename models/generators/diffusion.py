"""Any diffusers inpainting pipeline."""

import inspect
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import diffusers
import torch
from diffusers.pipelines.auto_pipeline import AUTO_INPAINT_PIPELINES_MAPPING, AUTO_TEXT2IMAGE_PIPELINES_MAPPING
from PIL import Image

from redmark.models import hardware
from redmark.models.errors import RedmarkError
from redmark.models.generators.base import Generator, PaintRequest
from redmark.models.generators.instructions import description, instruction
from redmark.models.loading import from_pretrained, is_offline, loading
from redmark.models.progress import Progress
from redmark.models.verdict import Region, Size


@dataclass(frozen=True)
class Family:
    inpaint: str | None = None  # a class name; None leaves it to AutoPipelineForInpainting
    text_to_image: str | None = None
    instructed: bool = False  # it sees what is under the mask, and takes an instruction instead of a description
    smallest: int = 512  # a crop is scaled up to about this many pixels a side
    arguments: dict[str, Any] = field(default_factory=dict)


# By how the checkpoint's pipeline class starts. Any other family gets the defaults.
FAMILIES = {
    "Flux2Klein": Family(
        "Flux2KleinInpaintPipeline", "Flux2KleinPipeline", instructed=True, arguments={"guidance_scale": 4.0}
    ),
    "FluxKontext": Family(
        "FluxKontextInpaintPipeline", "FluxKontextPipeline", instructed=True, arguments={"_auto_resize": False}
    ),
    "FluxFill": Family("FluxFillPipeline"),
    # Without a negative prompt it silently drops guidance.
    "QwenImageEdit": Family(
        "QwenImageEditInpaintPipeline", instructed=True, smallest=1024, arguments={"negative_prompt": " "}
    ),
}
_DISTILLED = {"num_inference_steps": 4, "guidance_scale": 1.0}
_TURBO = {"num_inference_steps": 8, "guidance_scale": 0.0}
_LARGEST = 1024  # a crop is scaled down to about this many pixels a side
_MULTIPLE = 16  # pipelines need sides that are a multiple of this


def _family(class_name: str) -> Family:
    return next((family for start, family in FAMILIES.items() if class_name.startswith(start)), Family())


class Diffusion(Generator):
    def __init__(self, name: str, pipeline: Any) -> None:
        self.name = name
        self.pipeline = pipeline
        self.family = _family(type(pipeline).__name__)
        pipeline.set_progress_bar_config(disable=True)
        self.arguments = dict(self.family.arguments)
        if pipeline.config.get("is_distilled"):
            self.arguments |= _DISTILLED
        elif any(word in Path(name).name.lower() for word in ("turbo", "schnell")):
            self.arguments |= _TURBO
        self.sides = (self.family.smallest, _LARGEST)  # the least and the most that it works at
        unet = getattr(pipeline, "unet", None)
        if unet:  # a U-Net only works near the size that it was trained at
            native = unet.config.sample_size * pipeline.vae_scale_factor
            if native:
                self.sides = (native, native)

    @classmethod
    def load(cls, spec: str) -> "Diffusion":
        folder = Path(spec).expanduser()
        source = str(folder) if folder.is_dir() else spec
        with loading(spec):
            config = diffusers.DiffusionPipeline.load_config(source, local_files_only=is_offline(source))
            kind = getattr(diffusers, _family(config["_class_name"]).inpaint or "AutoPipelineForInpainting")
            pipeline = from_pretrained(kind, source, dtype=hardware.dtype())
            _place(pipeline)
        return cls(spec, pipeline)

    def working_size(self, size: Size) -> Size:
        smallest, largest = self.sides
        side = math.sqrt(size[0] * size[1])  # of a square with the same area
        scale = min(max(side, smallest), largest) / side
        width, height = (max(round(length * scale / _MULTIPLE), 4) * _MULTIPLE for length in size)
        return width, height

    def wording(self, errors: Sequence[Region], size: Size, prompt: str, explanation: str) -> str:
        return instruction(errors, size, prompt, explanation) if self.family.instructed else description(errors, prompt)

    def paint(self, request: PaintRequest, progress: Progress) -> Image.Image:
        # At full strength, a model that does not see the source would paint an unrelated picture over a whole one.
        strength = 1.0 if request.errors or self.family.instructed else 0.7
        return self._run(
            self.pipeline,
            request.text,
            request.crop.size,
            request.seed,
            progress,
            image=request.crop,
            mask_image=request.mask,
            strength=strength,
        )

    def create(self, prompt: str, seed: int, progress: Progress) -> Image.Image:
        size = self.working_size((_LARGEST, _LARGEST))
        kind = self._text_to_image()
        if kind is None:  # a pipeline that can only inpaint fills a blank picture
            blank = Image.new("RGB", size, "grey")
            everything = Image.new("L", size, 255)
            return self._run(
                self.pipeline, prompt, size, seed, progress, image=blank, mask_image=everything, strength=1.0
            )
        # Built by hand from the same modules, because from_pipe would cast them and drop their offloading.
        parts = dict(self.pipeline.config) | self.pipeline.components
        sibling = kind(**{name: parts[name] for name in inspect.signature(kind).parameters if name in parts})
        sibling.set_progress_bar_config(disable=True)
        return self._run(sibling, prompt, size, seed, progress)

    def _text_to_image(self) -> Any:
        """The pipeline class that draws from a prompt with these weights, or None."""
        if self.family.inpaint:
            return self.family.text_to_image and getattr(diffusers, self.family.text_to_image)
        unet = getattr(self.pipeline, "unet", None)
        if unet and unet.config.in_channels != self.pipeline.vae.config.latent_channels:
            return None  # its extra channels need a mask
        names = [name for name, kind in AUTO_INPAINT_PIPELINES_MAPPING.items() if kind is type(self.pipeline)]
        return AUTO_TEXT2IMAGE_PIPELINES_MAPPING.get(names[0]) if names else None

    def _run(self, pipeline: Any, text: str, size: Size, seed: int, progress: Progress, **inputs: Any) -> Image.Image:
        def on_step(running: Any, step: int, _timestep: Any, tensors: dict[str, Any]) -> dict[str, Any]:
            progress.update(progress.message, step + 1, getattr(running, "num_timesteps", 0))
            return tensors

        width, height = size
        # Pipelines differ in what they take, so each gets the part of this that its signature names.
        offered = {
            **self.arguments,
            **inputs,
            "prompt": text,
            "width": width,
            "height": height,
            "max_area": width * height,
            "generator": torch.Generator().manual_seed(seed),  # on the CPU, so a seed means the same on any machine
            "callback_on_step_end": on_step,
        }
        accepted = inspect.signature(pipeline.__call__).parameters
        try:
            output = pipeline(**{name: value for name, value in offered.items() if name in accepted})
        finally:
            self.pipeline.maybe_free_model_hooks()  # after a stop too, so that the verifier has its room back
        if any(getattr(output, "nsfw_content_detected", None) or []):
            raise RedmarkError("The generator's safety checker flagged its output.")
        image: Image.Image = output.images[0]
        return image


def _place(pipeline: Any) -> None:
    """Whole on the GPU where it fits beside what is there already, else a part at a time, else a layer at a time."""
    if hardware.device() != "cuda":
        pipeline.to(hardware.device())
        return
    modules = [part for part in pipeline.components.values() if isinstance(part, torch.nn.Module)]
    sizes = [sum(weight.nbytes for weight in module.parameters()) for module in modules]
    torch.cuda.empty_cache()
    room = torch.cuda.mem_get_info()[0] - hardware.WORKING_GIB * hardware.GIB
    if sum(sizes) <= room:
        pipeline.to("cuda")
    elif max(sizes) <= room:
        pipeline.enable_model_cpu_offload()
    else:
        pipeline.enable_sequential_cpu_offload()
