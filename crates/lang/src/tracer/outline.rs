//! Callables: each call is traced in place, then cut out as a function and merged with any that is equal.
//!
//! What the body used of its caller's becomes parameters: values as they are, and scalars of the caller's variables by
//! copying in and out.

use rustc_hash::{FxHashMap, FxHashSet};
use umbel_ir::{
    Exit, Function, FunctionId, Inst, InstKind, Label, LocalId, Op, Place, Region, Root, Site, Value, Values, Var,
    Variable, Vars,
};

use super::{Handle, Outcome, Tracer};

/// How deep one callable may lie inside itself. Host data may nest, as materials do; a device value cannot end that.
const MAX_RECURSION: usize = 32;

#[derive(Default)]
pub(super) struct Calls {
    open: Vec<Call>,
    /// The arguments of the call that is about to open.
    arguments: Vec<(Var, Value)>,
    count: usize,
    /// Whether no call becomes a function.
    flatten: bool,
}

struct Call {
    name: String,
    site: Site,
    depth: usize,
    arguments: Vec<(Var, Value)>,
    /// Whether it changed host data of its caller's, which may now hold its values.
    inline: bool,
}

impl Calls {
    /// The number of frames outside the innermost call.
    pub(super) fn depth(&self) -> usize {
        self.open.last().map_or(0, |call| call.depth)
    }

    pub(super) fn note_host_change(&mut self, depth: usize) {
        self.open.iter_mut().filter(|call| call.depth >= depth).for_each(|call| call.inline = true);
    }
}

impl Tracer {
    pub fn flatten_calls(&mut self) {
        self.calls.flatten = true;
    }

    /// How many calls there have been.
    pub fn call_count(&self) -> usize {
        self.calls.count
    }

    /// Makes these values parameters of the next call, so that its body is the same whatever they are.
    pub fn pass(&mut self, handles: &mut [Handle]) -> Outcome<()> {
        for handle in handles {
            let value = self.value(*handle)?;
            let var = self.new_var(value.ty());
            self.calls.arguments.push((var, value));
            *handle = self.handle(var.into());
        }
        Ok(())
    }

    pub fn enter(&mut self, name: &str) -> Outcome<Label> {
        if self.calls.open.iter().filter(|call| call.site == self.site).count() == MAX_RECURSION {
            return Err(format!("callable `{name}` is recursive, and a device has no stack; write it as a loop"));
        }
        let arguments = std::mem::take(&mut self.calls.arguments);
        let (depth, inline) = (self.frames.len(), self.calls.flatten);
        self.calls.open.push(Call { name: name.into(), site: self.site, depth, arguments, inline });
        self.calls.count += 1;
        self.open_block()
    }

    /// Ends a call. `results` become the caller's values; `None` is a host result, which may hold the body's.
    pub fn exit(&mut self, label: Label, results: Option<&mut [Handle]>) -> Outcome<()> {
        let frame = self.pop(label)?;
        let call = self.calls.open.pop().ok_or("no callable is open")?;
        self.site = frame.site;
        let movable = !call.inline && !indexes_outer_local(&self.insts[frame.first_inst..]);
        let Some(results) = results.filter(|_| movable) else {
            let copy = |(var, value): (Var, Value)| Inst {
                kind: InstKind::Op(Op::Cast, Values::from_slice(&[value])),
                results: Vars::from_slice(&[var]),
                site: call.site,
            };
            self.insts.splice(frame.first_inst..frame.first_inst, call.arguments.into_iter().map(copy));
            return Ok(());
        };
        let values = self.values(results)?;
        let (params, mut arguments): (Vec<Var>, Values) = call.arguments.into_iter().unzip();
        let insts = self.take(&frame);
        let Extracted { function, free, borrowed } = extract(&self.kernel.main, &call.name, &params, insts, values);
        arguments.extend(free.into_iter().map(Value::from));
        for Borrowed { outer, param, .. } in &borrowed {
            arguments.push(self.push(InstKind::Load(outer.clone()), &[param.ty])?[0].into());
        }
        let (types, next) = (function.results.clone(), FunctionId(self.functions.len() as u32));
        let id = *self.functions.entry(function).or_insert(next);
        let returned = self.push(InstKind::Call(id, arguments), &types)?;
        let (returned, changed) = returned.split_at(results.len());
        results.copy_from_slice(&self.handles(returned));
        for (borrowed, &var) in borrowed.into_iter().filter(|borrowed| borrowed.written).zip(changed) {
            self.push(InstKind::Store(borrowed.outer, var.into()), &[])?;
        }
        Ok(())
    }
}

/// Whether the code has a device index into a local that it does not declare. Copying that in could cost any amount.
fn indexes_outer_local(insts: &[Inst]) -> bool {
    let (mut declared, mut found) = (FxHashSet::default(), false);
    let mut visit = |inst: &Inst| match (&inst.kind, inst.kind.place()) {
        (InstKind::Declare(local), _) => drop(declared.insert(*local)),
        (_, Some(Place { root: Root::Local(local), indices, .. })) => {
            found |= !indices.is_empty() && !declared.contains(local);
        }
        _ => {}
    };
    for inst in insts {
        visit(inst);
        inst.kind.regions().for_each(|region| region.for_each_inst(&mut visit));
    }
    found
}

/// A function whose parameters are the given ones, then `free`, then `borrowed`. Its results are the given ones, then
/// the borrowed scalars that it writes.
pub(super) struct Extracted {
    pub function: Function,
    pub free: Vec<Var>,
    pub borrowed: Vec<Borrowed>,
}

/// One scalar of a caller's local, and the local of the function's own that stands in for it.
pub(super) struct Borrowed {
    pub outer: Place,
    inner: LocalId,
    pub param: Var,
    written: bool,
    site: Site,
}

/// Numbers everything in the order of its first mention, so that equal code gives equal functions.
struct Renumbering<'a> {
    outer: &'a Function,
    function: Function,
    vars: FxHashMap<Var, Var>,
    labels: FxHashMap<Label, Label>,
    locals: FxHashMap<LocalId, LocalId>,
    free: Vec<Var>,
    borrowed: Vec<Borrowed>,
    borrowed_at: FxHashMap<(LocalId, u32), usize>,
}

/// Makes a function of code that was numbered for `outer`.
pub(super) fn extract(
    outer: &Function,
    name: &str,
    params: &[Var],
    mut code: Vec<Inst>,
    mut results: Values,
) -> Extracted {
    let mut new = Renumbering {
        outer,
        function: Function::new(name),
        vars: FxHashMap::default(),
        labels: FxHashMap::default(),
        locals: FxHashMap::default(),
        free: Vec::new(),
        borrowed: Vec::new(),
        borrowed_at: FxHashMap::default(),
    };
    let mut params: Vars = params.iter().map(|&param| new.define(param)).collect();
    code.iter_mut().for_each(|inst| new.inst(inst));
    results.iter_mut().for_each(|value| new.operand(value));
    let Renumbering { mut function, vars, free, borrowed, .. } = new;
    params.extend(free.iter().map(|var| vars[var]).chain(borrowed.iter().map(|borrowed| borrowed.param)));

    let mut insts = Vec::with_capacity(code.len() + 3 * borrowed.len());
    for &Borrowed { inner, param, written, site, .. } in &borrowed {
        let place = Place::fixed(Root::Local(inner), 0);
        let copy_in = [InstKind::Declare(inner), InstKind::Store(place.clone(), param.into())];
        insts.extend(copy_in.map(|kind| Inst { kind, results: Vars::new(), site }));
        if written {
            let var = function.new_var(param.ty);
            code.push(Inst { kind: InstKind::Load(place), results: Vars::from_slice(&[var]), site });
            results.push(var.into());
        }
    }
    insts.append(&mut code);
    let label = function.body.label;
    function.results = results.iter().map(|value| value.ty()).collect();
    function.body = Region { label, params, insts, exit: Exit::Break(label, results) };
    Extracted { function, free, borrowed }
}

impl Renumbering<'_> {
    fn define(&mut self, var: Var) -> Var {
        let new = self.function.new_var(var.ty);
        self.vars.insert(var, new);
        new
    }

    fn operand(&mut self, value: &mut Value) {
        if let Value::Var(var) = value {
            *var = self.vars.get(var).copied().unwrap_or_else(|| {
                self.free.push(*var);
                self.define(*var)
            });
        }
    }

    fn local(&mut self, variable: Variable) -> LocalId {
        self.function.locals.push(variable);
        LocalId(self.function.locals.len() as u32 - 1)
    }

    fn inst(&mut self, inst: &mut Inst) {
        inst.kind.for_each_operand_mut(&mut |value| self.operand(value));
        match &mut inst.kind {
            InstKind::Declare(local) => {
                let new = self.local(self.outer.locals[local.index()].clone());
                self.locals.insert(std::mem::replace(local, new), new);
            }
            InstKind::Load(place) => self.place(place, inst.results[0].into(), false, inst.site),
            InstKind::Store(place, value) => self.place(place, *value, true, inst.site),
            kind => kind.regions_mut().for_each(|region| self.region(region)),
        }
        inst.results.iter_mut().for_each(|var| *var = self.define(*var));
    }

    fn place(&mut self, place: &mut Place, accessed: Value, write: bool, site: Site) {
        let Root::Local(local) = place.root else { return };
        if let Some(&new) = self.locals.get(&local) {
            place.root = Root::Local(new);
            return;
        }
        let index = *self.borrowed_at.entry((local, place.offset)).or_insert(self.borrowed.len());
        if index == self.borrowed.len() {
            let inner = self.local(Variable { layout: accessed.ty().into() });
            let param = self.function.new_var(accessed.ty());
            self.borrowed.push(Borrowed { outer: place.clone(), inner, param, written: false, site });
        }
        self.borrowed[index].written |= write;
        *place = Place::fixed(Root::Local(self.borrowed[index].inner), 0);
    }

    fn region(&mut self, region: &mut Region) {
        let label = self.function.new_label();
        self.labels.insert(std::mem::replace(&mut region.label, label), label);
        region.params.iter_mut().for_each(|var| *var = self.define(*var));
        region.insts.iter_mut().for_each(|inst| self.inst(inst));
        region.exit.values_mut().iter_mut().for_each(|value| self.operand(value));
        if let Exit::Break(label, _) | Exit::Continue(label, _) = &mut region.exit {
            *label = self.labels[label];
        }
    }
}
