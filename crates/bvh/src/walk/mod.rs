//! Traces the rays of one warp.
//!
//! Each ray has its own stack and meets a node's eight children in one vector, so rays need not be alike. They take
//! turns, one step each: a step ends by prefetching what the ray needs next, and that arrives while the others take
//! theirs. Bit masks sort the rays by the kind of their next step, so the loops over them have no branch to mispredict.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod leaf;
mod node;

use std::{
    cell::Cell,
    sync::atomic::{AtomicBool, Ordering},
};

use glam::{Vec3A, Vec4};
use umbel_ir::{
    Trace, TraceMode,
    accel::{self, INSTANCE_QUADS, MIN_DIRECTION, MIN_SLOPE, NODE_MARGIN, NODE_QUADS, NONE, Quad},
};

use self::node::{Nodes, Portable, Stack};

/// The most rays in one call.
pub const MAX_RAYS: usize = 64;

/// For each operand of a trace, its bits in each ray.
pub type Operands = [[u32; MAX_RAYS]; Trace::OPERANDS.len()];
/// The same of the results. A walk sets those that its mode has.
pub type Results = [[u32; MAX_RAYS]; 13];

/// What a walk may use of the processor.
#[derive(Clone, Copy, Debug)]
pub enum Instructions {
    /// What every processor of the architecture has.
    Baseline,
    /// AVX2, FMA and the bit instructions, if this processor has them.
    Avx2,
}

/// One [trace](umbel_ir::InstKind::Trace) for some rays.
pub struct Walk<'a> {
    /// The structure. Whatever it holds, the walk stays inside it.
    pub quads: &'a [Quad],
    /// What to look for.
    pub mode: TraceMode,
    /// A bit for each ray to trace.
    pub active: u64,
    /// The rays.
    pub operands: &'a Operands,
    /// What they meet.
    pub results: &'a mut Results,
    /// Ends the walk early.
    pub stop: &'a AtomicBool,
}

type PerRay<T> = [T; MAX_RAYS];

/// What the rays of a walk keep between their steps. All but the stacks is in the space that each ray is now in.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct State {
    stacks: PerRay<Stack>,
    origin: [PerRay<f32>; 3],
    direction: [PerRay<f32>; 3],
    /// A plane at `p` on an axis is met at `p * inverse + near` or `+ far`, with a margin either way.
    inverse: [PerRay<f32>; 3],
    near: [PerRay<f32>; 3],
    far: [PerRay<f32>; 3],
    /// 1 where the high planes are the near ones.
    flipped: [PerRay<u32>; 3],
    /// The axis along which the ray goes fastest.
    major: PerRay<u32>,
    /// The origin, with the major axis last.
    turned: [PerRay<f32>; 3],
    /// The slopes of the other two axes against the major one, and the reciprocal of the direction on that.
    shear: [PerRay<f32>; 3],
    /// The least and the greatest `t` that can still count.
    start: PerRay<f32>,
    end: PerRay<f32>,
    /// The entries in the stack.
    depth: PerRay<u8>,
    /// The address of the next step's node or leaf, which lies in the structure.
    at: PerRay<u32>,
    /// The address of the tree.
    root: PerRay<u32>,
    /// The instance that the ray is in, and its record's last quad.
    instance: PerRay<u32>,
    record: PerRay<Quad>,
    /// The instance and primitive of the best candidate so far.
    best: PerRay<u64>,
}

thread_local! {
    /// It is too large to set up for each call.
    static STATE: Cell<Option<Box<State>>> = const { Cell::new(None) };
}

impl Walk<'_> {
    /// Sets the results.
    pub fn run(self, instructions: Instructions) {
        // SAFETY: the state is nothing but numbers.
        let new = || unsafe { Box::<State>::new_zeroed().assume_init() };
        let mut state = STATE.try_with(Cell::take).ok().flatten().unwrap_or_else(new);
        match instructions {
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 => match avx2::Avx2::detect() {
                Some(avx2) => avx2.run(self, &mut state),
                None => self.run_with(Portable, &mut state),
            },
            _ => self.run_with(Portable, &mut state),
        }
        let _ = STATE.try_with(|kept| kept.set(Some(state)));
    }

    #[inline(always)]
    fn run_with(self, nodes: impl Nodes, state: &mut State) {
        for row in &mut self.results[..self.mode.results().len()] {
            *row = [0; MAX_RAYS];
        }
        let Some(last) = self.quads.len().min(accel::MAX_QUADS as usize).checked_sub(NODE_QUADS as usize) else {
            return;
        };
        let mut walker = Walker { walk: self, state, nodes, last: last as u32, in_boxes: 0 };
        if walker.walk.mode == TraceMode::Any { walker.run::<false>() } else { walker.run::<true>() }
    }
}

/// The rays by the kind of what they have just taken from their stacks.
#[derive(Clone, Copy, Default)]
struct Kinds([u64; 2]);

impl Kinds {
    #[inline(always)]
    fn add(&mut self, ray: usize, reference: u32) {
        self.0[0] |= u64::from(reference & 1) << ray;
        self.0[1] |= u64::from(reference >> 1 & 1) << ray;
    }

    /// Those at an instance or at the end of a tree.
    #[inline(always)]
    fn crossings(self) -> u64 {
        self.0[1]
    }

    #[inline(always)]
    fn leaves(self) -> u64 {
        self.0[0] & !self.0[1]
    }
}

/// The positions of the bits that are set.
#[inline(always)]
fn each(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (bits != 0).then(|| bits.trailing_zeros() as usize % MAX_RAYS)?;
        bits &= bits - 1;
        Some(position)
    })
}

struct Walker<'a, N> {
    walk: Walk<'a>,
    state: &'a mut State,
    nodes: N,
    /// The last address at which a whole node fits.
    last: u32,
    /// The rays whose instance is of boxes.
    in_boxes: u64,
}

impl<'a, N: Nodes> Walker<'a, N> {
    #[inline(always)]
    fn operand(&self, position: usize, ray: usize) -> f32 {
        f32::from_bits(self.walk.operands[position][ray])
    }

    /// As much as a node, from an address that is moved into range.
    #[inline(always)]
    fn read(&self, address: u32) -> &'a [Quad; NODE_QUADS as usize] {
        // SAFETY: a node's quads follow `last`.
        unsafe { &*self.walk.quads.as_ptr().add(address.min(self.last) as usize).cast() }
    }

    #[inline(always)]
    fn run<const SORTED: bool>(&mut self) {
        let (mut live, mut kinds) = (self.start(), Kinds::default());
        let mut crossing = live;
        while live != 0 && !self.walk.stop.load(Ordering::Relaxed) {
            if crossing != 0 {
                live &= !self.cross(crossing);
            }
            let leaves = live & kinds.leaves();
            kinds = Kinds::default();
            for ray in each(live & !leaves) {
                let node = self.read(self.state.at[ray]);
                self.nodes.push_children::<SORTED>(node, self.state, ray);
                kinds.add(ray, self.pop(ray));
            }
            if leaves != 0 {
                live &= !self.meet_leaves(leaves);
                for ray in each(leaves & live) {
                    kinds.add(ray, self.pop(ray));
                }
            }
            crossing = kinds.crossings();
        }
        if self.walk.mode.is_query() {
            self.give_object_rays();
        }
    }

    /// Gives the rays that have a range. Each is as if it had just taken its first step from its stack.
    #[inline(always)]
    fn start(&mut self) -> u64 {
        // One instance needs no tree.
        let first = if self.walk.quads[0][1] == 1 { accel::INSTANCE } else { accel::NODE };
        let mut live = 0;
        for ray in each(self.walk.active) {
            let (t_min, t_max) = (self.operand(Trace::T_MIN, ray), self.operand(Trace::T_MAX, ray));
            let from = if self.walk.mode.is_query() { self.operand(Trace::FROM_T, ray) } else { t_min };
            let state = &mut *self.state;
            (state.start[ray], state.end[ray]) = (if from > t_min { from } else { t_min }, t_max);
            (state.best[ray], state.depth[ray]) = (u64::MAX, 1);
            state.stacks[ray].set(0, NONE);
            state.stacks[ray].set(1, first);
            live |= u64::from(state.start[ray] <= t_max) << ray;
        }
        live
    }

    /// Takes the top of a ray's stack. The bottom is the end of the top tree, after which a ray takes no more.
    #[inline(always)]
    fn pop(&mut self, ray: usize) -> u32 {
        let state = &mut *self.state;
        state.depth[ray] = state.depth[ray].wrapping_sub(1);
        let reference = state.stacks[ray].get(state.depth[ray]);
        state.at[ray] = state.root[ray].wrapping_add(reference >> 2);
        self.nodes.prefetch(self.read(self.state.at[ray]));
        reference
    }

    /// Takes rays into and out of instances until each is at a node, and gives those that have ended instead.
    #[inline(always)]
    fn cross(&mut self, rays: u64) -> u64 {
        let mut ended = 0;
        for ray in each(rays) {
            let (origin, direction) = loop {
                let depth = self.state.depth[ray];
                let reference = self.state.stacks[ray].get(depth);
                if depth == 0 {
                    ended |= 1 << ray;
                    break (Vec3A::ZERO, Vec3A::ONE);
                } else if reference & 3 == accel::NODE {
                    (self.state.root[ray], self.state.at[ray]) = (accel::TOP, accel::TOP + (reference >> 2));
                    break self.world_ray(ray);
                } else if reference & 3 == accel::INSTANCE && self.enter(ray, reference >> 2) {
                    break self.object_ray(ray, reference >> 2);
                }
                self.state.depth[ray] = depth - 1;
            };
            for axis in 0..3 {
                (self.state.origin[axis][ray], self.state.direction[axis][ray]) = (origin[axis], direction[axis]);
            }
        }
        let moved = rays & !ended;
        for first in each((moved | moved >> 1 | moved >> 2 | moved >> 3) & 0x1111_1111_1111_1111) {
            self.state.aim(first / 4);
        }
        ended
    }

    #[inline(always)]
    fn instance(&self, index: u32) -> &'a [Quad; NODE_QUADS as usize] {
        self.read(self.walk.quads[0][0].wrapping_add(index.wrapping_mul(INSTANCE_QUADS)))
    }

    /// Goes to the root of an instance's geometry, if the ray can see it.
    #[inline(always)]
    fn enter(&mut self, ray: usize, instance: u32) -> bool {
        let record @ [root, flags, ..] = self.instance(instance)[3];
        let has_boxes = flags & Trace::BOX != 0;
        if flags & self.walk.operands[Trace::MASK][ray] & 0xff == 0 || has_boxes && !self.walk.mode.is_query() {
            return false;
        }
        self.in_boxes = self.in_boxes & !(1 << ray) | u64::from(has_boxes) << ray;
        let state = &mut *self.state;
        (state.root[ray], state.at[ray], state.instance[ray], state.record[ray]) = (root, root, instance, record);
        state.stacks[ray].set(state.depth[ray], NONE);
        state.depth[ray] = state.depth[ray].wrapping_add(1);
        true
    }

    #[inline(always)]
    fn world_ray(&self, ray: usize) -> (Vec3A, Vec3A) {
        let vector =
            |first| Vec3A::new(self.operand(first, ray), self.operand(first + 1, ray), self.operand(first + 2, ray));
        (vector(Trace::ORIGIN), vector(Trace::DIRECTION))
    }

    #[inline(always)]
    fn object_ray(&self, ray: usize, instance: u32) -> (Vec3A, Vec3A) {
        let record = self.instance(instance);
        let [x, y, z] = [floats(record[0]), floats(record[1]), floats(record[2])];
        let turn = |a: f32, b: f32, c: f32| Vec3A::from_vec4(x * a + y * b + z * c);
        let (origin, direction) = self.world_ray(ray);
        (turn(origin.x - x.w, origin.y - y.w, origin.z - z.w), turn(direction.x, direction.y, direction.z))
    }

    #[inline(always)]
    fn give_object_rays(&mut self) {
        for ray in each(self.walk.active) {
            if self.walk.results[Trace::FLAGS][ray] != 0 {
                let (origin, direction) = self.object_ray(ray, self.walk.results[Trace::INSTANCE][ray]);
                for axis in 0..3 {
                    self.walk.results[Trace::OBJECT_ORIGIN + axis][ray] = origin[axis].to_bits();
                    self.walk.results[Trace::OBJECT_DIRECTION + axis][ray] = direction[axis].to_bits();
                }
            }
        }
    }
}

#[inline(always)]
fn floats(quad: Quad) -> Vec4 {
    Vec4::from_array(bytemuck::cast(quad))
}

impl State {
    /// Works out what follows from the origin and the direction, for one group of four rays.
    #[inline(always)]
    fn aim(&mut self, group: usize) {
        let get = |rows: &[PerRay<f32>; 3]| {
            let get = |axis: usize| Vec4::from_array(rows[axis].as_chunks().0[group]);
            [get(0), get(1), get(2)]
        };
        let set = |row: &mut PerRay<f32>, value: Vec4| row.as_chunks_mut().0[group] = value.to_array();
        let set_bits =
            |row: &mut PerRay<u32>, value: Vec4| row.as_chunks_mut::<4>().0[group] = bytemuck::cast(value.to_array());
        let bits = |value: u32| Vec4::splat(f32::from_bits(value));
        let (origin, direction) = (get(&self.origin), get(&self.direction));
        let [x, y, z] = [direction[0].abs(), direction[1].abs(), direction[2].abs()];
        let speed = x.max(y).max(z);
        let margin = origin[0].abs().max(origin[1].abs()).max(origin[2].abs()) * NODE_MARGIN;
        // A product with 0 is 0 only for what is finite.
        let nothing = |[x, y, z]: [Vec4; 3]| x * 0.0 + y * 0.0 + z * 0.0;
        let is_valid = (nothing(origin) + nothing(direction) + speed).cmpge(Vec4::splat(MIN_DIRECTION));

        for axis in 0..3 {
            let size = Vec4::select(is_valid, direction[axis].abs().max(speed * MIN_SLOPE).recip(), Vec4::ONE);
            let is_flipped = direction[axis].cmplt(Vec4::ZERO);
            let inverse = Vec4::select(is_flipped, -size, size);
            let (at_zero, slack) = (-origin[axis] * inverse, margin * size);
            set(&mut self.inverse[axis], inverse);
            set(&mut self.near[axis], Vec4::select(is_valid, at_zero - slack, Vec4::INFINITY));
            set(&mut self.far[axis], Vec4::select(is_valid, at_zero + slack, Vec4::NEG_INFINITY));
            set_bits(&mut self.flipped[axis], Vec4::select(is_flipped, bits(1), bits(0)));
        }

        let (is_x, is_y) = (x.cmpge(y) & x.cmpge(z), y.cmpge(z));
        let pick = |x, y, z| Vec4::select(is_x, x, Vec4::select(is_y, y, z));
        let turn = |[x, y, z]: [Vec4; 3]| [pick(y, z, x), pick(z, x, y), pick(x, y, z)];
        let (origin, [x, y, z]) = (turn(origin), turn(direction));
        let shear = [x * z.recip(), y * z.recip(), z.recip()];
        set_bits(&mut self.major, pick(bits(0), bits(1), bits(2)));
        for axis in 0..3 {
            set(&mut self.turned[axis], origin[axis]);
            set(&mut self.shear[axis], shear[axis]);
        }
    }
}
