"""Several small numbers in one word. The first component takes the lowest bits."""

# The table's results are untyped.
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

from typing import Any

from .builtins import call
from .names import Double, Float2, Float4, Int4, UInt, UInt2, UInt4


def pack_unorm4x8(parts: Any) -> UInt:
    """Each component from 0 to 1 in 8 bits."""
    return call("pack_unorm4x8", parts)


def unpack_unorm4x8(whole: Any) -> Float4:
    """Undoes `pack_unorm4x8`."""
    return call("unpack_unorm4x8", whole)


def pack_snorm4x8(parts: Any) -> UInt:
    """Each component from -1 to 1 in 8 bits."""
    return call("pack_snorm4x8", parts)


def unpack_snorm4x8(whole: Any) -> Float4:
    """Undoes `pack_snorm4x8`."""
    return call("unpack_snorm4x8", whole)


def pack_unorm2x16(parts: Any) -> UInt:
    """Each component from 0 to 1 in 16 bits."""
    return call("pack_unorm2x16", parts)


def unpack_unorm2x16(whole: Any) -> Float2:
    """Undoes `pack_unorm2x16`."""
    return call("unpack_unorm2x16", whole)


def pack_snorm2x16(parts: Any) -> UInt:
    """Each component from -1 to 1 in 16 bits."""
    return call("pack_snorm2x16", parts)


def unpack_snorm2x16(whole: Any) -> Float2:
    """Undoes `pack_snorm2x16`."""
    return call("unpack_snorm2x16", whole)


def pack_half2x16(parts: Any) -> UInt:
    """Each component as a `Half`."""
    return call("pack_half2x16", parts)


def unpack_half2x16(whole: Any) -> Float2:
    """Undoes `pack_half2x16`."""
    return call("unpack_half2x16", whole)


def pack_uint4x8(parts: Any) -> UInt:
    """The lowest 8 bits of each component."""
    return call("pack_uint4x8", parts)


def unpack_uint4x8(whole: Any) -> UInt4:
    """Undoes `pack_uint4x8`."""
    return call("unpack_uint4x8", whole)


def pack_int4x8(parts: Any) -> UInt:
    """The lowest 8 bits of each component."""
    return call("pack_int4x8", parts)


def unpack_int4x8(whole: Any) -> Int4:
    """Undoes `pack_int4x8`."""
    return call("unpack_int4x8", whole)


def pack_double2x32(parts: Any) -> Double:
    """The `Double` with these low and high words."""
    return call("pack_double2x32", parts)


def unpack_double2x32(whole: Any) -> UInt2:
    """Undoes `pack_double2x32`."""
    return call("unpack_double2x32", whole)
