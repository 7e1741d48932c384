//! The walk that most passes share: each instruction in turn is kept, or replaced with new ones.

use std::{
    mem,
    ops::{Deref, DerefMut},
};

use crate::{Builder, Exit, Function, Inst, Region, Value, Var};

/// Which variables have given way to other values.
#[derive(Default)]
pub(super) struct Replacements(Vec<Option<Value>>);

impl Replacements {
    /// `value` must not itself have been replaced.
    pub fn insert(&mut self, var: Var, value: Value) {
        if self.0.len() <= var.index() {
            self.0.resize(var.index() + 1, None);
        }
        self.0[var.index()] = Some(value);
    }

    pub fn insert_all(&mut self, vars: &[Var], values: &[Value]) {
        vars.iter().zip(values).for_each(|(&var, &value)| self.insert(var, value));
    }

    pub fn apply(&self, value: &mut Value) {
        if let Value::Var(var) = value
            && let Some(&Some(replacement)) = self.0.get(var.index())
        {
            *value = replacement;
        }
    }
}

/// Takes a function's body out, so that a pass can hold it while it makes variables and labels.
pub(super) fn take_body(function: &mut Function) -> Region {
    let empty =
        Region { label: function.body.label, params: [].into_iter().collect(), insts: vec![], exit: Exit::Unreachable };
    mem::replace(&mut function.body, empty)
}

/// A builder whose instructions take the place of the one that [`rewrite`] is visiting.
pub struct Rewriter<'a> {
    builder: Builder<'a>,
    replacements: &'a mut Replacements,
    /// Whether the instruction is the first of its region.
    pub(super) at_start: bool,
}

impl Rewriter<'_> {
    /// Makes later uses of `vars` use `values`.
    pub fn replace(&mut self, vars: &[Var], values: &[Value]) {
        self.replacements.insert_all(vars, values);
    }
}

impl<'a> Deref for Rewriter<'a> {
    type Target = Builder<'a>;

    fn deref(&self) -> &Builder<'a> {
        &self.builder
    }
}

impl DerefMut for Rewriter<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.builder
    }
}

/// Hands each instruction to `visit`, after those inside it. `visit` pushes it again, or replaces its results.
pub fn rewrite(function: &mut Function, mut visit: impl FnMut(&mut Rewriter<'_>, Inst)) {
    let mut body = take_body(function);
    rewrite_region(function, &mut body, &mut Replacements::default(), &mut visit);
    function.body = body;
}

fn rewrite_region(
    function: &mut Function,
    region: &mut Region,
    replacements: &mut Replacements,
    visit: &mut dyn FnMut(&mut Rewriter<'_>, Inst),
) {
    let mut out = Rewriter { builder: Builder::new(function), replacements, at_start: true };
    for mut inst in mem::take(&mut region.insts) {
        inst.kind.for_each_operand_mut(&mut |value| out.replacements.apply(value));
        for inner in inst.kind.regions_mut() {
            rewrite_region(out.builder.function, inner, out.replacements, visit);
        }
        out.site = inst.site;
        visit(&mut out, inst);
        out.at_start = false;
    }
    region.exit.values_mut().iter_mut().for_each(|value| out.replacements.apply(value));
    region.insts = out.builder.finish();
}
