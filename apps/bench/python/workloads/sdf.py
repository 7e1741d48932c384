"""Marches rays through a distance field and shades the hits: long loops that diverge."""

import umbel as um
from job import Job
from umbel import Array2, Float, Float2, Float3

LIGHT = Float3(0.48, 0.64, -0.6)
FAR = 30.0


@um.callable
def scene(p: Float3) -> Float:
    """The distance to the floor, a ball that melts into a ring, and a field of rounded boxes."""
    ball = (p - Float3(0, 1, 0)).length() - 0.9
    ring = Float2(p.xz.length() - 1.2, p.y - 0.6).length() - 0.25
    overlap = (0.4 - abs(ball - ring)).max(0)
    blob = ball.min(ring) - 0.625 * overlap * overlap
    tile = p.xz - 4 * (p.xz / 4).floor() - 2
    q = Float3(tile.x, p.y - 0.5, tile.y)
    cube = (abs(q) - 0.4).max(0).length() - 0.1
    distance: Float = p.y.min(blob).min(cube)
    return distance


@um.callable
def slope(p: Float3, step: Float3) -> Float:
    rise: Float = scene(p + step) - scene(p - step)
    return rise


@um.callable
def soft_shadow(start: Float3) -> Float:
    """How much of the light reaches a point, from 0 to 1."""
    lit, s = Float(1), Float(0.02)
    for _ in range(48):
        d = scene(start + s * LIGHT)
        lit = lit.min(8 * d / s)
        s += d.clamp(0.02, 0.5)
        if lit <= 0 or s >= 8:
            break
    return lit.max(0)


@um.kernel(fast_math=True)
def render(image: Array2[Float], eye: Float3) -> None:
    at = um.dispatch_id().xy
    size = Float2(um.dispatch_size().yx)
    screen = (Float2(at.yx) + 0.5 - size / 2) / size.y
    ray = Float3(screen.x, -screen.y - 0.3, 1).normalize()
    t = Float(0)
    for _ in range(128):
        d = scene(eye + t * ray)
        if d < 0.001:
            break
        t += d
        if t >= FAR:
            break
    if t >= FAR:
        shade = 0.6 + 0.3 * ray.y
    else:
        p = eye + t * ray
        steps = Float3(0.01, 0, 0), Float3(0, 0.01, 0), Float3(0, 0, 0.01)
        n = Float3(*[slope(p, step) for step in steps]).normalize()
        shade = 0.1 + 0.1 * n.y + 0.8 * n.dot(LIGHT).max(0) * soft_shadow(p + 0.01 * n)
    image[at] = shade


def run(job: Job) -> None:
    image = job.device.array(Float, (job.params["height"], job.params["width"]))
    job.time(lambda: render.dispatch(image.shape, image, job.params["eye"]))
    job.output("image", image)
