//! Ray tracing: an acceleration structure inside a kernel, and the values that go with it.

mod query;
mod values;

use umbel_ir::{InstKind, ParamKind, Role, Trace, TraceMode, accel};

pub use self::{query::RayQuery, values::*};
use crate::{
    Bool, Float, Float2, Float3, IntoDevice, Lift, Resource, UInt, select,
    tracer::{Handle, Memory, at_caller, with},
    values::{build, leaves, load},
};

/// An acceleration structure inside a kernel: instances of meshes and of boxes, to trace rays against.
///
/// A ray sees an instance if its `mask` and the instance's have a bit in common. Of hits at one `t` it gets that of the
/// lowest instance, and then of the lowest primitive. No ray faults: one that is not finite, or has no direction, misses.
///
/// ```
/// # use umbel_lang::prelude::*;
/// #[kernel]
/// fn depths(scene: &Accel, rays: &[Ray], out: &mut [f32]) {
///     let i = dispatch_id().x;
///     let hit = scene.closest_hit(rays[i], 0xff);
///     out[i] = if hit.found { hit.t } else { 0.0 };
/// }
/// # depths().into_recording().unwrap();
/// ```
pub struct Accel(Memory);

/// Where in the order of candidates a trace starts: a `t`, an instance and a primitive.
type Start = (Float, UInt, UInt);

/// All that a trace gives.
struct Found {
    hit: HitExpr,
    is_opaque: Bool,
    object_ray: RayExpr,
}

impl Accel {
    /// The nearest triangle. It takes every instance as opaque, and sees no boxes.
    #[track_caller]
    pub fn closest_hit(&self, ray: impl IntoDevice<RayExpr>, mask: impl IntoDevice<UInt>) -> HitExpr {
        at_caller(|| self.trace(TraceMode::Closest, ray.into_device(), mask.into_device(), Start::default()).hit)
    }

    /// Whether [`closest_hit`](Self::closest_hit) would find anything. It ends at the first triangle that it meets.
    #[track_caller]
    pub fn any_hit(&self, ray: impl IntoDevice<RayExpr>, mask: impl IntoDevice<UInt>) -> Bool {
        at_caller(|| self.trace(TraceMode::Any, ray.into_device(), mask.into_device(), Start::default()).hit.found)
    }

    /// Starts a search for the nearest hit in which the kernel's own code judges the candidates.
    #[track_caller]
    pub fn query(&self, ray: impl IntoDevice<RayExpr>, mask: impl IntoDevice<UInt>) -> RayQuery {
        at_caller(|| RayQuery::start(Self(self.0), TraceMode::Next, ray.into_device(), mask.into_device()))
    }

    /// As [`query`](Self::query), but any hit will do. It ends at the first commit, or once it meets an opaque triangle
    /// anywhere in the ray's range.
    #[track_caller]
    pub fn query_any(&self, ray: impl IntoDevice<RayExpr>, mask: impl IntoDevice<UInt>) -> RayQuery {
        at_caller(|| RayQuery::start(Self(self.0), TraceMode::NextOrOpaque, ray.into_device(), mask.into_device()))
    }

    fn trace(&self, mode: TraceMode, ray: RayExpr, mask: UInt, start: Start) -> Found {
        let (ray, mask, start) = load(&(ray, mask, start), None);
        let mut results = with(|tracer| {
            let (accel, ray) = (tracer.param(self.0)?, tracer.values(&leaves(&(ray, mask, start)))?);
            tracer.inst(InstKind::Trace { accel, mode, ray }, mode.results())
        });
        results.resize(TraceMode::Next.results().len(), Handle::from_bits(umbel_ir::Scalar::F32, 0));
        let (t, uv, instance, id, primitive, flags, origin, direction) =
            build::<(Float, Float2, UInt, UInt, UInt, UInt, Float3, Float3)>(&results);
        let has = |flag: u32| (flags & flag).cmpne(0);
        let found = has(Trace::FOUND);
        let hit = HitExpr {
            t: select(found, t, ray.t_max),
            uv,
            instance: select(found, instance, u32::MAX.lift()),
            id,
            primitive: select(found, primitive, u32::MAX.lift()),
            found,
            is_box: has(Trace::BOX),
            front_face: has(Trace::FRONT_FACE),
        };
        Found { hit, is_opaque: has(Trace::OPAQUE), object_ray: RayExpr { origin, direction, ..ray } }
    }
}

impl Resource for Accel {
    const ROLE: Role = Role::Accel;

    fn kind() -> ParamKind {
        ParamKind::Buffer(accel::layout())
    }

    fn new(memory: Memory) -> Self {
        Self(memory)
    }
}
