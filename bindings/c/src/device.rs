//! Devices and streams.

use std::{
    ffi::{CString, c_char},
    ptr,
};

use umbel::{Config, Context, Device, Stream};

use crate::status::{UmbelStatus, call, create, given, list, release, text, to_c};

/// Somewhere that kernels run.
pub struct UmbelDevice {
    pub(crate) device: Device,
    id: CString,
}

/// A queue of work, which behaves as if it ran one command at a time.
pub struct UmbelStream(Stream);

/// One option of a device.
#[repr(C)]
pub struct UmbelOption {
    /// Its name, such as "threads".
    pub name: *const c_char,
    /// Its value.
    pub value: *const c_char,
}

pub(crate) fn stream_or_default<'a>(stream: Option<&'a UmbelStream>, device: &'a Device) -> &'a Stream {
    stream.map_or(device.default_stream(), |stream| &stream.0)
}

/// Opens a device by a name such as "cpu", "vulkan" or "cuda:1". A null name opens the best that can compile kernels.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn umbel_device_open(
    name: *const c_char,
    options: *const UmbelOption,
    option_count: usize,
    result: Option<&mut *mut UmbelDevice>,
) -> UmbelStatus {
    // SAFETY: the caller's pointers are valid or null.
    create(result, || unsafe {
        let mut config = Config::new();
        for option in list(options, option_count, "options")? {
            config = config.with(text(option.name, "an option's name")?, text(option.value, "an option's value")?);
        }
        let device = match name.is_null() {
            true => Context::new().best_device(&config)?,
            false => Context::new().create_device(text(name, "name")?, &config)?,
        };
        Ok(UmbelDevice { id: to_c(&device.info().id), device })
    })
}

/// The name that opens this device again. It is valid while the device is, and null for a null device.
#[unsafe(no_mangle)]
pub extern "C" fn umbel_device_id(device: Option<&UmbelDevice>) -> *const c_char {
    device.map_or(ptr::null(), |device| device.id.as_ptr())
}

/// Its CUcontext, VkDevice, MTLDevice or ID3D12Device; or 0 if it has none.
#[unsafe(no_mangle)]
pub extern "C" fn umbel_device_native_handle(device: Option<&UmbelDevice>) -> u64 {
    device.and_then(|device| device.device.native_handle()).unwrap_or(0)
}

/// Waits for the device's default stream, and reports any fault.
#[unsafe(no_mangle)]
pub extern "C" fn umbel_device_wait(device: Option<&UmbelDevice>) -> UmbelStatus {
    call(|| given(device, "device")?.device.wait())
}

/// Releases a device.
#[unsafe(no_mangle)]
pub extern "C" fn umbel_device_release(device: Option<Box<UmbelDevice>>) {
    release(device);
}

/// Makes a stream, whose work may overlap that of the others. Umbel orders streams that share a resource.
#[unsafe(no_mangle)]
pub extern "C" fn umbel_stream_create(
    device: Option<&UmbelDevice>,
    result: Option<&mut *mut UmbelStream>,
) -> UmbelStatus {
    create(result, || given(device, "device")?.device.create_stream().map(UmbelStream))
}

/// Its CUstream, VkQueue, MTLCommandQueue or ID3D12CommandQueue; or 0 if it has none.
#[unsafe(no_mangle)]
pub extern "C" fn umbel_stream_native_handle(stream: Option<&UmbelStream>) -> u64 {
    stream.and_then(|stream| stream.0.native_handle()).unwrap_or(0)
}

/// Waits for the stream's work so far, and reports any fault.
#[unsafe(no_mangle)]
pub extern "C" fn umbel_stream_wait(stream: Option<&UmbelStream>) -> UmbelStatus {
    call(|| given(stream, "stream")?.0.wait())
}

/// Releases a stream. Its work goes on.
#[unsafe(no_mangle)]
pub extern "C" fn umbel_stream_release(stream: Option<Box<UmbelStream>>) {
    release(stream);
}
