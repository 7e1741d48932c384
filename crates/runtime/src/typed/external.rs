//! Typed buffers over memory that Umbel did not allocate, and the native handles of typed resources.

use std::{fmt, mem::ManuallyDrop, ops::Deref, ptr::NonNull, thread};

use umbel_lang::{Texel, Value, bytes};

use super::{Array, Buffer, Image};
use crate::{
    Device, NativeResource, Result,
    error::require,
    raw::{self, Loan},
    stream::is_in_callback,
};

/// A loan of values. Those that are not plain bytes, such as `bool`, lend a copy.
struct Lent<T: Value> {
    buffer: Buffer<T>,
    /// It ends before `copy` is freed, as fields are dropped in order.
    loan: Loan,
    copy: Option<Vec<u8>>,
}

impl<T: Value> Lent<T> {
    /// # Safety
    ///
    /// As for [`Loan::new`].
    unsafe fn new(device: &Device, values: NonNull<[T]>, writable: bool) -> Result<Self> {
        // SAFETY: the caller's promise.
        let mut copy = (!T::PLAIN).then(|| bytes::of(unsafe { values.as_ref() }).into_owned());
        let in_place = NonNull::slice_from_raw_parts(values.cast(), values.len() * size_of::<T>());
        let memory = copy.as_deref_mut().map_or(in_place, NonNull::from);
        // SAFETY: a plain value has no padding and can hold any bytes; the copy outlives the loan.
        let loan = unsafe { Loan::new(device, T::layout(), memory, writable) }?;
        Ok(Self { buffer: Buffer::over(loan.buffer().clone()), loan, copy })
    }

    /// Gives the bytes that the values are still to be set from, if it lent a copy.
    fn end(self) -> Result<Option<Vec<u8>>> {
        self.loan.end().map(|()| self.copy)
    }
}

/// A vector that a device uses as a [`Buffer`], from [`Device::wrap_vec`]. Dropping it waits for the work on it.
pub struct WrappedVec<T: Value> {
    buffer: Buffer<T>,
    /// The loan ends before the values are freed, as fields are dropped in order.
    owned: Option<(Lent<T>, Vec<T>)>,
}

impl<T: Value> WrappedVec<T> {
    /// Waits for all work on the buffer and gives the vector back, or a fault. Clones and views of the buffer stop
    /// working, as they do when this is dropped.
    pub fn into_vec(mut self) -> Result<Vec<T>> {
        require!(!is_in_callback(), "a host callback cannot wait for the work on a wrapped vector");
        let (lent, mut values) = self.owned.take().expect("only this and `drop` take it");
        lent.end()?.iter().for_each(|copy| bytes::read_into(copy, &mut values));
        Ok(values)
    }
}

impl<T: Value> Drop for WrappedVec<T> {
    fn drop(&mut self) {
        // A callback cannot wait, so a new thread does. If none can start, the vector is leaked.
        if is_in_callback() {
            let owned = ManuallyDrop::new(self.owned.take());
            let _ = thread::Builder::new().spawn(move || drop(ManuallyDrop::into_inner(owned)));
        }
    }
}

impl<T: Value> Deref for WrappedVec<T> {
    type Target = Buffer<T>;

    fn deref(&self) -> &Buffer<T> {
        &self.buffer
    }
}

impl<T: Value> fmt::Debug for WrappedVec<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.buffer.fmt(f)
    }
}

impl Device {
    /// Calls `work` with a buffer that is `values`, and then waits for all work on it. `cpu` works in place, with
    /// [few exceptions](Loan); other devices, and types with a `bool` or padding, get a copy that is brought back.
    ///
    /// ```
    /// # use umbel_lang::prelude::*;
    /// #[kernel]
    /// fn add(from: &[f32], to: &mut [f32]) {
    ///     to[dispatch_id().x] += from[dispatch_id().x];
    /// }
    ///
    /// # fn run(device: &umbel_runtime::Device) -> umbel_runtime::Result<()> {
    /// let (add, from, mut to) = (device.compile(add)?, [1.0, 2.0], [10.0, 20.0]);
    /// device.with_slice(&from, |from| device.with_slice_mut(&mut to, |to| add.dispatch(2, from, to)))?;
    /// assert_eq!(to, [11.0, 22.0]);
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// A clone or a view of the buffer that outlives the call gives an error when it is used.
    pub fn with_slice_mut<T: Value, R>(
        &self,
        values: &mut [T],
        work: impl FnOnce(&Buffer<T>) -> Result<R>,
    ) -> Result<R> {
        // SAFETY: the values are borrowed until the loan ends, which it does here even if `work` panics.
        let lent = unsafe { Lent::new(self, NonNull::from(&mut *values), true) }?;
        let result = work(&lent.buffer);
        let ended = lent.end().map(|copy| copy.iter().for_each(|copy| bytes::read_into(copy, values)));
        result.and_then(|result| ended.map(|()| result))
    }

    /// As [`with_slice_mut`](Self::with_slice_mut), for a buffer that can only be read.
    pub fn with_slice<T: Value, R>(&self, values: &[T], work: impl FnOnce(&Buffer<T>) -> Result<R>) -> Result<R> {
        // SAFETY: as in `with_slice_mut`, and nothing writes the values.
        let lent = unsafe { Lent::new(self, NonNull::from(values), false) }?;
        let (result, ended) = (work(&lent.buffer), lent.end());
        result.and_then(|result| ended.map(|_| result))
    }

    /// As [`with_slice_mut`](Self::with_slice_mut), for as long as the result is kept.
    pub fn wrap_vec<T: Value>(&self, mut values: Vec<T>) -> Result<WrappedVec<T>> {
        // SAFETY: the vector is left alone until the loan ends. If that is forgotten, so is the vector.
        let lent = unsafe { Lent::new(self, NonNull::from(values.as_mut_slice()), true) }?;
        Ok(WrappedVec { buffer: lent.buffer.clone(), owned: Some((lent, values)) })
    }

    /// A buffer of `len` elements at a `CUdeviceptr` that another library allocated in the GPU's primary context. Umbel
    /// never frees it.
    ///
    /// # Safety
    ///
    /// The memory is initialised, and no other buffer covers any of it. It stays allocated until Umbel's work on it has
    /// been waited for, and the other library's work on it is ordered against Umbel's.
    pub unsafe fn wrap_device_memory<T: Value>(&self, address: u64, len: usize) -> Result<Buffer<T>> {
        // SAFETY: the caller's promise.
        unsafe { raw::Buffer::over_device_memory(self, T::layout(), address, len) }.map(Buffer::over)
    }
}

impl<T: Value> Buffer<T> {
    /// Where it lies in the platform's own terms, if the device tells.
    pub fn native_handle(&self) -> Option<NativeResource> {
        self.as_raw().native_handle()
    }
}

impl<T: Value, const N: usize> Array<T, N> {
    /// Where the element lies whose coordinates are all 0, if the device tells.
    pub fn native_handle(&self) -> Option<NativeResource> {
        self.as_raw().native_handle()
    }
}

impl<X: Texel, const N: usize> Image<X, N> {
    /// Where it lies in the platform's own terms, if the device tells.
    pub fn native_handle(&self) -> Option<NativeResource> {
        self.as_raw().native_handle()
    }
}
