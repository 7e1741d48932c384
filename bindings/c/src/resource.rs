//! Buffers, arrays and images.

use std::{
    ffi::{c_char, c_void},
    ptr::NonNull,
};

use umbel::{
    Error, Format, Result,
    raw::{Argument, Array, Buffer, Image, Loan, ir::Layout},
};

use crate::{
    UmbelDevice, UmbelStream,
    device::stream_or_default,
    status::{UmbelStatus, call, check_list, create, given, list, text},
};

/// A buffer, an array or an image, or a view of one. Views share memory and keep it alive.
pub struct UmbelResource(Kind);

enum Kind {
    Buffer(Buffer),
    Lent(Loan),
    Array(Array),
    Image(Image),
}

/// Where a resource lies in the platform's own terms.
#[repr(C)]
pub struct UmbelNativeResource {
    /// The whole allocation: an address, a CUdeviceptr, a VkBuffer or VkImage, an MTLBuffer or MTLTexture, or an
    /// ID3D12Resource.
    pub handle: u64,
    /// The bytes from its start to the first element of the view.
    pub offset: u64,
    /// Whether the handle is of the platform's kind of image.
    pub is_texture: bool,
}

impl UmbelResource {
    pub(crate) fn as_argument(&self) -> Argument<'_> {
        match &self.0 {
            Kind::Buffer(buffer) => Argument::Buffer(buffer),
            Kind::Lent(loan) => Argument::Buffer(loan.buffer()),
            Kind::Array(array) => Argument::Array(array),
            Kind::Image(image) => Argument::Image(image),
        }
    }

    /// Its elements in a row. Others would need a copying kernel, which a program without a compiler cannot have.
    fn as_buffer(&self) -> Result<&Buffer> {
        match &self.0 {
            Kind::Buffer(buffer) => Ok(buffer),
            Kind::Lent(loan) => Ok(loan.buffer()),
            Kind::Array(array) => array.as_buffer().ok_or_else(|| {
                Error::Invalid(format!("the elements of {array:?} are not in order in memory; use its buffer"))
            }),
            Kind::Image(image) => Err(Error::Invalid(format!("{image:?} is not a buffer"))),
        }
    }
}

/// # Safety
///
/// As for [`text`].
unsafe fn layout(element: *const c_char) -> Result<Layout> {
    // SAFETY: the caller's promise.
    let element = unsafe { text(element, "element") }?;
    element.parse().map_err(|error| Error::Invalid(format!("`{element:.80}` is not a type: {error}")))
}

fn as_memory(start: *mut c_void, size: usize, name: &str) -> Result<NonNull<[u8]>> {
    check_list(start.cast::<u8>(), size, name)?;
    Ok(NonNull::slice_from_raw_parts(NonNull::new(start.cast()).unwrap_or(NonNull::dangling()), size))
}

/// Makes a buffer of `len` zeros. `element` is a type as in a signature, such as "f32" or "{[f32; 3], u32}".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn umbel_buffer_create(
    device: Option<&UmbelDevice>,
    element: *const c_char,
    len: usize,
    result: Option<&mut *mut UmbelResource>,
) -> UmbelStatus {
    create(result, || {
        // SAFETY: the caller's pointer is valid or null.
        let element = unsafe { layout(element) }?;
        Ok(UmbelResource(Kind::Buffer(Buffer::new(&given(device, "device")?.device, element, len)?)))
    })
}

/// Lends `size` bytes of the host's memory to the device, as a buffer. "cpu" mostly works in place; otherwise they are
/// copied in now and back at the end. Leave them alone until the buffer is released, which waits for all work on it and
/// ends its views too. Unless it is `writable`, a command that may change it is an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn umbel_buffer_wrap_host_memory(
    device: Option<&UmbelDevice>,
    element: *const c_char,
    memory: *mut c_void,
    size: usize,
    writable: bool,
    result: Option<&mut *mut UmbelResource>,
) -> UmbelStatus {
    // SAFETY: the caller's pointers are valid or null, and the memory is left alone until the loan is dropped.
    create(result, || unsafe {
        let (device, memory) = (&given(device, "device")?.device, as_memory(memory, size, "memory")?);
        Ok(UmbelResource(Kind::Lent(Loan::new(device, layout(element)?, memory, writable)?)))
    })
}

/// Makes a buffer of `len` elements at a CUdeviceptr of the GPU's primary context. Umbel never frees it. No other
/// buffer may cover that memory, which must stay allocated until Umbel's work on it has been waited for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn umbel_buffer_wrap_device_memory(
    device: Option<&UmbelDevice>,
    element: *const c_char,
    address: u64,
    len: usize,
    result: Option<&mut *mut UmbelResource>,
) -> UmbelStatus {
    // SAFETY: the caller's pointer is valid or null, and the caller vouches for the memory.
    create(result, || unsafe {
        let device = &given(device, "device")?.device;
        Ok(UmbelResource(Kind::Buffer(Buffer::over_device_memory(device, layout(element)?, address, len)?)))
    })
}

/// Makes a view of `len` elements of a buffer, from element `start`.
#[unsafe(no_mangle)]
pub extern "C" fn umbel_buffer_slice(
    buffer: Option<&UmbelResource>,
    start: usize,
    len: usize,
    result: Option<&mut *mut UmbelResource>,
) -> UmbelStatus {
    let slice = || given(buffer, "buffer")?.as_buffer()?.slice(start..start.saturating_add(len));
    create(result, || Ok(UmbelResource(Kind::Buffer(slice()?))))
}

/// Makes a view of a buffer as an array of 1 to 4 axes. Its elements are those at `first` plus the sum of each
/// coordinate times its stride. With null `strides` they lie in order from `first`, with the last axis adjacent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn umbel_array_create(
    buffer: Option<&UmbelResource>,
    rank: usize,
    shape: *const usize,
    strides: *const i64,
    first: usize,
    result: Option<&mut *mut UmbelResource>,
) -> UmbelStatus {
    // SAFETY: the caller's pointers are valid or null.
    create(result, || unsafe {
        let (buffer, shape) = (given(buffer, "buffer")?.as_buffer()?, list(shape, rank, "shape")?);
        let end = shape.iter().fold(1, |len: usize, &extent| len.saturating_mul(extent)).saturating_add(first);
        Ok(UmbelResource(Kind::Array(match strides.is_null() {
            true => Array::from_buffer(&buffer.slice(first..end)?, shape)?,
            false => Array::strided(buffer, shape, list(strides, rank, "strides")?, first)?,
        })))
    })
}

/// Makes an image of zeros, in a format such as "Rgba8Unorm" or "R32Float". `size` is the width, the height and, if
/// `rank` is 3, the depth.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn umbel_image_create(
    device: Option<&UmbelDevice>,
    format: *const c_char,
    rank: usize,
    size: *const u32,
    result: Option<&mut *mut UmbelResource>,
) -> UmbelStatus {
    // SAFETY: the caller's pointers are valid or null.
    create(result, || unsafe {
        let (device, name) = (&given(device, "device")?.device, text(format, "format")?);
        let unknown = || Error::Invalid(format!("there is no format `{name}`; there are {:?}", Format::ALL));
        let format = Format::ALL.iter().find(|format| format!("{format:?}") == name).ok_or_else(unknown)?;
        Ok(UmbelResource(Kind::Image(Image::new(device, *format, list(size, rank, "size")?)?)))
    })
}

/// Queues a copy of `size` bytes into all of a resource. They are free again on return. An image's rows come top first,
/// with no gaps. A null stream is the device's default one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn umbel_resource_write(
    resource: Option<&UmbelResource>,
    stream: Option<&UmbelStream>,
    bytes: *const c_void,
    size: usize,
) -> UmbelStatus {
    call(|| {
        // SAFETY: the caller's pointer is valid or null.
        let (resource, bytes) = (given(resource, "resource")?, unsafe { list(bytes.cast(), size, "bytes") }?);
        if let Kind::Image(image) = &resource.0 {
            return image.write(stream_or_default(stream, image.device()), bytes);
        }
        let buffer = resource.as_buffer()?;
        buffer.write(stream_or_default(stream, buffer.device()), bytes)
    })
}

/// Waits for the work that writes a resource, copies all of its `size` bytes out, and reports any fault.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn umbel_resource_read(
    resource: Option<&UmbelResource>,
    bytes: *mut c_void,
    size: usize,
) -> UmbelStatus {
    call(|| {
        // SAFETY: the caller's pointer is valid or null.
        let (resource, bytes) = (given(resource, "resource")?, unsafe { as_memory(bytes, size, "bytes")?.as_mut() });
        match &resource.0 {
            Kind::Image(image) => image.read(bytes),
            _ => resource.as_buffer()?.read(bytes),
        }
    })
}

/// Queues a copy between two buffers of one type and length, which may overlap; two images of one size and format; or a
/// buffer and an image of as many bytes. A null stream is the device's default one.
#[unsafe(no_mangle)]
pub extern "C" fn umbel_resource_copy(
    to: Option<&UmbelResource>,
    from: Option<&UmbelResource>,
    stream: Option<&UmbelStream>,
) -> UmbelStatus {
    call(|| {
        let (to, from) = (given(to, "to")?, given(from, "from")?);
        match (&to.0, &from.0) {
            (Kind::Image(to), Kind::Image(from)) => to.copy_from(stream_or_default(stream, to.device()), from),
            (Kind::Image(to), _) => to.copy_from_buffer(stream_or_default(stream, to.device()), from.as_buffer()?),
            (_, Kind::Image(from)) => from.copy_to_buffer(stream_or_default(stream, from.device()), to.as_buffer()?),
            _ => {
                let to = to.as_buffer()?;
                to.copy_from(stream_or_default(stream, to.device()), from.as_buffer()?)
            }
        }
    })
}

/// Says where a resource lies. Umbel cannot see what is done with that, so order the work against Umbel's yourself.
#[unsafe(no_mangle)]
pub extern "C" fn umbel_resource_native_handle(
    resource: Option<&UmbelResource>,
    result: Option<&mut UmbelNativeResource>,
) -> UmbelStatus {
    call(|| {
        let resource = given(resource, "resource")?;
        let native = match &resource.0 {
            Kind::Array(array) => array.native_handle(),
            Kind::Image(image) => image.native_handle(),
            _ => resource.as_buffer()?.native_handle(),
        };
        let native = native.ok_or_else(|| Error::Unavailable("this device has no native handles".into()))?;
        *given(result, "result")? =
            UmbelNativeResource { handle: native.handle, offset: native.offset, is_texture: native.is_texture };
        Ok(())
    })
}

/// Releases a resource. For the host's own memory it first waits, and reports any fault; nothing else can fail.
#[unsafe(no_mangle)]
pub extern "C" fn umbel_resource_release(resource: Option<Box<UmbelResource>>) -> UmbelStatus {
    call(|| match resource.map(|resource| resource.0) {
        Some(Kind::Lent(loan)) => loan.end(),
        _ => Ok(()),
    })
}
