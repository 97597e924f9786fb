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
from redmark.models.claims.lexicon import UNLABELLED_IN_COCO, Vocabulary, canonical, common_labels, with_article
from redmark.models.loading import from_pretrained, loading
from redmark.models.pictures import Picture
from redmark.models.verdict import Box

# The score at which a detection is as likely right as wrong. Softmax heads are bold, and open vocabularies shy.
_EVEN_ODDS = {"detr": 0.8, "yolos": 0.8, "owlvit": 0.1, "owlv2": 0.2, "grounding-dino": 0.35, "mm-grounding-dino": 0.35}
_FAINTEST = -4.0  # log-odds; anything fainter is dropped
_SAME_OBJECT_IOU = 0.6


class Detection(NamedTuple):
    label: str
    odds: float  # log-odds that it is right
    box: Box


class Detector:
    def __init__(self, spec: str) -> None:
        with loading(spec):
            config = from_pretrained(AutoConfig, spec)
            is_open = type(config) in MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING
            model_class = AutoModelForZeroShotObjectDetection if is_open else AutoModelForObjectDetection
            self.model = from_pretrained(model_class, spec).to(hardware.device()).eval()
            self.processor = from_pretrained((AutoProcessor if is_open else AutoImageProcessor), spec)
        self.even_odds = torch.tensor(_EVEN_ODDS.get(config.model_type, 0.5)).logit()
        self._names = {index: canonical(name) for index, name in config.id2label.items()}
        labels = set(self._names.values()) - {"n/a"}
        if config.num_labels in (91, 92) and "toothbrush" in labels:
            labels -= UNLABELLED_IN_COCO
        self.vocabulary = Vocabulary(common_labels() if is_open else labels, is_open=is_open)
        self._detect = lru_cache(maxsize=16)(self._run)  # several prompts often share a picture

    def detect(self, picture: Picture, wanted: Collection[str]) -> list[Detection]:
        """Everything that it sees, the surest first."""
        asked = tuple(sorted({*wanted, *self.vocabulary.labels})) if self.vocabulary.is_open else ()
        return self._detect(picture, asked)

    @torch.inference_mode()
    def _run(self, picture: Picture, asked: tuple[str, ...]) -> list[Detection]:
        image, (width, height) = picture.load(), picture.size
        options: dict[str, Any] = {
            "threshold": (self.even_odds + _FAINTEST).sigmoid().item(),
            "target_sizes": [(height, width)],
        }
        if asked:
            phrases = [with_article(label) for label in asked]
            inputs = self.processor(images=image, text=[phrases], return_tensors="pt").to(self.model.device)
            found = self.processor.post_process_grounded_object_detection(
                self.model(**inputs), text_labels=[phrases], **options
            )[0]
            by_phrase = dict(zip(phrases, asked, strict=True)) | dict(zip(asked, asked, strict=True))
            labels = [by_phrase.get(text, "") for text in found["text_labels"]]
        else:
            inputs = self.processor(images=image, return_tensors="pt").to(self.model.device)
            found = self.processor.post_process_object_detection(self.model(**inputs), **options)[0]
            labels = [self._names.get(index, "") for index in found["labels"].tolist()]

        boxes, scores = found["boxes"].float().cpu(), found["scores"].float().cpu()
        kinds = torch.tensor([labels.index(label) for label in labels], dtype=torch.long)
        odds = (scores.logit(eps=1e-6) - self.even_odds).tolist()
        return [
            Detection(labels[i], odds[i], box)
            for i in batched_nms(boxes, scores, kinds, _SAME_OBJECT_IOU).tolist()
            if labels[i] in {*asked, *self.vocabulary.labels}
            and (box := Box.within(boxes[i].round().tolist(), picture.size))
        ]


_loaded: WeakValueDictionary[str, Detector] = WeakValueDictionary()


def load_detector(spec: str) -> Detector:
    """All who use one detector share its weights, and what it has seen."""
    detector = _loaded[spec] = _loaded.get(spec) or Detector(spec)
    return detector
