//! What the rays of a walk keep between their steps.

use std::{
    cell::Cell,
    ops::{Add, Mul, Sub},
};

use umbel_ir::accel::{MAX_DEPTH, MIN_DIRECTION, MIN_SLOPE, NODE_MARGIN};

use super::{MAX_RAYS, node::Stack, packet::Level, vector::Vector};

pub(super) type PerRay<T> = [T; MAX_RAYS];

/// All but the stacks is in the space that each ray is now in.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(super) struct State {
    pub stacks: PerRay<Stack>,
    /// The stack of a packet.
    pub levels: [Level; MAX_DEPTH as usize],
    pub origin: [PerRay<f32>; 3],
    pub direction: [PerRay<f32>; 3],
    /// A plane at `p` on an axis is met at `p * inverse + near` or `+ far`, with a margin either way.
    pub inverse: [PerRay<f32>; 3],
    pub near: [PerRay<f32>; 3],
    pub far: [PerRay<f32>; 3],
    /// A byte for each axis, which is 32 if the high planes are the near ones; then the *major* axis, along which the
    /// ray goes fastest.
    pub heading: PerRay<u32>,
    /// The origin, with the major axis last.
    pub turned: [PerRay<f32>; 3],
    /// The slopes of the other two axes against the major one, and the reciprocal of the direction on that.
    pub shear: [PerRay<f32>; 3],
    /// The least and the greatest `t` that can still count.
    pub start: PerRay<f32>,
    pub end: PerRay<f32>,
    /// The address of the next step's node or leaf.
    pub at: PerRay<u32>,
    /// The address of the tree.
    pub root: PerRay<u32>,
    /// The instance that the ray is in.
    pub instance: PerRay<u32>,
    /// The entries in the stack.
    pub depth: PerRay<u8>,
}

thread_local! {
    /// It is too large to set up for each walk.
    static KEPT: Cell<Option<Box<State>>> = const { Cell::new(None) };
}

/// The axes in turn, with the major one last.
#[inline(always)]
pub(super) fn axes(heading: u32) -> [usize; 3] {
    let major = (heading >> 24) as usize & 3;
    [0b00_10_01 >> (2 * major) & 3, 0b01_00_10 >> (2 * major) & 3, major]
}

/// Where the near planes of an axis start among a node's words. The far ones are at this XOR 8.
#[inline(always)]
pub(super) fn near_planes(heading: u32, axis: usize) -> usize {
    16 * axis + ((heading >> (8 * axis)) as usize & 32) / 4
}

/// A ray's origin and direction, or those of a ray in each lane.
pub(super) type Line<T> = [[T; 3]; 2];

/// Takes a ray into the space of the instance whose record starts with `columns`.
#[inline(always)]
pub(super) fn to_object_space<T>([x, y, z]: [[T; 4]; 3], [origin, direction]: Line<T>) -> Line<T>
where
    T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T>,
{
    let (mut moved, offset) = ([origin; 2], [origin[0] - x[3], origin[1] - y[3], origin[2] - z[3]]);
    for (moved, [a, b, c]) in moved.iter_mut().zip([offset, direction]) {
        for row in 0..3 {
            moved[row] = x[row] * a + y[row] * b + z[row] * c;
        }
    }
    moved
}

impl State {
    /// Lends this thread's.
    #[inline(always)]
    pub fn with(work: impl FnOnce(&mut Self)) {
        // SAFETY: it is nothing but numbers.
        let new = || unsafe { Box::<Self>::new_zeroed().assume_init() };
        let mut state = KEPT.try_with(Cell::take).ok().flatten().unwrap_or_else(new);
        work(&mut state);
        let _ = KEPT.try_with(|kept| kept.set(Some(state)));
    }

    #[inline(always)]
    pub fn push(&mut self, ray: usize, reference: u32, key: i32) {
        let (stack, depth) = (&mut self.stacks[ray], self.depth[ray]);
        (stack.references[usize::from(depth)], stack.keys[usize::from(depth)]) = (reference, key);
        self.depth[ray] = depth.wrapping_add(1);
    }

    #[inline(always)]
    pub fn set_ray(&mut self, ray: usize, [origin, direction]: Line<f32>) {
        for axis in 0..3 {
            (self.origin[axis][ray], self.direction[axis][ray]) = (origin[axis], direction[axis]);
        }
    }

    /// The rays from `first` on.
    #[inline(always)]
    pub fn rays<V: Vector>(&self, any: V, first: usize) -> Line<V> {
        let mut line = [[any; 3]; 2];
        #[allow(clippy::needless_range_loop, reason = "it indexes four arrays")]
        for axis in 0..3 {
            (line[0][axis], line[1][axis]) =
                (any.load(&self.origin[axis][first..]), any.load(&self.direction[axis][first..]));
        }
        line
    }

    /// Sets the rays from `first` on, and all that follows from them.
    #[inline(always)]
    pub fn aim<V: Vector>(&mut self, first: usize, [origin, direction]: Line<V>) {
        let (zero, one) = (origin[0].splat(0.0), origin[0].splat(1.0));
        let speeds = [direction[0].abs(), direction[1].abs(), direction[2].abs()];
        let speed = speeds[0].max(speeds[1]).max(speeds[2]);
        let margin = origin[0].abs().max(origin[1].abs()).max(origin[2].abs()) * one.splat(NODE_MARGIN);
        // A product with 0 is 0 only for what is finite.
        let mut checked = speed;
        for axis in 0..3 {
            checked = checked + origin[axis].mul_add(zero, direction[axis] * zero);
        }
        let valid = one.splat(MIN_DIRECTION).at_most(checked);

        let (along_x, along_y) = (speed.at_most(speeds[0]), speed.at_most(speeds[1]));
        let (mut heading, mut shear) =
            (zero.choose(along_x, one.bits(1 << 24).choose(along_y, one.bits(2 << 24))), speeds);
        for axis in 0..3 {
            let size = one / speeds[axis].max(speed * one.splat(MIN_SLOPE)).choose(valid, one);
            let rising = zero.at_most(direction[axis]);
            let inverse = size.choose(rising, zero - size);
            let (at_zero, slack) = (zero - origin[axis] * inverse, margin * size);
            heading = heading.or(zero.choose(rising, one.bits(32 << (8 * axis))));
            origin[axis].store(&mut self.origin[axis][first..]);
            direction[axis].store(&mut self.direction[axis][first..]);
            inverse.store(&mut self.inverse[axis][first..]);
            (at_zero - slack).choose(valid, one.splat(f32::INFINITY)).store(&mut self.near[axis][first..]);
            (at_zero + slack).choose(valid, one.splat(f32::NEG_INFINITY)).store(&mut self.far[axis][first..]);

            let [if_x, if_y] = [(axis + 1) % 3, (axis + 2) % 3];
            origin[if_x]
                .choose(along_x, origin[if_y].choose(along_y, origin[axis]))
                .store(&mut self.turned[axis][first..]);
            shear[axis] = direction[if_x].choose(along_x, direction[if_y].choose(along_y, direction[axis]));
        }
        let scale = one / shear[2];
        for (row, value) in self.shear.iter_mut().zip([shear[0] * scale, shear[1] * scale, scale]) {
            value.store(&mut row[first..]);
        }
        heading.store(bytemuck::cast_slice_mut(&mut self.heading[first..]));
    }
}
