"""Fields that a kernel samples: arrays, and noise."""

# The table's results are untyped.
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from .. import Array, Float, Float3, UInt3
from .._language.builtins import call
from .._language.memory import Array3

T = TypeVar("T")


def trilinear_corners(shape: Any, position: Any) -> Sequence[tuple[UInt3, Any]]:
    """In a kernel, the eight elements that `trilinear` takes from an array of this shape, each with its weight."""
    return call("trilinear_corners", shape, position)


def trilinear(array: Array3[T] | Array[Any], position: Any) -> T:
    """In a kernel, the value between an array's elements, where `array[i, j, k]` lies at `(i, j, k)`."""
    view: Any = array.capture() if isinstance(array, Array) else array
    if not isinstance(view, Array3):
        raise TypeError(f"`trilinear` takes an array of three axes, not a {type(view).__name__}")
    first, *rest = (view[index] * weight for index, weight in trilinear_corners(view.shape, position))
    return sum(rest, first)


def gradient_noise(position: Any, seed: Any = 0) -> Float:
    """In a kernel, Perlin's noise at a `Float3`: a smooth value between -1 and 1 that varies over about one unit."""
    return call("gradient_noise", position, seed)


def curl_noise(position: Any, seed: Any = 0) -> Float3:
    """In a kernel, a swirling velocity with no divergence."""
    return call("curl_noise", position, seed)
