//! Turns an early exit into a plain branch, where the code that it skips ends by going to the same place.
//!
//! `if c { a; break 'l x }  b; break 'l y` becomes `r = if c { a; yield x } else { b; yield y }  break 'l r`. So most
//! early returns from a callable, and most `continue`s, need no block, flag or mask, and may go on to become selects.

use std::mem;

use super::rewrite::take_body;
use crate::{Exit, Function, Inst, InstKind, Label, Region};

/// Each merge nests the rest of its region one deeper. Merging stops at this depth.
const MAX_DEPTH: u32 = 24;

/// Merges exits, but for those that end the thread. Returns whether there was any.
pub fn merge_exits(function: &mut Function) -> bool {
    let mut body = take_body(function);
    let mut merger = Merger { entry: body.label, function, merged: false };
    merger.region(&mut body, 0);
    let merged = merger.merged;
    function.body = body;
    merged
}

struct Merger<'a> {
    function: &'a mut Function,
    entry: Label,
    merged: bool,
}

impl Merger<'_> {
    /// Gives the levels of regions below this one, which is itself at `depth`.
    fn region(&mut self, region: &mut Region, depth: u32) -> u32 {
        let may_merge = region.exit.label().is_some_and(|label| label != self.entry);
        let mut height = 0;
        // From the end, so that an exit is still in this region when its turn comes.
        for position in (0..region.insts.len()).rev() {
            let inner = region.insts[position].kind.regions_mut().map(|inner| 1 + self.region(inner, depth + 1)).max();
            if may_merge && depth + height < MAX_DEPTH && leaves_as(&region.insts[position], &region.exit) {
                self.merge(region, position);
                height += 1;
            }
            height = height.max(inner.unwrap_or(0));
        }
        height
    }

    fn merge(&mut self, region: &mut Region, position: usize) {
        let mut rest = region.insts.split_off(position + 1);
        let branch = &mut region.insts[position];
        branch.results = region.exit.values().iter().map(|value| self.function.new_var(value.ty())).collect();
        for arm in branch.kind.regions_mut() {
            let values = if arm.exit.label() == Some(arm.label) {
                arm.insts = mem::take(&mut rest);
                region.exit.values()
            } else {
                arm.exit.values()
            };
            arm.exit = Exit::Break(arm.label, values.into());
        }
        region.exit.values_mut().iter_mut().zip(&branch.results).for_each(|(value, &result)| *value = result.into());
        self.merged = true;
    }
}

/// Whether this is a branch with one empty arm, and one that goes where `exit` goes.
fn leaves_as(inst: &Inst, exit: &Exit) -> bool {
    let InstKind::If { then, otherwise, .. } = &inst.kind else { return false };
    let leaves =
        |arm: &Region| arm.exit.label() == exit.label() && mem::discriminant(&arm.exit) == mem::discriminant(exit);
    let is_empty = |arm: &Region| arm.insts.is_empty() && arm.exit == Exit::leave(arm.label);
    leaves(then) && is_empty(otherwise) || is_empty(then) && leaves(otherwise)
}
