"""What a kernel indexes: buffers, arrays, shared memory, tables and its own memory."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NoReturn, TypeVar

import numpy as np

from .._made import Made
from .._native import Capture, Layout, Object, tracer
from .builtins import call
from .names import Bool, UInt
from .parameters import Parameter
from .places import Place, as_coordinates, as_index
from .slots import Slot, lower
from .types import NAMED, Value, as_type, coerce, describe, to_bytes

if TYPE_CHECKING:
    from typing_extensions import Self

T = TypeVar("T")


class Resource(Made):
    """A resource as a kernel sees it."""

    _made_by = "it to annotate a kernel's parameter, and have a `Device` make the argument"
    _memory: Object
    _element: Any
    _kind: ClassVar[str]
    _views: ClassVar[dict[tuple[str, int], type[Resource]]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if hasattr(cls, "_kind") and hasattr(cls, "_rank"):
            Resource._views[cls._kind, cls._rank] = cls

    @classmethod
    def _over(cls, memory: Object, element: Any) -> Self:
        return cls._with(_memory=memory, _element=element)

    def _length(self) -> UInt:
        """What Python's `len` gives."""
        raise TypeError(f"{describe(self)} has no length")

    def __len__(self) -> NoReturn:
        raise TypeError("this length is known only on the device, so outside a `@kernel` or `@callable` use `.len()`")

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> NoReturn:
        raise TypeError("device memory cannot be iterated; loop over `range(len(a))`")


class Counted(Resource):
    """A resource that has a length."""

    def len(self) -> UInt:
        """The number of elements."""
        return UInt._of([tracer.length(self._memory)])

    def is_empty(self) -> Bool:
        """Whether there are none."""
        return self.len() == 0

    def _length(self) -> UInt:
        return self.len()


def _native_kind(parameter: Parameter) -> tuple[str, Layout, int]:
    element: Any = parameter.type or UInt
    return parameter.kind, (element._scalar if parameter.kind == "image" else element)._layout, parameter.rank


def _view_class(parameter: Parameter) -> type[Resource]:
    return Resource._views[parameter.kind, parameter.rank if parameter.kind in ("array", "image") else 1]


def declare(parameter: Parameter, prefix: str = "") -> Any:
    """Adds a parameter to the kernel that is being traced, and gives what its body sees."""
    name = prefix + parameter.name
    if parameter.kind == "group":
        group = object.__new__(parameter.type)
        for member in parameter.members:
            part = declare(member, name + ".")
            object.__setattr__(group, member.name, part.load() if isinstance(part, Place) else part)
        return group
    if parameter.kind != "value":
        memory = tracer.declare(name, _native_kind(parameter), parameter.is_mut)
        return _view_class(parameter)._over(memory, parameter.type)
    place = Place(tracer.argument(name, parameter.type._layout), parameter.type)
    # A struct or an array stays in the argument block, so that a device index can reach into it.
    return place.load() if hasattr(parameter.type, "__neg__") else place


class Capturable:
    """A host resource that a kernel can use without declaring it."""

    def _captured(self) -> tuple[Parameter, Sequence[Capture]]:
        raise NotImplementedError

    def _has_in_kernel(self, name: str) -> bool:
        return not name.startswith("_") and hasattr(_view_class(self._captured()[0]), name)

    def capture(self) -> Any:
        """Inside a kernel, what a parameter would be. Indexing it there, or calling a kernel's method, does this too."""
        parameter, parts = self._captured()
        return _view_class(parameter)._over(tracer.capture(_native_kind(parameter), list(parts)), parameter.type)


class Elements(Counted, Generic[T]):
    """Memory that is indexed. An index out of range is a fault.

    An element of a number of 32 or 64 bits, or such a field, has Rust's atomics: `counts[i].fetch_add(1)`, `fetch_sub`,
    `fetch_min`, `fetch_max`, `fetch_and`, `fetch_or`, `fetch_xor`, `swap` and `compare_exchange`. A vector of
    them has the first four, on each component in turn.
    """

    _rank: ClassVar[int]

    def _place(self, index: Any) -> Place:
        return Place(tracer.element(self._memory, as_coordinates(index, self._rank)), self._element)

    def __getitem__(self, index: Any) -> T:
        return self._place(index).load()  # type: ignore[no-any-return]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._place(index).store(value)


class Slice(Elements[T]):
    """A buffer inside a kernel, or memory from `shared`, `local` or `table`. `Buffer[T]` annotates the same."""

    _kind, _rank = "buffer", 1
    _len: int | None = None

    def len(self) -> UInt:
        """The number of elements."""
        return super().len() if self._len is None else UInt(self._len)


class Soa(Elements[T]):
    """A structure of arrays inside a kernel, which is indexed like a buffer."""

    _kind, _rank = "soa", 1


class Grid(Elements[T]):
    """An array inside a kernel, indexed as in NumPy: `a[row, column]`. `a[v]` is `a[v.x, v.y]`."""

    _kind = "array"

    @property
    def shape(self) -> Any:
        """The extent of each axis, as a vector; for one axis, the extent."""
        extents = tracer.extents(self._memory, ("array", self._element._layout, self._rank))
        return NAMED[f"UInt{self._rank}".removesuffix("1")]._of(extents)

    def len(self) -> UInt:
        """The number of elements, on all axes together. `len(array)` is the first extent, as on the host."""
        count: UInt = self.shape if self._rank == 1 else self.shape.element_product()
        return count

    def _length(self) -> UInt:
        return UInt._of(self.shape._leaves[:1])


class Array1(Grid[T]):
    """An array of one axis, which unlike a buffer may have a stride."""

    _rank = 1


class Array2(Grid[T]):
    """An array of two axes: `a[row, column]`."""

    _rank = 2


class Array3(Grid[T]):
    """An array of three axes."""

    _rank = 3


class Array4(Grid[T]):
    """An array of four axes."""

    _rank = 4


class Bytes(Counted):
    """A byte buffer inside a kernel. It holds values of any type, at multiples of their alignment or of 4."""

    _kind, _rank = "bytes", 1

    @classmethod
    def from_words(cls, words: Slice[UInt]) -> Bytes:
        """The bytes of a buffer of `UInt`."""
        if not isinstance(words, Slice) or words._element is not UInt or words._len is not None:
            raise TypeError("`from_words` takes a buffer of `UInt`")
        return cls._over(words._memory, UInt)

    def len(self) -> UInt:
        """The number of bytes, a multiple of 4."""
        return call("Bytes.len", call("Bytes", self._memory))  # type: ignore[no-any-return]

    def is_empty(self) -> Bool:
        """Whether there are no bytes."""
        return self.words().is_empty()

    def words(self) -> Slice[UInt]:
        """The same memory as `UInt`s, for atomics."""
        return Slice._over(self._memory, UInt)

    def load(self, element: type[T], offset: Any) -> T:
        """The value that starts at `offset`."""
        wanted = as_type(element)
        return lower(wanted._of(tracer.load_bytes(self._memory, wanted._layout, as_index(offset))))  # type: ignore[no-any-return]

    def store(self, element: Any, offset: Any, value: Any) -> None:
        """Writes a value that starts at `offset`. Threads may write neighbouring values at once, however small."""
        stored = coerce(value, as_type(element))
        tracer.store_bytes(self._memory, stored._layout, as_index(offset), stored._leaves)


def _fixed(element: type[Value], length: int, make: Any) -> Slice[Any]:
    if length < 0:
        raise ValueError(f"there cannot be {length} elements")
    row: Slice[Any] = Slice._over(make(Layout.array(element._layout, min(length, 2**32 - 1))), element)
    row._len = length
    return row


def shared(element: type[T], length: int) -> Slice[T]:
    """`length` elements that the threads of a block share. They are zero when the block starts."""
    return _fixed(as_type(element), operator.index(length), tracer.shared)


def local(element: type[T], length: int) -> Slice[T]:
    """`length` elements of this thread's own, all zero. Unlike a list, it costs the same to trace whatever its length."""
    return _fixed(as_type(element), operator.index(length), tracer.local)


def table(values: Any, element: Any = None) -> Slice[Any]:
    """A copy of host values, which becomes part of the kernel and cannot be written."""
    if element is None and isinstance(values, np.ndarray):
        element = np.dtype((values.dtype, values.shape[1:]))
    elif element is None:
        slot = Slot()
        for value in values:
            slot.learn(value)
        element = slot.type or UInt
    wanted = as_type(element)
    is_ready = isinstance(values, np.ndarray) and np.dtype((values.dtype, values.shape[1:])) == wanted._dtype()
    data = values.tobytes() if is_ready else b"".join(to_bytes(wanted, value) for value in values)
    return _fixed(wanted, len(values), lambda layout: tracer.table(layout, data))
