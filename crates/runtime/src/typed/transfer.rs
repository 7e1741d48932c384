//! What buffers and arrays do alike: transfers of their elements, and indexing inside a kernel that captures them.

use umbel_lang::{Value, bytes};

use crate::{Error, Result, error::require};

/// Lets `read` fill the bytes of `values`. Only bytes that make valid values reach them.
pub(super) fn read_into<T: Value>(values: &mut [T], read: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<()> {
    if let Some(bytes) = bytes::of_mut(values) {
        return read(bytes);
    }
    let mut bytes = zeros::<u8>(size_of_val(values))?;
    read(&mut bytes)?;
    bytes::read_into(&bytes, values);
    Ok(())
}

pub(super) fn zeros<T: Value>(len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    let bytes = (len as u64).saturating_mul(size_of::<T>() as u64);
    values.try_reserve_exact(len).map_err(|_| Error::OutOfMemory { bytes })?;
    values.resize(len, bytes::zeroed());
    Ok(values)
}

pub(super) fn check_len(host: usize, device: usize) -> Result<()> {
    require!(host == device, "cannot copy between {host} elements on the host and {device} on the device");
    Ok(())
}

/// The methods that follow from `device`, `len`, `read` and the forms that take a stream.
macro_rules! shorthands {
    () => {
        /// Whether it has no elements.
        pub fn is_empty(&self) -> bool {
            self.len() == 0
        }

        /// Waits for the stream that wrote it last and gives its elements, or that stream's fault.
        pub fn to_vec(&self) -> Result<Vec<T>> {
            let mut values = transfer::zeros(self.len())?;
            self.read(&mut values)?;
            Ok(values)
        }

        /// Sets its elements to `values`, a slice of the same length, which is free again when this returns.
        pub fn write(&self, values: &[T]) -> Result<()> {
            self.write_on(self.device().default_stream(), values)
        }

        /// Sets every element to `value`.
        pub fn fill(&self, value: T) -> Result<()> {
            self.fill_on(self.device().default_stream(), value)
        }

        /// Sets its elements to those of another of the same size, on the same device. The two may overlap.
        pub fn copy_from(&self, from: &Self) -> Result<()> {
            self.copy_from_on(self.device().default_stream(), from)
        }
    };
}
pub(super) use shorthands;

/// Implements the shared methods for `$host`, whose form in a kernel is `$kernel`.
macro_rules! transfers {
    ([$($generics:tt)*] $host:ty, $kernel:ty) => {
        impl<$($generics)*> $host {
            /// The device that holds it.
            pub fn device(&self) -> &Device {
                self.raw.device()
            }

            /// The number of elements.
            pub fn len(&self) -> usize {
                self.raw.len()
            }

            transfer::shorthands!();

            /// As [`to_vec`](Self::to_vec), into a slice of the same length.
            pub fn read(&self, values: &mut [T]) -> Result<()> {
                transfer::check_len(values.len(), self.len())?;
                transfer::read_into(values, |bytes| self.raw.read(bytes))
            }

            /// As [`write`](Self::write), on a chosen stream.
            pub fn write_on(&self, stream: &Stream, values: &[T]) -> Result<()> {
                transfer::check_len(values.len(), self.len())?;
                self.raw.write(stream, &umbel_lang::bytes::of(values))
            }

            /// As [`fill`](Self::fill), on a chosen stream.
            pub fn fill_on(&self, stream: &Stream, value: T) -> Result<()> {
                self.raw.fill(stream, &umbel_lang::bytes::of(&[value]))
            }

            /// As [`copy_from`](Self::copy_from), on a chosen stream.
            pub fn copy_from_on(&self, stream: &Stream, from: &Self) -> Result<()> {
                self.raw.copy_from(stream, &from.raw)
            }

            /// Inside a kernel, this resource as the kernel sees it. The compiled kernel keeps it alive. Indexing it
            /// there does the same.
            #[track_caller]
            pub fn capture(&self) -> $kernel {
                self.captured.get()
            }
        }

        impl<$($generics)*, I> std::ops::Index<I> for $host
        where
            Captured<$kernel>: std::ops::Index<I>,
        {
            type Output = <Captured<$kernel> as std::ops::Index<I>>::Output;

            #[track_caller]
            fn index(&self, index: I) -> &Self::Output {
                &self.captured[index]
            }
        }

        impl<$($generics)*, I> std::ops::IndexMut<I> for $host
        where
            Captured<$kernel>: std::ops::IndexMut<I>,
        {
            #[track_caller]
            fn index_mut(&mut self, index: I) -> &mut Self::Output {
                &mut self.captured[index]
            }
        }

        impl<$($generics)*> Clone for $host {
            fn clone(&self) -> Self {
                Self { raw: self.raw.clone(), captured: self.captured.clone() }
            }
        }

        impl<$($generics)*> std::fmt::Debug for $host {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.raw.fmt(f)
            }
        }
    };
}
pub(super) use transfers;
