//! Appends instructions to a function.

use std::mem;

use crate::{
    Exit, FaultKind, Function, Id, Index, Inst, InstKind, Label, Layout, LocalId, Op, Operands, ParamId, Place, Region,
    Root, Scalar, Site, Value, Values, Variable, Vars,
};

/// Collects instructions whose variables, labels and locals belong to one function. It neither folds nor checks.
///
/// ```
/// use umbel_ir::{Builder, Function, Id, Op};
///
/// let mut function = Function::new("next");
/// let mut builder = Builder::new(&mut function);
/// let x = builder.id(Id::Dispatch(0));
/// builder.op(Op::Add, [x, 1u32.into()]);
/// function.body.insts = builder.finish();
/// assert_eq!(function.body.insts.len(), 2);
/// ```
pub struct Builder<'f> {
    /// The function that the code is for. Its body is left alone.
    pub function: &'f mut Function,
    /// The site of the instructions that follow.
    pub site: Site,
    insts: Vec<Inst>,
}

impl<'f> Builder<'f> {
    /// A builder with no instructions yet.
    pub fn new(function: &'f mut Function) -> Self {
        Self { function, site: Site::default(), insts: Vec::new() }
    }

    /// The instructions.
    pub fn finish(self) -> Vec<Inst> {
        self.insts
    }

    /// Appends an instruction as it is.
    pub fn push(&mut self, inst: Inst) {
        self.insts.push(inst);
    }

    /// Appends an instruction with new results of these types.
    pub fn inst(&mut self, kind: InstKind, types: &[Scalar]) -> Values {
        let results: Vars = types.iter().map(|&ty| self.function.new_var(ty)).collect();
        let values = results.iter().map(|&var| var.into()).collect();
        self.push(Inst { kind, results, site: self.site });
        values
    }

    /// An operation whose operands decide its type: any but the casts.
    pub fn op<const N: usize>(&mut self, op: Op, operands: [Value; N]) -> Value {
        let ty = if op.operands() == Operands::Compare { Scalar::Bool } else { operands[N - 1].ty() };
        self.inst(InstKind::Op(op, Values::from_slice(&operands)), &[ty])[0]
    }

    /// `value as ty`.
    pub fn cast(&mut self, value: Value, ty: Scalar) -> Value {
        self.convert(Op::Cast, value, ty)
    }

    /// The same bits as another type.
    pub fn bitcast(&mut self, value: Value, ty: Scalar) -> Value {
        self.convert(Op::Bitcast, value, ty)
    }

    fn convert(&mut self, op: Op, value: Value, ty: Scalar) -> Value {
        if value.ty() == ty { value } else { self.inst(InstKind::Op(op, Values::from_slice(&[value])), &[ty])[0] }
    }

    /// One of the thread's ids.
    pub fn id(&mut self, id: Id) -> Value {
        self.inst(InstKind::Id(id), &[Scalar::U32])[0]
    }

    /// A new local, in scope from here on.
    pub fn local(&mut self, layout: Layout) -> LocalId {
        let local = LocalId(self.function.locals.len() as u32);
        self.function.locals.push(Variable { layout });
        self.inst(InstKind::Declare(local), &[]);
        local
    }

    /// Reads a place.
    pub fn load(&mut self, place: Place, ty: Scalar) -> Value {
        self.inst(InstKind::Load(place), &[ty])[0]
    }

    /// Reads the word at one of [`Descriptor`](crate::Descriptor)'s offsets.
    pub fn descriptor(&mut self, param: ParamId, offset: u32) -> Value {
        self.load(Place::fixed(Root::Argument(param), offset), Scalar::U32)
    }

    /// Writes a place.
    pub fn store(&mut self, place: Place, value: Value) {
        self.inst(InstKind::Store(place, value), &[]);
    }

    /// Faults unless `ok`.
    pub fn check(&mut self, ok: Value, fault: FaultKind, values: [Value; 2]) {
        self.inst(InstKind::Check { ok, fault, values }, &[]);
    }

    /// A region with parameters of these types. `body` gets its label and parameters, and says how it ends.
    pub fn region(&mut self, types: &[Scalar], body: impl FnOnce(&mut Self, Label, &[Value]) -> Exit) -> Box<Region> {
        let label = self.function.new_label();
        let params: Vars = types.iter().map(|&ty| self.function.new_var(ty)).collect();
        let values: Values = params.iter().map(|&var| var.into()).collect();
        let outer = mem::take(&mut self.insts);
        let exit = body(self, label, &values);
        Box::new(Region { label, params, insts: mem::replace(&mut self.insts, outer), exit })
    }

    /// A branch with results of these types. Each arm gets its own label, to break to.
    pub fn branch(
        &mut self,
        condition: Value,
        types: &[Scalar],
        then: impl FnOnce(&mut Self, Label) -> Exit,
        otherwise: impl FnOnce(&mut Self, Label) -> Exit,
    ) -> Values {
        let then = self.region(&[], |builder, label, _| then(builder, label));
        let otherwise = self.region(&[], |builder, label, _| otherwise(builder, label));
        self.inst(InstKind::If { condition, then, otherwise }, types)
    }

    /// Emits `visit`'s code for each scalar of the `layout` that lies at `place`, with a loop for each array.
    pub fn for_each_scalar(
        &mut self,
        layout: &Layout,
        mut place: Place,
        visit: &mut dyn FnMut(&mut Self, Place, Scalar),
    ) {
        match layout {
            Layout::Scalar(ty) => visit(self, place, *ty),
            Layout::Struct { fields, .. } => {
                for field in fields.iter() {
                    self.for_each_scalar(
                        &field.layout,
                        Place { offset: place.offset + field.offset, ..place.clone() },
                        visit,
                    );
                }
            }
            Layout::Array { len: 0, .. } => {}
            Layout::Array { element, len } => {
                let body = self.region(&[Scalar::U32], |builder, label, counter| {
                    place.indices.push(Index { value: counter[0], stride: element.size(), len: *len });
                    builder.for_each_scalar(element, place, visit);
                    Exit::Continue(label, Values::new())
                });
                self.inst(InstKind::For { start: 0u32.into(), end: (*len).into(), init: Values::new(), body }, &[]);
            }
        }
    }

    /// Takes `exit` if `condition` holds.
    pub fn exit_if(&mut self, condition: Value, exit: Exit) {
        self.branch(condition, &[], |_, _| exit, |_, label| Exit::leave(label));
    }
}
