//! What a kernel's author needs: `use umbel_lang::prelude::*`.

pub use glam::{
    BVec2, BVec3, BVec4, DMat2, DMat3, DMat4, DQuat, DVec2, DVec3, DVec4, IVec2, IVec3, IVec4, Mat2, Mat3, Mat4, Quat,
    UVec2, UVec3, UVec4, Vec2, Vec3, Vec4,
};
pub use half::f16;

pub use crate::{Aabb, AabbExpr, Accel, Hit, HitExpr, Instance, InstanceExpr, Ray, RayExpr, RayQuery};
pub use crate::{Address, Bindless, Bytes, Filter, Resources, Sampler, SamplerExpr, Soa};
pub use crate::{
    Array1, Array2, Array3, Array4, DeviceValue, Expr, Image2d, Image3d, Integer, Lift, Matrix2, Matrix3, Matrix4,
    Number, Primitive, Real, Scalar, Slice, Value, Vector2, Vector3, Vector4, callable, derivatives::*, kernel,
    kernel_fn, local, select, shared, table, threads::*, unroll, values::names::*,
};
pub use crate::{Mat, Matrix, Quaternion, Registry, values::packing::*};
