//! What an adjoint must know of how threads meet in memory.

use rustc_hash::{FxHashMap, FxHashSet};
use umbel_ir::{Function, Id, InstKind, Kernel, Op, ParamId, Region, Root, Value};

use crate::{Result, activity::Graph, copy::memory, refuse, structure::stop};

/// The resources of which no two threads use the same element, so that their shadows need no atomics.
pub fn private_resources(kernel: &Kernel, main: &Function, spread: [bool; 3]) -> FxHashSet<ParamId> {
    // The values that are the thread's position on some axis, plus a constant.
    let mut positions = FxHashMap::<Value, (u8, u32)>::default();
    // By resource: what each coordinate is in every access, if it is one of those.
    let mut patterns = FxHashMap::<ParamId, Vec<Option<(u8, u32)>>>::default();
    main.body.for_each_inst(&mut |inst| {
        let coords = match &inst.kind {
            InstKind::Id(Id::Dispatch(axis)) => return positions.extend([(inst.results[0].into(), (*axis, 0))]),
            InstKind::Op(Op::Add, operands) => {
                if let (Some(&(axis, offset)), Some(more)) = (positions.get(&operands[0]), operands[1].constant()) {
                    positions.insert(inst.results[0].into(), (axis, offset.wrapping_add(more.bits() as u32)));
                }
                return;
            }
            InstKind::ImageRead { coords, .. } | InstKind::ImageWrite { coords, .. } => &coords[..],
            kind => kind.place().map_or(&[][..], |place| &place.coords),
        };
        if let Some(Root::Resource(param)) = memory(&inst.kind) {
            let pattern = || coords.iter().map(|coord| positions.get(coord).copied());
            let common = patterns.entry(param).or_insert_with(|| pattern().collect());
            common
                .iter_mut()
                .zip(pattern())
                .filter(|(common, this)| **common != *this)
                .for_each(|(common, _)| *common = None);
        }
    });
    for (param, id) in kernel.params.iter().zip(0..) {
        if let Some(first) = param.aliases {
            patterns.retain(|&other, _| other != first && other != ParamId(id));
        }
    }
    let covers = |pattern: &[Option<(u8, u32)>], axis: u8| pattern.iter().flatten().any(|position| position.0 == axis);
    patterns.retain(|_, pattern| (0..3).all(|axis| !spread[usize::from(axis)] || covers(pattern, axis)));
    patterns.into_keys().collect()
}

/// Refuses a barrier that some threads of a block may not reach. Backwards, nothing would make those wait.
pub fn check_barriers(main: &Function) -> Result<()> {
    let mut graph = Graph::new(main);
    graph.join_regions(&main.body);
    let (mut sources, mut barriers) = (vec![], vec![]);
    depend(&mut graph, &main.body, &mut vec![], &mut sources, &mut barriers);
    let differs = graph.reachable(sources);
    let differs = |value: &Value| value.var().is_some_and(|var| differs[var.index()]);
    match barriers.into_iter().find(|(_, conditions)| conditions.iter().any(differs)) {
        Some((site, _)) => refuse(
            site,
            "to be differentiated, a barrier must be reached by every thread of its block, but a branch, loop or \
             `return` before this one depends on the thread; guard the loads and stores instead",
        ),
        None => Ok(()),
    }
}

/// Joins each value to all that decides it. `conditions` decide whether the region runs, and `sources` differ by thread.
fn depend(
    graph: &mut Graph,
    region: &Region,
    conditions: &mut Vec<Value>,
    sources: &mut Vec<u32>,
    barriers: &mut Vec<(umbel_ir::Site, Vec<Value>)>,
) {
    for inst in &region.insts {
        let outer = conditions.len();
        let mut outputs: Vec<_> = inst.results.iter().map(|var| var.id).collect();
        match &inst.kind {
            InstKind::Barrier => barriers.push((inst.site, conditions.clone())),
            InstKind::Id(Id::Dispatch(_) | Id::Thread(_) | Id::Lane) | InstKind::Atomic { .. } | InstKind::Warp(..) => {
                sources.extend(&outputs);
            }
            InstKind::If { condition, .. } => conditions.push(*condition),
            InstKind::For { start, end, body, .. } => {
                conditions.extend([*start, *end].into_iter().chain(stop(body).1));
                graph.flow(*start, body.params[0].id);
            }
            kind => {
                if let Some(root @ Root::Local(_)) = memory(kind) {
                    let local = graph.memory(root, true);
                    graph.successors[local as usize].extend(&outputs);
                    if outputs.is_empty() {
                        conditions.iter().for_each(|&condition| graph.flow(condition, local));
                        outputs.push(local);
                    }
                }
                kind.for_each_operand(&mut |&operand| outputs.iter().for_each(|&output| graph.flow(operand, output)));
            }
        }
        for &condition in &conditions[outer..] {
            outputs.iter().for_each(|&output| graph.flow(condition, output));
        }
        inst.kind.regions().for_each(|inner| depend(graph, inner, conditions, sources, barriers));
        conditions.truncate(outer);
    }
}
