"""Write wproto workers: register handlers on a Worker, and run it."""

from ._errors import Cancelled, Error, JobError
from ._job import Job, NestedJob
from ._worker import Worker

__all__ = ["Cancelled", "Error", "Job", "JobError", "NestedJob", "Worker"]
