//! Derivatives inside a kernel. The code is traced in place, cut out like a callable, and differentiated at once, so
//! to a derivative around it the result is one more call.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use umbel_diff::Mode;
use umbel_ir::{
    Builder, Derivative, Direction, Exit, Function, FunctionId, Inst, InstKind, Label, LocalId, Place, Root, Scalar,
    Value, Values, Var, Variable,
};

use super::{
    Handle, Outcome, Tracer,
    outline::{Extracted, extract},
};

/// Code that is being traced as a function of these values.
pub struct Open {
    label: Label,
    pub params: Vec<Handle>,
}

/// A derivative that can be called, with the values that its function took from around it.
pub struct Derived {
    id: FunctionId,
    results: Vec<Scalar>,
    captured: Values,
}

impl Tracer {
    /// Starts a function with a parameter like each of these.
    pub fn open_function(&mut self, like: &[Handle]) -> Outcome<Open> {
        let label = self.open_block()?;
        Ok(Open { label, params: like.iter().map(|handle| self.input(handle.ty())).collect() })
    }

    /// Gives the function, and the arguments for the parameters that follow its own.
    fn close_function(&mut self, open: &Open, results: &[Handle]) -> Outcome<(Function, Values)> {
        let (params, results) = (self.values(&open.params)?, self.values(results)?);
        let params: Vec<Var> = params.iter().filter_map(|param| param.var()).collect();
        let frame = self.pop(open.label)?;
        self.site = frame.site;
        let mut insts = self.take(&frame);
        self.copy_indexed_locals(&mut insts)?;
        let Extracted { function, free, borrowed } = extract(&self.kernel.main, "closure", &params, insts, results);
        let mut captured: Values = free.into_iter().map(Value::from).collect();
        for borrowed in borrowed {
            captured.push(self.push(InstKind::Load(borrowed.outer), &[borrowed.param.ty])?[0].into());
        }
        Ok((function, captured))
    }

    /// Gives the code its own copy of each outer local that it indexes, since a function can borrow only fixed scalars.
    fn copy_indexed_locals(&mut self, insts: &mut Vec<Inst>) -> Outcome<()> {
        let (mut declared, mut copies, mut assignment) = (FxHashSet::default(), BTreeMap::new(), None);
        let mut visit = |inst: &Inst| match (&inst.kind, inst.kind.place().map(|place| (place.root, &place.indices))) {
            (InstKind::Declare(local), _) => drop(declared.insert(*local)),
            (kind, Some((Root::Local(local), indices))) if !declared.contains(&local) => {
                assignment = assignment.or(matches!(kind, InstKind::Store(..)).then_some(inst.site));
                copies.extend((!indices.is_empty()).then_some((local, local)));
            }
            _ => {}
        };
        for inst in insts.iter() {
            visit(inst);
            inst.kind.regions().for_each(|region| region.for_each_inst(&mut visit));
        }
        if let Some(site) = assignment {
            self.site = site;
            return Err("code that is differentiated cannot assign to a variable outside it; return the value".into());
        }

        let start = self.insts.len();
        for (&outer, copy) in &mut copies {
            let (layout, mut scalars) = (self.kernel.main.locals[outer.index()].layout.clone(), vec![]);
            layout.for_each_scalar(&mut |offset, ty| scalars.push((offset, ty)));
            *copy = LocalId(self.kernel.main.locals.len() as u32);
            self.kernel.main.locals.push(Variable { layout });
            self.push(InstKind::Declare(*copy), &[])?;
            for (offset, ty) in scalars {
                let value = self.push(InstKind::Load(Place::fixed(Root::Local(outer), offset)), &[ty])?[0];
                self.push(InstKind::Store(Place::fixed(Root::Local(*copy), offset), value.into()), &[])?;
            }
        }
        let redirect = |inst: &mut Inst| {
            if let Some(Place { root: Root::Local(local), .. }) = inst.kind.place_mut() {
                *local = *copies.get(local).unwrap_or(local);
            }
        };
        for inst in insts.iter_mut() {
            redirect(inst);
            for region in inst.kind.regions_mut() {
                region.for_each_region_mut(&mut |region| region.insts.iter_mut().for_each(redirect));
            }
        }
        insts.splice(..0, self.insts.drain(start..));
        Ok(())
    }

    pub(super) fn add_function(&mut self, function: Function) -> FunctionId {
        let next = FunctionId(self.functions.len() as u32);
        *self.functions.entry(function).or_insert(next)
    }

    /// Ends a function, and differentiates it by its parameters.
    pub fn derive(&mut self, open: &Open, results: &[Handle], mode: Mode) -> Outcome<Derived> {
        let (function, captured) = self.close_function(open, results)?;
        let mut callees = vec![&function; self.functions.len()];
        self.functions.iter().for_each(|(callee, id)| callees[id.index()] = callee);
        match umbel_diff::derive(&callees, &function, open.params.len(), mode, self.site) {
            Ok(derived) => Ok(Derived { results: derived.results.clone(), id: self.add_function(derived), captured }),
            Err(refusal) => {
                self.site = refusal.site;
                Err(refusal.message)
            }
        }
    }

    /// The function's results at `point`, and then what the derivative makes of `vector`.
    pub fn call_derived(&mut self, derived: &Derived, point: &[Handle], vector: &[Handle]) -> Outcome<Vec<Handle>> {
        let arguments = [&self.values(point)?[..], &derived.captured, &self.values(vector)?].concat();
        self.inst(InstKind::Call(derived.id, arguments.into()), &derived.results)
    }

    /// Calls a function with this derivative, which returns some of its arguments.
    fn mark(
        &mut self,
        arguments: Values,
        returned: std::ops::Range<usize>,
        derivative: Derivative,
    ) -> Outcome<Vec<Handle>> {
        let types: Vec<_> = arguments.iter().map(|argument| argument.ty()).collect();
        let results = &types[returned.clone()];
        let mut function = Function { results: results.into(), derivative: Some(derivative), ..Function::new("mark") };
        function.body =
            *Builder::new(&mut function).region(&types, |_, label, params| Exit::Break(label, params[returned].into()));
        let id = self.add_function(function);
        self.inst(InstKind::Call(id, arguments), results)
    }

    /// The same values, as constants to every derivative. Each has its own mark, so that an unused one is dead code.
    pub fn detach(&mut self, handles: &[Handle]) -> Outcome<Vec<Handle>> {
        let detach = |&handle: &Handle| match self.value(handle)? {
            Value::Var(var) if var.ty.is_float() => {
                Ok(self.mark([var.into()].into_iter().collect(), 0..1, Derivative::Zero)?[0])
            }
            value => Ok(self.handle(value)),
        };
        handles.iter().map(detach).collect()
    }

    /// Ends a rule that was opened with parameters like `inputs`, `outputs` and its vector, and that gives `carried`.
    /// The outputs must not vary with the inputs. Gives them again, with the rule as their derivative.
    pub fn attach(
        &mut self,
        open: &Open,
        carried: &[Handle],
        direction: Direction,
        inputs: &[Handle],
        outputs: &[Handle],
    ) -> Outcome<Vec<Handle>> {
        let (mut rule, captured) = self.close_function(open, carried)?;
        // A rule takes the mark's arguments first: the inputs, the outputs without their derivative, and its captures.
        rule.body.params[inputs.len()..].rotate_right(captured.len());
        let unused: Vec<_> = outputs.iter().map(|output| rule.new_var(output.ty())).collect();
        rule.body.params.insert_many(inputs.len(), unused);
        let arguments = [&self.values(inputs)?[..], &self.values(outputs)?, &captured].concat();
        let derivative = Derivative::Rule { rule: self.add_function(rule), direction, inputs: inputs.len() as u32 };
        self.mark(arguments.into(), inputs.len()..inputs.len() + outputs.len(), derivative)
    }
}
