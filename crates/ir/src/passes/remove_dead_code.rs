//! Removes whatever cannot change what a kernel writes or whether it faults or ends.

use crate::{Exit, Function, Inst, InstKind, Label, Place, Region, Root, Value, Var};

/// Removes dead instructions, results, carried values and locals, also where they only feed each other. It takes
/// a call to have no effect, so those that may have one are inlined first.
pub fn remove_dead_code(function: &mut Function) {
    let (labels, locals) = (function.var_count, function.var_count + function.label_count);
    let mut graph = Graph {
        labels,
        locals,
        newest_need: vec![END; locals as usize + function.locals.len()],
        needs: Vec::new(),
        targets: vec![Target::default(); function.label_count as usize],
    };
    let entry = labels + function.body.label.0;
    graph.targets[function.body.label.0 as usize].owner = entry;
    graph.region(&function.body, entry, entry);
    let live = graph.reachable(entry);
    Sweeper { live, labels, locals, targets: graph.targets }.region(&mut function.body);
}

/// A variable, an instruction with regions (by its first label) or a local, numbered in that order.
type Node = u32;
const END: u32 = u32::MAX;

/// What the exits that name one label feed.
#[derive(Clone, Default)]
struct Target {
    owner: Node,
    results: Vec<Var>,
    carried: Vec<Var>,
}

impl Target {
    fn fed_by(&self, exit: &Exit) -> &[Var] {
        if matches!(exit, Exit::Continue(..)) { &self.carried } else { &self.results }
    }
}

/// What each node needs, if it is itself needed.
struct Graph {
    labels: Node,
    locals: Node,
    /// By node: the start of its list in `needs`.
    newest_need: Vec<u32>,
    /// A needed node, and the next entry of the list.
    needs: Vec<(Node, u32)>,
    /// By label.
    targets: Vec<Target>,
}

impl Graph {
    fn need(&mut self, from: Node, to: Node) {
        let older = std::mem::replace(&mut self.newest_need[from as usize], self.needs.len() as u32);
        self.needs.push((to, older));
    }

    fn need_value(&mut self, from: Node, value: &Value) {
        if let Value::Var(var) = value {
            self.need(from, var.id);
        }
    }

    fn region(&mut self, region: &Region, owner: Node, entry: Node) {
        for inst in &region.insts {
            match inst.kind.regions().next() {
                Some(first) => self.control(inst, self.labels + first.label.0, owner, entry),
                None => self.plain(inst, owner, entry),
            }
        }
        let Some(Label(label)) = region.exit.label() else { return };
        // Where an exit is taken matters as much as what it leaves.
        self.need(self.targets[label as usize].owner, owner);
        for (position, value) in region.exit.values().iter().enumerate() {
            // What the function returns feeds no variable, and is always needed.
            let fed = self.targets[label as usize].fed_by(&region.exit).get(position);
            self.need_value(fed.map_or(entry, |var| var.id), value);
        }
    }

    fn plain(&mut self, inst: &Inst, owner: Node, entry: Node) {
        let local = match inst.kind.place() {
            Some(Place { root: Root::Local(local), .. }) => Some(self.locals + local.0),
            _ => None,
        };
        let users = match (&inst.kind, local) {
            (InstKind::Declare(_), _) => return,
            (InstKind::Store(..), Some(local)) => &mut [local].into_iter() as &mut dyn Iterator<Item = Node>,
            (kind, _) if is_pure(kind) => &mut inst.results.iter().map(|var| var.id),
            _ => &mut [entry].into_iter(),
        };
        for user in users {
            self.need(user, owner);
            inst.kind.for_each_operand(&mut |value| self.need_value(user, value));
            local.into_iter().for_each(|local| self.need(user, local));
        }
    }

    fn control(&mut self, inst: &Inst, node: Node, owner: Node, entry: Node) {
        self.need(node, owner);
        inst.results.iter().for_each(|result| self.need(result.id, node));
        let mut carried = &[][..];
        if let InstKind::Loop { init, body } | InstKind::For { init, body, .. } = &inst.kind {
            carried = &body.params[body.params.len() - init.len()..];
            carried.iter().zip(init).for_each(|(param, first)| self.need_value(param.id, first));
        }
        match &inst.kind {
            InstKind::If { condition, .. } => self.need_value(node, condition),
            // It may never end.
            InstKind::Loop { .. } => self.need(entry, node),
            InstKind::For { start, end, .. } => {
                [start, end].into_iter().for_each(|bound| self.need_value(node, bound));
                for (param, result) in carried.iter().zip(&inst.results) {
                    self.need(param.id, result.id);
                    self.need(result.id, param.id);
                }
            }
            _ => {}
        }
        for region in inst.kind.regions() {
            let target = Target { owner: node, results: inst.results.to_vec(), carried: carried.to_vec() };
            self.targets[region.label.0 as usize] = target;
            self.region(region, node, entry);
        }
    }

    fn reachable(&self, entry: Node) -> Vec<bool> {
        let mut live = vec![false; self.newest_need.len()];
        live[entry as usize] = true;
        let mut lists = vec![self.newest_need[entry as usize]];
        while let Some(mut next) = lists.pop() {
            while let Some(&(node, older)) = self.needs.get(next as usize) {
                if !std::mem::replace(&mut live[node as usize], true) {
                    lists.push(self.newest_need[node as usize]);
                }
                next = older;
            }
        }
        live
    }
}

fn is_pure(kind: &InstKind) -> bool {
    matches!(
        kind,
        InstKind::Op(..)
            | InstKind::Id(_)
            | InstKind::Load(_)
            | InstKind::ImageRead { .. }
            | InstKind::Trace { .. }
            | InstKind::Warp(..)
            | InstKind::Call(..)
    )
}

struct Sweeper {
    live: Vec<bool>,
    labels: Node,
    locals: Node,
    targets: Vec<Target>,
}

impl Sweeper {
    fn region(&self, region: &mut Region) {
        region.insts.retain_mut(|inst| self.inst(inst));
        let Some(Label(label)) = region.exit.label() else { return };
        let mut fed = self.targets[label as usize].fed_by(&region.exit).iter();
        if let Exit::Break(_, values) | Exit::Continue(_, values) = &mut region.exit {
            values.retain(|_| fed.next().is_none_or(|var| self.live[var.index()]));
        }
    }

    /// Returns whether the instruction stays.
    fn inst(&self, inst: &mut Inst) -> bool {
        let is_live = |var: &Var| self.live[var.index()];
        let Some(Label(label)) = inst.kind.regions().next().map(|region| region.label) else {
            return match &inst.kind {
                InstKind::Declare(local) | InstKind::Store(Place { root: Root::Local(local), .. }, _) => {
                    self.live[(self.locals + local.0) as usize]
                }
                kind => !is_pure(kind) || inst.results.iter().any(is_live),
            };
        };
        if !self.live[(self.labels + label) as usize] {
            return false;
        }
        inst.results.retain(|result| is_live(result));
        if let InstKind::Loop { init, body } | InstKind::For { init, body, .. } = &mut inst.kind {
            let carried = &self.targets[label as usize].carried;
            body.params.truncate(body.params.len() - init.len());
            body.params.extend(carried.iter().copied().filter(is_live));
            let mut carried = carried.iter();
            init.retain(|_| carried.next().is_some_and(is_live));
        }
        inst.kind.regions_mut().for_each(|region| self.region(region));
        true
    }
}
