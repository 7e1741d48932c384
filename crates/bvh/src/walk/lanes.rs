//! One triangle against a ray in each lane.

use umbel_ir::{Trace, TraceMode};

use super::{
    MAX_RAYS, Walker, each,
    node::Processor,
    packet::Packet,
    state::PerRay,
    vector::{Meeting, Projection, Vector},
};

/// A packet's rays, each with its major axis last.
pub(super) struct Sheared<V> {
    pub origin: [V; 3],
    pub slopes: [V; 2],
    scale: V,
    pub start: V,
}

/// The first candidates, until they are [kept](Walker::keep).
#[derive(Clone, Copy)]
pub(super) struct Best<V> {
    /// The lanes that have a new one. In the others `t` is the ray's end.
    pub lanes: u32,
    pub t: V,
    u: V,
    v: V,
    primitive: V,
    fronts: u32,
}

impl<P: Processor> Walker<'_, P> {
    #[inline(always)]
    pub(super) fn sheared(&self, packet: Packet) -> Sheared<P::Wide> {
        let ([x, y, z], [first, second, scale]) = (&self.state.turned, &self.state.shear);
        Sheared {
            origin: [self.row(x, packet), self.row(y, packet), self.row(z, packet)],
            slopes: [self.row(first, packet), self.row(second, packet)],
            scale: self.row(scale, packet),
            start: self.row(&self.state.start, packet),
        }
    }

    #[inline(always)]
    pub(super) fn no_best(&self, packet: Packet) -> Best<P::Wide> {
        let t = self.row(&self.state.end, packet);
        Best { lanes: 0, t, u: t, v: t, primitive: t, fronts: 0 }
    }

    /// Takes a triangle in those of the lanes that it covers where it comes first.
    #[inline(always)]
    pub(super) fn improve(
        &mut self,
        packet: Packet,
        rays: &Sheared<P::Wide>,
        projection: &Projection<P::Wide>,
        primitive: u32,
        covered: u32,
        best: &mut Best<P::Wide>,
    ) {
        let Meeting { t, u, v, lanes, fronts } = projection.meet(rays.scale);
        let mut met = covered & lanes & rays.start.at_most(t) & t.at_most(best.t);
        if self.walk.mode == TraceMode::Any {
            best.lanes |= met;
            return;
        }
        let ties = met & (t.at_most(rays.start) | best.t.at_most(t));
        if ties != 0 {
            self.keep(packet, best);
            let mut distances = [0.0; 16];
            t.store(&mut distances);
            for lane in each(ties.into()).map(|lane| lane % 16) {
                met &=
                    !(u32::from(!self.is_first((packet.first + lane) % MAX_RAYS, primitive, distances[lane])) << lane);
            }
        }
        (best.t, best.u, best.v) = (t.choose(met, best.t), u.choose(met, best.u), v.choose(met, best.v));
        best.primitive = t.bits(primitive).choose(met, best.primitive);
        (best.lanes, best.fronts) = (best.lanes | met, best.fronts & !met | fronts & met);
    }

    /// Of the lanes that have a triangle of the packet's instance, those that need look no further.
    #[inline(always)]
    pub(super) fn settled(&self, packet: Packet, lanes: u32) -> u32 {
        match self.walk.mode {
            TraceMode::Any => lanes,
            TraceMode::NextOrOpaque if self.instance(packet.instance)[3][1] & Trace::OPAQUE != 0 => lanes,
            _ => 0,
        }
    }

    /// Makes the new candidates the results.
    #[inline(always)]
    pub(super) fn keep(&mut self, packet: Packet, best: &Best<P::Wide>) {
        let ([_, flags, id, _], first) =
            (self.instance(packet.instance)[3], packet.first.min(MAX_RAYS - P::Wide::LANES));
        let (Best { lanes, t, u, v, primitive, fronts }, flags) = (*best, Trace::FOUND | flags & Trace::OPAQUE);
        let results: &mut [PerRay<f32>] = bytemuck::cast_slice_mut(self.walk.results);
        t.bits(flags | Trace::FRONT_FACE)
            .choose(fronts, t.bits(flags))
            .update(&mut results[Trace::FLAGS][first..], lanes);
        if self.walk.mode != TraceMode::Any {
            for (row, value) in results.iter_mut().zip([t, u, v, t.bits(packet.instance), t.bits(id), primitive]) {
                value.update(&mut row[first..], lanes);
            }
            t.store(&mut self.state.end[first..]);
        }
    }
}
