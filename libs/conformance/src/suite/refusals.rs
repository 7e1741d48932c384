//! Bad input gets an error that names the cause, and the device goes on working.

use umbel_lang::prelude::*;
use umbel_runtime::{Device, Error, Format, raw};

use super::{Cases, cases, expect};
use crate::outcome::Tested;

cases!("refusals":
    wrong_sizes, huge_allocations, huge_dispatches, wrong_raw_arguments, wrong_formats, too_large_a_block,
    too_much_shared_memory, too_many_locals, recursion,
);

#[kernel]
fn increment(values: &mut [u32]) {
    values[dispatch_id().x] += 1;
}

fn still_works(device: &Device) -> Tested {
    let values = device.buffer_from(&[1, 2])?;
    device.compile(increment)?.dispatch(2, &values)?;
    expect::all(values.to_vec()?, [2, 3])
}

fn wrong_sizes(device: &Device) -> Tested {
    let buffer = device.buffer_from(&[5u32; 17])?;
    expect::error(buffer.write(&[1; 18]), "17")?;
    expect::error(buffer.read(&mut [0; 16]), "17")?;
    expect::error(buffer.slice(10..18), "17")?;
    expect::error(buffer.copy_from(&device.buffer(3)?), "17")?;
    expect::error(buffer.reshape([4, 4]), "17")?;
    expect::error(device.array_from([3, 3], &[0u32; 17]), "17")?;
    expect::all(buffer.to_vec()?, [5; 17])
}

fn huge_allocations(device: &Device) -> Tested {
    let limit = device.info().limits.image_extent;
    let results = [
        device.buffer::<u32>(usize::MAX).map(drop),
        device.buffer::<[Mat4; 64]>(u32::MAX as usize).map(drop),
        device.array::<u32, 3>([1 << 30; 3]).map(drop),
        device.image::<Float>(Format::R8Unorm, [limit + 1, 1]).map(drop),
        device.image_3d::<Float4>(Format::Rgba32Float, [limit; 3]).map(drop),
    ];
    let is_refused =
        |result| matches!(result, Err(Error::Invalid(_) | Error::Unsupported { .. } | Error::OutOfMemory { .. }));
    expect::all(results.map(is_refused).to_vec(), [true; 5])?;
    still_works(device)
}

fn huge_dispatches(device: &Device) -> Tested {
    let (shader, values) = (device.compile(increment)?, device.buffer(1)?);
    expect::error(shader.dispatch(1u64 << 32, &values), "4294967296")?;
    expect::error(shader.dispatch(-1, &values), "-1")?;
    expect::error(shader.dispatch([u32::MAX; 3], &values), "threads")?;
    expect::all(values.to_vec()?, [0])
}

fn wrong_raw_arguments(device: &Device) -> Tested {
    let (shader, bytes) = (device.compile(increment)?, device.buffer::<u8>(4)?);
    let dispatch = |arguments: &[_]| shader.as_raw().dispatch(device.default_stream(), [4, 1, 1], arguments);
    expect::error(dispatch(&[]), "`increment`")?;
    expect::error(dispatch(&[raw::Argument::Value(&[0; 4])]), "`values`")?;
    expect::error(dispatch(&[raw::Argument::Buffer(bytes.as_raw())]), "`values`")?;
    still_works(device)
}

fn wrong_formats(device: &Device) -> Tested {
    expect::error(device.image::<Float4>(Format::R32Uint, [2, 2]), "R32Uint")?;
    expect::error(device.image_from::<Float>(Format::R8Unorm, [5, 5], &[0u8; 24]), "24")?;
    still_works(device)
}

/// The limit must be named, and so must this file.
#[track_caller]
fn past_limit<T>(device: &Device, result: Result<T, Error>, limit: &str) -> Tested {
    expect::error::<()>(Err(expect::error(result, limit)?), file!())?;
    still_works(device)
}

fn too_large_a_block(device: &Device) -> Tested {
    let threads = device.info().limits.block_threads + 1;
    let kernel = kernel_fn!(block_size = threads, |out: &mut [u32]| out[0] = thread_id().x);
    past_limit(device, device.compile(kernel), "`block_threads`")
}

fn too_much_shared_memory(device: &Device) -> Tested {
    let len = device.info().limits.shared_size as usize / 4 + 1;
    let kernel = kernel_fn!(|out: &mut [u32]| out[0] = shared::<u32>(len)[out[1]]);
    past_limit(device, device.compile(kernel), "`shared_size`")
}

fn too_many_locals(device: &Device) -> Tested {
    let len = device.info().limits.local_size as usize / 4 + 1;
    let kernel = kernel_fn!(|out: &mut [u32]| {
        let mut scratch = local::<u32>(len);
        scratch[out[0]] = out[1];
        out[2] = scratch[out[3]];
    });
    past_limit(device, device.compile(kernel), "`local_size`")
}

fn recursion(device: &Device) -> Tested {
    #[callable]
    fn factorial(n: UInt) -> UInt {
        if n < 2 { n } else { n * factorial(n - 1) }
    }
    let kernel = kernel_fn!(|values: &mut [u32]| values[0] = factorial(values[0]));
    past_limit(device, device.compile(kernel), "`factorial`")
}
