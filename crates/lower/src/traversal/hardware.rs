//! What surrounds a trace by a GPU's ray units, which take only some rays and know no ids.

use umbel_ir::{Trace, TraceMode};
use umbel_lang::{Permission, prelude::*};

use super::{
    search::{Aim, Best, Search},
    tree,
};

#[callable]
pub fn search(search: &Search, nothing: Best) -> Best {
    let (accel, ray) = (Accel::declare("", Permission::Read), search.request.ray);
    if ray.t_min < 0.0 {
        return tree::search(search, nothing);
    }
    if !Aim::new(ray.origin, ray.direction).is_valid | (ray.t_min > f32::MAX) {
        return nothing;
    }
    let (ray, mask) = (RayExpr { t_max: ray.t_max.min(f32::MAX), ..ray }, search.request.mask & 0xff);
    if search.mode == TraceMode::Any {
        Best { flags: accel.any_hit(ray, mask).cast::<u32>() * Trace::FOUND, ..nothing }
    } else {
        let HitExpr { t, uv, instance, primitive, found, front_face, .. } = accel.closest_hit(ray, mask);
        let flags = found.cast::<u32>() * Trace::FOUND + front_face.cast::<u32>() * Trace::FRONT_FACE;
        Best { t, uv, instance, id: search.structure.inside(instance).id, primitive, flags }
    }
}
