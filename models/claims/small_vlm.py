"""A small VLM's yes or no, from one forward pass."""

import math

from PIL import Image

from redmark.models.pictures import Picture
from redmark.models.progress import Progress
from redmark.models.verifiers.base import Query
from redmark.models.vlm import SMALL_VLM, load_chat
from redmark.models.vlm.chat import Chat, Message, Sampling
from redmark.models.vlm.conventions import CONVENTIONS, DEFAULT_CONVENTION
from redmark.models.vlm.text import as_plain_text, p_no

_BLANK = Picture.of(Image.new("RGB", (512, 512), (120, 120, 120)))
_USUAL_BLANK_ODDS = -4.0  # what it gives an ordinary prompt when there is nothing to see
_TEMPER = 0.75  # it is surer than it is right


class SmallVlm:
    def __init__(self, max_pixels: int) -> None:
        self.max_pixels = max_pixels
        self._chat: Chat | None = None  # many workspaces never need it

    def odds(self, query: Query, progress: Progress) -> float:
        """The log-odds that the picture shows the prompt, or that the question's answer is yes."""
        if self._chat is None:
            doing = progress.message, progress.done, progress.total
            self._chat = load_chat(SMALL_VLM, progress)
            progress.update(*doing)
        if query.question:
            asked = f'Prompt: "{query.prompt}"\n{query.question}' if query.prompt else query.question
        else:
            asked = f'Does {"the last" if query.references else "this"} image show "{query.prompt}"?'
        text, size_for = f"{as_plain_text(asked)} Answer yes or no.", CONVENTIONS[DEFAULT_CONVENTION].sent_size
        messages = [Message([(picture, size_for(picture.size, self.max_pixels)) for picture in query.pictures], text)]
        # It leans to yes or to no by the wording alone. Asking about a blank picture measures that lean.
        messages += [] if query.question else [Message([(_BLANK, _BLANK.size)] * len(query.pictures), text)]
        seen, *blank = (
            _log_odds(p_no(reply.tokens[-1].rivals)) for reply in self._chat.complete(messages, Sampling(1), progress)
        )
        return _TEMPER * (seen - (blank[0] - _USUAL_BLANK_ODDS if blank else 0))


def _log_odds(no: float | None) -> float:
    return 0.0 if no is None else math.log((1 - no + 1e-9) / (no + 1e-9))
