//! One recorded command, run forwards or backwards.

use std::sync::Arc;

use umbel_ir::{Param, ParamId, ParamKind, Scalar};

use super::{
    adjoints::Adjoint,
    link,
    operand::{Operand, Twins, levels_in},
};
use crate::{
    Device, Result,
    raw::{Argument, Buffer, derived::Change, shader::Program},
};

#[derive(Clone)]
pub struct Command {
    pub action: Action,
    pub operands: Vec<Operand>,
    /// Whether it has run before, and so has printed what it had to.
    is_repeat: bool,
}

#[derive(Clone)]
pub enum Action {
    /// It has an adjoint if any operand is varied. `room` is the words of log for each thread.
    Dispatch {
        program: Arc<Program>,
        size: [u32; 3],
        adjoint: Option<Arc<Adjoint>>,
        room: u32,
    },
    Fill {
        value: Box<[u8]>,
        is_varied: bool,
    },
    Link(link::Rule),
}

fn threads(size: [u32; 3]) -> usize {
    size.iter().fold(1, |threads: usize, &extent| threads.saturating_mul(extent as usize))
}

fn launch(
    device: &Device,
    program: &Arc<Program>,
    size: [u32; 3],
    operands: &[Operand],
    more: &[Argument<'_>],
    is_repeat: bool,
) -> Result<()> {
    let silent = (is_repeat && program.prints).then(|| program.derive(device, Change::Silent)).transpose()?;
    let arguments: Vec<_> = operands.iter().map(Operand::argument).chain(more.iter().copied()).collect();
    silent.as_ref().unwrap_or(program).dispatch(device, device.default_stream(), size, &arguments)
}

impl Command {
    pub fn new(action: Action, operands: Vec<Operand>) -> Self {
        Self { action, operands, is_repeat: false }
    }

    fn adjoint(&self) -> Option<&Adjoint> {
        if let Action::Dispatch { adjoint, .. } = &self.action { adjoint.as_deref() } else { None }
    }

    /// What to call an operand in an error.
    pub fn name(&self, index: usize) -> String {
        match &self.action {
            Action::Dispatch { program, .. } => {
                format!("argument `{}` of kernel `{}`", program.kernel.params[index].name, program.kernel.name())
            }
            Action::Fill { .. } => "the target of a fill".into(),
            Action::Link(_) => "an operand of a solve".into(),
        }
    }

    /// The operands that it may write.
    pub fn targets(&self) -> impl Iterator<Item = &Operand> {
        self.operands.iter().enumerate().filter_map(|(index, operand)| match &self.action {
            Action::Dispatch { program, .. } => program.kernel.params[index].writable.then_some(operand),
            Action::Fill { .. } => Some(operand),
            Action::Link(_) => None,
        })
    }

    /// The positions of the operands whose contents its adjoint reads.
    pub fn sources(&self) -> impl Iterator<Item = usize> {
        let reads = self.adjoint().map_or(&[][..], |adjoint| &adjoint.reads);
        let linked = if let Action::Link(_) = self.action { link::FIRST_READ..self.operands.len() } else { 0..0 };
        (0..reads.len()).filter(|&index| reads[index]).chain(linked)
    }

    /// Whether an operand is varied after it.
    pub fn varies(&self, index: usize) -> bool {
        matches!(self.action, Action::Link(_)) && index < link::FIRST_READ
            || self.adjoint().is_some_and(|adjoint| adjoint.shadows.iter().any(|id| id.index() == index))
    }

    /// The most bytes that running it with a log takes.
    pub fn log_size(&self) -> u64 {
        match (&self.action, self.adjoint().and_then(|adjoint| adjoint.log.as_ref())) {
            (Action::Dispatch { size, room, .. }, Some((_, words))) => {
                let backups = if words.is_none() { self.targets().map(Operand::size).sum() } else { 0 };
                (threads(*size) as u64).saturating_mul(4 * u64::from(words.unwrap_or(*room))).saturating_add(backups)
            }
            _ => 0,
        }
    }

    /// The same command again, on the twins of its memory where there are any.
    pub fn on(&self, twins: &Twins) -> Result<Self> {
        let operands = self.operands.iter().map(|operand| twins.view(operand)).collect::<Result<_>>()?;
        Ok(Self { action: self.action.clone(), operands, is_repeat: true })
    }

    pub fn run(&self, device: &Device) -> Result<()> {
        match &self.action {
            Action::Dispatch { program, size, .. } => {
                launch(device, program, *size, &self.operands, &[], self.is_repeat)
            }
            Action::Fill { value, .. } => self.operands[0].clone().into_array()?.fill(device.default_stream(), value),
            Action::Link(_) => Ok(()),
        }
    }

    /// Runs it, and learns the size of its log.
    pub fn measure(&mut self, device: &Device) -> Result<()> {
        match self.adjoint().and_then(|adjoint| adjoint.log.as_ref()) {
            Some((_, None)) => self.run_logged(device).map(drop),
            _ => self.run(device),
        }
    }

    /// Runs it, and gives the log that its adjoint needs. A log whose size depends on the kernel's loops may prove too
    /// small: then what the kernel wrote is put back, and it runs again.
    pub fn run_logged(&mut self, device: &Device) -> Result<Option<Buffer>> {
        let targets: Vec<_> = self.targets().cloned().collect();
        let Action::Dispatch { size, adjoint: Some(adjoint), room, .. } = &mut self.action else {
            return self.run(device).map(|()| None);
        };
        let new_log = |words: u32| Buffer::new(device, Scalar::U32, threads(*size).saturating_mul(words as usize));
        match &adjoint.log {
            None => self.run(device).map(|()| None),
            Some((program, Some(words))) => {
                let log = new_log(*words)?;
                launch(device, program, *size, &self.operands, &[Argument::Buffer(&log)], self.is_repeat)?;
                Ok(Some(log))
            }
            Some((program, None)) => {
                let backups = targets.iter().map(|target| target.saved(device)).collect::<Result<Vec<_>>>()?;
                let mut is_repeat = self.is_repeat;
                loop {
                    let (log, needed, mut bytes) = (new_log(*room)?, Buffer::new(device, Scalar::U32, 1)?, [0; 4]);
                    let more =
                        [Argument::Buffer(&log), Argument::Value(&room.to_le_bytes()), Argument::Buffer(&needed)];
                    launch(device, program, *size, &self.operands, &more, is_repeat)?;
                    needed.read(&mut bytes)?;
                    if bytes == [0; 4] {
                        return Ok(Some(log));
                    }
                    (*room, is_repeat) = (u32::from_le_bytes(bytes), true);
                    targets.iter().zip(&backups).try_for_each(|(target, backup)| target.restore(device, backup))?;
                }
            }
        }
    }

    /// Runs its adjoint. `operands` hold what its own held, as far as the adjoint reads them.
    pub fn backward(&self, device: &Device, operands: &[Operand], log: Option<&Buffer>, shadows: &Twins) -> Result<()> {
        match &self.action {
            Action::Dispatch { size, adjoint: Some(adjoint), .. } if !adjoint.shadows.is_empty() => {
                let params = &adjoint.program.kernel.params;
                let shadow = |(id, param): (&ParamId, &Param)| {
                    let operand = &self.operands[id.index()];
                    match (operand, shadows.get(operand), &param.kind) {
                        (Operand::Image(image), Some(Operand::Buffer(shadow)), ParamKind::Buffer(_)) => {
                            levels_in(image, shadow).map(Operand::Buffer)
                        }
                        _ => shadows.view(operand),
                    }
                };
                let shadows = adjoint.shadows.iter().zip(&params[params.len() - adjoint.shadows.len()..]).map(shadow);
                let shadows = shadows.collect::<Result<Vec<_>>>()?;
                let more: Vec<_> =
                    log.map(Argument::Buffer).into_iter().chain(shadows.iter().map(Operand::argument)).collect();
                launch(device, &adjoint.program, *size, operands, &more, false)
            }
            Action::Fill { value, is_varied: true } => {
                shadows.view(&self.operands[0])?.into_array()?.fill(device.default_stream(), &vec![0; value.len()])
            }
            Action::Link(rule) => link::backward(device, rule, &self.operands, operands, shadows),
            _ => Ok(()),
        }
    }
}
