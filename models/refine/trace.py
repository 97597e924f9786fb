"""All that a loop has done and will do next. It is stored after every stage, and downloads as trace.json."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, JsonValue, computed_field

from redmark.models.targets import EditTarget
from redmark.models.verdict import Box, Judgement, Region, Size, Text, Verdict

Stage = Literal["create", "verify", "crop", "regenerate", "paste", "done"]
Ending = Literal["passed", "budget", "stall", "cycle", "no_answer", "cannot", "unsure"]
StepOutcome = Literal["start", "pending", "kept", "outvoted", "rolled_back", "failed"]
SEEDS = 2**31
Seed = Annotated[int, Field(ge=0, lt=SEEDS)]


class LoopSettings(BaseModel):
    rounds: Annotated[int, Field(ge=0, le=50)] = 10
    candidates: Annotated[int, Field(ge=1, le=8)] = 1
    seed: Seed = 0


class Edit(BaseModel):
    errors: list[EditTarget]  # none for an edit of the whole image
    region: Box  # no pixel outside it changes
    window: Box  # what the generator sees
    text: Text
    patch: str | None = None  # a stored image of the window's size


class Rewrite(BaseModel):
    """A person's own instruction. It replaces the generator's wording whenever its errors come up."""

    errors: list[Region]  # none for the whole image
    text: Text
    was_used: bool = False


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
    is_annotated: bool = False  # the correction is the item's truth, from before the loop
    referees: dict[str, Verdict] = {}  # other verifiers' verdicts, which the loop never sees
    outcome: StepOutcome = "pending"
    improved: bool = False  # it was the best image so far
    note: str = ""

    @property
    def judgement(self) -> Judgement | None:
        return self.correction or self.verdict

    @property
    def is_accepted(self) -> bool:
        return bool(self.correction and self.correction.answer)

    @property
    def is_rejected(self) -> bool:
        return bool(self.correction and not self.correction.answer)


class Trace(BaseModel):
    prompt: Text = ""
    question: Text = ""
    references: list[str] = []
    meta: dict[str, JsonValue] = {}  # its item's, which can hold the item's own claims
    settings: LoopSettings = LoopSettings()
    size: Size | None = None
    steps: list[Step] = []
    current: int = 0  # the step that the next round starts from
    best: int = 0  # the result
    is_chosen: bool = False  # a person chose it, so no verdict replaces it
    rewrites: list[Rewrite] = []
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

    @property
    def lineage(self) -> list[Step]:
        """The current step, then each that it came from."""
        steps = [self.steps[self.current]]
        while steps[-1].parent is not None:
            steps.append(self.steps[steps[-1].parent])
        return steps

    @property
    def failure(self) -> str:
        """Why it ended through an error and not through a verdict, if it did."""
        if self.stage != "done":
            return ""
        verdict = self.steps[self.current].verdict
        if self.ending == "no_answer":
            return self.message if verdict and verdict.status != "unsure" else ""
        last_round = [step for step in self.steps if step.round == self.steps[-1].round]
        was_painting = self.ending in ("stall", "budget") and self.spent > 0
        return last_round[0].note if was_painting and all(step.outcome == "failed" for step in last_round) else ""

    def finished_step(self, index: int) -> Step:
        if not (0 <= index < len(self.steps) and self.steps[index].image and self.steps[index].outcome != "pending"):
            raise ValueError("that step has no finished image")
        return self.steps[index]

    @classmethod
    def starting_from(cls, image: str | None, size: Size | None = None, **fields: object) -> "Trace":
        """With no image, the first stage draws one from the prompt."""
        first = {"steps": [Step(image=image, outcome="start")], "size": size} if image else {"stage": "create"}
        return cls.model_validate(fields | first)

    def branch(self, index: int) -> None:
        """Carry on from this step, with a fresh budget. A half-finished round is dropped."""
        judgement = self.finished_step(index).judgement
        self.steps = [step for step in self.steps if step.outcome != "pending"]
        self.current = index
        self.plan = []
        self.spent = 0
        self.fruitless = 0
        self.ending = None
        self.message = ""
        self.stage = "crop" if judgement and judgement.answer is not None else "verify"

    def end(self, ending: Ending, message: str) -> None:
        self.stage = "done"
        self.ending = ending
        self.message = message
