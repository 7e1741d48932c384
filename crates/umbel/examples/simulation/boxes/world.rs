//! Boxes on the ground. Kernels find the contacts, the library's solver finds their impulses, and a kernel moves the boxes.

use umbel::{
    lang::signature::*,
    physics::{Body, Constraint, ConstraintExpr, Kind, Solver},
    prelude::*,
};

/// A tall stack sways less with a shorter step.
const DT: f32 = 1.0 / 480.0;
const GRAVITY: Vec3 = Vec3::new(0.0, -9.81, 0.0);
const FRICTION: f32 = 0.6;
/// A contact that bears a load may have a gap or an overlap this small. Correcting it would make a tall stack sway.
const SLOP: f32 = 0.001;
/// Each box has room for this many neighbours of a lower index, and each such pair for this many contacts.
const PAIRS: u32 = 16;
const POINTS: u32 = 4;

#[derive(Clone, Copy, Value)]
#[repr(C)]
pub struct Crate {
    pub rotation: Quat,
    pub centre: Vec3,
    /// Half of each side.
    pub half: Vec3,
    pub density: f32,
}

impl Crate {
    pub fn new(centre: Vec3, half: Vec3, heading: f32) -> Self {
        Self { rotation: Quat::from_rotation_y(heading), centre, half, density: 500.0 }
    }
}

/// A pair keeps its place while the boxes stay near, so its impulses carry over from step to step.
#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Pair {
    /// The other box's index plus one, or 0.
    other: u32,
    /// Which of the fifteen axes separated them best.
    axis: u32,
}

/// A box with its axes as columns.
#[derive(Clone, Copy, DeviceValue)]
struct Frame {
    centre: Float3,
    axes: Float3x3,
    half: Float3,
}

#[callable]
impl Frame {
    fn of(shape: CrateExpr) -> Self {
        Self { centre: shape.centre, axes: Float3x3::from_quat(shape.rotation), half: shape.half }
    }

    fn reach(self, direction: Float3) -> Float {
        (self.axes.transpose() * direction).abs().dot(self.half)
    }

    /// The same box with its axes rolled so that `axis` is the last.
    fn with_last(self, axis: UInt) -> Self {
        let [x, y] = [(axis + 1) % 3, (axis + 2) % 3];
        let axes = Float3x3::from_cols(self.axes[x], self.axes[y], self.axes[axis]);
        Self { centre: self.centre, axes, half: float3(self.half[x], self.half[y], self.half[axis]) }
    }

    /// The middle of the edge along the last axis that lies furthest in `direction`.
    fn edge(self, direction: Float3) -> Float3 {
        self.centre + self.axes * ((self.axes.transpose() * direction).signum() * self.half).xy().extend(0.0)
    }
}

/// The gap that may close in one step.
fn margin(bodies: &Slice<Body<f32>>, i: UInt, j: UInt) -> Float {
    0.02 + (bodies[i].velocity - bodies[j].velocity).length() * DT
}

#[callable]
fn is_near(crates: &[Crate], bodies: &[Body<f32>], i: UInt, j: UInt) -> Bool {
    let (a, b) = (Frame::of(crates[i]), Frame::of(crates[j]));
    let reach = Float3::from([Vec3::X, Vec3::Y, Vec3::Z].map(|axis| a.reach(axis) + b.reach(axis)));
    (a.centre - b.centre).abs().cmplt(reach + margin(bodies, i, j)).all()
}

/// Tries all pairs, which suits up to a few thousand boxes.
#[kernel]
fn find_pairs(crates: &[Crate], bodies: &[Body<f32>], pairs: &mut [Pair]) {
    let i = dispatch_id().x;
    let (first, end) = (i * PAIRS, (i + 1) * PAIRS);
    for slot in first..end {
        if pairs[slot].other != 0 && !is_near(crates, bodies, i, pairs[slot].other - 1) {
            pairs[slot].other = 0;
        }
    }
    'others: for j in 0..i {
        if is_near(crates, bodies, i, j) {
            let mut free = end;
            for slot in first..end {
                if pairs[slot].other == j + 1 {
                    continue 'others;
                } else if pairs[slot].other == 0 {
                    free = free.min(slot);
                }
            }
            if free < end {
                pairs[free] = PairExpr { other: j + 1, axis: u32::MAX };
            }
        }
    }
}

/// The greatest gap along a face's normal or across two edges, with the axis's number and its direction from `a` to `b`.
#[callable]
fn separate(a: Frame, b: Frame) -> (Float, UInt, Float3) {
    let mut best = (f32::MIN, 0u32, Vec3::Y);
    for axis in 0..15u32 {
        let across = a.axes[(axis / 3 + 1) % 3].cross(b.axes[axis % 3]);
        let direction = select(axis < 3, a.axes[axis % 3], select(axis < 6, b.axes[axis % 3], across));
        let normal = direction.normalize() * direction.dot(b.centre - a.centre).signum();
        let gap = normal.dot(b.centre - a.centre) - a.reach(normal) - b.reach(normal);
        // Near ties go to the earlier axis, so that the choice does not flicker.
        if direction.length() > 0.01 && gap > best.0 + SLOP {
            best = (gap, axis, normal);
        }
    }
    best
}

/// Up to four corners of where a face of `other` lies over the last face of `base`, in `base`'s axes from the middle of
/// that face. So z is the gap, and it is infinite for a corner that there is not.
#[callable]
fn overlap_corners(base: Frame, other: Frame, margin: Float) -> [Float3; 4] {
    let into_base = base.axes.transpose();
    let facing = (other.axes.transpose() * base.axes.z_axis).abs();
    let other = other.with_last(select(facing.z == facing.max_element(), 2u32, (facing.y > facing.x) as u32));
    let Float3x3 { x_axis: u, y_axis: v, z_axis: w } = into_base * other.axes * Float3x3::from_diagonal(other.half);
    let middle = into_base * (other.centre - base.centre) - w * w.z.signum() - float3(0.0, 0.0, base.half.z);
    let half = base.half.xy() + 0.1 * SLOP;

    let mut candidates: Vec<(Bool, Float3)> = Vec::new();
    for (s, t) in [(1.0f32, 1.0f32), (-1.0, 1.0), (-1.0, -1.0), (1.0, -1.0)] {
        // The ends of one of the other face's edges, cut off at the base's outline.
        let (start, along) = (middle + u * s + v * t, u * (-t - s) + v * (s - t));
        let (near, far) = ((-half - start.xy()) / along.xy(), (half - start.xy()) / along.xy());
        let (enter, leave) = (near.min(far).max_element().max(0.0), near.max(far).min_element().min(1.0));
        candidates.push((enter <= leave, start + along * enter));
        candidates.push((enter <= leave, start + along * leave));
        // One of the base's corners, if the other face covers it.
        let at = Float2x2::from_cols(u.xy(), v.xy()).inverse() * (half * Vec2::new(s, t) - middle.xy());
        candidates.push((at.abs().cmple(1.0).all(), middle + u * at.x + v * at.y));
    }

    let mut corners = [Vec3::INFINITY; 4];
    // The directions are off the diagonals, so that no usual pose gives a tie.
    for (k, direction) in (0..4usize).map(|k| (k, Vec2::from_angle(0.9 + k as f32 * std::f32::consts::FRAC_PI_2))) {
        let mut best = (f32::MIN, Vec3::INFINITY);
        for &(exists, point) in &candidates {
            best = select(
                exists & (point.z < margin) & (point.xy().dot(direction) > best.0),
                (point.xy().dot(direction), point),
                best,
            );
        }
        let mut is_new = true;
        for earlier in 0..k {
            is_new &= corners[earlier].distance(best.1) > 5.0 * SLOP;
        }
        corners[k] = select(is_new, best.1, Vec3::INFINITY);
    }
    corners
}

#[kernel]
fn find_contacts(
    crates: &[Crate],
    bodies: &[Body<f32>],
    pairs: &mut [Pair],
    contacts: &mut [Constraint<f32>],
    impulses: &mut [Vec3],
) {
    let slot = dispatch_id().x;
    for k in 0..POINTS {
        contacts[slot * POINTS + k].kind = Kind::Off;
    }
    if pairs[slot].other == 0 {
        return;
    }
    let (i, j) = (pairs[slot].other - 1, slot / PAIRS);
    let (a, b, margin) = (Frame::of(crates[i]), Frame::of(crates[j]), margin(bodies, i, j));
    let (gap, axis, normal) = separate(a, b);

    // Each point's position, and its gap.
    let mut points = [Vec4::INFINITY; 4];
    let mut tangent = Float3::ZERO;
    if axis < 6 {
        let (mut base, other) = (select(axis < 3, a, b).with_last(axis % 3), select(axis < 3, b, a));
        base.axes.z_axis = select(axis < 3, normal, -normal);
        tangent = base.axes.x_axis;
        points = overlap_corners(base, other, margin).map(|corner: Float3| {
            (base.centre + base.axes * (corner + float3(0.0, 0.0, base.half.z))).extend(corner.z)
        });
    } else {
        let (a, b) = (a.with_last((axis / 3 + 1) % 3), b.with_last(axis % 3));
        let (start, sideways) = (a.edge(normal), b.axes.z_axis.cross(normal));
        tangent = a.axes.z_axis;
        let along = (b.edge(-normal) - start).dot(sideways) / tangent.dot(sideways);
        points[0] = (start + tangent * along.clamp(-a.half.z, a.half.z)).extend(gap);
    }

    for k in 0..POINTS {
        let (point, gap) = (points[k].xyz(), points[k].w);
        if pairs[slot].axis != axis {
            impulses[slot * POINTS + k] = Vec3::ZERO;
        }
        if gap < margin {
            // A gap may close within the step. An overlap is undone gently.
            let slack = select(impulses[slot * POINTS + k].x > 0.0, SLOP, 0.0);
            let speed = (0.2 * (-gap - SLOP).max(0.0) / DT).min(1.0) - (gap - slack).max(0.0) / DT;
            contacts[slot * POINTS + k] = ConstraintExpr {
                kind: Kind::Contact.lift(),
                bodies: [i, j],
                arms: [point - a.centre, point - b.centre],
                axes: Float3x3::from_cols(normal, tangent, normal.cross(tangent)),
                target: float3(speed, 0.0, 0.0),
                lower: Float3::ZERO,
                upper: Float3::splat(f32::INFINITY),
                friction: FRICTION.lift(),
                compliance: Float::ZERO,
            };
        }
    }
    pairs[slot].axis = axis;
}

/// Adds gravity, and brings each body's mass and inertia up to date.
#[kernel]
fn weigh(crates: &[Crate], bodies: &mut [Body<f32>]) {
    let i = dispatch_id().x;
    let Frame { axes, half, .. } = Frame::of(crates[i]);
    let (mass, squares) = (8.0 * half.element_product() * crates[i].density, half * half);
    bodies[i].mass = mass;
    bodies[i].inverse_inertia =
        axes * Float3x3::from_diagonal(3.0 / mass / (squares.yzx() + squares.zxy())) * axes.transpose();
    if mass.is_finite() {
        bodies[i].velocity += GRAVITY * DT;
    }
}

#[kernel]
fn move_on(bodies: &[Body<f32>], crates: &mut [Crate]) {
    let i = dispatch_id().x;
    crates[i].centre += bodies[i].velocity * DT;
    let turn = Quaternion::<f32>::from_scaled_axis(bodies[i].angular_velocity * DT);
    crates[i].rotation = (turn * crates[i].rotation).normalize();
}

type In<T> = Read<Slice<T>>;
type Out<T> = Write<Slice<T>>;
type FindPairs = (In<Crate>, In<Body<f32>>, Out<Pair>);
type FindContacts = (In<Crate>, In<Body<f32>>, Out<Pair>, Out<Constraint<f32>>, Out<Vec3>);

pub struct World {
    /// The first of each is the ground.
    pub crates: Buffer<Crate>,
    pub bodies: Buffer<Body<f32>>,
    pairs: Buffer<Pair>,
    contacts: Buffer<Constraint<f32>>,
    impulses: Buffer<Vec3>,
    solver: Solver<f32>,
    weigh: Shader<(In<Crate>, Out<Body<f32>>)>,
    find_pairs: Shader<FindPairs>,
    find_contacts: Shader<FindContacts>,
    move_on: Shader<(In<Body<f32>>, Out<Crate>)>,
}

impl World {
    pub fn new(device: &Device, crates: &[Crate]) -> umbel::Result<Self> {
        let ground = Crate { density: f32::INFINITY, ..Crate::new(Vec3::NEG_Y, Vec3::new(100.0, 1.0, 100.0), 0.0) };
        let len = crates.len() + 1;
        Ok(Self {
            crates: device.buffer_from(&[&[ground], crates].concat())?,
            bodies: device.buffer(len)?,
            pairs: device.buffer(len * PAIRS as usize)?,
            contacts: device.buffer(len * (PAIRS * POINTS) as usize)?,
            impulses: device.buffer(len * (PAIRS * POINTS) as usize)?,
            solver: Solver::new(device)?,
            weigh: device.compile(weigh)?,
            find_pairs: device.compile(find_pairs)?,
            find_contacts: device.compile(find_contacts)?,
            move_on: device.compile(move_on)?,
        })
    }

    pub fn advance(&mut self, seconds: f32) -> umbel::Result<()> {
        let Self { crates, bodies, pairs, contacts, impulses, .. } = self;
        for _ in 0..(seconds / DT).round() as u32 {
            self.weigh.dispatch(crates.len(), crates, bodies)?;
            self.find_pairs.dispatch(crates.len(), crates, bodies, pairs)?;
            self.find_contacts.dispatch(pairs.len(), crates, bodies, pairs, contacts, impulses)?;
            self.solver.solve(bodies, contacts, impulses)?;
            self.move_on.dispatch(crates.len(), bodies, crates)?;
        }
        Ok(())
    }
}
