"""OmniVerifier-M1's method: ask for a verdict with boxes, and ask again for the box where a failure has none."""

from collections.abc import Sequence
from functools import partial
from typing import Any, get_args

from redmark.models.progress import Progress
from redmark.models.verdict import MARK_TEXTS, Action, Region, RequestKind, Verdict
from redmark.models.verifiers import replies
from redmark.models.verifiers.base import Query, Verifier
from redmark.models.verifiers.options import VerifierOptions
from redmark.models.verifiers.wording import Dialect
from redmark.models.vlm.chat import Chat, Message, Reply, ReplyEnding, Sampling
from redmark.models.vlm.checkpoints import Checkpoint

_OPENING = '{"answer":'
_PASS_ENDING = ', "errors": []}'


def _object_schema(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _reply_schema(labels: Sequence[str]) -> dict[str, Any]:
    texts: dict[str, Any] = {name: {"type": "string"} for name in MARK_TEXTS}
    texts["label"]["enum"] = list(labels)
    texts["action"]["enum"] = list(get_args(Action))
    bbox = {"type": "array", "items": {"type": "integer"}, "minItems": 4, "maxItems": 4}
    errors = {"type": "array", "items": _object_schema(bbox=bbox, **texts)}
    return _object_schema(answer={"type": "boolean"}, errors=errors)


class VlmVerifier(Verifier):
    def __init__(self, chat: Chat, checkpoint: Checkpoint, dialect: Dialect, options: VerifierOptions) -> None:
        self.chat, self.dialect = chat, dialect
        self.max_tokens = options.max_tokens or (2048 if dialect.thinking else 512)
        self.verdict_first = bool(options.verdict_first)
        self.lanes = chat.lanes
        self.batch_size = 1 if chat.lanes else options.batch_size or chat.batch_size
        self.trained_on = checkpoint.card.get("training_images", ())
        self.settings = {"verifier": checkpoint.spec, "revision": checkpoint.revision, **dialect.recorded()}
        self.settings |= {"max_tokens": self.max_tokens, "verdict_first": self.verdict_first}

    def judge(self, queries: Sequence[Query], progress: Progress) -> list[Verdict]:
        verdicts = self._ask("judge", queries, progress)
        unboxed = [i for i, verdict in enumerate(verdicts) if verdict.answer is False and not verdict.boxes]
        if unboxed:
            for i, located in zip(
                unboxed, self._ask("grounding", [queries[i] for i in unboxed], progress), strict=True
            ):
                raw = f"{verdicts[i].raw}\n\n[Grounding]\n{located.raw}"
                verdicts[i] = verdicts[i].model_copy(update={"boxes": located.boxes, "raw": raw})
        return verdicts

    def ground(self, query: Query, progress: Progress) -> list[Region]:
        """Where a query that is known to fail is wrong."""
        return self._ask("grounding", [query], progress)[0].boxes

    def _ask(self, task: RequestKind, queries: Sequence[Query], progress: Progress) -> list[Verdict]:
        dialect = self.dialect
        messages = [
            Message(
                [(picture, dialect.sent_size(picture.size)) for picture in query.pictures],
                dialect.request(task, query.prompt, query.question, len(query.references)),
            )
            for query in queries
        ]
        hurried = self.verdict_first and task == "judge" and not self.lanes
        sampling = Sampling(
            self.max_tokens,
            dialect.thinking,
            opening=_OPENING if hurried and not dialect.thinking else "",
            ending=partial(_ending, stop_at_pass=hurried),
            schema=None if dialect.thinking else _reply_schema(dialect.labels),
        )
        answered = zip(queries, self.chat.complete(messages, sampling, progress), strict=True)
        return [self._read(query, reply, hurried) for query, reply in answered]

    def _read(self, query: Query, reply: Reply, hurried: bool) -> Verdict:
        stopped_at_pass = hurried and not reply.cut and reply.text.rstrip().lower().endswith("true")
        decode = partial(self.dialect.convention.decode, size=query.picture.size, seen=reply.seen)
        text = reply.text + _PASS_ENDING if stopped_at_pass else reply.text
        verdict = replies.parse_reply(text, decode, cut=reply.cut)
        p_false = None if verdict.status == "unparsed" else replies.p_false(reply.tokens)
        heard = {"raw": reply.text, "p_false": p_false, "reasoning": reply.reasoning or verdict.reasoning}
        return Verdict.model_validate(dict(verdict) | heard)  # afresh, so that its score follows from p_false


def _ending(text: str, *, stop_at_pass: bool) -> ReplyEnding | None:
    tail = text[-8:]  # only the newest token can have changed the answer
    if stop_at_pass and tail.lower().endswith((" true", ":true")) and replies.stated_answer(text):
        return "finished"
    if "}" in tail and replies.is_complete(text):
        return "finished"
    return "cut" if "]" in tail and replies.is_looping(text) else None
