//! DLPack's capsules, of version 1 and from before it had versions. What they describe is Python's business.

use std::{
    ffi::{CStr, c_void},
    ptr::{self, NonNull},
    slice,
};

use pyo3::{exceptions::PyBufferError, ffi, prelude::*, types::PyCapsule};

use crate::calling::release_from_outside;

/// `DLTensor`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensor`.
#[repr(C)]
struct Legacy {
    tensor: Tensor,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
    flags: u64,
    tensor: Tensor,
}

trait Managed: Sized + 'static {
    /// The capsule's name, and that which a consumer gives it when it takes the tensor.
    const NAME: &CStr;
    const USED: &CStr;

    fn new(tensor: Tensor, flags: u64) -> Self;
    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)>;
}

impl Managed for Legacy {
    const NAME: &CStr = c"dltensor";
    const USED: &CStr = c"used_dltensor";

    fn new(tensor: Tensor, _: u64) -> Self {
        Self { tensor, context: ptr::null_mut(), deleter: Some(delete::<Self>) }
    }

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }
}

impl Managed for Versioned {
    const NAME: &CStr = c"dltensor_versioned";
    const USED: &CStr = c"used_dltensor_versioned";

    fn new(tensor: Tensor, flags: u64) -> Self {
        Self { version: [1, 0], context: ptr::null_mut(), deleter: Some(delete::<Self>), flags, tensor }
    }

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }
}

/// The address, the device's type and number, the type's code and bits, the shape, the strides in scalars, the flags.
type Description = (usize, (i32, i32), (u8, u8), Vec<i64>, Option<Vec<i64>>, u64);

/// A managed tensor, and what it points to.
#[repr(C)]
struct Export<M> {
    managed: M,
    _axes: (Vec<i64>, Option<Vec<i64>>),
    owner: Py<PyAny>,
}

unsafe extern "C" fn delete<M>(managed: *mut M) {
    // SAFETY: it is the first field of an `Export` that `export` boxed, and a deleter is called once.
    release_from_outside(unsafe { Box::from_raw(managed.cast::<Export<M>>()) }.owner);
}

/// Frees the tensor of a capsule that no consumer took.
unsafe extern "C" fn delete_unused<M: Managed>(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes the capsule, which owns its tensor for as long as it has its first name.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, M::NAME.as_ptr()) == 1 {
            delete::<M>(ffi::PyCapsule_GetPointer(capsule, M::NAME.as_ptr()).cast());
        }
    }
}

fn export<M: Managed>(owner: Bound<'_, PyAny>, description: Description) -> PyResult<Bound<'_, PyCapsule>> {
    let (py, (address, device, (code, bits), shape, strides, flags)) = (owner.py(), description);
    if strides.as_ref().is_some_and(|strides| strides.len() != shape.len()) {
        return Err(PyBufferError::new_err("the strides do not go with the shape"));
    }
    let tensor = Tensor {
        data: address as *mut c_void,
        device: device.into(),
        rank: shape.len() as i32,
        code,
        bits,
        lanes: 1,
        shape: shape.as_ptr(),
        strides: strides.as_deref().map_or(ptr::null(), <[i64]>::as_ptr),
        byte_offset: 0,
    };
    let export = Box::new(Export { managed: M::new(tensor, flags), _axes: (shape, strides), owner: owner.unbind() });
    let pointer = NonNull::from(Box::leak(export)).cast();
    // SAFETY: the pointer stays valid until the destructor or the consumer frees it.
    unsafe { PyCapsule::new_with_pointer_and_destructor(py, pointer, M::NAME, Some(delete_unused::<M>)) }
}

/// A capsule for memory that `owner` keeps allocated.
#[pyfunction]
fn export_dlpack(owner: Bound<'_, PyAny>, tensor: Description, versioned: bool) -> PyResult<Bound<'_, PyCapsule>> {
    if versioned { export::<Versioned>(owner, tensor) } else { export::<Legacy>(owner, tensor) }
}

/// Another library's tensor, which is handed back when this is dropped.
struct Taken<M: Managed>(NonNull<M>);

// SAFETY: DLPack lets any thread call the deleter.
unsafe impl<M: Managed> Send for Taken<M> {}

impl<M: Managed> Taken<M> {
    fn from(capsule: &Bound<'_, PyCapsule>) -> PyResult<Self> {
        let pointer = capsule.pointer_checked(Some(M::NAME))?;
        // SAFETY: it is a valid capsule, and the name is static.
        unsafe { ffi::PyCapsule_SetName(capsule.as_ptr(), M::USED.as_ptr()) };
        Ok(Self(pointer.cast()))
    }

    fn get(&self) -> &M {
        // SAFETY: the capsule's name promised a tensor of this kind, which lives until its deleter is called.
        unsafe { self.0.as_ref() }
    }
}

impl<M: Managed> Drop for Taken<M> {
    fn drop(&mut self) {
        if let Some(deleter) = self.get().deleter() {
            // SAFETY: the tensor is ours, and is not used again.
            unsafe { deleter(self.0.as_ptr()) }
        }
    }
}

fn describe(tensor: &Tensor, flags: u64) -> PyResult<Description> {
    let &Tensor { data, device, rank, code, bits, lanes, shape, strides, byte_offset } = tensor;
    if lanes != 1 || rank < 0 {
        return Err(PyBufferError::new_err(format!("a DLPack tensor of {lanes} lanes and {rank} axes cannot be used")));
    }
    // SAFETY: each array that a tensor has is as long as its rank.
    let axes =
        |start: *const i64| (!start.is_null()).then(|| unsafe { slice::from_raw_parts(start, rank as usize) }.into());
    let address = data.expose_provenance() + byte_offset as usize;
    Ok((address, device.into(), (code, bits), axes(shape).unwrap_or_default(), axes(strides), flags))
}

/// Takes a capsule's tensor, and gives an object that keeps its memory allocated.
#[pyfunction]
fn import_dlpack<'py>(capsule: &Bound<'py, PyCapsule>) -> PyResult<(Bound<'py, PyCapsule>, Description)> {
    let (description, taken): (_, Box<dyn Send>) = if capsule.is_valid_checked(Some(Versioned::NAME)) {
        let taken = Taken::<Versioned>::from(capsule)?;
        let major = taken.get().version[0];
        if major != 1 {
            return Err(PyBufferError::new_err(format!("the tensor is of DLPack {major}, and Umbel knows DLPack 1")));
        }
        (describe(&taken.get().tensor, taken.get().flags)?, Box::new(taken))
    } else if capsule.is_valid_checked(Some(Legacy::NAME)) {
        let taken = Taken::<Legacy>::from(capsule)?;
        (describe(&taken.get().tensor, 0)?, Box::new(taken))
    } else {
        return Err(PyBufferError::new_err("the capsule holds no DLPack tensor, or its tensor has been taken"));
    };
    Ok((PyCapsule::new_with_value(capsule.py(), taken, c"umbel.tensor")?, description))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(export_dlpack, module)?)?;
    module.add_function(wrap_pyfunction!(import_dlpack, module)?)
}
