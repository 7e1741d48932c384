//! The host's part in a solve: it queues iterations, and checks the method's claim against the true residual.

use std::sync::Arc;

use umbel_algorithms::Precision;
use umbel_lang::{Value, bytes};
use umbel_runtime::{Buffer, Device, Result};

use super::{
    LinearOperator, Method, Outcome, Report, Solver,
    operator::{Apply, Kind},
    packed::{Packed, Tables},
    preconditioner::Groups,
    state::{self, BLOCK, BROKEN, REACHED, RUNNING, Stage, State},
    steps,
};
use crate::kernels::{Kernels, raw_buffers};

/// The iterations between two looks from the host: at first, and at most.
const BATCHES: [u32; 2] = [8, 32];

/// The first `len` elements of scratch memory, which grows if it must.
pub fn at_least<T: Value>(scratch: &mut Buffer<T>, len: usize) -> Result<Buffer<T>> {
    if scratch.len() < len {
        *scratch = scratch.device().buffer(len)?;
    }
    scratch.slice(..len)
}

/// What a solver keeps from one solve to the next.
pub struct Workspace<T: Precision> {
    pub kernels: Arc<Kernels>,
    memory: Option<Memory<T>>,
}

struct Memory<T: Precision> {
    state: Buffer<State<T>>,
    partials: Buffer<[T; 2]>,
    inverses: Buffer<T>,
    tables: Tables<T>,
    vectors: Vec<Buffer<T>>,
}

impl<T: Precision> Workspace<T> {
    pub fn new(device: &Device) -> Self {
        Self { kernels: Kernels::new(device).into(), memory: None }
    }

    /// Takes its memory away.
    pub fn lend(&mut self) -> Self {
        Self { kernels: self.kernels.clone(), memory: self.memory.take() }
    }

    pub fn solve(&mut self, solver: &Solver<T>, a: &LinearOperator<T>, b: &Buffer<T>, x: &Buffer<T>) -> Result<Report> {
        let (kernels, device, len) = (&*self.kernels, &self.kernels.device, b.len());
        let groups = Groups::new(solver.preconditioner, len)?;
        if len == 0 {
            return Ok(Report { outcome: Outcome::Converged, iterations: 0, residual: 0.0 });
        }
        let memory = match &mut self.memory {
            Some(memory) => memory,
            none => none.insert(Memory {
                state: device.buffer(1)?,
                partials: device.buffer(state::most_threads(device) + 1)?,
                inverses: device.buffer(0)?,
                tables: (device.buffer(0)?, device.buffer(0)?),
                vectors: vec![device.buffer(0)?; if solver.method == Method::Cg { 3 } else { 7 }],
            }),
        };
        let run = Run {
            inverses: groups.invert(kernels, a, len, &mut memory.inverses)?,
            map: match &a.kind {
                Kind::Matrix(matrix) => Map::Matrix(Box::new(Packed::new(kernels, matrix, &mut memory.tables)?)),
                Kind::Function(_, apply) => Map::Function(apply),
            },
            vectors: memory.vectors.iter_mut().map(|vector| at_least(vector, len)).collect::<Result<_>>()?,
            state: &memory.state,
            partials: &memory.partials,
            kernels,
            groups,
            b,
            x,
        };
        run.finish(solver.tolerance, solver.max_iterations)
    }
}

enum Map<'a, T: Precision> {
    Matrix(Box<Packed<'a, T>>),
    Function(&'a Apply<T>),
}

/// One solve.
struct Run<'a, T: Precision> {
    kernels: &'a Kernels,
    map: Map<'a, T>,
    groups: Groups,
    inverses: Buffer<T>,
    state: &'a Buffer<State<T>>,
    partials: &'a Buffer<[T; 2]>,
    /// The residual, the preconditioned direction and its map; and then those that only BiCGSTAB has.
    vectors: Vec<Buffer<T>>,
    b: &'a Buffer<T>,
    x: &'a Buffer<T>,
}

impl<T: Precision> Run<'_, T> {
    /// The number of groups, and the threads that sum over them.
    fn group_threads(&self) -> (usize, usize) {
        let count = self.b.len() / self.groups.size as usize;
        (count, state::threads(&self.kernels.device, count))
    }

    fn threads(&self) -> usize {
        state::threads(&self.kernels.device, self.b.len())
    }

    fn conclude(&self, stage: Stage) -> Result<()> {
        let pass = self.kernels.get("conclude", &[], state::conclude::<T>)?;
        pass.run(BLOCK, &[stage as u32], raw_buffers![self.partials, self.state])
    }

    fn read(&self) -> Result<State<T>> {
        Ok(self.state.to_vec()?[0])
    }

    /// Sets `to` to the map of `from`, and sums it with `other` and with itself.
    fn apply(&self, from: &Buffer<T>, to: &Buffer<T>, other: &Buffer<T>) -> Result<()> {
        match &self.map {
            Map::Matrix(packed) => packed.multiply(raw_buffers![self.state, self.partials, from, to, other]),
            Map::Function(apply) => {
                apply(from, to)?;
                self.kernels.get("dots", &[], steps::dots::<T>)?.run(
                    self.threads(),
                    &[],
                    raw_buffers![self.partials, to, other],
                )
            }
        }
    }

    /// The mean magnitude and the length of `b` times `scale`.
    fn measure(&self, scale: f64) -> Result<(f64, f64)> {
        self.state.write(&[State { scale: T::from_f64(scale), ..bytes::zeroed() }])?;
        let pass = self.kernels.get("measure", &[], steps::measure::<T>)?;
        pass.run(self.threads(), &[], raw_buffers![self.state, self.partials, self.b])?;
        self.conclude(Stage::Measure)?;
        let [magnitudes, squares] = self.read()?.sums.map(T::to_f64);
        Ok((magnitudes / self.b.len() as f64, squares.sqrt()))
    }

    /// Starts the method from the true residual of `x`, and gives that one's length.
    fn start(&self, state: State<T>) -> Result<f64> {
        let [r, p, q, more @ ..] = &self.vectors[..] else { unreachable!("both methods have three vectors") };
        self.state.write(&[state])?;
        self.apply(self.x, q, self.x)?;
        let buffers = raw_buffers![self.state, self.partials, self.inverses, self.b, q, r, p];
        steps::start::<T>(self.kernels, self.groups, more.is_empty())?.run(self.group_threads().1, &[], buffers)?;
        self.conclude(Stage::Start)?;
        more.iter().take(2).try_for_each(|vector| vector.copy_from(r))?;
        Ok(self.read()?.sums[1].to_f64().sqrt())
    }

    fn iterate(&self) -> Result<()> {
        let Self { kernels, groups, ref inverses, state, partials, x, .. } = *self;
        let (count, threads) = self.group_threads();
        match &self.vectors[..] {
            [r, p, q] => {
                self.apply(p, q, p)?;
                self.conclude(Stage::Alpha)?;
                steps::cg_residual::<T>(kernels, groups)?.run(
                    threads,
                    &[],
                    raw_buffers![state, partials, inverses, q, r],
                )?;
                self.conclude(Stage::BetaOfCg)?;
                steps::cg_direction::<T>(kernels, groups)?.run(count, &[], raw_buffers![state, inverses, r, p, x])
            }
            [r, p, q, shadow, plain, z, t] => {
                self.apply(p, q, shadow)?;
                self.conclude(Stage::Alpha)?;
                steps::half_step::<T>(kernels, groups)?.run(count, &[], raw_buffers![state, inverses, q, r, z])?;
                self.apply(z, t, r)?;
                self.conclude(Stage::Omega)?;
                let buffers = raw_buffers![state, partials, shadow, p, z, t, r, x];
                kernels.get("whole_step", &[], steps::whole_step::<T>)?.run(self.threads(), &[], buffers)?;
                self.conclude(Stage::BetaOfBiCgStab)?;
                steps::bicgstab_direction::<T>(kernels, groups)?.run(
                    count,
                    &[],
                    raw_buffers![state, inverses, r, q, plain, p],
                )
            }
            _ => unreachable!("a method has three vectors or seven"),
        }
    }

    fn finish(&self, tolerance: f64, limit: u32) -> Result<Report> {
        let (mean, mut length) = self.measure(1.0)?;
        if mean == 0.0 {
            self.x.fill(T::from_f64(0.0))?;
            return Ok(Report { outcome: Outcome::Converged, iterations: 0, residual: 0.0 });
        }
        let mut scale = 1.0;
        if !(1e-3..1e3).contains(&mean) {
            let most = if size_of::<T>() == 4 { 120.0 } else { 1000.0 };
            scale = (-mean.log2().round()).clamp(-most, most).exp2();
            length = self.measure(scale)?.1;
        }

        let mut state = State::<T> { scale: T::from_f64(scale), limit, ..bytes::zeroed() };
        // The residual and the iterations at the last start.
        let mut before: Option<(f64, u32)> = None;
        loop {
            // A method whose own residual has proved too hopeful aims lower.
            let goal = T::from_f64((tolerance * length * if before.is_some() { 0.5 } else { 1.0 }).powi(2));
            let (iterations, residual) =
                (state.iterations, self.start(State { goal, status: RUNNING, ..state })? / length);
            let outcome = match (state.status, before) {
                _ if !residual.is_finite() => Some(Outcome::NotFinite),
                _ if residual <= tolerance => Some(Outcome::Converged),
                _ if iterations >= limit => Some(Outcome::OutOfIterations),
                (REACHED, Some((last, _))) if residual > 0.9 * last => Some(Outcome::Stalled),
                (BROKEN, Some((_, earlier))) if iterations == earlier => Some(Outcome::Breakdown),
                _ => None,
            };
            if let Some(outcome) = outcome {
                return Ok(Report { outcome, iterations, residual });
            }
            (before, state.status) = (Some((residual, iterations)), RUNNING);
            while state.status == RUNNING {
                let batch = (state.iterations - iterations).clamp(BATCHES[0], BATCHES[1]).min(limit - state.iterations);
                (0..batch).try_for_each(|_| self.iterate())?;
                state = self.read()?;
            }
        }
    }
}
