"""DINOv2, which gives pictures that look alike vectors that point alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from transformers import AutoImageProcessor, AutoModel

from redmark.models import hardware
from redmark.models.loading import from_pretrained, loading
from redmark.models.progress import Progress

EMBEDDER = "facebook/dinov2-small"  # stored embeddings are this model's, so a change needs a migration


class Embedder:
    size = (224, 224)  # the whole picture is stretched to it, where the usual crop would drop its edges

    def __init__(self, progress: Progress) -> None:
        progress.start_loading(EMBEDDER)
        with loading(EMBEDDER):
            self._model: Any = from_pretrained(AutoModel, EMBEDDER).to(hardware.device()).eval()
            self._processor: Any = from_pretrained(AutoImageProcessor, EMBEDDER)

    @torch.inference_mode()
    def embed(self, squares: Sequence[Image.Image]) -> NDArray[np.float16]:
        """(pictures, 384), each of length 1."""
        inputs = self._processor(images=list(squares), do_resize=False, do_center_crop=False, return_tensors="pt")
        with hardware.fast_products():
            vectors = self._model(**inputs.to(self._model.device)).pooler_output
        return torch.nn.functional.normalize(vectors.float()).cpu().numpy().astype(np.float16)
