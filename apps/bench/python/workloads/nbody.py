"""Sums gravity over all pairs: a long loop that every thread walks alike."""

import umbel as um
from job import Job
from umbel import Buffer, Float, Float3

SOFTENING = 0.001


@um.kernel(fast_math=True)
def attract(position: Buffer[Float3], mass: Buffer[Float], accel: Buffer[Float3]) -> None:
    i = um.dispatch_id().x
    here = position[i]
    total = Float3(0, 0, 0)
    for j in range(position.len()):
        d = position[j] - here
        inverse = (d.dot(d) + SOFTENING).rsqrt()
        total += d * (mass[j] * inverse * inverse * inverse)
    accel[i] = total


def run(job: Job) -> None:
    n = job.params["n"]
    position, mass, accel = job.input("position"), job.input("mass"), job.device.buffer(Float3, n)
    job.time(lambda: attract.dispatch(n, position, mass, accel))
    job.output("accel", accel)
