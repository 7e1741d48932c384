//! Which values and memory need a derivative: those that vary with an input, and that an output varies with.

use rustc_hash::FxHashMap;
use umbel_ir::{
    AtomicOp, Derivative, Exit, Function, Inst, InstKind, Label, Op, Region, Root, Scalar, Value, Var, WarpOp,
};

use crate::{Result, copy::memory, refuse, table};

/// What flows into what. The nodes are a function's variables, and then its memory.
pub struct Graph {
    pub successors: Vec<Vec<u32>>,
    /// The floats of each root are one node, and its other scalars another.
    memory: FxHashMap<(Root, bool), u32>,
}

impl Graph {
    pub fn new(function: &Function) -> Self {
        Self { successors: vec![vec![]; function.var_count as usize], memory: FxHashMap::default() }
    }

    pub fn memory(&mut self, root: Root, is_float: bool) -> u32 {
        *self.memory.entry((root, is_float)).or_insert_with(|| {
            self.successors.push(vec![]);
            self.successors.len() as u32 - 1
        })
    }

    pub fn flow(&mut self, from: Value, to: u32) {
        from.var().into_iter().for_each(|var| self.successors[var.index()].push(to));
    }

    /// Joins the values of each exit, and the first values of each loop, to the variables that take them.
    pub fn join_regions(&mut self, body: &Region) {
        let mut targets = FxHashMap::<Label, &Inst>::default();
        body.for_each_inst(&mut |inst| {
            targets.extend(inst.kind.regions().map(|region| (region.label, inst)));
            self.enter(
                inst,
                match &inst.kind {
                    InstKind::Loop { init, .. } | InstKind::For { init, .. } => init,
                    _ => &[],
                },
            );
        });
        body.for_each_region(&mut |region| match (&region.exit, region.exit.label().and_then(|at| targets.get(&at))) {
            (Exit::Continue(_, values), Some(inst)) => self.enter(inst, values),
            (Exit::Break(_, values), Some(inst)) => self.join(values, &inst.results),
            _ => {}
        });
    }

    /// Values with which a round of a loop starts. A counted loop may end there instead.
    fn enter(&mut self, inst: &Inst, values: &[Value]) {
        match &inst.kind {
            InstKind::Loop { body, .. } => self.join(values, &body.params),
            InstKind::For { body, .. } => {
                [&body.params[1..], &inst.results].into_iter().for_each(|to| self.join(values, to))
            }
            _ => {}
        }
    }

    fn join(&mut self, values: &[Value], vars: &[Var]) {
        values.iter().zip(vars).for_each(|(&value, var)| self.flow(value, var.id));
    }

    pub fn reachable(&self, mut open: Vec<u32>) -> Vec<bool> {
        let mut reached = vec![false; self.successors.len()];
        while let Some(node) = open.pop() {
            if !std::mem::replace(&mut reached[node as usize], true) {
                open.extend(&self.successors[node as usize]);
            }
        }
        reached
    }

    fn reversed(&self) -> Self {
        let mut successors = vec![vec![]; self.successors.len()];
        for (targets, node) in self.successors.iter().zip(0..) {
            targets.iter().for_each(|&target| successors[target as usize].push(node));
        }
        Self { successors, memory: FxHashMap::default() }
    }

    /// The bits of a float are followed through integers too, only so as to refuse them if they become a float again.
    fn inst(&mut self, inst: &Inst, callees: &[&Function]) {
        match (&inst.kind, memory(&inst.kind)) {
            (InstKind::Op(op, operands), _) => {
                let result = inst.results[0];
                for (position, &operand) in operands.iter().enumerate() {
                    let flows = match (operand.ty().is_float(), result.ty.is_float()) {
                        (true, true) => table::varies(*op, position),
                        (false, false) => result.ty != Scalar::Bool,
                        _ => *op == Op::Bitcast,
                    };
                    if flows {
                        self.flow(operand, result.id);
                    }
                }
            }
            (InstKind::Call(callee, _), _) if callees[callee.index()].derivative == Some(Derivative::Zero) => {}
            // The later operands only choose among the candidates.
            (InstKind::Trace { ray, .. }, _) => {
                for result in inst.results.iter().filter(|result| result.ty.is_float()) {
                    ray[..umbel_ir::Trace::T_MAX].iter().for_each(|&operand| self.flow(operand, result.id));
                }
            }
            (kind, _) if kind.regions().next().is_some() => {}
            (kind, Some(root)) => {
                for result in &inst.results {
                    let node = self.memory(root, result.ty.is_float());
                    self.successors[node as usize].push(result.id);
                }
                for &value in written(kind) {
                    let node = self.memory(root, value.ty().is_float());
                    self.flow(value, node);
                }
            }
            (kind, None) => kind.for_each_operand(&mut |&operand| {
                let alike = inst.results.iter().filter(|result| result.ty.is_float() == operand.ty().is_float());
                alike.for_each(|result| self.flow(operand, result.id));
            }),
        }
    }
}

/// The values that an instruction puts in memory.
pub fn written(kind: &InstKind) -> &[Value] {
    match kind {
        InstKind::Store(_, value) | InstKind::Atomic { value, .. } => std::slice::from_ref(value),
        InstKind::ImageWrite { texel, .. } => &texel[..],
        _ => &[],
    }
}

/// The inputs of a derivative.
#[derive(Default)]
pub struct Inputs<'a> {
    pub params: &'a [Var],
    pub memory: &'a [Root],
    /// Memory that may overlap.
    pub overlaps: &'a [(Root, Root)],
}

pub struct Activity {
    varied: Vec<bool>,
    useful: Vec<bool>,
    memory: FxHashMap<(Root, bool), u32>,
}

impl Activity {
    /// The outputs are the function's results and the resources. Refuses what neither mode can differentiate.
    pub fn of(callees: &[&Function], function: &Function, inputs: &Inputs<'_>) -> Result<Self> {
        let mut graph = Graph::new(function);
        graph.join_regions(&function.body);
        function.body.for_each_inst(&mut |inst| graph.inst(inst, callees));
        for &(a, b) in inputs.overlaps {
            let (a, b) = (graph.memory(a, true), graph.memory(b, true));
            graph.successors[a as usize].push(b);
            graph.successors[b as usize].push(a);
        }

        let floats = |var: &Var| var.ty.is_float();
        let mut sources: Vec<_> = inputs.params.iter().copied().filter(floats).map(|var| var.id).collect();
        sources.extend(inputs.memory.iter().map(|&root| graph.memory(root, true)));
        let resources = graph.memory.iter().filter(|((root, _), _)| matches!(root, Root::Resource(_)));
        let mut sinks: Vec<_> = resources.map(|(_, &node)| node).collect();
        function.body.for_each_region(&mut |region| {
            if region.exit.label() == Some(function.body.label) {
                sinks.extend(
                    region.exit.values().iter().filter_map(|value| value.var().filter(floats)).map(|var| var.id),
                );
            }
        });

        let (varied, useful) = (graph.reachable(sources), graph.reversed().reachable(sinks));
        let activity = Self { varied, useful, memory: graph.memory };
        check_all(&function.body, |inst| activity.obstacle(inst, callees))?;
        Ok(activity)
    }

    pub fn is_varied(&self, value: Value) -> bool {
        value.var().is_some_and(|var| self.varied[var.index()])
    }

    pub fn is_active(&self, value: impl Into<Value>) -> bool {
        value.into().var().is_some_and(|var| self.varied[var.index()] && self.useful[var.index()])
    }

    /// Whether the floats in some memory have derivatives.
    pub fn is_shadowed(&self, root: Root) -> bool {
        self.memory.get(&(root, true)).is_some_and(|&node| self.varied[node as usize] && self.useful[node as usize])
    }

    fn obstacle(&self, inst: &Inst, callees: &[&Function]) -> Option<&'static str> {
        let is_needed = inst.results.iter().any(|&result| self.is_active(result));
        Some(match &inst.kind {
            InstKind::Op(Op::Bitcast, operands)
                if is_needed && operands[0].ty().is_float() && !inst.results[0].ty.is_float() =>
            {
                "the bits of a float have no derivative, and these are stored or become a float again; \
                 `detach` the float if it should count as a constant"
            }
            InstKind::Atomic { .. } if is_needed && inst.results[0].ty.is_float() => {
                "the value that an atomic returns has no derivative; `detach` it if it should count as a constant"
            }
            InstKind::Atomic { op, place, value }
                if value.ty().is_float() && self.is_shadowed(place.root) && *op != AtomicOp::Apply(Op::Add) =>
            {
                "of the atomics only addition has a derivative; `detach` the value if it should count as a constant"
            }
            InstKind::Warp(WarpOp::Reduce(op) | WarpOp::Prefix(op), _) if is_needed && *op != Op::Add => {
                "of a warp's reductions only sums have a derivative; `detach` the value if it should count as a constant"
            }
            InstKind::Trace { .. } if is_needed => {
                "where a ray hits has no derivative; trace the `detach`ed ray, and give the corners of the triangle that \
                 it hits to `ray.meet_plane`, which has one"
            }
            InstKind::Call(callee, arguments) if is_needed => {
                let Some(Derivative::Rule { inputs, .. }) = callees[callee.index()].derivative else { return None };
                if !arguments[inputs as usize..].iter().any(|&argument| self.is_varied(argument)) {
                    return None;
                }
                "this custom derivative does not cover a value that its function or its rule uses, and that is being \
                 differentiated; pass the value as an argument, or `detach` it"
            }
            _ => return None,
        })
    }
}

/// Refuses the first instruction for which `obstacle` gives a reason.
pub fn check_all<M: Into<String>>(body: &Region, mut obstacle: impl FnMut(&Inst) -> Option<M>) -> Result<()> {
    let mut outcome = Ok(());
    body.for_each_inst(&mut |inst| {
        if outcome.is_ok()
            && let Some(message) = obstacle(inst)
        {
            outcome = refuse(inst.site, message);
        }
    });
    outcome
}
