//! Turns locals into values.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::rewrite::{Replacements, take_body};
use crate::{Constant, Exit, Function, Inst, InstKind, Label, LocalId, Place, Region, Root, Scalar, Value, Vars};

/// Every exit from a block or loop carries every scalar that changes there. If the two counts are both past the first
/// limit and their product is past the second, those scalars stay in memory, so that the code grows only linearly.
const CROWDED_COUNT: usize = 32;
const CROWDED_PRODUCT: usize = 1 << 16;

/// Promotes each scalar of a local that no computed index can reach. Returns whether there was any.
///
/// A scalar that a branch, block or loop changes becomes one more of its results, whether it is needed or not.
pub fn promote_locals(function: &mut Function) -> bool {
    if function.locals.is_empty() {
        return false;
    }
    let mut in_memory = vec![None; function.locals.len()];
    function.body.for_each_inst(&mut |inst| {
        if let Some(place @ Place { root: Root::Local(local), .. }) = inst.kind.place()
            && !place.indices.is_empty()
        {
            let reach: u32 = place.indices.iter().map(|index| index.len.saturating_sub(1) * index.stride).sum();
            let span = in_memory[local.index()].get_or_insert(place.offset..place.offset);
            *span = span.start.min(place.offset)..span.end.max(place.offset + reach + 1);
        }
    });

    let mut slots = Slots::find_all(function, in_memory);
    let crowded = slots.crowded_locals(function);
    if !crowded.is_empty() {
        crowded.into_iter().for_each(|local| slots.in_memory[local.index()] = Some(0..u32::MAX));
        slots = Slots::find_all(function, slots.in_memory);
    }
    if slots.types.is_empty() {
        return false;
    }

    let mut body = take_body(function);
    let current = slots.types.iter().map(|&ty| Constant::zero(ty).into()).collect();
    Promoter { function, slots: &slots, current, replacements: Replacements::default() }.region(&mut body);
    function.body = body;
    true
}

/// The scalars that are promoted, numbered from 0.
struct Slots {
    by_place: FxHashMap<(LocalId, u32), usize>,
    types: Vec<Scalar>,
    /// By label: the slots, declared outside it, that the instruction which owns the region stores to.
    changed_in: Vec<Vec<usize>>,
    /// By local: the offsets that are not promoted.
    in_memory: Vec<Option<Range<u32>>>,
}

impl Slots {
    fn find_all(function: &Function, in_memory: Vec<Option<Range<u32>>>) -> Self {
        let changed_in = vec![vec![]; function.label_count as usize];
        let mut slots = Self { by_place: FxHashMap::default(), types: vec![], changed_in, in_memory };
        let mut survey =
            Survey { open: vec![], declared_at: vec![0; function.locals.len()], seen: FxHashSet::default() };
        survey.region(&function.body, &mut slots);
        slots
    }

    fn crowded_locals(&self, function: &Function) -> Vec<LocalId> {
        let mut exits = vec![0; self.changed_in.len()];
        function
            .body
            .for_each_region(&mut |region| region.exit.label().into_iter().for_each(|to| exits[to.0 as usize] += 1));
        let is_crowded = |(changed, exits): &(&Vec<usize>, usize)| {
            changed.len().min(*exits) > CROWDED_COUNT && changed.len().saturating_mul(*exits) > CROWDED_PRODUCT
        };
        let slots: FxHashSet<_> =
            self.changed_in.iter().zip(exits).filter(is_crowded).flat_map(|(changed, _)| changed).collect();
        self.by_place.iter().filter(|(_, slot)| slots.contains(slot)).map(|(&(local, _), _)| local).collect()
    }

    fn key(&self, place: &Place) -> Option<(LocalId, u32)> {
        let Root::Local(local) = place.root else { return None };
        let in_memory = self.in_memory[local.index()].as_ref().is_some_and(|span| span.contains(&place.offset));
        (!in_memory).then_some((local, place.offset))
    }

    fn find_or_add(&mut self, key: (LocalId, u32), ty: Scalar) -> usize {
        *self.by_place.entry(key).or_insert_with(|| {
            self.types.push(ty);
            self.types.len() - 1
        })
    }

    fn find(&self, place: &Place) -> Option<usize> {
        self.key(place).map(|key| self.by_place[&key])
    }
}

/// Finds the slots, and where they change.
struct Survey {
    /// The first label of each instruction around this point.
    open: Vec<Label>,
    /// By local: how many instructions were open at its declaration.
    declared_at: Vec<usize>,
    seen: FxHashSet<(Label, usize)>,
}

impl Survey {
    fn region(&mut self, region: &Region, slots: &mut Slots) {
        for inst in &region.insts {
            match &inst.kind {
                InstKind::Declare(local) => self.declared_at[local.index()] = self.open.len(),
                InstKind::Load(place) => {
                    if let Some(key) = slots.key(place) {
                        slots.find_or_add(key, inst.results[0].ty);
                    }
                }
                InstKind::Store(place, value) => {
                    let Some(key) = slots.key(place) else { continue };
                    let slot = slots.find_or_add(key, value.ty());
                    let around = self.open[self.declared_at[key.0.index()]..].iter().rev();
                    for label in around.take_while(|&&label| self.seen.insert((label, slot))) {
                        slots.changed_in[label.0 as usize].push(slot);
                    }
                }
                kind => {
                    let Some(first) = kind.regions().next() else { continue };
                    self.open.push(first.label);
                    kind.regions().for_each(|inner| self.region(inner, slots));
                    self.open.pop();
                    if let InstKind::If { otherwise, .. } = kind {
                        slots.changed_in[otherwise.label.0 as usize] = slots.changed_in[first.label.0 as usize].clone();
                    }
                }
            }
        }
    }
}

struct Promoter<'a> {
    function: &'a mut Function,
    slots: &'a Slots,
    /// What each slot holds at this point.
    current: Vec<Value>,
    replacements: Replacements,
}

impl Promoter<'_> {
    fn region(&mut self, region: &mut Region) {
        region.insts.retain_mut(|inst| self.inst(inst));
        if let Exit::Break(label, values) | Exit::Continue(label, values) = &mut region.exit {
            values.iter_mut().for_each(|value| self.replacements.apply(value));
            values.extend(self.slots.changed_in[label.0 as usize].iter().map(|&slot| self.current[slot]));
        }
    }

    /// Returns whether the instruction stays.
    fn inst(&mut self, inst: &mut Inst) -> bool {
        let slots = self.slots;
        inst.kind.for_each_operand_mut(&mut |value| self.replacements.apply(value));
        if let Some(slot) = inst.kind.place().and_then(|place| slots.find(place)) {
            match inst.kind {
                InstKind::Store(_, value) => self.current[slot] = value,
                _ => self.replacements.insert(inst.results[0], self.current[slot]),
            }
            return false;
        }
        // Slots start as zero, and each declaration is visited once.
        if let InstKind::Declare(local) = inst.kind {
            return slots.in_memory[local.index()].is_some();
        }

        let Some(label) = inst.kind.regions().next().map(|region| region.label) else { return true };
        let changed = &slots.changed_in[label.0 as usize];
        let before: Vec<_> = changed.iter().map(|&slot| self.current[slot]).collect();
        match &mut inst.kind {
            InstKind::Loop { init, body } | InstKind::For { init, body, .. } => {
                init.extend(before);
                self.define(changed, &mut body.params);
                self.region(body);
            }
            kind => {
                for region in kind.regions_mut() {
                    changed.iter().zip(&before).for_each(|(&slot, &value)| self.current[slot] = value);
                    self.region(region);
                }
            }
        }
        self.define(changed, &mut inst.results);
        true
    }

    /// Gives each of the slots a new variable, at the end of `vars`.
    fn define(&mut self, slots: &[usize], vars: &mut Vars) {
        for &slot in slots {
            let var = self.function.new_var(self.slots.types[slot]);
            self.current[slot] = var.into();
            vars.push(var);
        }
    }
}
