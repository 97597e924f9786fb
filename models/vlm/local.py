"""Any transformers image-text model, or a LoRA adapter on one, run in batches on this machine."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import torch
from accelerate.utils import get_max_memory
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from redmark.models import hardware
from redmark.models.loading import from_pretrained, is_offline, loading
from redmark.models.pictures import Picture
from redmark.models.progress import Progress
from redmark.models.speedups import attend_head_by_head
from redmark.models.verdict import Size
from redmark.models.vlm.chat import Message, Reply, Sampling
from redmark.models.vlm.checkpoints import Checkpoint, model_file
from redmark.models.vlm.decoding import decode
from redmark.models.vlm.questions import SharedOpenings
from redmark.models.vlm.text import Token, turn
from redmark.models.vlm.vision import Features, VisionCache, joined

_VERDICT_WORDS = [
    space + case(word) for word in ("true", "false", "yes", "no") for case in (str, str.title) for space in ("", " ")
]
_QUESTION = "\ue000"  # marks where a question goes in the chat template
_loaded: WeakValueDictionary[tuple[str, str | None, torch.dtype], "LocalChat"] = WeakValueDictionary()


def load_processor(checkpoint: Checkpoint) -> Any:
    with loading(checkpoint.spec):
        lacks_its_own = checkpoint.base and not model_file(checkpoint.spec, "processor_config.json")
        processor = from_pretrained(AutoProcessor, checkpoint.weights if lacks_its_own else checkpoint.spec)
        if not processor.chat_template:
            raise ValueError("it has no chat template")
    if getattr(processor.image_processor, "do_image_splitting", False):  # nine times the tokens for SmolVLM
        processor.image_processor.do_image_splitting = False
        processor.image_processor.size = dict(processor.image_processor.max_image_size)
    return processor


def _placement() -> dict[str, Any]:
    """On GPUs, accelerate offloads whatever would leave too little room to work in."""
    if hardware.device() != "cuda":
        return {"device_map": hardware.device()}
    reserve = int(hardware.WORKING_GIB * hardware.GIB)
    room = {place: free if place == "cpu" else max(free - reserve, 0) for place, free in get_max_memory().items()}
    return {"device_map": "auto", "max_memory": room}


def load_local(checkpoint: Checkpoint, dtype: torch.dtype) -> "LocalChat":
    """Verifiers that differ only in their wording or settings share one copy of the weights."""
    if chat := _loaded.get((checkpoint.spec, checkpoint.revision, dtype)):
        return chat
    with loading(checkpoint.spec):
        weights = checkpoint.weights
        model = from_pretrained(AutoModelForImageTextToText, weights, dtype=dtype, **_placement())
        if checkpoint.base:
            from peft import PeftModel

            model = PeftModel.from_pretrained(
                model, checkpoint.spec, local_files_only=is_offline(checkpoint.spec)
            ).merge_and_unload()
        if model.config.is_encoder_decoder:
            raise ValueError("it is not a chat model")
        if hardware.device() == "cpu" and dtype == torch.bfloat16:
            attend_head_by_head(model)
    processor = load_processor(checkpoint)
    chat = _loaded[checkpoint.spec, checkpoint.revision, dtype] = LocalChat(model.eval(), processor)
    return chat


class _Prepared(NamedTuple):
    inputs: dict[str, Any]  # the processor's output for one message
    pictures: list[tuple[tuple[str, Size], dict[str, Any]]]  # a cache key and the pixels, for each picture
    seen: Size
    opening: str


class LocalChat:
    lanes = 0

    def __init__(self, model: Any, processor: Any) -> None:
        self.model, self.processor, self.tokenizer = model, processor, processor.tokenizer
        self.batch_size = 32
        self.vision = VisionCache(model)
        stops = model.generation_config.eos_token_id
        self.stop_ids = {*(stops if isinstance(stops, list) else [stops]), self.tokenizer.eos_token_id} - {None}
        spellings = {word: self.tokenizer.encode(word, add_special_tokens=False) for word in _VERDICT_WORDS}
        self._verdict_words = {ids[0]: word for word, ids in spellings.items() if len(ids) == 1}
        self._anchor = self.tokenizer.encode("a", add_special_tokens=False)[-1]
        self._pieces: dict[int, str] = {}
        self._openings = SharedOpenings(model)
        self._spellings = cache(self._single_tokens)

    def _text(self, tokens: list[int]) -> str:
        """Decoded after an anchor, since a token on its own can lose its leading space."""
        return str(self.tokenizer.decode([self._anchor, *tokens])[len(self.tokenizer.decode([self._anchor])) :])

    def _piece(self, token: int) -> str:
        if token not in self._pieces:
            self._pieces[token] = self._text([token])
        return self._pieces[token]

    def _single_tokens(self, word: str) -> list[int]:
        """The tokens that spell the whole word, in either case and with or without a space before it."""
        spellings = {space + case for case in (word, word.title()) for space in ("", " ")}
        encoded = (self.tokenizer.encode(spelling, add_special_tokens=False) for spelling in sorted(spellings))
        return [tokens[0] for tokens in encoded if len(tokens) == 1]

    def _templated(self, text: str, images: int, *, thinking: bool) -> str:
        # A template that has no such switch would warn of it at every call.
        switch = {"enable_thinking": thinking} if "enable_thinking" in str(self.processor.chat_template) else {}
        turns = [turn("user", text, images)]
        return str(self.processor.apply_chat_template(turns, add_generation_prompt=True, tokenize=False, **switch))

    def prepare(self, message: Message, sampling: Sampling) -> _Prepared:
        images = [picture.load(size) for picture, size in message.pictures]
        prompt = self._templated(message.text, len(images), thinking=sampling.thinking)
        # A template that opens the thinking itself leaves the reply with no sign that it is still thinking.
        thought = re.search(r"<think(ing)?>\s*$", prompt)
        opening = "" if thought else sampling.opening
        spacer = " " if opening and not prompt[-1].isspace() else ""
        inputs = self._encoded(prompt + spacer + opening, images)

        pixels = (
            [inputs]
            if len(images) == 1
            else [self.processor.image_processor(images=[[one]], return_tensors="pt") for one in images]
        )
        seen = message.last_size
        if "image_grid_thw" in inputs:
            _, rows, columns = inputs["image_grid_thw"][-1].tolist()
            seen = (
                columns * self.processor.image_processor.patch_size,
                rows * self.processor.image_processor.patch_size,
            )
        keys = [(picture.key, size) for picture, size in message.pictures]
        return _Prepared(inputs, list(zip(keys, pixels, strict=True)), seen, thought[0] if thought else opening)

    @torch.inference_mode()
    def complete(self, messages: Sequence[Message], sampling: Sampling, progress: Progress) -> list[Reply]:
        batch: list[_Prepared] = []
        features: list[Features | None] = []
        # Pictures are decoded and resized on other threads while the vision tower works on the earlier ones.
        with ThreadPoolExecutor(1 if hardware.device() == "cpu" else 8) as pool:
            for prepared in pool.map(lambda message: self.prepare(message, sampling), messages):
                progress.check()
                batch.append(prepared)
                features += [self.vision.features(key, pixels) for key, pixels in prepared.pictures]
        if None in features:
            return [reply for one in batch for reply in self._generate([one], one.inputs, sampling, progress)]
        seen = {"mm_encoder_outputs": {"image": joined([one for one in features if one])}} if features else {}
        return self._generate(batch, self._collate(batch) | seen, sampling, progress)

    @torch.inference_mode()
    def first_words(
        self,
        pictures: Sequence[tuple[Picture, Size]],
        questions: Sequence[str],
        words: Sequence[str],
        progress: Progress,
    ) -> list[dict[str, float]]:
        progress.check()
        before, _, after = self._templated(_QUESTION, len(pictures), thinking=False).partition(_QUESTION)
        key = tuple((picture.key, size) for picture, size in pictures)
        if key not in self._openings:
            self._openings.read(key, self._inputs_for(before, pictures))
        endings = [self.tokenizer.encode(question + after, add_special_tokens=False) for question in questions]
        spelt = {word: self._spellings(word) for word in words if self._spellings(word)}
        if not spelt:
            return [{} for _ in questions]
        logits = self._openings.next_logits(key, endings, [token for tokens in spelt.values() for token in tokens])
        by_word = [part.logsumexp(1) for part in torch.split(logits, [len(tokens) for tokens in spelt.values()], 1)]
        return [dict(zip(spelt, row, strict=True)) for row in torch.stack(by_word, 1).tolist()]

    def _encoded(self, text: str, images: list[Image.Image]) -> dict[str, Any]:
        has_start = bool(self.tokenizer.bos_token) and text.startswith(self.tokenizer.bos_token)
        listed = [images] if images else None
        return dict(self.processor(text=[text], images=listed, add_special_tokens=not has_start, return_tensors="pt"))

    def _inputs_for(self, text: str, pictures: Sequence[tuple[Picture, Size]]) -> dict[str, Any]:
        inputs = self._encoded(text, [picture.load(size) for picture, size in pictures])
        return {name: _moved(value, self.model) for name, value in inputs.items()}

    def _collate(self, batch: list[_Prepared]) -> dict[str, Any]:
        joint = {}
        for name, value in max((one.inputs for one in batch), key=len).items():
            if name.startswith("pixel") or not isinstance(value, torch.Tensor):
                continue
            parts = [one.inputs[name] for one in batch if name in one.inputs]
            if name in ("input_ids", "attention_mask") or name.endswith("token_type_ids"):
                padding = self._anchor if name == "input_ids" else 0  # masked, so any ordinary token will do
                joint[name] = torch.nn.utils.rnn.pad_sequence([part[0] for part in parts], True, padding, "left")
            else:
                joint[name] = torch.cat(parts)
        return joint

    def _generate(
        self, batch: list[_Prepared], inputs: dict[str, Any], sampling: Sampling, progress: Progress
    ) -> list[Reply]:
        replies = [Reply(one.opening, True, one.seen, [Token(one.opening, [])]) for one in batch]
        written: list[list[int]] = [[] for _ in batch]
        verdict_ids, verdict_words = list(self._verdict_words), list(self._verdict_words.values())

        def observe(rows: list[int], tokens: list[int], logits: torch.Tensor) -> list[bool]:
            progress.check()
            going = []
            for row, token, weights in zip(rows, tokens, logits[:, verdict_ids].tolist(), strict=True):
                reply, piece = replies[row], "" if token in self.stop_ids else self._piece(token)
                reply.text += piece
                reply.tokens.append(Token(piece, list(zip(verdict_words, weights, strict=True))))
                if token in self.stop_ids:
                    ending = "finished"
                else:
                    written[row].append(token)
                    ending = (sampling.ending and sampling.ending(reply.text)) or ""
                reply.cut = ending != "finished"
                going.append(not ending)
            progress.reply = replies[0].text
            return going

        moved = {name: _moved(value, self.model) for name, value in inputs.items()}
        decode(self.model, moved, sampling.max_tokens, observe)
        for reply, one, tokens in zip(replies, batch, written, strict=True):
            # Decoded whole, since a character can span tokens.
            reply.text = one.opening + self._text(tokens)
        return replies


def _moved(value: Any, model: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    return value.to(model.device, model.dtype) if value.is_floating_point() else value.to(model.device)
