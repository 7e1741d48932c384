//! The maths library against the host's `f64` functions, with `mul_add` fused (`cpu`) and not (`reference`).
//!
//! `UMBEL_SAMPLES` sets the number of random arguments for each function. `--nocapture` shows the worst errors.

use std::{env, f64::consts::FRAC_PI_2, sync::Arc};

use fastrand::Rng;
use umbel_ir::{Constant, Op, OpClass, Scalar};
use umbel_lower::ulp_bound;
use umbel_runtime::{Config, Context, Device, raw};

fn devices() -> [Device; 2] {
    let context = Context::empty()
        .with_backend(Arc::new(umbel_cpu::Cpu))
        .with_backend(Arc::new(umbel_reference::ReferenceBackend));
    let config = || Config::new().with("cache_dir", "off");
    [("cpu", config()), ("reference", config().with("lowered", "true"))]
        .map(|(name, config)| context.create_device(name, &config).unwrap())
}

fn sample_count() -> usize {
    env::var("UMBEL_SAMPLES").map_or(10_000, |text| text.parse().expect("UMBEL_SAMPLES is a number"))
}

fn run(device: &Device, options: &str, op: Op, arguments: &[[Constant; 2]]) -> Vec<Constant> {
    let (ty, name) = (arguments[0][0].ty(), op.name());
    let (size, operands) = (ty.size() as usize, if op.arity() == 2 { "%x, %y" } else { "%x" });
    let kernel = format!(
        "{options} param $in: buffer [{ty}; 2]  param $out: mut buffer {ty}
         main {{ %i = dispatch_id.x  %x = load $in[%i]  %y = load $in[%i] + {size}
                 %r = {name} {operands}  store $out[%i], %r }}"
    );
    let mut bytes = vec![0; arguments.len() * 2 * size];
    arguments.as_flattened().iter().zip(bytes.chunks_mut(size)).for_each(|(value, bytes)| value.write(bytes));
    let input = raw::Buffer::from_bytes(device, umbel_ir::Layout::array(ty, 2), &bytes).unwrap();
    let output = raw::Buffer::new(device, umbel_ir::Layout::from(ty), arguments.len()).unwrap();
    let (shader, stream) =
        (raw::Shader::new(device, kernel.parse().unwrap()).unwrap(), device.create_stream().unwrap());
    let buffers = [raw::Argument::Buffer(&input), raw::Argument::Buffer(&output)];
    shader.dispatch(&stream, [arguments.len() as u32, 1, 1], &buffers).unwrap();
    stream.wait().unwrap();
    output.to_bytes().unwrap().chunks(size).map(|bytes| Constant::read(ty, bytes)).collect()
}

fn on_host(op: Op, arguments: [Constant; 2]) -> f64 {
    op.eval(&arguments.map(|value| value.float().into())[..op.arity()], Scalar::F64).unwrap().float()
}

/// The bits after the point, and the greatest exponent.
fn format(ty: Scalar) -> (i32, i32) {
    match ty {
        Scalar::F16 => (10, 15),
        Scalar::F32 => (23, 127),
        _ => (52, 1023),
    }
}

/// Infinite unless NaN, infinity and the sign of zero are as they should be.
fn ulps(found: Constant, wanted: f64) -> f64 {
    let (rounded, (fraction_bits, bias)) = (Constant::from_float(found.ty(), wanted), format(found.ty()));
    if wanted.is_nan() || found.float().is_nan() {
        return if wanted.is_nan() && found.float().is_nan() { 0.0 } else { f64::INFINITY };
    }
    if !rounded.float().is_finite() && found == rounded {
        return 0.0;
    }
    if wanted.is_infinite() || wanted.is_sign_negative() != found.float().is_sign_negative() {
        return f64::INFINITY;
    }
    // An infinite result counts as the float after the greatest.
    let (greatest, beyond) =
        (Constant::from_bits(found.ty(), found.bits().wrapping_sub(1)), found.float().is_infinite());
    let exponent = ((wanted.abs().to_bits() >> 52) as i32 - 1023).max(1 - bias);
    let distance = (if beyond { greatest } else { found }.float() - wanted).abs();
    distance / f64::from(exponent).exp2() * f64::from(fraction_bits).exp2() + f64::from(beyond)
}

fn arguments(op: Op, ty: Scalar) -> Vec<[Constant; 2]> {
    let (fraction_bits, bias) = format(ty);
    let number = |value| Constant::from_float(ty, value);
    let step = |value: Constant, by: i64| Constant::from_bits(ty, value.bits().wrapping_add_signed(by));
    let (digits, top, ln_2) = (f64::from(fraction_bits), f64::from(bias), std::f64::consts::LN_2);
    let edges = [0.0, 0.5, 0.625, 1.0, 1.5, 2.0, 3.0, 8.0, 10.0, FRAC_PI_2, f64::INFINITY, digits.exp2()]
        .into_iter()
        .chain([(1.0 - top).exp2(), top + 1.0, (top + 1.0) * ln_2, (top + 2.0) * ln_2, (top + digits) * ln_2])
        // The f32 that is nearest to a multiple of π/2.
        .chain([16_367_173.0 * 72f64.exp2()]);
    let special: Vec<_> = edges.flat_map(|x| [x, -x]).flat_map(|x| [-1, 0, 1].map(|by| step(number(x), by))).collect();
    // The host's functions treat a signalling NaN in ways of their own.
    let quiet = |value: Constant| if value.float().is_nan() { number(f64::NAN) } else { value };
    let others = &special[..if op.arity() == 2 { special.len() } else { 1 }];
    let mut all: Vec<_> = special.iter().flat_map(|&x| others.iter().map(move |&y| [x, y])).collect();

    let mut rng = Rng::with_seed(op as u64);
    let draw = |rng: &mut Rng| {
        let unit = 2.0 * rng.f64() - 1.0;
        match rng.u32(..8) {
            0 | 1 => Constant::from_bits(ty, rng.u64(..)),
            2 => number(unit * 1.1),
            3 => number(unit * 4.0),
            4 => number(unit * top * 1.2),
            5 => number(1.0 + unit * (-rng.f64() * digits).exp2()),
            6 => number(unit * (rng.f64() * 70.0 - 35.0).exp2()),
            _ => step(number((rng.f64() * 34.0).exp2().round() * FRAC_PI_2), rng.i64(-1..=1)),
        }
    };
    for _ in 0..sample_count() {
        let x = draw(&mut rng);
        let y = match rng.u32(..4) {
            0 | 1 if op == Op::Pow => number((2.0 * rng.f64() - 1.0) * (top + digits) / x.float().abs().log2()),
            2 => number(draw(&mut rng).float().round()),
            _ => draw(&mut rng),
        };
        all.push([x, y]);
    }
    if ty == Scalar::F16 && op.arity() == 1 {
        all = (0..1 << 16).map(|bits| [Constant::from_bits(ty, bits); 2]).collect();
    }
    all.into_iter().map(|pair| pair.map(quiet)).collect()
}

fn keeps_its_bounds(ty: Scalar) {
    let (devices, mut failures) = (devices(), vec![]);
    for &op in Op::ALL.iter().filter(|op| op.class() == OpClass::Library) {
        let arguments = arguments(op, ty);
        let wanted: Vec<_> = arguments.iter().map(|&pair| on_host(op, pair)).collect();
        for device in &devices {
            let found = run(device, "", op, &arguments);
            let errors = found.iter().zip(&wanted).map(|(&found, &wanted)| ulps(found, wanted));
            let (at, worst) = errors.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
            let report = format!(
                "{} {ty} on {}: {worst:.2} ULP at {:?}, which gives {:e}, not {:e}",
                op.name(),
                device.info().id,
                &arguments[at].map(Constant::float)[..op.arity()],
                found[at].float(),
                wanted[at],
            );
            println!("{report}");
            failures.extend((worst > ulp_bound(op, ty).into()).then_some(report));
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn f16_keeps_its_bounds() {
    keeps_its_bounds(Scalar::F16);
}

#[test]
fn f32_keeps_its_bounds() {
    keeps_its_bounds(Scalar::F32);
}

#[test]
fn f64_keeps_its_bounds() {
    keeps_its_bounds(Scalar::F64);
}

/// Some hosts get this one wrong. The expected value was computed with 2,000 bits.
#[test]
fn the_f64_nearest_to_a_multiple_of_half_pi_is_reduced_in_full() {
    let x = Constant::from(6_381_956_970_095_103.0 * 797f64.exp2());
    for device in devices() {
        assert!(ulps(run(&device, "", Op::Cos, &[[x; 2]])[0], -4.687165924254628e-19) <= 1.0);
    }
}

#[test]
fn fast_math_has_twenty_good_bits() {
    let (devices, least) = (devices(), f64::from(f32::MIN_POSITIVE));
    for op in [Op::Exp, Op::Exp2, Op::Ln, Op::Log2, Op::Pow, Op::Sin, Op::Cos] {
        let (mut arguments, is_circular) = (arguments(op, Scalar::F32), matches!(op, Op::Sin | Op::Cos));
        arguments.retain(|pair| pair.iter().all(|value| !(value.float() as f32).is_subnormal()));
        for device in &devices {
            let mut worst = 0f64;
            for (&pair, found) in arguments.iter().zip(run(device, "fast_math", op, &arguments)) {
                let (wanted, found) = (on_host(op, pair), found.float());
                let scale = match op {
                    _ if is_circular && (4096.0..f64::INFINITY).contains(&pair[0].float().abs()) => 2f64.powi(21),
                    _ if is_circular => 1.0,
                    Op::Pow => wanted.abs() * wanted.abs().log2().abs().max(1.0),
                    _ => wanted.abs(),
                };
                let is_flushed = wanted.abs() < 1.001 * least && found.abs() < 1.001 * least;
                let overflows = wanted.abs() > 0.9999 * f64::from(f32::MAX) && found == f64::INFINITY.copysign(wanted);
                if !(found == wanted || found.is_nan() && wanted.is_nan() || is_flushed || overflows) {
                    let error = (found - wanted).abs() / scale;
                    assert!(
                        error <= 0.5f64.powi(20),
                        "{} of {:?} is {found}, not {wanted}",
                        op.name(),
                        pair.map(Constant::float)
                    );
                    worst = if scale == 2f64.powi(21) { worst } else { worst.max(error) };
                }
            }
            println!("fast {} on {}: {:.1} bits", op.name(), device.info().id, -worst.log2());
        }
    }
}
