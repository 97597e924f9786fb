"""ROVER's tasks, a model's outputs, and the metrics that score them."""

import re
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from redmark.models.verdict import Text

Kind = Literal["IG", "TG"]
Mode = Literal["direct", "reason", "repair", "text", "visual"]

DIMENSIONS = ("science", "culture", "common_sense", "logic")  # in the order of the data set's ClassLabel
# Short name → the name in rover_metrics.jsonl. Every score is 1 to 5; an answer is 5 if right and 1 if wrong.
METRICS: dict[Kind, dict[str, str]] = {
    "IG": {
        "RP": "reasoning_process",
        "RV": "reasoning_visual",
        "RA": "reasoning_alignment",
        "VC": "visual_consistency",
        "IQ": "image_quality",
    },
    "TG": {"IR": "interleaved_reasoning", "AL": "answer_alignment", "ACC": "answer_accuracy"},
}
MODES: dict[Mode, Kind] = {"direct": "IG", "reason": "IG", "repair": "IG", "text": "TG", "visual": "TG"}
_TG_DOMAINS = {
    "physic|embodi|robot|world": "world_model",
    "logic|math|puzzle|geometr": "logic_and_maths",
    "jigsaw|view|percep": "visual_perception",
}


class Task(BaseModel):
    """Images are stored names."""

    id: Annotated[str, Field(pattern=r"^\w[\w.-]{0,199}$")]
    kind: Kind
    dimension: str
    reasoning_type: str
    prompt: Annotated[Text, Field(min_length=1)]
    images: Annotated[list[str], Field(min_length=1)]
    target_image: str | None = None  # for TG, the reference intermediate image
    target_description: Text = ""
    keywords: Text = ""
    answer: Text = ""


class Output(BaseModel):
    image: str | None = None
    reasoning: str = ""
    answer: str = ""
    error: str = ""  # why there is no output
    changed: float | None = None  # the share of the input's pixels that changed


def groups_in_id(task_id: str) -> tuple[str, str]:
    """The dimension and type in an id such as common_sense_causal_1, which is how the authors' summary groups."""
    found = re.match(rf"({'|'.join(DIMENSIONS)})_([a-z]+)", task_id.lower())
    if not found:
        return "unknown", "unknown"
    dimension, reasoning_type = found.groups()
    return dimension, "mathematical" if reasoning_type == "math" else reasoning_type


def text_domain(problem_type: str) -> str:
    for pattern, domain in _TG_DOMAINS.items():
        if re.search(pattern, problem_type.lower()):
            return domain
    return "unknown"


def final_answer(text: str) -> str:
    """What follows the last "Answer:", else the last line."""
    stated = re.findall(r"answer\W{0,3}:[\s*]*(.+)|<answer>(.*?)</answer>", text, re.IGNORECASE)
    if stated:
        after_colon, in_tags = stated[-1]
        return str(after_colon or in_tags).strip()
    return text.strip().rpartition("\n")[2].strip()
