"""A model behind an OpenAI-compatible server: vLLM, SGLang, Ollama, `transformers serve` or a hosted API."""

import base64
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import openai

from redmark.models.errors import RedmarkError
from redmark.models.images import png_bytes
from redmark.models.openai_client import connect, explained, redacted
from redmark.models.pictures import Picture
from redmark.models.progress import Progress
from redmark.models.verdict import Size
from redmark.models.vlm.chat import Message, Reply, Sampling
from redmark.models.vlm.text import Token

_MEDIA_TYPES = {b"\x89P": "image/png", b"\xff\xd8": "image/jpeg"}  # by a file's first two bytes
_SHORT_ANSWER_TOKENS = 8
_ROUTE = "/chat/completions"


def data_url(picture: Picture, size: Size) -> str:
    """The file itself where it will do, which spares decoding and encoding it."""
    data = picture.file_bytes() if size == picture.size else None
    if data is None or data[:2] not in _MEDIA_TYPES:
        data = png_bytes(picture.load(size))
    return f"data:{_MEDIA_TYPES[data[:2]]};base64,{base64.b64encode(data).decode()}"


class EndpointChat:
    batch_size = 1

    def __init__(self, model: str, lanes: int, timeout: float) -> None:
        self.model = model
        self.lanes = lanes
        self.client = connect(timeout)
        self._unsupported: set[str] = set()  # servers differ, and say so only by refusing a request

    def complete(self, messages: Sequence[Message], sampling: Sampling, progress: Progress) -> list[Reply]:
        with explained(self.client, self.model, progress):
            return [self._complete(message, sampling, progress) for message in messages]

    def first_words(
        self,
        pictures: Sequence[tuple[Picture, Size]],
        questions: Sequence[str],
        words: Sequence[str],
        progress: Progress,
    ) -> list[dict[str, float]]:
        """One request a question. The picture comes first in each, so a server can cache it as a prefix."""

        def ask(question: str) -> dict[str, float]:
            [reply] = self.complete([Message(pictures, question)], Sampling(_SHORT_ANSWER_TOKENS), progress.child())
            return _weights(reply, words)

        with ThreadPoolExecutor(self.lanes) as pool:
            return list(pool.map(ask, questions))

    def _complete(self, message: Message, sampling: Sampling, progress: Progress) -> Reply:
        images = [{"type": "image_url", "image_url": {"url": data_url(*picture)}} for picture in message.pictures]
        body: dict[str, Any] = {
            "model": self.model,
            "messages": [{"role": "user", "content": [*images, {"type": "text", "text": message.text}]}],
        }
        extras: dict[str, dict[str, Any]] = {
            "chat_template_kwargs": {"chat_template_kwargs": {"enable_thinking": sampling.thinking}},
            "logprobs": {"logprobs": True, "top_logprobs": 5},
            "temperature": {"temperature": 0},
            "max_tokens": {"max_tokens": sampling.max_tokens},
        }
        if sampling.schema:
            schema = {"name": "reply", "strict": True, "schema": sampling.schema}
            extras = {"response_format": {"response_format": {"type": "json_schema", "json_schema": schema}}} | extras

        dropped = set(self._unsupported)
        while True:
            progress.check()
            sent = [name for name in extras if name not in dropped]
            request = body | {key: value for name in sent for key, value in extras[name].items()}
            if "max_tokens" in dropped:
                request["max_completion_tokens"] = sampling.max_tokens
            try:
                reply = self._send(request, message.last_size, progress)
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                # Drop what the server names, else the next extra. With none left, the item itself is at fault.
                suspects = [name for name in sent if name in str(error)] or [n for n in sent if n != "max_tokens"][:1]
                if not suspects:
                    raise
                dropped.update(suspects)
            else:
                self._unsupported |= dropped
                return reply

    def _send(self, request: dict[str, Any], seen: Size, progress: Progress) -> Reply:
        # Plain JSON both ways: the client's typed calls walk every base64 image and every logprob.
        if not progress.streaming:
            choices = _choices(self.client.post(_ROUTE, body=request, cast_to=object))
            if not choices:
                raise RedmarkError("The server's reply is not a chat completion.")
            chunks: Any = [choices[0]]
        else:
            stream = self.client.post(
                _ROUTE, body=request | {"stream": True}, cast_to=object, stream=True, stream_cls=openai.Stream[object]
            )
            chunks = (choice for chunk in stream for choice in _choices(chunk))

        reply = Reply("", progress.streaming, seen)  # a stream that never says that it finished was cut
        for choice in chunks:
            progress.check()
            part = choice.get("message") or choice.get("delta") or {}
            reply.text += part.get("content") or part.get("refusal") or ""
            reply.reasoning += part.get("reasoning_content") or part.get("reasoning") or ""
            for token in (choice.get("logprobs") or {}).get("content") or []:
                reply.tokens.append(
                    Token(
                        token["token"],
                        [(rival["token"], rival["logprob"]) for rival in token.get("top_logprobs") or []],
                    )
                )
            if choice.get("finish_reason"):
                reply.cut = choice["finish_reason"] in ("length", "content_filter", "abort", "error")
            progress.reply = reply.reasoning + reply.text
        reply.text = redacted(reply.text, self.client).encode(errors="replace").decode()
        return reply


def _choices(response: object) -> list[dict[str, Any]]:
    return list(response.get("choices") or []) if isinstance(response, dict) else []


def _weights(reply: Reply, words: Sequence[str]) -> dict[str, float]:
    """From the logprobs where the answer starts or, with none, from the answer itself."""
    first = next((token for token in reply.tokens if token.text.strip(" \n*\"'")), None)
    opening = re.search(r"\w+", reply.text)
    rivals = first.rivals if first and first.rivals else [(opening[0] if opening else "", 0.0)]
    chances: defaultdict[str, float] = defaultdict(float)
    for text, weight in rivals:
        chances[text.strip().lower()] += math.exp(weight)
    return {word: math.log(chances[word]) for word in words if chances[word]}
