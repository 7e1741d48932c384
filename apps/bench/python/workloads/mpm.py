"""Steps a 2D fluid by the material point method: float atomics scattered over a grid."""

# Only an element of memory has atomics, which its type cannot say.
# mypy: disable-error-code="attr-defined"

import itertools

import numpy as np
import umbel as um
from job import Job
from umbel import Array2, Buffer, Float, Float2, Float2x2, UInt, UInt2

DT = 1e-4
STIFFNESS = 400.0
GRAVITY = 9.8
WALL = 3
"""The thickness of the walls, in nodes."""


@um.struct
class Particle:
    position: Float2
    velocity: Float2
    affine: Float2x2
    """The gradient of the velocity around it."""
    volume: Float
    """Its volume over its volume at rest."""


@um.struct
class Node:
    momentum: Float2
    mass: Float


def neighbourhood(position: Float2, grid: Float) -> list[tuple[UInt2, Float, Float2]]:
    """The nine nodes around a position, each with its weight and its offset from the position."""
    base = (position * grid - 0.5).floor()
    f = position * grid - base
    w = [0.5 * (1.5 - f) * (1.5 - f), 0.75 - (f - 1) * (f - 1), 0.5 * (f - 0.5) * (f - 0.5)]
    steps = itertools.product(range(3), repeat=2)
    return [(UInt2(base) + UInt2(a, b), w[a].x * w[b].y, (Float2(a, b) - f) / grid) for a, b in steps]


@um.kernel(fast_math=True)
def scatter(particles: Buffer[Particle], nodes: Array2[Node], grid: Float) -> None:
    p = particles[um.dispatch_id().x]
    pressure = 4 * DT * STIFFNESS * grid * grid * (p.volume - 1)
    affine = p.affine - Float2x2.from_diagonal(Float2.splat(pressure))
    for node, weight, offset in neighbourhood(p.position, grid):
        momentum = weight * (p.velocity + affine @ offset)
        nodes[node].momentum.x.fetch_add(momentum.x)
        nodes[node].momentum.y.fetch_add(momentum.y)
        nodes[node].mass.fetch_add(weight)


@um.callable
def confine(speed: Float, at: UInt, grid: UInt) -> Float:
    """The speed along one axis that the walls allow at a node."""
    return speed.max(0) if at < WALL else speed.min(0) if at >= grid - WALL else speed


@um.kernel(fast_math=True)
def update(nodes: Array2[Node], velocity: Array2[Float2]) -> None:
    at, grid = um.dispatch_id().xy, um.dispatch_size().x
    node = nodes[at]
    u = node.momentum / node.mass if node.mass > 0 else Float2(0, 0)
    u.y -= GRAVITY * DT
    velocity[at] = Float2(confine(u.x, at.x, grid), confine(u.y, at.y, grid))


@um.kernel(fast_math=True)
def gather(particles: Buffer[Particle], velocity: Array2[Float2], grid: Float) -> None:
    i = um.dispatch_id().x
    p = particles[i]
    v, moment = Float2(0, 0), Float2x2.ZERO
    for node, weight, offset in neighbourhood(p.position, grid):
        share = weight * velocity[node]
        v += share
        moment += Float2x2.from_outer_product(share, offset)
    p.velocity = v
    p.affine = moment * (4 * grid * grid)
    p.position += DT * v
    p.volume *= 1 + DT * p.affine.trace()
    particles[i] = p


def run(job: Job) -> None:
    device, n, grid = job.device, job.params["n"], job.params["grid"]
    at_rest = np.zeros(n, um.dtype_of(Particle))
    at_rest["position"], at_rest["velocity"], at_rest["volume"] = job.numbers("x"), job.numbers("v"), 1
    start, particles = device.buffer_from(at_rest, Particle), device.buffer(Particle, n)
    nodes, velocity = device.array(Node, (grid, grid)), device.array(Float2, (grid, grid))
    empty = np.zeros((), nodes.dtype)

    def all_steps() -> None:
        for _ in range(job.params["steps"]):
            nodes.fill(empty)
            scatter.dispatch(n, particles, nodes, grid)
            update.dispatch((grid, grid), nodes, velocity)
            gather.dispatch(n, particles, velocity, grid)

    job.time(all_steps, reset=lambda: particles.copy_from(start))
    moved = particles.to_numpy()
    for name, field in [("x_out", "position"), ("v_out", "velocity"), ("j_out", "volume")]:
        job.output(name, moved[field])
