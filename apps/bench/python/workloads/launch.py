"""A long chain of tiny dispatches: the cost of one launch."""

import umbel as um
from job import Job
from umbel import Buffer, UInt


@um.kernel
def advance(state: Buffer[UInt], next: Buffer[UInt], k: UInt) -> None:
    i = um.dispatch_id().x
    next[i] = state[(i + 1) % state.len()] * 1664525 + k


def run(job: Job) -> None:
    n, launches, state = job.params["n"], job.params["launches"], job.input("state")
    buffers = [job.device.buffer(UInt, n), job.device.buffer(UInt, n)]

    def chain() -> None:
        source, target = buffers
        for k in range(launches):
            advance.dispatch(n, source, target, k)
            source, target = target, source

    job.time(chain, reset=lambda: buffers[0].copy_from(state))
    job.output("out", buffers[launches % 2])
