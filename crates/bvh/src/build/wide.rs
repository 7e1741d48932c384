//! Merges a binary tree into nodes of eight with the least total area, by the dynamic programme of Ylitie, Karras and
//! Laine, "Efficient Incoherent Ray Traversal on GPUs Through Compressed Wide BVHs" (2017).

use std::ops::Range;

use umbel_ir::accel::{self, MAX_DEPTH, NODE_MARGIN, NODE_QUADS, NONE, Quad};

use super::{Bounds, binary::Subtree};

const WIDTH: usize = 8;

/// The least area of a subtree's nodes if it may take 1, 2 and up to 7 slots of the node above.
pub(super) struct Costs([f32; WIDTH - 1]);

impl Costs {
    pub fn of(bounds: Bounds, sides: &[Subtree; 2]) -> Self {
        let (low, high) = (costs(&sides[0]), costs(&sides[1]));
        let shared = |slots: usize| {
            let costs = (1..slots).map(|share| low[share - 1] + high[slots - share - 1]);
            costs.fold(f32::INFINITY, |least, cost| if cost < least { cost } else { least })
        };
        let mut costs = [bounds.area() + shared(WIDTH); WIDTH - 1];
        for slots in 2..WIDTH {
            let cost = shared(slots);
            costs[slots - 1] = if cost < costs[0] { cost } else { costs[0] };
        }
        Self(costs)
    }
}

fn costs(subtree: &Subtree) -> &[f32; WIDTH - 1] {
    subtree.fork.as_ref().map_or(&[0.0; WIDTH - 1], |fork| &fork.costs.0)
}

/// Adds the cheapest children for up to `slots` slots.
fn cheapest<'a>(subtree: &'a Subtree, slots: usize, children: &mut Vec<&'a Subtree>) {
    let Some(fork) = subtree.fork.as_ref().filter(|_| slots > 1) else { return children.push(subtree) };
    let (low, high) = (costs(&fork.sides[0]), costs(&fork.sides[1]));
    let cost = |share: usize| low[share - 1] + high[slots - share - 1];
    let share = (1..slots).fold(slots / 2, |best, share| if cost(share) < cost(best) { share } else { best });
    if slots < WIDTH && cost(share) > fork.costs.0[0] {
        return children.push(subtree);
    }
    cheapest(&fork.sides[0], share, children);
    cheapest(&fork.sides[1], slots - share, children);
}

/// Adds what lies `levels` further down, whatever that costs.
fn lower<'a>(subtree: &'a Subtree, levels: u32, children: &mut Vec<&'a Subtree>) {
    match subtree.fork.as_ref().filter(|_| levels > 0) {
        Some(fork) => fork.sides.iter().for_each(|side| lower(side, levels - 1, children)),
        None => children.push(subtree),
    }
}

/// The nodes, and those of each level. `leaf` gives the reference to a range of pieces.
pub(super) fn merge(root: &Subtree, mut leaf: impl FnMut(Range<usize>) -> u32) -> (Vec<Quad>, Vec<Range<u32>>) {
    let (mut queue, mut children, mut nodes, mut levels) = (vec![root], Vec::new(), Vec::new(), Vec::new());
    let mut level = 0..1;
    while !level.is_empty() {
        let levels_below = MAX_DEPTH - 1 - levels.len() as u32;
        for index in level.clone() {
            match queue[index as usize] {
                subtree if subtree.range.is_empty() => {}
                subtree if subtree.height() > 3 * levels_below + 1 => lower(subtree, 3, &mut children),
                subtree => cheapest(subtree, WIDTH, &mut children),
            }
            let mut node = [[NONE; WIDTH]; NODE_QUADS as usize / 2];
            for planes in node[..6].chunks_mut(2) {
                planes.copy_from_slice(&[f32::INFINITY, f32::NEG_INFINITY].map(|plane| [plane.to_bits(); WIDTH]));
            }
            for (slot, child) in children.drain(..).enumerate() {
                let bounds = child.bounds.grown(NODE_MARGIN * child.bounds.magnitude());
                for axis in 0..3 {
                    node[2 * axis][slot] = bounds.low[axis].to_bits();
                    node[2 * axis + 1][slot] = bounds.high[axis].to_bits();
                }
                node[accel::CHILDREN as usize / 2][slot] = if child.fork.is_some() {
                    queue.push(child);
                    (((queue.len() as u32 - 1) * NODE_QUADS) << 2) | accel::NODE
                } else {
                    leaf(child.range.start as usize..child.range.end as usize)
                };
            }
            nodes.extend_from_slice(bytemuck::cast_slice(&node));
        }
        levels.push(level.clone());
        level = level.end..queue.len() as u32;
    }
    (nodes, levels)
}
