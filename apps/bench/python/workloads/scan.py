"""An exclusive prefix sum, by the library's routine."""

import functools

import umbel as um
from job import Job
from umbel.algorithms import Operator, Scan


def run(job: Job) -> None:
    values = job.input("values")
    sums = job.device.buffer(um.UInt, len(values))
    scan = functools.cache(lambda: Scan(job.device, Operator.sum(um.UInt)))
    job.time(lambda: scan().exclusive(values, sums))
    job.output("sums", sums)
