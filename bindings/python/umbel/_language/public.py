"""The language's part of the package's names."""

from .annotations import Mut
from .calls import callable
from .derivatives import detach, gradient, hessian, jacobian, jvp, vjp, with_jvp, with_vjp
from .enums import enum
from .images import Address, Bindless, Filter, Image2d, Image3d, Sampler
from .loops import Query, unroll
from .matrix import Matrix
from .memory import Array1, Array2, Array3, Array4, Bytes, Slice, Soa, local, shared, table
from .numbers import Scalar, Vector, select
from .packing import (
    pack_double2x32,
    pack_half2x16,
    pack_int4x8,
    pack_snorm2x16,
    pack_snorm4x8,
    pack_uint4x8,
    pack_unorm2x16,
    pack_unorm4x8,
    unpack_double2x32,
    unpack_half2x16,
    unpack_int4x8,
    unpack_snorm2x16,
    unpack_snorm4x8,
    unpack_uint4x8,
    unpack_unorm2x16,
    unpack_unorm4x8,
)
from .parameters import resources
from .quaternion import Quaternion
from .rays import Aabb, Accel, Hit, Instance, Ray, RayQuery
from .registry import Registry
from .structs import Struct, struct
from .threads import (
    barrier,
    block_count,
    block_id,
    block_size,
    dispatch_id,
    dispatch_size,
    lane_id,
    thread_id,
    thread_index,
    warp_all,
    warp_all_equal,
    warp_and,
    warp_any,
    warp_ballot,
    warp_elect,
    warp_first,
    warp_id,
    warp_match,
    warp_max,
    warp_min,
    warp_or,
    warp_prefix,
    warp_prefix_product,
    warp_prefix_sum,
    warp_product,
    warp_shuffle,
    warp_shuffle_down,
    warp_shuffle_up,
    warp_shuffle_xor,
    warp_size,
    warp_sum,
    warp_xor,
)
from .types import FixedArray, Value, dtype_of

__all__ = [
    "Aabb", "Accel", "Address", "Array1", "Array2", "Array3", "Array4", "Bindless", "Bytes", "Filter", "FixedArray",
    "Hit", "Image2d", "Image3d", "Instance", "Matrix", "Mut", "Quaternion", "Query", "Ray", "RayQuery", "Registry",
    "Sampler", "Scalar", "Slice", "Soa", "Struct", "Value", "Vector", "barrier", "block_count", "block_id",
    "block_size", "callable", "detach", "dispatch_id", "dispatch_size", "dtype_of", "enum", "gradient", "hessian",
    "jacobian", "jvp", "lane_id", "local", "pack_double2x32", "pack_half2x16", "pack_int4x8", "pack_snorm2x16",
    "pack_snorm4x8", "pack_uint4x8", "pack_unorm2x16", "pack_unorm4x8", "resources", "select", "shared", "struct",
    "table", "thread_id", "thread_index", "unpack_double2x32", "unpack_half2x16", "unpack_int4x8", "unpack_snorm2x16",
    "unpack_snorm4x8", "unpack_uint4x8", "unpack_unorm2x16", "unpack_unorm4x8", "unroll", "vjp", "warp_all",
    "warp_all_equal", "warp_and", "warp_any", "warp_ballot", "warp_elect", "warp_first", "warp_id", "warp_match",
    "warp_max", "warp_min", "warp_or", "warp_prefix", "warp_prefix_product", "warp_prefix_sum", "warp_product",
    "warp_shuffle", "warp_shuffle_down", "warp_shuffle_up", "warp_shuffle_xor", "warp_size", "warp_sum", "warp_xor",
    "with_jvp", "with_vjp",
]  # fmt: skip
