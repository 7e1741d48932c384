//! The search of a device that interprets. It tests every primitive and reads no node, so it can judge the others.

use umbel_ir::accel::{INSTANCE_QUADS, LEAF_QUADS};
use umbel_lang::prelude::*;

use super::{
    leaf,
    search::{Aim, Best, Search},
};

#[callable]
pub fn search(search: &Search, nothing: Best) -> Best {
    let (structure, header) = (&search.structure, search.structure.header());
    let mut best = nothing;
    // A count is believed only as far as the buffer has room for it.
    for instance in 0..header.y.min(structure.0.len() / INSTANCE_QUADS) {
        let inside = structure.inside(instance);
        let (origin, direction) = structure.object_ray(instance, search.request.ray);
        let aim = Aim::new(origin, direction);
        if search.sees(inside) & aim.is_valid {
            let geometry = structure.words(structure.clamp(header.z + inside.geometry));
            for index in 0..geometry.z.min(structure.0.len() / LEAF_QUADS) {
                best = leaf::meet(search, structure.clamp(geometry.y + index * LEAF_QUADS), inside, aim, best);
            }
        }
    }
    best
}
