"""All that a loop has done and will do next. It is stored after every stage, and downloads as trace.json."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, JsonValue, computed_field

from redmark.models.verdict import Box, Judgement, Region, Size, Text, Verdict

Stage = Literal["create", "verify", "crop", "regenerate", "paste", "done"]
Ending = Literal["passed", "budget", "stall", "cycle", "no_answer", "cannot"]
StepOutcome = Literal["start", "pending", "kept", "outvoted", "rolled_back", "failed"]
SEEDS = 2**31
Seed = Annotated[int, Field(ge=0, lt=SEEDS)]


class LoopSettings(BaseModel):
    rounds: Annotated[int, Field(ge=0, le=50)] = 10
    candidates: Annotated[int, Field(ge=1, le=8)] = 1
    seed: Seed = 0


class Edit(BaseModel):
    errors: list[Region]  # none for an edit of the whole image
    region: Box  # no pixel outside it changes
    window: Box  # what the generator sees
    text: Text
    patch: str | None = None  # a stored image of the window's size


class Step(BaseModel):
    """One image: the first, or one candidate of a round."""

    parent: int | None = None
    round: int = 0
    seed: int | None = None
    verifier: str = ""
    generator: str = ""
    edits: list[Edit] = []
    image: str | None = None  # a stored image; None until its patches are pasted, and where it failed
    verdict: Verdict | None = None
    correction: Judgement | None = None  # a person's, which stands in for the verdict
    referees: dict[str, Verdict] = {}  # other verifiers' verdicts, which the loop never sees
    outcome: StepOutcome = "pending"
    improved: bool = False  # it was the best image so far
    note: str = ""

    @property
    def judgement(self) -> Judgement | None:
        return self.correction or self.verdict


class Trace(BaseModel):
    prompt: Text = ""
    question: Text = ""
    references: list[str] = []
    meta: dict[str, JsonValue] = {}  # its item's, which can hold the item's own claims
    settings: LoopSettings = LoopSettings()
    size: Size | None = None
    steps: list[Step] = []
    current: int = 0  # the step that the next round starts from
    best: int = 0
    stage: Stage = "verify"
    plan: list[Edit] = []  # between crop and regenerate
    planned_for: str = ""  # the generator whose words and windows the plan has
    spent: int = 0  # rounds, since the start or since a person last stepped in
    fruitless: int = 0  # rounds in a row that found no better image
    ending: Ending | None = None
    message: str = ""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        judgement = self.steps[self.best].judgement if self.steps else None
        return bool(judgement and judgement.answer)

    @property
    def pending(self) -> list[Step]:
        return [step for step in self.steps if step.outcome == "pending"]

    @classmethod
    def starting_from(cls, image: str | None, size: Size | None = None, **fields: object) -> "Trace":
        """With no image, the first stage draws one from the prompt."""
        first = {"steps": [Step(image=image, outcome="start")], "size": size} if image else {"stage": "create"}
        return cls.model_validate(fields | first)

    def branch(self, index: int) -> None:
        """Carry on from this step, with a fresh budget. A half-finished round is dropped."""
        if not (0 <= index < len(self.steps) and self.steps[index].image and self.steps[index].outcome != "pending"):
            raise ValueError("that step has no finished image")
        self.steps = [step for step in self.steps if step.outcome != "pending"]
        self.current = index
        self.plan = []
        self.spent = 0
        self.fruitless = 0
        self.ending = None
        self.message = ""
        judgement = self.steps[index].judgement
        self.stage = "crop" if judgement and judgement.answer is not None else "verify"

    def correct(self, index: int, correction: Judgement) -> None:
        self.branch(index)
        self.steps[index].correction = correction
        self.stage = "crop"
        if correction.answer:
            self.best = index
            self.end("passed", "You accepted this image.")

    def end(self, ending: Ending, message: str) -> None:
        self.stage = "done"
        self.ending = ending
        self.message = message
