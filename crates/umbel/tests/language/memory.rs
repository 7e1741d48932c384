//! Buffers, arrays, images, shared memory, tables, atomics, captures and warps.

use umbel::{Result, lang::glam::Vec3A, prelude::*};

use crate::twice::device;

#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(C)]
struct Mixed {
    weight: f32,
    position: Vec3,
    flag: bool,
    total: f64,
    padded: [Vec3A; 2],
    frame: Mat3,
    colour: Vec4,
}

const MIXED: Mixed = Mixed {
    weight: 1.0,
    position: Vec3::new(2.0, 3.0, 4.0),
    flag: true,
    total: 5.0,
    padded: [Vec3A::new(6.0, 7.0, 8.0), Vec3A::new(9.0, 10.0, 11.0)],
    frame: Mat3::IDENTITY,
    colour: Vec4::W,
};

#[callable]
impl MixedExpr {
    fn toggle(&mut self) {
        self.flag = !self.flag;
    }
}

#[callable]
fn negate(value: &mut Float3) {
    *value = -*value;
}

#[test]
fn each_field_of_an_element_is_a_place() -> Result<()> {
    #[kernel]
    fn change(items: &mut [Mixed], extra: Mixed) {
        let i = dispatch_id().x;
        items[i].total += (extra.padded[i][i + 1] + items[i].position.z) as f64;
        items[i].padded[i].zx() = items[i].position.xy();
        items[i].frame[i + 1][i] = extra.colour.w;
        items[i].toggle();
        negate(&mut items[i].position);
        items[0].weight.fetch_add(items.len() as f32);
    }
    let device = device();
    let items = device.buffer_from(&[MIXED; 2])?;
    device.compile(change)?.dispatch(2, &items, MIXED)?;
    let mut expected = [Mixed { flag: false, position: -MIXED.position, ..MIXED }; 2];
    (expected[0].weight, expected[0].total, expected[1].total) = (5.0, 16.0, 20.0);
    (expected[0].padded[0], expected[1].padded[1]) = (Vec3A::new(3.0, 7.0, 2.0), Vec3A::new(3.0, 10.0, 2.0));
    (expected[0].frame.y_axis.x, expected[1].frame.z_axis.y) = (1.0, 1.0);
    assert_eq!(items.to_vec()?, expected);
    Ok(())
}

#[test]
fn an_element_is_read_when_it_is_named() -> Result<()> {
    #[kernel]
    fn rotate(values: &mut [u32], mut by: UInt) {
        let first = values[0];
        let pair = (values[1], [values[2]]);
        values[0] = pair.0;
        values[1] = pair.1[0];
        by += 1;
        values[values.len() - 1] = first + by;
    }
    let device = device();
    let values = device.buffer_from(&[1u32, 2, 3])?;
    device.compile(rotate)?.dispatch(1, &values, 9)?;
    assert_eq!(values.to_vec()?, [2, 3, 11]);
    Ok(())
}

#[test]
fn no_index_wraps_into_range() -> Result<()> {
    #[kernel]
    fn read<T: Integer>(values: &mut [u32], index: Expr<T>) {
        values[0] = values[index];
    }
    #[kernel]
    fn read_part(values: &mut [u32], index: UInt) {
        let mut local = [1, 2, 3, 4];
        values[0] = local[..2][index];
    }
    let device = device();
    let values = device.buffer::<u32>(256)?;
    let faults = |queued: Result<()>| queued.and_then(|()| device.wait()).is_err();
    assert!(!faults(device.compile(read::<i64>)?.dispatch(1, &values, 255)));
    assert!(faults(device.compile(read::<i8>)?.dispatch(1, &values, -1)));
    assert!(faults(device.compile(read::<u64>)?.dispatch(1, &values, 1 << 32)));
    assert!(faults(device.compile(read::<i64>)?.dispatch(1, &values, -(1 << 32))));
    assert!(faults(device.compile(read_part)?.dispatch(1, &values, 2)));
    Ok(())
}

#[test]
fn arrays_and_images_know_their_shapes() -> Result<()> {
    #[kernel]
    fn measure(grid: &mut Array3<u32>, line: &Array1<u32>, image: &mut Image2d<UInt2>) {
        let (shape, size) = (grid.shape(), image.size());
        grid[[1, shape.y - 1, 0]] = shape.dot(uint3(100, 10, 1)) + line[line.shape() - 1];
        image.write([1, 0], size);
        image.write(size - 1, image.read(int2(1, 0)).yx());
    }
    let device = device();
    let (grid, line) = (device.array::<u32, 3>([2, 3, 4])?, device.array_from([2], &[0, 5000])?);
    let image = device.image::<UInt2>(Format::Rg32Uint, [3, 2])?;
    device.compile(measure)?.dispatch(1, &grid, &line, &image)?;
    assert_eq!(grid.to_vec()?[20], 5234);
    assert_eq!(image.to_vec::<[u32; 2]>()?, [[0, 0], [3, 2], [0, 0], [0, 0], [0, 0], [2, 3]]);
    Ok(())
}

#[test]
fn a_vector_has_atomics_on_each_component() -> Result<()> {
    #[kernel]
    fn scatter(sums: &mut [Vec3], bounds: &mut [IVec2], own: &mut [UVec4]) {
        let i = dispatch_id().x;
        sums[0].fetch_add(float3(1.0, i as f32, 0.5));
        sums[1].fetch_sub(Vec3::Y);
        bounds[0].fetch_min(int2(-(i as i32), 1));
        bounds[1].fetch_max(int2(-1, i as i32));
        own[4 + i] = own[i].fetch_add(own[i].wzyx());
    }
    let device = device();
    let (sums, bounds) = (device.buffer(2)?, device.buffer(2)?);
    let own = device.buffer_from(&[UVec4::new(1, 2, 3, 4); 8])?;
    device.compile(scatter)?.dispatch(4, &sums, &bounds, &own)?;
    assert_eq!(sums.to_vec()?, [Vec3::new(4.0, 6.0, 2.0), -4.0 * Vec3::Y]);
    assert_eq!(bounds.to_vec()?, [IVec2::new(-3, 0), IVec2::new(0, 3)]);
    assert_eq!(own.to_vec()?[3..5], [UVec4::splat(5), UVec4::new(1, 2, 3, 4)]);
    Ok(())
}

#[test]
fn an_index_that_has_wrapped_is_shown_with_its_sign() -> Result<()> {
    #[kernel]
    fn shift(values: &mut [u32], by: UInt) {
        values[0] = values[dispatch_id().x - by];
    }
    let device = device();
    let (shift, values) = (device.compile(shift)?, device.buffer(4)?);
    for (by, is_wrapped) in [(2, true), (u32::MAX - 3, false)] {
        shift.dispatch(1, &values, by)?;
        let message = device.wait().unwrap_err().to_string();
        assert_eq!(message.contains("which has 4 elements; that is -2, wrapped\n"), is_wrapped, "{message}");
        assert_eq!(message.contains("wrapped"), is_wrapped, "{message}");
    }
    Ok(())
}

#[test]
fn a_block_shares_a_tile() -> Result<()> {
    #[callable]
    fn count(counter: &mut [u32]) {
        counter[0].fetch_add(1);
    }
    #[kernel(block_size = [4, 4])]
    fn transpose(grid: &mut Array2<u32>) {
        let (mut tile, mut counter, at) = (shared::<[u32; 4]>(4), shared::<u32>(1), thread_id());
        tile[at.x][at.y] = grid[dispatch_id().xy()];
        if at.x == at.y {
            count(&mut counter);
        }
        barrier();
        grid[dispatch_id().xy()] = tile[at.y][at.x] + 100 * counter[0] + 1000 * block_id().x * block_size().y;
    }
    let device = device();
    let grid = device.array_from([8, 4], &(0..32).collect::<Vec<u32>>())?;
    device.compile(transpose)?.dispatch([8, 4], &grid)?;
    let expected: Vec<u32> = (0..32).map(|i| i / 16 * 4016 + i % 4 * 4 + i % 16 / 4 + 400).collect();
    assert_eq!(grid.to_vec()?, expected);
    Ok(())
}

#[test]
fn locals_and_tables_pass_as_slices() -> Result<()> {
    #[callable]
    fn running_sum(from: &[u32], to: &mut [u32]) {
        let mut sum = 0;
        for k in 0..from.len() {
            sum += from[k];
            to[k] = sum;
        }
    }
    let squares: Vec<u32> = (0..1000).map(|k| k * k).collect();
    let device = device();
    let out = device.buffer::<u32>(3)?;
    let kernel = kernel_fn!(|out: &mut [u32]| {
        let mut sums = local::<u32>(2000);
        running_sum(&table(&squares), &mut sums);
        let i = dispatch_id().x;
        out[i] = sums[i * 999] + squares[i];
    });
    device.compile(kernel)?.dispatch(3, &out)?;
    assert_eq!(out.to_vec()?, [0, squares.iter().sum::<u32>() + 1, 4]);
    Ok(())
}

#[test]
fn atomics() -> Result<()> {
    #[kernel]
    fn combine(cells: &mut [i32], grid: &mut Array2<f64>) {
        let i = dispatch_id().x as i32;
        cells[0].fetch_sub(i);
        cells[1].fetch_min(-i);
        cells[2].fetch_max(i);
        cells[3].fetch_and(!(1 << i));
        cells[4].fetch_or(1 << i);
        cells[5].fetch_xor(i + 1);
        cells[6].fetch_add(cells[7].swap(3));
        if cells[8].compare_exchange(0, 5) == 0 {
            grid[[0, 1]].fetch_add(0.5);
        }
    }
    let device = device();
    let (cells, grid) = (device.buffer_from(&[0, 0, 0, 255, 0, 0, 0, 0, 0])?, device.array::<f64, 2>([1, 2])?);
    device.compile(combine)?.dispatch(4, &cells, &grid)?;
    assert_eq!((cells.to_vec()?, grid.to_vec()?), (vec![-6, -3, 3, 240, 15, 4, 9, 3, 5], vec![0.0, 0.5]));
    Ok(())
}

#[test]
fn a_closure_captures_resources() -> Result<()> {
    let device = device();
    let (input, counts) = (device.array_from([2, 2], &[1.0f32, 2.0, 3.0, 4.0])?, device.buffer::<u32>(1)?);
    let (mut out, scale) = (device.buffer::<[f32; 2]>(2)?, 10.0f32);
    let kernel = kernel_fn!(block_size = 2, fast_math, |bias: Float| {
        let i = dispatch_id().x;
        counts[0].fetch_add(counts.capture().len());
        out[i][1 - i] = input[[i, 1]] * scale + input[[0, 0]] + bias;
    });
    device.compile(kernel)?.dispatch(2, 0.5)?;
    assert_eq!((out.to_vec()?, counts.to_vec()?), (vec![[0.0, 21.5], [41.5, 0.0]], vec![2]));
    Ok(())
}

#[test]
fn warps() -> Result<()> {
    #[kernel]
    fn exchange(out: &mut [[u32; 12]]) {
        let n = lane_id() + 1;
        if n > 1 {
            let (sums, odd) = (warp_sum(uint2(n, 1)), n % 2 == 1);
            out[n - 2] = [
                sums.x * sums.y,
                warp_product(n),
                warp_min(n) + 10 * warp_max(n),
                warp_and(n | 8),
                warp_or(n),
                warp_xor(n),
                warp_prefix_sum(n),
                warp_prefix_product(n),
                warp_ballot(odd) as u32,
                warp_first((n, odd)).0,
                warp_shuffle(n, 2),
                warp_size() + warp_or(odd) as u32,
            ];
        }
    }
    let device = device();
    let out = device.buffer::<[u32; 12]>(3)?;
    device.compile(exchange)?.dispatch(4, &out)?;
    assert_eq!(out.to_vec()?[2], [27, 24, 42, 8, 7, 5, 5, 6, 4, 2, 3, 33]);
    Ok(())
}
