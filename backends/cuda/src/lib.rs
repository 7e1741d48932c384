//! The back end for NVIDIA GPUs. It depends only on the IR and the contract, and opens NVIDIA's driver and NVRTC at
//! run time, so it builds anywhere. Start reading at `device.rs` for the host's side, and `source.rs` for the GPU's.
//!
//! - **A kernel becomes CUDA C++**, which NVRTC compiles for the device's own architecture.
//! - **The host proves what it can at each launch** (`proof.rs`). A kernel has a second entry point without the checks
//!   that follow from its arguments, which runs whenever the proof holds.
//! - **Memory is freed in stream order.** A resource remembers the streams that used it, so a command holds nothing.
//! - **A stream is several of the driver's** (`lanes.rs`), over which independent commands are spread.
//! - **The primary context** is current only during a call, and the thread's own is put back afterwards.
//!
//! This crate is internal to Umbel: its Rust API may change in any release.

mod architecture;
mod device;
mod driver;
mod graph;
mod lanes;
mod memory;
mod native;
mod nvrtc;
mod shader;
mod source;
mod staging;
mod stream;

pub use device::{CudaBackend, CudaDevice, export_ptx, export_source, target};
pub use native::{NativeArgument, NativeKernel, NativeLaunch, native_ptx};
pub use nvrtc::set_python_folders;
pub use stream::{CudaStream, Timestamp};
