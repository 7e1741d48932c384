//! Copies code, with new names for what it defines.

use rustc_hash::FxHashMap;

use super::rewrite::take_body;
use crate::{Builder, Exit, Function, Inst, InstKind, Label, LocalId, Region, Root, Value, Values, Var, Variable};

/// Gives new names in `function` to the variables, labels and locals that some code defines. The names that the code
/// only uses are left alone.
pub(super) struct Renamer<'a> {
    function: &'a mut Function,
    /// The locals of the function that the code came from, if that is another.
    locals: Option<&'a [Variable]>,
    new_values: FxHashMap<u32, Value>,
    new_labels: FxHashMap<Label, Label>,
    new_locals: FxHashMap<LocalId, LocalId>,
}

impl<'a> Renamer<'a> {
    pub fn new(function: &'a mut Function, locals: Option<&'a [Variable]>) -> Self {
        let (new_values, new_labels, new_locals) = Default::default();
        Self { function, locals, new_values, new_labels, new_locals }
    }

    /// Renames a region, with `arguments` in place of its parameters.
    pub fn bind(&mut self, region: &mut Region, arguments: &[Value]) {
        self.new_values.extend(region.params.drain(..).map(|param| param.id).zip(arguments.iter().copied()));
        self.region(region);
    }

    fn region(&mut self, region: &mut Region) {
        let label = self.function.new_label();
        self.new_labels.insert(region.label, label);
        region.label = label;
        self.define(&mut region.params);
        region.insts.iter_mut().for_each(|inst| self.inst(inst));
        region.exit.values_mut().iter_mut().for_each(|value| self.operand(value));
        if let Exit::Break(label, _) | Exit::Continue(label, _) = &mut region.exit {
            *label = *self.new_labels.get(label).unwrap_or(label);
        }
    }

    fn inst(&mut self, inst: &mut Inst) {
        inst.kind.for_each_operand_mut(&mut |value| self.operand(value));
        if let InstKind::Declare(local) = &mut inst.kind {
            let new = LocalId(self.function.locals.len() as u32);
            let variable = self.locals.unwrap_or(&self.function.locals)[local.index()].clone();
            self.function.locals.push(variable);
            self.new_locals.insert(*local, new);
            *local = new;
        }
        if let Some(place) = inst.kind.place_mut()
            && let Root::Local(local) = &mut place.root
        {
            *local = *self.new_locals.get(local).unwrap_or(local);
        }
        self.define(&mut inst.results);
        inst.kind.regions_mut().for_each(|region| self.region(region));
    }

    fn define(&mut self, vars: &mut [Var]) {
        for var in vars {
            let new = self.function.new_var(var.ty);
            self.new_values.insert(var.id, new.into());
            *var = new;
        }
    }

    fn operand(&self, value: &mut Value) {
        if let Some(&new) = value.var().and_then(|var| self.new_values.get(&var.id)) {
            *value = new;
        }
    }
}

/// Appends a copy of a function that makes no call, all of it at the builder's site, and gives its results.
pub fn paste(builder: &mut Builder<'_>, source: &Function, arguments: &[Value]) -> Values {
    let site = builder.site;
    let mut body = source.body.clone();
    Renamer::new(builder.function, Some(&source.locals)).bind(&mut body, arguments);
    body.for_each_region_mut(&mut |region| region.insts.iter_mut().for_each(|inst| inst.site = site));
    builder.inst(InstKind::Block(Box::new(body)), &source.results)
}

/// Numbers a function's variables, labels and locals from 0 in the order of its text, and drops unused locals.
pub fn renumber(function: &mut Function) {
    let (mut body, locals) = (take_body(function), std::mem::take(&mut function.locals));
    (function.var_count, function.label_count) = (0, 0);
    Renamer::new(function, Some(&locals)).region(&mut body);
    function.body = body;
}
