//! Merges a binary tree into nodes of eight with the least total area, by the dynamic programme of Ylitie, Karras and
//! Laine, "Efficient Incoherent Ray Traversal on GPUs Through Compressed Wide BVHs" (2017).

use std::ops::Range;

use smallvec::SmallVec;
use umbel_ir::accel::{self, MAX_DEPTH, NODE_MARGIN, NODE_QUADS, NONE, Quad};

use super::{Bounds, Threads, binary::Subtree};

const WIDTH: usize = 8;

type Children<'a> = SmallVec<[&'a Subtree; WIDTH]>;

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
fn cheapest<'a>(subtree: &'a Subtree, slots: usize, children: &mut Children<'a>) {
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
fn lower<'a>(subtree: &'a Subtree, levels: u32, children: &mut Children<'a>) {
    match subtree.fork.as_ref().filter(|_| levels > 0) {
        Some(fork) => fork.sides.iter().for_each(|side| lower(side, levels - 1, children)),
        None => children.push(subtree),
    }
}

/// All that numbering a child needs, so that the one thread which does that need not fetch it.
#[derive(Clone, Copy)]
enum Child<'a> {
    Node(&'a Subtree),
    Leaf(u32, u32),
}

/// The planes of a subtree's node, and its children. At most `levels_below` may follow it.
fn node(subtree: &Subtree, levels_below: u32) -> ([[f32; WIDTH]; 6], SmallVec<[Child<'_>; WIDTH]>) {
    let mut children = Children::new();
    if subtree.height() > 3 * levels_below + 1 {
        lower(subtree, 3, &mut children);
    } else if !subtree.range.is_empty() {
        cheapest(subtree, WIDTH, &mut children);
    }
    let mut planes = [[[f32::INFINITY; WIDTH], [f32::NEG_INFINITY; WIDTH]]; 3];
    for (slot, child) in children.iter().enumerate() {
        let bounds = child.bounds.grown(NODE_MARGIN * child.bounds.magnitude());
        for (axis, [low, high]) in planes.iter_mut().enumerate() {
            (low[slot], high[slot]) = (bounds.low[axis], bounds.high[axis]);
        }
    }
    let children = children.into_iter().map(|child| match child.fork {
        Some(_) => Child::Node(child),
        None => Child::Leaf(child.range.start, child.range.end),
    });
    (bytemuck::cast(planes), children.collect())
}

/// The nodes, and those of each level. `leaf` gives the reference to a range of pieces.
pub(super) fn merge(
    root: Subtree,
    threads: Threads,
    mut leaf: impl FnMut(Range<usize>) -> u32,
) -> (Vec<Quad>, Vec<Range<u32>>) {
    let (mut queue, mut nodes, mut levels) = (vec![&root], Vec::new(), Vec::new());
    let mut level = 0..1;
    while !level.is_empty() {
        let levels_below = MAX_DEPTH - 1 - levels.len() as u32;
        nodes.reserve(level.len() * NODE_QUADS as usize);
        // In runs that are still in the cache when they are numbered.
        for first in level.clone().step_by(2048) {
            let run = &queue[first..level.end.min(first + 2048)];
            for (planes, children) in threads.map(run.len(), 64, |index| node(run[index], levels_below)) {
                let mut references = [NONE; 2 * WIDTH];
                for (reference, child) in references.iter_mut().zip(children) {
                    *reference = match child {
                        Child::Node(subtree) => {
                            queue.push(subtree);
                            (((queue.len() as u32 - 1) * NODE_QUADS) << 2) | accel::NODE
                        }
                        Child::Leaf(start, end) => leaf(start as usize..end as usize),
                    };
                }
                nodes.extend_from_slice(bytemuck::cast_slice(&planes));
                nodes.extend_from_slice(bytemuck::cast_slice(&references));
            }
        }
        levels.push(level.start as u32..level.end as u32);
        level = level.end..queue.len();
    }
    threads.discard(root);
    (nodes, levels)
}
