//! The workloads, one to a file.

use crate::job::Job;

mod black_scholes;
mod histogram;
mod launch;
mod mandelbrot;
mod mpm;
mod nbody;
mod saxpy;
mod sdf;
mod sph_density;
mod stencil;

type Workload = fn(&Job) -> anyhow::Result<()>;

pub const ALL: &[(&str, Workload)] = &[
    ("black_scholes", black_scholes::run),
    ("histogram", histogram::run),
    ("launch", launch::run),
    ("mandelbrot", mandelbrot::run),
    ("mpm", mpm::run),
    ("nbody", nbody::run),
    ("saxpy", saxpy::run),
    ("sdf", sdf::run),
    ("sph_density", sph_density::run),
    ("stencil", stencil::run),
];
