//! The methods' work on vectors. Each kernel does all that it can between two sums, so as to read memory once.

use umbel_algorithms::Precision;
use umbel_lang::prelude::*;
use umbel_runtime::Result;

use super::{
    preconditioner::Groups,
    state::{RUNNING, Share, State},
};
use crate::kernels::{Kernels, Pass};

/// Has `add` add to the thread's sums for each index of its share of `len`, and publishes those.
#[callable]
fn sum_over<T: Precision>(len: UInt, partials: &mut [[T; 2]], mut add: impl FnMut(UInt, Vector2<T>) -> Vector2<T>) {
    let share = Share::of(len);
    let mut sums = Vector2::<T>::ZERO;
    for round in 0..share.rounds {
        let i = share.element(round);
        if i < len {
            sums = add(i, sums);
        }
    }
    share.publish(partials, sums);
}

/// Sums the magnitudes and the squares of a scaled vector.
#[kernel]
pub fn measure<T: Precision>(states: &[State<T>], partials: &mut [[T; 2]], b: &[T]) {
    sum_over(b.len(), partials, |i: UInt, sums: Vector2<T>| {
        let scaled = b[i] * states[0].scale;
        sums + Vector2::<T>::new(scaled.abs(), scaled * scaled)
    });
}

/// Sums `y` with `other` and with itself.
#[kernel]
pub fn dots<T: Precision>(partials: &mut [[T; 2]], y: &[T], other: &[T]) {
    sum_over(y.len(), partials, |i: UInt, sums: Vector2<T>| sums + Vector2::<T>::new(other[i], y[i]) * y[i]);
}

/// Sets the residual `r` from the product `q`, and the first direction `p`.
pub fn start<T: Precision>(kernels: &Kernels, groups: Groups, is_cg: bool) -> Result<Pass> {
    let kernel = kernel_fn!(|states: &[State<T>],
                             partials: &mut [[T; 2]],
                             inverses: &[T],
                             b: &[T],
                             q: &[T],
                             r: &mut [T],
                             p: &mut [T]| {
        let count = r.len() / groups.size;
        sum_over(count, partials, |group: UInt, mut sums: Vector2<T>| {
            for i in groups.members(group) {
                r[i] = (b[i] - q[i]) * states[0].scale;
            }
            for (i, z) in groups.members(group).into_iter().zip(groups.precondition(inverses, r, group)) {
                p[i] = z;
                sums += Vector2::<T>::new(select(is_cg, z, r[i]), r[i]) * r[i];
            }
            sums
        });
    });
    kernels.get("start", &[groups.key()[0], groups.key()[1], is_cg.into()], kernel)
}

/// In conjugate gradients, takes the mapped direction `q` from the residual.
pub fn cg_residual<T: Precision>(kernels: &Kernels, groups: Groups) -> Result<Pass> {
    let kernel = kernel_fn!(|states: &[State<T>], partials: &mut [[T; 2]], inverses: &[T], q: &[T], r: &mut [T]| {
        let (state, count) = (states[0], r.len() / groups.size);
        if state.is_active == 0 {
            return;
        }
        sum_over(count, partials, |group: UInt, mut sums: Vector2<T>| {
            for i in groups.members(group) {
                r[i] -= state.alpha * q[i];
            }
            for (i, z) in groups.members(group).into_iter().zip(groups.precondition(inverses, r, group)) {
                sums += Vector2::<T>::new(z, r[i]) * r[i];
            }
            sums
        });
    });
    kernels.get("cg_residual", &groups.key(), kernel)
}

/// Moves `x` along the direction, and then turns that.
pub fn cg_direction<T: Precision>(kernels: &Kernels, groups: Groups) -> Result<Pass> {
    let kernel = kernel_fn!(|states: &[State<T>], inverses: &[T], r: &[T], p: &mut [T], x: &mut [T]| {
        let (state, group) = (states[0], dispatch_id().x);
        if state.is_active == 1 {
            for (i, z) in groups.members(group).into_iter().zip(groups.precondition(inverses, r, group)) {
                x[i] += state.alpha * p[i] * state.scale.recip();
                p[i] = z + state.beta * p[i];
            }
        }
    });
    kernels.get("cg_direction", &groups.key(), kernel)
}

/// In BiCGSTAB, takes the half step from the residual, and preconditions what is left as `z`.
pub fn half_step<T: Precision>(kernels: &Kernels, groups: Groups) -> Result<Pass> {
    let kernel = kernel_fn!(|states: &[State<T>], inverses: &[T], q: &[T], r: &mut [T], z: &mut [T]| {
        let (state, group) = (states[0], dispatch_id().x);
        if state.is_active == 1 {
            for i in groups.members(group) {
                r[i] -= state.alpha * q[i];
            }
            for (i, value) in groups.members(group).into_iter().zip(groups.precondition(inverses, r, group)) {
                z[i] = value;
            }
        }
    });
    kernels.get("half_step", &groups.key(), kernel)
}

/// Moves `x` by both halves. `t` is the map of `z`.
#[kernel]
pub fn whole_step<T: Precision>(
    states: &[State<T>],
    partials: &mut [[T; 2]],
    shadow: &[T],
    p: &[T],
    z: &[T],
    t: &[T],
    r: &mut [T],
    x: &mut [T],
) {
    let state = states[0];
    if state.is_active == 0 {
        return;
    }
    sum_over(r.len(), partials, |i: UInt, sums: Vector2<T>| {
        x[i] += (state.alpha * p[i] + state.omega * z[i]) * state.scale.recip();
        r[i] -= state.omega * t[i];
        sums + Vector2::<T>::new(shadow[i], r[i]) * r[i]
    });
}

/// Turns the `plain` direction, and preconditions it as `p`.
pub fn bicgstab_direction<T: Precision>(kernels: &Kernels, groups: Groups) -> Result<Pass> {
    let kernel = kernel_fn!(|states: &[State<T>], inverses: &[T], r: &[T], q: &[T], plain: &mut [T], p: &mut [T]| {
        let (state, group) = (states[0], dispatch_id().x);
        if state.status == RUNNING {
            for i in groups.members(group) {
                plain[i] = r[i] + state.beta * (plain[i] - state.omega * q[i]);
            }
            for (i, value) in groups.members(group).into_iter().zip(groups.precondition(inverses, plain, group)) {
                p[i] = value;
            }
        }
    });
    kernels.get("bicgstab_direction", &groups.key(), kernel)
}
