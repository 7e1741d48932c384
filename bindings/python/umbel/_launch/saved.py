"""Kernels and callables in files, which Rust and C read and write too."""

from __future__ import annotations

import dataclasses
import inspect
import typing
from collections.abc import Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any

from .. import _native
from .._language.annotations import without_mut
from .._language.calls import Callable
from .._language.entry import in_runs, trace_generated
from .._language.memory import declare
from .._language.parameters import parameter_of
from .._language.slots import lift, lower
from .._language.source import annotations_of
from .._language.structs import tuple_type
from .._language.types import Value, as_type, coerce, layout_of
from .._made import Made
from .._runtime import host
from .._runtime.device import Device
from .._runtime.format import Format
from .._runtime.image import FilePath
from .arguments import Signature
from .kernels import Kernel, as_kernel
from .shader import Shader

if TYPE_CHECKING:
    from typing_extensions import Self


@dataclasses.dataclass(frozen=True, init=False)
class Variant:
    """The arguments that a `SavedKernel` is compiled for.

    By default no resources overlap, and each array's last axis is adjacent in memory. Images need their formats.
    """

    _formats: tuple[tuple[str, str], ...] = ()
    _axes: tuple[tuple[str, int | None], ...] = ()
    _overlaps: tuple[tuple[str, str], ...] = ()

    def _changed(self, **fields: object) -> Variant:
        made = Variant()
        vars(made).update(vars(self), **fields)
        return made

    def with_format(self, image: str, format: Format) -> Variant:
        """Says how an image stores its pixels."""
        host.expect(format, Format, "format")
        return self._changed(_formats=(*self._formats, (image, format.name)))

    def with_adjacent_axis(self, array: str, axis: int | None) -> Variant:
        """Says which axis of an array is adjacent in memory, or that none is."""
        return self._changed(_axes=(*self._axes, (array, None if axis is None else host.count(axis, "axis"))))

    def with_overlap(self, first: str, second: str) -> Variant:
        """Says that two resources share memory."""
        return self._changed(_overlaps=(*self._overlaps, (first, second)))


def _expected(variant: Variant | None) -> Any:
    host.expect(variant, (Variant, type(None)), "variant")
    return dataclasses.astuple(variant or Variant())


class _Saved:
    _raw: Any
    _native_class: Any

    @classmethod
    def _over(cls, raw: Any) -> Self:
        made = object.__new__(cls)
        made._raw = raw
        return made

    @classmethod
    def open(cls, path: FilePath) -> Self:
        """Reads a file. Any file is safe to open: one that is damaged, not valid or past a limit is an error."""
        return cls._over(cls._native_class.open(path))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """As `open`, from the file's bytes."""
        return cls._over(cls._native_class.from_bytes(bytes(memoryview(data))))

    def save(self, path: FilePath) -> None:
        """Writes a file, whole or not at all."""
        self._raw.save(path)

    def to_bytes(self) -> bytes:
        """The bytes of the file."""
        return bytes(self._raw.to_bytes())

    def name(self) -> str:
        """The name of the function that it was traced from."""
        return str(self._raw.name())

    def signature(self) -> str:
        """Its types, as the IR writes them."""
        return str(self._raw.signature())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name()}: {self.signature()})"


class SavedKernel(_Saved):
    """A kernel that can be kept in a file: its IR and signature, and optionally code that is compiled for targets."""

    _raw: _native.SavedKernel
    _native_class = _native.SavedKernel

    def __init__(self, kernel: Kernel) -> None:
        """Traces a kernel. Resources that it captures are not saved, but become its last parameters."""
        self._raw = _native.SavedKernel(as_kernel(kernel)._trace())

    @classmethod
    def open_or_parse(cls, path: FilePath) -> SavedKernel:
        """As `open`, for a file that may also hold IR as text."""
        return cls._over(_native.SavedKernel.open_or_parse(path))

    def targets(self) -> list[str]:
        """The targets for which it has code that this build of Umbel can use."""
        return self._raw.targets()

    def precompile(self, target: str, variant: Variant | None = None) -> None:
        """Adds code for a target such as `cpu` or `cuda:sm_90`, which this machine need not have."""
        self._raw = self._raw.precompiled(target, _expected(variant))

    def stages(self, target: str, variant: Variant | None = None, *, only: str | None = None) -> dict[str, bytes]:
        """The kernel at each stage of its way to a target: `traced`, `lowered`, and then the back end's own."""
        return dict(self._raw.stages(target, _expected(variant), only))


def _load(device: Device, saved: SavedKernel, expected: Kernel | Sequence[Any], is_trusted: bool) -> Shader:
    host.expect(saved, SavedKernel, "saved")
    if isinstance(expected, Kernel):
        signature = expected._definition.signature
    elif isinstance(expected, tuple | list):
        # Its own names, but for those of a group's or a structure of arrays' parts.
        names = [*dict.fromkeys(name.partition(".")[0] for name in saved._raw.argument_names())]
        names += [f"_{index}" for index in range(len(names), len(expected))]
        signature = Signature(saved.name(), [parameter_of(*pair) for pair in zip(names, expected)], {})
    else:
        raise TypeError(
            "`signature` must be a kernel or a tuple of annotations, such as `(Buffer[Float], Float)`; "
            f"kernel `{saved.name()}` takes ({saved.signature()})"
        )
    declared = trace_generated("signature", lambda: [declare(parameter) for parameter in signature.parameters])
    return Shader._over(device, saved._raw.load(device._raw, declared, is_trusted), signature, [])


def load(device: Device, saved: SavedKernel, signature: Kernel | Sequence[Any]) -> Shader:
    """See `Device.load`."""
    return _load(device, saved, signature, is_trusted=False)


def load_trusted(device: Device, saved: SavedKernel, signature: Kernel | Sequence[Any]) -> Shader:
    """See `Device.load_trusted`."""
    return _load(device, saved, signature, is_trusted=True)


def _value_type(annotation: Any) -> type[Value]:
    """`None` and tuples are types too."""
    if annotation is None or annotation is type(None):
        return tuple_type(())
    if isinstance(annotation, tuple) or typing.get_origin(annotation) is tuple:
        return tuple_type(tuple(map(_value_type, typing.get_args(annotation) or annotation)))
    if without_mut(annotation)[1]:
        raise TypeError("a saved callable takes only values, so none can be `Mut`; return the new value")
    return as_type(annotation)


class SavedCallable(_Saved):
    """A callable that can be kept in a file. It takes and returns values, and uses no resources."""

    _raw: _native.SavedCallable
    _native_class = _native.SavedCallable

    def __init__(self, callable: Any, parameters: Sequence[Any] | None = None) -> None:
        """Traces a callable with arguments of the types in `parameters`, by default those of its annotations."""
        bound = getattr(callable, "__func__", None)
        if not isinstance(bound or callable, Callable):
            raise TypeError(f"`callable` must be a function with `@callable`, not a {type(callable).__name__}")
        function: FunctionType = callable.__wrapped__
        names = list(inspect.signature(function).parameters)[bound is not None :]
        if parameters is None:
            annotations = annotations_of(function, is_strict=True)
            if missing := [name for name in names if name not in annotations]:
                raise TypeError(f"`{missing[0]}` of `{function.__name__}` has no annotation, so give `parameters`")
            parameters = [annotations[name] for name in names]
        types = [_value_type(parameter) for parameter in parameters]

        def body(inputs: list[_native.Handle]) -> tuple[_native.Layout, Sequence[_native.Handle]]:
            result = callable(*lower(tuple_type(tuple(types))._of(inputs)))
            value = lift(() if result is None else result)
            return layout_of(type(value)), value._leaves

        name, place = function.__name__, (function.__code__.co_filename, function.__code__.co_firstlineno, 1)
        names += [f"_{index}" for index in range(len(names), len(types))]
        declared = [(name, layout_of(kind)) for name, kind in zip(names, types)]
        self._raw = in_runs(
            place, lambda run: _native.SavedCallable(name, place, declared, lambda inputs: run(lambda: body(inputs)))
        )

    def load(self, parameters: Sequence[Any], result: Any) -> LoadedCallable:
        """Makes it ready to be called in kernels, if it takes these types and returns that one, or tuple of them."""
        host.expect(parameters, (tuple, list), "parameters")
        takes, gives = [_value_type(parameter) for parameter in parameters], _value_type(result)
        self._raw.check([layout_of(parameter) for parameter in takes], layout_of(gives))
        return LoadedCallable._with(_saved=self, _parameters=takes, _result=gives)


class LoadedCallable(Made):
    """A saved callable whose signature has been checked, from `SavedCallable.load`."""

    _made_by = "`SavedCallable.load`"
    _saved: SavedCallable
    _parameters: Sequence[type[Value]]
    _result: type[Value]

    def __call__(self, *arguments: Any) -> Any:
        """Calls it from the kernel that is being traced."""
        name, leaves = self._saved.name(), list[_native.Handle]()
        if len(arguments) != len(self._parameters):
            raise TypeError(f"`{name}` takes {len(self._parameters)} arguments, but was given {len(arguments)}")
        for number, (argument, kind) in enumerate(zip(arguments, self._parameters), 1):
            try:
                leaves += coerce(argument, kind)._leaves
            except (TypeError, OverflowError) as error:
                raise type(error)(f"argument {number} of `{name}`: {error}") from None
        result = self._result._of(self._saved._raw.call(leaves))
        return None if self._result is tuple_type(()) else lower(result)

    def __repr__(self) -> str:
        return f"LoadedCallable({self._saved.name()}{self._saved.signature()})"
