"""The models that one job uses. Every workflow gets its verifier here, so each sends the workspace's labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from redmark.models.generators.base import Generator
from redmark.models.progress import Progress
from redmark.models.verdict import Labels, Verdict
from redmark.models.verifiers.base import Query, Verifier
from redmark.models.verifiers.options import VerifierOptions
from redmark.storage.workspace import Workspace
from redmark.studio.runtime.model_host import ModelHost

T = TypeVar("T")


@dataclass(frozen=True)
class ModelChoice:
    """None stands for the host's own."""

    host: ModelHost
    labels: Labels
    verifier_spec: str | None = None
    options: VerifierOptions | None = None
    generator_spec: str | None = None
    verifies: bool = True  # False for a job that only edits

    @classmethod
    def of(
        cls, workspace: Workspace, host: ModelHost, spec: str | None = None, options: VerifierOptions | None = None
    ) -> "ModelChoice":
        return cls(host, workspace.settings().labels, spec, options)

    def verifier(self, progress: Progress) -> Verifier:
        options = self.options or self.host.options
        return self.host.verifier(progress, self.verifier_spec, options.with_labels(self.labels))

    def generator(self, progress: Progress) -> Generator:
        if self.verifies:  # loaded first, since the generator fits itself into the room that is left
            self.verifier(progress)
        return self.host.generator(progress, self.generator_spec)

    def verify(self, queries: Sequence[Query], progress: Progress) -> list[Verdict]:
        """For somebody who is waiting, so ahead of any bulk job."""
        future = self.host.verify(self.verifier(progress), queries, progress, urgent=True)
        return [verdict.with_actions(self.labels) for verdict in self.host.result_of(future, progress)]

    def in_turn(self, model: Verifier | Generator, call: Callable[[], T], progress: Progress) -> T:
        """Each call of a local model takes its own turn, so several people's loops move together."""
        return self.host.run(call, progress, is_remote=model.is_remote)
