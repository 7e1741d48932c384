//! What a kernel does one lane at a time, and the checks that are left in it, by the user's line.

use std::{collections::BTreeMap, fmt::Write};

use umbel_ir::{FaultKind, Op, Root, Scalar, Site};

use crate::{abi::Mapping, plan::Plan};

/// Something that the vectoriser could not avoid.
#[derive(Clone, Copy)]
pub(crate) enum Cost {
    /// Each lane loads from its own address.
    Gather(Root),
    /// The lanes' addresses step evenly, but too far for whole vectors.
    StridedLoad(Root),
    Scatter(Root),
    Atomic(Root),
    /// An operation that the instruction set has only for scalars.
    Scalarised(Op, Scalar),
    Shuffle,
    Check {
        fault: FaultKind,
        in_each_lane: bool,
    },
}

pub(crate) struct Finding {
    pub cost: Cost,
    pub site: Site,
    /// The loops around it.
    pub loops: usize,
}

pub(crate) fn write(plan: &Plan<'_>, findings: &[Finding]) -> String {
    let (kernel, mut counts) = (plan.kernel, BTreeMap::new());
    for Finding { cost, site, loops } in findings {
        let position = &kernel.positions[site.index()];
        *counts.entry((&position.file, position.line, describe(plan, *cost), loops)).or_insert(0) += 1;
    }
    let shape = match plan.mapping {
        Mapping::Rows => "a row",
        Mapping::Tiles => "a tile",
        Mapping::Blocks(_) => "a block",
    };
    let (name, isa, lanes) = (kernel.name().escape_debug(), plan.isa.name(), plan.lanes);
    let mut text = format!("kernel `{name}` for {isa}, in warps of {lanes} threads of {shape}\n");
    for ((file, line, what, loops), count) in counts {
        let _ = write!(text, "{}:{line}: {count} x {what}", file.replace(char::is_control, "?"));
        let _ = match loops {
            0 => writeln!(text),
            1 => writeln!(text, ", in a loop"),
            _ => writeln!(text, ", in {loops} loops"),
        };
    }
    text
}

fn describe(plan: &Plan<'_>, cost: Cost) -> String {
    let memory = |root| match root {
        Root::Argument(param) | Root::Resource(param) => {
            format!("`{}`", plan.kernel.params[param.index()].name.escape_debug())
        }
        Root::Local(_) => "a local array".into(),
        Root::Shared(_) => "shared memory".into(),
        Root::Table(_) => "a table".into(),
    };
    match cost {
        Cost::Gather(root) => format!("gather from {}", memory(root)),
        Cost::StridedLoad(root) => format!("strided load from {}", memory(root)),
        Cost::Scatter(root) => format!("scatter to {}", memory(root)),
        Cost::Atomic(root) => format!("scalarised atomic on {}", memory(root)),
        Cost::Scalarised(op, ty) => format!("scalarised {} of {ty}", op.name()),
        Cost::Shuffle => "scalarised shuffle".into(),
        Cost::Check { fault, in_each_lane } => {
            let what = match fault {
                FaultKind::Bounds { param, .. } => format!("bounds check of {}", memory(Root::Resource(param))),
                FaultKind::Index => "bounds check of an array of fixed length".into(),
                FaultKind::SlotIndex | FaultKind::Level | FaultKind::Texel(_) | FaultKind::Bytes => {
                    "bounds check".into()
                }
                FaultKind::DivideByZero => "check of a divisor".into(),
                FaultKind::Panic(_) => "assertion".into(),
                _ => "check".into(),
            };
            format!("{what} for each {}", if in_each_lane { "lane" } else { "warp" })
        }
    }
}
