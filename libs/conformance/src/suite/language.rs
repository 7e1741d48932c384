//! The rest of the language: structs, swizzles, generics, and kernels that are put together at run time.

use umbel_lang::prelude::*;
use umbel_runtime::Device;

use super::{Cases, cases, expect};
use crate::outcome::Tested;

cases!("language":
    reported_faults, struct_fields, swizzles_and_components, generic_callables, trait_objects, captured_resources,
    a_changed_capture_gives_a_new_kernel, a_changed_callable_gives_a_new_kernel, callables_take_resources,
    host_conditions, tables_and_local_slices, arguments_of_every_shape, a_million_steps, fast_math_stays_close,
);

/// Each result comes once from memory and once from constants.
fn reported_faults(device: &Device) -> Tested {
    #[callable]
    fn answers(ints: [Int; 5], floats: [Float; 4]) -> [UInt; 14] {
        let ([seven, two, eight, count, least], [three, nan, one, large]) = (ints, floats);
        let minus_one = two - 3;
        [
            (seven / two) as u32,
            (seven % two) as u32,
            (eight >> 1) as u32,
            (two as u32 - 1) << count as u32,
            three as i32 as u32,
            three as u32,
            nan as u32,
            (least / minus_one) as u32,
            (least % minus_one) as u32,
            nan.min(one).to_bits(),
            one.min(nan).to_bits(),
            ((one + large) - large).to_bits(),
            (nan * 0.0).is_nan() as u32,
            (nan != floats[1]) as u32,
        ]
    }
    const INTS: [i32; 5] = [-7, 2, -8, 33, i32::MIN];
    const FLOATS: [f32; 4] = [-3.0, f32::NAN, 1.0, 1e10];
    #[kernel]
    fn both(ints: &[[i32; 5]], floats: &[[f32; 4]], out: &mut [[u32; 14]]) {
        let i = dispatch_id().x;
        out[2 * i] = answers(ints[i], floats[i]);
        out[2 * i + 1] = answers(INTS.lift(), FLOATS.lift());
    }
    let out = device.buffer(6)?;
    device.compile(both)?.dispatch(3, &device.buffer_from(&[INTS; 3])?, &device.buffer_from(&[FLOATS; 3])?, &out)?;
    let one = 1f32.to_bits();
    let wanted = [-3i32 as u32, u32::MAX, -4i32 as u32, 2, 4_294_967_293, 0, 0, 1 << 31, 0, one, one, 0, 1, 1];
    expect::all(out.to_vec()?, [wanted; 6])
}

#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(C)]
struct Particle {
    position: Vec3,
    velocity: Vec3,
    alive: bool,
}

fn struct_fields(device: &Device) -> Tested {
    #[kernel]
    fn advance(particles: &mut [Particle], dt: Float, substeps: UInt) {
        let i = dispatch_id().x;
        let mut p = particles[i];
        if !p.alive {
            return;
        }
        for _ in 0..substeps {
            p.velocity.y -= 9.8 * dt;
            p.position += p.velocity * dt;
            if p.position.y < 0.0 {
                p.alive = false;
                break;
            }
        }
        particles[i] = p;
    }
    let spawn = |i: u8| Particle { position: Vec3::splat(f32::from(i) / 50.0), velocity: Vec3::X, alive: i % 7 != 3 };
    let particles = device.buffer_from(&(0..200).map(spawn).collect::<Vec<_>>())?;
    device.compile(advance)?.dispatch(200, &particles, 0.05, 12)?;
    let step = |mut p: Particle, _| {
        if p.alive {
            p.velocity.y -= 9.8 * 0.05;
            p.position += p.velocity * 0.05;
            p.alive = p.position.y >= 0.0;
        }
        p
    };
    expect::all(particles.to_vec()?, (0..200).map(|i| (0..12).fold(spawn(i), step)))
}

fn swizzles_and_components(device: &Device) -> Tested {
    #[kernel]
    fn shuffle(out: &mut [IVec4]) {
        let i = dispatch_id().x;
        let mut v = int4(1, 2, 3, 4) * i.cast::<i32>();
        v.xy() = v.yx();
        if i % 2 == 1 {
            v.wz() += int2(100, 200);
        }
        v[i % 4] -= 1000;
        out[i] = select(v.cmpgt(150), -v, v);
        out[i].y += v[(i + 1) % 4];
    }
    let out = device.buffer(70)?;
    device.compile(shuffle)?.dispatch(70, &out)?;
    let wanted = |i: usize| {
        let mut v = IVec4::new(2, 1, 3, 4) * i as i32 + IVec4::new(0, 0, 200, 100) * (i % 2) as i32;
        v[i % 4] -= 1000;
        IVec4::select(v.cmpgt(IVec4::splat(150)), -v, v) + IVec4::Y * v[(i + 1) % 4]
    };
    expect::all(out.to_vec()?, (0..70).map(wanted))
}

fn generic_callables(device: &Device) -> Tested {
    #[callable]
    fn triangle<T: Number>(x: Scalar<T>) -> Scalar<T> {
        x * (x + Scalar::<T>::ONE) / Scalar::<T>::constant(4.0)
    }
    #[kernel]
    fn both(out: &mut [f32]) {
        let i = dispatch_id().x;
        out[i] = triangle(i as f32) + triangle(i) as f32;
    }
    let out = device.buffer(40)?;
    device.compile(both)?.dispatch(40, &out)?;
    expect::all(out.to_vec()?, (0..40).map(|i| (i * (i + 1)) as f32 / 4.0 + (i * (i + 1) / 4) as f32))
}

fn trait_objects(device: &Device) -> Tested {
    trait Shape {
        fn distance(&self, x: Float) -> Float;
    }
    struct Point(f32);
    struct Ray;
    impl Shape for Point {
        fn distance(&self, x: Float) -> Float {
            (x - self.0).abs()
        }
    }
    impl Shape for Ray {
        #[callable]
        fn distance(&self, x: Float) -> Float {
            if x > 30.0 {
                return Float::ZERO;
            }
            30.0 - x
        }
    }
    let scene: Vec<Box<dyn Shape>> = vec![Box::new(Point(4.0)), Box::new(Ray), Box::new(Point(17.0))];
    let nearest = kernel_fn!(|out: &mut [f32]| {
        let mut least = f32::INFINITY;
        for shape in &scene {
            least = least.min(shape.distance(dispatch_id().x as f32));
        }
        out[dispatch_id().x] = least;
    });
    let out = device.buffer(40)?;
    device.compile(nearest)?.dispatch(40, &out)?;
    expect::all(out.to_vec()?, (0..40i32).map(|x| (x - 4).abs().min((x - 17).abs()).min((30 - x).max(0)) as f32))
}

/// The shader keeps what it captured alive, and sees what is written to it later.
fn captured_resources(device: &Device) -> Tested {
    let (weights, out) = (device.buffer_from(&[1, 2, 3])?, device.buffer::<i32>(30)?);
    let mut target = out.clone();
    let shader = device.compile(kernel_fn!(|scale: Int| {
        let i = dispatch_id().x;
        target[i] += weights[i % 3] * scale;
    }))?;
    shader.dispatch(30, 10)?;
    weights.write(&[4, 5, 6])?;
    drop((weights, target));
    shader.dispatch(30, 100)?;
    expect::all(out.to_vec()?, [410, 520, 630].repeat(10))
}

fn a_changed_capture_gives_a_new_kernel(device: &Device) -> Tested {
    let out = device.buffer(1)?;
    for constant in [0.0, -0.0, 1.5, 0.0f32] {
        device.compile(kernel_fn!(|out: &mut [f32]| out[0] = constant.lift()))?.dispatch(1, &out)?;
        expect::same(out.to_vec()?[0].to_bits(), constant.to_bits())?;
    }
    Ok(())
}

fn a_changed_callable_gives_a_new_kernel(device: &Device) -> Tested {
    #[callable]
    fn change(x: Int, doubles: bool) -> Int {
        if doubles { x * 2 } else { x + 2 }
    }
    let values = device.buffer_from(&[5])?;
    for doubles in [true, false, true] {
        device
            .compile(kernel_fn!(|values: &mut [i32]| values[0] = change(values[0], doubles)))?
            .dispatch(1, &values)?;
    }
    expect::all(values.to_vec()?, [24])
}

fn callables_take_resources(device: &Device) -> Tested {
    #[callable]
    fn sum_below(values: &[u32], end: UInt) -> UInt {
        let mut sum = 0u32;
        for i in 0..end.min(values.len()) {
            sum += values[i];
        }
        sum
    }
    #[callable]
    fn put(out: &mut [u32], value: UInt) {
        out[dispatch_id().x] = value;
    }
    #[kernel]
    fn sums(a: &[u32], b: &[u32], out: &mut [u32]) {
        put(out, sum_below(a, dispatch_id().x) + sum_below(b, dispatch_id().x));
    }
    let out = device.buffer(5)?;
    device.compile(sums)?.dispatch(5, &device.buffer_from(&[1, 2, 3])?, &device.buffer_from(&[10, 20])?, &out)?;
    expect::all(out.to_vec()?, [0, 11, 33, 36, 36])
}

/// The branch that the host does not take is not part of the kernel, so it cannot fault.
fn host_conditions(device: &Device) -> Tested {
    let (out, offset) = (device.buffer(2)?, Some(5u32));
    let kernel = kernel_fn!(|out: &mut [u32]| {
        if offset.is_none() {
            out[99] = UInt::ONE;
        }
        if let Some(offset) = offset {
            out[dispatch_id().x] = dispatch_id().x + offset;
        }
    });
    device.compile(kernel)?.dispatch(2, &out)?;
    expect::all(out.to_vec()?, [5, 6])
}

fn tables_and_local_slices(device: &Device) -> Tested {
    let steps: Vec<u32> = (0..300).map(|i| i * i % 500).collect();
    let kernel = kernel_fn!(|out: &mut [u32]| {
        let (i, steps) = (dispatch_id().x, table(&steps));
        let mut visits = local::<u32>(500);
        for k in 0..i {
            visits[steps[k]] += 1;
        }
        out[i] = visits[steps[i]] + visits[499 - i];
    });
    let out = device.buffer(300)?;
    device.compile(kernel)?.dispatch(300, &out)?;
    let visits = |i: usize, cell: u32| steps[..i].iter().filter(|&&step| step == cell).count() as u32;
    expect::all(out.to_vec()?, (0..300).map(|i| visits(i, steps[i]) + visits(i, 499 - i as u32)))
}

fn arguments_of_every_shape(device: &Device) -> Tested {
    #[kernel]
    fn gather(flag: Bool, v: Float3, small: UByte, m: Float3x3, out: &mut [f32], p: Expr<Particle>, row: [Int; 3]) {
        let i = dispatch_id().x;
        let picked = if flag && p.alive { m * v + p.velocity } else { v };
        out[i] = picked[i] + small as f32 + row[i] as f32;
    }
    let (out, v, m) = (device.buffer(3)?, Vec3::new(1.0, 2.0, 3.0), Mat3::from_cols(Vec3::Y, Vec3::Z, Vec3::X));
    let (shader, p) =
        (device.compile(gather)?, Particle { position: Vec3::NAN, velocity: Vec3::splat(0.5), alive: true });
    shader.dispatch(3, true, v, 200, m, &out, p, [10, 20, -30])?;
    expect::all(out.to_vec()?, [213.5, 221.5, 172.5])?;
    shader.dispatch(3, false, v, 0, m, &out, p, [0; 3])?;
    expect::all(out.to_vec()?, v.to_array())
}

fn a_million_steps(device: &Device) -> Tested {
    #[kernel]
    fn iterate(out: &mut [u32], steps: UInt) {
        let mut state = dispatch_id().x;
        for _ in 0..steps - dispatch_id().x {
            state = (state ^ state >> 7) * 1_664_525 + 1;
        }
        out[dispatch_id().x] = state;
    }
    let out = device.buffer(2)?;
    device.compile(iterate)?.dispatch(2, &out, 1_000_000)?;
    let step = |state: u32, _| (state ^ state >> 7).wrapping_mul(1_664_525).wrapping_add(1);
    expect::all(out.to_vec()?, [0, 1].map(|i| (i..1_000_000).fold(i, step)))
}

fn fast_math_stays_close(device: &Device) -> Tested {
    #[kernel(fast_math)]
    fn wave(out: &mut [f32]) {
        let x = dispatch_id().x as f32 / 16.0 + 0.5;
        out[dispatch_id().x] = x.sin() * (-x).exp() + x.ln() / x + x.powf(1.5) * x.rsqrt() + x.cos();
    }
    let out = device.buffer(100)?;
    device.compile(wave)?.dispatch(100, &out)?;
    let is_close = |(i, found): (usize, f32)| {
        let x = i as f64 / 16.0 + 0.5;
        (x.sin() * (-x).exp() + x.ln() / x + x + x.cos() - f64::from(found)).abs() < 2e-3
    };
    expect::all(out.to_vec()?.into_iter().enumerate().map(is_close).collect(), [true; 100])
}
