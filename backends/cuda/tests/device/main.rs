//! The real back end, from the runtime down to the driver's calls. The driver is the stand-in (see `../stand-in/run`),
//! or with `UMBEL_TEST_GPU=1` the machine's own. With neither that nor `UMBEL_NVRTC`, these tests are skipped.
#![cfg(target_os = "linux")]

mod extension;
mod harness;
mod operations;
mod proofs;
mod scheduling;
mod streams;
mod warps;
