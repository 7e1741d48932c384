"""Pixels on a device, and image files."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._errors import FileError, InvalidError
from .._language.parameters import Parameter
from .._language.types import as_type
from . import host
from .arrays import Buffer
from .format import Format
from .resource import NativeResource, Readable, native_resource
from .streams import Stream

if TYPE_CHECKING:
    from .device import Device

X = TypeVar("X")
FilePath = str | os.PathLike[str]


def as_pixels(format: Format, pixels: Any, rank: int | None) -> NDArray[Any]:
    """Stored pixels. One channel may have a last axis of its own, if `rank` tells that from the others."""
    stored, is_float = format.dtype.base, format._texel().base == np.float32
    if isinstance(pixels, np.ndarray) and pixels.dtype.kind == "f" and stored.kind != "f" and is_float:
        raise TypeError(
            f"`pixels` must have the dtype {stored} that `{format.name}` stores, but has {pixels.dtype}; scale them "
            f"to {np.iinfo(stored).max}, or use a format of floats such as `Rgba32Float`"
        )
    if isinstance(pixels, np.ndarray) and format.channels() == 4 and pixels.ndim > 2 and pixels.shape[-1] == 3:
        opaque = np.iinfo(stored).max if is_float and stored.kind != "f" else 1
        host.check_dtype(pixels, stored, "pixels")
        pixels = np.concatenate([pixels, np.full_like(pixels[..., :1], opaque)], axis=-1)
    array = host.as_dtype(format.dtype, pixels, "pixels")
    return array[..., 0] if format.channels() == 1 and array.ndim - 1 == rank and array.shape[-1] == 1 else array


class Image(Readable, Generic[X]):
    """Pixels that are stored in a `Format`: the argument for a kernel's `Image2d` or `Image3d`.

    On the host it is an array of its stored numbers, by any depth, then row, column, and channel if it has several.
    Transfers are of its first mip level. A notebook shows it.
    """

    _made_by = "`device.image`, `device.image_from` or `device.load_image`"
    _kind = "image"
    _raw: _native.Image
    element: host.Element

    @classmethod
    def _over(cls, device: Device, raw: _native.Image) -> Image[Any]:
        return cls._with(device=device, _raw=raw, element=as_type(Format[raw.format()]._texel()))

    def format(self) -> Format:
        """How it stores its pixels."""
        return Format[self._raw.format()]

    def size(self) -> tuple[int, ...]:
        """The width, the height and any depth. As the size of a dispatch it gives one thread to each pixel."""
        return tuple(self._raw.size())

    @property
    def shape(self) -> tuple[int, ...]:
        """The axes of its pixels on the host: `size()` backwards."""
        return self.size()[::-1]

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's type for a stored pixel."""
        return self.format().dtype

    def levels(self) -> int:
        """The number of mip levels."""
        return self._raw.levels()

    def level(self, level: int) -> Image[X]:
        """A view of one mip level, as an image that has only that."""
        return self._over(self.device, self._raw.level(host.count(level, "level", 32)))

    def with_mips(self) -> Image[X]:
        """A copy with every mip level down to one pixel, generated from its first."""
        copy = self._over(self.device, _native.Image(self.device._raw, self._raw.format(), self.size(), None))
        copy.copy_from(self)
        copy.generate_mips()
        return copy

    def generate_mips(self, *, stream: Stream | None = None) -> None:
        """Sets each mip level after the first to the average of the one before, weighted by area."""
        self._raw.generate_mips(self._on(stream))

    def write(self, pixels: Any, *, stream: Stream | None = None) -> None:
        """Sets its stored pixels from an array like the one that `to_numpy` gives."""
        array = as_pixels(self.format(), pixels, len(self.shape))
        host.check_shape(array, self.shape + self.dtype.shape, "pixels")
        _native.write(self._raw, self._on(stream), host.bytes_of(array))

    def fill(self, pixel: Any, *, stream: Stream | None = None) -> None:
        """Sets every stored pixel to `pixel`: `(255, 0, 0, 255)` is red in `Rgba8Unorm`."""
        array = host.as_elements(as_type(self.dtype), pixel, "pixel")
        host.check_shape(array, self.dtype.shape, "pixel")
        _native.fill(self._raw, self._on(stream), array.tobytes())

    def copy_from(self, source: Image[X], *, stream: Stream | None = None) -> None:
        """Sets its pixels to those of an image of the same size and format."""
        host.expect(source, Image, "source")
        _native.copy(self._raw, self._on(stream), source._raw)

    def copy_region(
        self,
        at: Sequence[int],
        source: Image[X],
        origin: Sequence[int],
        size: Sequence[int],
        *,
        stream: Stream | None = None,
    ) -> None:
        """Copies the `size` pixels at `origin` in `source` to `at`. The two may overlap, and differ in format."""
        host.expect(source, Image, "source")
        at, origin, size = host.counts(at, "at", 32), host.counts(origin, "origin", 32), host.counts(size, "size", 32)
        self._raw.copy_region(self._on(stream), at, source._raw, origin, size)

    def copy_from_buffer(self, source: Buffer[Any], *, stream: Stream | None = None) -> None:
        """Sets its stored pixels from a buffer of as many bytes."""
        host.expect(source, Buffer, "source")
        _native.copy(self._raw, self._on(stream), source._raw)

    def copy_to_buffer(self, target: Buffer[Any], *, stream: Stream | None = None) -> None:
        """Copies its stored pixels to a buffer of as many bytes."""
        host.expect(target, Buffer, "target")
        _native.copy(target._raw, self._on(stream), self._raw)

    def native_handle(self) -> NativeResource | None:
        """Where it lies in the platform's own terms, if the device tells."""
        return native_resource(self._raw)

    def _is_picture(self) -> bool:
        return len(self.shape) == 2 and self.format()._texel().base == np.float32

    def save(self, path: FilePath) -> None:
        """Waits for it, and saves its first level as PNG, JPEG, HDR or EXR by the extension: whole, or not at all."""
        if not self._is_picture():
            raise InvalidError(f"an image file has two axes and holds values from 0 to 1, so {self!r} cannot be saved")
        self._raw.save(path)

    def _repr_png_(self) -> bytes | None:
        import tempfile

        if not self._is_picture() or 0 in self.shape:
            return None
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := Path(folder, "image.png"))
            return path.read_bytes()

    def _host_form(self) -> tuple[np.dtype[Any], tuple[int, ...]]:
        return self.dtype, self.shape

    def _parameter(self) -> Parameter:
        return Parameter("captured", self._kind, self.element, len(self.shape))

    def __repr__(self) -> str:
        return f"Image({' x '.join(map(str, self.size()))} of {self._raw.format()} on {self.device.info().id})"


class ImageFile:
    """A PNG, JPEG, HDR or EXR file whose pixels are wanted on the host. EXIF data does not turn them."""

    def __init__(self, data: bytes) -> None:
        """Takes the bytes of a file."""
        self._data = data
        self._width, self._height, self._has_floats = _native.image_header(data)

    @classmethod
    def open(cls, file: FilePath | BinaryIO) -> ImageFile:
        """Takes a path or an open file, and tells its kind by its first bytes."""
        if not isinstance(file, (str, os.PathLike)):
            return cls(file.read())
        try:
            return cls(Path(file).read_bytes())
        except (OSError, InvalidError) as error:
            raise FileError(f"{os.fspath(file)}: cannot load the image: {error}") from None

    def size(self) -> tuple[int, int]:
        """The width and the height."""
        return self._width, self._height

    def has_floats(self) -> bool:
        """Whether it holds linear floats, as HDR and EXR do."""
        return self._has_floats

    def into_bytes(self) -> NDArray[np.uint8]:
        """The file's own numbers from 0 to 255, by row, column, and red, green, blue and alpha."""
        return _native.image_pixels(self._data, False).reshape(self._height, self._width, 4)

    def into_floats(self) -> NDArray[np.float32]:
        """The same as floats, with integers from 0 to 1."""
        return _native.image_pixels(self._data, True).reshape(self._height, self._width, 4)
