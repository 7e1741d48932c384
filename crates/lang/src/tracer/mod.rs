//! The untyped tracer: it turns a run of a kernel's body into IR, and knows nothing of Rust's types or syntax.
//!
//! Everything is recorded in one numbering, that of the kernel's entry. A callable is cut out of it when it returns
//! (`outline.rs`), so whatever it used of its caller's needs no declaring.

mod active;
mod control;
mod derivatives;
mod handle;
mod import;
mod memory;
mod messages;
mod outline;
mod range;
mod views;

use std::{any::Any, mem, sync::Arc};

use rustc_hash::FxHashMap;
use umbel_ir::{
    Exit, FaultKind, Function, FunctionId, Inst, InstKind, Kernel, Message, MessageId, Op, Operands, Param, ParamId,
    ParamKind, Position, Role, Scalar, Site, Value, Values, Var, Vars,
};

pub(crate) use active::{at_caller, run, try_with, with};
pub use active::{catch, is_tracing, pin, without_site};
pub use control::{Arm, End};
pub use derivatives::{Derived, Open};
pub use handle::Handle;
use handle::Kind;
pub(crate) use handle::fingerprint;
pub use memory::Memory;
pub use memory::PlaceId;
pub use range::Range;
pub use views::{Permission, columns};

/// The most instructions and host loop rounds in one trace. A callable counts each time that it is called.
const MAX_STEPS: usize = 1_000_000;

/// A result, or what the user did wrong at the current site.
pub type Outcome<T> = Result<T, String>;

/// A host resource that a kernel captured.
pub(crate) type Capture = Arc<dyn Any + Send + Sync>;

pub struct Tracer {
    /// Tells this trace's handles from those of every other.
    id: u32,
    pub(crate) kernel: Kernel,
    /// The site of the instructions that follow.
    pub(crate) site: Site,
    sites: FxHashMap<Position, Site>,
    /// The instructions of all open frames, outermost first.
    insts: Vec<Inst>,
    frames: Vec<control::Frame>,
    /// An exit that was taken. The host skips to the end of the innermost frame, which then consumes it or passes it on.
    jump: Option<Exit>,
    /// For each variable, whether its region is still open.
    visible: Vec<bool>,
    /// The visible variables, oldest first.
    defined: Vec<u32>,
    steps: usize,
    places: memory::Places,
    calls: outline::Calls,
    functions: FxHashMap<Function, FunctionId>,
    messages: FxHashMap<Message, MessageId>,
    hosts: Vec<control::HostVariable>,
    captured: Vec<Capture>,
    captured_params: FxHashMap<(usize, ParamKind), ParamId>,
}

impl Tracer {
    fn new(id: u32, kernel: Kernel) -> Self {
        Self {
            id,
            sites: [(kernel.positions[0].clone(), Site::default())].into_iter().collect(),
            kernel,
            site: Site::default(),
            insts: Vec::new(),
            frames: Vec::new(),
            jump: None,
            visible: Vec::new(),
            defined: Vec::new(),
            steps: 0,
            places: memory::Places::default(),
            calls: outline::Calls::default(),
            functions: FxHashMap::default(),
            messages: FxHashMap::default(),
            hosts: Vec::new(),
            captured: Vec::new(),
            captured_params: FxHashMap::default(),
        }
    }

    fn site_of(&mut self, position: Position) -> Site {
        *self.sites.entry(position).or_insert_with_key(|position| {
            self.kernel.positions.push(position.clone());
            Site(self.kernel.positions.len() as u32 - 1)
        })
    }

    pub fn check_options(&mut self) -> Outcome<()> {
        match self.kernel.options.block_size {
            Some(size) if size.contains(&0) => Err(format!("the block size {size:?} has no threads")),
            _ => Ok(()),
        }
    }

    /// How much has been traced so far.
    pub fn steps(&self) -> usize {
        self.steps
    }

    fn step(&mut self) -> Outcome<()> {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            return Err(format!(
                "the kernel grew past {MAX_STEPS} instructions; use a device loop where the host unrolls one"
            ));
        }
        Ok(())
    }

    fn new_var(&mut self, ty: Scalar) -> Var {
        let var = self.kernel.main.new_var(ty);
        self.visible.push(true);
        self.defined.push(var.id);
        var
    }

    fn handle(&self, value: Value) -> Handle {
        match value {
            Value::Const(constant) => constant.into(),
            Value::Var(var) => Handle(Kind::Var { trace: self.id, var }),
        }
    }

    fn handles(&self, vars: &[Var]) -> Vec<Handle> {
        vars.iter().map(|&var| self.handle(var.into())).collect()
    }

    fn check_trace(&self, trace: u32) -> Outcome<()> {
        if trace == self.id { Ok(()) } else { Err("this value belongs to another kernel".into()) }
    }

    fn check_visible(&self, var: Var) -> Outcome<()> {
        if self.visible[var.index()] {
            return Ok(());
        }
        Err("this value has escaped the device branch, loop or callable that made it; \
             assign it to a `let mut` variable declared outside"
            .into())
    }

    /// The operand that a handle stands for here and now.
    pub fn value(&mut self, handle: Handle) -> Outcome<Value> {
        match handle.0 {
            Kind::Const { ty, bits } => Ok(umbel_ir::Constant::from_bits(ty, bits).into()),
            Kind::Var { trace, var } => {
                self.check_trace(trace)?;
                self.check_visible(var)?;
                Ok(var.into())
            }
            Kind::Leaf { .. } => self.load(handle, None),
        }
    }

    pub fn values(&mut self, handles: &[Handle]) -> Outcome<Values> {
        handles.iter().map(|&handle| self.value(handle)).collect()
    }

    fn push(&mut self, kind: InstKind, types: &[Scalar]) -> Outcome<Vars> {
        self.step()?;
        let results: Vars = types.iter().map(|&ty| self.new_var(ty)).collect();
        self.insts.push(Inst { kind, results: results.clone(), site: self.site });
        Ok(results)
    }

    /// Appends an instruction with results of these types.
    pub fn inst(&mut self, kind: InstKind, types: &[Scalar]) -> Outcome<Vec<Handle>> {
        let results = self.push(kind, types)?;
        Ok(self.handles(&results))
    }

    /// Appends an instruction with one result.
    pub fn single(&mut self, kind: InstKind, ty: Scalar) -> Outcome<Handle> {
        let result = self.push(kind, &[ty])?[0];
        Ok(self.handle(result.into()))
    }

    /// An operation whose operands decide its type: any but the casts.
    pub fn op(&mut self, op: Op, operands: &[Handle]) -> Outcome<Handle> {
        let ty = if op.operands() == Operands::Compare { Scalar::Bool } else { operands[operands.len() - 1].ty() };
        let op = if op == Op::Rem && ty.is_float() { Op::Fmod } else { op };
        let operands = self.values(operands)?;
        self.single(InstKind::Op(op, operands), ty)
    }

    /// `Op::Cast` or `Op::Bitcast`.
    pub fn convert(&mut self, op: Op, handle: Handle, ty: Scalar) -> Outcome<Handle> {
        match self.value(handle)? {
            value if value.ty() == ty => Ok(self.handle(value)),
            Value::Const(constant) => Ok(op.eval(&[constant], ty).ok_or("a cast has no result")?.into()),
            value => self.single(InstKind::Op(op, Values::from_slice(&[value])), ty),
        }
    }

    /// An integer as an unsigned one. What is negative or does not fit becomes too large to be an index, never small.
    pub fn unsigned(&mut self, mut handle: Handle, ty: Scalar) -> Outcome<Handle> {
        if handle.ty().bits() > ty.bits() {
            let wide = self.convert(Op::Cast, handle, Scalar::U64)?;
            let greatest = ty.range().1 as u64;
            handle = match wide.constant() {
                Some(constant) => Handle::int(Scalar::U64, constant.bits().min(greatest).into()),
                None => self.op(Op::Min, &[wide, Handle::int(Scalar::U64, greatest.into())])?,
            };
        }
        self.convert(Op::Cast, handle, ty)
    }

    pub fn check(&mut self, ok: Handle, fault: FaultKind, values: [Handle; 2]) -> Outcome<()> {
        let (ok, values) = (self.value(ok)?, [self.value(values[0])?, self.value(values[1])?]);
        self.push(InstKind::Check { ok, fault, values }, &[]).map(drop)
    }

    /// The parameter that stands for a host resource.
    pub fn capture(&mut self, resource: &Capture, kind: ParamKind, role: Role) -> Memory {
        let key = (Arc::as_ptr(resource).addr(), kind.clone());
        let param = *self.captured_params.entry(key).or_insert_with(|| {
            self.captured.push(resource.clone());
            self.kernel
                .add_param(Param { role, ..Param::new(format!("captured {}", self.captured.len()), kind, false) })
        });
        self.resource(param)
    }

    /// Ends the trace. The entry takes `params` and returns `results`.
    pub(crate) fn finish(&mut self, params: &[Handle], results: &[Handle]) -> Outcome<(Kernel, Vec<Capture>)> {
        self.check_closed()?;
        self.check_lent_places()?;
        let (params, results) = (self.values(params)?, self.values(results)?);
        let params: Vec<Var> = params.iter().filter_map(|param| param.var()).collect();
        let insts = mem::take(&mut self.insts);
        self.kernel.main = outline::extract(&self.kernel.main, self.kernel.name(), &params, insts, results).function;
        let mut functions: Vec<_> = self.functions.drain().collect();
        functions.sort_by_key(|&(_, id)| id);
        self.kernel.functions = functions.into_iter().map(|(function, _)| function).collect();
        let empty = Kernel::new(self.kernel.name(), self.kernel.positions[0].clone());
        Ok((mem::replace(&mut self.kernel, empty), mem::take(&mut self.captured)))
    }

    /// A value that no instruction defines, for the entry to take as a parameter.
    pub fn input(&mut self, ty: Scalar) -> Handle {
        let var = self.new_var(ty);
        self.handle(var.into())
    }
}
