"""Reverse mode through a loop and a branch: bound by `sin`, `cos` and `exp`."""

import umbel as um
from job import Job
from umbel import Buffer, Float


@um.callable
def iterate(x: Float, w: Float) -> Float:
    y = x
    for _ in range(8):
        u = w * y + x
        y = u.sin() if u > 0 else u.exp() - 1
    return y


@um.kernel(fast_math=True)
def differentiate(x: Buffer[Float], w: Buffer[Float], dx: Buffer[Float], dw: Buffer[Float]) -> None:
    i = um.dispatch_id().x
    dx[i], dw[i] = um.gradient(lambda both: iterate(*both), (x[i], w[i]))


def run(job: Job) -> None:
    n, x, w = job.params["n"], job.input("x"), job.input("w")
    dx, dw = job.device.buffer(Float, n), job.device.buffer(Float, n)
    job.time(lambda: differentiate.dispatch(n, x, w, dx, dw))
    job.output("dx", dx)
    job.output("dw", dw)
