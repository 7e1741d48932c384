//! One forward walk that rebuilds the entry from what is known at each point.
//!
//! It folds constants, applies exact identities ([`algebra`]), numbers values, reuses loads ([`memory`]), settles
//! comparisons and so checks ([`facts`]), and straightens control flow ([`control`]). These share a walk because each
//! feeds the others. It leaves dead code behind.

mod algebra;
mod control;
mod facts;
mod floats;
mod memory;
mod range;

use std::sync::Arc;

use self::{
    control::Target as ExitTarget,
    facts::{Expression, Facts},
    memory::Memory,
    range::Range,
};
use super::{
    effects::Effects,
    insert_checks::fold_indices,
    rewrite::{Replacements, take_body},
};
use crate::{
    Constant, Exit, Function, Id, Inst, InstKind, Kernel, Label, Op, Operands, Place, Root, Scalar, Site, Target,
    Value, Values, Var,
};

/// How far lowering has come, which decides what [`simplify`] may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The code is the user's: small branches become selects, and `fast_math` allows inexact identities.
    Early,
    /// Guards and library code are in: nothing leaves its branch, and every identity is exact.
    Late,
}

/// Simplifies the entry. The checks must be in.
pub fn simplify(kernel: &mut Kernel, target: &Target, stage: Stage) {
    let effects = Effects::of(kernel);
    let mut body = take_body(&mut kernel.main);
    let mut simplifier = Simplifier {
        stage,
        fast_math: kernel.options.fast_math && stage == Stage::Early,
        block_size: kernel.options.block_size,
        warp_size: target.warp_size,
        tables: kernel.tables.iter().map(|table| table.bytes.clone()).collect(),
        entry: body.label,
        targets: control::survey(&body, kernel.main.label_count),
        facts: Facts::new(kernel.main.var_count),
        function: &mut kernel.main,
        memory: Memory::new(effects),
        replacements: Replacements::default(),
        site: Site::default(),
        out: Vec::with_capacity(body.insts.len()),
    };
    simplifier.region(&mut body);
    kernel.main.body = body;
}

struct Simplifier<'a> {
    function: &'a mut Function,
    stage: Stage,
    fast_math: bool,
    block_size: Option<[u32; 3]>,
    warp_size: Option<u32>,
    tables: Vec<Arc<[u8]>>,
    entry: Label,
    /// By label.
    targets: Vec<ExitTarget>,
    facts: Facts,
    memory: Memory,
    replacements: Replacements,
    site: Site,
    /// The new instructions of every open region, outermost first.
    out: Vec<Inst>,
}

impl Simplifier<'_> {
    /// Emits the instructions that can be reached, and gives the exit that follows them.
    fn sequence(&mut self, insts: Vec<Inst>, mut exit: Exit) -> Exit {
        for mut inst in insts {
            inst.kind.for_each_operand_mut(&mut |value| {
                self.replacements.apply(value);
                *value = self.facts.settle(*value);
            });
            self.site = inst.site;
            let is_control = inst.kind.regions().next().is_some();
            if let Some(early) = if is_control { self.control(inst) } else { self.plain(inst) } {
                return early;
            }
        }
        // These are not settled: a value that a loop carries unchanged should still look unchanged.
        exit.values_mut().iter_mut().for_each(|value| self.replacements.apply(value));
        exit
    }

    /// Emits an instruction with no regions. Gives an exit if the thread cannot get past it.
    #[inline(never)]
    fn plain(&mut self, mut inst: Inst) -> Option<Exit> {
        if let Some(place) = inst.kind.place_mut() {
            fold_indices(place);
        }
        let result = inst.results.first().copied();
        let value = match (&inst.kind, result) {
            (InstKind::Op(op, operands), Some(var)) => self.operation(*op, operands, var.ty, result),
            (InstKind::Id(id), _) => self.id(*id, result),
            (InstKind::Load(place), Some(var)) => self.load(place, var),
            (InstKind::Check { ok, .. }, _) => return self.check(*ok, inst),
            _ => {
                self.memory.write(&inst.kind, &mut self.facts);
                inst.results.iter().for_each(|&var| self.facts.define(var, None, Range::of(var.ty)));
                self.out.push(inst);
                return None;
            }
        };
        if let Some(var) = result.filter(|&var| value != var.into()) {
            self.replacements.insert(var, value);
        }
        None
    }

    fn check(&mut self, ok: Value, inst: Inst) -> Option<Exit> {
        let ok = self.decide(ok);
        if ok != true.into() {
            self.out.push(inst);
            self.facts.assume(ok, true);
        }
        (ok == false.into()).then(|| Exit::leave(self.entry))
    }

    /// The value of an operation whose operands decide its type.
    fn op<const N: usize>(&mut self, op: Op, operands: [Value; N]) -> Value {
        let ty = if op.operands() == Operands::Compare { Scalar::Bool } else { operands[N - 1].ty() };
        self.operation(op, &operands, ty, None)
    }

    /// The value of an operation. If that takes this very instruction, it defines `var` or a new variable.
    fn operation(&mut self, op: Op, operands: &[Value], ty: Scalar, var: Option<Var>) -> Value {
        let mut padded = [Value::from(false); 3];
        padded.iter_mut().zip(operands).for_each(|(slot, &operand)| *slot = self.facts.settle(operand));
        if let [Value::Const(a), Value::Const(b), Value::Const(c)] = padded
            && let Some(result) = op.eval(&[a, b, c][..operands.len()], ty)
        {
            return result.into();
        }
        // Older variables first and constants last, so that identities and value numbers see one form.
        if op.is_commutative() && padded[1] < padded[0] {
            padded.swap(0, 1);
        }
        let expression = Expression::Op(op, padded, ty);
        if let Some(known) = self.facts.find(&expression) {
            return known;
        }
        if let Some(simpler) = self.identity(op, padded, ty) {
            return self.facts.settle(simpler);
        }
        let range = Range::of_operation(op, padded.map(|operand| self.facts.range(operand)), padded[0].ty(), ty);
        if let Some(only) = range.only(ty) {
            return only.into();
        }
        let var = self.emit(InstKind::Op(op, Values::from_slice(&padded[..operands.len()])), ty, var);
        self.facts.define(var, Some((op, padded)), range);
        self.facts.number(expression, var.into());
        var.into()
    }

    fn emit(&mut self, kind: InstKind, ty: Scalar, var: Option<Var>) -> Var {
        let var = var.unwrap_or_else(|| self.function.new_var(ty));
        self.out.push(Inst { kind, results: [var].into_iter().collect(), site: self.site });
        var
    }

    fn id(&mut self, id: Id, var: Option<Var>) -> Value {
        let expression = Expression::Id(id);
        if let Some(known) = self.facts.find(&expression) {
            return known;
        }
        let (least, greatest) = match id {
            Id::Dispatch(_) | Id::Block(_) => (0, u32::MAX - 1),
            Id::Size(_) => (1, u32::MAX),
            Id::Thread(axis) => (0, self.block_size.map_or(u32::MAX, |size| size[usize::from(axis)]) - 1),
            Id::Lane => (0, self.warp_size.unwrap_or(64) - 1),
            Id::WarpSize => self.warp_size.map_or((1, 64), |lanes| (lanes, lanes)),
        };
        if least == greatest {
            return least.into();
        }
        let var = self.emit(InstKind::Id(id), Scalar::U32, var);
        self.facts.define(var, None, Range { least: least.into(), greatest: greatest.into() });
        self.facts.number(expression, var.into());
        if let Id::Dispatch(axis) = id {
            let size = self.id(Id::Size(axis), None);
            self.facts.assume_at_most(var.into(), 1, size);
        }
        var.into()
    }

    fn load(&mut self, place: &Place, var: Var) -> Value {
        if let (Root::Table(table), []) = (place.root, &place.indices[..]) {
            return Constant::read(var.ty, &self.tables[table.index()][place.offset as usize..]).into();
        }
        let expression = self.memory.contents(place);
        if let Some(known) = expression.as_ref().and_then(|expression| self.facts.find(expression)) {
            return known;
        }
        self.emit(InstKind::Load(place.clone()), var.ty, Some(var));
        self.facts.define(var, None, Range::of(var.ty));
        if let Some(expression) = expression {
            self.facts.number(expression, var.into());
        }
        var.into()
    }
}
