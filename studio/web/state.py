"""What a running studio holds."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from redmark.models.errors import RedmarkError
from redmark.studio.runtime.jobs import Job, Jobs
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.web import demo
from redmark.studio.web.access import Access, Visitor
from redmark.studio.workflows.prefill import Prefill

if TYPE_CHECKING:
    from redmark.studio.web.zero_gpu import ZeroGpu


class Studio:
    def __init__(self, access: Access, host: ModelHost, zero_gpu: "ZeroGpu | None" = None) -> None:
        self.access, self.host, self.zero_gpu = access, host, zero_gpu
        self.jobs, self.prefill = Jobs(), Prefill(host)
        if access.demo:
            access.demo.on_expiry += [self.jobs.forget, self.prefill.forget]

    def start_job(
        self, visitor: Visitor, name: str, work: Callable[[Job], object], *, shared: bool = False, parked: bool = False
    ) -> Job:
        if visitor.demo and (self.jobs.running(visitor.workspace) or len(self.jobs.running()) >= demo.MAX_JOBS):
            raise RedmarkError(
                "The demo runs one job at a time for you, and a few for everybody. Try again in a moment."
            )
        job = Job(work, parked_for=visitor.name if parked else None)
        return self.jobs.start(visitor.workspace, visitor.job_name(name), job, shared=shared)

    def start_model_job(
        self, visitor: Visitor, name: str, work: Callable[[Job, ModelHost], object], *, shared: bool = False
    ) -> Job:
        """`work` gets the models that this visitor can use."""
        if (gpu := self.zero_gpu) is None or gpu.refusal(visitor):
            return self.start_job(visitor, name, lambda job: work(job, self.host), shared=shared)

        def borrowing(job: Job) -> None:
            gpu.run(visitor, lambda host: work(job, host), job.progress)

        return self.start_job(visitor, name, borrowing, shared=shared, parked=True)

    def run_parked(self, visitor: Visitor) -> None:
        """Runs this visitor's parked jobs on the caller's thread."""
        for job in self.jobs.running(visitor.workspace):
            if job.parked_for == visitor.name:
                job.run()

    def model_status(self, visitor: Visitor) -> dict[str, Any]:
        if (gpu := self.zero_gpu) is None:
            return self.host.status()
        cause = gpu.refusal(visitor)
        return gpu.host_for(visitor).status() | {"notice": cause and f"{cause}: the CPU models have taken over."}

    def close(self) -> bool:
        """False if a model is still busy."""
        self.prefill.close()
        for job in self.jobs.running():
            job.progress.stopping = True
        idle = self.host.close()
        self.access.close()
        return idle
