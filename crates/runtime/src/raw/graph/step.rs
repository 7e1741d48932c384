//! A recorded command, and how it moves to other resources.

use std::{ops::Range, sync::Arc};

use smallvec::SmallVec;

use crate::{
    Device, Error, Result, Stream,
    accel::Edition,
    raw::{Accel, Memory, Span, shader::Program, tape::Operand},
};

/// A span that keeps its memory alive.
#[derive(Clone)]
pub(super) struct Region(Arc<Memory>, Range<u64>);

impl Region {
    pub fn of(span: &Span<'_>) -> Self {
        Self(span.memory.share(), span.bytes.clone())
    }

    fn span(&self) -> Span<'_> {
        Span { memory: &self.0, bytes: self.1.clone() }
    }

    /// The same bytes of whatever stands in for them.
    fn moved<'a>(&'a self, replacements: &'a [Replacement]) -> Span<'a> {
        let span = self.span();
        let moved = |replacement: &'a Replacement| {
            let (new, start) = (replacement.new.span()?, replacement.offset_of(&span)?);
            let start = new.bytes.start + start;
            Some(Span { memory: new.memory, bytes: start..start + span.size() })
        };
        replacements.iter().find_map(moved).unwrap_or_else(|| self.span())
    }
}

/// A resource that stands in for a recorded one of its type and shape. What the graph uses of the recorded one's
/// memory lies wholly inside it or wholly outside.
#[derive(Clone)]
pub(super) struct Replacement {
    pub recorded: Operand,
    pub new: Operand,
}

impl Replacement {
    /// Where a span starts in the recorded resource, if it lies there.
    fn offset_of(&self, span: &Span<'_>) -> Option<u64> {
        let recorded = self.recorded.span().filter(|recorded| recorded.overlaps(span))?;
        Some(span.bytes.start - recorded.bytes.start)
    }

    /// The same view of the new resource, if it is one of the recorded.
    fn apply(&self, view: &Operand) -> Result<Option<Operand>> {
        let Some(offset) = view.span().and_then(|span| self.offset_of(&span)) else { return Ok(None) };
        if let (Operand::Image(view), Operand::Image(new)) = (view, &self.new) {
            return view.moved_into(new, offset).map(|moved| Some(Operand::Image(moved)));
        }
        let (Some(row), Some(new)) = (view.row(), self.new.row()) else {
            return Err(Error::Invalid("the graph uses another view of that resource; replace that instead".into()));
        };
        let (element, size) = (row.element(), u64::from(row.element().size()));
        if element != new.element() || !offset.is_multiple_of(size) {
            return Err(Error::Invalid(format!("the graph also uses that memory as elements of `{element}`")));
        }
        let start = (offset / size) as usize;
        view.moved_to(&Operand::Buffer(new.slice(start..start + row.len())?)).map(Some)
    }
}

#[derive(Clone)]
pub(super) enum Step {
    Dispatch(Arc<Program>, [u32; 3], Vec<Operand>),
    Write(Region, Arc<Vec<u8>>),
    Copy { from: Region, to: Region },
    Clear(Region),
}

impl Step {
    pub fn spans(&self) -> SmallVec<[Span<'_>; 8]> {
        match self {
            Self::Dispatch(_, _, operands) => operands.iter().filter_map(Operand::span).collect(),
            Self::Write(to, _) | Self::Clear(to) => [to.span()].into_iter().collect(),
            Self::Copy { from, to } => [from.span(), to.span()].into_iter().collect(),
        }
    }

    /// Its acceleration structures, each with the build that it was recorded with, and whether it is written.
    pub fn structures(&self) -> impl Iterator<Item = (&Accel, &Edition, bool)> {
        let (params, operands) = match self {
            Self::Dispatch(program, _, operands) => (&program.kernel.params[..], &operands[..]),
            _ => (&[][..], &[][..]),
        };
        params.iter().zip(operands).filter_map(|(param, operand)| match operand {
            Operand::Accel(accel, edition) => Some((accel, edition, param.writable)),
            _ => None,
        })
    }

    /// Queues it by the way that it first came, so that everything is checked again.
    pub fn queue(&self, device: &Device, stream: &Stream, replacements: &[Replacement]) -> Result<()> {
        match self {
            Self::Dispatch(program, size, operands) => {
                let moved = |view| replacements.iter().find_map(|one| one.apply(view).transpose()).transpose();
                let moved = operands.iter().map(moved).collect::<Result<Vec<_>>>()?;
                let chosen = moved.iter().zip(operands).map(|(moved, view)| moved.as_ref().unwrap_or(view).argument());
                program.dispatch(device, stream, *size, &chosen.collect::<SmallVec<[_; 16]>>())
            }
            Self::Write(to, bytes) => to.moved(replacements).write(stream, bytes),
            Self::Copy { from, to } => to.moved(replacements).copy_from(stream, &from.moved(replacements)),
            Self::Clear(to) => to.moved(replacements).clear(stream),
        }
    }
}
