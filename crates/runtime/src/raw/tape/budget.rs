//! The way back within a budget: commands run again from checkpoints, on a working copy of all that they write.
//!
//! With room for `a` bytes and checkpoints of `s`, running each command `t` more times can reverse commands that would
//! save `reach(a, t) = reach(a, t - 1) + reach(a - s, t)` bytes: a checkpoint splits them so. This is Griewank's
//! binomial schedule, in bytes.

use std::ops::Range;

use super::{command::Command, operand::Twins, segment::Segment};
use crate::{Device, Result, error::require};

/// More checkpoints than this gain little, and each deepens the recursion.
const MAX_CHECKPOINTS: u64 = 64;

pub fn check(budget: u64, needed: u64) -> Result<()> {
    require!(
        needed <= budget,
        "the tape's budget is {budget} bytes, but it needs at least {needed}: two copies of all that its commands write, \
         and what the largest of them saves"
    );
    Ok(())
}

/// `start` holds what the commands overwrote.
pub fn backward(device: &Device, commands: &[Command], start: &Twins, budget: u64, shadows: &Twins) -> Result<()> {
    let cost = |command: &Command| {
        let sources = command.sources().map(|index| &command.operands[index]);
        command.log_size()
            + sources.filter(|source| start.get(source).is_some()).map(|source| source.size()).sum::<u64>()
    };
    let costs: Vec<_> = commands.iter().map(cost).collect();
    let largest = costs.iter().copied().max().unwrap_or(0);
    check(budget, 2 * start.size() + largest)?;
    let totals = [0].into_iter().chain(costs).scan(0, |total, cost| {
        *total += cost;
        Some(*total)
    });
    let replay = Replay { device, commands, shadows, working: start.saved(device)?, totals: totals.collect(), largest };
    replay.reverse(0..commands.len(), start, budget - 2 * start.size(), MAX_CHECKPOINTS)
}

struct Replay<'a> {
    device: &'a Device,
    commands: &'a [Command],
    shadows: &'a Twins,
    working: Twins,
    /// What the commands before each position save.
    totals: Vec<u64>,
    largest: u64,
}

impl Replay<'_> {
    /// Walks back through some commands, given the state before them, in `room` more bytes.
    fn reverse(
        &self,
        Range { start, mut end }: Range<usize>,
        state: &Twins,
        room: u64,
        checkpoints: u64,
    ) -> Result<()> {
        let size = self.working.size();
        let checkpoints = checkpoints.min((room - self.largest) / size.max(1));
        while start < end {
            // From here on the commands can be saved all at once.
            let fitting = start + self.totals[start..end].partition_point(|total| self.totals[end] - total > room);
            let middle = if fitting == start || checkpoints == 0 {
                fitting
            } else {
                let left = left_share(self.totals[end] - self.totals[start], room, size, checkpoints);
                let count = self.totals[start..end].partition_point(|total| total - self.totals[start] <= left);
                (start + count - 1).clamp(start + 1, fitting)
            };
            self.working.restore(self.device, state)?;
            self.commands[start..middle].iter().try_for_each(|command| command.on(&self.working)?.run(self.device))?;
            if middle == fitting {
                let (commands, mut segment) = (&self.commands[middle..end], Segment::default());
                commands.iter().try_for_each(|command| segment.run(self.device, &mut command.on(&self.working)?))?;
                segment.backward(self.device, commands, self.shadows)?;
            } else {
                self.reverse(middle..end, &self.working.saved(self.device)?, room - size, checkpoints - 1)?;
            }
            // Queued commands keep their memory alive.
            self.device.wait()?;
            end = middle;
        }
        Ok(())
    }
}

/// How many of `total` bytes' commands to run before the next checkpoint.
fn left_share(total: u64, room: u64, size: u64, checkpoints: u64) -> u64 {
    // By how many checkpoints are taken: the reach with no more runs, then with one more, and so on.
    let rooms: Vec<_> = (0..=checkpoints).map(|taken| room - taken * size).collect();
    let mut reach = rooms.clone();
    loop {
        let (before, mut right) = (reach[0], rooms[rooms.len() - 1]);
        for reach in reach.iter_mut().rev() {
            *reach = reach.saturating_add(right);
            right = *reach;
        }
        if reach[0] >= total {
            return before;
        }
    }
}
