"""What a training run is asked to do, and what it is given."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from redmark.models.verdict import Judgement, Size

METRICS = "metrics.jsonl"  # in a run's folder: a line for each step
Objective = Literal["decoupled", "joint", "judge-only"]
BoxReward = Literal["gate", "iou", "point"]
Count = Annotated[int, Field(ge=1)]


class TrainingSettings(BaseModel):
    method: Literal["sft", "rl"]
    model: str
    full: bool = False  # every weight, the vision tower's too, in place of LoRA on the language model
    rank: Count = 16
    epochs: Annotated[float, Field(gt=0)] = 1
    steps: Count | None = None  # in place of epochs
    learning_rate: Annotated[float, Field(gt=0)] | None = None
    batch_size: Count = 8  # replies a step, on each device
    micro_batch: Count | None = None  # replies a forward pass
    val: Annotated[float, Field(ge=0, lt=1)] = 0.1
    seed: int = 0
    objective: Objective = "decoupled"
    box_reward: BoxReward = "gate"
    rollouts: Annotated[int, Field(ge=2)] = 8
    max_tokens: Count | None = None
    cache_features: bool = True

    @property
    def rate(self) -> float:
        usual = {"sft": 1e-5, "rl": 1e-6} if self.full else {"sft": 2e-4, "rl": 2e-5}
        return self.learning_rate or usual[self.method]


class Example(BaseModel):
    item_pk: int
    images: list[str]  # stored names: the references, then the image
    size: Size
    prompt: str
    question: str
    truth: Judgement
    held_out: bool

    @property
    def matches(self) -> bool:
        return bool(self.truth.answer)

    @property
    def is_boxed(self) -> bool:
        return bool(self.truth.boxes)
