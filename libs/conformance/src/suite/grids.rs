//! Arrays with strides, and images.

use umbel_lang::prelude::*;
use umbel_runtime::{Array, Device, Format};

use super::{Cases, cases, expect};
use crate::outcome::Tested;

cases!("grids":
    a_stencil, views_are_read, views_are_written, four_axes, an_array_and_its_own_transpose, an_empty_array,
    transfers_of_strided_views, a_gradient_image, a_clamped_filter, an_image_in_place, images_start_as_zeros,
    image_transfers, one_shader_for_several_formats, a_volume,
);

fn a_stencil(device: &Device) -> Tested {
    #[kernel]
    fn diffuse(u: &Array2<f32>, next: &mut Array2<f32>) {
        let at = dispatch_id().xy() + 1;
        let around = u[[at.x - 1, at.y]] + u[[at.x + 1, at.y]] + u[[at.x, at.y - 1]] + u[[at.x, at.y + 1]];
        next[at] = u[at] + 0.2 * (around - 4.0 * u[at]);
    }
    let shader = device.compile(diffuse)?;
    for [rows, columns] in [[3, 3], [7, 70], [70, 7], [34, 66]] {
        let u: Vec<f32> = (0..rows * columns).map(|i| (i * i % 101) as f32).collect();
        let next = device.array([rows, columns])?;
        shader.dispatch([rows - 2, columns - 2], &device.array_from([rows, columns], &u)?, &next)?;
        let wanted =
            |i: usize| match (1..rows - 1).contains(&(i / columns)) && (1..columns - 1).contains(&(i % columns)) {
                true => u[i] + 0.2 * (u[i - columns] + u[i + columns] + u[i - 1] + u[i + 1] - 4.0 * u[i]),
                false => 0.0,
            };
        expect::all(next.to_vec()?, (0..rows * columns).map(wanted))?;
    }
    Ok(())
}

const ROWS: usize = 21;
const COLUMNS: usize = 38;

/// Where a view's row and column lie in the whole array.
type Position = fn(usize, usize) -> usize;
type View = (Array<u32, 2>, Position);

/// An array of its own positions, and views of it.
fn views(device: &Device) -> Tested<(Array<u32, 2>, Vec<View>)> {
    let whole = device.array_from([ROWS, COLUMNS], &(0..(ROWS * COLUMNS) as u32).collect::<Vec<_>>())?;
    let views: Vec<View> = vec![
        (whole.clone(), |r, c| r * COLUMNS + c),
        (whole.transpose(), |r, c| c * COLUMNS + r),
        (whole.slice(0, 2..19)?.slice(1, 3..)?, |r, c| (r + 2) * COLUMNS + c + 3),
        (whole.step_by(1, 2)?, |r, c| r * COLUMNS + 2 * c),
        (whole.step_by(0, 3)?.reverse(1)?, |r, c| 3 * r * COLUMNS + COLUMNS - 1 - c),
        (whole.reverse(0)?.step_by(1, 5)?.transpose(), |r, c| (ROWS - 1 - c) * COLUMNS + 5 * r),
        (whole.slice(1, 7..8)?, |r, _| r * COLUMNS + 7),
        (whole.reshape([6, 7, 19])?.index_axis(1, 4)?, |r, c| r * 133 + 4 * 19 + c),
    ];
    Ok((whole, views))
}

fn positions(view: &Array<u32, 2>, position: Position) -> impl Iterator<Item = usize> + use<> {
    let [rows, columns] = view.shape();
    (0..rows * columns).map(move |i| position(i / columns, i % columns))
}

#[kernel]
fn add_shape(from: &Array2<u32>, to: &mut Array2<u32>) {
    let at = dispatch_id().xy();
    to[at] = from[at] + from.shape().x * 1_000_000 + from.shape().y * 10_000;
}

fn shape_code(view: &Array<u32, 2>) -> u32 {
    (view.shape()[0] * 1_000_000 + view.shape()[1] * 10_000) as u32
}

fn views_are_read(device: &Device) -> Tested {
    let shader = device.compile(add_shape)?;
    for (view, position) in views(device)?.1 {
        let out = device.array(view.shape())?;
        shader.dispatch(view.shape(), &view, &out)?;
        expect::all(out.to_vec()?, positions(&view, position).map(|at| at as u32 + shape_code(&view)))?;
    }
    Ok(())
}

fn views_are_written(device: &Device) -> Tested {
    let (shader, (whole, views)) = (device.compile(add_shape)?, views(device)?);
    let mut wanted = whole.to_vec()?;
    for (view, position) in views {
        let numbers: Vec<_> = (0..view.len() as u32).collect();
        shader.dispatch(view.shape(), &device.array_from(view.shape(), &numbers)?, &view)?;
        positions(&view, position).zip(numbers).for_each(|(at, number)| wanted[at] = number + shape_code(&view));
        expect::all(whole.to_vec()?, wanted.clone())?;
    }
    Ok(())
}

fn transfers_of_strided_views(device: &Device) -> Tested {
    let (whole, views) = views(device)?;
    let mut wanted = whole.to_vec()?;
    for (view, position) in views {
        expect::all(view.to_vec()?, positions(&view, position).map(|at| wanted[at]))?;
        let numbers: Vec<_> = (0..view.len() as u32).map(|i| i * 3).collect();
        view.write(&numbers)?;
        positions(&view, position).zip(numbers).for_each(|(at, number)| wanted[at] = number);
        view.slice(0, 1..2)?.fill(77)?;
        (0..view.shape()[1]).for_each(|column| wanted[position(1, column)] = 77);
        expect::all(whole.to_vec()?, wanted.clone())?;
    }
    Ok(())
}

fn four_axes(device: &Device) -> Tested {
    #[kernel]
    fn contract(a: &Array4<i32>, weights: &Array1<i32>, out: &mut Array3<i32>) {
        let at = dispatch_id();
        for k in 0..weights.shape() {
            out[at] += a[at.extend(k)] * weights[k];
        }
    }
    let a = device.array_from([4, 3, 5, 18], &(0..1080).collect::<Vec<_>>())?.permute([2, 1, 3, 0])?;
    let (weights, out) = (device.array_from([4], &[1, 10, 100, 1000])?.reverse(0)?, device.array([5, 3, 18])?);
    device.compile(contract)?.dispatch(out.shape(), &a, &weights, &out)?;
    let term = |i: i32, k: i32| (k * 270 + i / 18 % 3 * 90 + i / 54 * 18 + i % 18) * 10i32.pow(3 - k as u32);
    expect::all(out.to_vec()?, (0..270).map(|i| (0..4).map(|k| term(i, k)).sum()))
}

fn an_array_and_its_own_transpose(device: &Device) -> Tested {
    #[kernel]
    fn twice(a: &mut Array2<u32>, transposed: &mut Array2<u32>) {
        let at = dispatch_id().xy();
        a[at] = at.x;
        transposed[at.yx()] += 100 * at.y;
        a[at] *= 2;
    }
    let a = device.array([5, 19])?;
    device.compile(twice)?.dispatch(a.shape(), &a, &a.transpose())?;
    expect::all(a.to_vec()?, (0..95).map(|i| 2 * (i / 19 + 100 * (i % 19))))
}

fn an_empty_array(device: &Device) -> Tested {
    let (from, to) = (device.array([0, 4])?, device.array([0, 4])?);
    device.compile(add_shape)?.dispatch(from.shape(), &from, &to)?;
    expect::all(to.to_vec()?, [])
}

fn a_gradient_image(device: &Device) -> Tested {
    #[kernel]
    fn fill(image: &mut Image2d<Float4>) {
        let coord = dispatch_id().xy();
        let rg = coord.cast::<f32>() / image.size().cast::<f32>();
        image.write(coord, float4(rg.x, rg.y, 1.0, 0.25));
    }
    let image = device.image(Format::Rgba32Float, [45, 13])?;
    device.compile(fill)?.dispatch(image.size(), &image)?;
    let wanted = |i| Vec4::new((i % 45) as f32 / 45.0, (i / 45) as f32 / 13.0, 1.0, 0.25);
    expect::all(image.to_vec()?, (0..45 * 13).map(wanted))
}

fn a_clamped_filter(device: &Device) -> Tested {
    #[kernel]
    fn blur(input: &Image2d<Int>, output: &mut Image2d<Int>) {
        let (at, last) = (dispatch_id().xy().cast::<i32>(), input.size().cast::<i32>() - 1);
        let mut sum = 0;
        for dy in -1..=1 {
            for dx in -2..=2 {
                sum += input.read((at + int2(dx, dy)).clamp(0, last));
            }
        }
        output.write(at, sum);
    }
    let shader = device.compile(blur)?;
    for [width, height] in [[1, 1], [3, 40], [150, 9]] {
        let (size, pixels) =
            ([width as u32, height as u32], (0..width * height).map(|i| i * i % 97).collect::<Vec<i32>>());
        let output = device.image(Format::R32Sint, size)?;
        shader.dispatch(size, &device.image_from(Format::R32Sint, size, &pixels)?, &output)?;
        let pixel = |x: i32, y: i32| pixels[(y.clamp(0, height - 1) * width + x.clamp(0, width - 1)) as usize];
        let wanted = |i: i32| (0..15).map(|k| pixel(i % width + k % 5 - 2, i / width + k / 5 - 1)).sum::<i32>();
        expect::all(output.to_vec()?, (0..width * height).map(wanted))?;
    }
    Ok(())
}

#[kernel]
fn invert(from: &Image2d<Float>, to: &mut Image2d<Float>) {
    let at = dispatch_id().xy();
    to.write(at, 1.0 - from.read(at));
}

/// A thread reads back what it wrote, rounded to the format.
fn an_image_in_place(device: &Device) -> Tested {
    #[kernel]
    fn third_and_back(image: &mut Image2d<Float>) {
        let at = dispatch_id().xy();
        image.write(at, image.read(at) / 3.0);
        image.write(at, image.read(at) * 3.0);
    }
    let image = device.image_from(Format::R8Unorm, [17, 15], &(0..255).collect::<Vec<u8>>())?;
    device.compile(third_and_back)?.dispatch(image.size(), &image)?;
    device.compile(invert)?.dispatch(image.size(), &image, &image)?;
    expect::all(image.to_vec()?, (0..255u8).map(|level| 255 - (level + 1) / 3 * 3))
}

fn one_shader_for_several_formats(device: &Device) -> Tested {
    let (shader, size) = (device.compile(invert)?, [5, 1]);
    let bytes = device.image_from(Format::R8Unorm, size, &[0u8, 51, 102, 204, 255])?;
    let (words, floats) = (device.image(Format::R16Unorm, size)?, device.image(Format::Rg32Float, size)?);
    shader.dispatch(size, &bytes, &words)?;
    shader.dispatch(size, &words, &floats)?;
    shader.dispatch(size, &floats, &bytes)?;
    expect::all(words.to_vec()?, [65535u16, 52428, 39321, 13107, 0])?;
    expect::all(bytes.to_vec()?, [255u8, 204, 153, 51, 0])
}

fn images_start_as_zeros(device: &Device) -> Tested {
    for _ in 0..2 {
        let image = device.image::<Float4>(Format::Rgba8Unorm, [67, 31])?;
        expect::all(image.to_vec()?, [0u32; 67 * 31])?;
        image.fill([9u8; 4])?;
        expect::all(image.to_vec()?, [9u8; 67 * 31 * 4])?;
    }
    Ok(())
}

/// A row is an odd number of bytes.
fn image_transfers(device: &Device) -> Tested {
    let levels: Vec<u8> = (0..=255).collect();
    let (first, second) = (device.image::<Float>(Format::R8Unorm, [13, 7])?, device.image(Format::R8Unorm, [13, 7])?);
    let buffer = device.buffer_from(&levels)?;
    first.copy_from_buffer(&buffer.slice(1..92)?)?;
    second.copy_from(&first)?;
    second.copy_to_buffer(&buffer.slice(103..194)?)?;
    expect::all(
        buffer.to_vec()?,
        levels.iter().map(|&level| if (103..194).contains(&level) { level - 102 } else { level }),
    )
}

fn a_volume(device: &Device) -> Tested {
    #[kernel]
    fn label(volume: &mut Image3d<UInt2>) {
        let (at, size) = (dispatch_id(), volume.size());
        volume.write(at, uint2(at.x + size.x * (at.y + size.y * at.z), size.z));
    }
    let volume = device.image_3d(Format::Rg32Uint, [19, 3, 4])?;
    device.compile(label)?.dispatch(volume.size(), &volume)?;
    expect::all(volume.to_vec()?, (0..19 * 3 * 4).map(|i| UVec2::new(i, 4)))
}
