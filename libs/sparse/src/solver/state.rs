//! The scalars of a solve, and the sums over all threads that they follow from.
//!
//! Each warp takes one run of a vector, and leaves its two sums in `partials`. Then one warp adds those up, and takes the
//! method's next step. So no block waits for another, and every run gives the same bits.

use umbel_algorithms::Precision;
use umbel_lang::prelude::*;
use umbel_runtime::{Device, DeviceKind};

/// The threads in a block of any kernel here.
pub const BLOCK: usize = 64;

pub const RUNNING: u32 = 0;
/// By the method's own residual, which drifts from the true one.
pub const REACHED: u32 = 1;
pub const EXHAUSTED: u32 = 2;
pub const BROKEN: u32 = 3;

#[derive(Clone, Copy, Value)]
#[repr(C)]
pub struct State<T: Precision> {
    /// A power of two. Residuals are multiplied by it, so that their squares neither overflow nor vanish.
    pub scale: T,
    /// The square of a residual that is small enough.
    pub goal: T,
    /// The last two sums.
    pub sums: [T; 2],
    pub rho: T,
    pub alpha: T,
    pub beta: T,
    pub omega: T,
    pub status: u32,
    /// 1 while the kernels of an iteration that has begun are to run.
    pub is_active: u32,
    pub iterations: u32,
    pub limit: u32,
}

/// What the sums are of.
#[derive(Clone, Copy)]
pub enum Stage {
    /// Anything; only the host wants them.
    Measure,
    /// The residual with its preconditioned or its shadow form, and with itself.
    Start,
    /// The mapped direction with the direction or the shadow.
    Alpha,
    /// The mapped half step with the half step, and with itself.
    Omega,
    /// As `Start`.
    BetaOfCg,
    BetaOfBiCgStab,
}

/// The most threads in a kernel that sums.
pub fn most_threads(device: &Device) -> usize {
    if device.info().kind > DeviceKind::Cpu { 1 << 17 } else { 1 << 13 }
}

/// The threads that suit a sum of `len` terms.
pub fn threads(device: &Device, len: usize) -> usize {
    let each = if device.info().kind > DeviceKind::Cpu { 2 } else { 32 };
    len.div_ceil(each).clamp(1, most_threads(device)).next_multiple_of(BLOCK)
}

/// One thread's elements: one in each round, of which the last may be past the end.
#[derive(Clone, Copy, DeviceValue)]
pub struct Share {
    warp: UInt,
    pub rounds: UInt,
}

#[callable]
impl Share {
    pub fn of(len: UInt) -> Self {
        Self { warp: warp_first(dispatch_id().x / warp_size()), rounds: len.div_ceil(dispatch_size().x) }
    }

    pub fn element(self, round: UInt) -> UInt {
        (self.warp * self.rounds + round) * warp_size() + lane_id()
    }

    /// The first of `partials` says how many follow, since a graphics API may give each kernel another size of warp.
    pub fn publish<T: Precision>(self, partials: &mut [[T; 2]], sums: Vector2<T>) {
        let sums = warp_sum(sums);
        if lane_id() == 0 {
            partials[self.warp + 1] = sums.to_array();
        }
        if dispatch_id().x == 0 {
            partials[0] = [(dispatch_size().x / warp_size()).cast::<T>(); 2];
        }
    }
}

#[kernel]
pub fn conclude<T: Precision>(stage: UInt, partials: &[[T; 2]], states: &mut [State<T>]) {
    if dispatch_id().x >= warp_size() {
        return;
    }
    let mut sums = Vector2::<T>::ZERO;
    for index in (lane_id()..partials[0][0usize].cast::<u32>()).step_by(warp_size()) {
        sums += Vector2::<T>::from(partials[index + 1]);
    }
    let (sums, zero) = (warp_sum(sums), Scalar::<T>::ZERO);
    if lane_id() != 0 {
        return;
    }
    let mut state = states[0];
    let is = |wanted: Stage| stage == wanted as u32;
    if is(Stage::Measure) | is(Stage::Start) {
        state.sums = sums.to_array();
        state.rho = sums.x;
    } else if is(Stage::Alpha) {
        state.alpha = state.rho / sums.x;
        let is_sound = state.alpha.is_finite() & (state.alpha != zero);
        state.status = select((state.status == RUNNING) & !is_sound, BROKEN.lift(), state.status);
        state.is_active = (state.status == RUNNING) as u32;
    } else if state.is_active == 1 {
        if is(Stage::Omega) {
            state.omega = select((sums.x / sums.y).is_finite(), sums.x / sums.y, zero);
        } else {
            state.beta = sums.x / state.rho * select(is(Stage::BetaOfCg), Scalar::<T>::ONE, state.alpha / state.omega);
            state.rho = sums.x;
            state.iterations += 1;
            if sums.y <= state.goal {
                state.status = REACHED.lift();
            } else if state.iterations >= state.limit {
                state.status = EXHAUSTED.lift();
            } else if !state.beta.is_finite() {
                state.status = BROKEN.lift();
            }
        }
    }
    states[0] = state;
}
