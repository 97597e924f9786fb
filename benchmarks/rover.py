"""Judging 908 × 5 requests against an endpoint with a fixed delay, as a share of what the concurrency permits."""

import tempfile
from pathlib import Path

from benchmarks.common import command, delayed_endpoint, make_images, report
from redmark.models.rover.tasks import Output, Task
from redmark.storage.rover import store
from redmark.storage.workspace import Workspace

TASKS, DELAY, LANES = 908, 0.5, 16


def main(folder):
    make_images(folder / "images", 60, side=512)
    with Workspace(folder / "workspace") as workspace:
        names = [workspace.images.add_path(path).name for path in (folder / "images").iterdir()]
        for index in range(TASKS):
            source, target, made = (names[(index + k) % len(names)] for k in range(3))
            task = Task(
                id=f"t{index}",
                kind="IG",
                dimension="science",
                reasoning_type="causal",
                prompt="Melt it.",
                images=[source],
                target_image=target,
            )
            with workspace.write() as connection:
                store.add_task(connection, task)
            store.save_output(workspace, "r", index + 1, {}, Output(image=made, reasoning="Heat melts ice."))
        with delayed_endpoint(DELAY, '{"score": 3, "reason": "Partly."}'):
            seconds, _ = command(
                "rover", "judge", "--run", "r", "--judge", "openai:any", "--concurrency", LANES, "-w", workspace.folder
            )
        assert sum(len(case.judged) for case in store.read_cases(workspace, "r")) == 5 * TASKS
    report("judging", requests=5 * TASKS, seconds=seconds, share_of_limit=5 * TASKS * DELAY / LANES / seconds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
