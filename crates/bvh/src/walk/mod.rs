//! Traces the rays of one warp.
//!
//! Each ray has its own stack and meets a node's eight children in one vector, so rays need not be alike. They take
//! turns, one step each: a step ends by prefetching what the ray needs next, and that arrives while the others take
//! theirs. Bit masks sort the rays by the kind of their next step, so the loops over them have no branch to mispredict.
//! Rays that are alike take their steps together instead ([`packet`]), and so do any in a tiny mesh ([`sweep`]).
//!
//! Everything is inlined into one function for each instruction set, which is how it gets to use that.

mod lanes;
mod leaf;
mod node;
mod packet;
mod state;
mod sweep;
mod vector;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::atomic::{AtomicBool, Ordering};

use umbel_ir::{
    Trace, TraceMode,
    accel::{self, INSTANCE_QUADS, NODE_QUADS, NONE, Quad},
};

use self::{
    node::{Node, Portable, Processor},
    state::{Line, State, to_object_space},
    vector::Vector,
};

/// The most rays in one walk.
pub const MAX_RAYS: usize = 64;

/// For each operand of a trace, its bits in each ray.
pub type Operands = [[u32; MAX_RAYS]; Trace::OPERANDS.len()];
/// The same of the results. A walk sets those that its mode has.
pub type Results = [[u32; MAX_RAYS]; 13];

/// What a walk may use of the processor, if it has them.
#[derive(Clone, Copy, Debug)]
pub enum Instructions {
    /// What every processor of the architecture has.
    Baseline,
    /// AVX2, FMA and the bit instructions.
    Avx2,
    /// Those and AVX-512.
    Avx512,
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

impl Walk<'_> {
    /// Sets the results.
    pub fn run(self, instructions: Instructions) {
        State::with(|state| match instructions {
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 | Instructions::Avx512 => x86::run(self, state, instructions),
            _ => self.run_portably(state),
        });
    }

    #[inline(never)]
    fn run_portably(self, state: &mut State) {
        self.run_with(Portable, state);
    }

    #[inline(always)]
    fn run_with(self, processor: impl Processor, state: &mut State) {
        let is_query = matches!(self.mode, TraceMode::Next | TraceMode::NextOrOpaque);
        let (hit, object_ray) = self.results.split_at_mut(Trace::OBJECT_ORIGIN);
        hit.fill([0; MAX_RAYS]);
        if is_query {
            object_ray.fill([0; MAX_RAYS]);
        }
        if let Some(last) = self.quads.len().min(accel::MAX_QUADS as usize).checked_sub(NODE_QUADS as usize) {
            let (header, last) = (self.quads[0], last as u32);
            Walker { walk: self, state, processor, header, last, is_query, in_boxes: 0 }.run();
        }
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

/// The first of each vector of rays that holds any of these.
#[inline(always)]
fn groups<V: Vector>(rays: u64) -> impl Iterator<Item = usize> {
    let spread = (0..V::LANES.ilog2()).fold(rays, |rays, round| rays | rays >> (1 << round));
    each(spread & (u64::MAX / ((1 << V::LANES) - 1))).map(|first| first / V::LANES * V::LANES)
}

struct Walker<'a, P> {
    walk: Walk<'a>,
    state: &'a mut State,
    processor: P,
    header: Quad,
    /// The last address at which a whole node fits.
    last: u32,
    is_query: bool,
    /// The rays whose instance is of boxes.
    in_boxes: u64,
}

/// The rays by their next step. Those that are in none have ended.
#[derive(Clone, Copy, Default)]
struct Steps {
    nodes: u64,
    leaves: u64,
    /// They have taken an instance from their stacks, or the end of a tree.
    crossings: u64,
    /// They are at the root of an instance.
    entries: u64,
    /// They have yet to take it from their stacks.
    stacked: u64,
}

/// For each of the two bits of a reference's kind, the rays whose next step has it.
#[derive(Clone, Copy, Default)]
struct Kinds([u64; 2]);

impl<'a, P: Processor> Walker<'a, P> {
    #[inline(always)]
    fn operand(&self, position: usize, ray: usize) -> f32 {
        f32::from_bits(self.walk.operands[position][ray])
    }

    /// As much as a node, from an address that is moved into range.
    #[inline(always)]
    fn read(&self, address: u32) -> &'a Node {
        // SAFETY: a node's quads follow `last`.
        unsafe { &*self.walk.quads.as_ptr().add(address.min(self.last) as usize).cast() }
    }

    /// Starts with an instance's record.
    #[inline(always)]
    fn instance(&self, index: u32) -> &'a Node {
        self.read(self.header[0].wrapping_add(index.wrapping_mul(INSTANCE_QUADS)))
    }

    /// One instance needs no top tree.
    #[inline(always)]
    fn is_flat(&self) -> bool {
        self.header[1] == 1
    }

    #[inline(always)]
    fn run(&mut self) {
        let mut steps = self.start();
        while steps.nodes | steps.leaves | steps.crossings | steps.entries != 0
            && !self.walk.stop.load(Ordering::Relaxed)
        {
            if steps.crossings != 0 {
                self.cross(&mut steps);
            }
            if steps.entries != 0 {
                self.start_packets(&mut steps);
            }
            let mut kinds = Kinds::default();
            if self.walk.mode == TraceMode::Any {
                self.meet_nodes::<false>(steps.nodes, &mut kinds);
            } else {
                self.meet_nodes::<true>(steps.nodes, &mut kinds);
            }
            if steps.leaves != 0 {
                steps.stacked |= steps.leaves & !self.meet_leaves(steps.leaves);
            }
            for ray in each(steps.stacked) {
                self.pop(ray, &mut kinds);
            }
            let (rays, Kinds([odd, crossings])) = (steps.nodes | steps.stacked, kinds);
            let (nodes, leaves) = (rays & !odd & !crossings, odd & !crossings);
            steps = Steps { nodes, leaves, crossings: if self.is_flat() { 0 } else { crossings }, ..Steps::default() };
        }
        if self.is_query {
            self.give_object_rays();
        }
    }

    /// Puts each ray that has a range at the first root.
    #[inline(always)]
    fn start(&mut self) -> Steps {
        let (record, is_flat, any) = (self.instance(0), self.is_flat(), self.processor.wide());
        let ([root, flags, ..], operands): (_, &[[f32; MAX_RAYS]]) =
            (record[3], bytemuck::cast_slice(self.walk.operands));
        let mut ranged = 0;
        for first in groups::<P::Wide>(self.walk.active) {
            let (mut line, mut columns) = ([[any; 3]; 2], [[any; 4]; 3]);
            for axis in 0..3 {
                line[0][axis] = any.load(&operands[Trace::ORIGIN + axis][first..]);
                line[1][axis] = any.load(&operands[Trace::DIRECTION + axis][first..]);
                for row in 0..4 {
                    columns[axis][row] = any.bits(record[axis][row]);
                }
            }
            self.state.aim(first, if is_flat { to_object_space(columns, line) } else { line });

            let (t_min, t_max) =
                (any.load(&operands[Trace::T_MIN][first..]), any.load(&operands[Trace::T_MAX][first..]));
            let from = any.load(&operands[if self.is_query { Trace::FROM_T } else { Trace::T_MIN }][first..]);
            let start = from.choose(t_min.at_most(from), t_min);
            start.store(&mut self.state.start[first..]);
            t_max.store(&mut self.state.end[first..]);
            ranged |= u64::from(start.at_most(t_max)) << first;
        }
        let (root, mut live) = (if is_flat { root } else { accel::TOP }, 0);
        (self.state.root, self.state.at) = ([root; MAX_RAYS], [root; MAX_RAYS]);
        (self.state.instance, self.state.depth) = ([0; MAX_RAYS], [1; MAX_RAYS]);
        for ray in each(self.walk.active & ranged) {
            (self.state.stacks[ray].references[0], self.state.stacks[ray].keys[0]) = (NONE, 0);
            live |= u64::from(!is_flat | self.sees(ray, flags)) << ray;
        }
        self.in_boxes = if is_flat && flags & Trace::BOX != 0 { live } else { 0 };
        if is_flat { Steps { entries: live, ..Steps::default() } } else { Steps { nodes: live, ..Steps::default() } }
    }

    #[inline(always)]
    fn sees(&self, ray: usize, flags: u32) -> bool {
        (flags & self.walk.operands[Trace::MASK][ray] & 0xff != 0) & ((flags & Trace::BOX == 0) | self.is_query)
    }

    #[inline(always)]
    fn start_packets(&mut self, steps: &mut Steps) {
        let (walked, ended) = self.walk_packets(steps.entries & !self.in_boxes);
        (steps.nodes, steps.stacked) = (steps.nodes | steps.entries & !walked, walked & !ended);
        if !self.is_flat() && self.walk.mode != TraceMode::Any {
            for ray in each(steps.stacked) {
                self.cull(ray);
            }
        }
    }

    #[inline(always)]
    fn meet_nodes<const SORTED: bool>(&mut self, rays: u64, kinds: &mut Kinds) {
        for ray in each(rays) {
            self.processor.push_children::<SORTED>(self.read(self.state.at[ray]), self.state, ray);
            self.pop(ray, kinds);
        }
    }

    /// Has a ray take the top of its stack. The bottom is the end of the first tree, after which it takes no more.
    #[inline(always)]
    fn pop(&mut self, ray: usize, kinds: &mut Kinds) {
        let state = &mut *self.state;
        state.depth[ray] = state.depth[ray].wrapping_sub(1);
        let reference = state.stacks[ray].references[usize::from(state.depth[ray])];
        state.at[ray] = state.root[ray].wrapping_add(reference >> 2);
        self.processor.prefetch(self.read(self.state.at[ray]));
        kinds.0[0] |= u64::from(reference & 1) << ray;
        kinds.0[1] |= u64::from(reference >> 1 & 1) << ray;
    }

    /// Takes rays into and out of instances until each is at a node, or has ended.
    #[inline(always)]
    fn cross(&mut self, steps: &mut Steps) {
        for ray in each(steps.crossings) {
            while let depth @ 1.. = self.state.depth[ray] {
                let reference = self.state.stacks[ray].references[usize::from(depth)];
                if reference & 3 == accel::NODE {
                    (self.state.root[ray], self.state.at[ray]) = (accel::TOP, accel::TOP + (reference >> 2));
                    self.state.set_ray(ray, self.world_ray(ray));
                    steps.nodes |= 1 << ray;
                    break;
                } else if reference & 3 == accel::INSTANCE && self.enter(ray, reference >> 2) {
                    steps.entries |= 1 << ray;
                    break;
                }
                self.state.depth[ray] = depth - 1;
            }
        }
        // The others in a group come out as they were.
        for first in groups::<P::Wide>(steps.crossings & (steps.nodes | steps.entries)) {
            self.state.aim(first, self.state.rays(self.processor.wide(), first));
        }
    }

    /// Goes to the root of an instance's geometry, if the ray can see it.
    #[inline(always)]
    fn enter(&mut self, ray: usize, instance: u32) -> bool {
        let [root, flags, ..] = self.instance(instance)[3];
        if !self.sees(ray, flags) {
            return false;
        }
        self.in_boxes = self.in_boxes & !(1 << ray) | u64::from(flags & Trace::BOX != 0) << ray;
        (self.state.root[ray], self.state.at[ray], self.state.instance[ray]) = (root, root, instance);
        self.state.set_ray(ray, self.object_ray(ray, instance));
        self.state.push(ray, NONE, 0);
        true
    }

    #[inline(always)]
    fn world_ray(&self, ray: usize) -> Line<f32> {
        let vector = |first| [self.operand(first, ray), self.operand(first + 1, ray), self.operand(first + 2, ray)];
        [vector(Trace::ORIGIN), vector(Trace::DIRECTION)]
    }

    #[inline(always)]
    fn object_ray(&self, ray: usize, instance: u32) -> Line<f32> {
        let record = self.instance(instance);
        to_object_space(bytemuck::cast([record[0], record[1], record[2]]), self.world_ray(ray))
    }

    #[inline(always)]
    fn give_object_rays(&mut self) {
        for ray in each(self.walk.active) {
            if self.walk.results[Trace::FLAGS][ray] != 0 {
                let [origin, direction] = self.object_ray(ray, self.walk.results[Trace::INSTANCE][ray]);
                for axis in 0..3 {
                    self.walk.results[Trace::OBJECT_ORIGIN + axis][ray] = origin[axis].to_bits();
                    self.walk.results[Trace::OBJECT_DIRECTION + axis][ray] = direction[axis].to_bits();
                }
            }
        }
    }
}
