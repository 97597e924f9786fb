"""Producing an output for a task, with or without a step in the other medium."""

from collections.abc import Callable
from dataclasses import dataclass

from PIL import Image

from redmark.models.rover.tasks import Mode, Output, Task, final_answer
from redmark.models.vlm.text import as_plain_text

_PLAN = (
    "{prompt}\nWork out step by step what the picture should look like afterwards. End with a line "
    'that starts "Result:" and describes it.'
)
_ANSWER = '{prompt}\nReason briefly, and end with a line that starts "Answer:".'
_SKETCH = "{prompt}\nDo not answer yet. In one sentence, describe a picture that would make this easier to answer."


@dataclass
class Solver:
    ask: Callable[[list[str], str], str]  # stored images and a request → a VLM's reply
    edit: Callable[[str, str], Image.Image]  # a stored image and words → the whole image, edited
    keep: Callable[[Image.Image], str]  # an image → its stored name
    repair: Callable[[str, list[str], str], str]  # an image, its references and its prompt → the Refine loop's best

    def solve(self, task: Task, mode: Mode) -> Output:
        if mode == "direct":
            return Output(image=self._edited(task, task.prompt))
        if mode in ("reason", "repair"):
            return self._reason_then_draw(task, with_repair=mode == "repair")
        return self._answer(task, with_sketch=mode == "visual")

    def _edited(self, task: Task, instruction: str) -> str:
        return self.keep(self.edit(task.images[0], instruction))

    def _reason_then_draw(self, task: Task, *, with_repair: bool) -> Output:
        reasoning = self.ask(task.images, _PLAN.format(prompt=as_plain_text(task.prompt)))
        # The generator and the loop are told the model's own plan, and never the task's target.
        planned_result = reasoning.rpartition("Result:")[2].strip()
        goal = f"{task.prompt} {planned_result}"[:2000]
        image = self._edited(task, goal)
        if with_repair:
            image = self.repair(image, task.images, goal)
        return Output(image=image, reasoning=reasoning)

    def _answer(self, task: Task, *, with_sketch: bool) -> Output:
        prompt = as_plain_text(task.prompt)
        request = _ANSWER.format(prompt=prompt)
        shown = list(task.images)
        sketch = None
        if with_sketch:
            description = self.ask(task.images, _SKETCH.format(prompt=prompt))
            sketch = self._edited(task, description or task.prompt)
            shown.append(sketch)
            request = f"The last picture was drawn to help you.\n{request}"
        reasoning = self.ask(shown, request)
        return Output(image=sketch, reasoning=reasoning, answer=final_answer(reasoning))
