//! The back ends `vulkan`, `metal` and `dx12`, on wgpu and naga. It depends only on the contract and the IR.
//!
//! Start reading at [`Api`]. `abilities` decides what is lowered for an adapter, `compile` turns a lowered kernel into a
//! shader, and `run` queues commands.
//!
//! This crate is internal to Umbel: its Rust API may change in any release.

mod abilities;
mod backend;
mod compile;
mod device;
mod gpu;
pub mod interop;
mod native;
mod resource;
mod run;
mod swapchain;
mod typical;

pub use backend::Api;
pub use wgpu;
