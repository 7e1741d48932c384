"""Streams two arrays in and one out: bound by memory."""

import umbel as um
from job import Job
from umbel import Buffer, Float


@um.kernel(fast_math=True)
def saxpy(a: Float, x: Buffer[Float], y: Buffer[Float], out: Buffer[Float]) -> None:
    i = um.dispatch_id().x
    out[i] = a * x[i] + y[i]


def run(job: Job) -> None:
    n, a = job.params["n"], job.params["a"]
    x, y, out = job.input("x"), job.input("y"), job.device.buffer(Float, n)
    job.time(lambda: saxpy.dispatch(n, a, x, y, out))
    job.output("out", out)
