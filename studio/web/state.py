"""What a running studio holds."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from redmark.models.errors import RedmarkError
from redmark.studio.runtime.jobs import Job, JobKey, Jobs
from redmark.studio.runtime.model_host import HostStatus, ModelHost
from redmark.studio.runtime.objects import Objects
from redmark.studio.web import demo
from redmark.studio.web.access import Access, Visitor
from redmark.studio.workflows.prefill import Prefill

if TYPE_CHECKING:
    from redmark.studio.web.zero_gpu import ZeroGpu


class Studio:
    def __init__(self, access: Access, host: ModelHost, zero_gpu: "ZeroGpu | None" = None) -> None:
        self.access = access
        self.host = host
        self.zero_gpu = zero_gpu
        self.jobs = Jobs()
        self.prefill = Prefill(host)
        self.objects = Objects(host)
        if access.demo:
            access.demo.on_expiry += [self.jobs.forget, self.prefill.forget]

    def start_job(
        self,
        visitor: Visitor,
        key: JobKey,
        work: Callable[[Job], object],
        *,
        side_by_side: bool = False,
        parked: bool = False,
    ) -> Job:
        if visitor.demo and (self.jobs.running(visitor.workspace) or len(self.jobs.running()) >= demo.MAX_JOBS):
            raise RedmarkError(
                "The demo runs one job at a time for you, and a few for everybody. Try again in a moment."
            )
        job = Job(work, parked_for=visitor.name if parked else None)
        return self.jobs.start(key, job, side_by_side=side_by_side)

    def start_model_job(
        self, visitor: Visitor, key: JobKey, work: Callable[[Job, ModelHost], object], *, side_by_side: bool = False
    ) -> Job:
        """`work` gets the models that this visitor can use."""
        if (gpu := self.zero_gpu) is None or gpu.refusal(visitor):
            return self.start_job(visitor, key, lambda job: work(job, self.host), side_by_side=side_by_side)

        def borrowing(job: Job) -> None:
            gpu.run(visitor, lambda host: work(job, host), job.progress)

        return self.start_job(visitor, key, borrowing, side_by_side=side_by_side, parked=True)

    def run_parked(self, visitor: Visitor) -> None:
        """Runs this visitor's parked jobs on the caller's thread."""
        for job in self.jobs.running(visitor.workspace):
            if job.parked_for == visitor.name:
                job.run()

    def model_status(self, visitor: Visitor) -> HostStatus:
        if (gpu := self.zero_gpu) is None:
            return self.host.status()
        status = gpu.host_for(visitor).status()
        cause = gpu.refusal(visitor)
        return replace(status, notice=f"{cause}: the CPU models have taken over.") if cause else status

    def close(self) -> bool:
        """False if a model is still busy."""
        self.prefill.close()
        self.objects.close()
        for job in self.jobs.running():
            job.progress.stopping = True
        idle = self.host.close()
        self.access.close()
        return idle
