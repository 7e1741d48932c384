//! Particle fluids and the constraint solver, in either precision.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use pyo3::prelude::*;
use umbel::{
    lang::bytes,
    physics::{self, Constraint, FluidSettings},
    prelude::DVec3,
};

use super::{
    cuda::Export,
    grid::{Grid, Holder},
    plain::{Any, Plain, named, records},
    worker::{Either, Worker, either, in_precision, typed, untyped},
};
use crate::{device::Device, errors::OrRaise, resource::Buffer, stream::Stream, waiting::queue};

records! { "umbel.physics":
    FluidSettings = FluidSettings::water(1.0, 1.0) => {
        smoothing_length rest_density sound_speed viscosity artificial_viscosity sound_damping gravity walls
    }
}

pub type AnyDensity = Either<physics::Density<f32>, physics::Density<f64>>;

#[pyclass(frozen, module = "umbel._native")]
struct Density(Worker<AnyDensity>);

#[pymethods]
impl Density {
    #[new]
    fn new(py: Python<'_>, device: &Device, is_double: bool, capacity: usize, length: f64) -> PyResult<Self> {
        let device = &device.0;
        Worker::new(py, device, || Ok(in_precision!(is_double, physics::Density::new(device, capacity, length)?)))
            .map(Self)
    }

    fn on(&self, py: Python<'_>, stream: &Stream) {
        self.0.replace(py, |density| either!(density, density => rewrap density.on(&stream.0)));
    }

    fn run(&self, py: Python<'_>, positions: Py<Buffer>, masses: Py<Buffer>, densities: Py<Buffer>) -> PyResult<()> {
        self.0.wait(py, move |density| {
            either!(density, density => density.run(&typed(&positions)?, &typed(&masses)?, &typed(&densities)?))
        })
    }

    fn grid(&self) -> Grid {
        Grid(Holder::Density(self.0.clone()))
    }

    fn kernels(&self, py: Python<'_>) -> PyResult<Vec<Export>> {
        self.0.look(py, |density| either!(density, density => density.kernels())).map(Export::all).or_raise()
    }
}

#[pyclass(frozen, module = "umbel._native")]
struct Fluid(Worker<Either<physics::Fluid<f32>, physics::Fluid<f64>>>);

#[pymethods]
impl Fluid {
    #[new]
    fn new(py: Python<'_>, device: &Device, is_double: bool, capacity: usize, settings: Any<'_>) -> PyResult<Self> {
        let (device, settings) = (&device.0, FluidSettings::from_python(&settings)?);
        Worker::new(py, device, || Ok(in_precision!(is_double, physics::Fluid::new(device, capacity, &settings)?)))
            .map(Self)
    }

    #[staticmethod]
    fn water(py: Python<'_>, spacing: f64, top_speed: f64) -> PyResult<Any<'_>> {
        FluidSettings::water(spacing, top_speed).to_python(py)
    }

    #[staticmethod]
    fn time_step(settings: Any<'_>) -> PyResult<f64> {
        Ok(FluidSettings::from_python(&settings)?.time_step())
    }

    fn on(&self, py: Python<'_>, stream: &Stream) {
        self.0.replace(py, |fluid| either!(fluid, fluid => rewrap fluid.on(&stream.0)));
    }

    fn advance(&self, py: Python<'_>, buffers: [Py<Buffer>; 3], seconds: f64) -> PyResult<()> {
        let [positions, velocities, masses] = buffers;
        let is_over = Arc::new(AtomicBool::new(false));
        let stop = is_over.clone();
        let outcome = self.0.wait(py, move |fluid| {
            either!(fluid, fluid => {
                fluid.advance_until(&typed(&positions)?, &typed(&velocities)?, &typed(&masses)?, seconds, &stop)
            })
        });
        // After Ctrl-C another thread is still queuing steps.
        is_over.store(true, Ordering::Relaxed);
        outcome
    }

    fn densities(&self, py: Python<'_>) -> Buffer {
        self.0.look(py, |fluid| either!(fluid, fluid => untyped(fluid.densities())))
    }

    fn pressures(&self, py: Python<'_>) -> Buffer {
        self.0.look(py, |fluid| either!(fluid, fluid => untyped(fluid.pressures())))
    }
}

#[pyclass(frozen, module = "umbel._native")]
struct Solver(Worker<Either<physics::Solver<f32>, physics::Solver<f64>>>);

#[pymethods]
impl Solver {
    #[new]
    fn new(py: Python<'_>, device: &Device, is_double: bool) -> PyResult<Self> {
        Worker::new(py, &device.0, || Ok(in_precision!(is_double, physics::Solver::new(&device.0)?))).map(Self)
    }

    fn on(&self, py: Python<'_>, stream: &Stream) {
        self.0.replace(py, |solver| either!(solver, solver => rewrap solver.on(&stream.0)));
    }

    /// The iterations and the tolerance.
    fn limits(&self, py: Python<'_>) -> (u32, f64) {
        self.0.look(py, |solver| either!(solver, solver => (solver.max_iterations, solver.tolerance)))
    }

    fn solve(&self, py: Python<'_>, buffers: [Py<Buffer>; 3], limits: (u32, f64)) -> PyResult<(u32, f64, u32)> {
        let [bodies, constraints, impulses] = buffers;
        let report = self.0.wait(py, move |solver| {
            either!(solver, solver => {
                (solver.max_iterations, solver.tolerance) = limits;
                solver.solve(&typed(&bodies)?, &typed(&constraints)?, &typed(&impulses)?)
            })
        })?;
        Ok((report.iterations, report.residual, report.colours))
    }

    #[staticmethod]
    fn kernels(py: Python<'_>, is_double: bool) -> PyResult<Vec<Export>> {
        queue(py, if is_double { physics::Solver::<f64>::kernels } else { physics::Solver::<f32>::kernels })
            .map(Export::all)
    }

    /// The bytes of a contact if there is friction, else of a linear constraint if there are arms, else of an angular one.
    #[staticmethod]
    fn constraint(
        is_double: bool,
        bodies: Any<'_>,
        arms: Any<'_>,
        axis: Any<'_>,
        friction: Option<f64>,
    ) -> PyResult<Vec<u8>> {
        let (bodies, axis) = (named("bodies", &bodies)?, named("the axis", &axis)?);
        let arms: Option<[DVec3; 2]> = named("arms", &arms)?;
        let constraint: Either<Constraint<f32>, Constraint<f64>> = in_precision!(
            is_double,
            match (arms, friction) {
                (Some(arms), Some(friction)) => Constraint::contact(bodies, arms, axis, friction),
                (Some(arms), None) => Constraint::linear(bodies, arms, axis),
                (None, _) => Constraint::angular(bodies, axis),
            }
        );
        Ok(either!(constraint, constraint => bytes::of(&[constraint]).to_vec()))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Density>()?;
    module.add_class::<Fluid>()?;
    module.add_class::<Solver>()
}
