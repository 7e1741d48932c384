"""A kernel that is compiled for one device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from .. import _native
from .._errors import InvalidError
from .._runtime import host
from .._runtime.arrays import Buffer
from .._runtime.derivatives import Tape
from .._runtime.device import Device
from .._runtime.resource import Resource
from .._runtime.streams import Stream
from .arguments import Given, Signature, gpu_of
from .host_arrays import Copies, HostArray


class Shader(_native.Launcher):
    """A kernel that is ready to run on one device, from `Device.compile` or `Device.load`.

    As in Rust, it keeps the values and resources that the kernel captured when it was compiled.
    """

    device: Device
    _raw: _native.Shader
    _signature: Signature
    _captures: Sequence[Any]

    @classmethod
    def _over(cls, device: Device, raw: _native.Shader, signature: Signature, captures: Sequence[Any]) -> Shader:
        made = cls(raw, signature.slots, signature.defaults, captures)
        made.device, made._raw, made._signature, made._captures = device, raw, signature, captures
        return made

    def sized_by(self, size: Buffer[Any]) -> Shader:
        """The same kernel for indirect dispatch: it takes its size from one `UInt`, `UInt2` or `UInt3` when it runs.

        The size that it is dispatched with is a limit, past which it faults, and gives the axes that `size` lacks.
        """
        host.expect(size, Buffer, "size")
        if len(size) != 1:
            raise InvalidError(f"the size of a dispatch is one element, so pass a slice of {size!r}")
        return self._over(self.device, self._raw.sized_by(size._raw), self._signature, [*self._captures, size._raw])

    def record(self, tape: Tape, size: int | Sequence[int], /, *arguments: Any, **named: Any) -> None:
        """As `dispatch`, on a tape. A value may be one of its variables. A kernel with no derivative is refused."""
        host.expect(tape, Tape, "tape")
        raw, bound = self._bind(arguments, named)
        tape._dispatch(raw, _native.extents(size), bound)

    def _bind(
        self, arguments: Sequence[Any], named: Mapping[str, Any] | None = None
    ) -> tuple[_native.Shader, list[Any]]:
        """The native shader and all its arguments, for whatever keeps them past the call."""
        given = self._signature.match(arguments, named or {})
        converted = self._signature.convert(given, self.device, self._raw.writes(), on_tape=True)
        for argument in converted:
            if isinstance(argument, HostArray):
                raise TypeError(
                    f"kernel `{self._raw.name()}`: a tape cannot keep `{argument.name}`, which is the host's memory; "
                    "use `device.buffer_from` or `device.array_from`"
                )
        return self._raw, [*converted, *self._captures]

    def _dispatch(self, /, *positional: Any, stream: Stream | None = None, **named: Any) -> None:
        size, given = split_call(self._signature, positional, stream, named)
        self._run(size, given, stream)

    def _run(self, size: Sequence[int], given: Sequence[Given], stream: Stream | None) -> None:
        converted = self._signature.convert(given, self.device, self._raw.writes(), on_tape=False)
        copies = Copies([argument for argument in converted if isinstance(argument, HostArray)])
        while True:
            ready = [one.in_use if isinstance(one, HostArray) else one for one in converted]
            misfit = self._launch(None if stream is None else stream._raw, size, ready)
            if misfit is None:
                break
            copies.make(converted[misfit])
        copies.write_back()
        # Another library knows nothing of Umbel's streams.
        if any(gpu_of(argument) and not isinstance(argument, Resource) for _, _, argument in given):
            (stream or self.device.default_stream()).wait()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{self!r} belongs to this process; pickle the kernel that it was compiled from")

    def __deepcopy__(self, memo: object = None) -> Shader:
        return self

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        return f"Shader({self._raw.name()} on {self.device.info().id})"


def split_call(
    signature: Signature, positional: Sequence[Any], stream: Stream | None, named: Mapping[str, Any]
) -> tuple[Sequence[int], list[Given]]:
    """Checks the form of a call of `dispatch`, and gives its size and its arguments."""
    if not positional or isinstance(positional[0], Resource):
        raise TypeError(f"the first argument of `{signature.kernel}.dispatch` is the number of threads")
    host.expect(stream, (Stream, type(None)), "stream")
    return _native.extents(positional[0]), signature.match(positional[1:], named)
