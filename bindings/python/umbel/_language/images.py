"""Images, samplers and bindless arrays inside a kernel."""

# The table's results are untyped.
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from .._native import Object, tracer
from .builtins import call
from .memory import Bytes, Counted, Resource, Slice
from .names import Bool, UInt
from .parameters import check_texel
from .places import as_coordinates, as_index
from .structs import Struct, struct
from .types import NAMED, as_type, coerce

if TYPE_CHECKING:
    from typing_extensions import Self

X = TypeVar("X")


class Filter(enum.Enum):
    """How the pixels near a position are combined."""

    Nearest = 0
    """The nearest pixel of the nearest mip level."""
    Linear = 1
    """The two nearest pixels on each axis, of the nearest mip level."""
    Trilinear = 2
    """As `Linear`, between the two nearest mip levels too."""


class Address(enum.Enum):
    """What lies outside the positions from 0 to 1."""

    Clamp = 0
    """The pixel at the edge."""
    Repeat = 1
    """The image again."""
    Mirror = 2
    """The image again, reflected at each edge."""
    Zero = 3
    """Zero in every channel."""


@struct
class Sampler(Struct):
    """`Sampler(filter, address)`. It is a plain value, so it can be a constant, an argument or an element."""

    bits: UInt

    def __new__(cls, filter: Filter, address: Address) -> Self:
        return cls.per_axis(filter, [address] * 3)

    @classmethod
    def per_axis(cls, filter: Filter, addresses: Sequence[Address]) -> Self:
        """With address modes for x, y and any z."""
        if len(addresses) not in (2, 3):
            raise ValueError(f"an image has 2 or 3 axes, not {len(addresses)}")
        x, y, z = (Address(addresses[axis]).value for axis in (0, 1, -1))
        return coerce((Filter(filter).value | x << 2 | y << 4 | z << 6,), cls)


def _unsigned(index: Any) -> UInt:
    return UInt._of(tracer.unsigned([as_index(index)]))


class Pixels(Resource, Generic[X]):
    """An image inside a kernel, whose pixels read as `X` whatever its format. Coordinates are x, y and z.

    Sampling positions go from 0 to 1 across the image. A coordinate or a mip level out of range is a fault.
    """

    _kind = "image"
    _rank: ClassVar[int]
    _image: Object

    @classmethod
    def _over(cls, memory: Object, element: Any, slot: UInt | None = None) -> Self:
        name = f"Image{cls._rank}d<{element._scalar._code}>"
        image = call(name, memory) if slot is None else call(f"Bindless.{name}", call("Bindless", memory), slot)
        return cls._with(_memory=memory, _element=element, _image=image)

    def _texel(self, method: str, *arguments: Any) -> X:
        if method.startswith("sample") and not self._element._scalar._is_float:
            raise TypeError(f"only an image of floats can be sampled, not one of `{self._element.__name__}`")
        return self._element._of(call(f"Image.{method}", self._image, *arguments)._leaves[: self._element._count])

    def _at(self, at: Any) -> Any:
        return NAMED[f"UInt{self._rank}"]._of(tracer.unsigned(as_coordinates(at, self._rank)))

    def _length(self) -> UInt:
        raise TypeError("an image has a `size()`, not a length")

    def read(self, at: Any) -> X:
        """One pixel of the first mip level. Channels that the format lacks read as 0, 0, 0, 1."""
        return self._texel("read", self._at(at))

    def read_level(self, at: Any, level: Any) -> X:
        """One pixel of any mip level."""
        return self._texel("read_level", self._at(at), _unsigned(level))

    def write(self, at: Any, texel: Any) -> None:
        """Sets one pixel of the first mip level. Channels that `X` lacks are written as 0, 0, 0, 1."""
        whole = NAMED[f"{self._element._scalar.__name__}4"](0, 0, 0, 1)
        leaves = coerce(texel, self._element)._leaves
        call("Image.write", self._image, self._at(at), whole._of([*leaves, *whole._leaves[len(leaves) :]]))

    def size(self) -> Any:
        """The width, the height and any depth of the first mip level."""
        return call("Image.size", self._image)

    def levels(self) -> UInt:
        """The number of mip levels."""
        return call("Image.levels", self._image)

    def sample(self, sampler: Sampler, at: Any) -> X:
        """Samples the first mip level."""
        return self._texel("sample", sampler, at)

    def sample_level(self, sampler: Sampler, at: Any, level: Any) -> X:
        """Samples at a mip level, which is clamped to those that the image has."""
        return self._texel("sample_level", sampler, at, level)

    def sample_grad(self, sampler: Sampler, at: Any, dx: Any, dy: Any) -> X:
        """Samples at the level whose pixels are as large as the longer of `dx` and `dy`."""
        return self._texel("sample_grad", sampler, at, dx, dy)


class Image2d(Pixels[X]):
    """An image with a width and a height."""

    _rank = 2


class Image3d(Pixels[X]):
    """An image with a depth too."""

    _rank = 3


class Bindless(Counted):
    """A bindless array inside a kernel. Using a slot that is out of range, is empty or holds another type is a fault."""

    _kind, _rank = "bindless", 1

    def is_set(self, slot: Any) -> Bool:
        """Whether a slot holds anything."""
        return call("Bindless.is_set", call("Bindless", self._memory), _unsigned(slot))

    def buffer(self, element: type[X], slot: Any) -> Slice[X]:
        """The buffer in a slot."""
        wanted = as_type(element)
        return Slice._over(tracer.window(self._memory, wanted._layout, as_index(slot)), wanted)

    def bytes(self, slot: Any) -> Bytes:
        """The byte buffer, or the buffer of `UInt`, in a slot."""
        return Bytes.from_words(self.buffer(UInt, slot))

    def image(self, texel: type[X], slot: Any) -> Image2d[X]:
        """The 2D image in a slot. It may have any format whose channels read as `texel`'s, and is only read."""
        check_texel(as_type(texel))
        return Image2d._over(self._memory, as_type(texel), _unsigned(slot))

    def image_3d(self, texel: type[X], slot: Any) -> Image3d[X]:
        """The 3D image in a slot."""
        check_texel(as_type(texel))
        return Image3d._over(self._memory, as_type(texel), _unsigned(slot))
