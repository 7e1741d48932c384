//! A back end's record of a stopped thread, put in the user's terms.

use std::fmt;

use umbel_backend as backend;
use umbel_ir::{FaultKind, Param, ParamKind, Position};

use crate::Error;

/// A thread that was stopped where the same Rust would panic. What its dispatch wrote is unspecified.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// The kernel's name.
    pub kernel: String,
    /// Where the thread was.
    pub position: Position,
    /// The thread's `dispatch_id()`.
    pub thread: [u32; 3],
    /// Why it was stopped.
    #[doc(hidden)]
    pub kind: FaultKind,
    /// The two values that go with the kind.
    #[doc(hidden)]
    pub values: [u64; 2],
    deed: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kernel, deed, position, thread: [x, y, z], .. } = self;
        write!(f, "kernel `{kernel}` {deed}\n  at {position}, in thread ({x}, {y}, {z})")
    }
}

impl From<backend::Fault> for Error {
    fn from(fault: backend::Fault) -> Self {
        let backend::Fault { source, kind, site, values, .. } = &fault;
        let mut thread = [0; 3];
        for (axis, id) in source.axes.into_iter().zip(fault.thread) {
            thread[usize::from(axis)] = id;
        }
        Self::Fault(Box::new(Fault {
            kernel: source.name.clone(),
            position: source.positions.get(site.index()).unwrap_or(&source.positions[0]).clone(),
            thread,
            kind: *kind,
            values: *values,
            deed: deed(*kind, *values, &source.params),
        }))
    }
}

fn deed(kind: FaultKind, [index, len]: [u64; 2], params: &[Param]) -> String {
    let elements = format!("{len} element{}", if len == 1 { "" } else { "s" });
    match kind {
        FaultKind::Bounds { param, axis, write } => {
            let verb = if write { "wrote" } else { "read" };
            match params.get(param.index()) {
                Some(Param { name, kind: ParamKind::Array { .. }, .. }) => {
                    format!("{verb} index {index} on axis {axis} of `{name}`, which has {elements} on that axis")
                }
                Some(Param { name, kind: ParamKind::Image { .. }, .. }) => {
                    let (axis, extent) = [("x", "width"), ("y", "height"), ("z", "depth")][usize::from(axis.min(2))];
                    format!("{verb} {axis} = {index} of `{name}`, whose {extent} is {len}")
                }
                Some(Param { name, .. }) => format!("{verb} index {index} of `{name}`, which has {elements}"),
                None => format!("{verb} index {index} of a resource that has {elements}"),
            }
        }
        FaultKind::Index => format!("used index {index} in an array of {elements}"),
        FaultKind::DivideByZero => "divided an integer by zero".into(),
        FaultKind::DivergentBarrier => "reached different barriers in threads of one block".into(),
        FaultKind::ZeroStep => "gave a range a step of zero".into(),
        FaultKind::Rounds => format!("ran more than {index} rounds of a loop, which reverse mode cannot count"),
    }
}
