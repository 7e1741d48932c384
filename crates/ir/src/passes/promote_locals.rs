//! Turns locals into values.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::rewrite::{Replacements, take_body};
use crate::{Constant, Exit, Function, Inst, InstKind, Label, LocalId, Place, Region, Root, Scalar, Value, Vars};

/// Promotes each scalar of a local that no computed index can reach. Returns whether there was any.
///
/// A scalar that a branch, block or loop changes becomes one more of its results, whether it is needed or not.
pub fn promote_locals(function: &mut Function) -> bool {
    let mut indexed = vec![None; function.locals.len()];
    function.body.for_each_inst(&mut |inst| {
        if let Some(place @ Place { root: Root::Local(local), .. }) = inst.kind.place()
            && !place.indices.is_empty()
        {
            let reach: u32 = place.indices.iter().map(|index| index.len.saturating_sub(1) * index.stride).sum();
            let span = indexed[local.index()].get_or_insert(place.offset..place.offset);
            *span = span.start.min(place.offset)..span.end.max(place.offset + reach + 1);
        }
    });

    let mut slots = Slots {
        by_place: FxHashMap::default(),
        types: vec![],
        changed_in: vec![vec![]; function.label_count as usize],
        indexed,
    };
    let mut survey = Survey { open: vec![], declared_at: vec![0; function.locals.len()], seen: FxHashSet::default() };
    survey.region(&function.body, &mut slots);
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
    /// By local: the offsets that computed indices reach, which stay in memory.
    indexed: Vec<Option<Range<u32>>>,
}

impl Slots {
    fn key(&self, place: &Place) -> Option<(LocalId, u32)> {
        let Root::Local(local) = place.root else { return None };
        let in_memory = self.indexed[local.index()].as_ref().is_some_and(|span| span.contains(&place.offset));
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
            return slots.indexed[local.index()].is_some();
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
