"""Kernels, and the shaders that each keeps."""

from __future__ import annotations

import functools
import inspect
import os
import warnings
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any, NoReturn, SupportsIndex, overload

from .. import _native
from .._language.entry import Options, trace_kernel
from .._language.parameters import parameters_of
from .._language.source import capture_source
from .._runtime import host
from .._runtime.arrays import Buffer
from .._runtime.derivatives import Tape
from .._runtime.device import Device, default_device
from .._runtime.process import process
from .._runtime.streams import Stream
from . import pickling
from .arguments import Signature
from .devices import device_of_captures, device_of_resources, device_of_tensors
from .shader import Shader, split_call
from .watching import Unwatchable, watch

# How many sets of captured values a kernel remembers, and how many compiled forms.
_KEPT = 16


class _Definition:
    """What a kernel shares among all the instances that it is a method of."""

    def __init__(self, function: FunctionType, options: Options) -> None:
        self.function, self.options = function, options
        self.compiled: deque[tuple[Device, _native.Shader]] = deque(maxlen=_KEPT)
        self.recompilations = 0
        self.has_warned = False
        self.shared_entries: list[_native.Entry] = []
        """For instances that cannot be referred to weakly."""

    @property
    def is_method(self) -> bool:
        code = self.function.__code__
        return code.co_varnames[: code.co_argcount][:1] in (("self",), ("cls",))

    @functools.cached_property
    def signature(self) -> Signature:
        declared = inspect.signature(self.function).parameters.values()
        defaults = {one.name: one.default for one in declared if one.default is not one.empty}
        return Signature(self.function.__name__, parameters_of(self.function, self.is_method), defaults)

    def compile(self, device: Device, recording: _native.Recording) -> tuple[Shader, bool]:
        """The shader, and whether its code is new."""
        known = next((raw for on, raw in list(self.compiled) if on is device and raw.is_from(recording)), None)
        raw = known or _native.Shader(device._raw, recording)
        if known is None:
            self.compiled.append((device, raw))
        return Shader._over(device, raw, self.signature, _native.captures_of(recording)), known is None

    def warn_once(self, message: str) -> None:
        if not self.has_warned:
            self.has_warned, code = True, self.function.__code__
            text = f"kernel `{self.function.__name__}` {message}; pass that as an argument, or use `device.compile`"
            warnings.warn_explicit(text, RuntimeWarning, code.co_filename, code.co_firstlineno)


class Kernel(_native.Dispatcher):
    """A function that each thread of a dispatch runs, from `@kernel`.

    It is traced and compiled by its first dispatch on each device, and traced again when what it captures has changed.
    """

    _definition: _Definition

    def record(self, tape: Tape, size: int | Sequence[int], /, *arguments: Any, **named: Any) -> None:
        """As `dispatch`, on a tape. A value may be one of its variables. A kernel with no derivative is refused."""
        host.expect(tape, Tape, "tape")
        self._shader_for(tape.device).record(tape, size, *arguments, **named)

    def sized_by(self, size: Buffer[Any]) -> Shader:
        """The kernel as it is now, for indirect dispatch. See `Shader.sized_by`."""
        host.expect(size, Buffer, "size")
        return self._shader_for(size.device).sized_by(size)

    def _dispatch(self, /, *positional: Any, stream: Stream | None = None, **named: Any) -> None:
        size, given = split_call(self._definition.signature, positional, stream, named)
        arguments = [argument for _, _, argument in given]
        device = device_of_resources(arguments) if stream is None else stream.device
        self._shader_for(device, lambda: device_of_tensors(arguments))._run(size, given, stream)

    def _trace(self) -> _native.Recording:
        if self._instances is not None:
            raise TypeError(f"kernel `{self.__wrapped__.__name__}` is a method, so take it from an instance")
        return trace_kernel(self.__wrapped__, self._owner, self._definition.options)

    def _shader_for(self, device: Device | None, otherwise: Callable[[], Device] = default_device) -> Shader:
        """What tracing now would give. With no `device`, it is for that of the captured resources, or `otherwise`."""
        definition, changed = self._definition, None
        for entry in list(self._entries):
            shader: Shader = entry.shader
            broken = entry.guards.first_broken(self.__wrapped__, self._owner)
            if broken is not None:
                changed = changed or entry.guards.paths[broken]
            elif shader.device is (device or (shader.device if shader._captures else otherwise())):
                if entry.is_implied != _is_implied(shader):
                    self._keep(entry.guards, shader)
                return shader
        reads, recording = host.reads.count, self._trace()
        device = device or device_of_captures(_native.captures_of(recording)) or otherwise()
        shader, is_new = definition.compile(device, recording)
        definition.recompilations += is_new and changed is not None
        if definition.recompilations >= 2 * _KEPT:
            definition.warn_once(f"has been compiled {definition.recompilations} times, as `{changed}` changes")
        try:
            if host.reads.count != reads:
                raise Unwatchable("it reads a resource's contents on the host")
            forget = functools.partial(_forget_dead, self._entries)
            self._keep(watch(self.__wrapped__, self._owner, definition.signature.types(), forget), shader)
        except Unwatchable as reason:
            definition.warn_once(f"is traced again at each dispatch, as {reason}")
        return shader

    def _keep(self, guards: _native.Guards, shader: Shader) -> None:
        others = [entry for entry in self._entries if entry.guards is not guards]
        self._entries[:] = [_native.Entry(guards, shader, _is_implied(shader)), *others[: _KEPT - 1]]

    def _entries_of(self, instance: object) -> list[_native.Entry]:
        """Starts an instance's own entries. They are not kept in it, so that it copies and pickles as it did."""
        assert self._instances is not None
        try:
            weakref.finalize(instance, _forget_instance, self._instances, id(instance)).atexit = False
        except TypeError:
            return self._definition.shared_entries
        return self._instances.setdefault(id(instance), [])

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        name = self.__wrapped__.__name__
        raise TypeError(f"a kernel runs by `{name}.dispatch(size, ...)`; only a `@callable` can be called")

    @functools.cached_property
    def _portable(self) -> FunctionType:
        return pickling.portable(self)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if self._owner is not None:
            return getattr, (self._owner, self.__wrapped__.__name__)
        return pickling.reduce(self, protocol, _kernel_of, self._definition.options)

    def __repr__(self) -> str:
        return f"<kernel {self.__wrapped__.__qualname__}>"


def _is_implied(shader: Shader) -> bool:
    return bool(shader._captures) or shader.device is process.default


def _forget_dead(entries: list[_native.Entry], reference: object) -> None:
    """Lets go of the resources of the entries that needed an object which is gone."""
    entries[:] = [entry for entry in entries if not any(one is reference for one in entry.guards.references)]


def _forget_instance(instances: dict[int, list[_native.Entry]], key: int) -> None:
    instances.pop(key, []).clear()


def _kernel_of(function: FunctionType, options: Options) -> Kernel:
    definition = _Definition(function, options)
    made = Kernel(definition, function, None, [], {} if definition.is_method else None)
    for name in ("__module__", "__name__", "__qualname__", "__doc__"):
        setattr(made, name, getattr(function, name))
    return made


def _block_size(size: int | Sequence[int]) -> tuple[int, int, int]:
    extents = host.counts(size, "block_size", 32)
    if not 1 <= len(extents) <= 3 or 0 in extents:
        raise ValueError(f"`block_size` is one to three integers above 0, not {size!r}")
    x, y, z = extents + [1] * (3 - len(extents))
    return x, y, z


@overload
def kernel(function: Callable[..., None], /) -> Kernel: ...
@overload
def kernel(
    *, block_size: int | Sequence[int] | None = None, fast_math: bool = False, unchecked: bool = False
) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(
    function: Callable[..., None] | None = None,
    /,
    *,
    block_size: int | Sequence[int] | None = None,
    fast_math: bool = False,
    unchecked: bool = False,
) -> Kernel | Callable[[Callable[..., None]], Kernel]:
    """Makes a function or a method a kernel. Each parameter but `self` needs an annotation.

    `block_size` is the shape of a block. `fast_math` allows fusing, reassociation and shorter approximations.

    `unchecked` leaves out the bounds checks. It is **unsafe**: an index that is out of range may then crash the
    interpreter or corrupt its memory.
    """
    options = Options(None if block_size is None else _block_size(block_size), bool(fast_math), bool(unchecked))

    def decorate(function: Callable[..., None]) -> Kernel:
        if not isinstance(function, FunctionType):
            raise TypeError(f"`@kernel` goes directly on a function, not on a {type(function).__name__}")
        capture_source(function)
        return _kernel_of(function, options)

    return decorate if function is None else decorate(function)


def as_kernel(subject: object) -> Kernel:
    if not isinstance(subject, Kernel):
        raise TypeError(f"`kernel` must be a function with `@kernel`, not a {type(subject).__name__}")
    return subject


def compile(device: Device, kernel: Kernel) -> Shader:
    """See `Device.compile`."""
    recording = as_kernel(kernel)._trace()
    return kernel._definition.compile(device, recording)[0]


def compile_all(device: Device, kernels: Iterable[Kernel]) -> tuple[Shader, ...]:
    """See `Device.compile_all`."""
    from concurrent.futures import ThreadPoolExecutor

    traced = [(as_kernel(kernel)._definition, kernel._trace()) for kernel in kernels]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return tuple(pool.map(lambda pair: pair[0].compile(device, pair[1])[0], traced))
