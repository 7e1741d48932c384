//! Each method against the host's of the same name.

use std::fmt::Debug;

use umbel::{lang::glam::FloatExt, prelude::*};

use crate::twice::device;

/// What `traced` gives for each input.
fn run<A: Value, R: Value>(inputs: &[A], traced: impl Fn(Expr<A>) -> Expr<R>) -> Vec<R> {
    let device = device();
    let (from, to) = (device.buffer_from(inputs).unwrap(), device.buffer::<R>(inputs.len()).unwrap());
    let kernel = kernel_fn!(|from: &[A], to: &mut [R]| to[dispatch_id().x] = traced(from[dispatch_id().x]));
    device.compile(kernel).unwrap().dispatch(inputs.len(), &from, &to).unwrap();
    to.to_vec().unwrap()
}

fn pairs<T: Copy>(values: &[T]) -> Vec<[T; 2]> {
    values.iter().flat_map(|&a| values.iter().map(move |&b| [a, b])).collect()
}

/// Compares text, so that NaN equals NaN and the zeros differ.
fn agree<A: Value + Debug, R: Value + Debug>(
    name: &str,
    inputs: &[A],
    traced: impl Fn(Expr<A>) -> Expr<R>,
    plain: impl Fn(A) -> R,
) {
    for (&input, result) in inputs.iter().zip(run::<A, R>(inputs, traced)) {
        assert_eq!(format!("{result:?}"), format!("{:?}", plain(input)), "{name} of {input:?}");
    }
}

macro_rules! same {
    ($inputs:expr, |$a:ident, $b:ident| $($expression:expr),* $(,)?) => {$(
        #[allow(unused_variables)]
        agree(stringify!($expression), &$inputs, |[$a, $b]| $expression, |[$a, $b]| $expression);
    )*};
}

#[test]
fn integers() {
    macro_rules! each {
        ($($ty:ident)*) => {$(
            let inputs = pairs(&[0, 1, 2, 7, 100, $ty::MAX, $ty::MAX - 1, $ty::MIN, $ty::MIN + 1, 3u8.wrapping_neg() as i8 as $ty]);
            same!(inputs, |a, b| a.wrapping_add(b), a.wrapping_sub(b), a.wrapping_mul(b), a.wrapping_neg(), a & b | !a ^ 5, a >> 3);
            same!(inputs, |a, b| a.saturating_add(b), a.saturating_sub(b), a.abs_diff(b), a.clamp(1, 50), a.max(b).min(99));
            same!(inputs, |a, b| a.count_ones() + 100 * a.leading_zeros() + 10_000 * b.trailing_zeros(), a.reverse_bits());
            same!(inputs, |a, b| a.rotate_left(3), a.rotate_right(b.count_ones()));
            let inputs: Vec<_> = inputs.into_iter().filter(|&[_, b]| b != 0).collect();
            same!(inputs, |a, b| a / b, a % b, a.div_euclid(b), a.rem_euclid(b));
        )*};
    }
    each!(i8 u16 i32 u64);
    same!(pairs(&[1u32, 7, 8, u32::MAX]), |a, b| a.div_ceil(b));
    same!(pairs(&[-9i64, 0, 4]), |a, b| a.signum(), a.abs(), -a);
}

#[test]
fn floats() {
    let inputs = pairs(&[0.0, -0.0, 0.5, -0.75, 1.0, 2.5, -3.5, 1e10, f64::INFINITY, f64::NAN]);
    same!(
        inputs,
        |a, b| a + b,
        1.0 - a * b,
        a / b,
        a % b,
        -a,
        a.abs(),
        a.signum(),
        a.clamp(-1.0, 2.0),
        a.rem_euclid(b)
    );
    same!(
        inputs,
        |a, b| a.mul_add(b, 0.1),
        a.sqrt(),
        a.cbrt(),
        a.hypot(b),
        a.recip(),
        a.powf(b),
        a.powi(5),
        a.powi(-2),
        a.powi(0)
    );
    same!(inputs, |a, b| a.floor(), a.ceil(), a.trunc(), a.round(), a.round_ties_even(), a.fract(), a.copysign(b));
    same!(
        inputs,
        |a, b| a.exp(),
        a.exp2(),
        a.exp_m1(),
        a.ln(),
        a.ln_1p(),
        a.log2(),
        a.log10(),
        a.to_radians(),
        a.to_degrees()
    );
    same!(inputs, |a, b| a.sin(), a.sin_cos().1, a.tan(), a.asin(), a.acos(), a.atan(), a.atan2(b));
    same!(inputs, |a, b| a.sinh(), a.cosh(), a.tanh());
    // The reference device has more exact formulas for these than the host.
    same!(inputs, |a, b| (a.asinh() * 1e9).round(), (a.acosh() * 1e9).round(), (a.atanh() * 1e9).round());
    same!(inputs, |a, b| a.is_nan(), a.is_finite(), a.is_infinite(), a.is_sign_negative(), a.to_bits());
}

#[test]
fn shader_functions() {
    let inputs = [-1.25f32, 0.0, 1.5, 2.0, 4.0];
    agree("lerp", &inputs, |t| Float::from(1.0).lerp(3.0, t), |t| FloatExt::lerp(1.0, 3.0, t));
    assert_eq!(run::<f32, f32>(&inputs, |x| x.smoothstep(1.0, 3.0)), [0.0, 0.0, 0.15625, 0.5, 1.0]);
    assert_eq!(run::<f32, f32>(&inputs, |x| x.step(1.5) + x.saturate()), [0.0, 0.0, 2.0, 2.0, 2.0]);
    assert_eq!(run::<f32, f32>(&inputs, |x| x.fract_gl()), [0.75, 0.0, 0.5, 0.0, 0.0]);
    assert_eq!(run::<f32, f32>(&[4.0], |x| x.rsqrt()), [0.5]);
}

#[test]
fn casts() {
    let inputs = [-3.7f32, 0.0, 300.5, 1e20, f32::NAN];
    agree("casts", &inputs, |x| x.cast::<i32>().cast::<u32>().cast::<u64>(), |x| x as i32 as u32 as u64);
    agree("saturation", &inputs, |x| x.cast::<u8>(), |x| x as u8);
    agree(
        "bits",
        &inputs,
        |x| Float::from_bits(x.bitcast::<i32>().cast::<u32>() >> 1),
        |x| f32::from_bits(x.to_bits() >> 1),
    );
    agree("half", &inputs, |x| x.cast::<f16>() * Half::constant(0.5), |x| f16::from_f32(x) * f16::from_f32(0.5));
    agree("shift", &[1u8, 33], |count| 1u32 << count, |count| 1u32.wrapping_shl(count.into()));
}

#[test]
fn vectors() {
    let inputs =
        pairs(&[DVec3::new(1.0, -2.0, 3.0), DVec3::new(0.6, 0.0, -0.8), DVec3::new(4.0, -2.0, 0.25), DVec3::ZERO]);
    same!(
        inputs,
        |a, b| a.dot(b),
        a.cross(b),
        a.length(),
        a.distance(b),
        a.normalize(),
        a.normalize_or_zero(),
        a.reflect(b)
    );
    same!(
        inputs,
        |a, b| a.min_element(),
        a.max_element(),
        a.element_product(),
        a.extend(1.0),
        2.0 * a - b / 4.0 + DVec3::Y
    );
    same!(
        inputs,
        |a, b| a.cmplt(b),
        a.cmpge(b).any(),
        a.cmpeq(b).all(),
        a.cmpgt(b) | a.cmple(b) & a.cmpne(b),
        a.refract(b, 1.3)
    );
    agree(
        "select",
        &inputs,
        |[a, b]| select(a.cmplt(b), a, DVec3::ONE),
        |[a, b]| DVec3::select(a.cmplt(b), a, DVec3::ONE),
    );
}

#[test]
fn matrices() {
    let m4 =
        DMat4::from_cols_array(&[2.0, 1.0, -3.0, 0.5, 0.0, 4.0, 1.5, -1.0, 7.0, -2.0, 1.0, 3.0, 1.0, 5.0, -0.5, 2.0]);
    let m3 = DMat3::from_mat4(m4);
    macro_rules! close {
        ($m:expr) => {
            assert!(run(&[$m], |m| m.inverse()).into_iter().all(|inverse| $m.inverse().abs_diff_eq(inverse, 1e-12)));
            assert!((run::<_, f64>(&[$m], |m| m.determinant())[0] - $m.determinant()).abs() < 1e-12);
            same!([[$m, $m.transpose() * 2.0]], |a, b| a * b - a, a.transpose() + b, a * b.y_axis, -a / 2.0, 3.0 * a);
        };
    }
    close!(m4);
    close!(m3);
    close!(DMat2::from_mat3(m3));
    let point = DVec3::new(1.0, 2.0, 4.0);
    assert_eq!(run::<_, DVec3>(&[m4], |m| m.transform_point3(point)), [(m4 * point.extend(1.0)).truncate()]);
    assert_eq!(run::<_, f64>(&[m3], |m| (m + Double3x3::IDENTITY).trace()), [10.0]);
    let outer = run::<_, Mat2>(&[Vec2::new(1.0, 2.0)], |v| Float2x2::from_outer_product(v, Vec2::new(3.0, 5.0)));
    assert_eq!(outer, [Mat2::from_cols_array(&[3.0, 6.0, 5.0, 10.0])]);
}
