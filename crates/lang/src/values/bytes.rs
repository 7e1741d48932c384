//! Slices of values as the bytes that a device holds.

use std::{borrow::Cow, slice};

use super::Value;

/// The bytes of these values, with zeros for padding. Plain values are not copied.
pub fn of<T: Value>(values: &[T]) -> Cow<'_, [u8]> {
    if T::PLAIN {
        // SAFETY: a plain type has no padding, so every byte of the slice is initialised.
        return Cow::Borrowed(unsafe { slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) });
    }
    let mut bytes = vec![0; size_of_val(values)];
    values.iter().enumerate().for_each(|(index, value)| value.write(&mut bytes[index * size_of::<T>()..]));
    Cow::Owned(bytes)
}

/// The memory of these values, if any bytes may be written to it.
pub fn of_mut<T: Value>(values: &mut [T]) -> Option<&mut [u8]> {
    // SAFETY: a plain type has no padding, and any bytes are a value of it.
    T::PLAIN.then(|| unsafe { slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(values)) })
}

/// Fills `values` from the start of `bytes`. Panics if they are too few.
pub fn read_into<T: Value>(bytes: &[u8], values: &mut [T]) {
    match of_mut(values) {
        Some(memory) => memory.copy_from_slice(&bytes[..memory.len()]),
        None => {
            values.iter_mut().enumerate().for_each(|(index, value)| *value = T::read(&bytes[index * size_of::<T>()..]))
        }
    }
}

/// As many values as `bytes` holds in full.
pub fn to_vec<T: Value>(bytes: &[u8]) -> Vec<T> {
    let mut values = vec![zeroed(); bytes.len().checked_div(size_of::<T>()).unwrap_or(0)];
    read_into(bytes, &mut values);
    values
}

/// The value that new device memory holds.
pub fn zeroed<T: Value>() -> T {
    T::read(&vec![0; size_of::<T>()])
}
