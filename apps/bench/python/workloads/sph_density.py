"""Sums a smoothing kernel over the particles in neighbouring cells: loops whose bounds come from memory."""

import math

import umbel as um
from job import Job
from umbel import Buffer, Float, Float3, UInt, UInt3


@um.kernel(fast_math=True)
def sum_density(
    position: Buffer[Float3], cell_start: Buffer[UInt], density: Buffer[Float], grid: UInt, scale: Float
) -> None:
    i = um.dispatch_id().x
    here = position[i]
    cell = UInt3(here * Float(grid))
    low = cell.max(1) - 1
    high = (cell + 2).min(grid)
    total = Float(0)
    for z in range(low.z, high.z):
        for y in range(low.y, high.y):
            row = (z * grid + y) * grid
            for j in range(cell_start[row + low.x], cell_start[row + high.x]):
                q = Float(grid) * (position[j] - here).length()
                r = max(1 - q, 0)
                total += 1 - 6 * q * q * r if q < 0.5 else 2 * r * r * r
    density[i] = total * scale


def run(job: Job) -> None:
    n, grid = job.params["n"], job.params["grid"]
    position, cell_start, density = job.input("position"), job.input("cell_start"), job.device.buffer(Float, n)
    job.time(lambda: sum_density.dispatch(n, position, cell_start, density, grid, 8 * grid**3 / (math.pi * n)))
    job.output("density", density)
