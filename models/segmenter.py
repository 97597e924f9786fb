"""SAM 2.1, which outlines the object at a point or in a box."""

from typing import Any
from weakref import WeakValueDictionary

from transformers import Sam2Model, Sam2Processor

from redmark.models import hardware
from redmark.models.loading import from_pretrained, loading
from redmark.models.progress import Progress

SEGMENTER = "facebook/sam2.1-hiera-tiny"


class Segmenter:
    def __init__(self, progress: Progress) -> None:
        progress.start_loading(SEGMENTER)
        with loading(SEGMENTER):
            self.model: Any = from_pretrained(Sam2Model, SEGMENTER).to(hardware.device()).eval()
            self.processor: Any = from_pretrained(Sam2Processor, SEGMENTER)


_loaded: WeakValueDictionary[str, Segmenter] = WeakValueDictionary()


def load_segmenter(progress: Progress) -> Segmenter:
    """All who use it share its weights."""
    segmenter = _loaded[SEGMENTER] = _loaded.get(SEGMENTER) or Segmenter(progress)
    return segmenter
