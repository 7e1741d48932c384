//! Generic access to the operands and regions of instructions.

use crate::{AtomicOp, Exit, Inst, InstKind, Label, Place, Region, Value, Values, WarpOp};

/// Writes each accessor for shared and for unique references.
macro_rules! accessors {
    ($operands:ident, $regions:ident, $place:ident, $values:ident, $iter:ident $(, $mut:tt)?) => {
        impl Place {
            /// Calls `visit` on each coordinate and index.
            pub fn $operands(&$($mut)? self, visit: &mut impl FnMut(&$($mut)? Value)) {
                self.coords.$iter().for_each(&mut *visit);
                self.indices.$iter().for_each(|index| visit(&$($mut)? index.value));
            }
        }

        impl InstKind {
            /// Calls `visit` on each operand, but not on those inside its regions.
            pub fn $operands(&$($mut)? self, visit: &mut impl FnMut(&$($mut)? Value)) {
                match self {
                    Self::Id(_) | Self::Declare(_) | Self::Barrier | Self::Block(_) => {}
                    Self::Op(_, values)
                    | Self::Call(_, values)
                    | Self::Print(_, values)
                    | Self::ImageRead { coords: values, .. }
                    | Self::Trace { ray: values, .. }
                    | Self::Loop { init: values, .. } => values.$iter().for_each(visit),
                    Self::Load(place) => place.$operands(visit),
                    Self::Store(place, value) => {
                        place.$operands(visit);
                        visit(value);
                    }
                    Self::Atomic { op, place, value } => {
                        place.$operands(visit);
                        if let AtomicOp::CompareExchange(expected) = op {
                            visit(expected);
                        }
                        visit(value);
                    }
                    Self::ImageWrite { coords, texel, .. } => coords.$iter().chain(texel.$iter()).for_each(visit),
                    Self::Check { ok, values, .. } => [ok].into_iter().chain(values).for_each(visit),
                    Self::Warp(op, value) => {
                        if let WarpOp::Shuffle(lane) = op {
                            visit(lane);
                        }
                        visit(value);
                    }
                    Self::If { condition, .. } => visit(condition),
                    Self::For { start, end, init, .. } => [start, end].into_iter().chain(init).for_each(visit),
                }
            }

            /// The regions directly inside it.
            pub fn $regions(&$($mut)? self) -> impl Iterator<Item = &$($mut)? Region> {
                let regions = match self {
                    Self::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
                    Self::Block(body) | Self::Loop { body, .. } | Self::For { body, .. } => [Some(body), None],
                    _ => [None, None],
                };
                regions.into_iter().flatten().map(|region| &$($mut)? **region)
            }

            /// The place that it accesses.
            pub fn $place(&$($mut)? self) -> Option<&$($mut)? Place> {
                match self {
                    Self::Load(place) | Self::Store(place, _) | Self::Atomic { place, .. } => Some(place),
                    _ => None,
                }
            }
        }

        impl Exit {
            /// The values that it carries.
            pub fn $values(&$($mut)? self) -> &$($mut)? [Value] {
                match self {
                    Self::Break(_, values) | Self::Continue(_, values) => values,
                    Self::Unreachable => &$($mut)? [],
                }
            }
        }
    };
}

accessors!(for_each_operand, regions, place, values, iter);
accessors!(for_each_operand_mut, regions_mut, place_mut, values_mut, iter_mut, mut);

impl Exit {
    /// A break with no values.
    pub fn leave(label: Label) -> Self {
        Self::Break(label, Values::new())
    }

    /// The label that it names.
    pub fn label(&self) -> Option<Label> {
        match self {
            Self::Break(label, _) | Self::Continue(label, _) => Some(*label),
            Self::Unreachable => None,
        }
    }
}

impl Region {
    /// Calls `visit` on every instruction at any depth, each before those inside it.
    pub fn for_each_inst<'a>(&'a self, visit: &mut impl FnMut(&'a Inst)) {
        for inst in &self.insts {
            visit(inst);
            inst.kind.regions().for_each(|region| region.for_each_inst(visit));
        }
    }

    /// Calls `visit` on this region and every one inside it, each before those inside it.
    pub fn for_each_region<'a>(&'a self, visit: &mut impl FnMut(&'a Region)) {
        visit(self);
        self.insts.iter().flat_map(|inst| inst.kind.regions()).for_each(|region| region.for_each_region(visit));
    }

    /// Calls `visit` on this region and every one inside it, each after those inside it.
    pub fn for_each_region_mut(&mut self, visit: &mut impl FnMut(&mut Region)) {
        for inst in &mut self.insts {
            inst.kind.regions_mut().for_each(|region| region.for_each_region_mut(visit));
        }
        visit(self);
    }

    /// Calls `visit` on every operand at any depth, those of exits too.
    pub fn for_each_operand(&self, visit: &mut impl FnMut(&Value)) {
        self.for_each_region(&mut |region| {
            region.insts.iter().for_each(|inst| inst.kind.for_each_operand(visit));
            region.exit.values().iter().for_each(&mut *visit);
        });
    }
}
