//! Planted bugs, each at the lines that its comments mark, and their nearest relatives that are right.

use umbel_lang::{
    Traced,
    prelude::*,
    signature::{Read, Write},
};
use umbel_runtime::{Config, Device, Error, Format, Result};

use crate::probe::Probe;

fn open(config: Config) -> Device {
    Probe::default().open_with(&config.with("validate", true))
}

/// Two blocks of eight threads, with inputs from -1 up.
fn run_on(device: &Device, kernel: impl FnOnce() -> Traced<(Read<Slice<f32>>, Write<Slice<f32>>)>) -> Result<()> {
    let input = device.buffer_from(&(-1..15).map(|x| x as f32).collect::<Vec<_>>())?;
    device.compile(kernel)?.dispatch(16, &input, &device.buffer(16)?)?;
    device.wait()
}

fn run(kernel: impl FnOnce() -> Traced<(Read<Slice<f32>>, Write<Slice<f32>>)>) -> Result<()> {
    run_on(&open(Config::new()), kernel)
}

/// The fault is at the line that ends in the first mark, and its other position at the second.
#[track_caller]
fn found(result: Result<()>, words: &str, marks: [&str; 2]) {
    let Err(Error::Fault(fault)) = result else { panic!("wanted a fault, found {result:?}") };
    let (other, text) = (fault.other.clone().unwrap().0, fault.to_string());
    assert!(text.contains(words) && text.contains(&other.to_string()), "{text}");
    for (position, mark) in [&fault.position, &other].into_iter().zip(marks) {
        let line = include_str!("sanitizer.rs").lines().nth(position.line as usize - 1).unwrap();
        assert!(position.file.ends_with("sanitizer.rs") && line.ends_with(&format!("// {mark}")), "{text}");
    }
}

#[test]
fn races_in_buffers() {
    #[kernel]
    fn smooth(input: &[f32], out: &mut [f32]) {
        let i = dispatch_id().x;
        let next = out[(i + 1) % 16]; // reads a neighbour
        out[i] = input[i] + next; // writes its own
    }
    found(run(smooth), "data race: it wrote index 0 of `out`", ["writes its own", "reads a neighbour"]);
    run_on(&Probe::default().open(), smooth).unwrap();

    #[kernel(block_size = 8)]
    fn across_blocks(input: &[f32], out: &mut [f32]) {
        let i = dispatch_id().x;
        out[i] = input[i]; // before the barrier
        barrier();
        let first = out[0u32]; // after the barrier
        barrier();
        out[i] += first;
    }
    let Err(Error::Fault(fault)) = run(across_blocks) else { panic!("no race was found") };
    assert_eq!((fault.thread, fault.other.unwrap().1), ([8, 0, 0], [0, 0, 0]));

    #[kernel]
    fn half_atomic(input: &[f32], out: &mut [f32]) {
        let i = dispatch_id().x;
        out[0u32].fetch_add(input[i]); // adds
        if i == 5 {
            out[1u32] = out[0u32]; // peeks
        }
    }
    found(run(half_atomic), "also changed atomically", ["peeks", "adds"]);
}

#[test]
fn races_through_overlapping_views_and_in_images() {
    #[kernel]
    fn copy(from: &[u8], to: &mut [u8]) {
        let value = from[dispatch_id().x]; // loads
        to[dispatch_id().x] = value; // stores
    }
    let device = open(Config::new());
    let (copy, bytes) = (device.compile(copy).unwrap(), device.buffer(16).unwrap());
    let from = |start: usize| {
        copy.dispatch(8, &bytes.slice(start..start + 8)?, &bytes.slice(..8)?)?;
        device.wait()
    };
    found(from(7), "wrote index 7 of `to`", ["stores", "loads"]);
    assert_eq!((from(0), from(8)), (Ok(()), Ok(())));

    #[kernel]
    fn shrink(image: &mut Image2d<Float4>) {
        image.write(dispatch_id().xy() / 2, float4(1.0, 0.0, 0.0, 1.0)); // paints
    }
    let image = device.image(Format::Rgba8Unorm, [4, 4]).unwrap();
    device.compile(shrink).unwrap().dispatch([4, 4], &image).unwrap();
    found(device.wait(), "an element of `image`", ["paints", "paints"]);
}

#[test]
fn races_in_shared_memory() {
    let reverse = |first: bool, second: bool| {
        run(kernel_fn!(block_size = 8, |input: &[f32], out: &mut [f32]| {
            let (i, t) = (dispatch_id().x, thread_id().x);
            let mut tile = shared::<f32>(8);
            for _ in 0..2u32 {
                tile[t] = input[i]; // fills the tile
                if first {
                    barrier();
                }
                out[i] += tile[7 - t]; // uses the tile
                if second {
                    barrier();
                }
            }
        }))
    };
    found(reverse(false, true), "read shared memory", ["uses the tile", "fills the tile"]);
    found(reverse(true, false), "wrote shared memory", ["fills the tile", "uses the tile"]);
    reverse(true, true).unwrap();
}

#[test]
fn divergent_barriers() {
    #[kernel(block_size = 8)]
    fn skipped(input: &[f32], out: &mut [f32]) {
        if thread_id().x < 4 {
            barrier(); // only half wait
        }
        out[dispatch_id().x] = input[0u32]; // all go on
    }
    found(run(skipped), "barrier that another thread of the block skipped", ["only half wait", "all go on"]);

    #[kernel(block_size = 8)]
    fn two(_input: &[f32], out: &mut [f32]) {
        if thread_id().x < 4 {
            barrier(); // one barrier
        } else {
            out[dispatch_id().x] = 1.0;
            barrier(); // another
        }
    }
    found(run(two), "different barriers", ["another", "one barrier"]);

    #[kernel(block_size = 8)]
    fn out_of_step(_input: &[f32], _out: &mut [f32]) {
        for round in 0..2u32 {
            if (thread_id().x + round) % 2 == 0 {
                barrier();
            }
        }
    }
    crate::refused(run(out_of_step), &["skipped"]);

    #[kernel(block_size = 8)]
    fn returning(input: &[f32], out: &mut [f32]) {
        let i = dispatch_id().x;
        for round in 0..8u32 {
            if round < thread_id().x {
                barrier();
            } else {
                out[i] = input[i];
                return;
            }
        }
    }
    run(returning).unwrap();
}

#[test]
fn the_first_nan_that_gets_out() {
    #[callable]
    fn root(x: Float) -> Float {
        x.sqrt() // makes it
    }
    #[kernel(block_size = 8)]
    fn through_memory(input: &[f32], out: &mut [f32]) {
        let (i, t) = (dispatch_id().x, thread_id().x);
        let mut tile = shared::<f32>(8);
        let mut sum = 1.0;
        for _ in 0..2u32 {
            sum += root(input[i]);
        }
        tile[t] = sum;
        barrier();
        out[i] = 2.0 * tile[7 - t]; // stores it
    }
    found(run(through_memory), "made a NaN in `sqrt`", ["makes it", "stores it"]);
    run_on(&open(Config::new().with("find_nans", false)), through_memory).unwrap();

    #[kernel]
    fn as_an_index(input: &[f32], out: &mut [f32]) {
        let i = dispatch_id().x;
        let ratio = input[i] / input[i]; // divides
        let at = ratio.cast::<u32>(); // casts
        out[i] = input[at];
    }
    found(run(as_an_index), "made a NaN in `div`", ["divides", "casts"]);

    #[kernel]
    fn harmless(input: &[f32], out: &mut [f32]) {
        let i = dispatch_id().x;
        let root = input[i].sqrt();
        out[i] = if root == root { root.max(0.0) } else { input[i] + f32::NAN };
        out[i] += root.max(1.0);
    }
    run(harmless).unwrap();
}
