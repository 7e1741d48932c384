//! The step that meets a leaf. Its arithmetic is that of the library which other devices run, so hits agree to the bit.

use glam::{BVec4A, Vec4};
use umbel_ir::{
    Trace, TraceMode,
    accel::{BOX_MARGIN, HIDDEN, PRIMITIVES},
};

use super::{
    Walker, each, floats,
    node::{Node, Nodes},
};

/// Four triangles as a ray sees them that goes along z from the origin: Woop, Benthin and Wald, "Watertight
/// Ray/Triangle Intersection" (2013). Both triangles at an edge work out the same two products for it, so no ray passes
/// between them.
struct Projection {
    /// Of each corner.
    x: [Vec4; 3],
    y: [Vec4; 3],
    z: [Vec4; 3],
    /// The area opposite each corner.
    weights: [Vec4; 3],
}

impl Projection {
    #[inline(always)]
    fn covers(&self) -> BVec4A {
        let [a, b, c] = self.weights;
        a.min(b).min(c).cmpge(Vec4::ZERO) | a.max(b).max(c).cmple(Vec4::ZERO)
    }

    /// Seen edge on, a triangle's weights are all rounding, and could cover any ray in its plane.
    #[inline(always)]
    fn is_around(&self) -> BVec4A {
        let spans = |[a, b, c]: [Vec4; 3]| a.min(b).min(c).cmple(Vec4::ZERO) & a.max(b).max(c).cmpge(Vec4::ZERO);
        spans(self.x) & spans(self.y)
    }
}

impl<N: Nodes> Walker<'_, N> {
    /// Gives the rays that have ended.
    #[inline(always)]
    pub(super) fn meet_leaves(&mut self, rays: u64) -> u64 {
        let (mut covered, mut ended) = (0, 0);
        for ray in each(rays & !self.in_boxes) {
            covered |= u64::from(self.project(self.read(self.state.at[ray]), ray).covers().any()) << ray;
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
    fn project(&self, leaf: &Node, ray: usize) -> Projection {
        let state = &*self.state;
        let major = state.major[ray] as usize & 3;
        // The two axes after the major one, from a table of two bits each.
        let axes = [0b00_10_01 >> (2 * major) & 3, 0b01_00_10 >> (2 * major) & 3, major];
        let [mut x, mut y, mut z] = [[Vec4::ZERO; 3]; 3];
        for corner in 0..3 {
            let offset = |axis: usize| floats(leaf[3 * corner + axes[axis]]) - state.turned[axis][ray];
            z[corner] = offset(2);
            x[corner] = offset(0) - z[corner] * state.shear[0][ray];
            y[corner] = offset(1) - z[corner] * state.shear[1][ray];
        }
        let weight = |from: usize, to: usize| x[to] * y[from] - y[to] * x[from];
        Projection { x, y, z, weights: [weight(1, 2), weight(2, 0), weight(0, 1)] }
    }

    /// Tells whether the ray has ended.
    #[inline(always)]
    fn meet_triangles(&mut self, ray: usize) -> bool {
        let leaf = self.read(self.state.at[ray]);
        let projection @ Projection { z: [a, b, c], weights, .. } = self.project(leaf, ray);
        let (total, scale) = (weights[0] + weights[1] + weights[2], self.state.shear[2][ray]);
        let (u, v) = (weights[1] * total.recip(), weights[2] * total.recip());
        let t = (a + u * (b - a) + v * (c - a)) * scale;
        let met = projection.covers() & projection.is_around() & self.is_in_range(t, ray);
        let met = met.bitmask() & !floats(leaf[PRIMITIVES as usize]).is_negative_bitmask();
        if self.walk.mode == TraceMode::Any {
            self.walk.results[Trace::FLAGS][ray] = u32::from(met != 0);
            return met != 0;
        }
        let mut is_found = false;
        for lane in each(met.into()).map(|lane| lane % 4) {
            let faces = if (total[lane] > 0.0) == (scale > 0.0) { Trace::FRONT_FACE } else { 0 };
            is_found |= self.offer(ray, leaf[PRIMITIVES as usize][lane], [t[lane], u[lane], v[lane]], faces);
        }
        is_found && self.walk.mode == TraceMode::NextOrOpaque && self.state.record[ray][1] & Trace::OPAQUE != 0
    }

    #[inline(always)]
    fn meet_boxes(&mut self, ray: usize) {
        let (leaf, state) = (self.read(self.state.at[ray]), &*self.state);
        let magnitude = (0..6).fold(Vec4::ZERO, |most, plane| most.max(floats(leaf[plane]).abs()));
        let margin = (magnitude + (0..3).fold(0.0, |most, axis| state.origin[axis][ray].abs().max(most))) * BOX_MARGIN;
        let (mut entry, mut exit) = (Vec4::splat(self.operand(Trace::T_MIN, ray)), Vec4::INFINITY);
        for axis in 0..3 {
            let meet = |plane: Vec4| (plane - state.origin[axis][ray]) * state.inverse[axis][ray];
            let (low, high) = (meet(floats(leaf[axis]) - margin), meet(floats(leaf[3 + axis]) + margin));
            (entry, exit) = (entry.max(low.min(high)), exit.min(low.max(high)));
        }
        for lane in each((entry.cmple(exit) & self.is_in_range(entry, ray)).bitmask().into()).map(|lane| lane % 4) {
            let primitive = leaf[PRIMITIVES as usize][lane];
            if primitive & HIDDEN == 0 {
                self.offer(ray, primitive, [entry[lane], 0.0, 0.0], 0);
            }
        }
    }

    #[inline(always)]
    fn is_in_range(&self, t: Vec4, ray: usize) -> BVec4A {
        t.cmpge(Vec4::splat(self.state.start[ray])) & t.cmple(Vec4::splat(self.state.end[ray]))
    }

    /// Keeps a candidate if it is the first so far of those that count, and tells whether it did.
    #[inline(always)]
    fn offer(&mut self, ray: usize, primitive: u32, [t, u, v]: [f32; 3], flags: u32) -> bool {
        let rank = |instance: u32, primitive: u32| u64::from(instance) << 32 | u64::from(primitive);
        let (operands, instance) = (self.walk.operands, self.state.instance[ray]);
        let own = rank(instance, primitive);
        let is_early = self.walk.mode.is_query()
            && t == self.operand(Trace::FROM_T, ray)
            && own < rank(operands[Trace::FROM_INSTANCE][ray], operands[Trace::FROM_PRIMITIVE][ray]);
        let state = &mut *self.state;
        if is_early || t > state.end[ray] || t == state.end[ray] && own >= state.best[ray] {
            return false;
        }
        (state.end[ray], state.best[ray]) = (t, own);
        state.depth[ray] = self.nodes.cull(&mut state.stacks[ray], state.depth[ray], t);
        let [_, more, id, _] = state.record[ray];
        let flags = Trace::FOUND | flags | more & (Trace::BOX | Trace::OPAQUE);
        let hit = [t.to_bits(), u.to_bits(), v.to_bits(), instance, id, primitive, flags];
        self.walk.results.iter_mut().zip(hit).for_each(|(row, bits)| row[ray] = bits);
        true
    }
}
