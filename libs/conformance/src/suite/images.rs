//! Mip levels, samplers and region copies.

use umbel_lang::prelude::*;
use umbel_runtime::{Device, Format, Tape};

use super::{
    Cases, cases, expect,
    texture::{ADDRESSES, Choice, FILTERS, Probe, Texture, floats},
};
use crate::outcome::Tested;

cases!("images":
    samplers_in_2d, samplers_in_3d, constant_samplers, levels_from_gradients, no_position_faults, levels_are_views,
    generated_mips, generated_mips_in_3d, regions, gradients_of_samples, gradients_through_mips, refusals,
);

const SOURCE: &str = include_str!("images.rs");

#[kernel]
fn sample_2d(image: &Image2d<Float4>, probes: &[Probe], out: &mut [Vec4]) {
    let i = dispatch_id().x;
    let probe = probes[i];
    out[2 * i] = image.sample_level(probe.sampler, probe.at.xy(), probe.level);
    out[2 * i + 1] = image.sample(probe.sampler, probe.at.xy());
}

/// An image of one level may be the device's own kind.
fn samplers_in_2d(device: &Device) -> Tested {
    let (rng, shader) = (&mut fastrand::Rng::with_seed(1), device.compile(sample_2d)?);
    for (size, levels) in [([13, 6], 4), ([1, 9], 3), ([7, 5], 1), ([1, 1], 1)] {
        let texture = Texture::random(device, Format::Rgba8Unorm, size, levels, rng)?;
        let choices: Vec<_> = (0..400).map(|_| Choice::random(rng)).collect();
        let (probes, out) =
            (device.buffer_from(&choices.iter().map(Choice::probe).collect::<Vec<_>>())?, device.buffer(800)?);
        shader.dispatch(400, &texture.image, &probes, &out)?;
        let wanted =
            choices.iter().flat_map(|choice| [choice.of(&texture), Choice { level: 0.0, ..*choice }.of(&texture)]);
        expect::near(floats(out.to_vec()?), wanted.flatten(), 2e-6)?;
    }
    Ok(())
}

fn samplers_in_3d(device: &Device) -> Tested {
    let shader = device.compile(kernel_fn!(|image: &Image3d<Float2>, probes: &[Probe], out: &mut [Vec2]| {
        let probe = probes[dispatch_id().x];
        out[dispatch_id().x] = image.sample_level(probe.sampler, probe.at, probe.level);
    }))?;
    let rng = &mut fastrand::Rng::with_seed(2);
    for levels in [4, 1] {
        let texture = Texture::random(device, Format::Rg16Float, [5, 3, 9], levels, rng)?;
        let choices: Vec<_> = (0..500).map(|_| Choice::random(rng)).collect();
        let (probes, out) =
            (device.buffer_from(&choices.iter().map(Choice::probe).collect::<Vec<_>>())?, device.buffer(500)?);
        shader.dispatch(500, &texture.image, &probes, &out)?;
        let found = out.to_vec()?.into_iter().flat_map(|sample| sample.to_array()).collect();
        expect::near(found, choices.iter().flat_map(|choice| choice.of(&texture).into_iter().take(2)), 4e-6)?;
    }
    Ok(())
}

fn constant_samplers(device: &Device) -> Tested {
    let samplers: Vec<_> = FILTERS.iter().flat_map(|&filter| ADDRESSES.map(|address| (filter, address))).collect();
    let constants: Vec<_> = samplers.iter().map(|&(filter, address)| Sampler::new(filter, address)).collect();
    let rng = &mut fastrand::Rng::with_seed(3);
    let texture = Texture::<Float, 2>::random(device, Format::R8Unorm, [9, 7], 3, rng)?;
    let choices: Vec<Choice<2>> = (0..100).map(|_| Choice::random(rng)).collect();
    let (probes, out) =
        (device.buffer_from(&choices.iter().map(Choice::probe).collect::<Vec<_>>())?, device.buffer(1200)?);
    let shader = device.compile(kernel_fn!(|probes: &[Probe], out: &mut [f32]| {
        let (i, image) = (dispatch_id().x, texture.image.capture());
        for (&sampler, k) in constants.iter().zip(0u32..) {
            out[12 * i + k] = image.sample_level(sampler, probes[i].at.xy(), probes[i].level);
        }
    }))?;
    shader.dispatch(100, &probes, &out)?;
    let each = |choice: &Choice<2>| {
        let sample = |&(filter, address): &_| texture.sample(filter, [address; 2], choice.at, choice.level)[0];
        samplers.iter().map(sample).collect::<Vec<_>>()
    };
    expect::near(out.to_vec()?, choices.iter().flat_map(each), 2e-6)
}

fn levels_from_gradients(device: &Device) -> Tested {
    let image = device.image_with_levels(Format::R32Float, [64, 16], 7)?;
    (0..7).try_for_each(|level| image.level(level)?.fill(level as f32))?;
    // In pixels of the first level.
    let steps =
        [[0.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 1.0], [0.0, -4.0, 1.0, 1.0], [1.0, 0.0, 3.0, 4.0], [1e9, 0.0, 0.0, 1.0]];
    let (steps, out) = (
        device.buffer_from(&steps.map(|step| Vec4::from(step) / Vec4::new(64.0, 16.0, 64.0, 16.0)))?,
        device.buffer(5)?,
    );
    let shader =
        device.compile(kernel_fn!(|image: &Image2d<Float>, sampler: Sampler, steps: &[Vec4], out: &mut [f32]| {
            let step = steps[dispatch_id().x];
            out[dispatch_id().x] = image.sample_grad(sampler, float2(0.3, 0.6), step.xy(), step.zw());
        }))?;
    shader.dispatch(5, &image, Sampler::new(Filter::Trilinear, Address::Repeat), &steps, &out)?;
    expect::near(out.to_vec()?, [0.0, 0.0, 2.0, 5f32.log2(), 6.0], 2e-6)?;
    shader.dispatch(5, &image, Sampler::new(Filter::Linear, Address::Clamp), &steps, &out)?;
    expect::all(out.to_vec()?, [0.0, 0.0, 2.0, 2.0, 6.0])
}

fn no_position_faults(device: &Device) -> Tested {
    let image = device.image_with_levels(Format::Rgba8Unorm, [5, 3], 3)?;
    (0..3).try_for_each(|level| image.level(level)?.fill([255u8; 4]))?;
    let (mut probes, mut wanted) = (Vec::new(), Vec::new());
    for (filter, address) in FILTERS.iter().flat_map(|&filter| ADDRESSES.map(|address| (filter, address))) {
        for wild in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, -3e9] {
            probes.push(Probe { sampler: Sampler::new(filter, address), at: Vec3::splat(wild), level: wild });
            wanted.extend([Vec4::splat(if address == Address::Zero { 0.0 } else { 1.0 }); 2]);
        }
    }
    let out = device.buffer(wanted.len())?;
    device.compile(sample_2d)?.dispatch(probes.len(), &image, &device.buffer_from(&probes)?, &out)?;
    expect::all(out.to_vec()?, wanted)
}

/// Levels of single bytes start in the middle of words.
fn levels_are_views(device: &Device) -> Tested {
    let image = device.image_with_levels::<UInt, 2>(Format::R8Uint, [7, 3], 3)?;
    let number = device.compile(kernel_fn!(|level: &mut Image2d<UInt>, first: UInt| {
        let at = dispatch_id().xy();
        level.write(at, first + at.x + level.size().x * at.y);
    }))?;
    for (level, first) in [(2, 200), (0, 0), (1, 100)] {
        let level = image.level(level)?;
        number.dispatch(level.size(), &level, first)?;
    }
    expect::all(image.to_vec::<u8>()?, 0..21)?;
    expect::all(image.level(1)?.to_vec::<u8>()?, 100..103)?;

    let (read, out) = (
        device.compile(kernel_fn!(|image: &Image2d<UInt>, at: UInt3, out: &mut [u32]| {
            out[0] = image.read_level(at.xy(), at.z);
            out[1] = image.levels();
        }))?,
        device.buffer(2)?,
    );
    for (at, wanted) in [([6, 2, 0], 20), ([2, 0, 1], 102), ([0, 0, 2], 200)] {
        read.dispatch(1, &image, at.into(), &out)?;
        expect::all(out.to_vec()?, [wanted, 3])?;
    }
    read.dispatch(1, &image, UVec3::new(0, 0, 3), &out)?;
    expect::fault_at(device, "read mip level 3 of an image that has 3", SOURCE, "read_level")?;
    read.dispatch(1, &image, UVec3::new(0, 1, 1), &out)?;
    expect::fault_at(device, "read y = 1 of an image whose height is 1", SOURCE, "read_level")
}

/// Each pixel is the mean of the cells that it covers on a grid which both levels divide.
fn halved<const N: usize>(size: [u32; N], pixels: &[DVec4]) -> Vec<DVec4> {
    let half = size.map(|extent| (extent / 2).max(1));
    let mut means = vec![DVec4::ZERO; half.iter().product::<u32>() as usize];
    for mut cell in 0..pixels.len() as u32 * means.len() as u32 {
        let (mut from, mut to) = (0, 0);
        for axis in (0..N).rev() {
            let coord = cell % (size[axis] * half[axis]);
            cell /= size[axis] * half[axis];
            (from, to) = (from * size[axis] + coord / half[axis], to * half[axis] + coord / size[axis]);
        }
        means[to as usize] += pixels[from as usize] / pixels.len() as f64;
    }
    means
}

fn check_mips<const N: usize>(device: &Device, size: [u32; N], levels: u32) -> Tested {
    let texture = Texture::<Float4, N>::random(device, Format::Rgba32Float, size, 1, &mut fastrand::Rng::with_seed(4))?;
    let (image, mut pixels) = (texture.image.with_mips()?, texture.levels[0].1.clone());
    expect::same(image.levels(), levels)?;
    for level in (0..levels).map(|level| image.level(level)) {
        let level = level?;
        expect::near(level.to_vec()?, pixels.iter().flat_map(|pixel| pixel.as_vec4().to_array()), 2e-6)?;
        pixels = halved(level.size(), &pixels);
    }
    Ok(())
}

fn generated_mips(device: &Device) -> Tested {
    check_mips(device, [22, 5], 5)?;
    // Half of the light of white is 188 in sRGB. Alpha has no curve.
    let image = device.image_from::<Float4>(Format::Rgba8Srgb, [2, 1], &[[255u8, 0, 255, 254], [0, 0, 255, 0]])?;
    expect::all(image.with_mips()?.level(1)?.to_vec::<u8>()?, [188, 0, 255, 127])
}

fn generated_mips_in_3d(device: &Device) -> Tested {
    check_mips(device, [3, 4, 7], 3)
}

fn regions(device: &Device) -> Tested {
    let mut model: Vec<[u8; 4]> = (0..70).map(|k| [k, 255 - k, 3 * k, 7]).collect();
    let image = device.image_from::<Float4>(Format::Rgba8Srgb, [10, 7], &model)?;
    let patch = device.image_from(Format::Rgba8Srgb, [3, 2], &model[50..56])?;
    image.copy_region([8, 5], &patch, [1, 0], [2, 2])?;
    [model[58], model[59], model[68], model[69]] = [model[51], model[52], model[54], model[55]];
    image.copy_region([2, 1], &image, [1, 0], [8, 6])?;
    image.copy_region([10, 7], &patch, [0, 0], [0, 0])?;
    let before = model.clone();
    (0..6).for_each(|row| model[10 * row + 12..][..8].copy_from_slice(&before[10 * row + 1..][..8]));
    expect::all(image.to_vec()?, model)?;

    let (wide, short) =
        (device.image_3d::<Int>(Format::R32Sint, [2, 2, 2])?, device.image_with_levels(Format::R16Sint, [4, 2, 4], 2)?);
    wide.write(&[0, 1, 2, 3, 4, 5, -70_000, -7])?;
    short.level(1)?.copy_region([0, 0, 1], &wide, [0, 1, 1], [2, 1, 1])?;
    expect::all(short.level(1)?.to_vec()?, [0, 0, i16::MIN, -7])?;
    expect::all(short.to_vec()?, [0i16; 32])
}

/// A sample is linear in the pixels, so its gradient by each is that pixel's weight.
fn gradients_of_samples(device: &Device) -> Tested {
    let rng = &mut fastrand::Rng::with_seed(5);
    let texture = Texture::<Float, 2>::random(device, Format::R32Float, [6, 5], 3, rng)?;
    let choices: Vec<Choice<2>> = (0..60).map(|_| Choice::random(rng)).collect();
    let (probes, out) =
        (device.buffer_from(&choices.iter().map(Choice::probe).collect::<Vec<_>>())?, device.buffer::<f32>(60)?);
    let shader = device.compile(kernel_fn!(|image: &Image2d<Float>, probes: &[Probe], out: &mut [f32]| {
        let probe = probes[dispatch_id().x];
        out[dispatch_id().x] = image.sample_level(probe.sampler, probe.at.xy(), probe.level) + image.read([1, 2]);
    }))?;
    let mut tape = Tape::new(device);
    tape.watch(&texture.image)?;
    tape.watch(&probes)?;
    shader.record(&mut tape, 60, &texture.image, &probes, &out)?;
    let gradients = tape.backward(&out)?;

    let mut weights: Vec<_> = texture.levels.iter().map(|(_, pixels)| vec![0.0; pixels.len()]).collect();
    weights[0][13] = 60.0;
    for choice in &choices {
        for (level, [x, y], weight) in texture.footprint(choice.filter, choice.addresses, choice.at, choice.level) {
            weights[level][(y * texture.levels[level].0[0] + x) as usize] += weight as f32;
        }
    }
    for (weights, level) in weights.into_iter().zip(0..) {
        let found = gradients.of(&texture.image.level(level)?)?.to_vec()?;
        expect::near(found.iter().map(|pixel| pixel.x).collect(), weights, 1e-5)?;
    }
    // The step is too short to reach the next pixel.
    let slope = |choice: &Choice<2>| {
        let at = |step: f32| Choice { at: [choice.at[0] + step, choice.at[1]], ..*choice }.of(&texture)[0];
        (at(1.0 / 4096.0) - at(-1.0 / 4096.0)) * 2048.0
    };
    let found = gradients.of(&probes)?.to_vec()?.iter().map(|probe| probe.at.x).collect();
    expect::near(found, choices.iter().map(slope), 2e-3)
}

fn gradients_through_mips(device: &Device) -> Tested {
    let (image, out) = (device.image_with_levels::<Float4, 2>(Format::R32Float, [5, 4], 3)?, device.buffer::<f32>(1)?);
    let shader = device.compile(kernel_fn!(|image: &Image2d<Float4>, out: &mut [f32]| {
        out[0] = 20.0 * image.sample(Sampler::new(Filter::Linear, Address::Clamp), float2(0.3, 0.9)).x;
    }))?;
    let mut tape = Tape::new(device);
    tape.watch(&image)?;
    tape.generate_mips(&image)?;
    shader.record(&mut tape, 1, &image.level(2)?, &out)?;
    expect::near(floats(tape.backward(&out)?.of(&image)?.to_vec()?), [1.0, 0.0, 0.0, 0.0].repeat(20), 1e-6)
}

fn refusals(device: &Device) -> Tested {
    expect::error(device.image_with_levels::<Float, 2>(Format::R8Unorm, [8, 3], 5), "1 to 4 mip levels, not 5")?;
    expect::error(device.image_with_levels::<Float, 2>(Format::R8Unorm, [8, 3], 0), "not 0")?;
    let image = device.image_with_levels::<UInt, 2>(Format::R32Uint, [8, 3], 2)?;
    expect::error(image.level(2), "no mip level 2")?;
    expect::error(image.generate_mips(), "`R32Uint`")?;
    expect::error(image.copy_region([7, 0], &image, [0, 0], [2, 1]), "does not lie in")?;
    expect::error(image.copy_region([0, 0], &image, [u32::MAX, 0], [2, 1]), "does not lie in").map(drop)
}
