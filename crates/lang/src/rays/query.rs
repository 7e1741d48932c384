//! A ray query. It is a loop of traces, each from just past the last candidate, so no back end keeps any state for it.

use umbel_ir::TraceMode;

use super::{Accel, Hit, HitExpr, Ray, RayExpr};
use crate::{Bool, Float, IntoDevice, Lift, Slice, UInt, callable, local, tracer::at_caller, values::load};

/// A search along one ray in which the kernel's own code decides what is a hit.
///
/// The candidates are the boxes that the ray enters, and the triangles that it meets of instances that are not opaque.
/// Each comes once, nearest first, until none is left that could be nearer than the hit.
///
/// ```
/// # use umbel_lang::prelude::*;
/// #[kernel]
/// fn through_holes(scene: &Accel, rays: &[Ray], hits: &mut [Hit]) {
///     let query = scene.query(rays[dispatch_id().x], 0xff);
///     while query.proceed() {
///         if query.candidate().uv.length() > 0.5 {
///             query.commit();
///         }
///     }
///     hits[dispatch_id().x] = query.hit();
/// }
/// # through_holes().into_recording().unwrap();
/// ```
pub struct RayQuery {
    accel: Accel,
    mode: TraceMode,
    ray: RayExpr,
    mask: UInt,
    // Each is a local of one element. They are apart so that a derivative in one does not taint the others.
    candidate: Slice<Hit>,
    object_ray: Slice<Ray>,
    hit: Slice<Hit>,
    has_ended: Slice<bool>,
}

impl RayQuery {
    pub(super) fn start(accel: Accel, mode: TraceMode, ray: RayExpr, mask: UInt) -> Self {
        let (ray, mask) = load(&(ray, mask), None);
        let (candidate, object_ray, hit, has_ended) = (local(1), local(1), local(1), local(1));
        let query = Self { accel, mode, ray, mask, candidate, object_ray, hit, has_ended };
        query.reset();
        query
    }

    /// Goes to the next candidate, and tells whether there is one.
    #[track_caller]
    pub fn proceed(&self) -> Bool {
        at_caller(|| self.advance())
    }

    /// The candidate. A box has the `t` at which the ray is first inside it.
    #[track_caller]
    pub fn candidate(&self) -> HitExpr {
        load(&self.candidate[0], None)
    }

    /// The ray in the space of the candidate's geometry, up to the hit so far. A `t` means the same on both rays.
    #[track_caller]
    pub fn object_ray(&self) -> RayExpr {
        load(&self.object_ray[0], None)
    }

    /// Makes the candidate the hit, which ends the search.
    #[track_caller]
    pub fn commit(&self) {
        at_caller(|| self.accept(self.candidate().t, true));
    }

    /// Makes the candidate the hit at this `t`, which lies in its box. It does nothing if that is outside the ray's
    /// range, is NaN, or is no nearer than the hit so far.
    #[track_caller]
    pub fn commit_at(&self, t: impl IntoDevice<Float>) {
        at_caller(|| self.accept(t.into_device(), self.mode == TraceMode::NextOrOpaque));
    }

    /// The hit so far, or a miss.
    #[track_caller]
    pub fn hit(&self) -> HitExpr {
        load(&self.hit[0], None)
    }
}

const MISS: Hit = Hit {
    t: 0.0,
    uv: glam::Vec2::ZERO,
    instance: u32::MAX,
    id: 0,
    primitive: u32::MAX,
    found: false,
    is_box: false,
    front_face: false,
};

#[callable]
impl RayQuery {
    fn reset(&self) {
        let (mut candidate, mut hit) = (self.candidate.alias(), self.hit.alias());
        // The primitive after this one is the first of all.
        candidate[0] = HitExpr { t: self.ray.t_min, instance: UInt::ZERO, ..MISS.lift() };
        hit[0] = HitExpr { t: self.ray.t_max, ..MISS.lift() };
    }

    fn advance(&self) -> Bool {
        let (mut candidate, mut object_ray) = (self.candidate.alias(), self.object_ray.alias());
        let (mut hit, mut has_ended) = (self.hit.alias(), self.has_ended.alias());
        if !has_ended[0] {
            let last = candidate[0];
            let ray = RayExpr { t_max: crate::detach(hit[0].t), ..self.ray };
            let next =
                self.accel.trace(self.mode, ray, self.mask, (crate::detach(last.t), last.instance, last.primitive + 1));
            candidate[0] = next.hit;
            object_ray[0] = next.object_ray;
            let is_settled = next.is_opaque & !next.hit.is_box;
            if is_settled {
                hit[0] = next.hit;
            }
            has_ended[0] = is_settled | !next.hit.found;
        }
        !has_ended[0]
    }

    fn accept(&self, t: Float, ends: bool) {
        let (mut hit, mut has_ended, candidate) = (self.hit.alias(), self.has_ended.alias(), self.candidate[0]);
        let is_nearer = (t < hit[0].t) | (t == hit[0].t) & !hit[0].found;
        if candidate.found & !has_ended[0] & (t >= self.ray.t_min) & is_nearer {
            hit[0] = HitExpr { t, ..candidate };
            has_ended[0] = ends.lift();
        }
    }
}
