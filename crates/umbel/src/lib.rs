//! Write a kernel once, and run it on the processor's vector units or on a GPU with the same result.
//!
//! ```
//! use umbel::prelude::*;
//!
//! #[kernel]
//! fn scale(values: &mut [f32], factor: Float) {
//!     values[dispatch_id().x] *= factor;
//! }
//!
//! # fn main() -> umbel::Result<()> {
//! let device = Device::best()?;
//! let values = device.buffer_from(&[1.0, 2.0, 3.0])?;
//! device.compile(scale)?.dispatch(values.len(), &values, 10.0)?;
//! assert_eq!(values.to_vec()?, [10.0, 20.0, 30.0]);
//! # Ok(())
//! # }
//! ```
//!
//! Start reading at [`Device`] for the host's side, and at [`lang`] for what kernels can say. This crate only gathers
//! the others, and is the one place that names the back ends.
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `cpu` | the device `cpu` |
//! | `cuda` | the device `cuda` |
//! | `wgpu` | the devices `vulkan`, `metal` and `dx12` |
//! | `image-files` | loading and saving PNG, JPEG, HDR and EXR |
//! | `algorithms` | the module `algorithms`: reduce, scan, sort, random numbers, a hash grid |
//! | `geometry` | the module `geometry`: mesh queries, marching cubes, mesh files, noise |
//! | `sparse` | the module `sparse`: sparse matrices and iterative solvers |
//! | `physics` | the module `physics`: particle fluids and a constraint solver |
//! | `render` | the module `render`: a path tracer for glTF and OBJ scenes |
//! | `swapchain` | the module `window`: showing images in any window, and drawing points, lines and meshes |
//! | `window` | in that module, a ready-made window with mouse and keys |
//! | `wayland` | native Wayland for that window |
//!
//! All but `wayland` are on by default. The interpreter, `reference`, is always there.
//!
//! What these pages document stays in every later release, and what they hide may change in any. The manual's page on
//! stability has the details.

mod backends;
#[cfg(feature = "cuda")]
pub mod cuda;
#[cfg(feature = "wgpu")]
pub mod interop;
#[cfg(doctest)]
mod manual;

#[cfg(feature = "algorithms")]
pub use umbel_algorithms as algorithms;
pub use umbel_backend as backend;
#[cfg(feature = "geometry")]
pub use umbel_geometry as geometry;
pub use umbel_lang as lang;
#[cfg(feature = "physics")]
pub use umbel_physics as physics;
#[cfg(feature = "render")]
pub use umbel_render as render;
#[cfg(feature = "image-files")]
pub use umbel_runtime::ImageFile;
pub use umbel_runtime::{
    AccelerationStructure, Array, BackendStatus, BindlessArray, Buffer, ByteBuffer, Completion, Config, Context,
    Device, DeviceInfo, DeviceKind, Differentiable, DispatchSize, Elements, Error, Event, Fault, Format, GradientCheck,
    Gradients, Graph, Image, IntoSlot, KernelTime, Kernels, Limits, NativeResource, Optimiser, Parameter, Position,
    Printed, Profile, Profiler, Recordable, Replaceable, Result, SavedCallable, SavedKernel, Shader, Signature,
    SoaBuffer, Stream, Tape, Variable, Variant, WrappedVec, check_gradient,
};
#[doc(hidden)]
pub use umbel_runtime::{Arguments, Bind, raw};
#[cfg(feature = "sparse")]
pub use umbel_sparse as sparse;
#[cfg(feature = "swapchain")]
pub use umbel_window as window;

/// All that most programs need: `use umbel::prelude::*`.
pub mod prelude {
    pub use umbel_lang::prelude::*;

    pub use crate::{AccelerationStructure, BindlessArray, ByteBuffer, SoaBuffer};
    pub use crate::{Array, Buffer, Device, Format, Image, Optimiser, Shader, Stream, Tape};
}
