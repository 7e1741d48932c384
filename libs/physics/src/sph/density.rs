//! The density at each particle, as the sum of its neighbours' smoothed masses.

use std::fmt;

use umbel_algorithms::{HashGrid, Precision};
use umbel_lang::{prelude::*, signature::*};
use umbel_runtime::{Buffer, Device, Result, SavedKernel, Shader, Stream};

use super::{
    BLOCK,
    spline::{Spline, SplineExpr},
};
use crate::complaints::{Complaints, complain_unless, require};

pub(super) const BAD_POSITION: &str = "the position of particle {} is not finite";
pub(super) const BAD_MASS: &str = "the mass of particle {} is not positive and finite";

pub(super) fn is_mass<T: Precision>(mass: Scalar<T>) -> Bool {
    mass.cmpgt(Scalar::<T>::ZERO) & mass.is_finite()
}

#[kernel(block_size = BLOCK)]
fn inspect_particles<T: Precision>(positions: &[T::Vec3], masses: &[T], first_bad: &mut [u32]) {
    let i = dispatch_id().x;
    complain_unless(first_bad, i, [positions[i].is_finite().all(), is_mass::<T>(masses[i])]);
}

#[kernel(block_size = BLOCK)]
fn sort_masses<T: Precision>(order: &[u32], masses: &[T], sorted: &mut [T]) {
    let slot = dispatch_id().x;
    sorted[slot] = masses[order[slot]];
}

/// `masses` is in the grid's order.
#[callable]
fn density_at<T: Precision>(
    grid: &HashGrid<T>,
    masses: &[T],
    spline: SplineExpr<T>,
    position: Vector3<T>,
) -> Scalar<T> {
    let mut density = Scalar::<T>::ZERO;
    for other in grid.neighbours(position) {
        density += masses[other.slot] * spline.value(other.distance_squared);
    }
    density
}

type Inspect<T> = (Read<Slice<<T as Primitive>::Vec3>>, Read<Slice<T>>, Write<Slice<u32>>);
type SortMasses<T> = (Read<Slice<u32>>, Read<Slice<T>>, Write<Slice<T>>);
type Sum<T> = (Uniform<Spline<T>>, Read<Slice<T>>, Write<Slice<T>>);

/// Finds the density at each particle: the sum over all particles, itself too, of their mass times the cubic spline.
pub struct Density<T: Precision> {
    stream: Stream,
    spline: Spline<T>,
    grid: HashGrid<T>,
    inspect: Shader<Inspect<T>>,
    sort_masses: Shader<SortMasses<T>>,
    sum: Shader<Sum<T>>,
    masses: Buffer<T>,
    complaints: Complaints,
}

impl<T: Precision> fmt::Debug for Density<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Density").finish_non_exhaustive()
    }
}

impl<T: Precision> Density<T> {
    /// Compiles it, for up to `capacity` particles. The spline reaches two smoothing lengths.
    pub fn new(device: &Device, capacity: usize, smoothing_length: f64) -> Result<Self> {
        let spline = Spline::<T>::new(smoothing_length)?;
        let grid = HashGrid::new(device, capacity, spline.reach)?;
        let sum = kernel_fn!(block_size = BLOCK, |spline: Spline<T>, masses: &[T], densities: &mut [T]| {
            let slot = dispatch_id().x;
            densities[grid.order()[slot]] = density_at(&grid, masses, spline, grid.positions()[slot]);
        });
        Ok(Self {
            stream: device.default_stream().clone(),
            spline,
            inspect: device.compile(inspect_particles::<T>)?,
            sort_masses: device.compile(sort_masses::<T>)?,
            sum: device.compile(sum)?,
            masses: device.buffer(capacity)?,
            complaints: Complaints::new(device, &[BAD_POSITION, BAD_MASS])?,
            grid,
        })
    }

    /// Makes it use this stream in place of the default one.
    #[must_use]
    pub fn on(self, stream: &Stream) -> Self {
        Self { stream: stream.clone(), grid: self.grid.on(stream), ..self }
    }

    /// Waits to check the particles, and queues setting `densities`. The three buffers have one length.
    pub fn run(&mut self, positions: &Buffer<T::Vec3>, masses: &Buffer<T>, densities: &Buffer<T>) -> Result<()> {
        let (stream, len) = (&self.stream, positions.len());
        require(masses.len() == len && densities.len() == len, || {
            format!("there are {len} positions, but {} masses and {} densities", masses.len(), densities.len())
        })?;
        self.inspect.dispatch_on(stream, len, positions, masses, &self.complaints.first_bad)?;
        self.complaints.report(stream)?;
        self.grid.queue(positions)?;
        self.sort_masses.dispatch_on(stream, len, self.grid.order(), masses, &self.masses)?;
        self.sum.dispatch_on(stream, len, self.spline, &self.masses, densities)
    }

    /// The grid of the last run, for kernels of your own over the same neighbours.
    pub fn grid(&self) -> &HashGrid<T> {
        &self.grid
    }

    /// The kernels that follow the grid's, for `umbel::cuda::Export::from_saved`. They are the same for every device.
    pub fn kernels(&self) -> Result<Vec<SavedKernel>> {
        let mut sum = self.sum.as_raw().kernel().clone();
        sum.main.name = "sum_density".into();
        [self.sort_masses.as_raw().kernel().clone(), sum].into_iter().map(SavedKernel::from_raw).collect()
    }
}
