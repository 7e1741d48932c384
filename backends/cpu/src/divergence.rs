//! Finds the values that differ between the lanes of a warp, and the places where lanes wait for each other.
//!
//! Control meets at *joins*: the end of a branch, block or loop, and the start of a loop's next round. A join *parks*
//! lanes if some can arrive while others are still on their way. An exit that passes a parking join cannot jump, as that
//! would abandon the lanes there; so its lanes park at its target too, and the joins that it passes *leak*.

use umbel_ir::{Exit, Function, Id, InstKind, Label, Region, Root, Value, Var, WarpOp};

/// A place where control meets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Join {
    /// After the instruction that owns the region. A branch goes by its first arm.
    End(Label),
    /// Before a loop's next round.
    Next(Label),
}

impl Join {
    fn index(self) -> usize {
        match self {
            Join::End(label) => 2 * label.0 as usize,
            Join::Next(label) => 2 * label.0 as usize + 1,
        }
    }
}

pub(crate) struct Divergence {
    varying: Vec<bool>,
    parks: Vec<bool>,
    leaks: Vec<bool>,
    /// For each region, the label that names its instruction's end.
    owner: Vec<Label>,
    /// Whether a barrier can be reached while lanes that have not returned wait elsewhere.
    pub splits_at_barrier: bool,
    changed: bool,
}

impl Divergence {
    /// Analyses a function without counted loops. `varies` tells of each id.
    pub fn of(function: &Function, varies: &dyn Fn(Id) -> bool) -> Self {
        let joins = vec![false; 2 * function.label_count as usize];
        let mut this = Self {
            varying: vec![false; function.var_count as usize],
            parks: joins.clone(),
            leaks: joins,
            owner: (0..function.label_count).map(Label).collect(),
            splits_at_barrier: false,
            changed: true,
        };
        while std::mem::take(&mut this.changed) {
            this.region(&function.body, &mut vec![(Join::End(function.body.label), &[])], varies);
        }
        this
    }

    pub fn varies(&self, value: impl Into<Value>) -> bool {
        value.into().var().is_some_and(|var| self.varying[var.index()])
    }

    pub fn parks(&self, join: Join) -> bool {
        self.parks[join.index()]
    }

    /// Whether fewer lanes may arrive than set out.
    pub fn leaks(&self, join: Join) -> bool {
        self.leaks[join.index()]
    }

    pub fn target(&self, exit: &Exit) -> Option<Join> {
        match exit {
            Exit::Break(label, _) => Some(Join::End(self.owner[label.0 as usize])),
            Exit::Continue(label, _) => Some(Join::Next(*label)),
            Exit::Unreachable => None,
        }
    }

    fn mark(&mut self, var: Var, varies: bool) {
        self.changed |= raise(&mut self.varying[var.index()], varies);
    }

    /// `open` holds the joins around the region, innermost last, with the variables that each defines.
    fn region<'f>(&mut self, region: &'f Region, open: &mut Vec<(Join, &'f [Var])>, varies: &dyn Fn(Id) -> bool) {
        for inst in &region.insts {
            let depth = open.len();
            if let Some(first) = inst.kind.regions().next() {
                open.push((Join::End(first.label), &inst.results));
            }
            let mut varying = false;
            match &inst.kind {
                InstKind::If { condition, then, otherwise } => {
                    self.owner[otherwise.label.0 as usize] = then.label;
                    let diverges = self.varies(*condition);
                    self.changed |= raise(&mut self.parks[Join::End(then.label).index()], diverges);
                }
                InstKind::Loop { init, body } => {
                    open.push((Join::Next(body.label), &body.params));
                    body.params.iter().zip(init).for_each(|(&param, &value)| self.mark(param, self.varies(value)));
                }
                InstKind::Barrier => self.splits_at_barrier |= open[1..].iter().any(|(join, _)| self.parks(*join)),
                InstKind::Id(id) => varying = varies(*id),
                InstKind::Load(place) if matches!(place.root, Root::Local(_)) => varying = true,
                InstKind::Atomic { .. } | InstKind::Trace { .. } | InstKind::Warp(WarpOp::Prefix(_), _) => {
                    varying = true
                }
                InstKind::Warp(WarpOp::Shuffle(lane), _) => varying = self.varies(*lane),
                InstKind::Warp(..) => {}
                kind => kind.for_each_operand(&mut |&value| varying |= self.varies(value)),
            }
            inst.results.iter().for_each(|&result| self.mark(result, varying));
            inst.kind.regions().for_each(|inner| self.region(inner, open, varies));
            open.truncate(depth);
        }

        let Some(target) = self.target(&region.exit) else { return };
        let Some(position) = open.iter().rposition(|(join, _)| *join == target) else { return };
        let passed = &open[position + 1..];
        if passed.iter().any(|(join, _)| self.parks(*join)) {
            self.changed |= raise(&mut self.parks[target.index()], true);
            passed.iter().for_each(|(join, _)| self.leaks[join.index()] = true);
        }
        for (&var, &value) in open[position].1.iter().zip(region.exit.values()) {
            self.mark(var, self.parks(target) || self.varies(value));
        }
    }
}

/// Sets a flag if `condition` holds, and tells whether that changed it.
fn raise(flag: &mut bool, condition: bool) -> bool {
    condition && !std::mem::replace(flag, true)
}
