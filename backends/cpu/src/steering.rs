//! Finds the values that steer a thread: those that reach an address, a branch, a check or a divisor.
//!
//! Under a race a load is undefined to LLVM, and could be one index in the check and another in the access. So a load
//! that steers is frozen. The others are not, since that keeps LLVM from folding them into the instruction that uses them.

use umbel_ir::{Exit, Function, InstKind, Op, Region, Value, Var};

/// Whether each variable of a function without counted loops steers.
pub(crate) fn find(function: &Function) -> Vec<bool> {
    let labels = vec![&[][..]; function.label_count as usize];
    let mut flow = Flow { edges: Vec::new(), pending: Vec::new(), results: labels.clone(), params: labels };
    flow.region(&function.body);
    let Flow { mut edges, mut pending, .. } = flow;
    edges.sort_unstable_by_key(|&(to, _)| to);

    let mut steers = vec![false; function.var_count as usize];
    while let Some(value) = pending.pop() {
        let Some(var) = value.var().filter(|var| !steers[var.index()]) else { continue };
        steers[var.index()] = true;
        let sources = &edges[edges.partition_point(|&(to, _)| to < var.id)..];
        pending.extend(sources.iter().take_while(|&&(to, _)| to == var.id).map(|&(_, from)| from));
    }
    steers
}

struct Flow<'f> {
    /// The id of a variable, and a value that it is made from.
    edges: Vec<(u32, Value)>,
    /// Values that steer.
    pending: Vec<Value>,
    /// By label: what a break defines, and what a continue does.
    results: Vec<&'f [Var]>,
    params: Vec<&'f [Var]>,
}

impl<'f> Flow<'f> {
    fn pass(&mut self, vars: &[Var], values: &[Value]) {
        self.edges.extend(vars.iter().zip(values).map(|(var, &value)| (var.id, value)));
    }

    fn region(&mut self, region: &'f Region) {
        for inst in &region.insts {
            match &inst.kind {
                InstKind::Op(Op::Div | Op::Rem, operands) if operands[0].ty().is_integer() => {
                    self.pending.extend_from_slice(operands)
                }
                InstKind::Op(_, operands) => self.edges.extend(operands.iter().map(|&from| (inst.results[0].id, from))),
                InstKind::Loop { init, body } => self.pass(&body.params, init),
                InstKind::Store(place, _) => {
                    self.pending.extend(place.coords.iter().copied().chain(place.indices.iter().map(|at| at.value)))
                }
                kind => kind.for_each_operand(&mut |&value| self.pending.push(value)),
            }
            for inner in inst.kind.regions() {
                let label = inner.label.0 as usize;
                (self.results[label], self.params[label]) = (&inst.results, &inner.params);
                self.region(inner);
            }
        }
        match &region.exit {
            Exit::Break(label, values) => self.pass(self.results[label.0 as usize], values),
            Exit::Continue(label, values) => self.pass(self.params[label.0 as usize], values),
            Exit::Unreachable => {}
        }
    }
}
