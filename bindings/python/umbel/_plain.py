"""How the libraries' plain data crosses to Rust and back. `src/libraries/plain.rs` calls these."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import umbel

from ._language.types import dtype_of, from_bytes, to_bytes
from ._runtime import host

Vector = Any
"""A sequence of numbers, a NumPy array, or a constant such as `Float3(1, 2, 3)`. It comes back as a tuple."""

Matrix = Any
"""The same for a matrix, as a sequence of columns."""


def pack(name: str, value: object) -> bytes:
    return to_bytes(getattr(umbel, name), value)


def pack_all(name: str, values: ArrayLike) -> bytes:
    """A scene's arrays come from other libraries in any precision, so they are converted where no integer changes."""
    dtype = dtype_of(getattr(umbel, name))
    return host.as_dtype(dtype, host.from_numbers(dtype, values, "values"), "values").tobytes()


def unpack_all(name: str, data: bytearray) -> NDArray[Any]:
    return np.frombuffer(data, dtype_of(getattr(umbel, name)))


def unpack(name: str, data: bytearray) -> object:
    if name == "Sampler":
        return from_bytes(umbel.Sampler, bytes(data))
    return tuple(tuple(item) if isinstance(item, list) else item for item in unpack_all(name, data)[0].tolist())


def pack_pixels(values: ArrayLike) -> tuple[tuple[int, int], bool, bytes]:
    """The size, whether the channels are bytes, and four of them for each pixel."""
    pixels = np.asarray(values)
    is_bytes = pixels.dtype == np.uint8
    if not is_bytes and pixels.dtype.kind != "f":
        raise TypeError(f"a picture's pixels are uint8 or floats, not {pixels.dtype}")
    if pixels.ndim != 2 and (pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4)):
        raise TypeError(f"a picture's shape is (height, width), with 1, 3 or 4 channels after that, not {pixels.shape}")
    pixels = np.atleast_3d(pixels)
    height, width, channels = pixels.shape
    whole = np.full((height, width, 4), 255 if is_bytes else 1, np.uint8 if is_bytes else np.float32)
    whole[..., : max(channels, 3)] = pixels
    return (width, height), is_bytes, whole.tobytes()


def unpack_pixels(size: list[int], is_bytes: bool, data: bytearray) -> NDArray[Any]:
    return np.frombuffer(data, np.uint8 if is_bytes else np.float32).reshape(size[1], size[0], 4)


def adopt(target: Any, source: Any) -> None:
    """Gives one dataclass the fields of another."""
    for field in dataclasses.fields(source):
        setattr(target, field.name, getattr(source, field.name))


@dataclasses.dataclass(frozen=True, repr=False)
class Case:
    """One case of an enum whose cases hold values."""

    name: str
    values: tuple[Any, ...] = ()

    def __repr__(self) -> str:
        values = f"({', '.join(map(repr, self.values))})" if self.values else ""
        return f"{type(self).__name__}.{self.name}{values}"
