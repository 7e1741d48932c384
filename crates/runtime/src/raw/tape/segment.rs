//! Runs commands and keeps what their adjoints will read. Memory is copied only when a command is about to overwrite it.

use std::collections::{BTreeMap, HashMap};

use super::{
    command::Command,
    operand::{Key, Operand, Twins},
};
use crate::{Device, Result, raw::Buffer};

#[derive(Default)]
pub struct Segment {
    /// By command: its operands, with copies in place of those that have been overwritten, and its log.
    kept: Vec<(Vec<Operand>, Option<Buffer>)>,
    unsaved: HashMap<Key, Unsaved>,
}

/// What adjoints will read of one memory as it is now.
#[derive(Default)]
struct Unsaved {
    /// By range of bytes: the commands, and their operands.
    readers: BTreeMap<(u64, u64), Vec<(usize, usize)>>,
    /// Bounds the search for the ranges that overlap another.
    longest: u64,
}

impl Segment {
    /// Whether an adjoint will read a memory as it is now.
    pub fn needs(&self, key: Key) -> bool {
        self.unsaved.get(&key).is_some_and(|unsaved| !unsaved.readers.is_empty())
    }

    pub fn run(&mut self, device: &Device, command: &mut Command) -> Result<()> {
        command.targets().try_for_each(|target| self.save(device, target))?;
        let log = command.run_logged(device)?;
        for index in command.sources() {
            let Some((key, span)) = command.operands[index].key().zip(command.operands[index].span()) else { continue };
            let unsaved = self.unsaved.entry(key).or_default();
            unsaved.longest = unsaved.longest.max(span.size());
            unsaved.readers.entry((span.bytes.start, span.bytes.end)).or_default().push((self.kept.len(), index));
        }
        self.kept.push((command.operands.clone(), log));
        Ok(())
    }

    fn save(&mut self, device: &Device, target: &Operand) -> Result<()> {
        let Some((unsaved, span)) = target.key().and_then(|key| self.unsaved.get_mut(&key)).zip(target.span()) else {
            return Ok(());
        };
        let near = unsaved.readers.range((span.bytes.start.saturating_sub(unsaved.longest), 0)..(span.bytes.end, 0));
        let overwritten: Vec<_> = near.map(|(&range, _)| range).filter(|range| range.1 > span.bytes.start).collect();
        for range in overwritten {
            let (command, index) = unsaved.readers[&range][0];
            let copy = self.kept[command].0[index].saved(device)?;
            for (command, index) in unsaved.readers.remove(&range).unwrap_or_default() {
                let operand = &mut self.kept[command].0[index];
                *operand = operand.moved_to(&copy)?;
            }
        }
        Ok(())
    }

    /// Runs the adjoints of the commands, of which it ran these or the same on other memory.
    pub fn backward(self, device: &Device, commands: &[Command], shadows: &Twins) -> Result<()> {
        let mut steps = commands.iter().zip(self.kept).rev();
        steps.try_for_each(|(command, (operands, log))| command.backward(device, &operands, log.as_ref(), shadows))
    }
}
