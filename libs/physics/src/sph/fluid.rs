//! A weakly compressible fluid (Monaghan, 1994): pressure follows from density by Tait's equation, and each step is
//! explicit.

use std::{
    fmt,
    sync::atomic::{AtomicBool, Ordering},
};

use umbel_algorithms::{HashGrid, Precision};
use umbel_lang::{prelude::*, signature::*};
use umbel_runtime::{Buffer, Device, Error, Result, Shader, Stream};

use super::{
    BLOCK,
    density::{BAD_MASS, BAD_POSITION, is_mass},
    spline::Spline,
    walls::Walls,
};
use crate::complaints::{Complaints, complain_unless, require};

/// The most steps in one call.
const MOST_STEPS: f64 = 1e7;

/// What a [`Fluid`] is, in any consistent units.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct FluidSettings {
    /// Particles act on each other up to twice this far.
    pub smoothing_length: f64,
    /// The density at which there is no pressure.
    pub rest_density: f64,
    /// Ten times the greatest speed of the flow keeps the density within about 1%. The time step falls as it rises.
    pub sound_speed: f64,
    /// The kinematic viscosity.
    pub viscosity: f64,
    /// Monaghan's α, which damps noise. It adds a viscosity of α times the smoothing length and the speed of sound,
    /// over 10.
    pub artificial_viscosity: f64,
    /// Damps sound, which would ring on as noise in the pressure, and hardly slows the flow. It is a bulk viscosity of
    /// this times the smoothing length and the speed of sound.
    pub sound_damping: f64,
    /// The acceleration of every particle.
    pub gravity: DVec3,
    /// The least and the greatest corner of the box that holds the fluid. An infinite coordinate leaves that side open.
    pub walls: [DVec3; 2],
}

impl FluidSettings {
    /// Water in SI units with y up and no walls, for particles that start `spacing` apart on a cubic lattice and move
    /// no faster than `top_speed`. Each such particle's mass is `1000 * spacing³`.
    pub fn water(spacing: f64, top_speed: f64) -> Self {
        Self {
            smoothing_length: 1.1 * spacing,
            rest_density: 1000.0,
            sound_speed: 10.0 * top_speed,
            viscosity: 1e-6,
            artificial_viscosity: 0.02,
            sound_damping: 1.0,
            gravity: DVec3::new(0.0, -9.81, 0.0),
            walls: [DVec3::NEG_INFINITY, DVec3::INFINITY],
        }
    }

    fn total_viscosity(&self) -> f64 {
        self.viscosity + self.artificial_viscosity * self.smoothing_length * self.sound_speed / 10.0
    }

    /// The longest step that is stable: in it neither sound, a fall nor diffusion crosses a smoothing length.
    pub fn time_step(&self) -> f64 {
        let h = self.smoothing_length;
        let sound = 0.4 * h / (self.sound_speed * self.sound_damping.max(1.0));
        let fall = 0.25 * (h / self.gravity.length()).sqrt();
        sound.min(fall).min(0.125 * h * h / self.total_viscosity())
    }

    fn constants<T: Precision>(&self) -> Result<Constants<T>> {
        let (spline, h, [low, high]) = (Spline::new(self.smoothing_length)?, self.smoothing_length, self.walls);
        let is_finite = |value: f64| T::from_f64(value).to_f64().is_finite();
        for (name, value) in [("rest density", self.rest_density), ("speed of sound", self.sound_speed)] {
            require(value > 0.0 && is_finite(value), || {
                format!("the {name} must be positive and finite, not {value}")
            })?;
        }
        for (name, value) in [
            ("viscosity", self.viscosity),
            ("artificial viscosity", self.artificial_viscosity),
            ("damping of sound", self.sound_damping),
        ] {
            require(value >= 0.0 && is_finite(value), || {
                format!("the {name} must be finite and 0 or more, not {value}")
            })?;
        }
        require(is_finite(self.gravity.length()), || format!("gravity must be finite, not {}", self.gravity))?;
        // A particle has one image on each axis, so it must not reach both walls.
        require((high - low).cmpge(DVec3::splat(4.0 * h)).all(), || {
            format!("the walls must be at least four smoothing lengths apart on each axis, not from {low} to {high}")
        })?;
        // A particle on a wall would coincide with its image, which then could not push it off.
        let walls = |inset: f64| Walls { low: T::from_dvec3(low + inset), high: T::from_dvec3(high - inset) };
        Ok(Constants {
            spline,
            walls: walls(0.0),
            room: walls(h / 8.0),
            gravity: T::from_dvec3(self.gravity),
            rest_density: T::from_f64(self.rest_density),
            stiffness: T::from_f64(self.rest_density * self.sound_speed.powi(2) / 7.0),
            damping: T::from_f64(self.sound_damping * h * self.sound_speed),
            shear: T::from_f64(4.0 * self.viscosity),
            drag: T::from_f64(2.0 * self.artificial_viscosity * h * self.sound_speed),
            softening: T::from_f64(0.01 * h * h),
        })
    }
}

#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Constants<T: Precision> {
    spline: Spline<T>,
    walls: Walls<T>,
    /// Where a particle may be.
    room: Walls<T>,
    gravity: T::Vec3,
    rest_density: T,
    stiffness: T,
    /// The pressure for each unit of the density's rate of rise.
    damping: T,
    /// The two viscosities, with the factors of their sums.
    shear: T,
    drag: T,
    softening: T,
}

/// What a particle's neighbours need of it to find their pressure.
#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Motion<T: Precision> {
    velocity: T::Vec3,
    mass: T,
}

/// What they need of it to move.
#[derive(Clone, Copy, Value)]
#[repr(C)]
struct State<T: Precision> {
    velocity: T::Vec3,
    mass: T,
    density: T,
    /// The pressure over the square of the density.
    push: T,
    per_density: T,
}

#[kernel(block_size = BLOCK)]
fn inspect_fluid<T: Precision>(positions: &[T::Vec3], velocities: &[T::Vec3], masses: &[T], first_bad: &mut [u32]) {
    let i = dispatch_id().x;
    let rules = [positions[i].is_finite().all(), velocities[i].is_finite().all(), is_mass::<T>(masses[i])];
    complain_unless(first_bad, i, rules);
}

#[kernel(block_size = BLOCK)]
fn confine<T: Precision>(room: Walls<T>, positions: &mut [T::Vec3]) {
    let i = dispatch_id().x;
    positions[i] = positions[i].clamp(room.low, room.high);
}

#[kernel(block_size = BLOCK)]
fn sort_motions<T: Precision>(order: &[u32], velocities: &[T::Vec3], masses: &[T], sorted: &mut [Motion<T>]) {
    let slot = dispatch_id().x;
    sorted[slot] = MotionExpr { velocity: velocities[order[slot]], mass: masses[order[slot]] };
}

#[callable]
fn density_and_pressure<T: Precision>(
    grid: &HashGrid<T>,
    motions: &[Motion<T>],
    constants: ConstantsExpr<T>,
    slot: UInt,
) -> (Scalar<T>, Scalar<T>) {
    let (position, velocity, spline) = (grid.positions()[slot], motions[slot].velocity, constants.spline);
    let (mut density, mut rise) = (Scalar::<T>::ZERO, Scalar::<T>::ZERO);
    for axes in 0..8u32 {
        let image = constants.walls.reflect(position, spline.reach, axes);
        if !image.matters {
            continue;
        }
        for other in grid.neighbours(image.position) {
            let motion = motions[other.slot];
            let closing = (velocity * image.signs - motion.velocity).dot(other.offset);
            density += motion.mass * spline.value(other.distance_squared);
            rise += motion.mass * spline.steepness(other.distance_squared) * closing;
        }
    }
    let squeeze = (density / constants.rest_density).powi(7) - Scalar::<T>::ONE;
    (density, (constants.stiffness * squeeze + constants.damping * rise).max(Scalar::<T>::ZERO))
}

#[callable]
fn acceleration<T: Precision>(
    grid: &HashGrid<T>,
    states: &[State<T>],
    constants: ConstantsExpr<T>,
    slot: UInt,
) -> Vector3<T> {
    let (position, own) = (grid.positions()[slot], states[slot]);
    let mut sum = constants.gravity;
    for axes in 0..8u32 {
        let image = constants.walls.reflect(position, constants.spline.reach, axes);
        if !image.matters {
            continue;
        }
        for other in grid.neighbours(image.position) {
            let (state, offset) = (states[other.slot], other.offset * image.signs);
            // An image below the floor bears the weight of the fluid between it and its original.
            let descent = constants.gravity.dot(position - image.position + offset - other.offset);
            let push = own.push + (state.push + descent * state.per_density).max(Scalar::<T>::ZERO);
            let relative = state.velocity * image.signs - own.velocity;
            let (spread, densities) = (other.distance_squared + constants.softening, own.density + state.density);
            // The true viscosity is in Morris's form (1997). Monaghan's is a fifth too weak on a cubic lattice.
            let friction = relative * (constants.shear * spread) + offset * (constants.drag * relative.dot(offset));
            let steepness = constants.spline.steepness(other.distance_squared);
            sum += (friction * (densities * spread).recip() - offset * push) * (state.mass * steepness);
        }
    }
    sum
}

type Vectors<T> = Slice<<T as Primitive>::Vec3>;
type Inspect<T> = (Read<Vectors<T>>, Read<Vectors<T>>, Read<Slice<T>>, Write<Slice<u32>>);
type Confine<T> = (Uniform<Walls<T>>, Write<Vectors<T>>);
type SortMotions<T> = (Read<Slice<u32>>, Read<Vectors<T>>, Read<Slice<T>>, Write<Slice<Motion<T>>>);
type Weigh<T> =
    (Uniform<Constants<T>>, Read<Slice<Motion<T>>>, Write<Slice<State<T>>>, Write<Slice<T>>, Write<Slice<T>>);
type Move<T> = (Uniform<Constants<T>>, Uniform<T>, Read<Slice<State<T>>>, Write<Vectors<T>>, Write<Vectors<T>>);

/// Moves particles as a fluid with pressure, viscosity, gravity and walls. It does not pull them together.
pub struct Fluid<T: Precision> {
    stream: Stream,
    constants: Constants<T>,
    time_step: f64,
    grid: HashGrid<T>,
    inspect: Shader<Inspect<T>>,
    confine: Shader<Confine<T>>,
    sort_motions: Shader<SortMotions<T>>,
    weigh: Shader<Weigh<T>>,
    move_on: Shader<Move<T>>,
    /// These two are in the grid's order.
    motions: Buffer<Motion<T>>,
    states: Buffer<State<T>>,
    densities: Buffer<T>,
    pressures: Buffer<T>,
    complaints: Complaints,
}

impl<T: Precision> fmt::Debug for Fluid<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fluid").finish_non_exhaustive()
    }
}

impl<T: Precision> Fluid<T> {
    /// Compiles it, for up to `capacity` particles.
    pub fn new(device: &Device, capacity: usize, settings: &FluidSettings) -> Result<Self> {
        let constants = settings.constants::<T>()?;
        let grid = HashGrid::new(device, capacity, constants.spline.reach)?;
        let weigh = kernel_fn!(
            block_size = BLOCK,
            fast_math,
            |constants: Constants<T>,
             motions: &[Motion<T>],
             states: &mut [State<T>],
             densities: &mut [T],
             pressures: &mut [T]| {
                let slot = dispatch_id().x;
                let (index, MotionExpr { velocity, mass }) = (grid.order()[slot], motions[slot]);
                let (density, pressure) = density_and_pressure(&grid, motions, constants, slot);
                let per_density = density.recip();
                let push = pressure * per_density * per_density;
                states[slot] = StateExpr { velocity, mass, density, push, per_density };
                densities[index] = density;
                pressures[index] = pressure;
            }
        );
        let move_on = kernel_fn!(
            block_size = BLOCK,
            fast_math,
            |constants: Constants<T>,
             dt: Scalar<T>,
             states: &[State<T>],
             positions: &mut [T::Vec3],
             velocities: &mut [T::Vec3]| {
                let slot = dispatch_id().x;
                let velocity = states[slot].velocity + acceleration(&grid, states, constants, slot) * dt;
                let (free, room) = (grid.positions()[slot] + velocity * dt, constants.room);
                let index = grid.order()[slot];
                positions[index] = free.clamp(room.low, room.high);
                velocities[index] = select(free.cmplt(room.low) | free.cmpgt(room.high), Vector3::<T>::ZERO, velocity);
            }
        );
        let (move_on, weigh, inspect, confine, sort_motions) =
            device.compile_all((move_on, weigh, inspect_fluid::<T>, confine::<T>, sort_motions::<T>))?;
        Ok(Self {
            stream: device.default_stream().clone(),
            constants,
            time_step: settings.time_step(),
            inspect,
            confine,
            sort_motions,
            weigh,
            move_on,
            motions: device.buffer(capacity)?,
            states: device.buffer(capacity)?,
            densities: device.buffer(capacity)?,
            pressures: device.buffer(capacity)?,
            complaints: Complaints::new(
                device,
                &[BAD_POSITION, "the velocity of particle {} is not finite", BAD_MASS],
            )?,
            grid,
        })
    }

    /// Makes it use this stream in place of the default one.
    #[must_use]
    pub fn on(self, stream: &Stream) -> Self {
        Self { stream: stream.clone(), grid: self.grid.on(stream), ..self }
    }

    /// Moves the particles on by `duration`, in equal steps of at most [`FluidSettings::time_step`], and waits. The
    /// three buffers have one length and keep their order. A particle outside the walls is first put just inside them.
    ///
    /// Bad input is refused before anything changes. It is also an error if the steps make a particle not finite.
    pub fn advance(
        &mut self,
        positions: &Buffer<T::Vec3>,
        velocities: &Buffer<T::Vec3>,
        masses: &Buffer<T>,
        duration: f64,
    ) -> Result<()> {
        self.advance_until(positions, velocities, masses, duration, &AtomicBool::new(false))
    }

    /// As [`advance`](Self::advance), but it starts no step once `stop` is set. Cancelling its stream does not end it.
    #[doc(hidden)]
    pub fn advance_until(
        &mut self,
        positions: &Buffer<T::Vec3>,
        velocities: &Buffer<T::Vec3>,
        masses: &Buffer<T>,
        duration: f64,
        stop: &AtomicBool,
    ) -> Result<()> {
        let (stream, len, capacity) = (&self.stream, positions.len(), self.motions.len());
        require(velocities.len() == len && masses.len() == len, || {
            format!("there are {len} positions, but {} velocities and {} masses", velocities.len(), masses.len())
        })?;
        require(len <= capacity, || format!("there are {len} particles, but the fluid has room for {capacity}"))?;
        let steps = (duration / self.time_step).ceil();
        require(duration >= 0.0 && steps <= MOST_STEPS, || {
            format!("the duration must be from 0 to {MOST_STEPS} steps of {}, not {duration}", self.time_step)
        })?;
        let inspect = || {
            self.inspect.dispatch_on(stream, len, positions, velocities, masses, &self.complaints.first_bad)?;
            self.complaints.report(stream)
        };
        inspect()?;
        self.confine.dispatch_on(stream, len, self.constants.room, positions)?;
        let (constants, states, dt) = (self.constants, &self.states, T::from_f64(duration / steps));
        for _ in 0..steps as u32 {
            if stop.load(Ordering::Relaxed) {
                return Err(Error::Cancelled);
            }
            self.grid.queue(positions)?;
            self.sort_motions.dispatch_on(stream, len, self.grid.order(), velocities, masses, &self.motions)?;
            let (densities, pressures) = (&self.densities, &self.pressures);
            self.weigh.dispatch_on(stream, len, constants, &self.motions, states, densities, pressures)?;
            self.move_on.dispatch_on(stream, len, constants, dt, states, positions, velocities)?;
        }
        inspect().map_err(|error| match error {
            Error::Invalid(what) => Error::Invalid(format!(
                "the fluid became unstable: {what}; check that the masses suit the spacing and the rest density"
            )),
            other => other,
        })
    }

    /// Each particle's density at the start of the last step. The buffer is as long as the capacity.
    pub fn densities(&self) -> &Buffer<T> {
        &self.densities
    }

    /// Each particle's pressure at the start of the last step. The buffer is as long as the capacity.
    pub fn pressures(&self) -> &Buffer<T> {
        &self.pressures
    }
}
