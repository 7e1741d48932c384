//! Reverse mode.
//!
//! A *sweep* copies some [structured](crate::structure) code, computes each partial derivative beside its operation,
//! and leaves a *trail*: a list, on the host, of the linear steps that it took. Walking the trail backwards emits the
//! cotangents. Code without loops thus runs once and keeps nothing in memory, and a short loop is written out. Any
//! other loop runs plainly, and is replayed backwards from checkpoints, with a sweep for each round.

mod backward;
mod checkpoints;
mod loops;
mod sweep;
mod trail;

use rustc_hash::{FxHashMap, FxHashSet};
use umbel_ir::{Builder, Function, InstKind, LocalId, Root, Scalar, Value, Values, Var};

pub use self::trail::{Access, Shadow};
use self::{backward::Cotangents, trail::Node};
use crate::{
    Result,
    activity::{Activity, Inputs, check_all},
    copy::{self, Copier, has_effect},
    structure::structure,
    table::{Change, WeightedProducts},
    zero,
};

/// Emits a function's results, and the cotangents of its first `inputs` parameters for these of its results.
pub fn emit(
    out: &mut Builder<'_>,
    callees: &[&Function],
    function: &Function,
    arguments: &[Value],
    inputs: usize,
    cotangents: &[Value],
) -> Result<(Values, Values)> {
    let mut source = copy::inlined(callees, function);
    check_all(&source.body, |inst| {
        let is_visible =
            inst.kind.place().is_some() || matches!(inst.kind, InstKind::ImageWrite { .. } | InstKind::Barrier);
        (has_effect(&inst.kind) && is_visible).then_some(
            "reverse mode inside a kernel runs code more than once, so that code cannot write to a buffer, an image or \
             shared memory, or wait at a barrier; do so afterwards, or record the kernel on a `Tape`",
        )
    })?;
    structure(&mut source)?;
    let inputs = &source.body.params[..inputs];
    let activity = Activity::of(callees, &source, &Inputs { params: inputs, ..Inputs::default() })?;

    let unchanged = FxHashSet::default();
    let mut walk = Reverse::new(callees, &source, activity, &unchanged);
    walk.copier.bind(&source.body.params, arguments);
    let nodes = walk.define(inputs);
    let trail = walk.sweep(out, &source.body.insts)?;
    let results = walk.copier.values(source.body.exit.values());

    let mut sums = Cotangents::default();
    for (&result, &cotangent) in source.body.exit.values().iter().zip(cotangents) {
        sums.add(out, walk.node(result), Change::any(cotangent));
    }
    walk.backward(out, trail, &mut sums)?;
    Ok((
        results,
        nodes
            .iter()
            .zip(inputs)
            .map(|(&node, input)| sums.take(node).map_or(zero(input.ty), |sum| sum.value))
            .collect(),
    ))
}

/// Emits the adjoint of a kernel's structured entry, which has run before and changed the memory in `changed`.
pub fn emit_adjoint(
    out: &mut Builder<'_>,
    callees: &[&Function],
    source: &Function,
    activity: Activity,
    changed: &FxHashSet<Root>,
    shadows: FxHashMap<Root, Shadow>,
) -> Result<()> {
    let mut walk = Reverse::new(callees, source, activity, changed);
    walk.keeps_barriers = changed.iter().any(|root| shadows.contains_key(root));
    (walk.copier.replay, walk.shadows) = (Some(changed), shadows);
    let trail = walk.sweep(out, &source.body.insts)?;
    walk.backward(out, trail, &mut Cotangents::default())
}

struct Reverse<'a> {
    copier: Copier<'a>,
    activity: Activity,
    products: WeightedProducts,
    changed: &'a FxHashSet<Root>,
    /// Whether threads may pass cotangents to each other through memory.
    keeps_barriers: bool,
    /// By variable: the node of its latest copy, unless that is a constant to the derivative.
    nodes: Vec<Option<Node>>,
    node_count: u32,
    /// Where the cotangents of the source's memory lie.
    shadows: FxHashMap<Root, Shadow>,
    /// The source's locals that are declared outside the code being swept, and that it does not change.
    steady: FxHashSet<LocalId>,
    /// Locals that the sweep fills for the walk back, and declares before all its code.
    snapshots: Vec<LocalId>,
}

impl<'a> Reverse<'a> {
    fn new(
        callees: &'a [&'a Function],
        source: &'a Function,
        activity: Activity,
        changed: &'a FxHashSet<Root>,
    ) -> Self {
        Self {
            copier: Copier::new(callees, source),
            activity,
            products: WeightedProducts::of(source),
            changed,
            keeps_barriers: false,
            nodes: vec![None; source.var_count as usize],
            node_count: 0,
            shadows: FxHashMap::default(),
            steady: FxHashSet::default(),
            snapshots: vec![],
        }
    }

    fn node(&self, value: Value) -> Option<Node> {
        self.nodes[value.var()?.index()]
    }

    fn new_node(&mut self, ty: Scalar) -> Node {
        self.node_count += 1;
        Node { id: self.node_count - 1, ty }
    }

    /// Gives each active variable a new node.
    fn define(&mut self, vars: &[Var]) -> Vec<Option<Node>> {
        let define = |&var: &Var| {
            self.nodes[var.index()] =
                (var.ty.is_float() && self.activity.is_active(var)).then(|| self.new_node(var.ty));
            self.nodes[var.index()]
        };
        vars.iter().map(define).collect()
    }
}
