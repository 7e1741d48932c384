//! Refuses what is past a device's limits, by the limit's name.

use umbel_ir::{ArgumentLayout, Kernel, Variable};

use crate::{DeviceInfo, Error, Result};

/// The error for a request past a limit. `request` reads as the start of a sentence.
pub(crate) fn exceeded(info: &DeviceInfo, request: String, name: &str, limit: impl Into<u64>) -> Error {
    Error::unsupported(format!("{request}, but device `{}` allows {} (its limit `{name}`)", info.id, limit.into()))
}

fn check(info: &DeviceInfo, kernel: &Kernel, needed: u64, unit: &str, name: &str, limit: u32) -> Result<()> {
    if needed <= limit.into() {
        return Ok(());
    }
    let error = exceeded(info, format!("kernel `{}` needs {needed} {unit}", kernel.name()), name, limit);
    Err(Error::Unsupported { message: error.to_string(), position: Some(kernel.positions[0].clone().into()) })
}

/// The bytes of variables that lie one after another.
fn packed_size<'a>(variables: impl IntoIterator<Item = &'a Variable>) -> u64 {
    variables
        .into_iter()
        .fold(0, |size, Variable { layout }| size.next_multiple_of(layout.align().into()) + u64::from(layout.size()))
}

/// Checks all that is known of a verified kernel before it is lowered.
pub(crate) fn check_kernel(info: &DeviceInfo, kernel: &Kernel) -> Result<()> {
    let limits = &info.limits;
    let check = |needed, unit: &str, name, limit| check(info, kernel, needed, unit, name, limit);
    if let Some(block) = kernel.options.block_size {
        let threads = block.iter().fold(1u64, |threads, &extent| threads.saturating_mul(extent.into()));
        check(threads, "threads in a block", "block_threads", limits.block_threads)?;
        for ((extent, limit), axis) in block.into_iter().zip(limits.block_size).zip(["x", "y", "z"]) {
            check(extent.into(), &format!("threads along {axis} in a block"), "block_size", limit)?;
        }
    }
    check(packed_size(&kernel.shared), "bytes of shared memory", "shared_size", limits.shared_size)?;
    let params = kernel.bound_params();
    let resources = params.iter().filter(|param| param.is_resource()).count();
    check(resources as u64, "resources", "resources", limits.resources)?;
    // The plain sum comes first because the block's own layout counts in 32 bits.
    let records = params.iter().map(|param| u64::from(param.record().size())).sum();
    check(records, "bytes of arguments", "argument_size", limits.argument_size)?;
    check(ArgumentLayout::of(&params).size.into(), "bytes of arguments", "argument_size", limits.argument_size)
}

/// Checks the locals. Lowering removes most of those that the tracer made.
pub(crate) fn check_locals(info: &DeviceInfo, kernel: &Kernel) -> Result<()> {
    let locals = kernel.functions.iter().chain([&kernel.main]).flat_map(|function| &function.locals);
    let arrays = locals.filter(|local| !matches!(local.layout, umbel_ir::Layout::Scalar(_)));
    check(info, kernel, packed_size(arrays), "bytes of local arrays in a thread", "local_size", info.limits.local_size)
}
