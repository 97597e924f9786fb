"""Any transformers object detector, with a fixed or an open vocabulary, behind one call."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import torch
from torchvision.ops import batched_nms
from transformers import (
    MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING,
    AutoConfig,
    AutoImageProcessor,
    AutoModelForObjectDetection,
    AutoModelForZeroShotObjectDetection,
    AutoProcessor,
)

from redmark.models import hardware
from redmark.models.claims.lexicon import COMMON_LABELS, UNLABELLED_IN_COCO, canonical, with_article
from redmark.models.loading import from_pretrained, loading
from redmark.models.pictures import Picture
from redmark.models.speedups import attend_head_by_head, fold_frozen_norms, remember_last_picture
from redmark.models.verdict import Box

DEFAULT_DETECTOR = "facebook/detr-resnet-50"
OPEN_DETECTOR = "google/owlvit-base-patch32"  # finds what the default has no label for
# The score at which a detection is as likely right as wrong. Softmax heads are bold, and open vocabularies shy.
_EVEN_ODDS = {"detr": 0.8, "yolos": 0.8, "owlvit": 0.1, "owlv2": 0.2, "grounding-dino": 0.35, "mm-grounding-dino": 0.35}
_FAINTEST = -4.0  # log-odds; anything fainter is dropped
_SAME_OBJECT_IOU = 0.6
_GLANCE = {"shortest_edge": 560, "longest_edge": 933}  # pixels, for a detector that takes any size


class Detection(NamedTuple):
    label: str
    odds: float  # log-odds that it is right
    box: Box


class Detector:
    def __init__(self, spec: str) -> None:
        with loading(spec):
            config = from_pretrained(AutoConfig, spec)
            self.is_open = type(config) in MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING
            model_class = AutoModelForZeroShotObjectDetection if self.is_open else AutoModelForObjectDetection
            self.model = from_pretrained(model_class, spec).eval()
            if config.model_type == "detr":
                fold_frozen_norms(self.model)
            if config.model_type in ("owlvit", "owlv2"):
                remember_last_picture(self.model)
            if hardware.has_bf16_cpu():
                attend_head_by_head(self.model)
            self.model.to(hardware.device(), memory_format=torch.channels_last)
            self.processor = from_pretrained(AutoProcessor if self.is_open else AutoImageProcessor, spec)
        self.even_odds = torch.tensor(_EVEN_ODDS.get(config.model_type, 0.5)).logit()
        self._names = {index: canonical(name) for index, name in config.id2label.items()}
        self.labels = set(COMMON_LABELS if self.is_open else self._names.values()) - {"n/a"}
        if config.num_labels in (91, 92) and "toothbrush" in self.labels:
            self.labels -= UNLABELLED_IN_COCO
        self._detect = lru_cache(maxsize=16)(self._run)  # several prompts often share a picture

    def detect(self, picture: Picture, wanted: Collection[str] = (), *, closely: bool = False) -> list[Detection]:
        """Everything that it sees, the surest first. An open vocabulary looks for the `wanted` things alone.

        `closely` takes three times as long, and is for counting, which needs the small and half-hidden ones too.
        """
        if self.is_open:
            return self._detect(picture, tuple(sorted(wanted)), True)
        return self._detect(picture, (), closely)

    @torch.inference_mode()
    def _run(self, picture: Picture, wanted: tuple[str, ...], closely: bool) -> list[Detection]:
        width, height = picture.size
        threshold = (self.even_odds + _FAINTEST).sigmoid().item()
        limits = {"threshold": threshold, "target_sizes": [(height, width)]}
        if self.is_open:
            phrases = [with_article(label) for label in wanted]
            output = self._forward(
                self.processor(images=picture.load(), text=[phrases], truncation=True, return_tensors="pt")
            )
            [found] = self.processor.post_process_grounded_object_detection(output, text_labels=[phrases], **limits)
            by_phrase = dict(zip(phrases, wanted, strict=True)) | dict(zip(wanted, wanted, strict=True))
            labels = [by_phrase.get(text, "") for text in found["text_labels"]]
        else:
            smaller = {} if closely or not self.processor.size.get("longest_edge") else {"size": _GLANCE}
            output = self._forward(self.processor(images=picture.load(), return_tensors="pt", **smaller))
            [found] = self.processor.post_process_object_detection(output, **limits)
            labels = [self._names.get(index, "") for index in found["labels"].tolist()]

        boxes = found["boxes"].float().cpu()
        scores = found["scores"].float().cpu()
        kinds = torch.tensor([labels.index(label) for label in labels], dtype=torch.long)
        odds = (scores.logit(eps=1e-6) - self.even_odds).tolist()
        return [
            Detection(labels[i], odds[i], box)
            for i in batched_nms(boxes, scores, kinds, _SAME_OBJECT_IOU).tolist()
            if labels[i] in (wanted or self.labels) and (box := Box.within(boxes[i].round().tolist(), picture.size))
        ]

    def _forward(self, inputs: Any) -> Any:
        """Products are in bf16 where that is fast. The results are not, since bf16 cannot tell 0.998 from 1."""
        with hardware.fast_products():
            output = self.model(**inputs.to(self.model.device))
        output.logits = output.logits.float()
        output.pred_boxes = output.pred_boxes.float()
        return output


_loaded: WeakValueDictionary[str, Detector] = WeakValueDictionary()


def load_detector(spec: str) -> Detector:
    """All who use one detector share its weights, and what it has seen."""
    detector = _loaded[spec] = _loaded.get(spec) or Detector(spec)
    return detector
