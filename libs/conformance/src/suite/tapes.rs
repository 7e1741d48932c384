//! Adjoints of whole kernels, tapes of them, and optimisers.

use umbel_lang::prelude::*;
use umbel_runtime::{Buffer, Device, Elements, Format, Optimiser, Result, Tape, check_gradient};

use super::{Cases, cases, expect};
use crate::outcome::Tested;

cases!("tapes":
    unmarked_intermediates, gathers_and_scatters, value_arguments, structs_in_place, linear_solve, atomic_slots,
    overlapping_arguments, strided_arrays, shared_memory, images, copies_and_fills, budgets, changes_outside_the_tape,
    refusals, the_check_finds_a_wrong_rule, optimisers,
);

fn ramp(len: usize) -> Vec<f32> {
    (0..len).map(|k| (k as f32 * 0.7).sin() + 0.2).collect()
}

/// The tape must agree with central differences.
#[track_caller]
fn agrees<E: Elements>(input: &impl Elements, record: impl FnMut(&mut Tape) -> Result<E>) -> Tested {
    let check = check_gradient(input, 4e-3, record)?;
    if check.error < 5e-3 && check.difference.abs() + check.error > 0.0 {
        Ok(())
    } else {
        expect::fail(format!("{check:?}"))
    }
}

#[kernel]
fn square(from: &[f32], to: &mut [f32]) {
    let i = dispatch_id().x;
    to[i] = from[i] * from[i];
}

/// Two buffers take turns, so each is overwritten after it was read.
fn unmarked_intermediates(device: &Device) -> Tested {
    let (a, b, square) = (device.buffer_from(&[1.0, -1.5, 0.5])?, device.buffer(3)?, device.compile(square)?);
    let mut tape = Tape::new(device);
    tape.watch(&a)?;
    for (from, to) in [(&a, &b), (&b, &a), (&a, &b)] {
        square.record(&mut tape, 3, from, to)?;
    }
    let gradients = tape.backward_with(&b, &device.buffer_from(&[1.0, 2.0, 4.0])?)?;
    expect::all(gradients.of(&a)?.to_vec()?, [8.0, 16.0 * (-1.5f32).powi(7), 0.25])?;
    expect::all(a.to_vec()?, [1.0, 5.0625, 0.0625])?;
    expect::error(gradients.of(&b), "did not watch").map(drop)
}

fn gathers_and_scatters(device: &Device) -> Tested {
    let indices: Vec<u32> = (0..100).map(|k| k * k % 7).collect();
    let (values, picked, sums) = (device.buffer_from(&ramp(7))?, device.buffer::<f32>(7)?, device.buffer::<f32>(3)?);
    let (scatter, total) = (
        device.compile(kernel_fn!(|values: &[f32], indices: &[u32], picked: &mut [f32]| {
            // Many threads store the same.
            let index = indices[dispatch_id().x];
            picked[6 - index] = 3.0 * values[index];
        }))?,
        device.compile(kernel_fn!(|picked: &[f32], indices: &[u32], sums: &mut [f32]| {
            let i = dispatch_id().x;
            sums[i % 3].fetch_add(picked[6 - indices[i]] * (i % 3).cast::<f32>());
        }))?,
    );
    let (mut tape, on_device, mut wanted) = (Tape::new(device), device.buffer_from(&indices)?, [0.0; 7]);
    tape.watch(&values)?;
    scatter.record(&mut tape, 100, &values, &on_device, &picked)?;
    total.record(&mut tape, 100, &picked, &on_device, &sums)?;
    indices.iter().enumerate().for_each(|(i, &index)| wanted[index as usize] += 3.0 * (i % 3) as f32);
    expect::all(tape.backward(&sums)?.of(&values)?.to_vec()?, wanted)
}

fn value_arguments(device: &Device) -> Tested {
    let out = device.buffer::<f32>(50)?;
    let shader = device.compile(kernel_fn!(|out: &mut [f32], gain: Float, offsets: [Float; 5], bias: Float| {
        let i = dispatch_id().x;
        out[i] += gain * gain * offsets[i % 5] + bias;
    }))?;
    let mut tape = Tape::new(device);
    let (gain, offsets) = (tape.variable(3.0)?, tape.variable([1.0, 2.0, 3.0, 4.0, 5.0])?);
    shader.record(&mut tape, 50, &out, &gain, &offsets, 0.5)?;
    shader.record(&mut tape, 2, &out, 2.0, &offsets, &gain)?;
    expect::error(shader.record(&mut Tape::new(device), 1, &out, &gain, [0.0; 5], 0.0), "no variable of this tape")?;
    let gradients = tape.backward(&out)?;
    expect::same((gradients.of(&gain)?, gradients.of(&offsets)?), (902.0, [94.0, 94.0, 90.0, 90.0, 90.0]))
}

#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Particle {
    position: Vec2,
    velocity: Vec2,
    substeps: u32,
    is_free: bool,
}

/// Reads back what it writes, in a loop whose length it reads too.
#[kernel]
fn swing(particles: &mut [Particle]) {
    let i = dispatch_id().x;
    if !particles[i].is_free {
        return;
    }
    for _ in 0..particles[i].substeps {
        particles[i].velocity -= 0.05 * particles[i].position.yx().sin();
        particles[i].position += 0.05 * particles[i].velocity;
    }
    particles[i].substeps += 1;
}

fn particles(device: &Device) -> Result<Buffer<Particle>> {
    let particle = |k: u32| Particle {
        position: Vec2::new(0.3 * k as f32, 1.0),
        velocity: Vec2::NEG_X,
        substeps: k,
        is_free: k != 2,
    };
    device.buffer_from(&[0, 1, 2, 3, 9].map(particle))
}

fn structs_in_place(device: &Device) -> Tested {
    let (particles, swing) = (particles(device)?, device.compile(swing)?);
    agrees(&particles, |tape| {
        (0..3).try_for_each(|_| swing.record(tape, 5, &particles))?;
        Ok(particles.clone())
    })
}

/// Solves a tridiagonal system in place, in each row.
fn linear_solve(device: &Device) -> Tested {
    let rows: Vec<_> = ramp(18).iter().map(|&value| Vec2::new(3.0 + value, 1.0 - value)).collect();
    let (rows, solution) = (device.array_from([2, 9], &rows)?, device.array::<f32, 2>([2, 9])?);
    let solve = device.compile(kernel_fn!(|rows: &mut Array2<Vec2>, solution: &mut Array2<f32>| {
        let (i, len) = (dispatch_id().x, rows.shape().y);
        for k in 1..len {
            let before = rows[[i, k - 1]];
            rows[[i, k]] -= float2(1.0, before.y) / before.x;
        }
        let mut after = 0.0;
        for k in (0..len).rev() {
            after = (rows[[i, k]].y - after) / rows[[i, k]].x;
            solution[[i, k]] = after;
        }
    }))?;
    agrees(&rows, |tape| solve.record(tape, 2, &rows, &solution).map(|()| solution.clone()))
}

#[kernel]
fn keep_positive(values: &[f32], count: &mut [u32], kept: &mut [f32]) {
    let value = values[dispatch_id().x];
    if value > 0.0 {
        let slot = count[0].fetch_add(1);
        kept[slot] = value;
    }
}

fn atomic_slots(device: &Device) -> Tested {
    let (values, kept, squares) = (device.buffer_from(&ramp(300))?, device.buffer(300)?, device.buffer(300)?);
    let mut tape = Tape::new(device);
    tape.watch(&values)?;
    device.compile(keep_positive)?.record(&mut tape, 300, &values, &device.buffer(1)?, &kept)?;
    device.compile(square)?.record(&mut tape, 300, &kept, &squares)?;
    expect::all(tape.backward(&squares)?.of(&values)?.to_vec()?, ramp(300).iter().map(|value| 2.0 * value.max(0.0)))
}

fn overlapping_arguments(device: &Device) -> Tested {
    let (values, square) = (device.buffer_from(&ramp(40))?, device.compile(square)?);
    let product = device.compile(kernel_fn!(|a: &[f32], b: &[f32], out: &mut [f32]| {
        let i = dispatch_id().x;
        out[i] = a[i] * b[i];
    }))?;
    agrees(&values, |tape| {
        square.record(tape, 40, &values, &values)?;
        product.record(tape, 19, &values.slice(..19)?, &values.slice(1..20)?, &values.slice(20..39)?)?;
        square.record(tape, 10, &values.slice(25..35)?, &values.slice(5..15)?)?;
        Ok(values.clone())
    })
}

#[kernel]
fn diffuse(u: &Array2<f32>, next: &mut Array2<f32>) {
    let at = dispatch_id().xy() + 1;
    let around = u[[at.x - 1, at.y]] + u[[at.x + 1, at.y]] + u[[at.x, at.y - 1]] + u[[at.x, at.y + 1]];
    next[at] = u[at] + 0.2 * (around - 4.0 * u[at]).tanh();
}

fn strided_arrays(device: &Device) -> Tested {
    let (whole, diffuse) = (device.array_from([10, 6], &ramp(60))?, device.compile(diffuse)?);
    let (u, next) = (whole.step_by(0, 2)?.transpose().reverse(1)?, device.array([6, 5])?);
    agrees(&whole, |tape| {
        tape.fill(&next, 0.0)?;
        [(&u, &next), (&next, &u), (&u, &next)]
            .into_iter()
            .try_for_each(|(from, to)| diffuse.record(tape, [4, 3], from, to))?;
        Ok(next.clone())
    })
}

fn shared_memory(device: &Device) -> Tested {
    #[kernel(block_size = 16)]
    fn block_products(values: &[f32], products: &mut [f32], rounds: UInt) {
        let (mut partial, t) = (shared::<f32>(16), thread_id().x);
        partial[t] = values[dispatch_id().x];
        for round in 0..rounds {
            let half = UInt::from(8) >> round;
            barrier();
            if t < half {
                partial[t] *= partial[t + half];
            }
        }
        if t == 0 {
            products[block_id().x] = partial[0];
        }
    }
    let values: Vec<f32> = (0..32).map(|k| [0.5, 2.0, -1.0, 4.0, 0.25][k % 5]).collect();
    let (input, products, mut tape) = (device.buffer_from(&values)?, device.buffer(2)?, Tape::new(device));
    tape.watch(&input)?;
    device.compile(block_products)?.record(&mut tape, 32, &input, &products, 4)?;
    let wanted = values.chunks(16).flat_map(|block| block.iter().map(|value| block.iter().product::<f32>() / value));
    expect::all(tape.backward(&products)?.of(&input)?.to_vec()?, wanted)
}

#[kernel]
fn tint(from: &Image2d<Float4>, to: &mut Image2d<Float4>) {
    let at = dispatch_id().xy();
    to.write(at, from.read(uint2(at.x / 2, at.y)) * from.read(uint2(0, 0)).x);
}

fn images(device: &Device) -> Tested {
    let pixels: Vec<_> = (0..6).map(|k| Vec4::new(2.0, 3.0, 4.0, 5.0) + k as f32).collect();
    let (first, tint) = (device.image_from(Format::Rgba32Float, [2, 3], &pixels)?, device.compile(tint)?);
    let (narrow, last) = (device.image(Format::Rg32Float, [4, 3])?, device.buffer::<Vec4>(12)?);
    let unpack = device.compile(kernel_fn!(|image: &Image2d<Float4>, out: &mut [Vec4]| {
        let i = dispatch_id().x;
        out[i] = image.read(uint2(i % 4, i / 4));
    }))?;
    let mut tape = Tape::new(device);
    tape.watch(&first)?;
    tint.record(&mut tape, [4, 3], &first, &narrow)?;
    device.compile(kernel_fn!(|image: &mut Image2d<Float4>| image.write(dispatch_id().xy(), Vec4::ZERO)))?.record(
        &mut tape,
        [2, 3],
        &first,
    )?;
    unpack.record(&mut tape, 12, &narrow, &last)?;
    let mut wanted = [Vec4::new(4.0, 4.0, 0.0, 0.0); 6];
    wanted[0].x += pixels.iter().map(|pixel| 2.0 * (pixel.x + pixel.y)).sum::<f32>();
    let gradient = tape.backward(&last)?.of(&first)?;
    expect::same((gradient.shape(), gradient.to_vec()?), ([3, 2], wanted.to_vec()))
}

fn copies_and_fills(device: &Device) -> Tested {
    let (values, other, square) = (device.buffer_from(&ramp(12))?, device.buffer(12)?, device.compile(square)?);
    agrees(&values, |tape| {
        square.record(tape, 12, &values, &other)?;
        tape.copy(&other.reshape([3, 4])?.transpose(), &values.reshape([4, 3])?)?;
        tape.fill(&values.slice(2..4)?, 0.5)?;
        tape.copy(&values.slice(..8)?, &values.slice(3..11)?)?;
        square.record(tape, 12, &values, &other)?;
        Ok(other.clone())
    })
}

/// Each budget must give what an unlimited tape does, and leave the buffers as the commands did.
fn budgets(device: &Device) -> Tested {
    let (diffuse, swing) = (device.compile(diffuse)?, device.compile(swing)?);
    let simulate = |mut tape: Tape| {
        let (u, next, particles) = (device.array_from([6, 5], &ramp(30))?, device.array([6, 5])?, particles(device)?);
        tape.watch(&u)?;
        tape.watch(&particles)?;
        for step in 0..30 {
            diffuse.record(&mut tape, [4, 3], &u, &next)?;
            diffuse.record(&mut tape, [4, 3], &next, &u)?;
            if step == 7 {
                swing.record(&mut tape, 1, &particles.slice(3..4)?)?;
            }
        }
        Result::Ok([tape.backward(&u)?.of(&u)?.to_vec()?, u.to_vec()?].concat())
    };
    let wanted = simulate(Tape::new(device))?;
    for budget in [840, 1250, 2000, 100_000] {
        expect::near(simulate(Tape::with_budget(device, budget))?, wanted.clone(), 1e-5)?;
    }
    expect::error(simulate(Tape::with_budget(device, 839)), "at least 840")?;
    expect::error(simulate(Tape::with_budget(device, 100)), "budget is 100").map(drop)
}

fn changes_outside_the_tape(device: &Device) -> Tested {
    let (a, b, square) = (device.buffer_from(&[1.0, 2.0])?, device.buffer(2)?, device.compile(square)?);
    for budget in [None, Some(1000)] {
        let recorded = || {
            let mut tape = budget.map_or_else(|| Tape::new(device), |budget| Tape::with_budget(device, budget));
            tape.watch(&a)?;
            square.record(&mut tape, 2, &a, &b).map(|()| tape)
        };
        let tape = recorded()?;
        a.fill(3.0)?;
        expect::error(tape.backward(&b), "argument `from` of kernel `square` was written outside")?;
        let mut tape = recorded()?;
        square.dispatch(2, &a, &b)?;
        expect::error(square.record(&mut tape, 2, &b, &a), "argument `to` of kernel `square` was written outside")?;
        expect::error(recorded()?.watch(&b), "watch it first")?;
        expect::error(recorded()?.backward(&device.buffer::<f32>(1)?), "depends on nothing")?;
    }
    Ok(())
}

fn refusals(device: &Device) -> Tested {
    let (values, mut tape) = (device.buffer_from(&[1.0, 2.0])?, Tape::new(device));
    tape.watch(&values)?;
    let (greatest, line) = (device.compile(kernel_fn!(|a: &mut [f32]| _ = a[0].fetch_max(a[1])))?, line!());
    expect::error(greatest.record(&mut tape, 1, &values), &format!("as a constant\n  at {}:{line}:", file!()))?;
    let returned = device.compile(kernel_fn!(|a: &mut [f32]| a[1] = a[0].fetch_add(1.0)))?;
    expect::error(returned.record(&mut tape, 1, &values), "atomic returns")?;
    let divergent = device.compile(kernel_fn!(|a: &mut [f32]| {
        if thread_id().x == 0 {
            barrier();
            a[0] = a[1];
        }
    }))?;
    expect::error(divergent.record(&mut tape, 2, &values), "every thread")?;
    let (floats, bytes) = (device.image(Format::R32Float, [2, 2])?, device.image(Format::Rgba8Unorm, [2, 2])?);
    tape.watch(&floats)?;
    expect::error(device.compile(tint)?.record(&mut tape, [2, 2], &floats, &bytes), "Rgba8Unorm")?;
    expect::error(tape.watch(&device.buffer::<u32>(1)?), "holds floats")?;
    let (count, kept) = (device.buffer(1)?, device.buffer(2)?);
    let replayed =
        device.compile(keep_positive)?.record(&mut Tape::with_budget(device, 1000), 2, &values, &count, &kept);
    expect::error(replayed, "second run")?;
    expect::all(tape.backward(&values)?.of(&values)?.to_vec()?, [1.0; 2])
}

fn the_check_finds_a_wrong_rule(device: &Device) -> Tested {
    let values = device.buffer_from(&[1.0, 3.0, 2.0])?;
    let wrong = device.compile(kernel_fn!(|a: &mut [f32]| {
        let i = dispatch_id().x;
        a[i] = with_vjp(|x| x * x, |x, _, dy| x * dy, a[i]);
    }))?;
    let check = check_gradient(&values, 0.25, |tape| wrong.record(tape, 3, &values).map(|()| values.clone()))?;
    expect::same((check.error, check.element, check.derivative, check.difference), (0.5, 1, 3.0, 6.0))?;
    expect::all(values.to_vec()?, [1.0, 3.0, 2.0])
}

fn optimisers(device: &Device) -> Tested {
    let start: Vec<_> = ramp(6).iter().map(|&value| Vec2::new(value, -2.0 * value)).collect();
    for is_adam in [false, true] {
        let (values, gradient) = (device.array_from([2, 3], &start)?.transpose(), device.array([3, 2])?);
        let mut optimiser = if is_adam { Optimiser::adam(&values, 0.1) } else { Optimiser::sgd(&values, 0.1, 0.9) }?;
        for _ in 0..5 {
            gradient.copy_from(&values)?;
            optimiser.step(&gradient)?;
        }
        let descend = |mut x: f32| {
            let (mut mean, mut square) = (0.0, 0.0);
            for step in 1..=5 {
                (mean, square) = (0.9 * mean + x, 0.999 * square + 0.001 * x * x);
                let size = (square / (1.0 - 0.999f32.powi(step))).sqrt() + 1e-8;
                x -= 0.1 * if is_adam { 0.1 * mean / (1.0 - 0.9f32.powi(step)) / size } else { mean };
            }
            x
        };
        let found = values.transpose().to_vec()?.iter().flat_map(Vec2::to_array).collect();
        expect::near(found, start.iter().flat_map(Vec2::to_array).map(descend), 1e-4)?;
        expect::error(optimiser.step(&gradient.transpose()), "shape")?;
    }
    expect::error(Optimiser::sgd(&device.buffer::<u32>(1)?, 0.1, 0.0), "u32")?;
    expect::error(Optimiser::sgd(&device.buffer::<f32>(1)?, 0.1, 1.0), "below 1").map(drop)
}
