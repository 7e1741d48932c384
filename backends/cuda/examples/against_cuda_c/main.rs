//! Sets three traced kernels beside hand-written CUDA C: their PTX, and on a GPU their answers and their times. The
//! hand-written kernel gets the best of several blocks. It fails if a traced kernel misses either target.

mod kernels;

use std::process::ExitCode;

use umbel::{
    Result,
    cuda::{Argument, Launch, NativeKernel, Timestamp},
    prelude::*,
};

const MOST_INSTRUCTIONS: f64 = 1.15;
const LEAST_SPEED: f64 = 0.95;
const ROWS: [[u32; 2]; 5] = [[64, 1], [128, 1], [256, 1], [512, 1], [1024, 1]];
const TILES: [[u32; 2]; 7] = [[16, 16], [32, 8], [32, 16], [64, 4], [128, 2], [256, 1], [128, 4]];

fn main() -> Result<ExitCode> {
    let mut is_met = true;
    println!("PTX instructions for sm_90\nkernel    Umbel  CUDA C  ratio  local memory");
    for kernels::Count { name, traced, by_hand, has_local_memory } in kernels::count(90)? {
        println!("{name:8} {traced:6.2} {by_hand:7.2} {:6.2}  {has_local_memory}", traced / by_hand);
        is_met &= traced / by_hand <= MOST_INSTRUCTIONS && !has_local_memory;
    }
    let device = Device::new("cuda")?;
    println!("\nmicroseconds on {} {:?}", device.info().name, device.info().properties);
    println!("kernel      Umbel   CUDA C  speed  its block");
    for race in [saxpy, nbody, stencil] {
        is_met &= race(&device)? >= LEAST_SPEED;
    }
    Ok(if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn noise(len: usize, seed: u64) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| rng.f32()).collect()
}

fn saxpy(device: &Device) -> Result<f64> {
    let (n, a) = (64_000_003, 1.5f32);
    let (x, y) = (device.buffer_from(&noise(n, 1))?, device.buffer_from(&noise(n, 2))?);
    let (ours, theirs) = (device.buffer(n)?, device.buffer::<f32>(n)?);
    let traced = device.compile(kernels::saxpy)?;
    let arguments = [
        Argument::value(n as i32),
        Argument::value(a),
        Argument::buffer(&x),
        Argument::buffer(&y),
        Argument::buffer(&theirs),
    ];
    // SAFETY: these are its parameters, and each buffer has `n` elements.
    let speed = unsafe { race(device, "saxpy", [n, 1], &ROWS, &arguments, || traced.dispatch(n, a, &x, &y, &ours))? };
    agree(ours.to_vec()?, theirs.to_vec()?);
    Ok(speed)
}

fn nbody(device: &Device) -> Result<f64> {
    let n = 24_001;
    let position: Vec<_> = noise(3 * n, 3).chunks(3).map(Vec3::from_slice).collect();
    let (position, mass) = (device.buffer_from(&position)?, device.buffer_from(&noise(n, 4))?);
    let (ours, theirs) = (device.buffer(n)?, device.buffer::<Vec3>(n)?);
    let traced = device.compile(kernels::nbody)?;
    let arguments =
        [Argument::value(n as i32), Argument::buffer(&position), Argument::buffer(&mass), Argument::buffer(&theirs)];
    // SAFETY: these are its parameters, and each buffer has `n` elements.
    let speed =
        unsafe { race(device, "nbody", [n, 1], &ROWS, &arguments, || traced.dispatch(n, &position, &mass, &ours))? };
    let flat = |vectors: Vec<Vec3>| vectors.iter().flat_map(Vec3::to_array).collect();
    agree(flat(ours.to_vec()?), flat(theirs.to_vec()?));
    Ok(speed)
}

fn stencil(device: &Device) -> Result<f64> {
    let shape @ [height, width] = [4000, 4100];
    let heat = device.buffer_from(&noise(height * width, 5))?;
    let (grid, ours, theirs) = (heat.reshape(shape)?, device.array(shape)?, device.buffer::<f32>(height * width)?);
    let traced = device.compile(kernels::stencil)?;
    let arguments = [
        Argument::value(height as i32),
        Argument::value(width as i32),
        Argument::buffer(&heat),
        Argument::buffer(&theirs),
    ];
    // SAFETY: these are its parameters, and each buffer has `height` rows of `width` elements.
    let speed = unsafe {
        race(device, "stencil", [width, height], &TILES, &arguments, || traced.dispatch(shape, &grid, &ours))?
    };
    agree(ours.to_vec()?, theirs.to_vec()?);
    Ok(speed)
}

fn agree(ours: Vec<f32>, theirs: Vec<f32>) {
    let largest = theirs.iter().fold(0.0, |largest: f32, value| largest.max(value.abs()));
    let is_near = |(ours, theirs): (&f32, &f32)| (ours - theirs).abs() <= 1e-4 * largest;
    assert!(largest > 0.0 && ours.iter().zip(&theirs).all(is_near), "the two kernels disagree");
}

/// Times both kernels in interleaved rounds, and gives the hand-written one's best median over the traced one's.
///
/// # Safety
///
/// The hand-written kernel `name` is sound with these arguments, in any grid.
unsafe fn race(
    device: &Device,
    name: &str,
    size: [usize; 2],
    blocks: &[[u32; 2]],
    arguments: &[Argument<'_>],
    traced: impl Fn() -> Result<()>,
) -> Result<f64> {
    const ROUNDS: usize = 9;
    const LAUNCHES: u32 = 20;
    let (native, stream) =
        (NativeKernel::from_source(device, name, kernels::BY_HAND, kernels::OPTIONS)?, device.default_stream());
    let time = |launch: &dyn Fn() -> Result<()>| {
        // The first launch keeps the GPU busy while the others are queued.
        launch()?;
        let start = Timestamp::record(stream)?;
        (0..LAUNCHES).try_for_each(|_| launch())?;
        Timestamp::record(stream)?.since(&start).map(|time| (time / LAUNCHES).as_secs_f64() * 1e6)
    };
    let mut times = vec![Vec::new(); 1 + blocks.len()];
    for _ in 0..ROUNDS {
        times[0].push(time(&traced)?);
        for (times, &[x, y]) in times[1..].iter_mut().zip(blocks) {
            let shape = Launch::new([(size[0] as u32).div_ceil(x), (size[1] as u32).div_ceil(y), 1], [x, y, 1]);
            // SAFETY: the caller's promise.
            times.push(time(&|| unsafe { native.launch(stream, shape, arguments) })?);
        }
    }
    let medians: Vec<_> =
        times.iter_mut().map(|times| *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1).collect();
    let (best, block) = medians[1..].iter().zip(blocks).min_by(|a, b| a.0.total_cmp(b.0)).expect("there are blocks");
    println!("{name:8} {:8.1} {best:8.1} {:6.2}  {block:?}, of {:.1?}", medians[0], best / medians[0], &medians[1..]);
    Ok(best / medians[0])
}
