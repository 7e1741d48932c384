//! The workloads, one to a file.

use crate::job::Job;

mod black_scholes;
mod closest_point;
mod conjugate_gradients;
mod gradient;
mod histogram;
pub mod launch;
pub mod mandelbrot;
mod mpm;
pub mod nbody;
pub mod saxpy;
mod scan;
mod sdf;
mod sph_density;
pub mod stencil;

type Workload = fn(&Job) -> anyhow::Result<()>;

pub const ALL: &[(&str, Workload)] = &[
    ("black_scholes", black_scholes::run),
    ("closest_point", closest_point::run),
    ("conjugate_gradients", conjugate_gradients::run),
    ("gradient", gradient::run),
    ("histogram", histogram::run),
    ("launch", launch::run),
    ("mandelbrot", mandelbrot::run),
    ("mpm", mpm::run),
    ("nbody", nbody::run),
    ("saxpy", saxpy::run),
    ("scan", scan::run),
    ("sdf", sdf::run),
    ("sph_density", sph_density::run),
    ("stencil", stencil::run),
];
