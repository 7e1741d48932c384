//! One triangle against a point or a box. It may have no area.

use umbel_lang::prelude::*;

/// `b` unless `a` is greater. It takes one instruction, where `max` takes three to ignore a NaN.
pub fn larger(a: Float, b: Float) -> Float {
    select(a.cmpgt(b), a, b)
}

fn smaller(a: Float, b: Float) -> Float {
    select(a.cmplt(b), a, b)
}

pub fn dot(a: Float3, b: Float3) -> Float {
    a.x.mul_add(b.x, a.y.mul_add(b.y, a.z * b.z))
}

/// `from - along * share`.
fn less(from: Float3, along: Float3, share: Float) -> Float3 {
    along.mul_add(-share, from)
}

/// One over the square of the length, or 0 for a vector with none.
fn per_square(vector: Float3) -> Float {
    let square = dot(vector, vector);
    select(square.cmpge(f32::MIN_POSITIVE), square.recip(), 0.0)
}

/// The square of the distance to a triangle, and the weights of its second and third corners at the closest point.
///
/// The plane's coordinates come by modified Gram-Schmidt, which stays accurate on slivers where a cross product does not.
pub fn closest([a, b, c]: [Float3; 3], point: Float3) -> (Float, Float2) {
    let (ab, ac, bc, ap, bp) = (b - a, c - a, c - b, point - a, point - b);
    let per_ab = per_square(ab);
    let (along, lean) = (dot(ap, ab) * per_ab, dot(ac, ab) * per_ab);
    let (rest, height) = (less(ap, ab, along), less(ac, ab, lean));
    let v = dot(rest, height) * per_square(height);
    let u = lean.mul_add(-v, along);
    let off_plane = less(rest, height, v);

    let on_edge = |offset: Float3, edge: Float3, share: Float| {
        let share = smaller(larger(share, Float::ZERO), Float::ONE);
        let off = less(offset, edge, share);
        (dot(off, off), share)
    };
    let first = on_edge(ap, ab, along);
    let second = on_edge(ap, ac, dot(ap, ac) * per_square(ac));
    let third = on_edge(bp, bc, dot(bp, bc) * per_square(bc));
    let edges = select(first.0.cmple(second.0), float2(first.1, 0.0), float2(0.0, second.1));
    let edges = select(smaller(first.0, second.0).cmple(third.0), edges, float2(1.0 - third.1, third.1));

    let is_inside = u.cmpge(0.0) & v.cmpgt(0.0) & (u + v).cmple(1.0);
    select(is_inside, (dot(off_plane, off_plane), float2(u, v)), (smaller(smaller(first.0, second.0), third.0), edges))
}

/// Whether no axis separates a triangle from a box. Touching counts.
pub fn meets_box(corners: [Float3; 3], low: Float3, high: Float3) -> Bool {
    let [a, b, c] = corners;
    // The part of the box round the triangle is finite, and no larger than that.
    let (low, high) = (low.max(a.min(b).min(c)), high.min(a.max(b).max(c)));
    let [a, b, c] = corners.map(|corner| corner - low);
    let (size, edges) = (high - low, [b - a, c - b, a - c]);
    let across = edges.into_iter().flat_map(|edge| Vec3::AXES.map(|axis| edge.cross(axis)));
    across.chain([edges[0].cross(edges[1])]).fold(low.cmple(high).all(), |meets, axis| {
        let [a, b, c] = [a, b, c].map(|corner| corner.dot(axis));
        meets & a.min(b).min(c).cmple(size.dot(axis.max(0.0))) & a.max(b).max(c).cmpge(size.dot(axis.min(0.0)))
    })
}

/// Half the solid angle of a triangle, positive from behind (Van Oosterom and Strackee, 1983).
pub fn half_angle(corners: [Float3; 3], point: Float3) -> Float {
    let [a, b, c] = corners.map(|corner| corner - point);
    // At about length 1, the products of three neither overflow nor vanish.
    let scale = a.abs().max(b.abs()).max(c.abs()).max_element().max(1e-30).recip();
    let (ab, ac) = ((corners[1] - corners[0]) * scale, (corners[2] - corners[0]) * scale);
    let [a, b, c] = [a, b, c].map(|offset| offset * scale);
    let [x, y, z] = [a, b, c].map(|offset| dot(offset, offset).sqrt());
    let volume = dot(a, ab.cross(ac));
    select(volume.cmpeq(0.0), 0.0, volume.atan2(x * y * z + dot(a, b) * z + dot(b, c) * x + dot(c, a) * y))
}
