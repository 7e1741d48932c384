//! One constraint as a complementarity problem of three rows.

use umbel_algorithms::Precision;
use umbel_lang::prelude::*;

use super::{Body, BodyExpr, ConstraintExpr, Kind, WORLD};

/// How one body takes part in a block.
#[derive(Clone, Copy, Value)]
#[repr(C)]
pub(super) struct End<T: Precision> {
    /// [`WORLD`] for any body that impulses do not move. The block's target allows for its velocity.
    body: u32,
    /// Negative for the first body, which is pushed the other way.
    inverse_mass: T,
    /// The angular impulse of each row, and the angular velocity that this gives.
    levers: T::Mat3,
    turns: T::Mat3,
}

/// All that does not change from sweep to sweep.
#[derive(Clone, Copy, Value)]
#[repr(C)]
pub(super) struct Block<T: Precision> {
    ends: [End<T>; 2],
    directions: T::Mat3,
    /// How the rows' velocities change with their impulses.
    response: T::Mat3,
    /// Its inverse over the rows whose impulse is not fixed, or NaN if there is none.
    inverse: T::Mat3,
    /// The change of impulse for each row's error, where rows are solved one at a time.
    steps: T::Vec3,
    target: T::Vec3,
    lower: T::Vec3,
    upper: T::Vec3,
    compliance: T,
    /// Negative if there is no cone.
    friction: T,
}

#[callable]
pub(super) fn body_or_world<T: Precision>(bodies: &[Body<T>], index: UInt) -> BodyExpr<T> {
    let (still, mass) = (Vector3::<T>::ZERO, Scalar::<T>::constant(f64::INFINITY));
    let mut body = BodyExpr { velocity: still, angular_velocity: still, mass, inverse_inertia: Matrix3::<T>::ZERO };
    if index < bodies.len() {
        body = bodies[index];
    }
    body
}

/// The inverse of the rows and columns that `live` has 1 for, with zeros elsewhere.
fn partial_inverse<T: Precision>(matrix: Matrix3<T>, live: Vector3<T>) -> Matrix3<T> {
    let number = Scalar::<T>::constant;
    // With ones on the diagonal nothing overflows, and the determinant says how near it is to singular.
    let diagonal = Vector3::new(matrix.x_axis.x, matrix.y_axis.y, matrix.z_axis.z);
    let scale = Matrix3::from_diagonal(select(live.cmpgt(number(0.0)), diagonal.sqrt().recip(), Vector3::<T>::ZERO));
    let scaled = scale * matrix * scale + Matrix3::from_diagonal(Vector3::<T>::ONE - live);
    scale * scaled.inverse() * scale * select(scaled.determinant().cmpgt(number(1e-5)), number(1.0), number(f64::NAN))
}

#[callable]
impl<T: Precision> BlockExpr<T> {
    pub fn new(constraint: ConstraintExpr<T>, bodies: &[Body<T>]) -> Self {
        let (zero, axes) = (Scalar::<T>::ZERO, constraint.axes);
        let is_angular = constraint.kind == Kind::Angular;
        let directions = select(is_angular, Matrix3::<T>::ZERO, axes);
        let mut response = Matrix3::<T>::IDENTITY * constraint.compliance;
        let mut target = constraint.target;
        let ends = [(0usize, -Scalar::<T>::ONE), (1, Scalar::<T>::ONE)].map(|(side, sign): (usize, Scalar<T>)| {
            let (body, arm) = (body_or_world(bodies, constraint.bodies[side]), constraint.arms[side]);
            let crossed = Matrix3::from_cols(arm.cross(axes.x_axis), arm.cross(axes.y_axis), arm.cross(axes.z_axis));
            let levers = select(is_angular, axes, crossed) * sign;
            let turns = body.inverse_inertia * levers;
            let moves = body.mass.is_finite();
            if moves {
                response += directions.transpose() * directions / body.mass + levers.transpose() * turns;
            } else {
                target -= directions.transpose() * body.velocity * sign + levers.transpose() * body.angular_velocity;
            }
            EndExpr {
                body: select(moves, constraint.bodies[side], WORLD),
                inverse_mass: sign / body.mass,
                levers,
                turns,
            }
        });

        let (mut lower, mut upper, mut friction) = (constraint.lower, constraint.upper, -Scalar::<T>::ONE);
        let mut diagonal = Vector3::<T>::new(response.x_axis.x, response.y_axis.y, response.z_axis.z);
        if constraint.kind == Kind::Contact {
            friction = constraint.friction;
            let bound = select(friction > zero, Scalar::<T>::constant(f64::INFINITY), zero);
            lower = Vector3::new(lower.x, -bound, -bound);
            upper = Vector3::new(upper.x, bound, bound);
            // With one step for both tangents, sliding friction ends up opposite to the velocity.
            let greatest = diagonal.y.max(diagonal.z) + response.y_axis.z.abs();
            diagonal = Vector3::new(diagonal.x, greatest, greatest);
        }
        let steps = select(diagonal.cmpgt(zero), diagonal.recip(), Vector3::<T>::ZERO);
        let inverse = partial_inverse::<T>(response, lower.cmplt(upper).cast());
        let compliance = constraint.compliance;
        Self { ends, directions, response, inverse, steps, target, lower, upper, compliance, friction }
    }

    /// The nearest impulse within the bounds, and then within the cone of its own normal part.
    pub fn project(self, impulse: Vector3<T>) -> Vector3<T> {
        let bounded = impulse.clamp(self.lower, self.upper);
        let (radius, sideways) = (self.friction * bounded.x, bounded.yz().length());
        let slides = self.friction >= Scalar::<T>::ZERO && sideways > radius;
        let shrink = select(slides, radius / sideways, Scalar::<T>::ONE);
        Vector3::new(bounded.x, bounded.y * shrink, bounded.z * shrink)
    }

    /// How far each row's velocity is above what it should be.
    pub fn error(self, bodies: &[Body<T>], impulse: Vector3<T>) -> Vector3<T> {
        let (mut relative, mut error) = (Vector3::<T>::ZERO, impulse * self.compliance - self.target);
        for (end, sign) in self.ends.into_iter().zip([-Scalar::<T>::ONE, Scalar::<T>::ONE]) {
            if end.body != WORLD {
                relative += bodies[end.body].velocity * sign;
                error += end.levers.transpose() * bodies[end.body].angular_velocity;
            }
        }
        error + self.directions.transpose() * relative
    }

    /// Solves the three rows at once. If that breaks a bound, it takes one projected step on each row in turn.
    pub fn improve(self, impulse: Vector3<T>, error: Vector3<T>) -> Vector3<T> {
        let mut next = impulse - self.inverse * error;
        if self.project(next) != next {
            let first = (impulse.x - self.steps.x * error.x).clamp(self.lower.x, self.upper.x);
            let error = error + self.response.x_axis * (first - impulse.x);
            let second = (impulse.y - self.steps.y * error.y).clamp(self.lower.y, self.upper.y);
            let coupling = select(self.friction < Scalar::<T>::ZERO, self.response.y_axis.z, Scalar::<T>::ZERO);
            let third = impulse.z - self.steps.z * (error.z + coupling * (second - impulse.y));
            next = self.project(Vector3::new(first, second, third));
        }
        next
    }

    /// The greatest error of a row, less any part that a bound excuses.
    pub fn residual(self, impulse: Vector3<T>, error: Vector3<T>) -> Scalar<T> {
        let stepped = impulse - self.steps * error;
        let projected = self.project(stepped);
        // A row that nothing can move has no step. Where no bound acts, the error itself is more exact.
        let untouched = projected.cmpeq(stepped) & self.lower.cmplt(self.upper);
        let excused =
            (projected - impulse) / select(self.steps.cmpgt(Scalar::<T>::ZERO), self.steps, Vector3::<T>::ONE);
        let left = select(untouched, error, excused).abs();
        select(left.is_nan().any(), Scalar::<T>::constant(f64::INFINITY), left.max_element())
    }

    pub fn apply(self, bodies: &mut [Body<T>], impulse: Vector3<T>) {
        let push = self.directions * impulse;
        for end in self.ends {
            if end.body != WORLD {
                bodies[end.body].velocity += push * end.inverse_mass;
                bodies[end.body].angular_velocity += end.turns * impulse;
            }
        }
    }
}
