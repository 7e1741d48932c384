//! Copies code from one function into another.

use rustc_hash::{FxHashMap, FxHashSet};
use umbel_ir::{
    Builder, Exit, Function, Inst, InstKind, Label, LocalId, Place, Region, Root, Value, Values, Var, passes,
};

use crate::{number, types};

/// What stands in the new function for the names of the old. Copying some code again binds its names again.
pub struct Copier<'a> {
    pub callees: &'a [&'a Function],
    pub source: &'a Function,
    /// Set while copying code that has run before. The copy then has no effect outside the thread, and reads -0 from
    /// this memory, which may since have changed.
    pub replay: Option<&'a FxHashSet<Root>>,
    pub locals: FxHashMap<LocalId, LocalId>,
    pub labels: FxHashMap<Label, Label>,
    values: Vec<Value>,
}

impl<'a> Copier<'a> {
    pub fn new(callees: &'a [&'a Function], source: &'a Function) -> Self {
        let (locals, labels) = Default::default();
        Self { callees, source, replay: None, locals, labels, values: vec![false.into(); source.var_count as usize] }
    }

    pub fn bind(&mut self, vars: &[Var], values: &[Value]) {
        vars.iter().zip(values).for_each(|(var, &value)| self.values[var.index()] = value);
    }

    pub fn value(&self, value: Value) -> Value {
        value.var().map_or(value, |var| self.values[var.index()])
    }

    pub fn values(&self, values: &[Value]) -> Values {
        values.iter().map(|&value| self.value(value)).collect()
    }

    pub fn results(&self, inst: &Inst) -> Values {
        inst.results.iter().map(|var| self.values[var.index()]).collect()
    }

    /// The same path in other memory.
    pub fn path(&self, place: &Place, root: Root) -> Place {
        let mut place = Place { root, ..place.clone() };
        place.for_each_operand_mut(&mut |value| *value = self.value(*value));
        place
    }

    pub fn exit(&self, exit: &Exit) -> Exit {
        match exit {
            Exit::Break(label, values) => Exit::Break(self.labels[label], self.values(values)),
            Exit::Continue(label, values) => Exit::Continue(self.labels[label], self.values(values)),
            Exit::Unreachable => Exit::Unreachable,
        }
    }

    /// Copies a region's contents to the region that is being built.
    fn contents(&mut self, out: &mut Builder<'_>, region: &Region, label: Label, params: &[Value]) -> Exit {
        self.labels.insert(region.label, label);
        self.bind(&region.params, params);
        region.insts.iter().for_each(|inst| self.inst(out, inst));
        self.exit(&region.exit)
    }

    fn region(&mut self, out: &mut Builder<'_>, region: &Region) -> Box<Region> {
        let types = types(region.params.iter().map(|&param| param.into()));
        out.region(&types, |out, label, params| self.contents(out, region, label, params))
    }

    /// Copies an instruction. A call is inlined, unless its function has a derivative of its own.
    pub fn inst(&mut self, out: &mut Builder<'_>, inst: &Inst) {
        let kind = match &inst.kind {
            InstKind::If { condition, then, otherwise } => InstKind::If {
                condition: self.value(*condition),
                then: self.region(out, then),
                otherwise: self.region(out, otherwise),
            },
            InstKind::Block(body) => InstKind::Block(self.region(out, body)),
            InstKind::Loop { init, body } => InstKind::Loop { init: self.values(init), body: self.region(out, body) },
            InstKind::For { start, end, init, body } => InstKind::For {
                start: self.value(*start),
                end: self.value(*end),
                init: self.values(init),
                body: self.region(out, body),
            },
            InstKind::Call(callee, arguments) if self.callees[callee.index()].derivative.is_none() => {
                block(out, self.callees, self.callees[callee.index()], &self.values(arguments))
            }
            _ => return self.plain(out, inst),
        };
        self.push(out, inst, kind);
    }

    fn push(&mut self, out: &mut Builder<'_>, inst: &Inst, kind: InstKind) {
        out.site = inst.site;
        let results = out.inst(kind, &types(inst.results.iter().map(|&var| var.into())));
        self.bind(&inst.results, &results);
    }

    #[inline(never)]
    fn plain(&mut self, out: &mut Builder<'_>, inst: &Inst) {
        if self.replay.is_some_and(|changed| {
            has_effect(&inst.kind) || memory(&inst.kind).is_some_and(|root| changed.contains(&root))
        }) {
            return inst.results.iter().for_each(|var| self.values[var.index()] = number(var.ty, -0.0));
        }
        let mut kind = inst.kind.clone();
        kind.for_each_operand_mut(&mut |value| *value = self.value(*value));
        if let Some(Place { root: Root::Local(local), .. }) = kind.place_mut() {
            *local = self.locals[local];
        }
        if let InstKind::Declare(local) = kind {
            out.site = inst.site;
            self.locals.insert(local, out.local(self.source.locals[local.index()].layout.clone()));
        } else if let InstKind::Op(op, operands) = &kind
            && inst.results[0].ty.is_integer()
            && let Some(constants) = operands.iter().map(|value| value.constant()).collect::<Option<Vec<_>>>()
            && let Some(result) = op.eval(&constants, inst.results[0].ty)
        {
            // Folded, the bounds of a loop inside an unrolled one show its rounds.
            self.bind(&inst.results, &[result.into()]);
        } else {
            self.push(out, inst, kind);
        }
    }
}

/// The memory that an instruction reads or writes.
pub fn memory(kind: &InstKind) -> Option<Root> {
    match kind {
        InstKind::ImageRead { image, .. } | InstKind::ImageWrite { image, .. } => Some(Root::Resource(*image)),
        InstKind::Trace { accel, .. } => Some(Root::Resource(*accel)),
        kind => kind.place().map(|place| place.root),
    }
}

/// Whether an instruction does more than compute its results and change locals, leaving out any regions and calls.
pub fn has_effect(kind: &InstKind) -> bool {
    use InstKind::*;
    match kind {
        Store(place, _) => !matches!(place.root, Root::Local(_)),
        Op(..) | Id(_) | Declare(_) | Load(_) | ImageRead { .. } | Trace { .. } | Warp(..) | Call(..) => false,
        kind => kind.regions().next().is_none(),
    }
}

/// A block that does what a call would.
pub fn block(out: &mut Builder<'_>, callees: &[&Function], function: &Function, arguments: &[Value]) -> InstKind {
    let mut copier = Copier::new(callees, function);
    InstKind::Block(out.region(&[], |out, label, _| copier.contents(out, &function.body, label, arguments)))
}

/// A function with its calls inlined, and without dead code.
pub fn inlined(callees: &[&Function], function: &Function) -> Function {
    let mut copy = Function { results: function.results.clone(), ..Function::new(&function.name) };
    copy.body = *Copier::new(callees, function).region(&mut Builder::new(&mut copy), &function.body);
    passes::remove_dead_code(&mut copy);
    copy
}
