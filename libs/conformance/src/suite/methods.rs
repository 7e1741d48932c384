//! The methods and operators of device values. Each expression is also evaluated on Rust's and glam's own types.

use umbel_ir::Constant;
use umbel_lang::{Value, prelude::*};
use umbel_runtime::Device;

use super::{Cases, expect, table};
use crate::outcome::Tested;

/// An expression's text, and the expression on the device and on the host.
type Twin<A, R> = (&'static str, fn(Expr<A>, Expr<A>) -> Expr<R>, fn(A, A) -> R);

macro_rules! twins {
    ($cases:ident $name:literal: $from:ty => $to:ty, $inputs:expr, $tolerance:expr, |$a:ident, $b:ident| $($expression:expr),+ $(,)?) => {
        #[allow(unused_variables, reason = "some expressions have one operand")]
        let twins: &[Twin<$from, $to>] = &[$((stringify!($expression), |$a, $b| $expression, |$a, $b| $expression)),+];
        let twins = twins.to_vec();
        $cases.add(concat!("methods/", $name), move |device| agree(device, &$inputs, $tolerance, &twins));
    };
}

pub fn add(cases: &mut Cases) {
    integers(cases);
    floats(cases);
    vectors(cases);
    matrices(cases);
}

const SIGNED: [i32; 11] = [0, 1, -1, 2, -7, -8, 33, 1000, 0x1234_5678, i32::MAX, i32::MIN];
const UNSIGNED: [u32; 9] = [0, 1, 2, 7, 31, 33, 0x1234_5678, 1 << 31, u32::MAX];
const FLOATS: [f32; 12] =
    [0.0, 1.0, -1.0, 0.5, -2.5, 3.5, 0.1, 1e10, -7.25, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];

fn integers(cases: &mut Cases) {
    twins!(cases "i32/wrapping": i32 => i32, SIGNED, 0.0, |a, b|
        a.wrapping_add(b), a.wrapping_sub(b), a.wrapping_mul(b), a.wrapping_neg(), a.saturating_add(b),
        a.saturating_sub(b), a.min(b), a.max(b), a.clamp(-3, 40), a.signum(), a.reverse_bits(), a.rotate_left(7),
        a.rotate_right(32), a & b, a | b, a ^ b, !a, a >> 1, a << 3, a >> (b & 31), a / 2, a % 2, a / 7, a % -7);
    twins!(cases "i32/small": i32 => i32, [-100, -7, -2, -1, 1, 2, 3, 50], 0.0, |a, b|
        a + b, a - b, a * b, a / b, a % b, -a, a.abs(), a.rem_euclid(b), a.div_euclid(b), 5 - a, 100 / b, 2 * a + 1);
    twins!(cases "i32/counts": i32 => u32, SIGNED, 0.0, |a, b|
        a.count_ones(), a.leading_zeros(), a.trailing_zeros(), a.abs_diff(b));
    twins!(cases "u32": u32 => u32, UNSIGNED, 0.0, |a, b|
        a.wrapping_mul(b), a.saturating_add(b), a.saturating_sub(b), a.min(b), a.max(b), a.abs_diff(b), a / (b | 1),
        a % (b | 1), a.div_ceil(b | 1), a >> 1, a.rotate_left(b), a.rotate_right(b), a.clamp(2, 1 << 31));
}

fn floats(cases: &mut Cases) {
    twins!(cases "f32/exact": f32 => f32, FLOATS, 0.0, |a, b|
        a + b, a - b, a * b, a / b, a % b, -a, 1.0 - a, (a + b) - b, a * 0.0, a / 3.0, a * b + 0.1, a.mul_add(b, 0.1),
        a.abs(), a.min(b), a.max(b), a.clamp(-1.0, 2.0), a.signum(), a.rem_euclid(b), a.sqrt(), a.recip(), a.floor(),
        a.ceil(), a.trunc(), a.round(), a.round_ties_even(), a.fract(), a.copysign(-1.0));
    twins!(cases "f32/functions": f32 => f32, FLOATS, 1e-6, |a, b|
        a.cbrt(), a.hypot(b), a.exp(), a.exp2(), a.exp_m1(), a.ln(), a.ln_1p(), a.log2(), a.log10(), a.powf(b),
        a.powi(5), a.powi(-2), a.powi(0), a.sin(), a.cos(), a.sin_cos().1, a.tan(), a.asin(), a.acos(), a.atan(),
        a.atan2(b), a.sinh(), a.cosh(), a.tanh(), a.asinh(), a.acosh(), a.atanh(), a.to_radians(), a.to_degrees());
    twins!(cases "f32/classes": f32 => bool, FLOATS, 0.0, |a, b|
        a.is_nan(), a.is_finite(), a.is_infinite(), (-a.max(-9.0)).is_sign_negative(), a.is_nan() ^ !b.is_finite());
    twins!(cases "f64": f64 => f64, FLOATS.map(f64::from), 0.0, |a, b|
        a + b, a * 0.1, a / b, a % b, a.sqrt(), a.mul_add(b, 0.1), a.round(), a.signum(), a.fract());
}

/// Numbers with few digits, so that sums in any order agree.
fn samples<const N: usize>() -> [[f32; N]; 6] {
    let mut rng = fastrand::Rng::with_seed(5);
    [(); 6].map(|()| [(); N].map(|()| rng.i32(-16..16) as f32 / 4.0 + 0.125))
}

fn vectors(cases: &mut Cases) {
    use umbel_lang::glam::swizzles::*;

    twins!(cases "Vec3/exact": Vec3 => Vec3, samples().map(Vec3::from), 0.0, |a, b|
        a + b, a - b, a * b, a / b, -a, a * 2.0, 2.0 * a, a / b.x, b.y * a, a + Vec3::Y, a.cross(b), a.min(b), a.max(b),
        a.abs(), a.floor(), a.fract_gl(), a.signum(), a.clamp(Vec3::ZERO, Vec3::ONE), a.mul_add(b, a), a.zxy(),
        a.xxz(), a.yz().extend(b.x), a.extend(b.z).wzy(), a.lerp(b, 0.25), a.reflect(Vec3::Z));
    twins!(cases "Vec3/rounded": Vec3 => Vec3, samples().map(Vec3::from), 1e-5, |a, b|
        a.normalize(), (a - b).normalize_or_zero(), a.exp(), a.abs().powf(1.5), a.normalize().refract(Vec3::Y, 0.8));
    twins!(cases "Vec4/sums": Vec4 => f32, samples().map(Vec4::from), 1e-6, |a, b|
        a.dot(b), a.length(), a.length_squared(), a.distance(b), a.element_sum(), a.element_product(), a.min_element(),
        a.max_element(), a.xy().perp_dot(b.zw()), a[2] - b.w);
    twins!(cases "Vec2/comparisons": Vec2 => bool, samples().map(Vec2::from), 0.0, |a, b|
        a.cmplt(b).any(), a.cmple(b).all(), a.cmpgt(b).all(), a.cmpge(b).any(), a.cmpeq(b).all(), a.cmpne(b).any(),
        (a.cmplt(b) & !a.cmplt(Vec2::ZERO)).any());
    twins!(cases "IVec4": IVec4 => IVec4, samples().map(|x| (Vec4::from(x) * 8.0).as_ivec4()), 0.0, |a, b|
        a + b, a * b, a / b, a % b, a & b, a ^ 5, a << 2, a >> 1, a.abs(), a.min(b), a.rem_euclid(b), a.wzyx(), 3 - a);
}

fn matrices(cases: &mut Cases) {
    twins!(cases "Mat2": Mat2 => Mat2, samples().map(|x| Mat2::from_cols_array(&x)), 1e-5, |a, b|
        a * b, a + b, a - b, -a, a * 2.0, a.transpose(), a.inverse(), a * b.determinant());
    twins!(cases "Mat3": Mat3 => Mat3, samples().map(|x| Mat3::from_cols_array(&x)), 1e-4, |a, b|
        a * b, a * Mat3::IDENTITY, a / 4.0, a.transpose(), a.inverse(), a * b.determinant());
    twins!(cases "Mat4": Mat4 => Mat4, samples().map(|x| Mat4::from_cols_array(&x)), 1e-4, |a, b|
        a * b, a.transpose(), a.inverse(), a * b.determinant());
    twins!(cases "Mat4/vectors": Mat4 => Vec4, samples().map(|x| Mat4::from_cols_array(&x)), 0.0, |a, b|
        a * b.z_axis, a * Vec4::W, a.transpose().y_axis);
}

fn scalars<T: Value>(value: T) -> Vec<Constant> {
    let (mut bytes, mut scalars) = (vec![0; size_of::<T>()], Vec::new());
    value.write(&mut bytes);
    T::layout().for_each_scalar(&mut |offset, ty| scalars.push(Constant::read(ty, &bytes[offset as usize..])));
    scalars
}

/// Tries every pair of inputs. `tolerance` is relative.
fn agree<A: Value, R: Value>(device: &Device, inputs: &[A], tolerance: f64, twins: &[Twin<A, R>]) -> Tested {
    let kernel = kernel_fn!(|inputs: &[A], out: &mut Array3<R>| {
        let at = dispatch_id().xy();
        for (which, twin) in twins.iter().enumerate() {
            out[at.extend(which as u32)] = twin.1(inputs[at.x], inputs[at.y]);
        }
    });
    let out = device.array([inputs.len(), inputs.len(), twins.len()])?;
    device.compile(kernel)?.dispatch([inputs.len(); 2], &device.buffer_from(inputs)?, &out)?;

    let pairs = inputs.iter().flat_map(|&a| inputs.iter().map(move |&b| (a, b)));
    let uses = pairs.flat_map(|(a, b)| twins.iter().map(move |twin| (twin.0, [a, b], twin.2(a, b))));
    for ((text, operands, wanted), found) in uses.zip(out.to_vec()?) {
        let (wanted, found) = (scalars(wanted), scalars(found));
        let is_near = |(wanted, found): (&Constant, &Constant)| {
            let (x, y) = (wanted.float(), found.float());
            x == y || x.is_nan() && y.is_nan() || x.is_finite() && (x - y).abs() <= tolerance * x.abs()
        };
        if !wanted.iter().zip(&found).all(is_near) && !table::is_flushed(device, &wanted) {
            let show = |values: Vec<Constant>| values.iter().map(Constant::to_string).collect::<Vec<_>>().join(" ");
            let ([a, b], wanted, found) = (operands.map(scalars).map(show), show(wanted), show(found));
            return expect::fail(format!("`{text}` with a = {a} and b = {b} should be {wanted}, but is {found}"));
        }
    }
    Ok(())
}
