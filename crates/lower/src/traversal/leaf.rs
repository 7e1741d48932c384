//! A ray against the four primitives of a leaf.

use umbel_ir::{
    Trace,
    accel::{BOX_MARGIN, HIDDEN, PRIMITIVES},
};
use umbel_lang::prelude::*;

use super::search::{Aim, Best, Inside, Search};

/// Where a ray meets each primitive, if it does.
#[derive(Clone, Copy, DeviceValue)]
struct Meetings {
    is_met: Bool4,
    t: Float4,
    u: Float4,
    v: Float4,
    is_front: Bool4,
}

/// Woop, Benthin and Wald, "Watertight Ray/Triangle Intersection" (2013). Both triangles at an edge work out the same
/// two products for it. Those are compared, not subtracted, so that fusing cannot let a ray pass between them.
fn triangles(search: &Search, leaf: UInt, aim: Aim) -> Meetings {
    let offsets =
        |axis: UInt, origin: Float| [0u32, 3, 6].map(|corner| search.structure.floats(leaf + axis + corner) - origin);
    let z = offsets(aim.axes.z, aim.turned.z);
    let shear = |offsets: [Float4; 3], slope: Float| [0, 1, 2].map(|corner: usize| offsets[corner] - z[corner] * slope);
    let (x, y) =
        (shear(offsets(aim.axes.x, aim.turned.x), aim.shear.x), shear(offsets(aim.axes.y, aim.turned.y), aim.shear.y));

    let [a, b, c] = [(1usize, 2usize), (2, 0), (0, 1)].map(|(from, to)| (x[to] * y[from], y[to] * x[from]));
    let covers = a.0.cmpge(a.1) & b.0.cmpge(b.1) & c.0.cmpge(c.1) | a.0.cmple(a.1) & b.0.cmple(b.1) & c.0.cmple(c.1);
    // Seen edge on, a triangle's weights are all rounding, and could cover any ray in its plane.
    let spans = |[a, b, c]: [Float4; 3]| a.min(b).min(c).cmple(0.0) & a.max(b).max(c).cmpge(0.0);

    let [a, b, c] = [a, b, c].map(|(first, second)| first - second);
    let total = a + b + c;
    let (u, v) = (b * total.recip(), c * total.recip());
    Meetings {
        is_met: covers & spans(x) & spans(y) & total.cmpne(0.0),
        t: (z[0] + u * (z[1] - z[0]) + v * (z[2] - z[0])) * aim.shear.z,
        u,
        v,
        is_front: total.cmpgt(0.0) ^ Bool4::splat(aim.shear.z.cmplt(0.0)),
    }
}

fn boxes(search: &Search, leaf: UInt, aim: Aim) -> Meetings {
    let planes = [0u32, 1, 2, 3, 4, 5].map(|plane| search.structure.floats(leaf + plane));
    let magnitude = planes.iter().fold(Float4::ZERO, |most, plane| most.max(plane.abs()));
    let margin = (magnitude + aim.origin.abs().max_element()) * BOX_MARGIN;
    let (mut entry, mut exit) = (Float4::splat(search.request.ray.t_min), Float4::splat(f32::MAX));
    for (axis, (origin, inverse)) in aim.origin.to_array().into_iter().zip(aim.inverse.to_array()).enumerate() {
        let (low, high) = ((planes[axis] - margin - origin) * inverse, (planes[3 + axis] + margin - origin) * inverse);
        (entry, exit) = (entry.max(low.min(high)), exit.min(low.max(high)));
    }
    Meetings { is_met: entry.cmple(exit), t: entry, u: Float4::ZERO, v: Float4::ZERO, is_front: Bool4::ZERO }
}

fn best_of(search: &Search, inside: Inside, primitives: UInt4, meetings: Meetings, best: Best) -> Best {
    let (is_met, is_front) =
        ((meetings.is_met & (primitives & HIDDEN).cmpeq(0)).to_array(), meetings.is_front.to_array());
    let [t, u, v] = [meetings.t, meetings.u, meetings.v].map(Float4::to_array);
    let flags = inside.flags & (Trace::BOX | Trace::OPAQUE) | Trace::FOUND;
    primitives.to_array().into_iter().enumerate().fold(best, |best, (lane, primitive)| {
        let (uv, flags) = (float2(u[lane], v[lane]), select(is_front[lane], flags | Trace::FRONT_FACE, flags));
        let candidate = Best { t: t[lane], uv, instance: inside.instance, id: inside.id, primitive, flags };
        search.first(is_met[lane], candidate, best)
    })
}

/// The first of `best` and the leaf's candidates. The address has been clamped.
#[callable]
pub fn meet(search: &Search, leaf: UInt, inside: Inside, aim: Aim, best: Best) -> Best {
    let meetings = if search.mode.is_query() {
        if inside.flags & Trace::BOX != 0 { boxes(search, leaf, aim) } else { triangles(search, leaf, aim) }
    } else {
        triangles(search, leaf, aim)
    };
    let is_met = meetings.is_met & meetings.t.cmpge(search.start()) & meetings.t.cmple(best.t);
    if is_met.any() {
        best_of(search, inside, search.structure.words(leaf + PRIMITIVES), Meetings { is_met, ..meetings }, best)
    } else {
        best
    }
}
