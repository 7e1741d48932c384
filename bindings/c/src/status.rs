//! How errors, objects and text cross to C and back.

use std::{
    cell::RefCell,
    ffi::{CStr, CString, c_char},
    panic::{AssertUnwindSafe, catch_unwind},
    slice,
};

use umbel::{Error, Result};

/// How a call ended. Later releases may add to these.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UmbelStatus {
    /// It succeeded.
    Ok = 0,
    /// There is no such back end, or it lacks a driver, a compiler or its hardware.
    Unavailable = 1,
    /// An option, a size, a signature or an argument is wrong.
    Invalid = 2,
    /// The request is past a limit of the device, or needs a feature that it lacks.
    Unsupported = 3,
    /// An allocation failed.
    OutOfMemory = 4,
    /// A thread of a dispatch was stopped, as for an index out of range.
    Fault = 5,
    /// The device cannot be used any more.
    Lost = 6,
    /// A file could not be read, or is not what it should be.
    File = 7,
    /// Anything else, such as a bug in Umbel or in a driver.
    Other = 8,
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// The message of the last call that failed on this thread. It is valid until the next one that does.
#[unsafe(no_mangle)]
pub extern "C" fn umbel_last_error() -> *const c_char {
    LAST_ERROR.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn umbel_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Runs the body of a function, and keeps its error. No panic gets past it.
pub(crate) fn call(body: impl FnOnce() -> Result<()>) -> UmbelStatus {
    let panicked = |_| Err(Error::Internal("Umbel panicked".into()));
    let Err(error) = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(panicked) else { return UmbelStatus::Ok };
    // While the thread ends there is nowhere to keep it.
    let _ = LAST_ERROR.try_with(|message| message.replace(to_c(&error.to_string())));
    match error {
        Error::Unavailable(_) => UmbelStatus::Unavailable,
        Error::Invalid(_) | Error::Compile { .. } => UmbelStatus::Invalid,
        Error::Unsupported { .. } => UmbelStatus::Unsupported,
        Error::OutOfMemory { .. } => UmbelStatus::OutOfMemory,
        Error::Fault(_) => UmbelStatus::Fault,
        Error::Lost(_) => UmbelStatus::Lost,
        Error::File { .. } => UmbelStatus::File,
        _ => UmbelStatus::Other,
    }
}

/// Runs the body of a function that makes an object, and hands that over.
pub(crate) fn create<T>(result: Option<&mut *mut T>, body: impl FnOnce() -> Result<T>) -> UmbelStatus {
    call(|| {
        let result = given(result, "result")?;
        *result = Box::into_raw(Box::new(body()?));
        Ok(())
    })
}

pub(crate) fn release<T>(object: Option<Box<T>>) {
    call(|| {
        drop(object);
        Ok(())
    });
}

pub(crate) fn given<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| Error::Invalid(format!("`{name}` is null")))
}

pub(crate) fn to_c(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// # Safety
///
/// `text` is null or ends in a zero byte.
pub(crate) unsafe fn text<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller's promise.
    let text = given((!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }), name)?;
    text.to_str().map_err(|_| Error::Invalid(format!("`{name}` is not UTF-8")))
}

/// Refuses a list that no valid pointer could have. An empty one may be null.
pub(crate) fn check_list<T>(start: *const T, len: usize, name: &str) -> Result<()> {
    given((len == 0 || !start.is_null()).then_some(()), name)?;
    match len.checked_mul(size_of::<T>()).is_some_and(|size| size <= isize::MAX as usize) {
        true => Ok(()),
        false => Err(Error::Invalid(format!("`{name}` cannot have a length of {len}"))),
    }
}

/// # Safety
///
/// `start` is null or the first of `len` items.
pub(crate) unsafe fn list<'a, T>(start: *const T, len: usize, name: &str) -> Result<&'a [T]> {
    check_list(start, len, name)?;
    // SAFETY: the caller's promise.
    Ok(if len == 0 { &[] } else { unsafe { slice::from_raw_parts(start, len) } })
}
