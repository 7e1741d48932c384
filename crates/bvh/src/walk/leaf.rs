//! One ray against the four primitives of a leaf.

use glam::Vec4;
use umbel_ir::{
    Trace, TraceMode,
    accel::{BOX_MARGIN, HIDDEN, PRIMITIVES},
};

use super::{
    Walker, each,
    node::{Node, Processor, floats},
    state::axes,
    vector::{Meeting, Projection},
};

impl<P: Processor> Walker<'_, P> {
    /// Gives the rays that have ended.
    #[inline(always)]
    pub(super) fn meet_leaves(&mut self, rays: u64) -> u64 {
        let (mut covered, mut ended) = (0, 0);
        for ray in each(rays & !self.in_boxes) {
            covered |= u64::from(self.project(self.read(self.state.at[ray]), ray).covers() != 0) << ray;
        }
        for ray in each(covered) {
            ended |= u64::from(self.meet_triangles(ray)) << ray;
        }
        for ray in each(rays & self.in_boxes) {
            self.meet_boxes(ray);
        }
        ended
    }

    #[inline(always)]
    fn project(&self, leaf: &Node, ray: usize) -> Projection<Vec4> {
        let (state, [x, y, z]) = (&*self.state, axes(self.state.heading[ray]));
        let corner = |first: usize| [floats(leaf[first + x]), floats(leaf[first + y]), floats(leaf[first + z])];
        let own = |row: &[f32; _]| Vec4::splat(row[ray]);
        let origin = [own(&state.turned[0]), own(&state.turned[1]), own(&state.turned[2])];
        Projection::new([corner(0), corner(3), corner(6)], origin, [own(&state.shear[0]), own(&state.shear[1])])
    }

    /// Tells whether the ray has ended.
    #[inline(always)]
    fn meet_triangles(&mut self, ray: usize) -> bool {
        let leaf = self.read(self.state.at[ray]);
        let (projection, primitives) = (self.project(leaf, ray), &leaf[PRIMITIVES as usize]);
        let Meeting { t, u, v, lanes, fronts } = projection.meet(Vec4::splat(self.state.shear[2][ray]));
        let met = projection.covers() & lanes & self.in_range(t, ray) & !floats(*primitives).is_negative_bitmask();
        if self.walk.mode == TraceMode::Any {
            self.walk.results[Trace::FLAGS][ray] = u32::from(met != 0);
            return met != 0;
        }
        let mut is_found = false;
        for lane in each(met.into()).map(|lane| lane % 4) {
            let faces = (fronts >> lane & 1) * Trace::FRONT_FACE;
            is_found |= self.offer(ray, primitives[lane], [t[lane], u[lane], v[lane]], faces);
        }
        is_found
            && self.walk.mode == TraceMode::NextOrOpaque
            && self.walk.results[Trace::FLAGS][ray] & Trace::OPAQUE != 0
    }

    #[inline(always)]
    fn meet_boxes(&mut self, ray: usize) {
        let (leaf, state) = (self.read(self.state.at[ray]), &*self.state);
        let magnitude = (0..6).fold(Vec4::ZERO, |most, plane| most.max(floats(leaf[plane]).abs()));
        let margin = (magnitude + (0..3).fold(0.0, |most, axis| state.origin[axis][ray].abs().max(most))) * BOX_MARGIN;
        let (mut entry, mut exit) = (Vec4::splat(self.operand(Trace::T_MIN, ray)), Vec4::MAX);
        for axis in 0..3 {
            let meet = |plane: Vec4| (plane - state.origin[axis][ray]) * state.inverse[axis][ray];
            let (low, high) = (meet(floats(leaf[axis]) - margin), meet(floats(leaf[3 + axis]) + margin));
            (entry, exit) = (entry.max(low.min(high)), exit.min(low.max(high)));
        }
        for lane in each((entry.cmple(exit).bitmask() & self.in_range(entry, ray)).into()).map(|lane| lane % 4) {
            let primitive = leaf[PRIMITIVES as usize][lane];
            if primitive & HIDDEN == 0 {
                self.offer(ray, primitive, [entry[lane], 0.0, 0.0], 0);
            }
        }
    }

    #[inline(always)]
    fn in_range(&self, t: Vec4, ray: usize) -> u32 {
        (t.cmpge(Vec4::splat(self.state.start[ray])) & t.cmple(Vec4::splat(self.state.end[ray]))).bitmask()
    }

    /// Whether a candidate in the ray's range counts, and is the first so far. Only at either end can it fail to.
    #[inline(always)]
    pub(super) fn is_first(&self, ray: usize, primitive: u32, t: f32) -> bool {
        let (operands, results, own) = (self.walk.operands, &*self.walk.results, (self.state.instance[ray], primitive));
        let is_early = self.is_query
            && t == self.operand(Trace::FROM_T, ray)
            && own < (operands[Trace::FROM_INSTANCE][ray], operands[Trace::FROM_PRIMITIVE][ray]);
        let wins_tie =
            || results[Trace::FLAGS][ray] == 0 || own < (results[Trace::INSTANCE][ray], results[Trace::PRIMITIVE][ray]);
        !is_early && (t < self.state.end[ray] || t == self.state.end[ray] && wins_tie())
    }

    /// Keeps a candidate if it is the first, and tells whether it did.
    #[inline(always)]
    fn offer(&mut self, ray: usize, primitive: u32, [t, u, v]: [f32; 3], flags: u32) -> bool {
        if !self.is_first(ray, primitive, t) {
            return false;
        }
        let instance = self.state.instance[ray];
        let [_, more, id, _] = self.instance(instance)[3];
        let flags = Trace::FOUND | flags | more & (Trace::BOX | Trace::OPAQUE);
        let hit = [t.to_bits(), u.to_bits(), v.to_bits(), instance, id, primitive, flags];
        self.walk.results.iter_mut().zip(hit).for_each(|(row, bits)| row[ray] = bits);
        self.state.end[ray] = t;
        self.cull(ray);
        true
    }

    /// Removes from a ray's stack what starts past its end.
    #[inline(always)]
    pub(super) fn cull(&mut self, ray: usize) {
        let state = &mut *self.state;
        state.depth[ray] = self.processor.cull(&mut state.stacks[ray], state.depth[ray], state.end[ray]);
    }
}
