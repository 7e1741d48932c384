//! The hash grid, on the host and inside kernels.

use pyo3::{exceptions::PyValueError, prelude::*};
use umbel::{
    algorithms::HashGrid,
    prelude::{Double3, Float3},
};
use umbel_builtins::{Opaque, Search, Table};

use super::{
    physics::AnyDensity,
    worker::{Either, Worker, either, typed, untyped},
};
use crate::{device::Device, resource::Buffer, stream::Stream, table::Object};

type AnyGrid = Either<HashGrid<f32>, HashGrid<f64>>;

#[derive(Clone)]
pub enum Holder {
    Own(Worker<AnyGrid>),
    Density(Worker<AnyDensity>),
}

impl Holder {
    fn look<R>(&self, look: impl FnOnce(Either<&HashGrid<f32>, &HashGrid<f64>>) -> R) -> R {
        Python::attach(|py| match self {
            Self::Own(grid) => grid.look(py, |grid| look(either!(grid, grid => rewrap grid))),
            Self::Density(density) => {
                density.look(py, |density| look(either!(density, density => rewrap density.grid())))
            }
        })
    }

    fn own(&self) -> PyResult<&Worker<AnyGrid>> {
        let Self::Own(grid) = self else {
            return Err(PyValueError::new_err("only its `Density` can change this grid"));
        };
        Ok(grid)
    }
}

#[pyclass(frozen, module = "umbel._native")]
pub struct Grid(pub Holder);

#[pymethods]
impl Grid {
    #[new]
    fn new(py: Python<'_>, device: &Device, is_double: bool, capacity: usize, radius: f64) -> PyResult<Self> {
        let grid = Worker::new(py, &device.0, || match is_double {
            true => HashGrid::new(&device.0, capacity, radius).map(Either::Double),
            false => HashGrid::new(&device.0, capacity, radius as f32).map(Either::Single),
        });
        Ok(Self(Holder::Own(grid?)))
    }

    fn on(&self, py: Python<'_>, stream: &Stream) -> PyResult<()> {
        self.0.own()?.replace(py, |grid| either!(grid, grid => rewrap grid.on(&stream.0)));
        Ok(())
    }

    fn queue(&self, py: Python<'_>, positions: Py<Buffer>) -> PyResult<()> {
        self.0.own()?.queue(py, |grid| either!(grid, grid => grid.queue(&typed(&positions)?)))
    }

    fn check(&self, py: Python<'_>) -> PyResult<()> {
        self.0.own()?.wait(py, |grid| either!(grid, grid => grid.check()))
    }

    fn order(&self) -> Buffer {
        self.0.look(|grid| either!(grid, grid => untyped(grid.order())))
    }

    fn positions(&self) -> Buffer {
        self.0.look(|grid| either!(grid, grid => untyped(grid.positions())))
    }

    /// What the rows take.
    fn opaque(&self) -> Object {
        Object::new(self.0.clone())
    }
}

pub fn add_rows(table: &mut Table) {
    macro_rules! neighbours {
        ($name:literal, $precision:ident, $vector:ty) => {
            table.add($name, |holder: Opaque<Holder>, centre: $vector| {
                holder.get().look(|grid| match grid {
                    Either::$precision(grid) => Search(grid.neighbours(centre)),
                    _ => panic!("the package takes the row of the grid's precision"),
                })
            });
        };
    }
    neighbours!("neighbours_f32", Single, Float3);
    neighbours!("neighbours_f64", Double, Double3);
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Grid>()
}
