//! Write a kernel once, and run it on the processor's vector units or on a GPU with the same result.

mod backends;

pub use umbel_runtime::{
    BackendStatus, Config, Context, Device, DeviceInfo, DeviceKind, Error, Fault, Format, Limits, Position, Result,
    Stream, raw,
};
