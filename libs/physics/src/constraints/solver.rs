//! The solver's kernels, and the host's part in a solve.

use std::fmt;

use umbel_algorithms::Precision;
use umbel_lang::{prelude::*, signature::*};
use umbel_runtime::{Buffer, Device, Result, SavedKernel, Shader, Stream};

use super::{
    Body, Constraint, Kind, WORLD,
    block::{Block, BlockExpr, body_or_world},
    colouring::Colouring,
};
use crate::complaints::{Complaints, complain_unless, require};

const BLOCK: u32 = 64;
/// One block solves a colour of up to this many constraints sooner than another dispatch would start.
const SMALL_COLOUR: u32 = 4 * BLOCK;
/// The sweeps from one look at the residual to the next.
const SWEEPS_PER_LOOK: u32 = 16;
/// The most sweeps in one dispatch, as a system resets a GPU whose dispatch runs for seconds.
const SWEEPS_PER_DISPATCH: u32 = 256;

const COMPLAINTS: &[&str] = &[
    "the mass of body {} is not positive",
    "a velocity or the inertia of body {} is not finite",
    "the inertia of body {} is negative",
    "constraint {} has no valid kind",
    "constraint {} is on a body that does not exist",
    "constraint {} joins a body to itself",
    "an arm, an axis or the target of constraint {} is not finite",
    "the bounds of constraint {} admit no impulse, or let a contact pull",
    "the friction or compliance of constraint {} is negative or not finite",
    "the first impulse of constraint {} is not finite",
];

fn all_finite<T: Precision>(vectors: [Vector3<T>; 3], matrix: Matrix3<T>) -> Bool {
    let all = vectors.into_iter().chain([matrix.x_axis, matrix.y_axis, matrix.z_axis]);
    all.fold(Bool::ONE, |finite, vector| finite & vector.is_finite().all())
}

/// Checks each body and each constraint, and writes the bodies that the constraint moves.
#[kernel(block_size = BLOCK)]
fn inspect_constraints<T: Precision>(
    bodies: &[Body<T>],
    constraints: &[Constraint<T>],
    impulses: &[T::Vec3],
    links: &mut [UVec2],
    first_bad: &mut [u32],
) {
    let (i, zero) = (dispatch_id().x, Scalar::<T>::ZERO);
    let mut rules = [Bool::ONE; COMPLAINTS.len()];
    let body = body_or_world(bodies, i);
    let inertia = body.inverse_inertia;
    rules[0usize] = body.mass > zero;
    rules[1usize] = all_finite::<T>([body.velocity, body.angular_velocity, Vector3::ZERO], inertia);
    rules[2usize] = inertia.x_axis.x.min(inertia.y_axis.y).min(inertia.z_axis.z) >= zero;
    if i < constraints.len() {
        let constraint = constraints[i];
        let (ends, kind) = (UInt2::from(constraint.bodies), constraint.kind);
        links[i] = UVec2::splat(WORLD);
        if kind != Kind::Off {
            let (lower, upper, is_contact) = (constraint.lower, constraint.upper, kind == Kind::Contact);
            let infinity = Scalar::<T>::constant(f64::INFINITY);
            let admits = lower.cmple(upper) & lower.cmplt(infinity) & upper.cmpgt(-infinity);
            let softness = Vector2::<T>::new(constraint.friction, constraint.compliance);
            rules[3usize] = is_contact | (kind == Kind::Linear) | (kind == Kind::Angular);
            rules[4usize] = (ends.cmplt(bodies.len()) | ends.cmpeq(WORLD)).all();
            rules[5usize] = (ends.x != ends.y) | (ends.x == WORLD);
            rules[6usize] =
                all_finite::<T>([constraint.arms[0], constraint.arms[1], constraint.target], constraint.axes);
            rules[7usize] = select(is_contact, admits.x & (lower.x >= zero), admits.all());
            rules[8usize] = (softness.cmpge(zero) & softness.is_finite()).all();
            rules[9usize] = impulses[i].is_finite().all();
            let masses = Vector2::<T>::new(body_or_world(bodies, ends.x).mass, body_or_world(bodies, ends.y).mass);
            links[i] = select(masses.is_finite(), ends, UVec2::splat(WORLD));
        }
    }
    complain_unless(first_bad, i, rules);
}

/// Puts the first `active` constraints of `order` and their impulses in that order.
#[kernel(block_size = BLOCK)]
fn prepare_blocks<T: Precision>(
    active: UInt,
    order: &[u32],
    bodies: &[Body<T>],
    constraints: &[Constraint<T>],
    impulses: &mut [T::Vec3],
    blocks: &mut [Block<T>],
    sorted_impulses: &mut [T::Vec3],
) {
    let slot = dispatch_id().x;
    let index = order[slot];
    if slot < active {
        let block = BlockExpr::new(constraints[index], bodies);
        blocks[slot] = block;
        sorted_impulses[slot] = block.project(impulses[index]);
    } else {
        impulses[index] = Vector3::<T>::ZERO;
    }
}

/// Runs some sweeps over some colours. Sweep 0 applies the impulses that the solve starts from. More than one colour
/// or sweep needs a dispatch of one block.
///
/// Even sweeps go backwards. If all went one way, the error that is left would turn as well as shrink, and warm starts
/// would make it grow from step to step until a tall stack shook.
#[kernel(block_size = BLOCK)]
fn sweep_colours<T: Precision>(
    sweeps: UInt2,
    colours: UInt2,
    starts: &[u32],
    blocks: &[Block<T>],
    impulses: &mut [T::Vec3],
    bodies: &mut [Body<T>],
) {
    for sweep in sweeps.x..sweeps.y {
        for turn in colours.x..colours.y {
            let colour = select(sweep % 2 == 1, turn, colours.x + colours.y - 1 - turn);
            for slot in (starts[colour] + dispatch_id().x..starts[colour + 1]).step_by(dispatch_size().x) {
                let (block, impulse) = (blocks[slot], impulses[slot]);
                let mut change = impulse;
                if sweep != 0 {
                    let next = block.improve(impulse, block.error(bodies, impulse));
                    impulses[slot] = next;
                    change = next - impulse;
                }
                block.apply(bodies, change);
            }
            barrier();
        }
    }
}

/// Hands the impulses back, and raises `worst` to the bits of each residual as an `f32`, which rise with it.
#[kernel(block_size = BLOCK)]
fn measure_residual<T: Precision>(
    order: &[u32],
    blocks: &[Block<T>],
    sorted_impulses: &[T::Vec3],
    bodies: &[Body<T>],
    impulses: &mut [T::Vec3],
    worst: &mut [u32],
) {
    let slot = dispatch_id().x;
    let (block, impulse) = (blocks[slot], sorted_impulses[slot]);
    impulses[order[slot]] = impulse;
    worst[0].fetch_max(block.residual(impulse, block.error(bodies, impulse)).cast::<f32>().to_bits());
}

/// How a solve ended.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The sweeps that it made over all the constraints.
    pub iterations: u32,
    /// The greatest error that is left in any row's velocity, where no bound excuses it.
    pub residual: f64,
    /// The colours that the constraints needed. Each is one parallel step of a sweep.
    pub colours: u32,
}

type In<T> = Read<Slice<T>>;
type Out<T> = Write<Slice<T>>;
type Triple<T> = <T as Primitive>::Vec3;
type Inspect<T> = (In<Body<T>>, In<Constraint<T>>, In<Triple<T>>, Out<UVec2>, Out<u32>);
type Prepare<T> =
    (Uniform<u32>, In<u32>, In<Body<T>>, In<Constraint<T>>, Out<Triple<T>>, Out<Block<T>>, Out<Triple<T>>);
type Sweep<T> = (Uniform<UVec2>, Uniform<UVec2>, In<u32>, In<Block<T>>, Out<Triple<T>>, Out<Body<T>>);
type Measure<T> = (In<u32>, In<Block<T>>, In<Triple<T>>, In<Body<T>>, Out<Triple<T>>, Out<u32>);

/// Finds the impulses of contacts and joints by block projected Gauss-Seidel. On one device, the same input always gives
/// the same bits.
pub struct Solver<T: Precision> {
    /// The most sweeps in a solve. It starts at 50.
    pub max_iterations: u32,
    /// A solve ends early once it sees a residual no greater than this. It looks every 16 sweeps, or with 0, which is the
    /// default, only at the end.
    pub tolerance: f64,
    stream: Stream,
    inspect: Shader<Inspect<T>>,
    prepare: Shader<Prepare<T>>,
    sweep: Shader<Sweep<T>>,
    measure: Shader<Measure<T>>,
    complaints: Complaints,
    links: Buffer<UVec2>,
    /// What the colouring is of. It is kept while they stay the same.
    coloured_links: Vec<UVec2>,
    colouring: Colouring,
    order: Buffer<u32>,
    starts: Buffer<u32>,
    blocks: Buffer<Block<T>>,
    impulses: Buffer<T::Vec3>,
    worst: Buffer<u32>,
}

impl<T: Precision> fmt::Debug for Solver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Solver")
            .field("max_iterations", &self.max_iterations)
            .field("tolerance", &self.tolerance)
            .finish_non_exhaustive()
    }
}

/// The first `len` elements of scratch memory, which grows if it must.
fn at_least<T: Value>(scratch: &mut Buffer<T>, len: usize) -> Result<Buffer<T>> {
    if scratch.len() < len {
        *scratch = scratch.device().buffer(len + len / 8)?;
    }
    scratch.slice(..len)
}

impl<T: Precision> Solver<T> {
    /// Compiles it.
    pub fn new(device: &Device) -> Result<Self> {
        let kernels = (inspect_constraints::<T>, prepare_blocks::<T>, sweep_colours::<T>, measure_residual::<T>);
        let (inspect, prepare, sweep, measure) = device.compile_all(kernels)?;
        Ok(Self {
            max_iterations: 50,
            tolerance: 0.0,
            stream: device.default_stream().clone(),
            inspect,
            prepare,
            sweep,
            measure,
            complaints: Complaints::new(device, COMPLAINTS)?,
            links: device.buffer(0)?,
            coloured_links: Vec::new(),
            colouring: Colouring::default(),
            order: device.buffer(0)?,
            starts: device.buffer(0)?,
            blocks: device.buffer(0)?,
            impulses: device.buffer(0)?,
            worst: device.buffer(1)?,
        })
    }

    /// Makes it use this stream in place of the default one.
    #[must_use]
    pub fn on(self, stream: &Stream) -> Self {
        Self { stream: stream.clone(), ..self }
    }

    /// Changes the bodies' velocities to meet the constraints, and waits. Bad input is refused before anything changes.
    ///
    /// `impulses` has an element for each constraint, in its axes. The solve starts from those and leaves its result
    /// there, so keep them from one time step to the next, or pass zeros for a cold start.
    pub fn solve(
        &mut self,
        bodies: &Buffer<Body<T>>,
        constraints: &Buffer<Constraint<T>>,
        impulses: &Buffer<T::Vec3>,
    ) -> Result<Report> {
        let (len, tolerance) = (constraints.len(), self.tolerance);
        require(impulses.len() == len, || format!("there are {len} constraints, but {} impulses", impulses.len()))?;
        require(tolerance >= 0.0, || format!("the tolerance must be 0 or more, not {tolerance}"))?;
        self.colour(bodies, constraints, impulses)?;
        let (stream, active) = (&self.stream, self.colouring.active());
        let blocks = at_least(&mut self.blocks, active as usize)?;
        let sorted = at_least(&mut self.impulses, active as usize)?;
        self.prepare.dispatch_on(stream, len, active, &self.order, bodies, constraints, impulses, &blocks, &sorted)?;

        let dispatches = self.colouring.dispatches(SMALL_COLOUR, BLOCK);
        let at_once = if matches!(dispatches[..], [] | [(_, BLOCK)]) { SWEEPS_PER_DISPATCH } else { 1 };
        let (mut done, end) = (0, self.max_iterations.saturating_add(1));
        loop {
            let goal = if tolerance > 0.0 { end.min(done.max(1u32).saturating_add(SWEEPS_PER_LOOK)) } else { end };
            for first in (done..goal).step_by(at_once as usize) {
                let sweeps = UVec2::new(first, goal.min(first.saturating_add(at_once)));
                for turn in 0..dispatches.len() {
                    let (colours, threads) =
                        &dispatches[if first % 2 == 1 { turn } else { dispatches.len() - 1 - turn }];
                    let colours = UVec2::new(colours.start, colours.end);
                    self.sweep.dispatch_on(
                        stream,
                        *threads,
                        sweeps,
                        colours,
                        &self.starts,
                        &blocks,
                        &sorted,
                        bodies,
                    )?;
                }
            }
            done = goal;
            self.worst.fill_on(stream, 0)?;
            self.measure.dispatch_on(stream, active, &self.order, &blocks, &sorted, bodies, impulses, &self.worst)?;
            let residual = f32::from_bits(self.worst.to_vec()?[0]).into();
            if done == end || residual <= tolerance {
                return Ok(Report { iterations: done - 1, residual, colours: self.colouring.colours() });
            }
        }
    }

    /// Checks the input, and brings the colouring up to date.
    fn colour(
        &mut self,
        bodies: &Buffer<Body<T>>,
        constraints: &Buffer<Constraint<T>>,
        impulses: &Buffer<T::Vec3>,
    ) -> Result<()> {
        let (stream, links) = (&self.stream, at_least(&mut self.links, constraints.len())?);
        let (threads, first_bad) = (bodies.len().max(constraints.len()), &self.complaints.first_bad);
        self.inspect.dispatch_on(stream, threads, bodies, constraints, impulses, &links, first_bad)?;
        self.complaints.report(stream)?;
        let links = links.to_vec()?;
        if links != self.coloured_links {
            // If an upload fails, no later solve may take the old colouring for the one on the device.
            (self.coloured_links, self.colouring) = Default::default();
            let colouring = Colouring::greedy(&links, bodies.len());
            at_least(&mut self.order, colouring.order.len())?.write_on(stream, &colouring.order)?;
            at_least(&mut self.starts, colouring.starts.len())?.write_on(stream, &colouring.starts)?;
            (self.coloured_links, self.colouring) = (links, colouring);
        }
        Ok(())
    }

    /// Its kernels, for `umbel::cuda::Export::from_saved`. It needs no device.
    pub fn kernels() -> Result<Vec<SavedKernel>> {
        Ok(vec![
            SavedKernel::new(inspect_constraints::<T>)?,
            SavedKernel::new(prepare_blocks::<T>)?,
            SavedKernel::new(sweep_colours::<T>)?,
            SavedKernel::new(measure_residual::<T>)?,
        ])
    }
}
