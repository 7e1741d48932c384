//! Forward mode: each active value travels with its tangent, and each active local has a twin.

use rustc_hash::FxHashMap;
use umbel_ir::{
    Builder, Direction, Exit, Function, Inst, InstKind, Label, LocalId, Op, Region, Root, Scalar, Value, Values, Var,
    WarpOp, passes,
};

use crate::{
    Result,
    activity::{Activity, Inputs, check_all, written},
    copy::{self, Copier, memory},
    refuse, rule,
    table::{Change, Partial, WeightedProducts},
    try_region, types, zero,
};

/// Emits a function's results, and their tangents for these of its first parameters.
pub fn emit(
    out: &mut Builder<'_>,
    callees: &[&Function],
    function: &Function,
    arguments: &[Value],
    tangents: &[Value],
) -> Result<(Values, Values)> {
    let mut source = copy::inlined(callees, function);
    passes::promote_locals(&mut source);
    passes::remove_dead_code(&mut source);
    let inputs = &source.body.params[..tangents.len()];
    let activity = Activity::of(callees, &source, &Inputs { params: inputs, ..Inputs::default() })?;
    check_all(&source.body, |inst| {
        let is_shared = !matches!(memory(&inst.kind), Some(Root::Local(_)));
        (is_shared && written(&inst.kind).iter().any(|&value| activity.is_varied(value))).then_some(
            "a derivative inside a kernel does not pass through a buffer, an image or shared memory; \
             return the value and store it afterwards, or `detach` it",
        )
    })?;

    let mut walk = Forward {
        copier: Copier::new(callees, &source),
        activity,
        products: WeightedProducts::of(&source),
        tangents: inputs.iter().copied().zip(tangents.iter().copied()).collect(),
        twins: FxHashMap::default(),
        carries: FxHashMap::default(),
    };
    walk.copier.bind(&source.body.params, arguments);
    walk.carries.insert((source.body.label, false), (0..source.results.len()).collect());
    let body = try_region(out, &[], |out, label, _| walk.contents(out, &source.body, label))?;
    let both = out.inst(InstKind::Block(body), &source.results.repeat(2));
    let (results, tangents) = both.split_at(source.results.len());
    Ok((results.into(), tangents.into()))
}

struct Forward<'a> {
    copier: Copier<'a>,
    activity: Activity,
    products: WeightedProducts,
    tangents: FxHashMap<Var, Value>,
    twins: FxHashMap<LocalId, LocalId>,
    /// By label, and whether the exit is a continue: the positions of the values whose tangents follow them all.
    carries: FxHashMap<(Label, bool), Vec<usize>>,
}

impl Forward<'_> {
    fn tangent(&self, value: Value) -> Option<Value> {
        self.tangents.get(&value.var().filter(|&var| self.activity.is_active(var))?).copied()
    }

    fn tangent_or_zero(&self, value: Value) -> Value {
        self.tangent(value).unwrap_or(zero(value.ty()))
    }

    fn with_tangents(&self, values: &[Value], positions: &[usize]) -> Values {
        let tangents = positions.iter().map(|&position| self.tangent_or_zero(values[position]));
        self.copier.values(values).into_iter().chain(tangents).collect()
    }

    fn bind(&mut self, vars: &[Var], positions: &[usize], values: &[Value]) {
        self.copier.bind(vars, values);
        self.tangents
            .extend(positions.iter().map(|&position| vars[position]).zip(values[vars.len()..].iter().copied()));
    }

    fn contents(&mut self, out: &mut Builder<'_>, region: &Region, label: Label) -> Result<Exit> {
        self.copier.labels.insert(region.label, label);
        for inst in &region.insts {
            if inst.kind.regions().next().is_some() { self.control(out, inst) } else { self.plain(out, inst) }?;
        }
        let mut exit = self.copier.exit(&region.exit);
        if let (Exit::Break(_, values) | Exit::Continue(_, values), Some(target)) = (&mut exit, region.exit.label()) {
            let positions = &self.carries[&(target, matches!(region.exit, Exit::Continue(..)))];
            *values = self.with_tangents(region.exit.values(), positions);
        }
        Ok(exit)
    }

    /// `carried` are positions among the region's parameters, after any counter.
    fn region(
        &mut self,
        out: &mut Builder<'_>,
        region: &Region,
        skip: usize,
        carried: &[usize],
    ) -> Result<Box<Region>> {
        let positions: Vec<_> = carried.iter().map(|position| position + skip).collect();
        try_region(out, &with_twins(&region.params, &positions), |out, label, params| {
            self.bind(&region.params, &positions, params);
            self.contents(out, region, label)
        })
    }

    fn control(&mut self, out: &mut Builder<'_>, inst: &Inst) -> Result<()> {
        let active = |vars: &[Var]| (0..vars.len()).filter(|&at| self.activity.is_active(vars[at])).collect::<Vec<_>>();
        let (mut results, mut carried) = (active(&inst.results), vec![]);
        match &inst.kind {
            InstKind::Loop { body, .. } => carried = active(&body.params),
            InstKind::For { body, .. } => {
                results.extend(active(&body.params[1..]));
                results.sort_unstable();
                results.dedup();
                carried.clone_from(&results);
            }
            _ => {}
        }
        for region in inst.kind.regions() {
            self.carries.extend([((region.label, false), results.clone()), ((region.label, true), carried.clone())]);
        }
        let kind = match &inst.kind {
            InstKind::If { condition, then, otherwise } => InstKind::If {
                condition: self.copier.value(*condition),
                then: self.region(out, then, 0, &[])?,
                otherwise: self.region(out, otherwise, 0, &[])?,
            },
            InstKind::Block(body) => InstKind::Block(self.region(out, body, 0, &[])?),
            InstKind::Loop { init, body } => {
                InstKind::Loop { init: self.with_tangents(init, &carried), body: self.region(out, body, 0, &carried)? }
            }
            InstKind::For { start, end, init, body } => InstKind::For {
                start: self.copier.value(*start),
                end: self.copier.value(*end),
                init: self.with_tangents(init, &carried),
                body: self.region(out, body, 1, &carried)?,
            },
            _ => return refuse(inst.site, "this has no derivative"),
        };
        out.site = inst.site;
        let values = out.inst(kind, &with_twins(&inst.results, &results));
        self.bind(&inst.results, &results, &values);
        Ok(())
    }

    #[inline(never)]
    fn plain(&mut self, out: &mut Builder<'_>, inst: &Inst) -> Result<()> {
        self.copier.inst(out, inst);
        let twin = |place: &umbel_ir::Place| match place.root {
            Root::Local(local) => self.twins.get(&local).map(|&twin| self.copier.path(place, Root::Local(twin))),
            _ => None,
        };
        let tangents: Values = match &inst.kind {
            InstKind::Declare(local) if self.activity.is_shadowed(Root::Local(*local)) => {
                self.twins.insert(*local, out.local(self.copier.source.locals[local.index()].layout.clone()));
                return Ok(());
            }
            InstKind::Store(place, value) if value.ty().is_float() => {
                twin(place).into_iter().for_each(|place| out.store(place, self.tangent_or_zero(*value)));
                return Ok(());
            }
            _ if !inst.results.iter().any(|&result| self.activity.is_active(result)) => return Ok(()),
            InstKind::Load(place) => twin(place).map(|place| out.load(place, inst.results[0].ty)).into_iter().collect(),
            InstKind::Op(op, operands) => self.operation(out, inst.results[0], *op, operands).into_iter().collect(),
            InstKind::Warp(op, value) => {
                let op = if let WarpOp::Shuffle(lane) = op { WarpOp::Shuffle(self.copier.value(*lane)) } else { *op };
                out.inst(InstKind::Warp(op, self.tangent_or_zero(*value)), &[value.ty()])
            }
            InstKind::Call(callee, arguments) => {
                let tangents: Values = arguments.iter().map(|&argument| self.tangent_or_zero(argument)).collect();
                let point = [&self.copier.values(arguments)[..], &self.copier.results(inst)].concat();
                rule::apply(out, self.copier.callees, *callee, &point, &tangents, Direction::Forward)?
            }
            _ => return refuse(inst.site, "this has no derivative; `detach` its operands"),
        };
        self.tangents.extend(inst.results.iter().copied().zip(tangents));
        Ok(())
    }

    fn operation(&self, out: &mut Builder<'_>, var: Var, op: Op, operands: &[Value]) -> Option<Value> {
        let (values, result) = (self.copier.values(operands), self.copier.value(var.into()));
        let mut sum = None;
        for (position, &operand) in operands.iter().enumerate() {
            let Some(value) = self.tangent(operand) else { continue };
            let Some(partial) = self.products.partial(out, var, op, &values, result, position) else { continue };
            // A result that is not finite is dropped with its tangent, so only a steep slope needs a guard.
            let term = partial.apply(out, Change { value, masked: matches!(partial, Partial::Steep(_)) }, var.ty).value;
            sum = Some(sum.map_or(term, |sum| out.op(Op::Add, [sum, term])));
        }
        sum
    }
}

/// The types of some variables, and then of those at `positions` again.
fn with_twins(vars: &[Var], positions: &[usize]) -> Vec<Scalar> {
    types(vars.iter().chain(positions.iter().map(|&position| &vars[position])).map(|&var| var.into()))
}
