"""Whole kernels of the kinds that people write, against NumPy or plain Python."""

from __future__ import annotations

import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import umbel as um
from umbel import Array2, Buffer, Float, Float2, Float2x2, Float3, Int, Int2, Mut, UInt

T = TypeVar("T")


def random(*shape):
    return np.random.default_rng(1).random(shape, np.float32)


def test_particles_to_a_grid(device):
    @um.kernel
    def scatter(x: Buffer[Float2], affine: Buffer[Float2x2], grid: Array2[Float2]):
        p = um.dispatch_id().x
        base = (x[p] * 8 - 0.5).cast(UInt)
        f = x[p] * 8 - Float2(base)
        w = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]
        for i in range(3):
            for j in range(3):
                push = w[i].x * w[j].y * (affine[p] @ (Float2(i - 1, j - 1) - f))
                for axis in range(2):
                    grid[base + (i, j)][axis].fetch_add(push[axis])

    x, affine = random(20, 2) * 0.6 + 0.2, random(20, 2, 2)
    grid, wanted = np.zeros((8, 8, 2), np.float32), np.zeros((8, 8, 2))
    device.compile(scatter).dispatch(len(x), x, affine, grid)
    for p, i, j in itertools.product(range(len(x)), range(3), range(3)):
        base = (x[p] * 8 - 0.5).astype(int)
        f = x[p] * 8 - base
        w = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]
        wanted[base[0] + i, base[1] + j] += w[i][0] * w[j][1] * (affine[p].T @ (np.array([i, j]) - 1 - f))
    np.testing.assert_allclose(grid, wanted, atol=1e-5)


def test_life_on_a_torus(device):
    @um.kernel
    def step(old: Array2[um.UByte], new: Array2[um.UByte]):
        row, column = um.dispatch_id().xy
        size, count = Int2(old.shape), 0
        for dy in range(-1, 2):
            for dx in range(-1, 2):
                if (dy, dx) != (0, 0):
                    count += old[(row + dy) % size.x, (column + dx) % size.y]
        new[row, column] = count == 3 or (count == 2 and old[row, column] == 1)

    old = (random(7, 5) < 0.4).astype(np.uint8)
    new = np.zeros_like(old)
    device.compile(step).dispatch(old.shape, old, new)
    count = sum(np.roll(old, shift, (0, 1)) for shift in itertools.product((-1, 0, 1), repeat=2)) - old
    assert (new == ((count == 3) | (count == 2) & (old == 1))).all()


def test_spheres_with_local_types(device):
    @um.struct
    class Random:
        state: UInt

        @um.callable
        def draw(self: Mut[Random]) -> Float:
            self.state = self.state * 1664525 + 1013904223
            return (self.state >> 8) / 2**24

    @um.struct
    class Sphere:
        centre: Float3
        radius: Float

        @um.callable
        def hit(self, origin: Float3) -> tuple[bool, Float]:
            d = (origin - self.centre).xy.length_squared()
            if d > self.radius**2:
                return False, 0
            return True, self.centre.z - math.sqrt(self.radius**2 - d)

    spheres = [((0.3, 0.3, 2), 0.4), ((0.7, 0.6, 3), 0.5)]
    scene = [Sphere(*sphere) for sphere in spheres]

    @um.kernel
    def depth(out: Buffer[Float]):
        rng, total = Random(um.dispatch_id().x), 0
        for _ in range(5):
            origin, nearest = Float3(rng.draw(), rng.draw(), 0), math.inf
            for sphere in scene:
                found, t = sphere.hit(origin)
                if found and t < nearest:
                    nearest = t
            if math.isinf(nearest):
                continue
            total += nearest
        out[um.dispatch_id().x] = total

    def wanted(state):
        draws = [((state := (state * 1664525 + 1013904223) % 2**32) >> 8) / 2**24 for _ in range(10)]
        for point in zip(draws[::2], draws[1::2], strict=True):
            insides = [(c[2], r * r - math.dist(point, c[:2]) ** 2) for c, r in spheres]
            yield min((z - math.sqrt(inside) for z, inside in insides if inside >= 0), default=0)

    out = np.zeros(16, np.float32)
    device.compile(depth).dispatch(len(out), out)
    np.testing.assert_allclose(out, [sum(wanted(seed)) for seed in range(len(out))], rtol=1e-4)


def test_a_solver_in_a_class(device):
    class Pressure:
        def __init__(self, divergence):
            self.size, self.divergence = len(divergence), device.array_from(divergence)
            self.old, self.new = (device.array(Float, divergence.shape) for _ in range(2))

        @um.callable
        def at(self, field, row, column):
            return field[max(0, min(self.size - 1, row)), Int(column).clamp(0, self.size - 1)]

        @um.kernel
        def relax(self):
            i, j = Int2(um.dispatch_id().xy)
            around = sum(self.at(self.old, i + di, j + dj) for di, dj in ((1, 0), (-1, 0), (0, 1), (0, -1)))
            self.new[i, j] = (around - self.divergence[i, j]) / 4

    solver, p = Pressure(random(6, 6)), np.zeros((6, 6))
    for _ in range(4):
        solver.relax.dispatch((6, 6))
        solver.old, solver.new = solver.new, solver.old
        p = np.pad(p, 1, "edge")
        p = (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - random(6, 6)) / 4
    np.testing.assert_allclose(solver.old.to_numpy(), p, rtol=1e-5)


@um.callable
def order(a: Mut[T], b: Mut[T]) -> None:
    if b < a:
        a, b = b, a


def test_sorts(device):
    @um.kernel
    def insertion(rows: Array2[Float]):
        row = um.dispatch_id().x
        values = [rows[row, k] for k in range(16)]
        for k in range(1, 16):
            key, j = values[k], k - 1
            while j >= 0 and values[j] > key:
                values[j + 1] = values[j]
                j -= 1
            values[j + 1] = key
        for k in range(16):
            rows[row, k] = values[k]

    @um.kernel(block_size=(16, 1, 1))
    def bitonic(rows: Array2[Float]):
        tile, t = um.shared(Float, 16), um.thread_id().x
        tile[t] = rows[um.block_id().x, t]
        size = 2
        while size <= 16:
            stride = size // 2
            while stride:
                um.barrier()
                if (other := t ^ stride) > t:
                    low, high = (t, other) if t & size == 0 else (other, t)
                    order(tile[low], tile[high])
                stride >>= 1
            size *= 2
        um.barrier()
        rows[um.block_id().x, t] = tile[t]

    for kernel, threads in ((insertion, 3), (bitonic, 48)):
        rows = random(3, 16)
        device.compile(kernel).dispatch(threads, rows)
        assert (rows == np.sort(random(3, 16))).all()


def test_sampling(device):
    @um.kernel
    def between(image: um.Image2d[Float], out: Array2[Float]):
        y, x = um.dispatch_id().xy
        out[y, x] = image.sample(um.Sampler(um.Filter.Linear, um.Address.Repeat), Float2(x + 1, y + 0.5) / image.size())

    out = np.zeros((4, 8), np.float32)
    device.compile(between).dispatch(out.shape, device.image_from(um.Format.R32Float, random(4, 8)), out)
    np.testing.assert_allclose(out, (random(4, 8) + np.roll(random(4, 8), -1, 1)) / 2, atol=1e-2)


def test_a_ray_query_that_skips_a_triangle(device):
    corners = [(x, y, z) for z in (1.0, 2.0, 3.0) for x, y in ((-1, -1), (3, -1), (-1, 3))]
    scene = device.acceleration_structure()
    scene.build([um.Instance(scene.add_mesh(device.buffer_from(corners, Float3), [(0, 1, 2), (3, 4, 5), (6, 7, 8)]))])

    @um.kernel
    def nearest(out: Buffer[Float]):
        i = um.dispatch_id().x
        query = scene.query(um.Ray((0, 0, 0), (0, 0, 1)))
        while query.proceed():
            if query.candidate().primitive >= i:
                query.commit()
        out[i] = hit.t if (hit := query.hit()).found else -1

    out = np.zeros(4, np.float32)
    device.compile(nearest).dispatch(len(out), out)
    assert out.tolist() == [1, 2, 3, -1]


def test_derivative_of_a_loop_in_a_closure(device):
    def series(terms):
        @um.callable
        def total(x):
            result, term = 0, 1
            for k in range(terms):
                result += term
                term *= x / (k + 1)
            return result

        return total

    @um.kernel
    def slopes(x: Buffer[um.Double], terms: UInt):
        i = um.dispatch_id().x
        x[i] = um.gradient(series(terms), x[i]) + um.jvp(series(20), x[i], 1)[1]

    x = np.linspace(-1, 1, 5)
    device.compile(slopes).dispatch(len(x), x, 20)
    np.testing.assert_allclose(x, 2 * np.exp(np.linspace(-1, 1, 5)), rtol=1e-13)


def test_tracing_in_several_threads(device):
    def count(limit):
        @um.kernel
        def body(out: Buffer[Float]):
            total = 0
            for k in range(limit):
                for _ in um.unroll(range(10)):
                    if k % 2:
                        total += 0.5
            out[0] = total

        out = np.zeros(1, np.float32)
        device.compile(body).dispatch(1, out)
        return out[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(2, 10, 2))) == [5, 10, 15, 20]
