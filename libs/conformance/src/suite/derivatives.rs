//! Derivatives inside a kernel, against those worked out by hand.

use umbel_lang::{Traced, prelude::*};
use umbel_runtime::{Device, Error};

use super::{Cases, cases, expect};
use crate::outcome::Tested;

cases!("derivatives":
    product_with_a_counted_sum, unselected_values_add_nothing, kinks, vectors_and_matrices, structs_and_arrays,
    early_exits, every_loop_length, a_long_loop, a_large_state, captured_values, hessians, nested_modes,
    detached_values, custom_rules, mixed_precision, warps, refusals,
);

/// Two kinds of derivative of one function of a `Float3`, at each point: by reverse mode, then by forward mode.
fn both_modes(device: &Device, points: &[Vec3], f: impl Fn(Float3) -> Float) -> Tested<Vec<f32>> {
    let slopes = device.buffer::<Vec3>(2 * points.len())?;
    let shader = device.compile(kernel_fn!(|points: &[Vec3], slopes: &mut [Vec3]| {
        let i = dispatch_id().x;
        let columns = jacobian(&f, points[i]);
        slopes[i] = gradient(&f, points[i]);
        slopes[points.len() + i] = float3(columns[0], columns[1], columns[2]);
    }))?;
    shader.dispatch(points.len(), &device.buffer_from(points)?, &slopes)?;
    Ok(slopes.to_vec()?.iter().flat_map(Vec3::to_array).collect())
}

/// Both modes must give `wanted` at each point.
#[track_caller]
fn check(device: &Device, points: &[Vec3], f: impl Fn(Float3) -> Float, wanted: impl Fn(Vec3) -> Vec3) -> Tested {
    let wanted = points.iter().chain(points).flat_map(|&point| wanted(point).to_array());
    expect::near(both_modes(device, points, f)?, wanted, 1e-4)
}

const POINTS: [Vec3; 3] = [Vec3::new(0.5, -1.25, 2.0), Vec3::new(-0.75, 0.25, 1.0), Vec3::new(1.5, 1.75, -0.5)];

#[callable]
fn square_times_sum(x: Float, s: Float, n: UInt) -> Float {
    let g = x * x;
    let mut acc = 0.0;
    for _ in 0..n {
        acc += s;
    }
    g * acc
}

fn product_with_a_counted_sum(device: &Device) -> Tested {
    let out = device.buffer::<Vec3>(2)?;
    let shader = device.compile(kernel_fn!(|input: &[Vec2], n: &[u32], out: &mut [Vec3]| {
        let (y, slope) = vjp(|p| square_times_sum(p.x, p.y, n[0]), input[0], 1.0f32);
        out[0] = float3(y, slope.x, slope.y);
        let (y, slope) = vjp(|p| square_times_sum(p.x, p.y, 4), Vec2::new(3.0, 2.0), 1.0f32);
        out[1] = float3(y, slope.x, slope.y);
    }))?;
    shader.dispatch(1, &device.buffer_from(&[Vec2::new(3.0, 2.0)])?, &device.buffer_from(&[4])?, &out)?;
    expect::all(out.to_vec()?, [Vec3::new(72.0, 48.0, 36.0); 2])
}

#[callable]
fn guarded_roots(p: Float3) -> Float {
    let branched = if p.y > 0.0 { p.y.ln() } else { 0.0 };
    select(p.x > 0.0, p.x.sqrt(), 0.0) + branched + select(p.z > 0.0, p.x * p.z.sqrt() / p.z, 0.0)
}

fn unselected_values_add_nothing(device: &Device) -> Tested {
    check(device, &[Vec3::NEG_ONE, Vec3::ZERO], guarded_roots, |_| Vec3::ZERO)?;
    check(device, &[Vec3::ZERO, Vec3::new(3.0, 0.0, 4.0)], |p| p.length(), Vec3::normalize_or_zero)?;
    check(device, &[Vec3::splat(2.0)], |p| p.x.clamp(-1.0, 1.0).acos() + p.y.min((-p.z).sqrt()), |_| Vec3::Y)?;
    check(
        device,
        &[Vec3::ZERO],
        |p| p.x.hypot(p.y) + p.y.atan2(p.z) + p.z.powf(0.5) + p.normalize_or_zero().x,
        |_| Vec3::ZERO,
    )?;
    let out = device.buffer::<Vec3>(3)?;
    let constants = device.compile(kernel_fn!(|out: &mut [Vec3]| {
        out[0] = gradient(guarded_roots, Vec3::NEG_ONE);
        out[1] = gradient(guarded_roots, Vec3::ZERO);
        out[2] = gradient(|p| p.length(), Vec3::ZERO);
    }))?;
    constants.dispatch(1, &out)?;
    expect::all(out.to_vec()?, [Vec3::ZERO; 3])
}

fn kinks(device: &Device) -> Tested {
    // This is smooth, though its parts are not.
    let softplus = |x: Float| x.max(0.0) + (-x.abs()).exp().ln_1p();
    check(device, &[Vec3::ZERO], |p| softplus(p.x) + p.y.abs() + p.z.min(p.z), |_| Vec3::new(0.5, 0.0, 1.0))?;
    check(
        device,
        &POINTS,
        |p| p.x.copysign(p.y) + p.y.floor() + p.z.fract(),
        |p| Vec3::new((p.x * p.y).signum(), 0.0, 1.0),
    )
}

fn vectors_and_matrices(device: &Device) -> Tested {
    let (a, b) = (Vec3::new(1.0, -2.0, 0.5), Vec3::new(0.25, 3.0, -1.0));
    check(device, &POINTS, |p| Float3x3::from_cols(p, a, b).determinant(), |_| a.cross(b))?;
    check(device, &POINTS, |p| Float3x3::from_diagonal(p).inverse().trace(), |p| -(p * p).recip())?;
    check(device, &POINTS, |p| p.normalize().dot(a), |p| a.reject_from(p) / p.length())
}

#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(C)]
struct Polynomial {
    degree: u32,
    coefficients: [f32; 6],
    at: Vec2,
}

fn structs_and_arrays(device: &Device) -> Tested {
    let at = Vec2::new(2.0, 3.0);
    let values = device.buffer_from(&[0, 2, 5].map(|degree| Polynomial { degree, coefficients: [1.0; 6], at }))?;
    let shader = device.compile(kernel_fn!(|values: &mut [Polynomial]| {
        let evaluate = |p: PolynomialExpr| {
            let mut sums = p.coefficients;
            for k in (0..p.degree).rev() {
                sums[k] += sums[k + 1] * p.at.x;
            }
            sums[0]
        };
        let i = dispatch_id().x;
        values[i] = gradient(evaluate, values[i]);
    }))?;
    shader.dispatch(3, &values)?;
    let wanted = [0, 2, 5].map(|degree| Polynomial {
        degree: 0,
        coefficients: [0, 1, 2, 3, 4, 5].map(|k| if k <= degree { (1 << k) as f32 } else { 0.0 }),
        at: Vec2::new((1..=degree).map(|k| k << (k - 1)).sum::<i32>() as f32, 0.0),
    });
    expect::all(values.to_vec()?, wanted)
}

#[callable]
fn wander(p: Float3) -> Float {
    let mut y = p.x;
    'outer: for round in 0..(p.z.cast::<u32>()) {
        match round % 3 {
            0 => continue,
            1 => y *= p.y,
            _ => loop {
                y *= 0.5;
                if y.abs() < 0.01 {
                    return y * y;
                } else if y.abs() < 1.0 {
                    break;
                } else if round > 6 {
                    break 'outer;
                }
            },
        }
    }
    y
}

fn early_exits(device: &Device) -> Tested {
    let points: Vec<_> =
        (0..40).map(|k| Vec3::new(0.3 + k as f32, [0.11, 1.3, 9.7][k % 3], (k % 13) as f32 + 0.5)).collect();
    // The result is `c xᵃ yᵇ`, whose powers a plain run counts.
    check(device, &points, wander, |p| {
        let (mut y, mut power) = (p.x, 0.0);
        'outer: for round in 0..p.z as u32 {
            if round % 3 == 1 {
                (y, power) = (y * p.y, power + 1.0);
            }
            if round % 3 != 2 {
                continue;
            }
            loop {
                y *= 0.5;
                match y.abs() {
                    ..0.01 => return 2.0 * y * y * Vec3::new(1.0 / p.x, power / p.y, 0.0),
                    ..1.0 => break,
                    _ if round > 6 => break 'outer,
                    _ => {}
                }
            }
        }
        y * Vec3::new(1.0 / p.x, power / p.y, 0.0)
    })
}

/// Every round counts towards the derivative, by an amount that depends on its number and its state.
#[callable]
fn drift(p: Float3) -> Float {
    let (mut y, rounds) = (p.x, p.z.cast::<u32>());
    for round in 0..rounds {
        y += p.y * (y * (round % 5).cast::<f32>()).sin() / rounds.cast::<f32>();
    }
    y
}

fn drift_slope(p: Vec3) -> Vec3 {
    let (p, rounds) = (p.as_dvec3(), p.z as u32);
    let (mut y, mut slope) = (p.x, DVec3::X);
    for round in 0..rounds {
        let gain = f64::from(round % 5);
        slope += (p.y * gain * (y * gain).cos() * slope + (y * gain).sin() * DVec3::Y) / f64::from(rounds);
        y += p.y * (y * gain).sin() / f64::from(rounds);
    }
    slope.as_vec3()
}

fn every_loop_length(device: &Device) -> Tested {
    let points: Vec<_> = (0..70).chain(255..258).map(|rounds| Vec3::new(0.3, 1.5, rounds as f32)).collect();
    check(device, &points, drift, drift_slope)
}

fn a_long_loop(device: &Device) -> Tested {
    let point = Vec3::new(0.3, 1.5, 100_000.0);
    expect::near(both_modes(device, &[point], drift)?, drift_slope(point).to_array().repeat(2), 2e-3)
}

/// Too large for the usual number of checkpoints.
fn a_large_state(device: &Device) -> Tested {
    #[callable]
    fn chain(p: Float3) -> Float {
        let (mut values, rounds) = (local::<f32>(400), p.z.cast::<u32>());
        values[0] = p.x;
        for k in 0..rounds {
            values[k + 1] = values[k] * p.y;
        }
        values[rounds]
    }
    let points = [7.0, 37.0].map(|rounds| Vec3::new(0.5, 1.0625, rounds));
    check(device, &points, chain, |p| p.y.powf(p.z) * Vec3::new(1.0, p.x * p.z / p.y, 0.0))
}

fn captured_values(device: &Device) -> Tested {
    #[callable]
    fn outer(p: Float3) -> Float {
        let mut scales = [p.y, 2.0 * p.y, 3.0 * p.y, 4.0 * p.y, 5.0 * p.y];
        scales[1] += p.x;
        gradient(|x| scales[p.z.abs().cast::<u32>()] * x * x, p.x)
    }
    check(device, &POINTS, outer, |p| {
        let (scale, extra) = (p.z.abs().trunc() + 1.0, f32::from(p.z == 1.0));
        Vec3::new(2.0 * scale * p.y + 4.0 * extra * p.x, 2.0 * scale * p.x, 0.0)
    })
}

/// At a minimum the cotangents are zero, but not their derivatives.
fn hessians(device: &Device) -> Tested {
    let (points, out) = ([Vec2::ONE, Vec2::new(-0.5, 2.0)], device.buffer::<[Vec2; 4]>(2)?);
    let shader = device.compile(kernel_fn!(|points: &[Vec2], out: &mut [[Vec2; 4]], rounds: UInt| {
        let valley = |p: Float2| {
            let mut sum = 0.0;
            for _ in 0..rounds {
                sum += select(p.y > 0.0, (1.0 - p.x) * (1.0 - p.x) + 5.0 * (p.y - p.x * p.x).powi(2), p.y.sqrt());
            }
            sum
        };
        let point = points[dispatch_id().x];
        let columns = hessian(valley, point);
        let row = |unit: Vec2| vjp(|p| gradient(valley, p), point, unit).1;
        out[dispatch_id().x] = [columns[0], columns[1], row(Vec2::X), row(Vec2::Y)];
    }))?;
    shader.dispatch(2, &device.buffer_from(&points)?, &out, 3)?;
    let wanted = points.map(|Vec2 { x, y }| [2.0 - 20.0 * y + 60.0 * x * x, -20.0 * x, -20.0 * x, 10.0].repeat(2));
    expect::near(
        out.to_vec()?.concat().iter().flat_map(Vec2::to_array).collect(),
        wanted.concat().iter().map(|entry| 3.0 * entry),
        1e-5,
    )
}

fn nested_modes(device: &Device) -> Tested {
    // An inner derivative must not take the outer one's variable for its own.
    check(
        device,
        &POINTS,
        |p| p.x * gradient(|y| p.x + y, p.y) + p.z * jvp(|y| p.z * y, p.y, 1.0f32).1,
        |p| Vec3::new(1.0, 0.0, 2.0 * p.z),
    )?;
    let second = |x: Float| gradient(|x| jvp(|x| x.sin() * x, x, 1.0f32).1, x);
    check(device, &POINTS, |p| second(p.x), |p| Vec3::X * (-3.0 * p.x.sin() - p.x * p.x.cos()))
}

fn detached_values(device: &Device) -> Tested {
    check(device, &POINTS, |p| p.dot(detach(p)) + Float::from_bits(detach(p.x).to_bits() ^ 1), |p| p)
}

fn custom_rules(device: &Device) -> Tested {
    // The function has no derivative of its own, and the rule's second derivative goes through its result.
    let opaque = |x: Float| Float::from_bits(x.exp().to_bits());
    let forward = move |x: Float| with_jvp(opaque, |_, y, dx| y * dx, x);
    let reverse = move |p: Float2| with_vjp(|p| opaque(p.x) * p.y, |p, y, dy| float2(y, y / p.y) * dy, p);
    check(device, &POINTS, |p| forward(p.x) + reverse(p.yz()), |p| Vec3::new(p.x.exp(), p.y.exp() * p.z, p.y.exp()))?;
    check(
        device,
        &POINTS,
        |p| gradient(forward, p.x) + gradient(reverse, p.yz()).y,
        |p| Vec3::new(p.x.exp(), p.y.exp(), 0.0),
    )?;
    #[callable]
    fn unselected_root(p: Float3) -> Float {
        select(p.x > 0.0, with_vjp(|x| x.sqrt(), |_, y, dy| 0.5 * dy / y, p.x), p.y)
    }
    check(device, &[Vec3::NEG_ONE], unselected_root, |_| Vec3::Y)
}

fn mixed_precision(device: &Device) -> Tested {
    check(
        device,
        &POINTS,
        |p| (p.x.cast::<f64>().exp() * p.y.cast::<f64>()).cast::<f32>(),
        |p| p.x.exp() * Vec3::new(p.y, 1.0, 0.0),
    )
}

fn warps(device: &Device) -> Tested {
    let (out, lanes) = (device.buffer::<Vec2>(64)?, device.info().warp_size as f32);
    let shader = device.compile(kernel_fn!(|out: &mut [Vec2]| {
        let f = |x: Float| warp_sum(x * x);
        out[dispatch_id().x] = float2(gradient(f, 3.0f32), jvp(f, 3.0f32, 1.0f32).1);
    }))?;
    shader.dispatch(64, &out)?;
    expect::all(out.to_vec()?, [Vec2::splat(6.0 * lanes); 64])
}

/// The kernel must be refused with these words, at the line of the call to this.
#[track_caller]
fn refused<S>(device: &Device, kernel: impl FnOnce() -> Traced<S>, words: &str, line: u32) -> Tested {
    match expect::error(device.compile(kernel), words)? {
        Error::Compile { position, .. } => expect::same((&*position.file, position.line), (file!(), line)),
        other => expect::fail(format!("not an error of the kernel: {other}")),
    }
}

#[rustfmt::skip]
fn refusals(device: &Device) -> Tested {
    refused(device, kernel_fn!(|a: &mut [f32]| a[0] = gradient(|x| Float::from_bits(x.to_bits() >> 1), a[0])), "bits", line!())?;
    refused(device, kernel_fn!(|a: &mut [f32]| a[0] = gradient(|x| { a[1] = x; a[1] }, 1.0f32)), "cannot write", line!())?;
    refused(device, kernel_fn!(|a: &mut [f32]| a[0] = jvp(|x| { a[1] = x; a[1] }, 1.0f32, 1.0f32).1), "does not pass", line!())?;
    refused(device, kernel_fn!(|a: &mut [f32]| a[0] = gradient(|x| warp_max(x), a[0])), "only sums", line!())?;
    refused(device, kernel_fn!(|a: &mut [f32]| a[0] = gradient(|x| warp_first(x), a[0])), "in reverse mode", line!())?;
    refused(device, kernel_fn!(|a: &mut [f32]| a[0] = gradient(|c| with_jvp(|x| x * c, |_, _, d| d, c), a[0])), "does not cover", line!())?;
    refused(device, kernel_fn!(|a: &mut [f32]| { let mut b = a[0]; a[0] = gradient(|x| { b += x; b }, 1.0f32) }), "outside it", line!())
}
