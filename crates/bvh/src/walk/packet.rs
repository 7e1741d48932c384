//! Rays that enter a mesh together and go the same way walk its tree as one, a ray to each lane. Once too few of them
//! share their steps, each takes what is left to its own stack.

use std::sync::atomic::Ordering;

use umbel_ir::accel::{CHILDREN, HIDDEN, LEAF, MAX_DEPTH, NODE, NODE_MARGIN, PRIMITIVES};

use super::{
    MAX_RAYS, Walker, each, groups,
    node::{Node, Processor, key},
    state::{PerRay, axes, near_planes},
    vector::{Projection, Vector},
};

const LEVELS: usize = MAX_DEPTH as usize;
/// How many steps of single rays a packet may lose, counted from its best moment.
const PATIENCE: i32 = 24;
/// How far the slopes of a packet's rays may be from those of its first.
const SPREAD: f32 = 0.1;

/// A node whose children have not all been visited.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(super) struct Level {
    /// For each child, the [`key`] of the least `t` at which a ray may enter it.
    keys: [i32; 8],
    address: u32,
    /// The rays that met the node.
    lanes: u32,
    /// A bit for each child that is left.
    left: u8,
}

/// Bounds on all the rays of a packet, which rule out most children in one test. No ray meets a plane at `p` before the
/// least of `(p - centre) * inverse + near`, or after the greatest with `far`.
pub(super) struct Beam {
    pub heading: u32,
    pub centre: [f32; 3],
    pub inverse: [[f32; 2]; 3],
    pub near: [f32; 3],
    pub far: [f32; 3],
    pub start: f32,
    pub end: f32,
}

impl Beam {
    /// Where it may enter and leave the children from `first` on.
    #[inline(always)]
    pub fn meet<V: Vector>(&self, any: V, node: &Node, first: usize) -> (V, V) {
        let planes: &[f32] = bytemuck::cast_slice(node);
        let (mut entry, mut exit) = (any.splat(self.start), any.splat(self.end));
        for axis in 0..3 {
            let (at, centre) = (near_planes(self.heading, axis), any.splat(self.centre[axis]));
            let (near, far) =
                (any.load(&planes[at + first..]) - centre, any.load(&planes[(at ^ 8) + first..]) - centre);
            let (low, high) = (any.splat(self.inverse[axis][0]), any.splat(self.inverse[axis][1]));
            entry = entry.max((near * low).min(near * high) + any.splat(self.near[axis]));
            exit = exit.min((far * low).max(far * high) + any.splat(self.far[axis]));
        }
        (entry, exit)
    }
}

/// The rays from `first` on.
#[derive(Clone, Copy)]
pub(super) struct Packet {
    pub first: usize,
    pub heading: u32,
    pub root: u32,
    pub instance: u32,
}

impl<P: Processor> Walker<'_, P> {
    /// Meeting a child or a leaf costs a packet as much as this many steps of single rays.
    const STEP_COST: i32 = if P::Wide::LANES == 16 { 3 } else { 1 };

    /// Of rays at the root of a mesh, walks those that are alike or whose mesh is small. Gives them, and those that have ended. The others of
    /// them have their next step on top of their stacks.
    #[inline(always)]
    pub(super) fn walk_packets(&mut self, rays: u64) -> (u64, u64) {
        let (mut walked, mut ended) = (0, 0);
        for first in groups::<P::Wide>(rays) {
            let mut left = (rays >> first) as u32 & ((1 << P::Wide::LANES) - 1);
            while left.count_ones() as i32 > Self::STEP_COST {
                let (state, leader) = (&*self.state, (first + left.trailing_zeros() as usize) % MAX_RAYS);
                let (heading, root, instance) = (state.heading[leader], state.root[leader], state.instance[leader]);
                let (packet, any) = (Packet { first, heading, root, instance }, self.processor.wide());
                let mut lanes = left & any.equal(&state.instance[first..], instance);
                left &= (left - 1) & !lanes;
                // A ray that is not valid has its margins the wrong way round.
                lanes &= self.row(&state.near[0], packet).at_most(self.row(&state.far[0], packet));
                let mut alike = lanes & any.equal(&state.heading[first..], heading);
                for slopes in &state.shear[..2] {
                    alike &= (self.row(slopes, packet) - any.splat(slopes[leader])).abs().at_most(any.splat(SPREAD));
                }
                let (lanes, live) = match self.nodes_to_sweep(instance, lanes.count_ones()) {
                    Some(nodes) => (lanes, self.sweep(packet, nodes, lanes)),
                    None if alike.count_ones() as i32 > 2 * Self::STEP_COST => (alike, self.walk_packet(packet, alike)),
                    None => continue,
                };
                walked |= u64::from(lanes) << first;
                ended |= u64::from(lanes & !live) << first;
            }
        }
        (walked, ended)
    }

    #[inline(always)]
    pub(super) fn row(&self, row: &PerRay<f32>, packet: Packet) -> P::Wide {
        self.processor.wide().load(&row[packet.first.min(MAX_RAYS - P::Wide::LANES)..])
    }

    /// The lanes are valid rays.
    #[inline(always)]
    fn beam(&self, packet: Packet, lanes: u32) -> Beam {
        let (state, any) = (&*self.state, self.processor.wide());
        let leader = (packet.first + lanes.trailing_zeros() as usize) % MAX_RAYS;
        let centre = [state.origin[0][leader], state.origin[1][leader], state.origin[2][leader]];
        let (start, end) = (self.row(&state.start, packet).least(lanes), self.row(&state.end, packet).greatest(lanes));
        let mut beam =
            Beam { heading: packet.heading, centre, inverse: [[0.0; 2]; 3], near: centre, far: centre, start, end };
        let mut magnitude = any.splat(0.0);
        for origin in &state.origin {
            magnitude = magnitude.max(self.row(origin, packet).abs());
        }
        let margin = any.splat(2.0 * NODE_MARGIN * magnitude.greatest(lanes));
        #[allow(clippy::needless_range_loop, reason = "it indexes six arrays")]
        for axis in 0..3 {
            let inverse = self.row(&state.inverse[axis], packet);
            let at_centre = (any.splat(centre[axis]) - self.row(&state.origin[axis], packet)) * inverse;
            beam.inverse[axis] = [inverse.least(lanes), inverse.greatest(lanes)];
            beam.near[axis] = (at_centre - margin * inverse.abs()).least(lanes);
            beam.far[axis] = (at_centre + margin * inverse.abs()).greatest(lanes);
        }
        beam
    }

    /// Gives the lanes that have not ended.
    #[inline(always)]
    fn walk_packet(&mut self, packet: Packet, mut live: u32) -> u32 {
        let mut beam = self.beam(packet, live);
        let (mut depth, mut credit, mut reference, mut lanes) = (0, PATIENCE, NODE, live);
        'walk: loop {
            credit = (credit + lanes.count_ones() as i32).min(PATIENCE);
            let address = packet.root.wrapping_add(reference >> 2);
            if reference & 3 == LEAF {
                let (found, ended) = self.meet_leaf(packet, self.read(address), lanes);
                (live, credit) = (live & !ended, credit - Self::STEP_COST);
                if found != 0 {
                    beam.end = self.row(&self.state.end, packet).greatest(live);
                }
            } else if credit < 0 || depth == LEVELS || reference & 3 != NODE || self.walk.stop.load(Ordering::Relaxed) {
                self.disband(packet, depth, live);
                each(lanes.into()).for_each(|lane| self.state.push((packet.first + lane) % MAX_RAYS, reference, 0));
                return live;
            } else {
                let (keys, left) = self.processor.meet_beam(self.read(address), &beam);
                self.state.levels[depth % LEVELS] = Level { keys, address, lanes, left };
                depth += usize::from(left != 0);
                for slot in each(left.into()) {
                    self.processor.prefetch(self.read(packet.root.wrapping_add(child(self.read(address), slot) >> 2)));
                }
            }
            while depth > 0 && live != 0 {
                let level = &mut self.state.levels[(depth - 1) % LEVELS];
                let slot = self.processor.nearest(&level.keys, level.left) % 8;
                if level.keys[slot] > key(beam.end) {
                    depth -= 1;
                    continue;
                }
                level.left &= !(1 << slot);
                depth -= usize::from(level.left == 0);
                let (candidates, address) = (level.lanes & live, level.address);
                let node = self.read(address);
                (lanes, reference, credit) =
                    (candidates & self.meet_child(packet, node, slot), child(node, slot), credit - Self::STEP_COST);
                if lanes != 0 {
                    continue 'walk;
                }
            }
            return live;
        }
    }

    /// The lanes that meet one child.
    #[inline(always)]
    fn meet_child(&self, packet: Packet, node: &Node, slot: usize) -> u32 {
        let (state, planes) = (&*self.state, node.as_flattened());
        let (mut entry, mut exit) = (self.row(&state.start, packet), self.row(&state.end, packet));
        for axis in 0..3 {
            let (at, inverse) = (near_planes(packet.heading, axis) + slot, self.row(&state.inverse[axis], packet));
            entry = entry.max(entry.bits(planes[at]).mul_add(inverse, self.row(&state.near[axis], packet)));
            exit = exit.min(exit.bits(planes[at ^ 8]).mul_add(inverse, self.row(&state.far[axis], packet)));
        }
        entry.at_most(exit)
    }

    /// Gives the lanes that have a new candidate, and those that have ended.
    #[inline(always)]
    fn meet_leaf(&mut self, packet: Packet, leaf: &Node, lanes: u32) -> (u32, u32) {
        let (rays, mut best, axes) = (self.sheared(packet), self.no_best(packet), axes(packet.heading));
        for (index, primitive) in leaf[PRIMITIVES as usize].into_iter().enumerate() {
            let mut corners = [rays.origin; 3];
            for (corner, point) in corners.iter_mut().enumerate() {
                for (coordinate, axis) in point.iter_mut().zip(axes) {
                    *coordinate = coordinate.bits(leaf[3 * corner + axis][index]);
                }
            }
            let projection = Projection::new(corners, rays.origin, rays.slopes);
            let covered = projection.covers() & lanes;
            if primitive & HIDDEN == 0 && covered != 0 {
                self.improve(packet, &rays, &projection, primitive, covered, &mut best);
            }
        }
        if best.lanes != 0 {
            self.keep(packet, &best);
        }
        (best.lanes, self.settled(packet, best.lanes))
    }

    /// Gives each ray the children that are left of those that it meets.
    #[inline(always)]
    fn disband(&mut self, packet: Packet, depth: usize, live: u32) {
        for index in 0..depth.min(LEVELS) {
            let Level { keys, address, lanes, mut left } = self.state.levels[index];
            while left != 0 {
                let (slot, node) = (self.processor.nearest(&keys.map(|key| !key), left) % 8, self.read(address));
                left &= !(1 << slot);
                for lane in each((live & lanes & self.meet_child(packet, node, slot)).into()) {
                    self.state.push((packet.first + lane) % MAX_RAYS, child(node, slot), keys[slot]);
                }
            }
        }
    }
}

#[inline(always)]
fn child(node: &Node, slot: usize) -> u32 {
    node[CHILDREN as usize..].as_flattened()[slot % 8]
}
