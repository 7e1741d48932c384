//! The way forward: copies code, and notes the linear steps.

use std::mem;

use rustc_hash::FxHashMap;
use umbel_ir::{
    Builder, Constant, Exit, Inst, InstKind, Layout, LocalId, Op, Place, Region, Root, Scalar, Value, Values, Variable,
    Vars, WarpOp,
};

use super::{
    Access, Reverse, Shadow,
    trail::{Arm, Step, Trail, for_each_value},
};
use crate::{
    Result,
    activity::written,
    copy::memory,
    refuse,
    structure::{is_short, rounds, stop},
    table::Partial,
    try_region, types, zero,
};

/// A local that is not yet declared.
pub fn undeclared(out: &mut Builder<'_>, layout: Layout) -> LocalId {
    out.function.locals.push(Variable { layout });
    LocalId(out.function.locals.len() as u32 - 1)
}

impl<'a> Reverse<'a> {
    /// Sweeps code whose trail will be walked in the same region.
    pub fn sweep(&mut self, out: &mut Builder<'_>, insts: &'a [Inst]) -> Result<Trail<'a>> {
        let mut trail = Trail::new();
        let code = try_region(out, &[], |out, _, _| self.insts(out, insts, &mut trail).map(|()| Exit::Unreachable))?;
        for local in mem::take(&mut self.snapshots) {
            out.inst(InstKind::Declare(local), &[]);
        }
        code.insts.into_iter().for_each(|inst| out.push(inst));
        Ok(trail)
    }

    fn insts(&mut self, out: &mut Builder<'_>, insts: &'a [Inst], trail: &mut Trail<'a>) -> Result<()> {
        for inst in insts {
            match &inst.kind {
                InstKind::If { condition, then, otherwise } => {
                    self.branch(out, inst, *condition, [then, otherwise], trail)?;
                }
                InstKind::For { start, end, init, body } => {
                    let (start, end) = (self.copier.value(*start), self.copier.value(*end));
                    match rounds(start, end).filter(|&rounds| stop(body).1.is_none() && is_short(rounds, body)) {
                        Some(_) => self.unroll(out, inst, [start, end], init, body, trail)?,
                        None => trail
                            .extend(self.run_loop(out, inst, [start, end], init, body)?.map(|step| (inst.site, step))),
                    }
                }
                _ => self.plain(out, inst, trail)?,
            }
        }
        Ok(())
    }

    /// Makes variables stand for what some values do.
    fn rebind(&mut self, vars: &[umbel_ir::Var], values: &[Value]) {
        let nodes: Vec<_> = values.iter().map(|&value| self.node(value)).collect();
        self.copier.bind(vars, &self.copier.values(values));
        vars.iter()
            .zip(nodes)
            .for_each(|(var, node)| self.nodes[var.index()] = node.filter(|_| self.activity.is_active(*var)));
    }

    fn unroll(
        &mut self,
        out: &mut Builder<'_>,
        inst: &Inst,
        bounds: [Value; 2],
        init: &[Value],
        body: &'a Region,
        trail: &mut Trail<'a>,
    ) -> Result<()> {
        let [start, end] = bounds.map(|bound| bound.constant().map_or(0, Constant::int));
        let mut carried = init;
        for counter in start..end {
            self.rebind(&body.params[1..], carried);
            self.copier.bind(&body.params[..1], &[Constant::from_int(bounds[0].ty(), counter).into()]);
            self.insts(out, &body.insts, trail)?;
            carried = body.exit.values();
        }
        self.rebind(&inst.results, carried);
        Ok(())
    }

    /// What the walk back needs of an arm becomes more results of the branch. The two arms share those, so that the
    /// way back through like arms is the same code.
    fn branch(
        &mut self,
        out: &mut Builder<'_>,
        inst: &Inst,
        condition: Value,
        sources: [&'a Region; 2],
        trail: &mut Trail<'a>,
    ) -> Result<()> {
        let (first_var, first_inside) = (out.function.var_count, self.node_count);
        let mut sweep = |source: &'a Region| {
            let mut trail = Trail::new();
            let region = try_region(out, &[], |out, label, _| {
                self.insts(out, &source.insts, &mut trail)?;
                Ok(Exit::Break(label, self.copier.values(source.exit.values())))
            })?;
            Ok((region, Arm { trail, results: source.exit.values().iter().map(|&value| self.node(value)).collect() }))
        };
        let ((then, first), (otherwise, second)) = (sweep(sources[0])?, sweep(sources[1])?);
        let (mut regions, mut arms) = ([then, otherwise], [first, second]);

        let mut results: Vars = inst.results.iter().map(|var| out.function.new_var(var.ty)).collect();
        let values: Values = results.iter().map(|&var| var.into()).collect();
        // By type: the positions among the results of the values that are kept.
        let mut slots = FxHashMap::<Scalar, Vec<usize>>::default();
        let kept = arms.each_mut().map(|arm| {
            let (mut kept, mut used) = (FxHashMap::default(), FxHashMap::<Scalar, usize>::default());
            for_each_value(&mut arm.trail, &mut |value| {
                let Some(var) = value.var().filter(|var| var.id >= first_var) else { return };
                let position = *kept.entry(*value).or_insert_with(|| {
                    let (slots, used) = (slots.entry(var.ty).or_default(), used.entry(var.ty).or_default());
                    if *used == slots.len() {
                        slots.push(results.len());
                        results.push(out.function.new_var(var.ty));
                    }
                    *used += 1;
                    slots[*used - 1]
                });
                *value = results[position].into();
            });
            kept
        });
        for (region, kept) in regions.iter_mut().zip(kept) {
            let mut given: Values = region.exit.values().into();
            given.extend(results[given.len()..].iter().map(|var| zero(var.ty)));
            kept.into_iter().for_each(|(value, position)| given[position] = value);
            region.exit = Exit::Break(region.label, given);
        }

        let (condition, [then, otherwise]) = (self.copier.value(condition), regions);
        out.push(Inst { kind: InstKind::If { condition, then, otherwise }, results, site: inst.site });
        self.copier.bind(&inst.results, &values);
        let results = self.define(&inst.results);
        trail.push((inst.site, Step::Branch { condition, arms, results, first_inside }));
        Ok(())
    }

    /// Where the cotangent of a scalar lies that an instruction accesses, for each of its channels.
    fn shadow(&self, kind: &InstKind, channel: usize) -> Option<(Place, Access)> {
        let Shadow { root, access } = *self.shadows.get(&memory(kind)?)?;
        let mut place = match kind {
            InstKind::ImageRead { coords, .. } | InstKind::ImageWrite { coords, .. } => {
                let coords = self.copier.values(coords).into_iter().rev().collect();
                Place { root, coords, indices: vec![], offset: 4 * channel as u32 }
            }
            kind => self.copier.path(kind.place()?, root),
        };
        if matches!(root, Root::Resource(_)) && place.coords.is_empty() {
            place.coords.push(0u32.into());
        }
        Some((place, access))
    }

    #[inline(never)]
    fn plain(&mut self, out: &mut Builder<'_>, inst: &Inst, trail: &mut Trail<'a>) -> Result<()> {
        self.copier.inst(out, inst);
        out.site = inst.site;
        let results = self.define(&inst.results);
        let mut note = |step| trail.push((inst.site, step));
        match (&inst.kind, results.first().copied().flatten()) {
            (InstKind::Declare(local), _) if self.activity.is_shadowed(Root::Local(*local)) => {
                let shadow = undeclared(out, self.copier.source.locals[local.index()].layout.clone());
                self.shadows
                    .insert(Root::Local(*local), Shadow { root: Root::Local(shadow), access: Access::OneThread });
                note(Step::Declare(shadow));
            }
            (InstKind::Store(..) | InstKind::ImageWrite { .. }, _) => {
                for (channel, &value) in
                    written(&inst.kind).iter().enumerate().filter(|(_, value)| value.ty().is_float())
                {
                    let Some((place, access)) = self.shadow(&inst.kind, channel) else { break };
                    note(Step::Store(place, access, value.ty(), self.node(value)));
                }
            }
            (InstKind::Atomic { value, .. }, _) => {
                if let Some(((place, _), node)) = self.shadow(&inst.kind, 0).zip(self.node(*value)) {
                    note(Step::AtomicAdd(place, node));
                }
            }
            (InstKind::Barrier, _) if self.keeps_barriers => note(Step::Barrier),
            _ if results.iter().all(Option::is_none) => {}
            (InstKind::Load(_) | InstKind::ImageRead { .. }, _) => {
                for (channel, node) in results.into_iter().enumerate() {
                    if let Some(((place, access), node)) = self.shadow(&inst.kind, channel).zip(node) {
                        note(Step::Load(place, access, node));
                    }
                }
            }
            (InstKind::Op(op, operands), Some(result)) => {
                let (values, var) = (self.copier.values(operands), inst.results[0]);
                for (position, &operand) in operands.iter().enumerate() {
                    if let Some(operand) = self.node(operand)
                        && let Some(partial) =
                            self.products.partial(out, var, *op, &values, self.copier.value(var.into()), position)
                    {
                        note(Step::Linear { operand, partial, result });
                    }
                }
            }
            (InstKind::Warp(WarpOp::Reduce(Op::Add), value), Some(result)) => {
                self.node(*value)
                    .into_iter()
                    .for_each(|operand| note(Step::Linear { operand, partial: Partial::WarpSum, result }));
            }
            (InstKind::Call(callee, arguments), _) => note(Step::Rule {
                callee: *callee,
                point: [&self.copier.values(arguments)[..], &self.copier.results(inst)].concat(),
                arguments: arguments.iter().map(|&argument| self.node(argument)).collect(),
                results: types(self.copier.results(inst)).into_iter().zip(results).collect(),
            }),
            _ => {
                return refuse(
                    inst.site,
                    "this has no derivative in reverse mode; `detach` its operands if they should count as constants",
                );
            }
        }
        Ok(())
    }
}
