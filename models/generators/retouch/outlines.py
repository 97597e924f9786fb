"""The pixels of the object in a box."""

import copy
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from transformers import Sam2Model

from redmark.models import hardware
from redmark.models.generators.retouch.patch_fill import Mask
from redmark.models.progress import Progress
from redmark.models.segmenter import load_segmenter
from redmark.models.verdict import Box

_SIDE = 512  # pixels. A crop needs only half of SAM's own side, which takes a seventh of the time
_LEAST_OBJECT_SHARE = 0.03  # of its box; a smaller outline is taken for noise
_SURE_LOGIT = 3.0
_SLACK = 0.04  # of the box's longer side; a detector's box can cut an ear off


class Outliner:
    def __init__(self, progress: Progress) -> None:
        self._segmenter = load_segmenter(progress)
        self._model = _at_side(self._segmenter.model, _SIDE)
        # A round's candidates, and a round that is tried again, have the same crop.
        self._last_crop = b""
        self._last_features: Any = None

    @torch.inference_mode()
    def outlines(self, crop: Image.Image, boxes: list[Box]) -> list[Mask]:
        """The object in each box, or the whole box where no object stands out."""
        device = self._model.device
        corners = torch.tensor([boxes], device=device) * _SIDE / torch.tensor(crop.size * 2, device=device)
        with hardware.fast_products():
            found = self._model(image_embeddings=self._features(crop), input_boxes=corners, multimask_output=False)
        logits = found.pred_masks[0, :, 0].float().cpu().numpy()  # (boxes, 128, 128)
        return [_outline(cv2.resize(_settled(one), crop.size) > 0, box) for one, box in zip(logits, boxes, strict=True)]

    def _features(self, crop: Image.Image) -> Any:
        if crop.tobytes() != self._last_crop:
            size = {"height": _SIDE, "width": _SIDE}
            pixels = self._segmenter.processor.image_processor(images=crop, size=size, return_tensors="pt")
            self._last_features = self._model.get_image_embeddings(pixels["pixel_values"].to(self._model.device))
            self._last_crop = crop.tobytes()
        return self._last_features


def _at_side(model: Any, side: int) -> Any:
    """The same weights, shared, in a model that takes pictures of another size."""
    config = copy.deepcopy(model.config)
    config.prompt_encoder_config.image_size = side
    config.vision_config.backbone_feature_sizes = [[side // stride] * 2 for stride in (4, 8, 16)]
    with torch.device("meta"):
        resized: Any = Sam2Model(config)
    resized.load_state_dict(model.state_dict(), assign=True)
    return resized.eval()


def _settled(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    """Where SAM cannot decide, its outline is speckled. There, each pixel goes with its surroundings."""
    sureness = np.clip(np.abs(logits) / _SURE_LOGIT, 0, 1)
    is_in_doubt = cv2.GaussianBlur(sureness, (0, 0), 2) < 0.6
    return np.where(is_in_doubt, cv2.GaussianBlur(logits, (0, 0), 2), logits)


def _outline(found: Mask, box: Box) -> Mask:
    outline = np.zeros_like(found)
    x1, y1, x2, y2 = box.grown(_SLACK * max(box.width, box.height), (found.shape[1], found.shape[0])).pixels
    outline[y1:y2, x1:x2] = found[y1:y2, x1:x2]
    x1, y1, x2, y2 = box.pixels
    if outline[y1:y2, x1:x2].mean() < _LEAST_OBJECT_SHARE:
        outline[y1:y2, x1:x2] = True
    return outline
