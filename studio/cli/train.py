"""`redmark synth` and `redmark train`."""

import os
import signal
import threading
import time
from pathlib import Path
from typing import Annotated, Literal

import typer

from redmark.models.progress import Progress
from redmark.studio.cli import shared, verifier_options

commands = typer.Typer()
training_commands = typer.Typer(help="Fine-tune a verifier on the workspace.", no_args_is_help=True)
commands.add_typer(training_commands, name="train")


@commands.command()
@verifier_options.takes("detector")
def synth(
    options: verifier_options.Chosen,
    method: Annotated[
        Literal["shapes", "prompt", "image"],
        typer.Option(help="Draw shapes; or, from items that match, falsify the prompt or edit the image."),
    ] = "shapes",
    count: Annotated[int, typer.Option(min=1, help="The most items to make.")] = 200,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1)] = 0,
    size: Annotated[int, typer.Option(min=48, max=2048, help="For shapes: pixels a side.")] = 256,
    review: Annotated[
        bool, typer.Option("--review", help="Also send them to the queue, for a person to check.")
    ] = False,
    generator: shared.GeneratorSpec = None,
    workspace: shared.Folder = shared.DEFAULT_WORKSPACE,
    as_json: shared.AsJson = False,
) -> None:
    """Make labelled items whose errors are known by construction."""
    from redmark.studio.runtime.model_host import ModelHost
    from redmark.studio.workflows.synthesis import synthesise

    host = ModelHost(None, generator, options)
    with shared.open_workspace(workspace, create=True) as opened, shared.watched() as progress:
        report = synthesise(opened, host, method, count, seed, progress, side=size, for_review=review)
    shared.say(report, report.summary(), as_json)


def _stop_on_signals(progress: Progress) -> None:
    """In training, a first signal finishes the step and saves a checkpoint. So does the exit of a parent studio."""

    def stop(*_: object) -> None:
        if progress.stopping or not progress.stops_cleanly:
            raise KeyboardInterrupt
        progress.stopping = True

    def watch_parent(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(1)
        progress.stopping = True

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    parent = os.environ.get("REDMARK_PARENT")  # the process id of the studio that started this one
    if parent:
        threading.Thread(target=watch_parent, args=(int(parent),), daemon=True).start()


@training_commands.command("sft", help="Teach the reply format and the annotations, with the loss on the reply alone.")
@training_commands.command("rl", help="GRPO with the paper's DAPO settings and rule-based rewards.")
@verifier_options.takes(*verifier_options.DIALECT)
def train(
    context: typer.Context,
    options: verifier_options.Chosen,
    model: Annotated[str, typer.Option(metavar="SPEC", help="A Hub id, a folder or an adapter to start from.")],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The result, which works as --verifier. The same command resumes it.")
    ],
    epochs: float = 1,
    steps: Annotated[int | None, typer.Option(help="In place of --epochs.")] = None,
    learning_rate: float | None = None,
    batch_size: Annotated[int, typer.Option(help="Replies a step, on each device.")] = 8,
    micro_batch: Annotated[int | None, typer.Option(help="Replies a forward pass.  [default: 2 on a GPU]")] = None,
    full: Annotated[bool, typer.Option("--full", help="Train every weight, not a LoRA adapter.")] = False,
    rank: Annotated[int, typer.Option(help="Of the adapter.")] = 16,
    val: Annotated[float, typer.Option(help="The share of images to hold out.")] = 0.1,
    seed: int = 0,
    objective: Annotated[Literal["decoupled", "joint", "judge-only"], typer.Option(help="For rl.")] = "decoupled",
    box_reward: Annotated[Literal["gate", "iou", "point"], typer.Option(help="For rl.")] = "gate",
    rollouts: Annotated[int, typer.Option(help="For rl: replies a prompt.")] = 8,
    max_tokens: Annotated[
        int | None, typer.Option(help="The longest reply.  [default in rl: 192, or 1024 with thinking]")
    ] = None,
    cache_features: Annotated[bool, typer.Option(help="Compute each picture's vision features once.")] = True,
    compare: Annotated[
        bool, typer.Option("--compare", help="Then score the model before and after on the held-out items.")
    ] = False,
    workspace: shared.Folder = shared.DEFAULT_WORKSPACE,
    as_json: shared.AsJson = False,
) -> None:
    from redmark.models.training.settings import TrainingSettings
    from redmark.storage.scoring.evaluation import evaluate
    from redmark.studio.runtime import rendering
    from redmark.studio.runtime.model_host import ModelHost
    from redmark.studio.workflows import training

    # The options above reach the settings by their names. The method is the subcommand's name.
    settings = TrainingSettings.model_validate(context.params | {"method": context.info_name})
    with shared.open_workspace(workspace) as opened, shared.watched() as progress:
        _stop_on_signals(progress)
        result = training.train(opened, settings, options, out, progress)
        if result is None:  # under `accelerate launch`, only the main process reports
            return
        text = (
            f"Trained on {result.trained_on:,} items, with {result.held_out:,} held out. Use it with --verifier {out}"
        )
        if result.left_out:
            text += f"\nLeft out {result.left_out:,} items that still lack answers or a review, at this overlap."
        names = training.compare(opened, ModelHost(), out, progress) if compare else None
        if names:
            before, after = names
            result.before = evaluate(opened, before)
            result.after = evaluate(opened, after, against=before)
            text += f"\n{rendering.render('scores.txt', result=result.after).rstrip()}"
    shared.say(result, text, as_json)
