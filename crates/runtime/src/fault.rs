//! A back end's record of a stopped thread, put in the user's terms.

use std::fmt;

use umbel_backend as backend;
use umbel_ir::{FaultKind, Hazard, Param, ParamKind, Position, Role, Slot, Touch, Witness};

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
    /// For what the sanitizer finds, a second position and the thread that was there: the other side of a race, where a
    /// thread went instead of a barrier, or where a NaN got out.
    pub other: Option<(Position, [u32; 3])>,
    /// Why it was stopped.
    #[doc(hidden)]
    pub kind: FaultKind,
    /// The two values that go with the kind.
    #[doc(hidden)]
    pub values: [u64; 2],
    pub(crate) deed: String,
    /// Whether it is a panic whose values are still in a journal.
    pub(crate) lacks_values: bool,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kernel, deed, position, thread: [x, y, z], .. } = self;
        write!(f, "kernel `{kernel}` {deed}\n  at {position}, in thread ({x}, {y}, {z})")?;
        let Some((position, [x, y, z])) = &self.other else { return Ok(()) };
        write!(f, "\n  {} at {position}, in thread ({x}, {y}, {z})", other_deed(self.kind))
    }
}

impl From<backend::Fault> for Error {
    fn from(fault: backend::Fault) -> Self {
        let backend::Fault { source, kind, site, values, .. } = &fault;
        let place = |Witness { site, thread: ids }| {
            let mut thread = [0; 3];
            for (axis, id) in source.axes.into_iter().zip(ids) {
                thread[usize::from(axis)] = id;
            }
            (source.positions.get(site.index()).unwrap_or(&source.positions[0]).clone(), thread)
        };
        let (position, thread) = place(Witness { site: *site, thread: fault.thread });
        let has_witness = matches!(kind, FaultKind::Hazard(_) | FaultKind::DivergentBarrier);
        let panic = if let FaultKind::Panic(message) = kind { source.messages.get(message.index()) } else { None };
        Self::Fault(Box::new(Fault {
            kernel: source.name.clone(),
            position,
            thread,
            other: Witness::from_values(*values).filter(|_| has_witness).map(place),
            kind: *kind,
            values: *values,
            deed: deed(*kind, *values, source) + &sign_of_index(*kind, values[0]),
            lacks_values: panic.is_some_and(|message| !message.fits_check()),
        }))
    }
}

fn deed(kind: FaultKind, [index, len]: [u64; 2], source: &backend::ShaderSource) -> String {
    let params = &source.params[..];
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
                Some(Param { name, role: Role::Slots, .. }) => {
                    format!("used slot {index} of `{name}`, which has {len} slot{}", if len == 1 { "" } else { "s" })
                }
                Some(Param { name, .. }) => format!("{verb} index {index} of `{name}`, which has {elements}"),
                None => format!("{verb} index {index} of a resource that has {elements}"),
            }
        }
        FaultKind::Hazard(hazard) => hazard_deed(hazard, params),
        FaultKind::Index => format!("used index {index} in an array of {elements}"),
        FaultKind::Slot => match Slot::format(len as u32) {
            Some((format, rank)) => {
                format!("used bindless slot {index} as another type than its {rank}D `{format:?}` image")
            }
            None if len == 0 => format!("used bindless slot {index}, which is empty"),
            None => format!("used bindless slot {index} as another type than its buffer's"),
        },
        FaultKind::SlotIndex => format!("used index {index} of a bindless buffer, which has {elements}"),
        FaultKind::Level => format!("read mip level {index} of an image that has {len}"),
        FaultKind::Texel(axis) => {
            let (axis, extent) = [("x", "width"), ("y", "height"), ("z", "depth")][usize::from(axis.min(2))];
            format!("read {axis} = {index} of an image whose {extent} is {len} at that level")
        }
        FaultKind::Bytes => format!("used a value at offset {index} that does not fit in a byte buffer of {len} bytes"),
        FaultKind::Misaligned => {
            format!("used offset {index} of a byte buffer for a type that needs a multiple of {len}")
        }
        FaultKind::Size => format!("was given the size {index} by a buffer, but the dispatch's limit is {len}"),
        FaultKind::DivideByZero => "divided an integer by zero".into(),
        FaultKind::DivergentBarrier => "reached different barriers in threads of one block".into(),
        FaultKind::Panic(message) => match source.messages.get(message.index()) {
            Some(message) if message.fits_check() => format!("panicked: {}", message.fill(&[index, len])),
            // The journal has the values, and the stream puts them in.
            message => format!("panicked: {}", message.map_or_else(String::new, |message| message.fill(&[]))),
        },
        FaultKind::ZeroStep => "gave a range a step of zero".into(),
        FaultKind::Rounds => format!("ran more than {index} rounds of a loop, which reverse mode cannot count"),
    }
}

/// Indices are unsigned, so `i - 1` in the first thread is a huge one.
fn sign_of_index(kind: FaultKind, index: u64) -> String {
    let is_index =
        matches!(kind, FaultKind::Bounds { .. } | FaultKind::Index | FaultKind::SlotIndex | FaultKind::Texel(_));
    match u32::try_from(index).map(u32::cast_signed) {
        Ok(signed @ -0x100_0000..0) if is_index => format!("; that is {signed}, wrapped"),
        _ => String::new(),
    }
}

fn hazard_deed(hazard: Hazard, params: &[Param]) -> String {
    match hazard {
        Hazard::Race { place, touches: [touch, _] } => {
            let verb = ["read", "wrote", "atomically changed"][touch as usize];
            let memory = match place.and_then(|(param, index)| Some((params.get(param.index())?, index))) {
                // An index in a pool would mean nothing to the user.
                Some((Param { role: Role::Pool, .. }, _)) => "an element of a bindless buffer".into(),
                Some((Param { name, kind: ParamKind::Buffer(_), .. }, index)) => format!("index {index} of `{name}`"),
                Some((Param { name, .. }, _)) => format!("an element of `{name}`"),
                None => "shared memory".into(),
            };
            format!("has a data race: it {verb} {memory}")
        }
        Hazard::SkippedBarrier => "waits at a barrier that another thread of the block skipped".into(),
        Hazard::Nan(op) => format!("made a NaN in `{}`", op.name()),
    }
}

/// What a fault's second thread did.
fn other_deed(kind: FaultKind) -> &'static str {
    match kind {
        FaultKind::Hazard(Hazard::Race { touches: [_, Touch::Read], .. }) => "which was also read",
        FaultKind::Hazard(Hazard::Race { touches: [_, Touch::Write], .. }) => "which was also written",
        FaultKind::Hazard(Hazard::Race { .. }) => "which was also changed atomically",
        FaultKind::Hazard(Hazard::SkippedBarrier) => "and went on",
        FaultKind::Hazard(Hazard::Nan(_)) => "which was stored or made an integer",
        _ => "and",
    }
}
