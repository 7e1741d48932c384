"""Counts escape steps: a short loop whose length differs from pixel to pixel."""

import umbel as um
from job import Job
from umbel import Array2, Float, Float2, UInt


@um.kernel(fast_math=True)
def mandelbrot(counts: Array2[UInt], corner: Float2, pitch: Float, limit: UInt) -> None:
    at = um.dispatch_id().xy
    c = corner + Float2(at.yx) * pitch
    z = Float2(0, 0)
    count = 0
    while count < limit and z.x * z.x + z.y * z.y <= 4:
        z = Float2(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + c
        count += 1
    counts[at] = count


def run(job: Job) -> None:
    params = job.params
    counts = job.device.array(UInt, (params["height"], params["width"]))
    corner = params["x0"], params["y0"]
    job.time(lambda: mandelbrot.dispatch(counts.shape, counts, corner, params["pitch"], params["limit"]))
    job.output("counts", counts)
