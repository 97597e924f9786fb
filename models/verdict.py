"""Box, Region and Verdict. Boxes are in pixels of the upright image, everywhere."""

import math
from collections.abc import Iterable, Mapping
from statistics import geometric_mean
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator
from pydantic_core import CoreSchema, core_schema

MAX_BOXES = 200
MAX_CLAIMS = 200
MAX_LABEL = 100  # characters
MAX_TEXT = 20_000  # characters

Size = tuple[int, int]  # width, height
Text = Annotated[str, Field(max_length=MAX_TEXT)]
Action = Literal["add", "delete", "modify"]
Labels = Mapping[str, Action]  # each kind of error, with the action that it implies
LabelList = list[tuple[str, Action]]  # for the page, since JavaScript puts an object's numeric keys first
RequestKind = Literal["judge", "verdict", "grounding"]  # ask for a verdict and boxes, or for one of the two
ClaimKind = Literal["object", "absence", "count", "attribute", "position", "relation", "text", "other"]
Status = Literal["ok", "unparsed", "truncated", "failed", "unsure"]

DEFAULT_LABELS: dict[str, Action] = {
    "missing": "add",
    "extra": "delete",
    "wrong_object": "modify",
    "attribute": "modify",
    "count": "modify",
    "position": "modify",
    "text": "modify",
    "anatomy": "modify",
    "physics": "modify",
    "artifact": "modify",
}


def implied_action(label: str, labels: Labels) -> Action:
    """What to do about a box that names no action: the workspace's choice for its label, else the usual one."""
    return labels.get(label) or DEFAULT_LABELS.get(label, "modify")


class _Corners(NamedTuple):
    x1: float
    y1: float
    x2: float
    y2: float


class Box(_Corners):
    """A rectangle with finite, ordered corners."""

    __slots__ = ()

    def __new__(cls, x1: float, y1: float, x2: float, y2: float) -> Self:
        if not (-math.inf < x1 < x2 < math.inf and -math.inf < y1 < y2 < math.inf):
            raise ValueError(f"a box is [x1, y1, x2, y2] with x1 < x2 and y1 < y2, not {[x1, y1, x2, y2]}")
        # Whole numbers stay integers, so that files say 310 and not 310.0.
        whole = int(x1), int(y1), int(x2), int(y2)
        return tuple.__new__(cls, whole if whole == (x1, y1, x2, y2) else (x1, y1, x2, y2))

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> CoreSchema:
        return core_schema.no_info_after_validator_function(
            lambda corners: cls(*corners),
            core_schema.list_schema(core_schema.float_schema(), min_length=4, max_length=4),
            serialization=core_schema.plain_serializer_function_ser_schema(list),
        )

    @classmethod
    def whole(cls, size: Size) -> "Box":
        return cls(0, 0, *size)

    @classmethod
    def around(cls, boxes: Iterable["Box"]) -> "Box":
        x1s, y1s, x2s, y2s = zip(*boxes, strict=True)
        return cls(min(x1s), min(y1s), max(x2s), max(y2s))

    @classmethod
    def within(cls, corners: Iterable[float], size: Size) -> "Box | None":
        """Two opposite corners, ordered and clamped to the image. None if nothing is left."""
        xa, ya, xb, yb = corners
        x1, x2 = max(min(xa, xb), 0), min(max(xa, xb), size[0])
        y1, y2 = max(min(ya, yb), 0), min(max(ya, yb), size[1])
        return cls(x1, y1, x2, y2) if x1 < x2 and y1 < y2 else None

    @property
    def width(self) -> float:
        return self.x2 - self.x1

    @property
    def height(self) -> float:
        return self.y2 - self.y1

    @property
    def area(self) -> float:
        return self.width * self.height

    @property
    def centre(self) -> tuple[float, float]:
        return (self.x1 + self.x2) / 2, (self.y1 + self.y2) / 2

    @property
    def pixels(self) -> tuple[int, int, int, int]:
        """Every pixel that the box touches."""
        return math.floor(self.x1), math.floor(self.y1), math.ceil(self.x2), math.ceil(self.y2)

    def overlap(self, other: "Box") -> float:
        """The area in common."""
        width = min(self.x2, other.x2) - max(self.x1, other.x1)
        height = min(self.y2, other.y2) - max(self.y1, other.y1)
        return width * height if width > 0 and height > 0 else 0

    def grown(self, margin: float, size: Size) -> "Box":
        """The box with a margin all round, in whole pixels, inside the image."""
        x1, y1, x2, y2 = Box(self.x1 - margin, self.y1 - margin, self.x2 + margin, self.y2 + margin).pixels
        return Box(max(x1, 0), max(y1, 0), min(x2, size[0]), min(y2, size[1]))

    def shifted(self, dx: float, dy: float) -> "Box":
        return Box(self.x1 + dx, self.y1 + dy, self.x2 + dx, self.y2 + dy)


def _ordered(span: tuple[int, int]) -> tuple[int, int]:
    if not 0 <= span[0] < span[1]:
        raise ValueError(f"a span is [start, end] with 0 <= start < end, not {list(span)}")
    return span


Span = Annotated[tuple[int, int], AfterValidator(_ordered)]  # start and end in the prompt, in Unicode code points
Probability = Annotated[float, Field(ge=0, le=1)]


class Claim(BaseModel):
    """One thing that a prompt asks for."""

    model_config = ConfigDict(frozen=True)

    span: Span | None = Field(default=None, exclude_if=lambda span: span is None)
    text: Text = Field(default="", exclude_if=lambda text: not text)  # for a claim that has no span
    kind: ClaimKind = "other"
    holds: Probability | None = None  # None where nothing checked it. A person's is 0 or 1

    @property
    def fails(self) -> bool:
        return self.holds is not None and self.holds < 0.5


class Mark(BaseModel):
    """What a VLM is asked, and taught, to write about one error. Beside `bbox`, each field is text."""

    model_config = ConfigDict(frozen=True)

    bbox: Box
    label: Annotated[str, Field(max_length=MAX_LABEL)] = ""
    note: Text = ""
    action: Action | None = None  # None leaves it to the label
    fix: Text = ""  # what should be in the box instead, as a description


class Region(Mark):
    """One error, with what Redmark itself knows of it. Storage and the file formats carry any field added here."""

    origin: Literal["kept", "changed", "drawn"] | None = None  # relative to the prediction that was shown
    span: Span | None = None  # the prompt's words that it contradicts
    suggested: bool = False  # the place is a model's guess, as for a missing object, until a person confirms it

    def inside(self, size: Size) -> "Region":
        """The region clamped to an image. Raises ValueError if it cannot be in that image's pixels."""
        x1, y1, x2, y2 = self.bbox
        if x1 >= 0 and y1 >= 0 and 1 < x2 <= size[0] and y2 <= size[1]:
            return self
        box = Box.within(self.bbox, size)
        if box is None:
            raise ValueError(f"the box {list(self.bbox)} lies outside the {size[0]}×{size[1]} image")
        if box.x2 <= 1 and box.y2 <= 1 and min(size) > 1:
            raise ValueError(f"the box {list(self.bbox)} looks like fractions of the image, and boxes are in pixels")
        return self.model_copy(update={"bbox": box})


MARK_TEXTS = tuple(name for name in Mark.model_fields if name != "bbox")
REGION_DETAILS = tuple(name for name in Region.model_fields if name not in ("bbox", "label"))


class Judgement(BaseModel):
    """What a person or a model says of an image. `answer` is True where it matches its prompt."""

    answer: bool | None = None
    # The first is the main error.
    boxes: Annotated[list[Region], Field(max_length=MAX_BOXES)] = Field(default_factory=list)
    explanation: Text = ""
    claims: Annotated[list[Claim], Field(max_length=MAX_CLAIMS)] = Field(default_factory=list)

    @model_validator(mode="after")
    def _a_pass_has_no_boxes(self) -> Self:
        if self.answer and self.boxes:
            raise ValueError("an answer of true cannot have error boxes")
        return self

    @property
    def bboxes(self) -> list[Box]:
        return [region.bbox for region in self.boxes]

    @property
    def wrong_words(self) -> list[Span]:
        """The spans of the claims that fail and of the boxes, in the prompt's order."""
        spans = [claim.span for claim in self.claims if claim.fails] + [region.span for region in self.boxes]
        return sorted({span for span in spans if span})

    @property
    def lacks_a_box(self) -> bool:
        """Whether it has wrong words that no box can be about, so that its boxes are not all of its errors."""
        if not self.claims:
            return False
        linked = [region.span for region in self.boxes if region.span]
        unboxed = [
            (start, end)
            for start, end in self.wrong_words
            if not any(low < end and start < high for low, high in linked)
        ]
        return bool(unboxed) and len(linked) == len(self.boxes)

    def require_spans_within(self, prompt: str) -> None:
        for span in (*(claim.span for claim in self.claims), *(region.span for region in self.boxes)):
            if span and span[1] > len(prompt):
                raise ValueError(f"the span {list(span)} runs past the prompt's {len(prompt)} characters")

    def confirmed(self) -> Self:
        """Without the boxes that are only suggested. Their words stay marked as wrong."""
        if not any(region.suggested for region in self.boxes):
            return self
        marked = {claim.span for claim in self.claims}
        unplaced = dict.fromkeys(region.span for region in self.boxes if region.suggested and region.span not in marked)
        claims = [*self.claims, *(Claim(span=span, holds=0) for span in unplaced if span)]
        return self.model_copy(
            update={"boxes": [region for region in self.boxes if not region.suggested], "claims": claims}
        )

    def with_actions(self, labels: Labels) -> Self:
        """With an action on every box. Pages, exports and generators all get this, so that they agree."""
        if all(region.action for region in self.boxes):
            return self
        boxes = [
            region.model_copy(update={"action": region.action or implied_action(region.label, labels)})
            for region in self.boxes
        ]
        return self.model_copy(update={"boxes": boxes})


class Verdict(Judgement):
    """A verifier's judgement. It has an answer exactly when its status is `ok`."""

    status: Status = "ok"
    p_false: Probability | None = None
    # Higher for a better match. Ours run from 0 to 1, and an imported one can be on any scale.
    score: Annotated[float, Field(allow_inf_nan=False)] | None = None
    reasoning: str = ""
    raw: str = ""

    @model_validator(mode="after")
    def _only_ok_answers(self) -> Self:
        if self.status != "ok":
            self.answer = None
        elif self.answer is None:
            self.status = "unsure"
        return self

    @model_validator(mode="after")
    def _derive_score(self) -> Self:
        """The geometric mean of the claims, as in Soft-TIFA, or 1 − p_false where none was checked."""
        if self.score is None and self.status in ("ok", "unsure"):
            held = [claim.holds for claim in self.claims if claim.holds is not None]
            if held:
                self.score = geometric_mean(held) if min(held) else 0.0
            elif self.p_false is not None:
                self.score = 1 - self.p_false
        return self

    @classmethod
    def failure(cls, cause: str) -> "Verdict":
        return cls(status="failed", explanation=cause[:MAX_TEXT])
