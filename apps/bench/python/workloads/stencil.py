"""Diffuses heat over a grid, with one launch for each step."""

import umbel as um
from job import Job
from umbel import Array2, Float


@um.kernel(fast_math=True)
def diffuse(u: Array2[Float], next: Array2[Float]) -> None:
    at = um.dispatch_id().xy
    before = at.max(1) - 1
    after = (at + 1).min(um.dispatch_size().xy - 1)
    around = u[at.x, before.y] + u[at.x, after.y] + u[before.x, at.y] + u[after.x, at.y]
    next[at] = u[at] + 0.2 * (around - 4 * u[at])


def run(job: Job) -> None:
    heat, steps = job.device.array_from(job.numbers("heat")), job.params["steps"]
    shape = heat.shape
    grids = [job.device.array(Float, shape), job.device.array(Float, shape)]

    def all_steps() -> None:
        for step in range(steps):
            diffuse.dispatch(shape, grids[step % 2], grids[1 - step % 2])

    job.time(all_steps, reset=lambda: grids[0].copy_from(heat))
    job.output("out", grids[steps % 2])
