//! Bodies and constraints, as the host or a kernel describes them. Every vector and matrix is in the world's axes.

use umbel_algorithms::Precision;
use umbel_lang::{bytes, prelude::*};

/// In place of a body's index: something that never moves.
pub const WORLD: u32 = u32::MAX;

/// What the solver needs of a rigid body. It changes only the two velocities.
#[derive(Clone, Copy, Debug, Value)]
#[repr(C)]
pub struct Body<T: Precision> {
    /// The velocity of its centre of mass.
    pub velocity: T::Vec3,
    /// Its angular velocity.
    pub angular_velocity: T::Vec3,
    /// Positive. With an infinite mass the body keeps both of its velocities.
    pub mass: T,
    /// The inverse of its inertia about its centre of mass. Zero stops it from being turned.
    pub inverse_inertia: T::Mat3,
}

/// What a [`Constraint`] acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Value)]
#[repr(u32)]
#[non_exhaustive]
pub enum Kind {
    /// Nothing: an unused place in a buffer. New memory holds this.
    Off,
    /// The relative velocity of a point, along each axis.
    Linear,
    /// The relative angular velocity, about each axis.
    Angular,
    /// As `Linear`, with the normal for its first axis. The impulse along the other two is bounded by Coulomb's cone.
    Contact,
}

/// Three rows that are solved together, one for each axis.
///
/// On each axis the solver finds an impulse from `lower` to `upper` that brings the relative velocity to
/// `target - compliance * impulse`, or as near as those bounds allow. That velocity is the second body's less the
/// first's, and a positive impulse raises it. Bounds of 0 and 0 leave an axis free.
#[derive(Clone, Copy, Debug, Value)]
#[repr(C)]
pub struct Constraint<T: Precision> {
    /// What it acts on.
    pub kind: Kind,
    /// Two different indices. Either may be [`WORLD`].
    pub bodies: [u32; 2],
    /// From each body's centre of mass to the point. An angular constraint has none.
    pub arms: [T::Vec3; 2],
    /// A unit vector in each column, at right angles to each other.
    pub axes: T::Mat3,
    /// The velocity to reach: a motor's, a bounce's, or one that corrects a position.
    pub target: T::Vec3,
    /// The least impulse. A contact uses only the first, which is 0 or more.
    pub lower: T::Vec3,
    /// The greatest impulse. A contact uses only the first.
    pub upper: T::Vec3,
    /// A contact's coefficient of friction.
    pub friction: T,
    /// The velocity that each unit of impulse gives up, which makes it soft. 0 is rigid.
    pub compliance: T,
}

impl<T: Precision> Constraint<T> {
    fn rigid(kind: Kind, bodies: [u32; 2], arms: [DVec3; 2], first_axis: DVec3) -> Self {
        let first = first_axis.normalize();
        // glam may assert that its argument has length 1. Axes that are not finite are refused by the solver.
        let (second, third) = if first.is_finite() { first.any_orthonormal_pair() } else { (first, first) };
        Self {
            kind,
            bodies,
            arms: arms.map(T::from_dvec3),
            axes: T::from_dmat3(DMat3::from_cols(first, second, third)),
            ..bytes::zeroed()
        }
        .with_bounds(DVec3::NEG_INFINITY, DVec3::INFINITY)
    }

    /// A contact whose normal points from the first body to the second.
    pub fn contact(bodies: [u32; 2], arms: [DVec3; 2], normal: DVec3, friction: f64) -> Self {
        let rigid = Self::rigid(Kind::Contact, bodies, arms, normal).with_bounds(DVec3::ZERO, DVec3::INFINITY);
        Self { friction: T::from_f64(friction), ..rigid }
    }

    /// Holds a point of each body together, with `axis` for its first axis. By itself it is a ball joint. With that
    /// axis free, and an [`angular`](Self::angular) one, it is a slider.
    pub fn linear(bodies: [u32; 2], arms: [DVec3; 2], axis: DVec3) -> Self {
        Self::rigid(Kind::Linear, bodies, arms, axis)
    }

    /// Stops the bodies from turning against each other, with `axis` for its first axis. With that axis free, and a
    /// [`linear`](Self::linear) one, it is a hinge.
    pub fn angular(bodies: [u32; 2], axis: DVec3) -> Self {
        Self::rigid(Kind::Angular, bodies, [DVec3::ZERO; 2], axis)
    }

    /// The same with these bounds on the impulse.
    #[must_use]
    pub fn with_bounds(self, lower: DVec3, upper: DVec3) -> Self {
        Self { lower: T::from_dvec3(lower), upper: T::from_dvec3(upper), ..self }
    }

    /// The same with this velocity to reach on each axis.
    #[must_use]
    pub fn with_target(self, target: DVec3) -> Self {
        Self { target: T::from_dvec3(target), ..self }
    }
}
