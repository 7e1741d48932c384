//! Multiplies matrices a tile at a time, through shared memory: `cargo run --release --example matrix_product -- [OUT]`.
//!
//! The product is a picture. Rings are taken to their cosine transform and back with only the lowest frequencies, which
//! is four products. The file has the rings, the transform and the result side by side.

use std::f32::consts::PI;

use umbel::prelude::*;

const TILE: u32 = 16;

/// Each block makes one tile of the product. Its threads fetch a tile of each factor together, and then each reads all
/// of one row and one column of those.
#[kernel(block_size = [TILE, TILE])]
fn multiply(a: &Array2<f32>, b: &Array2<f32>, product: &mut Array2<f32>) {
    let (at, own) = (dispatch_id(), thread_id());
    let (rows, inner, columns) = (a.shape().x, a.shape().y, b.shape().y);
    let mut left = shared::<[f32; TILE as usize]>(TILE as usize);
    let mut right = shared::<[f32; TILE as usize]>(TILE as usize);
    let mut sum = 0.0;
    for start in (0..inner).step_by(TILE) {
        let (across, down) = (start + own.x, start + own.y);
        left[own.y][own.x] = if at.y < rows && across < inner { a[[at.y, across]] } else { 0.0 };
        right[own.y][own.x] = if down < inner && at.x < columns { b[[down, at.x]] } else { 0.0 };
        barrier();
        for k in 0..TILE {
            sum = left[own.y][k].mul_add(right[k][own.x], sum);
        }
        barrier();
    }
    if at.y < rows && at.x < columns {
        product[[at.y, at.x]] = sum;
    }
}

#[kernel]
fn draw(image: &mut Image2d<Float4>, values: &Array2<f32>, left: UInt, gain: Float) {
    let at = dispatch_id().xy();
    let grey = values[at.yx()].abs() * gain;
    image.write(at + uint2(left, 0), Float3::splat(grey).extend(1.0));
}

fn main() -> umbel::Result<()> {
    let path = std::env::args_os().nth(1).unwrap_or("matrix_product.png".into());
    let (device, size, kept) = (Device::best()?, 300, 70);
    let grid = |rows: usize, entry: &dyn Fn(f32, f32) -> f32| -> Vec<f32> {
        (0..rows * size).map(|at| entry((at / size) as f32, (at % size) as f32)).collect()
    };
    let rings = grid(size, &|y, x| 0.5 + 0.5 * (((x - 120.0).powi(2) + (y - 150.0).powi(2)) / 230.0).cos());
    let wave = |k: f32, x: f32| (PI * k * (x + 0.5) / size as f32).cos() * ((k + 1.0).min(2.0) / size as f32).sqrt();
    let waves = grid(kept, &wave);
    let (picture, basis) = (device.array_from([size, size], &rings)?, device.array_from([kept, size], &waves)?);

    let shader = device.compile(multiply)?;
    let times = |a: &Array<f32, 2>, b: &Array<f32, 2>| -> umbel::Result<_> {
        let shape = [a.shape()[0], b.shape()[1]];
        let product = device.array(shape)?;
        // Whole blocks, because a thread past the product's edge still fetches its part of the tiles.
        shader.dispatch([shape[1], shape[0]].map(|len| len.next_multiple_of(TILE as usize)), a, b, &product)?;
        Ok(product)
    };
    let half = times(&basis, &picture)?;
    let transform = times(&half, &basis.transpose())?;
    let smooth = times(&times(&basis.transpose(), &transform)?, &basis)?;

    let exact = |at: usize| (0..size).map(|k| waves[at / size * size + k] * rings[k * size + at % size]).sum::<f32>();
    let error = half.to_vec()?.iter().enumerate().map(|(at, found)| (found - exact(at)).abs()).fold(0.0, f32::max);
    println!("the first product is within {error:.1e} of the host's");
    assert!(error < 1e-3);

    let (image, draw) =
        (device.image(Format::Rgba8Unorm, [2 * size as u32 + kept as u32, size as u32])?, device.compile(draw)?);
    image.fill([0u8, 0, 0, 255])?;
    for (values, left, gain) in [(&picture, 0, 1.0), (&transform, size, 0.5), (&smooth, size + kept, 1.0)] {
        draw.dispatch(values.shape(), &image, values, left as u32, gain)?;
    }
    image.save(&path)?;
    println!("drew {} on {}", path.display(), device.info().id);
    Ok(())
}
