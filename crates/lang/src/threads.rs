//! Where a thread is, and how it works with the others of its block and warp.

use umbel_ir::{self as ir, Id, InstKind, Op, WarpOp};

use crate::{
    Bits, Componentwise, DeviceValue, IntoDevice, Lift, Number, Scalar, Vector3, callable,
    record::DEFAULT_BLOCK_SIZE,
    select,
    syntax::{Pair, probes::DeviceLeft},
    tracer::with,
    values::{build, leaves, load},
};

#[track_caller]
fn id(id: Id) -> Scalar<u32> {
    Scalar::new(with(|tracer| tracer.single(InstKind::Id(id), ir::Scalar::U32)))
}

#[track_caller]
fn ids(axis: fn(u8) -> Id) -> Vector3<u32> {
    Vector3 { x: id(axis(0)), y: id(axis(1)), z: id(axis(2)) }
}

/// The thread's position in the dispatch.
#[track_caller]
pub fn dispatch_id() -> Vector3<u32> {
    ids(Id::Dispatch)
}

/// The number of threads along each axis of the dispatch.
#[track_caller]
pub fn dispatch_size() -> Vector3<u32> {
    ids(Id::Size)
}

/// The position of the thread's block in the dispatch.
#[track_caller]
pub fn block_id() -> Vector3<u32> {
    ids(Id::Block)
}

/// The thread's position in its block.
#[track_caller]
pub fn thread_id() -> Vector3<u32> {
    ids(Id::Thread)
}

/// The kernel's `block_size`, which is a host value.
#[track_caller]
pub fn block_size() -> glam::UVec3 {
    with(|tracer| Ok(*tracer.kernel.options.block_size.get_or_insert(DEFAULT_BLOCK_SIZE))).into()
}

/// The number of blocks along each axis of the dispatch.
#[track_caller]
pub fn block_count() -> Vector3<u32> {
    dispatch_size().div_ceil(block_size())
}

/// The thread's position in its block as one number, with x fastest.
#[track_caller]
pub fn thread_index() -> Scalar<u32> {
    let (at, size) = (thread_id(), block_size());
    at.x + (at.y + at.z * size.y) * size.x
}

/// The position of the thread's warp in its block.
#[track_caller]
pub fn warp_id() -> Scalar<u32> {
    thread_index() / warp_size()
}

/// The thread's position in its warp. A warp is consecutive threads of a block, with x fastest.
#[track_caller]
pub fn lane_id() -> Scalar<u32> {
    id(Id::Lane)
}

/// The number of lanes in a warp: a power of two, at most 64, that depends on the device.
#[track_caller]
pub fn warp_size() -> Scalar<u32> {
    id(Id::WarpSize)
}

/// Waits for the threads of the block that have not returned. Each then sees what the others wrote before it.
#[track_caller]
pub fn barrier() {
    with(|tracer| tracer.inst(InstKind::Barrier, &[]));
}

#[track_caller]
fn exchange<D: DeviceValue>(op: WarpOp, value: D) -> D {
    let leaves = leaves(&value);
    build(&with(|tracer| {
        let values = tracer.values(&leaves)?.into_iter();
        values.map(|value| tracer.single(InstKind::Warp(op, value), value.ty())).collect::<Result<Vec<_>, _>>()
    }))
}

macro_rules! combinations {
    ($($name:ident $class:ident $kind:ident $op:ident $doc:literal;)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $name<D: Componentwise<Element: $class>>(value: impl Lift<Expr = D>) -> D {
            exchange(WarpOp::$kind(Op::$op), value.lift())
        }
    )*};
}

combinations! {
    warp_sum Number Reduce Add "The sum over the lanes that are here.";
    warp_product Number Reduce Mul "The product over the lanes that are here.";
    warp_min Number Reduce Min "The least value of the lanes that are here.";
    warp_max Number Reduce Max "The greatest value of the lanes that are here.";
    warp_and Bits Reduce And "`&` over the lanes that are here: for a `Bool`, whether all are true.";
    warp_or Bits Reduce Or "`|` over the lanes that are here: for a `Bool`, whether any is true.";
    warp_xor Bits Reduce Xor "`^` over the lanes that are here.";
    warp_prefix_sum Number Prefix Add "The sum over the lower lanes that are here; 0 in the lowest.";
    warp_prefix_product Number Prefix Mul "The product over the lower lanes that are here; 1 in the lowest.";
}

/// A bit for each lane that is here and whose `condition` is true.
#[track_caller]
pub fn warp_ballot(condition: impl IntoDevice<Scalar<bool>>) -> Scalar<u64> {
    let condition = condition.into_device();
    Scalar::new(with(|tracer| {
        let ballot = InstKind::Warp(WarpOp::Ballot, tracer.value(condition.0)?);
        tracer.single(ballot, ir::Scalar::U64)
    }))
}

/// The value of the lowest lane that is here.
#[track_caller]
pub fn warp_first<D: DeviceValue>(value: impl Lift<Expr = D>) -> D {
    exchange(WarpOp::First, value.lift())
}

/// The value of lane `lane % warp_size()`, or any value if that lane is not here.
#[track_caller]
pub fn warp_shuffle<D: DeviceValue>(value: impl Lift<Expr = D>, lane: impl IntoDevice<Scalar<u32>>) -> D {
    let lane = lane.into_device();
    exchange(WarpOp::Shuffle(with(|tracer| tracer.value(lane.0))), value.lift())
}

/// The value of the lane whose position differs from this one's by the bits of `mask`.
#[track_caller]
pub fn warp_shuffle_xor<D: DeviceValue>(value: impl Lift<Expr = D>, mask: impl IntoDevice<Scalar<u32>>) -> D {
    warp_shuffle(value, lane_id() ^ mask.into_device())
}

/// The value of the lane `distance` below, or the thread's own if the warp ends before that.
#[track_caller]
pub fn warp_shuffle_up<D: DeviceValue>(value: impl Lift<Expr = D>, distance: impl IntoDevice<Scalar<u32>>) -> D {
    let (lane, distance) = (lane_id(), distance.into_device());
    warp_shuffle(value, select(distance.cmple(lane), lane - distance, lane))
}

/// The value of the lane `distance` above, or the thread's own if the warp ends before that.
#[track_caller]
pub fn warp_shuffle_down<D: DeviceValue>(value: impl Lift<Expr = D>, distance: impl IntoDevice<Scalar<u32>>) -> D {
    let (lane, distance) = (lane_id(), distance.into_device());
    warp_shuffle(value, select(distance.cmplt(warp_size() - lane), lane + distance, lane))
}

/// Whether `condition` holds in every lane that is here.
#[track_caller]
pub fn warp_all(condition: impl IntoDevice<Scalar<bool>>) -> Scalar<bool> {
    warp_and(condition.into_device())
}

/// Whether `condition` holds in some lane that is here.
#[track_caller]
pub fn warp_any(condition: impl IntoDevice<Scalar<bool>>) -> Scalar<bool> {
    warp_or(condition.into_device())
}

/// Whether the lanes that are here have equal values.
#[track_caller]
pub fn warp_all_equal<D: DeviceValue>(value: impl Lift<Expr = D>) -> Scalar<bool> {
    let value = load(&value.lift(), None);
    warp_all(equal(value, warp_first(value)))
}

/// Whether this is the lowest lane that is here.
#[track_caller]
pub fn warp_elect() -> Scalar<bool> {
    lane_id().cmpeq(warp_first(lane_id()))
}

/// A bit for each lane that is here and whose value equals this one's. It takes a step for each lane of the warp.
#[track_caller]
pub fn warp_match<D: DeviceValue>(value: impl Lift<Expr = D>) -> Scalar<u64> {
    let value = load(&value.lift(), None);
    fold_lanes(value, Scalar::<u64>::ZERO, |peers, lane, other| peers | equal(value, other).cast::<u64>() << lane)
}

/// `start`, combined in turn with the value of each lower lane that is here: a prefix of any kind, such as that of
/// `min`. It takes a step for each lane of the warp.
#[track_caller]
pub fn warp_prefix<D: DeviceValue, R: IntoDevice<D>>(
    value: impl Lift<Expr = D>,
    start: impl IntoDevice<D>,
    combine: impl Fn(D, D) -> R,
) -> D {
    let (value, own) = (load(&value.lift(), None), lane_id());
    fold_lanes(value, start.into_device(), |total, lane, other| {
        select(lane.cmplt(own), combine(total, other).into_device(), total)
    })
}

#[track_caller]
fn equal<D: DeviceValue>(a: D, b: D) -> Scalar<bool> {
    (&&&Pair(&a, &b)).__eq()
}

/// Gives `step` the position and the value of each lane that is here, from the lowest.
#[callable]
fn fold_lanes<D: DeviceValue, S: DeviceValue>(value: D, start: S, step: impl Fn(S, Scalar<u32>, D) -> S) -> S {
    let (mut state, mut left) = (start, warp_ballot(true));
    while left != 0 {
        let lane = left.trailing_zeros();
        state = step(state, lane, warp_shuffle(value, lane));
        left &= left - 1;
    }
    state
}
