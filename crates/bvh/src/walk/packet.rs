//! Rays that enter a mesh together and go the same way walk its tree as one, a ray to each lane. Once too few of them
//! share their steps, each takes what is left to its own stack.

use std::sync::atomic::Ordering;

use umbel_ir::{
    Trace, TraceMode,
    accel::{CHILDREN, HIDDEN, LEAF, MAX_DEPTH, NODE, NODE_MARGIN, PRIMITIVES},
};

use super::{
    MAX_RAYS, Walker, each, groups,
    node::{Node, Processor, key},
    state::{PerRay, axes, near_planes},
    vector::{Meeting, Projection, Vector},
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
struct Packet {
    first: usize,
    heading: u32,
    root: u32,
    instance: u32,
}

impl<P: Processor> Walker<'_, P> {
    /// Meeting a child or a leaf costs a packet as much as this many steps of single rays.
    const STEP_COST: i32 = if P::Wide::LANES == 16 { 3 } else { 1 };

    /// Of rays at the root of a mesh, walks those that are alike. Gives them, and those that have ended. The others of
    /// them have their next step on top of their stacks.
    #[inline(always)]
    pub(super) fn walk_packets(&mut self, rays: u64) -> (u64, u64) {
        let (mut walked, mut ended) = (0, 0);
        for first in groups::<P::Wide>(rays) {
            let (state, lanes) = (&*self.state, (rays >> first) as u32 & ((1 << P::Wide::LANES) - 1));
            let leader = (first + lanes.trailing_zeros() as usize) % MAX_RAYS;
            let packet = Packet {
                first,
                heading: state.heading[leader],
                root: state.root[leader],
                instance: state.instance[leader],
            };
            let any = self.processor.wide();
            let mut lanes = lanes & any.equal(&state.heading[first..], packet.heading);
            lanes &= any.equal(&state.instance[first..], packet.instance);
            // A ray that is not valid has its margins the wrong way round.
            lanes &= self.row(&state.near[0], packet).at_most(self.row(&state.far[0], packet));
            for slopes in &state.shear[..2] {
                lanes &= (self.row(slopes, packet) - any.splat(slopes[leader])).abs().at_most(any.splat(SPREAD));
            }
            if lanes.count_ones() as i32 > 2 * Self::STEP_COST {
                walked |= u64::from(lanes) << first;
                ended |= u64::from(lanes & !self.walk_packet(packet, lanes)) << first;
            }
        }
        (walked, ended)
    }

    #[inline(always)]
    fn row(&self, row: &PerRay<f32>, packet: Packet) -> P::Wide {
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
    fn meet_leaf(&mut self, packet: Packet, leaf: &Node, mut lanes: u32) -> (u32, u32) {
        let mut found = 0;
        let (wide, [x, y, z], entered) = (self.processor.wide(), axes(packet.heading), lanes);
        let state = &*self.state;
        let origin = [
            self.row(&state.turned[0], packet),
            self.row(&state.turned[1], packet),
            self.row(&state.turned[2], packet),
        ];
        let (slopes, scale) =
            ([self.row(&state.shear[0], packet), self.row(&state.shear[1], packet)], self.row(&state.shear[2], packet));
        let start = self.row(&state.start, packet);
        for (index, primitive) in leaf[PRIMITIVES as usize].into_iter().enumerate() {
            let mut corners = [origin; 3];
            for (corner, point) in corners.iter_mut().enumerate() {
                for (coordinate, axis) in point.iter_mut().zip([x, y, z]) {
                    *coordinate = wide.bits(leaf[3 * corner + axis][index]);
                }
            }
            let projection = Projection::new(corners, origin, slopes);
            let covered = projection.covers() & lanes;
            if primitive & HIDDEN != 0 || covered == 0 {
                continue;
            }
            let (meeting, end) = (projection.meet(scale), self.row(&self.state.end, packet));
            let mut met = covered & meeting.lanes & start.at_most(meeting.t) & meeting.t.at_most(end);
            let ties = met & (meeting.t.at_most(start) | end.at_most(meeting.t));
            if ties != 0 {
                let mut t = [0.0; 16];
                meeting.t.store(&mut t);
                for lane in each(ties.into()).map(|lane| lane % 16) {
                    met &= !(u32::from(!self.is_first((packet.first + lane) % MAX_RAYS, primitive, t[lane])) << lane);
                }
            }
            found |= met;
            lanes &= !self.keep(packet, primitive, Meeting { lanes: met, ..meeting });
        }
        (found, entered & !lanes)
    }

    /// Makes a triangle the first candidate of some lanes, and gives those that it ends.
    #[inline(always)]
    fn keep(&mut self, packet: Packet, primitive: u32, Meeting { t, u, v, lanes, fronts }: Meeting<P::Wide>) -> u32 {
        let ([_, flags, id, _], first) =
            (self.instance(packet.instance)[3], packet.first.min(MAX_RAYS - P::Wide::LANES));
        let flags = Trace::FOUND | flags & Trace::OPAQUE;
        let results: &mut [PerRay<f32>] = bytemuck::cast_slice_mut(self.walk.results);
        t.bits(flags).update(&mut results[Trace::FLAGS][first..], lanes);
        if self.walk.mode == TraceMode::Any {
            return lanes;
        }
        for (row, value) in [(Trace::T, t), (Trace::U, u), (Trace::V, v)] {
            value.update(&mut results[row][first..], lanes);
        }
        for (row, bits) in [(Trace::INSTANCE, packet.instance), (Trace::ID, id), (Trace::PRIMITIVE, primitive)] {
            t.bits(bits).update(&mut results[row][first..], lanes);
        }
        t.bits(flags | Trace::FRONT_FACE).update(&mut results[Trace::FLAGS][first..], lanes & fronts);
        t.update(&mut self.state.end[first..], lanes);
        if self.walk.mode == TraceMode::NextOrOpaque && flags & Trace::OPAQUE != 0 { lanes } else { 0 }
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
