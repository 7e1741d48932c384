"""Recovers the colours and densities of a volume from pictures of it, by gradient descent through a ray marcher.

The picture has the true volume above and the recovered one below, from directions that the fit never saw.
"""

import argparse
import itertools
import math
from typing import Any

import numpy as np
import umbel as um
from numpy.typing import NDArray

SKY = um.Float3(0.8, 0.85, 0.9)
EXTINCTION = 20
"""How much light a density of 1 stops in a unit of length."""


@um.struct
class Camera(um.Struct):
    eye: um.Float3
    axes: um.Float3x3
    """The picture's right, up and forward directions."""


def look_from(angle: float, height: float) -> Camera:
    """A camera that faces the origin. `height` is from -1, straight below, to 1."""
    level = math.sqrt(1 - height**2)
    forward = -np.array([level * math.cos(angle), height, level * math.sin(angle)])
    right = np.cross(forward, [0, 1, 0]) / level
    return Camera(eye=-3.2 * forward, axes=[right, np.cross(right, forward), forward])


@um.callable
def clip_to_cube(origin: um.Float3, direction: um.Float3) -> tuple[um.Float, um.Float]:
    """Where a ray enters and leaves the cube from -1 to 1."""
    a, b = (-1 - origin) / direction, (1 - origin) / direction
    return a.min(b).max_element(), a.max(b).min_element()


@um.callable
def sample(volume: um.Array3[um.Float4], point: um.Float3) -> um.Float4:
    """The colour and the density at a point of the cube, from the eight voxels round it."""
    position = (point * 0.5 + 0.5) * (volume.shape - 1)
    base = um.UInt3(position.max(0)).min(volume.shape - 2)
    far = position - base
    total = um.Float4(0)
    for corner in itertools.product((0, 1), repeat=3):
        weight = math.prod(far[axis] if side else 1 - far[axis] for axis, side in enumerate(corner))
        total += weight * volume[base + corner]
    return total


@um.kernel
def render(volume: um.Array3[um.Float4], cameras: um.Buffer[Camera], pictures: um.Array3[um.Float3]) -> None:
    view, row, column = um.dispatch_id()
    _, height, width = pictures.shape
    camera = cameras[view]
    direction = (camera.axes @ um.Float3((column + 0.5) / width - 0.5, 0.5 - (row + 0.5) / height, 1.5)).normalize()
    t, end = clip_to_cube(camera.eye, direction)
    step = 2 / volume.shape.x
    colour, clear = um.Float3(0), um.Float(1)
    while t < end and clear > 1e-3:
        voxel = sample(volume, camera.eye + t * direction)
        stopped = 1 - (-EXTINCTION * voxel.w * step).exp()
        colour += clear * stopped * voxel.xyz
        clear *= 1 - stopped
        t += step
    pictures[view, row, column] = colour + clear * SKY


@um.kernel
def add_error(pictures: um.Array3[um.Float3], targets: um.Array3[um.Float3], loss: um.Buffer[um.Float]) -> None:
    at = um.dispatch_id()
    loss[0].fetch_add(pictures[at].distance_squared(targets[at]) / pictures.len())


@um.kernel
def add_haze(volume: um.Array3[um.Float4], loss: um.Buffer[um.Float]) -> None:
    """A price on density. Without it, fog in the colour of the sky would fit the pictures as well as clear air."""
    loss[0].fetch_add(0.02 * volume[um.dispatch_id()].w / volume.len())


@um.kernel
def saturate(volume: um.Array3[um.Float4]) -> None:
    at = um.dispatch_id()
    volume[at] = volume[at].saturate()


def ring_and_ball(size: int) -> NDArray[np.float32]:
    """The volume to recover: red, green, blue and density for each voxel."""
    x, y, z = np.meshgrid(*[np.linspace(-1, 1, size)] * 3, indexing="ij")
    ring = np.hypot(np.hypot(x, z) - 0.6, y + 0.3 * x) - 0.18
    ball = np.sqrt(x**2 + (y - 0.35) ** 2 + z**2) - 0.3
    density = np.clip(0.5 - np.minimum(ring, ball) * size / 3, 0, 1)
    rainbow = 0.45 + 0.45 * np.cos(np.arctan2(z, x)[..., None] + [0, 2.1, 4.2])
    colour = np.where((ring < ball)[..., None], rainbow, [0.9, 0.6, 0.05])
    return np.concatenate([colour, density[..., None]], axis=-1, dtype=np.float32)


def photograph(volume: um.Array[Any], cameras: um.Buffer[Camera], pixels: int) -> um.Array[um.Float3]:
    pictures = volume.device.array(um.Float3, (len(cameras), pixels, pixels))
    render.dispatch(pictures.shape, volume, cameras, pictures)
    return pictures


def fit(targets: um.Array[um.Float3], cameras: um.Buffer[Camera], size: int, steps: int) -> um.Array[um.Float4]:
    """The volume that looks like `targets`, starting from a thin grey fog."""
    device = targets.device
    volume = device.array(um.Float4, (size,) * 3)
    volume.fill((0.5, 0.5, 0.5, 0.01))
    pictures, loss = device.array(um.Float3, targets.shape), device.buffer(um.Float, 1)
    adam = um.Optimiser.adam(volume, 0.05)
    for step in range(steps):
        tape = um.Tape(device)
        tape.watch(volume)
        tape.fill(loss, 0)
        render.record(tape, pictures.shape, volume, cameras, pictures)
        add_error.record(tape, pictures.shape, pictures, targets, loss)
        add_haze.record(tape, volume.shape, volume, loss)
        adam.step(tape.backward(loss).of(volume))
        saturate.dispatch(volume.shape, volume)
        if step % 20 == 0:
            print(f"step {step}: loss {loss[0]:.5f}")
    return volume


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", nargs="?", default="inverse_volume.png")
    parser.add_argument("--size", type=int, default=24, help="the voxels along each axis, at least 12")
    options = parser.parse_args()
    if options.size < 12:
        parser.error("--size must be at least 12")

    device = um.Device.best()
    truth = device.array_from(ring_and_ball(options.size), um.Float4)
    views = options.size + 8
    # The golden angle spreads them evenly over the sphere.
    cameras = device.buffer_from([look_from(2.4 * i, (2 * i + 1) / views - 1) for i in range(views)])
    found = fit(photograph(truth, cameras, 2 * options.size), cameras, options.size, steps=100)

    unseen = device.buffer_from([look_from(1 + 2 * i, 0.45) for i in range(3)])
    pictures = np.array([photograph(volume, unseen, 192).to_numpy() for volume in (truth, found)])
    sheet = np.vstack([np.hstack(list(row)) for row in pictures])
    device.image_from(um.Format.Rgba8Unorm, np.round(255 * sheet ** (1 / 2.2)).astype(np.uint8)).save(options.out)

    decibels = -10 * math.log10(np.mean((pictures[0] - pictures[1]) ** 2))
    print(f"new views match to {decibels:.1f} dB")
    assert decibels > 30, "the fit has not converged"


if __name__ == "__main__":
    main()
