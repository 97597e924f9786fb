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
    keep: Callable[[Image.Image], str]
    repair: Callable[[str, list[str], str], str]  # an image, its references and its prompt → the Refine loop's best

    def solve(self, task: Task, mode: Mode) -> Output:
        prompt, source = as_plain_text(task.prompt), task.images[0]
        if mode == "direct":
            return Output(image=self.keep(self.edit(source, task.prompt)))
        if mode in ("reason", "repair"):
            reasoning = self.ask(task.images, _PLAN.format(prompt=prompt))
            # The loop is told the model's own plan, and never the task's target.
            goal = f"{task.prompt} {reasoning.rpartition('Result:')[2].strip()}"[:2000]
            image = self.keep(self.edit(source, goal))
            return Output(
                image=self.repair(image, task.images, goal) if mode == "repair" else image, reasoning=reasoning
            )

        sketch, request = None, _ANSWER.format(prompt=prompt)
        if mode == "visual":
            sketch = self.keep(self.edit(source, self.ask(task.images, _SKETCH.format(prompt=prompt)) or task.prompt))
            request = f"The last picture was drawn to help you.\n{request}"
        reasoning = self.ask([*task.images, *filter(None, [sketch])], request)
        return Output(image=sketch, reasoning=reasoning, answer=final_answer(reasoning))
