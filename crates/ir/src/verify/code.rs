//! The instructions and regions of one function.

use smallvec::SmallVec;

use super::{Checked, Form, VerifyError, require};
use crate::{
    AtomicOp, Derivative, Direction, Exit, FaultKind, Function, Id, Inst, InstKind, Kernel, Op, OpClass, Param,
    ParamId, ParamKind, Place, Region, Root, Scalar, Site, Value, Var, WarpOp,
};

type Types = SmallVec<[Scalar; 4]>;

/// What a function amounts to once its calls are inlined.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    nesting: u32,
    instructions: u64,
}

/// Checks one function, which may call those that `callees` describes.
pub fn function(kernel: &Kernel, form: Form<'_>, callees: &[Extent], code: &Function) -> Result<Extent, VerifyError> {
    let mut checker = Checker {
        kernel,
        form,
        callees,
        function: code,
        vars: vec![Name::Unused; code.var_count as usize],
        locals: vec![Name::Unused; code.locals.len()],
        labels: vec![Name::Unused; code.label_count as usize],
        open: Vec::new(),
        extent: Extent::default(),
        site: Site::default(),
    };
    match checker
        .region(&code.body, Role::Block, code.results.iter().copied().collect())
        .and_then(|_| checker.derivative())
    {
        Ok(()) => Ok(checker.extent),
        Err(message) => Err(VerifyError { message, site: checker.site }),
    }
}

/// The life of a variable, local or label, which is introduced only once.
#[derive(Clone, Copy, PartialEq)]
enum Name<T> {
    Unused,
    InScope(T),
    Ended,
}

fn introduce<T: PartialEq>(names: &mut [Name<T>], index: usize, meaning: T, what: &str) -> Checked {
    let name = names.get_mut(index).ok_or_else(|| format!("{what} {index} is past its function's count"))?;
    require!(*name == Name::Unused, "{what} {index} is introduced twice");
    *name = Name::InScope(meaning);
    Ok(())
}

enum Role {
    Arm,
    Block,
    /// With the types that a continue carries.
    Loop(Types),
}

/// A region around the instruction being checked.
struct Open {
    role: Role,
    results: Types,
    left: bool,
}

struct Checker<'a> {
    kernel: &'a Kernel,
    form: Form<'a>,
    callees: &'a [Extent],
    function: &'a Function,
    vars: Vec<Name<Scalar>>,
    locals: Vec<Name<()>>,
    /// Positions in `open`.
    labels: Vec<Name<u16>>,
    open: Vec<Open>,
    extent: Extent,
    site: Site,
}

fn types(values: &[Value]) -> Types {
    values.iter().map(|value| value.ty()).collect()
}

fn var_types(vars: &[Var]) -> Types {
    vars.iter().map(|var| var.ty).collect()
}

fn list(types: &[Scalar]) -> String {
    format!("({})", types.iter().map(|ty| ty.name()).collect::<Vec<_>>().join(", "))
}

fn expect(what: &str, found: &[Scalar], wanted: &[Scalar]) -> Checked {
    require!(found == wanted, "{what} should be {}, not {}", list(wanted), list(found));
    Ok(())
}

impl<'a> Checker<'a> {
    /// Says whether anything breaks to the region.
    fn region(&mut self, region: &Region, role: Role, results: Types) -> Checked<bool> {
        self.grow(Extent { nesting: 1, instructions: region.params.len() as u64 })?;
        introduce(&mut self.labels, region.label.0 as usize, self.open.len() as u16, "label")?;
        self.open.push(Open { role, results, left: false });
        self.define(&region.params)?;
        let (site, mut finishes) = (self.site, true);
        for inst in &region.insts {
            finishes &= self.inst(inst)?;
        }
        self.site = site;
        self.exit(&region.exit, finishes)?;

        for var in region.params.iter().chain(region.insts.iter().flat_map(|inst| &inst.results)) {
            self.vars[var.index()] = Name::Ended;
        }
        for inst in &region.insts {
            if let InstKind::Declare(local) = inst.kind {
                self.locals[local.index()] = Name::Ended;
            }
        }
        self.labels[region.label.0 as usize] = Name::Ended;
        Ok(self.open.pop().is_some_and(|open| open.left))
    }

    fn derivative(&mut self) -> Checked {
        let Function { derivative: Some(derivative), body, results, .. } = self.function else { return Ok(()) };
        let is_plain = body.insts.iter().all(|inst| matches!(inst.kind, InstKind::Op(..)));
        require!(is_plain, "a function with a derivative of its own holds only operations");
        let Derivative::Rule { rule, direction, inputs } = *derivative else { return Ok(()) };
        self.grow(*self.callees.get(rule.index()).ok_or("a function's rule must come before it")?)?;
        let (params, rule) = (var_types(&body.params), &self.kernel.functions[rule.index()]);
        let inputs = params.get(..inputs as usize).ok_or("a rule covers more parameters than there are")?;
        let (from, to) = if direction == Direction::Forward { (inputs, &results[..]) } else { (&results[..], inputs) };
        expect("a rule's parameters", &var_types(&rule.body.params), &[&params, &results[..], from].concat())?;
        expect("a rule's results", &rule.results, to)
    }

    fn grow(&mut self, by: Extent) -> Checked {
        self.extent.nesting = self.extent.nesting.max(self.open.len() as u32 + by.nesting);
        self.extent.instructions += by.instructions;
        let (nesting, instructions) = (self.form.max_nesting(), self.form.max_instructions());
        require!(self.extent.nesting <= nesting, "branches, loops and calls are nested more than {nesting} deep");
        require!(
            self.extent.instructions <= instructions,
            "the kernel has more than {instructions} instructions, counting a callable's at each call"
        );
        Ok(())
    }

    fn define(&mut self, vars: &[Var]) -> Checked {
        vars.iter().try_for_each(|var| introduce(&mut self.vars, var.index(), var.ty, "value"))
    }

    fn operand(&self, value: &Value) -> Checked {
        let Value::Var(var) = value else { return Ok(()) };
        match self.vars.get(var.index()) {
            Some(&Name::InScope(ty)) => expect("a use of a value", &[var.ty], &[ty]),
            Some(Name::Ended) => Err(format!("value {} is used outside the region that defines it", var.id)),
            _ => Err(format!("value {} is used before it is defined", var.id)),
        }
    }

    fn exit(&mut self, exit: &Exit, reached: bool) -> Checked {
        exit.values().iter().try_for_each(|value| self.operand(value))?;
        let Some(label) = exit.label() else {
            require!(!reached, "a region ends in `unreachable`, but every instruction of it can finish");
            return Ok(());
        };
        let Some(&Name::InScope(level)) = self.labels.get(label.0 as usize) else {
            return Err(format!("an exit names label {}, which is not that of a region around it", label.0));
        };
        let own = usize::from(level) + 1 == self.open.len();
        let target = &mut self.open[usize::from(level)];
        match (exit, &target.role) {
            (Exit::Continue(_, values), Role::Loop(carried)) => expect("a continue's values", &types(values), carried),
            (Exit::Continue(..), _) => Err("a continue names a region that is not a loop".into()),
            (_, Role::Arm) if !own => Err("a break from further in names an arm of a branch".into()),
            _ => {
                target.left = true;
                expect("a break's values", &types(exit.values()), &target.results)
            }
        }
    }

    /// Says whether the instruction can finish.
    fn inst(&mut self, inst: &Inst) -> Checked<bool> {
        require!(inst.site.index() < self.kernel.positions.len(), "site {} has no position", inst.site.0);
        self.site = inst.site;
        self.grow(Extent { nesting: 0, instructions: inst.results.len().max(1) as u64 })?;
        let mut operands = Ok(());
        inst.kind.for_each_operand(&mut |value| {
            if operands.is_ok() {
                operands = self.operand(value);
            }
        });
        operands?;

        let results = var_types(&inst.results);
        let finishes = match &inst.kind {
            InstKind::If { condition, then, otherwise } => {
                expect("a condition", &[condition.ty()], &[Scalar::Bool])?;
                require!(then.params.is_empty() && otherwise.params.is_empty(), "an arm has no parameters");
                self.region(then, Role::Arm, results.clone())? | self.region(otherwise, Role::Arm, results)?
            }
            InstKind::Block(body) => {
                require!(body.params.is_empty(), "a block has no parameters");
                self.region(body, Role::Block, results)?
            }
            InstKind::Loop { init, body } => {
                expect("a loop's parameters", &var_types(&body.params), &types(init))?;
                self.region(body, Role::Loop(types(init)), results)?
            }
            InstKind::For { start, end, init, body } => {
                require!(start.ty().is_integer(), "a loop cannot count in {}", start.ty());
                expect("a counted loop's end", &[end.ty()], &[start.ty()])?;
                let params: Types = [start].into_iter().chain(init).map(|value| value.ty()).collect();
                expect("a counted loop's parameters", &var_types(&body.params), &params)?;
                expect("a counted loop's results", &results, &params[1..])?;
                self.region(body, Role::Loop(results.clone()), results)?;
                true
            }
            kind => {
                let wanted = self.plain(kind, &results)?;
                expect("the results", &results, &wanted)?;
                true
            }
        };
        self.define(&inst.results)?;
        Ok(finishes)
    }

    /// The result types of an instruction with no regions. It is kept out of the recursion's stack frames.
    #[inline(never)]
    fn plain(&mut self, kind: &InstKind, results: &[Scalar]) -> Checked<Types> {
        let one = |ty| Types::from_slice(&[ty]);
        Ok(match kind {
            InstKind::Op(op, operands) => {
                let &[result] = results else { return Err(format!("`{}` has one result", op.name())) };
                self.op(*op, &types(operands), result)?;
                one(result)
            }
            InstKind::Id(id) => {
                if let Id::Dispatch(axis) | Id::Size(axis) | Id::Block(axis) | Id::Thread(axis) = id {
                    require!(*axis < 3, "a dispatch has no axis {axis}");
                }
                one(Scalar::U32)
            }
            InstKind::Declare(local) => {
                introduce(&mut self.locals, local.index(), (), "local")?;
                Types::new()
            }
            InstKind::Load(place) => one(self.place(place, false)?),
            InstKind::Store(place, value) => {
                expect("a stored value", &[value.ty()], &[self.place(place, true)?])?;
                Types::new()
            }
            InstKind::Atomic { op, place, value } => one(self.atomic(op, place, *value)?),
            InstKind::ImageRead { image, coords } => Types::from_elem(self.image(*image, coords, false)?, 4),
            InstKind::ImageWrite { image, coords, texel } => {
                expect("a texel", &types(&texel[..]), &[self.image(*image, coords, true)?; 4])?;
                Types::new()
            }
            InstKind::Trace { accel, mode, ray } => {
                let Param { name, role, .. } = self.param(*accel)?;
                require!(*role == crate::Role::Accel, "{name:?} is no acceleration structure");
                let is_native = !matches!(self.form, Form::Lowered(target) if !target.traces.contains(mode));
                require!(is_native, "the target has no `trace.{}`", mode.name());
                expect("a ray", &types(ray), &crate::Trace::OPERANDS)?;
                mode.results().into()
            }
            InstKind::Check { ok, fault, values } => {
                expect("a check's condition", &[ok.ty()], &[Scalar::Bool])?;
                require!(values.iter().all(|value| value.ty().is_integer()), "a check's values are integers");
                if let FaultKind::Panic(message) = *fault {
                    require!(message.index() < self.kernel.messages.len(), "there is no such message");
                }
                require!(!matches!(fault, FaultKind::Texel(3..)), "an image has at most 3 axes");
                if let FaultKind::Bounds { param, axis, .. } = *fault {
                    let param = self.param(param)?;
                    require!(axis < param.rank(), "a check names axis {axis} of {:?}, which has none such", param.name);
                }
                Types::new()
            }
            InstKind::Print(message, values) => {
                require!(self.form.may_be_traced(), "lowered IR does not print");
                let message = self.kernel.messages.get(message.index()).ok_or("there is no such message")?;
                expect("a message's values", &types(values), &message.types)?;
                Types::new()
            }
            InstKind::Warp(op, value) => one(warp(op, value.ty())?),
            InstKind::Call(callee, arguments) => {
                let extent = self.callees.get(callee.index()).ok_or("a function may call only those before it")?;
                self.grow(*extent)?;
                let callee = &self.kernel.functions[callee.index()];
                expect("a call's arguments", &types(arguments), &var_types(&callee.body.params))?;
                callee.results.iter().copied().collect()
            }
            InstKind::Barrier
            | InstKind::If { .. }
            | InstKind::Block(_)
            | InstKind::Loop { .. }
            | InstKind::For { .. } => Types::new(),
        })
    }

    fn op(&self, op: Op, operands: &[Scalar], result: Scalar) -> Checked {
        require!(op.accepts(operands, result), "`{}` cannot take {} and give {result}", op.name(), list(operands));
        if let (Form::Lowered(target), OpClass::Library) = (self.form, op.class()) {
            let fast = self.kernel.options.fast_math && target.native_fast.contains(&(op, result));
            require!(fast || target.native.contains(&(op, result)), "the target has no `{}` on {result}", op.name());
        }
        Ok(())
    }

    fn atomic(&self, op: &AtomicOp, place: &Place, value: Value) -> Checked<Scalar> {
        let ty = self.place(place, true)?;
        require!(!matches!(place.root, Root::Local(_)), "an atomic works on a resource or on shared memory");
        require!(ty.bits() >= 32, "an atomic works on a number of 32 or 64 bits, not on {ty}");
        expect("an atomic's value", &[value.ty()], &[ty])?;
        match op {
            AtomicOp::Apply(op) => {
                let known = matches!(op, Op::Add | Op::Min | Op::Max | Op::And | Op::Or | Op::Xor);
                require!(known && op.accepts(&[ty, ty], ty), "there is no atomic `{}` on {ty}", op.name());
            }
            AtomicOp::CompareExchange(expected) => expect("the value to compare with", &[expected.ty()], &[ty])?,
            AtomicOp::Exchange => {}
        }
        Ok(ty)
    }

    fn param(&self, param: ParamId) -> Checked<&'a Param> {
        self.kernel.params.get(param.index()).ok_or_else(|| format!("there is no parameter {}", param.0))
    }

    /// The texel type.
    fn image(&self, image: ParamId, coords: &[Value], write: bool) -> Checked<Scalar> {
        let Param { name, kind, writable, .. } = self.param(image)?;
        let ParamKind::Image { texel, rank, native, .. } = *kind else { return Err(format!("{name:?} is no image")) };
        require!(native || self.form.may_be_traced(), "in lowered IR the pixels of {name:?} are plain memory");
        require!(*writable || !write, "{name:?} is read-only");
        let count = if coords.len() == 1 && self.form.may_be_traced() { 1 } else { rank.into() };
        expect("an image's coordinates", &types(coords), &[Scalar::U32; 3][..count])?;
        Ok(texel)
    }

    /// The type of the scalar that the place leads to.
    fn place(&self, place: &Place, write: bool) -> Checked<Scalar> {
        let mut positions = place.coords.iter().chain(place.indices.iter().map(|index| &index.value));
        require!(positions.all(|value| value.ty() == Scalar::U32), "coordinates and indices are u32");
        require!(place.coords.is_empty() || matches!(place.root, Root::Resource(_)), "only a resource has coordinates");
        let layout = match place.root {
            Root::Resource(param) => {
                let param = self.param(param)?;
                let (name, count) = (&param.name, place.coords.len());
                require!(param.writable && param.role != crate::Role::Slots || !write, "{name:?} is read-only");
                let (traced, lowered) = match param.kind {
                    ParamKind::Image { native, .. } => (false, !native && count == 1),
                    _ => (count == param.rank().into(), count == 1),
                };
                require!(
                    traced && self.form.may_be_traced() || lowered && self.form.may_be_lowered(),
                    "{name:?} is not memory that takes {count} coordinates"
                );
                param.element().ok_or_else(|| format!("{name:?} has no elements of a known layout"))?
            }
            Root::Argument(param) => {
                require!(!write, "the argument block is read-only");
                self.param(param)?.record()
            }
            Root::Table(table) => {
                require!(!write, "a table is read-only");
                self.kernel.tables.get(table.index()).ok_or("there is no such table")?.layout.clone()
            }
            Root::Shared(shared) => {
                self.kernel.shared.get(shared.index()).ok_or("there is no such shared variable")?.layout.clone()
            }
            Root::Local(local) => {
                require!(self.locals.get(local.index()) == Some(&Name::InScope(())), "a local is used out of scope");
                self.function.locals[local.index()].layout.clone()
            }
        };
        let scalar = layout.follow(&place.indices, place.offset);
        scalar.ok_or_else(|| format!("an access at byte {} does not land on a scalar of its memory", place.offset))
    }
}

/// The result type.
fn warp(op: &WarpOp, ty: Scalar) -> Checked<Scalar> {
    use Op::*;
    match *op {
        WarpOp::Reduce(op) => {
            let known = matches!(op, Add | Mul | Min | Max | And | Or | Xor);
            require!(known && op.accepts(&[ty, ty], ty), "a warp cannot reduce {ty} by `{}`", op.name());
        }
        WarpOp::Prefix(op) => {
            require!(matches!(op, Add | Mul) && ty != Scalar::Bool, "a warp cannot scan {ty} by `{}`", op.name());
        }
        WarpOp::Ballot => return expect("a ballot's vote", &[ty], &[Scalar::Bool]).map(|()| Scalar::U64),
        WarpOp::Shuffle(lane) => expect("a shuffle's lane", &[lane.ty()], &[Scalar::U32])?,
        WarpOp::First => {}
    }
    Ok(ty)
}
