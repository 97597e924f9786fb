"""What a running studio holds."""

from collections.abc import Callable

from models.errors import RedmarkError
from studio.jobs import Job, Jobs
from studio.model_host import ModelHost
from studio.prefill import Prefill
from studio.web import demo
from studio.web.access import Access, Visitor


class Studio:
    def __init__(self, access: Access, host: ModelHost) -> None:
        self.access, self.host = access, host
        self.jobs, self.prefill = Jobs(), Prefill(host)
        if access.demo:
            access.demo.on_expiry += [self.jobs.forget, self.prefill.forget]

    def start_job(self, visitor: Visitor, name: str, work: Callable[[Job], object], *, shared: bool = False) -> Job:
        if visitor.demo and (self.jobs.running(visitor.workspace) or len(self.jobs.running()) >= demo.MAX_JOBS):
            raise RedmarkError(
                "The demo runs one job at a time for you, and a few for everybody. Try again in a moment."
            )
        return self.jobs.start(visitor.workspace, visitor.job_name(name), work, shared=shared)

    def close(self) -> bool:
        """False if a model is still busy."""
        self.prefill.close()
        for job in self.jobs.running():
            job.progress.stopping = True
        idle = self.host.close()
        self.access.close()
        return idle
