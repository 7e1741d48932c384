//! Buffers and images that kernels choose by a number.

use std::{fmt, sync::Arc};

use umbel_lang::{Bindless, Captured, Texel, Value};

use super::{Buffer, ByteBuffer, Image, sealed::AsArgument};
use crate::{Device, Result, raw};

/// Numbered slots, each empty or holding a buffer or an image: the argument for a kernel's `&Bindless`. A clone is a
/// handle to the same slots.
///
/// A dispatch sees the slots as they were when it was queued, and in them what the commands before it wrote. Its cost
/// does not depend on how many there are. A slot keeps what it holds alive.
#[derive(Clone)]
pub struct BindlessArray {
    raw: Arc<raw::Bindless>,
    captured: Captured<Bindless>,
}

/// What a bindless slot can hold: a [`Buffer`], a [`ByteBuffer`] or an [`Image`], or a view of one.
pub trait IntoSlot: AsArgument {}

impl<T: Value> IntoSlot for Buffer<T> {}
impl IntoSlot for ByteBuffer {}
impl<X: Texel, const N: usize> IntoSlot for Image<X, N> {}

impl Device {
    /// A bindless array of `len` empty slots, up to 2²².
    pub fn bindless_array(&self, len: usize) -> Result<BindlessArray> {
        raw::Bindless::new(self, len).map(BindlessArray::from_raw)
    }
}

impl BindlessArray {
    /// The device that holds it.
    pub fn device(&self) -> &Device {
        self.raw.device()
    }

    /// The number of slots.
    pub fn len(&self) -> usize {
        self.raw.len()
    }

    /// Whether it has no slots.
    pub fn is_empty(&self) -> bool {
        self.raw.is_empty()
    }

    /// Puts a resource in a slot, in place of what that held.
    pub fn set(&self, slot: usize, resource: &impl IntoSlot) -> Result<()> {
        self.raw.set(slot, resource.as_argument())
    }

    /// Empties a slot.
    pub fn remove(&self, slot: usize) -> Result<()> {
        self.raw.remove(slot)
    }

    /// Inside a kernel, this array as the kernel sees it. The compiled kernel keeps it alive.
    #[track_caller]
    pub fn capture(&self) -> Bindless {
        self.captured.get()
    }

    /// Takes an untyped array.
    #[doc(hidden)]
    pub fn from_raw(raw: raw::Bindless) -> Self {
        let raw = Arc::new(raw);
        Self { captured: Captured::new(raw.clone()), raw }
    }

    /// The same array in the untyped layer.
    #[doc(hidden)]
    pub fn as_raw(&self) -> &raw::Bindless {
        &self.raw
    }
}

impl fmt::Debug for BindlessArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw.fmt(f)
    }
}
