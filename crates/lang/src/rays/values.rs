//! Rays, hits, instances and boxes. They are plain values, so buffers can hold them and kernels can write them.

use glam::{Mat4, Vec2, Vec3};

use crate::{Float, Float2, Float3, IntoDevice, Lift, Value, float2, tracer::at_caller};

/// The points `origin + t * direction` for `t` from `t_min` to `t_max`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(C)]
pub struct Ray {
    /// Where it is at a `t` of 0.
    pub origin: Vec3,
    /// The least `t` of a hit.
    pub t_min: f32,
    /// Of any length, which is then the unit of `t`.
    pub direction: Vec3,
    /// The greatest `t` of a hit.
    pub t_max: f32,
}

impl Ray {
    /// With `t` from 0 on.
    pub const fn new(origin: Vec3, direction: Vec3) -> Self {
        Self { origin, t_min: 0.0, direction, t_max: f32::INFINITY }
    }
}

impl RayExpr {
    /// With `t` from 0 on.
    pub fn new(origin: impl IntoDevice<Float3>, direction: impl IntoDevice<Float3>) -> Self {
        Self {
            origin: origin.into_device(),
            direction: direction.into_device(),
            ..Ray::new(Vec3::ZERO, Vec3::ZERO).lift()
        }
    }

    /// The `t` and `uv` that a [`Hit`] would have, where the ray's line meets the plane of a triangle. Unlike a hit's,
    /// they have derivatives by the ray and the corners.
    #[track_caller]
    pub fn meet_plane(
        self,
        a: impl IntoDevice<Float3>,
        b: impl IntoDevice<Float3>,
        c: impl IntoDevice<Float3>,
    ) -> (Float, Float2) {
        at_caller(|| {
            let a = a.into_device();
            let (along_u, along_v, offset) = (b.into_device() - a, c.into_device() - a, self.origin - a);
            let (normal, turned) = (along_u.cross(along_v), self.direction.cross(offset));
            let scale = self.direction.dot(normal).recip();
            (-offset.dot(normal) * scale, float2(along_v.dot(turned), -along_u.dot(turned)) * scale)
        })
    }
}

/// Where a ray meets a triangle or a box, or that it meets none.
#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(C)]
pub struct Hit {
    /// How far along the ray it is. For a miss, the ray's `t_max`.
    pub t: f32,
    /// On a triangle with the corners `a`, `b` and `c`, the point is `a + uv.x * (b - a) + uv.y * (c - a)`. Otherwise 0.
    pub uv: Vec2,
    /// The instance's index among those that the structure was built from. For a miss, `u32::MAX`.
    pub instance: u32,
    /// The instance's [`id`](Instance::id). For a miss, 0.
    pub id: u32,
    /// The index of the triangle or the box in its geometry. For a miss, `u32::MAX`.
    pub primitive: u32,
    /// Whether it is a hit.
    pub found: bool,
    /// Whether the primitive is a box.
    pub is_box: bool,
    /// Whether it is a triangle whose corners go anticlockwise as the ray sees them, in the mesh's own space.
    pub front_face: bool,
}

/// A geometry's place in an acceleration structure.
#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(C)]
pub struct Instance {
    /// From the geometry's space to the world's. It is affine. If it has no inverse, no ray hits the instance.
    pub transform: Mat4,
    /// The number that the structure gave the geometry.
    pub geometry: u32,
    /// Any number, which comes back with each hit.
    pub id: u32,
    /// Only a ray whose mask has one of these bits sees it.
    pub mask: u8,
    /// Whether a query takes its triangles as hits, without offering them as candidates.
    pub opaque: bool,
}

impl Instance {
    /// Where the geometry lies, with the id 0, seen by every mask, and not opaque.
    pub const fn new(geometry: u32) -> Self {
        Self { transform: Mat4::IDENTITY, geometry, id: 0, mask: 0xff, opaque: false }
    }
}

/// A box along the axes, around a shape that a kernel intersects by itself. With `min` past `max` it is empty.
#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(C)]
pub struct Aabb {
    /// The least corner.
    pub min: Vec3,
    /// The greatest corner.
    pub max: Vec3,
}
