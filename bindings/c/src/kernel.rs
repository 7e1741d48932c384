//! Saved kernels, shaders and dispatches.

use std::{
    ffi::{CString, c_char, c_void},
    ptr,
};

use smallvec::SmallVec;
use umbel::{
    Error, Result, SavedKernel,
    raw::{Argument, Shader},
};

use crate::{
    UmbelDevice, UmbelResource, UmbelStream,
    device::stream_or_default,
    status::{UmbelStatus, call, create, given, list, release, text, to_c},
};

/// A saved kernel that has been read and verified.
pub struct UmbelKernel {
    saved: SavedKernel,
    name: CString,
    signature: CString,
}

/// A kernel that is ready to run on one device.
pub struct UmbelShader(Shader);

/// What a dispatch passes for one parameter: a resource, or else the bytes of a value.
#[repr(C)]
pub struct UmbelArgument {
    /// A buffer, an array or an image; or null for a value.
    pub resource: *const UmbelResource,
    /// A value, laid out as C has it. A vector or matrix is an array with no padding.
    pub value: *const c_void,
    /// The bytes of the value.
    pub size: usize,
}

impl From<SavedKernel> for UmbelKernel {
    fn from(saved: SavedKernel) -> Self {
        Self { name: to_c(saved.name()), signature: to_c(&saved.signature()), saved }
    }
}

/// Reads a saved kernel. Any file is safe to open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn umbel_kernel_open(path: *const c_char, result: Option<&mut *mut UmbelKernel>) -> UmbelStatus {
    // SAFETY: the caller's pointer is valid or null.
    create(result, || Ok(SavedKernel::open(unsafe { text(path, "path") }?)?.into()))
}

/// Reads a saved kernel from the bytes of its file, which are free again on return.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn umbel_kernel_from_bytes(
    bytes: *const c_void,
    size: usize,
    result: Option<&mut *mut UmbelKernel>,
) -> UmbelStatus {
    // SAFETY: the caller's pointer is valid or null.
    create(result, || Ok(SavedKernel::from_bytes(unsafe { list(bytes.cast(), size, "bytes") }?)?.into()))
}

/// The kernel's name. It is valid while the kernel is, and null for a null kernel.
#[unsafe(no_mangle)]
pub extern "C" fn umbel_kernel_name(kernel: Option<&UmbelKernel>) -> *const c_char {
    kernel.map_or(ptr::null(), |kernel| kernel.name.as_ptr())
}

/// The types of its parameters, such as "buffer [f32; 3], mut array 2 f32, u32". It is valid as the name is.
#[unsafe(no_mangle)]
pub extern "C" fn umbel_kernel_signature(kernel: Option<&UmbelKernel>) -> *const c_char {
    kernel.map_or(ptr::null(), |kernel| kernel.signature.as_ptr())
}

/// Releases a kernel.
#[unsafe(no_mangle)]
pub extern "C" fn umbel_kernel_release(kernel: Option<Box<UmbelKernel>>) {
    release(kernel);
}

fn check_signature(saved: &SavedKernel, expected: &str) -> Result<()> {
    let (found, squeezed) = (saved.signature(), |text: &str| text.split_whitespace().collect::<String>());
    if squeezed(&found) == squeezed(expected) {
        return Ok(());
    }
    Err(Error::Invalid(format!("kernel `{}` takes ({found}), but the program expects ({expected})", saved.name())))
}

/// Makes a kernel ready to run, if it has the `signature` that the program expects. A null signature takes any.
///
/// With `trusted` it uses the file's compiled code where that fits, and allows a kernel without bounds checks. The file
/// is then trusted like a shared library. Without, it compiles the IR, which is safe for a file from anywhere.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn umbel_shader_load(
    device: Option<&UmbelDevice>,
    kernel: Option<&UmbelKernel>,
    signature: *const c_char,
    trusted: bool,
    result: Option<&mut *mut UmbelShader>,
) -> UmbelStatus {
    // SAFETY: the caller's pointer is valid or null, and with `trusted` the caller vouches for the file.
    create(result, || unsafe {
        let (device, saved) = (&given(device, "device")?.device, &given(kernel, "kernel")?.saved);
        if !signature.is_null() {
            check_signature(saved, text(signature, "signature")?)?;
        }
        if trusted { Shader::load_trusted(device, saved) } else { Shader::load(device, saved) }.map(UmbelShader)
    })
}

/// Queues a run of `x` by `y` by `z` threads, with one argument for each parameter. A null stream is the device's
/// default one. The next wait or read reports any fault.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn umbel_shader_dispatch(
    shader: Option<&UmbelShader>,
    stream: Option<&UmbelStream>,
    x: u32,
    y: u32,
    z: u32,
    arguments: *const UmbelArgument,
    argument_count: usize,
) -> UmbelStatus {
    // SAFETY: the caller's pointers are valid or null.
    call(|| unsafe {
        let (shader, mut passed) = (&given(shader, "shader")?.0, SmallVec::<[Argument<'_>; 16]>::new());
        for argument in list(arguments, argument_count, "arguments")? {
            passed.push(match argument.resource.as_ref() {
                Some(resource) => resource.as_argument(),
                None => Argument::Value(list(argument.value.cast(), argument.size, "an argument's value")?),
            });
        }
        shader.dispatch(stream_or_default(stream, shader.device()), [x, y, z], &passed)
    })
}

/// Releases a shader.
#[unsafe(no_mangle)]
pub extern "C" fn umbel_shader_release(shader: Option<Box<UmbelShader>>) {
    release(shader);
}
