//! Variables, arrays, structs and references to them.

use umbel::prelude::*;

#[derive(Clone, Copy, Value)]
#[repr(C)]
pub struct Body {
    position: Vec3,
    history: [f32; 4],
    tag: Tag,
}

#[derive(Clone, Copy, Value)]
#[repr(C)]
pub struct Tag(u8, bool);

const BODY: Body = Body { position: Vec3::X, history: [1.0, 2.0, 3.0, 4.0], tag: Tag(7, true) };

#[derive(Clone, Copy, DeviceValue)]
pub struct Ray {
    origin: Float3,
    length: Float,
}

mod plain_types {
    pub(super) use super::{Body as BodyExpr, Tag as TagExpr};
    pub const BODY: super::Body = super::BODY;
    pub use umbel::prelude::Vec3;

    #[derive(Clone, Copy)]
    pub struct Ray {
        pub origin: Vec3,
        pub length: f32,
    }
}

twice! {
    shared {}

    fn a_copy_is_a_snapshot(i, x) {
        let mut a = x;
        let (before, list, pair) = (a, vec![a, 1.0], Some(a));
        #[allow(clippy::clone_on_copy)]
        let cloned = a.clone();
        if i > 9 { a += 1.0; }
        a *= 3.0;
        a + before + list[0] + list[1] + pair.unwrap() + cloned
    }

    fn operands_are_read_in_order(i, x) {
        let mut a = x;
        let b = a + { a += i as f32; a } * a;
        a += { a *= 2.0; 1.0 };
        a + b
    }

    fn destructuring(i, x) {
        let (mut a, mut b) = (x, 1.0f32);
        for _ in 0..i % 7 { (a, b) = (b, a + b); }
        let mut pair = [a, b];
        [pair[1], _] = [pair[0] * 2.0, b];
        let [c, mut d] = pair;
        pair[0] = 0.0;
        if i > 30 { d = -d; }
        c + d + pair[0]
    }

    fn plain_functions_take_references(i, x) {
        let (mut a, mut b) = (x, i as f32);
        if i % 2 == 0 { std::mem::swap(&mut a, &mut b); }
        let mut v = float3(a, b, 3.0);
        for _ in 0..i % 3 { std::mem::swap(&mut v.x, &mut v.z); }
        let old = std::mem::replace(&mut b, x * x);
        v.x - 2.0 * v.z + old * b
    }

    fn references(i, x) {
        let mut a = [x, 1.0, 2.0];
        let r = &mut a[0];
        if i > 3 { *r += 1.0; }
        for e in a.iter_mut() { if *e < 1.5 { *e *= 3.0; } }
        for e in &mut a { *e += 0.5; }
        let mut sum = 0.0;
        for e in &a { sum += e; }
        sum + a.map(|e| e * x)[2]
    }

    fn structs(i, x) {
        let mut body = BODY;
        if x > 0.0 { body.tag.1 = false; body.position.y += x; }
        body.tag.0 += i as u8;
        let copy = body;
        body = BodyExpr { position: Vec3::ONE, tag: TagExpr { 0: 1, 1: i > 4 }, ..copy };
        let mut ray = Ray { origin: copy.position, length: 2.0 };
        if body.tag.1 { ray = Ray { length: x, ..ray }; }
        ray.origin.dot(body.position) * ray.length + copy.tag.0 as f32 + body.history[3]
    }

    fn host_data_holds_device_values(i, x) {
        let mut terms = Vec::new();
        let mut count: usize = 0;
        for w in [1.0, 2.0, 3.0] { terms.push(x * w); count += 1; }
        terms[0] += terms[count - 1];
        terms = terms.into_iter().rev().collect();
        let mut r: Float = 0.0;
        if i > 5 {
            let mut local = vec![x];
            local.push(x * x);
            for e in local.iter_mut() { *e += 1.0; }
            r = local[0] + local[1];
        }
        r + terms[2]
    }

    fn vectors_and_matrices(i, x) {
        let mut v = float3(x, 1.0, i as f32);
        let mut m = Float3x3::from_cols(v, v.zxy(), Vec3::Z);
        if i % 3 == 0 { m.y_axis.z -= 2.0; m *= 0.5; }
        v = m * v + 2.0 * v.cross(Vec3::Y) - Vec3::ONE * x;
        v[1] += v.zx().dot(float2(0.5, x));
        let equal: Bool = v == float3(v.x, v.y, v.z.max(3.0));
        (m.transpose() * m * v).element_sum() + equal as i32 as f32
    }
}

/// Device indices, which plain Rust would need cast to `usize`.
#[test]
fn arrays_take_device_indices() {
    const WEIGHTS: [f32; 3] = [0.5, 1.5, 2.5];

    #[callable]
    fn traced(i: UInt, x: Float) -> Float {
        let (mut grid, mut body, mut ones, mut one) = ([[0.0; 3]; 4], BODY, [1.0; 100], [x]);
        for k in 0..i {
            grid[k % 4][k % 3] += x;
            body.history[k % 4] *= WEIGHTS[k % 3];
            body.position[k % 3] += 1.0;
            ones[k] = ones[k + 1] + x;
            one[k / 64] += 1.0;
        }
        let (values, list) = ([x, x + 1.0], vec![x * x, 4.0]);
        grid[1][1..][i % 2] += 8.0;
        grid[i % 4][2]
            + grid[1][i % 3]
            + body.history[i % 4]
            + body.position[i % 3]
            + ones[i / 2]
            + one[0]
            + values[i % 2] * list[i / 2 % 2]
    }

    crate::twice::compare(traced, |i, x| {
        let i = i as usize;
        let (mut grid, mut body, mut ones, mut one) = ([[0.0; 3]; 4], BODY, [1.0; 100], x);
        for k in 0..i {
            grid[k % 4][k % 3] += x;
            body.history[k % 4] *= WEIGHTS[k % 3];
            body.position[k % 3] += 1.0;
            ones[k] = ones[k + 1] + x;
            one += 1.0;
        }
        grid[1][1 + i % 2] += 8.0;
        grid[i % 4][2]
            + grid[1][i % 3]
            + body.history[i % 4]
            + body.position[i % 3]
            + ones[i / 2]
            + one
            + [x, x + 1.0][i % 2] * [x * x, 4.0][i / 2 % 2]
    });
}

#[test]
fn swizzles_can_be_assigned() {
    #[callable]
    fn flip(v: &mut Float4) {
        v.xw() = v.wx();
    }

    #[callable]
    fn traced(i: UInt, x: Float) -> Float {
        let mut v = float4(x, 1.0, 2.0, 3.0);
        if i > 4 {
            v.zx() += float2(x, 5.0);
        }
        v.yzw() *= 2.0;
        v.yx() = v.xy();
        flip(&mut v);
        v.dot(float4(1.0, 16.0, 256.0, 4096.0))
    }

    crate::twice::compare(traced, |i, x| {
        let (z, x) = if i > 4 { (2.0 + x, x + 5.0) } else { (2.0, x) };
        Vec4::new(6.0, x, 2.0 * z, 2.0).dot(Vec4::new(1.0, 16.0, 256.0, 4096.0))
    });
}
