"""Random numbers inside kernels."""

from __future__ import annotations

from typing import Any

from .._language.builtins import call
from .._language.names import Double, Float, Float4, UInt, UInt2, UInt4, ULong
from .._language.structs import tuple_type
from .._language.types import coerce
from .._native import tracer

SOBOL_DIMENSIONS = 16
"""The dimensions that `sobol` has."""

_State = tuple_type((UInt2, UInt, ULong))


def philox(counter: Any, key: Any) -> UInt4:
    """Philox4x32 with ten rounds: 128 random bits for each `UInt4` counter and `UInt2` key."""
    return coerce(call("philox", counter, key), UInt4)


def sobol(index: UInt | int, dimension: UInt | int) -> Float:
    """A coordinate of Sobol's sequence, in natural order."""
    return coerce(call("sobol", index, dimension), Float)


def scrambled_sobol(index: UInt | int, seed: UInt | int) -> Float4:
    """Four dimensions of that sequence, shuffled and Owen-scrambled. Take another seed for each further four."""
    return coerce(call("scrambled_sobol", index, seed), Float4)


class Rng:
    """Inside a kernel, one of a 64-bit seed's 2**32 streams of random numbers, with the same bits on every device.

    Each call takes one block of `philox`, so four numbers cost no more than one. Like any Python object it is passed by
    reference, so a callable that draws from it needs no `Mut`.
    """

    def __init__(self, seed: ULong | int, stream: UInt | int) -> None:
        state = tracer.variable(_State._layout, call("Rng.new", seed, stream, returns=_State)._leaves)
        assert state is not None
        self._state = state

    def _call(self, method: str, *arguments: object) -> Any:
        before = _State._of(self._state.load(_State._layout))
        result, after = call(f"Rng.{method}", before, *arguments, returns=(None, _State))
        self._state.store(_State._layout, after._leaves)
        return result

    def skip(self, calls: ULong | int) -> None:
        """Jumps over this many calls."""
        self._call("skip", calls)

    def bits(self) -> UInt4:
        """128 bits."""
        return coerce(self._call("bits"), UInt4)

    def below(self, end: UInt | int) -> UInt:
        """An integer from 0 up to but not including `end`, or 0 if that is 0."""
        return coerce(self._call("below", end), UInt)

    def uniform(self) -> Float:
        """A float from 0 up to but not including 1."""
        return coerce(self._call("uniform"), Float)

    def uniform4(self) -> Float4:
        """Four such floats."""
        return coerce(self._call("uniform4"), Float4)

    def uniform_double(self) -> Double:
        """A `Double` from 0 up to but not including 1, with 53 random bits."""
        return coerce(self._call("uniform_double"), Double)

    def normal(self) -> Float:
        """A float from the standard normal distribution."""
        return coerce(self._call("normal"), Float)

    def normal4(self) -> Float4:
        """Four such floats."""
        return coerce(self._call("normal4"), Float4)
