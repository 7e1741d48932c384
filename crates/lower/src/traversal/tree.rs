//! One thread's walk down the trees.
//!
//! The children of a node that are still to be visited are a *list* in one word: four bits for each, the nearest
//! lowest, which are 8 plus its slot. So the stack has one entry for each level.

use umbel_ir::{
    TraceMode,
    accel::{CHILDREN, INSTANCE, LEAF, MAX_DEPTH, NODE, TOP},
};
use umbel_lang::prelude::*;

use super::{
    leaf,
    search::{Aim, Best, Inside, Search},
};

const STACK: u32 = 2 * MAX_DEPTH;
/// Pairs to put in order, so as to sort eight.
#[rustfmt::skip]
const NETWORK: [(usize, usize); 19] = [
    (0, 2), (1, 3), (4, 6), (5, 7), (0, 4), (1, 5), (2, 6), (3, 7), (0, 1), (2, 3), (4, 5), (6, 7), (2, 4), (3, 5),
    (1, 4), (3, 6), (1, 2), (3, 4), (5, 6),
];

/// The list of the children that a ray meets before `end`. The address has been clamped.
fn children_met(search: &Search, node: UInt, aim: Aim, end: Float) -> UInt {
    let [inverse, near, far] = [aim.inverse, aim.near, aim.far].map(Float3::to_array);
    let mut slots = Vec::new();
    for half in 0..2u32 {
        let (mut entry, mut exit) = (Float4::splat(search.start()), Float4::splat(end));
        for axis in 0..3 {
            let side = inverse[axis].cmplt(0.0).cast::<u32>() * 2;
            let planes = |side: UInt| search.structure.floats(node + side + (4 * axis as u32 + half)) * inverse[axis];
            (entry, exit) = (entry.max(planes(side) + near[axis]), exit.min(planes(side ^ 2) + far[axis]));
        }
        slots.extend(entry.cmple(exit).to_array().into_iter().zip(entry.to_array()));
    }
    let slots = slots.into_iter().zip(8u32..);
    if search.mode == TraceMode::Any {
        return slots.fold(UInt::ZERO, |list, ((is_met, _), code)| select(is_met, list << 4u32 | code, list));
    }
    let key = |((is_met, entry), code): ((Bool, Float), u32)| {
        select(is_met, entry.bitcast::<i32>().max(0).bitcast::<u32>() & !15u32 | code, !15u32)
    };
    let mut keys: Vec<UInt> = slots.map(key).collect();
    for (a, b) in NETWORK {
        (keys[a], keys[b]) = (keys[a].min(keys[b]), keys[a].max(keys[b]));
    }
    keys.into_iter().rev().fold(UInt::ZERO, |list, key| list << 4u32 | key & 15)
}

/// The reference to the first child in a list.
fn first_child(search: &Search, node: UInt, list: UInt) -> UInt {
    let four = search.structure.words(node + CHILDREN + (list >> 2u32 & 1));
    let two = select((list & 2).cmpeq(0), four.xy(), four.zw());
    select((list & 1).cmpeq(0), two.x, two.y)
}

#[callable]
pub fn search(search: &Search, nothing: Best) -> Best {
    let (structure, ray) = (&search.structure, search.request.ray);
    let world = Aim::new(ray.origin, ray.direction);
    let top =
        Inside { instance: UInt::ZERO, root: TOP.lift(), flags: UInt::ZERO, id: UInt::ZERO, geometry: UInt::ZERO };
    let mut stack = local::<UVec2>(STACK as usize);
    let mut best = nothing;
    let mut aim = world;
    let mut inside = top;
    let mut node = UInt::ZERO;
    let mut list = UInt::ZERO;
    let mut depth = UInt::ZERO;
    // The depth at which the ray leaves its instance.
    let mut floor = u32::MAX.lift();
    // One instance needs no tree.
    let mut next = select(structure.header().y == 1, INSTANCE.lift(), NODE);
    while world.is_valid {
        let mut enters = false;
        if next & 3 == INSTANCE {
            let candidate = structure.inside(next >> 2u32);
            let (origin, direction) = structure.object_ray(next >> 2u32, ray);
            let moved = Aim::new(origin, direction);
            if search.sees(candidate) & moved.is_valid {
                inside = candidate;
                aim = moved;
                next = NODE.lift();
                enters = true;
            }
        }
        let address = structure.clamp(inside.root + (next >> 2u32));
        if next & 3 == NODE {
            if list != 0 {
                stack[depth % STACK] = uint2(node, list);
                depth += 1;
            }
            floor = select(enters, depth, floor);
            node = address;
            list = children_met(search, address, aim, best.t);
        } else if next & 3 == LEAF {
            best = leaf::meet(search, address, inside, aim, best);
            if search.is_settled(best) {
                break;
            }
        }
        if list == 0 {
            if depth == 0 {
                break;
            }
            if depth == floor {
                inside = top;
                aim = world;
                floor = u32::MAX.lift();
            }
            depth -= 1;
            let entry = stack[depth % STACK];
            node = entry.x;
            list = entry.y;
        }
        next = first_child(search, node, list);
        list >>= 4u32;
    }
    best
}
