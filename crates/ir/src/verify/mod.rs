//! The verifier. Any kernel that passes [`verify`] is safe to lower and run, whoever made it.

mod code;
mod memory;
#[cfg(test)]
mod tests;

use crate::{Kernel, MAX_MESSAGE_VALUES, Param, ParamKind, Role, Scalar, Site, Slot, Target};

/// How deep regions may nest in traced IR, where a call counts as the region of its function.
pub const MAX_NESTING: u32 = 256;
/// How many instructions traced IR may have, where a call counts as the instructions of its function.
pub const MAX_INSTRUCTIONS: u64 = 1 << 21;

/// Lowering adds checks, flags and library code, so what comes out of it gets more room than what goes in.
pub(crate) const MAX_LOWERED_NESTING: u32 = 4 * MAX_NESTING;
pub(crate) const MAX_LOWERED_INSTRUCTIONS: u64 = 16 * MAX_INSTRUCTIONS;
/// How deep arrays and structs may nest.
pub(crate) const MAX_LAYOUT_NESTING: u32 = 64;
/// The most variables or labels in a function. Passes make tables of this length.
const MAX_NAMES: u32 = 1 << 26;
/// A fault's code has room for no more.
const MAX_PARAMS: usize = 1 << 20;
const MAX_MESSAGES: usize = 1 << 24;

/// Why a kernel is not valid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct VerifyError {
    /// What is wrong.
    pub message: String,
    /// The instruction at fault, or else the kernel's definition.
    pub site: Site,
}

/// A failure that has no site yet.
type Checked<T = ()> = Result<T, String>;

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)+));
        }
    };
}
use require;

/// Checks traced IR, in time linear in its size: types, scopes, exits, places, layouts, and the limits
/// [`MAX_NESTING`] and [`MAX_INSTRUCTIONS`].
pub fn verify(kernel: &Kernel) -> Result<(), VerifyError> {
    check(kernel, Form::Traced)
}

/// Checks IR on which some passes of lowering have run: each place and operation may be in either form.
pub fn verify_partly_lowered(kernel: &Kernel) -> Result<(), VerifyError> {
    check(kernel, Form::Mixed)
}

/// Checks the [lowered form](crate#lowered-ir) for a target. That checks guard every access is not proved.
pub fn verify_lowered(kernel: &Kernel, target: &Target) -> Result<(), VerifyError> {
    check(kernel, Form::Lowered(target))
}

#[derive(Clone, Copy)]
enum Form<'a> {
    Traced,
    Mixed,
    Lowered(&'a Target),
}

impl Form<'_> {
    fn may_be_traced(self) -> bool {
        !matches!(self, Self::Lowered(_))
    }

    fn may_be_lowered(self) -> bool {
        !matches!(self, Self::Traced)
    }

    fn max_nesting(self) -> u32 {
        if self.may_be_lowered() { MAX_LOWERED_NESTING } else { MAX_NESTING }
    }

    fn max_instructions(self) -> u64 {
        if self.may_be_lowered() { MAX_LOWERED_INSTRUCTIONS } else { MAX_INSTRUCTIONS }
    }
}

fn check(kernel: &Kernel, form: Form<'_>) -> Result<(), VerifyError> {
    let at_definition = |message| VerifyError { message, site: Site::default() };
    declarations(kernel, form).map_err(at_definition)?;
    let mut callees = Vec::with_capacity(kernel.functions.len());
    for function in kernel.functions.iter().chain([&kernel.main]) {
        callees.push(code::function(kernel, form, &callees, function)?);
    }
    // Only now is it known that the regions are shallow enough to walk.
    if kernel.options.block_size.is_none() && kernel.observes_blocks() {
        return Err(at_definition("a kernel that observes its block or warp must have a block size".into()));
    }
    Ok(())
}

fn declarations(kernel: &Kernel, form: Form<'_>) -> Checked {
    require!(!kernel.positions.is_empty(), "the kernel has no position");
    require!(kernel.params.len() <= MAX_PARAMS, "the kernel has more than {MAX_PARAMS} parameters");
    require!(form.may_be_traced() || kernel.functions.is_empty(), "lowered IR has no functions");
    require!(
        kernel.main.body.params.is_empty() && kernel.main.results.is_empty(),
        "the entry has no parameters and no results"
    );
    if let Some(size) = kernel.options.block_size {
        let threads = size.iter().try_fold(1u32, |threads, &extent| threads.checked_mul(extent));
        require!(threads.is_some_and(|threads| threads > 0), "{size:?} cannot be the size of a block");
    }

    let mut layouts = memory::Layouts::default();
    let mut arguments = 0u64;
    for (index, param) in kernel.params.iter().enumerate() {
        parameter(param, &kernel.params[..index], &mut layouts)
            .map_err(|message| format!("parameter {:?}: {message}", param.name))?;
        let record = param.record();
        arguments += u64::from(record.size()) + u64::from(record.align()) + 4;
    }
    require!(arguments <= memory::MAX_SIZE.into(), "the arguments take more than {} bytes", memory::MAX_SIZE);

    layouts.variables(&kernel.shared, "shared memory")?;
    let mut names = 0u64;
    for function in kernel.functions.iter().chain([&kernel.main]) {
        layouts.variables(&function.locals, "a function's locals")?;
        names += u64::from(function.var_count.max(function.label_count));
    }
    require!(names <= MAX_NAMES.into(), "the kernel has more than {MAX_NAMES} values or labels");
    require!(kernel.messages.len() <= MAX_MESSAGES, "the kernel has more than {MAX_MESSAGES} messages");
    for message in &kernel.messages {
        require!(message.types.len() <= MAX_MESSAGE_VALUES, "a message has more than {MAX_MESSAGE_VALUES} values");
    }
    for table in &kernel.tables {
        let size = layouts.size(&table.layout)?;
        require!(table.bytes.len() == size as usize, "a table of {size} bytes holds {}", table.bytes.len());
    }
    Ok(())
}

fn parameter(param: &Param, earlier: &[Param], layouts: &mut memory::Layouts) -> Checked {
    match &param.kind {
        ParamKind::Value(layout) => {
            layouts.size(layout)?;
            require!(!param.writable && param.aliases.is_none(), "a value is not writable and overlaps nothing");
        }
        ParamKind::Buffer(element) | ParamKind::Array { element, .. } => {
            require!(layouts.size(element)? > 0, "its elements have no size");
        }
        ParamKind::Image { texel, rank, format, .. } => {
            require!(matches!(texel, Scalar::F32 | Scalar::U32 | Scalar::I32), "a channel cannot read as {texel}");
            require!(matches!(rank, 2 | 3), "an image has 2 or 3 axes, not {rank}");
            if let Some(format) = format {
                require!(format.texel() == *texel, "{format:?} reads as {}, not as {texel}", format.texel());
            }
        }
    }
    if let ParamKind::Array { rank, unit_axis, .. } = param.kind {
        require!((1..=4).contains(&rank), "an array has 1 to 4 axes, not {rank}");
        require!(unit_axis.is_none_or(|axis| axis < rank), "its unit axis is not one of its {rank}");
    }
    let fits_role = match (param.role, &param.kind) {
        (Role::Plain, _) | (Role::Pool, ParamKind::Buffer(_)) => true,
        (Role::Slots, ParamKind::Buffer(element)) => *element == Slot::layout(),
        (Role::Accel, ParamKind::Buffer(element)) => *element == crate::accel::layout() && !param.writable,
        (Role::Size, ParamKind::Buffer(element)) => crate::passes::size_axes(element).is_some(),
        _ => false,
    };
    require!(fits_role, "it is not the kind of buffer that its role takes");
    if let Some(first) = param.aliases {
        require!(
            earlier.get(first.index()).is_some_and(|first| first.is_resource() && first.aliases.is_none()),
            "what it overlaps is not an earlier resource that starts a group"
        );
    }
    Ok(())
}
