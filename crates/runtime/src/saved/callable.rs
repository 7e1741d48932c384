//! Callables in files.

use std::{fmt, path::Path};

use umbel_ir::{Kernel, MAX_INSTRUCTIONS, text};
use umbel_lang::{DeviceValue, Lift, LoadedCallable, Parameters, untyped::Standalone};

use super::{CALLABLE, KERNEL, check_ir_size, chunks, read_bounded};
use crate::{Error, Result, compile, error::require};

const WHAT: &str = "saved callable";

/// A callable that can be kept in a file, and called from a kernel in any language. It takes and returns values, and
/// uses no resources. Every later release of Umbel opens the file.
///
/// ```
/// use umbel_lang::prelude::*;
/// use umbel_runtime::SavedCallable;
///
/// #[callable]
/// fn lambert(normal: Float3, light: Float3) -> Float {
///     normal.dot(light).max(0.0)
/// }
///
/// let bytes = SavedCallable::new("lambert", |(n, l): (Float3, Float3)| lambert(n, l))?.to_bytes()?;
///
/// let loaded = SavedCallable::from_bytes(&bytes)?.load::<(Float3, Float3), Float>()?;
/// let shade = kernel_fn!(|normals: &[Vec3], out: &mut [f32]| {
///     let i = dispatch_id().x;
///     out[i] = loaded.call((normals[i], Vec3::Y));
/// });
/// # Ok::<(), umbel_runtime::Error>(())
/// ```
#[derive(Clone)]
pub struct SavedCallable(Standalone);

impl SavedCallable {
    /// Traces `body`, which takes a tuple of the callable's parameters.
    #[track_caller]
    pub fn new<A: Parameters, R: Lift>(name: &str, body: impl FnOnce(A) -> R) -> Result<Self> {
        Self::from_raw(Standalone::trace(name, body).map_err(|error| Error::Compile {
            message: format!("callable `{name}`: {}", error.message),
            position: error.position.into(),
        })?)
    }

    /// Verifies a callable that is already traced.
    #[doc(hidden)]
    pub fn from_raw(kernel: Kernel) -> Result<Self> {
        let refusal = |cause| Error::Invalid(format!("the callable is not valid: {cause}"));
        compile::on_large_stack(|| Standalone::new(kernel).map(Self).map_err(refusal))
    }

    /// Reads a file. Any file is safe to open: one that is damaged, not valid or past a limit is an error.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_bytes(&read_bounded(path, WHAT)?).map_err(|error| Error::file(path, error))
    }

    /// As [`open`](Self::open), from the file's bytes.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let chunks = chunks::read(bytes, &[CALLABLE, KERNEL], WHAT).map_err(Error::Invalid)?;
        require!(chunks.iter().all(|chunk| chunk.0 != KERNEL), "this file holds a kernel, not a callable");
        let [(_, ir)] = chunks[..] else { return Err(Error::Invalid("this file does not hold one callable".into())) };
        Self::parse(ir)
    }

    fn parse(ir: &[u8]) -> Result<Self> {
        check_ir_size(ir.len(), WHAT)?;
        let refusal = |error| Error::Invalid(format!("the callable cannot be read: {error}"));
        compile::on_large_stack(|| Self::from_raw(text::from_stored(ir, MAX_INSTRUCTIONS).map_err(refusal)?))
    }

    /// Writes a file, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        crate::files::replace(path.as_ref(), &self.to_bytes()?).map_err(|error| Error::file(path.as_ref(), error))
    }

    /// The bytes of the file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let ir = compile::on_large_stack(|| Ok(text::to_stored(self.0.kernel())))?.into_bytes();
        // Reading it back is the one sure test that it is within the limits of a file.
        Self::parse(&ir)?;
        chunks::write(&[(CALLABLE, ir)], WHAT).map_err(Error::Invalid)
    }

    /// The callable's name.
    pub fn name(&self) -> &str {
        self.0.kernel().name()
    }

    /// The types that it takes and returns, as in `([f32; 3], u32) -> f32`.
    pub fn signature(&self) -> String {
        self.0.signature()
    }

    /// Makes it ready to be called, if it takes the tuple `A` and returns `R`.
    pub fn load<A: Parameters, R: DeviceValue>(&self) -> Result<LoadedCallable<A, R>> {
        self.0.typed().map_err(Error::Invalid)
    }

    /// The callable without its types.
    #[doc(hidden)]
    pub fn as_raw(&self) -> &Standalone {
        &self.0
    }
}

impl fmt::Debug for SavedCallable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SavedCallable({}{})", self.name(), self.signature())
    }
}
