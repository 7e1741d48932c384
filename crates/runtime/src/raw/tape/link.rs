//! A step of the way back that host code takes, such as solving an adjoint system.

use std::sync::Arc;

use super::{
    Tape,
    command::{Action, Command},
    operand::{Operand, Twins},
};
use crate::{Device, Result, raw::Buffer};

/// Takes the gradient by a link's target, and the one by its source to add to.
pub type Rule = Arc<dyn Fn(&Buffer, &Buffer) -> Result<()> + Send + Sync>;

/// A link's operands are its source, its target, and from here on the memory that its rule reads.
pub const FIRST_READ: usize = 2;

impl Tape {
    /// The number of commands so far, for [`link`](Self::link).
    pub fn position(&self) -> usize {
        self.commands.len()
    }

    /// Makes `to` depend on `from`, and changes neither. On the way back `rule` gets the gradient by `to`, and adds its
    /// share to the one by `from`.
    ///
    /// While the rule runs, what the commands from the [position](Self::position) `since` on only read holds what it does now.
    pub fn link(
        &mut self,
        since: usize,
        from: &Buffer,
        to: &Buffer,
        rule: impl Fn(&Buffer, &Buffer) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let mut operands = vec![Operand::Buffer(from.clone()), Operand::Buffer(to.clone())];
        operands
            .iter()
            .filter_map(Operand::span)
            .try_for_each(|span| span.check_owner(self.device.default_stream()))?;
        if !self.is_varied(&operands[0]) {
            return Ok(());
        }
        let commands = self.commands.get(since..).unwrap_or_default();
        let written: Vec<_> = commands.iter().flat_map(Command::targets).filter_map(Operand::span).collect();
        let is_read = |operand: &&Operand| {
            !matches!(operand, Operand::Value(..))
                && operand.span().is_some_and(|span| !written.iter().any(|target| target.overlaps(&span)))
        };
        operands.extend(commands.iter().flat_map(|command| &command.operands).filter(is_read).cloned());
        self.run(Command::new(Action::Link(Arc::new(rule)), operands))
    }
}

/// `kept` has what the operands held when the link was made. The rule knows only the operands themselves, so those that
/// have changed get that back for as long as it runs.
pub fn backward(device: &Device, rule: &Rule, operands: &[Operand], kept: &[Operand], shadows: &Twins) -> Result<()> {
    let changed: Vec<_> =
        operands.iter().zip(kept).skip(FIRST_READ).filter(|(now, then)| now.key() != then.key()).collect();
    let backups = changed.iter().map(|(now, _)| now.saved(device)).collect::<Result<Vec<_>>>()?;
    let (from, to) = (shadows.view(&operands[0])?, shadows.view(&operands[1])?);
    let outcome = (changed.iter().try_for_each(|(now, then)| now.restore(device, then)))
        .and_then(|()| to.row().zip(from.row()).map_or(Ok(()), |(to, from)| rule(to, from)));
    changed.iter().zip(&backups).try_for_each(|((now, _), backup)| now.restore(device, backup))?;
    outcome
}
