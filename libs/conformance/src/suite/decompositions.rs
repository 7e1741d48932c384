//! The decompositions of small matrices, by the properties that define them, and their derivatives.

use umbel_lang::prelude::*;
use umbel_runtime::Device;

use super::{Cases, builtins::map, cases, expect};
use crate::outcome::Tested;

cases!("decompositions":
    of_2x2_f32, of_3x3_f32, of_2x2_f64, of_3x3_f64, derivatives_2x2, derivatives_3x3, derivatives_at_a_tie,
    second_derivatives,
);

/// The bound that the manual states, in steps of the type's epsilon.
const BOUND: f64 = 16.0;

fn rotation(rng: &mut fastrand::Rng, len: usize) -> DMat3 {
    let [x, y, z] = [(); 3].map(|()| 8.0 * rng.f64() - 4.0);
    DMat3::from_quat(DQuat::from_scaled_axis(if len == 2 { DVec3::Z * z } else { DVec3::new(x, y, z) }))
}

/// Matrices that are general, singular, inverted, graded, near ties and at the ends of the range. With two axes the last
/// row and column are zero.
fn samples(len: usize, epsilon: f64, greatest: f64) -> Vec<DMat3> {
    let mut rng = fastrand::Rng::with_seed(11);
    let mut sample = |index: usize| {
        let mut value = || match rng.u32(..6) {
            0 => 0.0,
            1 => 1.0,
            2 => 1.0 + epsilon.powf(rng.f64()),
            3 => epsilon.powf(3.0 * rng.f64()),
            _ => 2.0 * rng.f64(),
        } * if rng.bool() { 1.0 } else { -1.0 };
        let values = DMat3::from_diagonal(DVec3::new(value(), value(), value()));
        let (u, v) = (rotation(&mut rng, len), rotation(&mut rng, len));
        let matrix = match index % 5 {
            0 => DMat3::from_cols_array(&[(); 9].map(|()| rng.i32(-1..2).into())),
            1 => DMat3::from_cols_array(&[(); 9].map(|()| rng.f64() - 0.5)),
            2 => u * values * u.transpose(),
            3 => u * values,
            _ => u * values * v,
        };
        let corner = DMat3::from_diagonal(DVec3::new(1.0, 1.0, (len - 2) as f64));
        corner * matrix * corner * if index.is_multiple_of(7) { greatest.powf(2.0 * rng.f64() - 1.0) } else { 1.0 }
    };
    let count = std::env::var("UMBEL_SAMPLES").ok().and_then(|count| count.parse().ok()).unwrap_or(2000);
    (0..count).map(&mut sample).chain([DMat3::ZERO]).collect()
}

fn size(matrix: DMat3) -> f64 {
    matrix.to_cols_array().into_iter().map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0)
}

/// `u`, the singular values, `v`, the rotation, the stretch, the eigenvalues and the eigenvectors, from 3 by 3 corners.
type Decompose<T> = fn(Matrix3<T>) -> [Matrix3<T>; 7];

fn all_3x3<T: Real>(m: Matrix3<T>) -> [Matrix3<T>; 7] {
    let ((u, sigma, v), (rotation, stretch), (values, vectors)) = (m.svd(), m.polar(), m.symmetric_eigen());
    [u, Matrix3::from_diagonal(sigma), v, rotation, stretch, Matrix3::from_diagonal(values), vectors]
}

fn pad<T: Real>(m: Matrix2<T>, corner: Scalar<T>) -> Matrix3<T> {
    let zero = Scalar::<T>::ZERO;
    Matrix3::from_cols(m.x_axis.extend(zero), m.y_axis.extend(zero), Vector2::<T>::ZERO.extend(corner))
}

fn all_2x2<T: Real>(m: Matrix3<T>) -> [Matrix3<T>; 7] {
    let m = Matrix2::<T>::from_mat3(m);
    let ((u, sigma, v), (rotation, stretch), (values, vectors)) = (m.svd(), m.polar(), m.symmetric_eigen());
    let [sigma, stretch, values] =
        [Matrix2::from_diagonal(sigma), stretch, Matrix2::from_diagonal(values)].map(|m| pad(m, Scalar::ZERO));
    let [u, v, rotation, vectors] = [u, v, rotation, vectors].map(|m| pad(m, Scalar::ONE));
    [u, sigma, v, rotation, stretch, values, vectors]
}

fn holds<T: Real>(device: &Device, len: usize, f: Decompose<T>, round: fn(f64) -> T, widen: fn(T) -> f64) -> Tested {
    let (epsilon, greatest) = if size_of::<T>() == 4 { (f32::EPSILON.into(), 1e15) } else { (f64::EPSILON, 1e250) };
    let mut inputs: Vec<_> = samples(len, epsilon, greatest).iter().map(|m| m.to_cols_array_2d()).collect();
    inputs.extend([f64::NAN, f64::INFINITY].map(|bad| [[1.0, bad, 0.0], [0.0, 1.0, 0.0], [0.0; 3]]));
    let inputs: Vec<_> = inputs.into_iter().map(|columns| Mat { columns: columns.map(|c| c.map(round)) }).collect();
    let found = map::<_, [Mat<T, 3, 3>; 7]>(device, &inputs, |m| f(m.into()).map(Matrix::from))?;
    let widen = |m: Mat<T, 3, 3>| DMat3::from_cols_array_2d(&m.columns.map(|column| column.map(widen)));
    for (m, factors) in inputs.into_iter().map(widen).zip(found) {
        let factors @ [u, sigma, v, rotation, stretch, values, vectors] = factors.map(widen);
        if !m.is_finite() {
            expect::same(factors.map(|factor| factor.x_axis.x.is_nan()), [true; 7])?;
            continue;
        }
        let (symmetric, scale) = ((m + m.transpose()) / 2.0, size(sigma).max(f64::MIN_POSITIVE));
        let skew = |r: DMat3| if r.determinant() > 0.0 { size(r.transpose() * r - DMat3::IDENTITY) } else { f64::NAN };
        let errors = [
            size(u * sigma * v.transpose() - m) / scale,
            size(rotation * stretch - m) / scale,
            size(vectors * values * vectors.transpose() - symmetric) / scale,
            size(stretch - v * sigma * v.transpose()) / scale,
            skew(u),
            skew(v),
            skew(rotation),
            skew(vectors),
        ];
        let (s, e) = ([0, 1, 2].map(|i| sigma.col(i)[i]), [0, 1, 2].map(|i| values.col(i)[i]));
        let is_ordered = (1..len).all(|i| s[i - 1] >= s[i].abs() && e[i - 1] >= e[i]);
        if !(is_ordered && stretch == stretch.transpose() && errors.iter().all(|&error| error <= BOUND * epsilon)) {
            let errors = errors.map(|error| error / epsilon);
            return expect::fail(format!("{m} has the values {s:?} and {e:?}, with errors of {errors:.1?} epsilons"));
        }
    }
    Ok(())
}

fn of_2x2_f32(device: &Device) -> Tested {
    holds(device, 2, all_2x2, |x| x as f32, f64::from)
}

fn of_3x3_f32(device: &Device) -> Tested {
    holds(device, 3, all_3x3, |x| x as f32, f64::from)
}

fn of_2x2_f64(device: &Device) -> Tested {
    holds(device, 2, all_2x2, |x| x, |x| x)
}

fn of_3x3_f64(device: &Device) -> Tested {
    holds(device, 3, all_3x3, |x| x, |x| x)
}

const WEIGHTS: Mat3 = Mat3::from_cols_array(&[0.3, -0.7, 0.2, 0.9, 0.4, -0.5, -0.6, 0.1, 0.8]);
const DIRECTION: Mat3 = Mat3::from_cols_array(&[0.5, 0.2, -0.4, -0.3, 0.7, 0.6, 0.1, -0.8, -0.2]);

/// The slope of `f` along a direction in both modes must be that of a central difference. A thread evaluates each side.
fn slopes_agree(device: &Device, points: &[Mat3], f: impl Fn(Float3x3) -> Float) -> Tested {
    let step = 1.0 / 128.0;
    let sides: Vec<_> = points.iter().flat_map(|&m| [0.0, step, -step].map(|step| m + DIRECTION * step)).collect();
    let found = map::<_, Vec3>(device, &sides, |m| {
        let (value, forward) = jvp(&f, m, DIRECTION);
        float3(value, forward, gradient(&f, m).mul_entries(DIRECTION).element_sum())
    })?;
    let found = found.as_chunks::<3>().0;
    let differences = found.iter().flat_map(|[_, above, below]| [(above.x - below.x) / (2.0 * step); 2]);
    expect::near(found.iter().flat_map(|[at, ..]| [at.y, at.z]).collect(), differences, 3e-3)
}

/// With values far apart, and one of them inverted.
fn general() -> [Mat3; 2] {
    let turn = |z| Mat3::from_quat(Quat::from_scaled_axis(Vec3::new(0.1, -0.2, z)));
    [Vec3::new(3.0, 1.5, 0.5), Vec3::new(-1.0, 2.5, 0.2)]
        .map(|values| turn(0.4) * Mat3::from_diagonal(values) * turn(-0.3))
}

/// Uses every factor, in ways that do not depend on the signs of their columns.
fn weighed([u, sigma, v, rotation, stretch, values, vectors]: [Float3x3; 7]) -> Float {
    let scales = Mat3::from_diagonal(Vec3::new(1.0, -2.0, 0.5));
    let sum = u * scales * v.transpose() + sigma + rotation * 2.0 + stretch + values * 0.5;
    (sum + vectors * scales * vectors.transpose()).mul_entries(WEIGHTS).element_sum()
}

fn derivatives_2x2(device: &Device) -> Tested {
    slopes_agree(device, &general(), |m| weighed(all_2x2(m)))
}

fn derivatives_3x3(device: &Device) -> Tested {
    slopes_agree(device, &general(), |m| weighed(all_3x3(m)))
}

/// A material at rest is the commonest input. What has a derivative there gets it, and the rest is a fault.
fn derivatives_at_a_tie(device: &Device) -> Tested {
    let turned = Mat3::from_rotation_z(0.5) * Mat3::from_diagonal(Vec3::new(2.0, 2.0, 0.5));
    slopes_agree(device, &[Mat3::IDENTITY, turned, general()[0]], |m| {
        let mapped = m.map_singular_values(|value| value * value) + m.map_eigenvalues(|value| (value * 0.5).exp());
        (mapped + m.polar().0).mul_entries(WEIGHTS).element_sum() + m.svd().1.ln().element_sum()
    })?;

    let kernel = kernel_fn!(|matrices: &mut [Mat2]| {
        let i = dispatch_id().x;
        matrices[i] = gradient(|m| m.svd().0.x_axis.y, matrices[i]);
    });
    let line = line!() - 2;
    device.compile(kernel)?.dispatch(2, &device.buffer_from(&[Mat2::from_mat3(general()[0]), Mat2::IDENTITY])?)?;
    let error = expect::error(device.wait(), "singular vectors have no derivative")?.to_string();
    expect::same((error.contains(&format!("{}:{line}:", file!())), error.contains("thread (1, 0, 0)")), (true, true))
}

fn second_derivatives(device: &Device) -> Tested {
    let energy = |m: Float3x3| {
        let m = Float2x2::from_mat3(m);
        let (sigma, rotation) = (m.svd().1, m.polar().0);
        sigma.x * sigma.x * sigma.y + rotation.x_axis.y + m.map_eigenvalues(|value| value.sin()).y_axis.x
    };
    slopes_agree(device, &general(), |m| gradient(energy, m).mul_entries(WEIGHTS).element_sum())
}
