"""Where a thread is, and how it works with the others of its block and warp."""

# The table's results are untyped.
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from .builtins import call, each_scalar
from .calls import callable
from .control import truth
from .names import Bool, UInt, UInt3, ULong
from .numbers import select
from .slots import lift, lower
from .types import coerce


class HostSize(NamedTuple):
    """The extents of a block."""

    x: int
    y: int
    z: int


def dispatch_id() -> UInt3:
    """The thread's position in the dispatch."""
    return call("dispatch_id")


def dispatch_size() -> UInt3:
    """The number of threads along each axis of the dispatch."""
    return call("dispatch_size")


def block_id() -> UInt3:
    """The position of the thread's block in the dispatch."""
    return call("block_id")


def thread_id() -> UInt3:
    """The thread's position in its block."""
    return call("thread_id")


def block_count() -> UInt3:
    """The number of blocks along each axis of the dispatch."""
    return call("block_count")


def block_size() -> HostSize:
    """The kernel's `block_size`, which is a host value."""
    return HostSize(*(leaf.constant() for leaf in call("block_size")._leaves))


def thread_index() -> UInt:
    """The thread's position in its block as one number, with x fastest."""
    return call("thread_index")


def warp_id() -> UInt:
    """The position of the thread's warp in its block."""
    return call("warp_id")


def lane_id() -> UInt:
    """The thread's position in its warp. A warp is consecutive threads of a block, with x fastest."""
    return call("lane_id")


def warp_size() -> UInt:
    """The number of lanes in a warp: a power of two, at most 64, that depends on the device."""
    return call("warp_size")


def barrier() -> None:
    """Waits for the threads of the block that have not returned. Each then sees what the others wrote before it."""
    call("barrier")


def warp_sum(value: Any) -> Any:
    """The sum over the lanes that are here."""
    return each_scalar("warp_sum", lift(value))


def warp_product(value: Any) -> Any:
    """The product over the lanes that are here."""
    return each_scalar("warp_product", lift(value))


def warp_min(value: Any) -> Any:
    """The least value of the lanes that are here."""
    return each_scalar("warp_min", lift(value))


def warp_max(value: Any) -> Any:
    """The greatest value of the lanes that are here."""
    return each_scalar("warp_max", lift(value))


def warp_and(value: Any) -> Any:
    """`&` over the lanes that are here: for a `Bool`, whether all are true."""
    return each_scalar("warp_and", lift(value))


def warp_or(value: Any) -> Any:
    """`|` over the lanes that are here: for a `Bool`, whether any is true."""
    return each_scalar("warp_or", lift(value))


def warp_xor(value: Any) -> Any:
    """`^` over the lanes that are here."""
    return each_scalar("warp_xor", lift(value))


def warp_prefix_sum(value: Any) -> Any:
    """The sum over the lower lanes that are here; 0 in the lowest."""
    return each_scalar("warp_prefix_sum", lift(value))


def warp_prefix_product(value: Any) -> Any:
    """The product over the lower lanes that are here; 1 in the lowest."""
    return each_scalar("warp_prefix_product", lift(value))


def warp_first(value: Any) -> Any:
    """The value of the lowest lane that is here."""
    return each_scalar("warp_first", lift(value))


def warp_shuffle(value: Any, lane: Any) -> Any:
    """The value of lane `lane % warp_size()`, or any value if that lane is not here."""
    return each_scalar("warp_shuffle", lift(value), lane)


def warp_shuffle_xor(value: Any, mask: Any) -> Any:
    """The value of the lane whose position differs from this one's by the bits of `mask`."""
    return each_scalar("warp_shuffle_xor", lift(value), mask)


def warp_shuffle_up(value: Any, distance: Any) -> Any:
    """The value of the lane `distance` below, or the thread's own if the warp ends before that."""
    return each_scalar("warp_shuffle_up", lift(value), distance)


def warp_shuffle_down(value: Any, distance: Any) -> Any:
    """The value of the lane `distance` above, or the thread's own if the warp ends before that."""
    return each_scalar("warp_shuffle_down", lift(value), distance)


def warp_ballot(condition: Any) -> ULong:
    """A bit for each lane that is here and whose `condition` is true."""
    return call("warp_ballot", truth(condition))


def warp_all(condition: Any) -> Bool:
    """Whether `condition` holds in every lane that is here."""
    return warp_and(truth(condition))


def warp_any(condition: Any) -> Bool:
    """Whether `condition` holds in some lane that is here."""
    return warp_or(truth(condition))


def warp_all_equal(value: Any) -> Bool:
    """Whether the lanes that are here have equal values."""
    return warp_all(lift(value) == warp_first(value))


def warp_elect() -> Bool:
    """Whether this is the lowest lane that is here."""
    return call("warp_elect")


@callable
def _fold_lanes(value: Any, state: Any, step: Callable[[Any, UInt, Any], Any]) -> Any:
    left = warp_ballot(True)
    while left != 0:
        lane = left.trailing_zeros()
        state = step(state, lane, warp_shuffle(value, lane))
        left &= left - 1
    return state


def warp_match(value: Any) -> ULong:
    """A bit for each lane that is here and whose value equals this one's. It takes a step for each lane of the warp."""
    return _fold_lanes(value, ULong.ZERO, lambda peers, lane, other: peers | ULong(lift(value) == other) << lane)


def warp_prefix(value: Any, start: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """`start`, combined in turn with the value of each lower lane that is here: a prefix of any kind, such as that
    of `min`. It takes a step for each lane of the warp."""
    own, start = lane_id(), lower(coerce(start, type(lift(value))))
    return _fold_lanes(value, start, lambda total, lane, other: select(lane < own, combine(total, other), total))
