//! Writes naga's IR, one instruction at a time, for a kernel whose memory is words and whose exits leave one level.

use std::{collections::BTreeSet, mem, num::NonZeroU32};

use naga::{
    AddressSpace, ArraySize, BinaryOperator, Block, BuiltIn, Expression, Handle, Span, Statement, StorageAccess, Type,
    TypeInner,
    proc::{BoundsCheckPolicies, BoundsCheckPolicy},
    valid::{Capabilities, ModuleInfo, ValidationFlags, Validator},
};
use rustc_hash::{FxHashMap, FxHashSet};
use umbel_backend::{Error, Result};
use umbel_ir::{
    Constant, Exit, Id, Inst, InstKind, Kernel, Label, Layout, ParamId, ParamKind, Place, Region, Root, Scalar, Value,
    Var,
};

use super::internal;
use crate::{abilities::Abilities, resource::texture_format};

pub(crate) const ENTRY_POINT: &str = "umbel";

/// The kernel has its own checks.
pub(super) const UNCHECKED: BoundsCheckPolicies = BoundsCheckPolicies {
    index: BoundsCheckPolicy::Unchecked,
    buffer: BoundsCheckPolicy::Unchecked,
    image_load: BoundsCheckPolicy::Unchecked,
    binding_array: BoundsCheckPolicy::Unchecked,
};

pub(crate) struct Translation {
    pub module: naga::Module,
    pub info: ModuleInfo,
    /// The words of the arguments that are immediates, unless all are in a buffer.
    pub immediates: Option<Vec<u32>>,
    /// The tables that are read, one after another.
    pub tables: Vec<u8>,
    pub shared_size: u32,
}

pub(crate) fn translate(kernel: &Kernel, abilities: &Abilities) -> Result<Translation> {
    let (mut atomic, mut read, mut indexed) = (FxHashSet::default(), BTreeSet::new(), false);
    let (mut tables, mut table_starts) = (Vec::new(), FxHashMap::default());
    kernel.main.body.for_each_inst(&mut |inst| match (&inst.kind, inst.kind.place()) {
        (InstKind::Atomic { place, .. }, _) => drop(atomic.insert(place.root)),
        (_, Some(place @ Place { root: Root::Argument(_), .. })) => {
            indexed |= !place.indices.is_empty();
            read.insert(place.offset / 4);
        }
        (_, Some(&Place { root: root @ Root::Table(table), .. })) if !table_starts.contains_key(&root) => {
            table_starts.insert(root, tables.len() as u32 / 4);
            tables.extend_from_slice(&kernel.tables[table.index()].bytes);
        }
        _ => {}
    });
    let fits = !indexed && 4 * read.len() <= abilities.immediate_size() as usize;
    let mut writer = Writer {
        kernel,
        module: naga::Module::default(),
        function: naga::Function::default(),
        block: Block::new(),
        as_text: abilities.float_controls.is_none(),
        values: vec![None; kernel.main.var_count as usize],
        roots: FxHashMap::default(),
        inputs: FxHashMap::default(),
        goals: FxHashMap::default(),
        atomic,
        immediates: fits.then(|| read.into_iter().collect()),
        table_starts,
        barrier: barrier_scope(kernel),
        shared_size: 0,
    };
    writer.region(&kernel.main.body, false)?;
    let Writer { mut module, function, block, immediates, shared_size, .. } = writer;
    module.entry_points.push(naga::EntryPoint {
        name: ENTRY_POINT.into(),
        stage: naga::ShaderStage::Compute,
        early_depth_test: None,
        workgroup_size: kernel.options.block_size.unwrap_or([1; 3]),
        workgroup_size_overrides: None,
        function: naga::Function { body: block, ..function },
        mesh_info: None,
        task_payload: None,
        incoming_ray_payload: None,
    });
    let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module).map_err(internal)?;
    Ok(Translation { module, info, immediates, tables, shared_size })
}

/// The type and the number of the words in a variable.
pub(super) fn words(layout: &Layout) -> (Scalar, u32) {
    match layout {
        Layout::Scalar(word) => (*word, 1),
        Layout::Array { element, len } => (words(element).0, *len),
        Layout::Struct { size, .. } => (Scalar::U32, size.div_ceil(4)),
    }
}

pub(super) fn reads_image(kernel: &Kernel, param: ParamId) -> bool {
    let mut reads = false;
    let mut visit = |inst: &Inst| reads |= matches!(inst.kind, InstKind::ImageRead { image, .. } if image == param);
    kernel.main.body.for_each_inst(&mut visit);
    reads
}

/// Ordering a resource costs far more than ordering shared memory, so it is done only if one that is written may be
/// accessed before some barrier.
fn barrier_scope(kernel: &Kernel) -> naga::Barrier {
    fn scan(kernel: &Kernel, inst: &Inst, touched: &mut naga::Barrier) -> bool {
        let (param, class) = match (&inst.kind, inst.kind.place()) {
            (InstKind::ImageRead { image, .. } | InstKind::ImageWrite { image, .. }, _) => {
                (*image, naga::Barrier::TEXTURE)
            }
            (_, Some(&Place { root: Root::Resource(param), .. })) => (param, naga::Barrier::STORAGE),
            (kind, _) => {
                let inner = kind.regions().flat_map(|region| &region.insts);
                return inner.fold(*kind == InstKind::Barrier, |waits, inst| waits | scan(kernel, inst, touched));
            }
        };
        if kernel.params[param.index()].writable {
            *touched |= class;
        }
        false
    }
    let (mut touched, mut scope) = (naga::Barrier::WORK_GROUP, naga::Barrier::WORK_GROUP);
    let mut pending: Vec<_> = kernel.main.body.insts.iter().rev().collect();
    while let Some(inst) = pending.pop() {
        if matches!(inst.kind, InstKind::Block(_) | InstKind::If { .. }) {
            let inner: Vec<_> = inst.kind.regions().flat_map(|region| &region.insts).collect();
            pending.extend(inner.into_iter().rev());
        } else if scan(kernel, inst, &mut touched) {
            scope = touched;
        }
    }
    scope
}

pub(super) type Expr = Handle<Expression>;

pub(super) struct Writer<'k> {
    pub kernel: &'k Kernel,
    pub module: naga::Module,
    pub function: naga::Function,
    block: Block,
    /// Whether the module may become source text, and not our own SPIR-V.
    pub as_text: bool,
    values: Vec<Option<Expr>>,
    roots: FxHashMap<Root, Expr>,
    inputs: FxHashMap<BuiltIn, Expr>,
    /// The variables that a break to a label fills, and those that a continue does.
    goals: FxHashMap<(Label, bool), Vec<Expr>>,
    atomic: FxHashSet<Root>,
    immediates: Option<Vec<u32>>,
    table_starts: FxHashMap<Root, u32>,
    barrier: naga::Barrier,
    shared_size: u32,
}

pub(super) fn scalar(ty: Scalar) -> naga::Scalar {
    let kind = match ty {
        Scalar::Bool => naga::ScalarKind::Bool,
        _ if ty.is_float() => naga::ScalarKind::Float,
        _ if ty.is_signed() => naga::ScalarKind::Sint,
        _ => naga::ScalarKind::Uint,
    };
    naga::Scalar { kind, width: ty.size() as u8 }
}

impl Writer<'_> {
    pub fn ty(&mut self, inner: TypeInner) -> Handle<Type> {
        self.module.types.insert(Type { name: None, inner }, Span::UNDEFINED)
    }

    pub fn scalar_type(&mut self, ty: Scalar) -> Handle<Type> {
        self.ty(TypeInner::Scalar(scalar(ty)))
    }

    /// An expression that a statement gives its value.
    pub fn result(&mut self, expression: Expression) -> Expr {
        self.function.expressions.append(expression, Span::UNDEFINED)
    }

    /// An expression, evaluated here.
    pub fn expr(&mut self, expression: Expression) -> Expr {
        let (start, implicit) = (self.function.expressions.len(), expression.needs_pre_emit());
        let handle = self.result(expression);
        if !implicit {
            self.push(Statement::Emit(self.function.expressions.range_from(start)));
        }
        handle
    }

    pub fn push(&mut self, statement: Statement) {
        self.block.push(statement, Span::UNDEFINED);
    }

    pub fn nested(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<Block> {
        let outer = mem::take(&mut self.block);
        write(self)?;
        Ok(mem::replace(&mut self.block, outer))
    }

    pub fn value(&mut self, value: Value) -> Result<Expr> {
        match value {
            Value::Const(constant) => self.constant(constant),
            Value::Var(var) => self.values[var.index()].ok_or_else(|| Error::Internal(format!("{var:?} has no value"))),
        }
    }

    pub fn variable(&mut self, ty: Handle<Type>) -> Expr {
        let local =
            self.function.local_variables.append(naga::LocalVariable { name: None, ty, init: None }, Span::UNDEFINED);
        self.expr(Expression::LocalVariable(local))
    }

    pub fn load(&mut self, pointer: Expr) -> Expr {
        self.expr(Expression::Load { pointer })
    }

    pub fn input(&mut self, built_in: BuiltIn, ty: TypeInner) -> Expr {
        if let Some(&input) = self.inputs.get(&built_in) {
            return input;
        }
        let (ty, binding) = (self.ty(ty), Some(naga::Binding::BuiltIn(built_in)));
        self.function.arguments.push(naga::FunctionArgument { name: None, ty, binding });
        let input = self.expr(Expression::FunctionArgument(self.function.arguments.len() as u32 - 1));
        self.inputs.insert(built_in, input);
        input
    }

    pub fn define(&mut self, var: Var, value: Expr) {
        // Without a name, a chain of single uses is written as one expression, nested too deep for a compiler.
        if self.as_text && !self.function.expressions[value].needs_pre_emit() {
            self.function.named_expressions.entry(value).or_insert_with(|| format!("v{}", var.id));
        }
        self.values[var.index()] = Some(value);
    }

    fn variables(&mut self, vars: &[Var]) -> Vec<Expr> {
        let variable = |var: &Var| {
            let ty = self.scalar_type(var.ty);
            self.variable(ty)
        };
        vars.iter().map(variable).collect()
    }

    fn fill(&mut self, variables: &[Expr], values: &[Value]) -> Result<()> {
        for (&pointer, &value) in variables.iter().zip(values) {
            let value = self.value(value)?;
            self.push(Statement::Store { pointer, value });
        }
        Ok(())
    }

    fn take(&mut self, vars: &[Var], variables: &[Expr]) {
        for (&var, &pointer) in vars.iter().zip(variables) {
            let value = self.load(pointer);
            self.define(var, value);
        }
    }

    /// `is_loop` says that the region is the body of one of naga's loops, and not an arm.
    fn region(&mut self, region: &Region, is_loop: bool) -> Result<()> {
        region.insts.iter().try_for_each(|inst| self.inst(inst))?;
        let continues = matches!(region.exit, Exit::Continue(..));
        if let Some(variables) = region.exit.label().and_then(|label| self.goals.get(&(label, continues))).cloned() {
            self.fill(&variables, region.exit.values())?;
        }
        match region.exit.label() {
            Some(label) if label == self.kernel.main.body.label => self.push(Statement::Return { value: None }),
            Some(label) if label == region.label && continues == is_loop => {}
            Some(_) if continues => self.push(Statement::Continue),
            None if !is_loop => {}
            _ => self.push(Statement::Break),
        }
        Ok(())
    }

    fn inst(&mut self, inst: &Inst) -> Result<()> {
        let value = match &inst.kind {
            InstKind::Op(op, operands) => self.operation(*op, operands, inst.results[0].ty)?,
            InstKind::Id(id) => self.id(*id)?,
            InstKind::Warp(op, value) => self.warp(*op, *value)?,
            InstKind::Atomic { op, place, value } => {
                let pointer = self.pointer(place)?;
                self.atomic(*op, pointer, *value)?
            }
            InstKind::Load(place) => {
                let pointer = self.pointer(place)?;
                self.load(pointer)
            }
            InstKind::Store(place, value) => {
                let pointer = self.pointer(place)?;
                return self.fill(&[pointer], &[*value]);
            }
            InstKind::Declare(local) => return self.clear(Root::Local(*local)),
            InstKind::ImageRead { image, coords } => {
                let (writable, coordinate) = (self.kernel.params[image.index()].writable, self.vector(coords)?);
                let level = if writable { None } else { Some(self.constant(0i32.into())?) };
                let image = self.root(Root::Resource(*image))?;
                let base =
                    self.expr(Expression::ImageLoad { image, coordinate, array_index: None, sample: None, level });
                for (&var, index) in inst.results.iter().zip(0..) {
                    let channel = self.expr(Expression::AccessIndex { base, index });
                    self.define(var, channel);
                }
                return Ok(());
            }
            InstKind::ImageWrite { image, coords, texel } => {
                let (image, coordinate) = (self.root(Root::Resource(*image))?, self.vector(coords)?);
                let value = self.vector(&texel[..])?;
                self.push(Statement::ImageStore { image, coordinate, array_index: None, value });
                return Ok(());
            }
            InstKind::Trace { accel, mode, ray } => return self.trace(inst, *accel, *mode, ray),
            InstKind::Barrier => {
                self.push(Statement::ControlBarrier(self.barrier));
                return Ok(());
            }
            _ => return self.control_flow(inst),
        };
        self.define(inst.results[0], value);
        Ok(())
    }

    /// Drivers take a store of a whole array apart, into code as long as the array. So a long one is cleared by a loop.
    fn clear(&mut self, local: Root) -> Result<()> {
        const LONGEST_UNROLLED: u32 = 32;
        let base = self.root(local)?;
        let Some((word, len)) = self.variable_words(local).filter(|&(_, len)| len > LONGEST_UNROLLED) else {
            let ty = self.local_type(local);
            let value = self.expr(Expression::ZeroValue(ty));
            self.push(Statement::Store { pointer: base, value });
            return Ok(());
        };
        let ty = self.scalar_type(Scalar::U32);
        let counter = self.variable(ty);
        self.fill(&[counter], &[0u32.into()])?;
        let body = self.nested(|writer| {
            let (index, one, end) = (writer.load(counter), writer.constant(1u32.into())?, writer.constant(len.into())?);
            let done = writer.binary(BinaryOperator::GreaterEqual, index, end);
            writer.break_if(done);
            let element = writer.expr(Expression::Access { base, index });
            let value = writer.binary(BinaryOperator::Add, index, one);
            writer.push(Statement::Store { pointer: counter, value });
            writer.fill(&[element], &[Constant::zero(word).into()])
        })?;
        self.push(Statement::Loop { body, continuing: Block::new(), break_if: None });
        Ok(())
    }

    fn control_flow(&mut self, inst: &Inst) -> Result<()> {
        let results = self.variables(&inst.results);
        self.goals.extend(inst.kind.regions().map(|region| ((region.label, false), results.clone())));
        let as_loop = |body, continuing| Statement::Loop { body, continuing, break_if: None };
        let statement = match &inst.kind {
            InstKind::If { condition, then, otherwise } => Statement::If {
                condition: self.value(*condition)?,
                accept: self.nested(|writer| writer.region(then, false))?,
                reject: self.nested(|writer| writer.region(otherwise, false))?,
            },
            InstKind::Block(body) => as_loop(self.nested(|writer| writer.region(body, true))?, Block::new()),
            InstKind::Loop { init, body } => {
                let carried = self.variables(&body.params);
                self.fill(&carried, init)?;
                self.goals.insert((body.label, true), carried.clone());
                let body = self.nested(|writer| {
                    writer.take(&body.params, &carried);
                    writer.region(body, true)
                })?;
                as_loop(body, Block::new())
            }
            InstKind::For { start, end, init, body } => {
                let counter = self.variables(&body.params[..1]);
                self.fill(&counter, &[*start])?;
                self.fill(&results, init)?;
                self.goals.insert((body.label, true), results.clone());
                let round = self.nested(|writer| {
                    writer.take(&body.params[..1], &counter);
                    let (now, end) = (writer.value(body.params[0].into())?, writer.value(*end)?);
                    let done = writer.binary(BinaryOperator::GreaterEqual, now, end);
                    writer.break_if(done);
                    writer.take(&body.params[1..], &results);
                    writer.region(body, true)
                })?;
                let step = self.nested(|writer| {
                    let (now, one) = (writer.load(counter[0]), writer.constant(Constant::from_int(start.ty(), 1))?);
                    let value = writer.binary(BinaryOperator::Add, now, one);
                    writer.push(Statement::Store { pointer: counter[0], value });
                    Ok(())
                })?;
                as_loop(round, step)
            }
            _ => return Err(Error::Internal("a check or a call was not lowered".into())),
        };
        self.push(statement);
        self.take(&inst.results, &results);
        Ok(())
    }

    pub fn break_if(&mut self, condition: Expr) {
        self.push(Statement::If { condition, accept: Block::from_vec(vec![Statement::Break]), reject: Block::new() });
    }

    fn id(&mut self, id: Id) -> Result<Expr> {
        let (built_in, axis) = match id {
            Id::Block(axis) => (BuiltIn::WorkGroupId, axis),
            Id::Thread(axis) => (BuiltIn::LocalInvocationId, axis),
            Id::Lane => return Ok(self.input(BuiltIn::SubgroupInvocationId, TypeInner::Scalar(naga::Scalar::U32))),
            Id::WarpSize => return Ok(self.input(BuiltIn::SubgroupSize, TypeInner::Scalar(naga::Scalar::U32))),
            Id::Dispatch(_) | Id::Size(_) => return Err(Error::Internal(format!("{id:?} was not lowered"))),
        };
        let base = self.input(built_in, TypeInner::Vector { size: naga::VectorSize::Tri, scalar: naga::Scalar::U32 });
        Ok(self.expr(Expression::AccessIndex { base, index: axis.into() }))
    }

    pub fn vector(&mut self, values: &[Value]) -> Result<Expr> {
        let size = [naga::VectorSize::Bi, naga::VectorSize::Tri, naga::VectorSize::Quad][values.len() - 2];
        let ty = self.ty(TypeInner::Vector { size, scalar: scalar(values[0].ty()) });
        let components = values.iter().map(|&value| self.value(value)).collect::<Result<_>>()?;
        Ok(self.expr(Expression::Compose { ty, components }))
    }

    /// The words of a local or shared variable.
    fn variable_words(&self, root: Root) -> Option<(Scalar, u32)> {
        match root {
            Root::Local(local) => Some(words(&self.kernel.main.locals[local.index()].layout)),
            Root::Shared(shared) => Some(words(&self.kernel.shared[shared.index()].layout)),
            _ => None,
        }
    }

    /// An array with no length is a binding's, and one of a single word is just that word.
    fn array(&mut self, root: Root, word: Scalar, len: Option<u32>) -> Handle<Type> {
        let base = match self.atomic.contains(&root) {
            true => self.ty(TypeInner::Atomic(scalar(word))),
            false => self.scalar_type(word),
        };
        let size = match len.map(NonZeroU32::new) {
            None => ArraySize::Dynamic,
            Some(Some(len)) if len.get() > 1 => ArraySize::Constant(len),
            Some(_) => return base,
        };
        self.ty(TypeInner::Array { base, size, stride: word.size() })
    }

    fn local_type(&mut self, root: Root) -> Handle<Type> {
        let (word, len) = self.variable_words(root).unwrap_or((Scalar::U32, 1));
        self.array(root, word, Some(len))
    }

    fn pointer(&mut self, place: &Place) -> Result<Expr> {
        let base = self.root(place.root)?;
        let variable = self.variable_words(place.root);
        let fixed = place.offset / variable.map_or(4, |(word, _)| word.size());
        let index = place.coords.first().or(place.indices.first().map(|index| &index.value));
        let index = match (place.root, &self.immediates, variable) {
            (_, _, Some((_, 1))) => return Ok(base),
            (Root::Argument(_), Some(read), _) => {
                let index = read.partition_point(|&word| word < fixed) as u32;
                return Ok(self.expr(Expression::AccessIndex { base, index }));
            }
            // naga refuses a constant past the end, even where a failed check comes first.
            (_, _, Some((_, len))) if index.is_none_or(|index| index.constant().is_some()) => {
                let at = index.and_then(|index| index.constant()).map_or(0, |at| at.bits() as u32);
                return Ok(self.expr(Expression::AccessIndex { base, index: at.saturating_add(fixed).min(len - 1) }));
            }
            _ => self.value(index.copied().unwrap_or(0u32.into()))?,
        };
        let start = fixed + self.table_starts.get(&place.root).copied().unwrap_or(0);
        let index = match start {
            0 => index,
            _ => {
                let start = self.constant(start.into())?;
                self.binary(BinaryOperator::Add, index, start)
            }
        };
        Ok(self.expr(Expression::Access { base, index }))
    }

    /// The variable that holds a root, made at its first use.
    pub fn root(&mut self, root: Root) -> Result<Expr> {
        // The tables share one binding.
        let root = if matches!(root, Root::Table(_)) { Root::Table(Default::default()) } else { root };
        if let Some(&variable) = self.roots.get(&root) {
            return Ok(variable);
        }
        let slots = self.kernel.params.len() as u32 - 1;
        let storage = |writable| match writable {
            true => AddressSpace::Storage { access: StorageAccess::LOAD | StorageAccess::STORE },
            false => AddressSpace::Storage { access: StorageAccess::LOAD },
        };
        let (space, binding, ty) = match (root, self.immediates.as_ref().map(Vec::len)) {
            (Root::Local(_), _) => {
                let ty = self.local_type(root);
                let variable = self.variable(ty);
                self.roots.insert(root, variable);
                return Ok(variable);
            }
            (Root::Shared(shared), _) => {
                self.shared_size += self.kernel.shared[shared.index()].layout.size();
                (AddressSpace::WorkGroup, None, self.local_type(root))
            }
            (Root::Argument(_), Some(len)) => {
                let ty = self.scalar_type(Scalar::U32);
                let member =
                    |at| naga::StructMember { name: Some(format!("word{at}")), ty, binding: None, offset: 4 * at };
                let inner = TypeInner::Struct { members: (0..len as u32).map(member).collect(), span: 4 * len as u32 };
                (AddressSpace::Immediate, None, self.ty(inner))
            }
            (Root::Argument(_), None) => {
                let binding = slots + u32::from(!self.table_starts.is_empty());
                (storage(false), Some(binding), self.array(root, Scalar::U32, None))
            }
            (Root::Table(_), _) => (storage(false), Some(slots), self.array(root, Scalar::U32, None)),
            (Root::Resource(id), _) => {
                let param = &self.kernel.params[id.index()];
                match &param.kind {
                    _ if param.role == umbel_ir::Role::Accel => (
                        AddressSpace::Handle,
                        Some(id.0 - 1),
                        self.ty(TypeInner::AccelerationStructure { vertex_return: false }),
                    ),
                    ParamKind::Buffer(word) => {
                        (storage(param.writable), Some(id.0 - 1), self.array(root, words(word).0, None))
                    }
                    _ => (AddressSpace::Handle, Some(id.0 - 1), self.image_type(id)?),
                }
            }
        };
        let global = naga::GlobalVariable {
            name: None,
            space,
            binding: binding.map(|binding| naga::ResourceBinding { group: 0, binding }),
            ty,
            init: None,
            memory_decorations: naga::MemoryDecorations::empty(),
        };
        let global = self.module.global_variables.append(global, Span::UNDEFINED);
        let variable = self.expr(Expression::GlobalVariable(global));
        self.roots.insert(root, variable);
        Ok(variable)
    }

    fn image_type(&mut self, id: ParamId) -> Result<Handle<Type>> {
        let param = &self.kernel.params[id.index()];
        let not_native = || Error::Internal(format!("`{}` is not a native image", param.name));
        let ParamKind::Image { texel, rank, format: Some(format), .. } = param.kind else { return Err(not_native()) };
        let class = if param.writable {
            let mut access = StorageAccess::STORE;
            access.set(StorageAccess::LOAD, reads_image(self.kernel, id));
            naga::ImageClass::Storage { format: texture_format(format).ok_or_else(not_native)?.1, access }
        } else {
            naga::ImageClass::Sampled { kind: scalar(texel).kind, multi: false }
        };
        let dim = if rank == 2 { naga::ImageDimension::D2 } else { naga::ImageDimension::D3 };
        Ok(self.ty(TypeInner::Image { dim, arrayed: false, class }))
    }
}
