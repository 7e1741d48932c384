"""Counts values by their top byte: integer atomics on a few contended bins."""

import umbel as um
from job import Job
from umbel import Buffer, UInt


@um.kernel
def count(values: Buffer[UInt], bins: Buffer[UInt]) -> None:
    bins[values[um.dispatch_id().x] >> 24].fetch_add(1)


def run(job: Job) -> None:
    values, bins = job.input("values"), job.device.buffer(UInt, 256)

    def once() -> None:
        bins.fill(0)
        count.dispatch(len(values), values, bins)

    job.time(once)
    job.output("bins", bins)
