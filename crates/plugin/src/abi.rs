//! The contract in C. A plugin exports three functions:
//!
//! | Symbol | Type |
//! | --- | --- |
//! | `umbel_abi_version` | [`AbiVersion`] |
//! | `umbel_list_devices` | [`ListDevices`] |
//! | `create_device` | [`CreateDevice`] |
//!
//! - **No allocation crosses.** What goes in is borrowed for the call. What comes out is copied through a [`Sink`], or
//!   is an [`Object`] that the plugin frees itself.
//! - **No panic crosses.** The plugin turns one into an error.
//! - **Commands are C structs, and all else is MessagePack** with named fields, as `messages.rs` has it. Kernels are
//!   [versioned text](umbel_ir::text::to_stored), and kinds of fault their [codes](umbel_ir::FaultKind::code).
//! - **It grows without a new version.** A reader ignores the fields that it does not know, and a new field has a
//!   default. A new function goes at the end of [`Functions`], and is called only if that is large enough.
//!
//! Each function means what the contract's method of its name does, and may be called from any thread.

use std::{ffi::c_void, marker::PhantomData, ptr, slice};

/// Raised by any change that an older plugin or program could misread.
pub const VERSION: u32 = 1;

/// Gives the [`VERSION`] that the plugin was built for. It is called before anything else.
pub type AbiVersion = unsafe extern "C" fn() -> u32;

/// Replies with a description of each device.
pub type ListDevices = unsafe extern "C" fn(reply: Sink<'_>) -> Status;

/// Opens the device that the request names, and replies with its description and target. The functions are static.
pub type CreateDevice = unsafe extern "C" fn(
    request: List<'_, u8>,
    device: &mut Object,
    functions: &mut *const Functions,
    reply: Sink<'_>,
) -> Status;

/// How a call ended.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(u32);

impl Status {
    /// The reply, if there is one, is the result.
    pub const DONE: Self = Self(0);
    /// The reply is an error.
    pub const FAILED: Self = Self(1);
}

/// A device, buffer, image, shader or stream of the plugin's.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Object(pub *mut c_void);

impl Object {
    /// No object.
    pub const NONE: Self = Self(ptr::null_mut());
}

/// Borrowed items. The pointer is aligned and not null, even if there are none.
#[repr(C)]
pub struct List<'a, T> {
    start: *const T,
    len: usize,
    borrow: PhantomData<&'a [T]>,
}

impl<'a, T> From<&'a [T]> for List<'a, T> {
    fn from(items: &'a [T]) -> Self {
        Self { start: items.as_ptr(), len: items.len(), borrow: PhantomData }
    }
}

impl<'a, T> List<'a, T> {
    /// The items.
    pub fn get(&self) -> &'a [T] {
        // SAFETY: it was made from a slice of this lifetime.
        unsafe { slice::from_raw_parts(self.start, self.len) }
    }
}

/// Somewhere that the plugin can append bytes to, during the call.
#[repr(C)]
pub struct Sink<'a> {
    context: *mut c_void,
    append: unsafe extern "C" fn(context: *mut c_void, bytes: List<'_, u8>),
    borrow: PhantomData<&'a mut Vec<u8>>,
}

impl<'a> Sink<'a> {
    /// A sink that grows `bytes` with the allocator of the side that calls this.
    pub fn new(bytes: &'a mut Vec<u8>) -> Self {
        unsafe extern "C" fn append(context: *mut c_void, bytes: List<'_, u8>) {
            // SAFETY: the context is the vector that the sink borrows.
            unsafe { &mut *context.cast::<Vec<u8>>() }.extend_from_slice(bytes.get());
        }
        Self { context: ptr::from_mut(bytes).cast(), append, borrow: PhantomData }
    }

    /// Copies the bytes.
    pub fn append(&mut self, bytes: &[u8]) {
        // SAFETY: the function goes with the context.
        unsafe { (self.append)(self.context, bytes.into()) }
    }
}

/// A [`Binding`](umbel_backend::Binding).
#[repr(C)]
pub struct Binding {
    /// A buffer or an image.
    pub resource: Object,
    /// The first byte of a buffer's range.
    pub start: u64,
    /// The byte after the last.
    pub end: u64,
}

/// A [`Command`](umbel_backend::Command). What its kind does not use is zero or empty.
#[repr(C)]
pub struct Command<'a> {
    /// One of the constants.
    pub kind: u32,
    /// A dispatch's size.
    pub size: [u32; 3],
    /// A dispatch's shader.
    pub shader: Object,
    /// A dispatch's argument block, or what a write writes.
    pub bytes: List<'a, u8>,
    /// A dispatch's resources; or the target, and then a copy's source.
    pub bindings: List<'a, Binding>,
}

#[allow(missing_docs, reason = "each is the variant of its name")]
impl Command<'_> {
    pub const DISPATCH: u32 = 0;
    pub const WRITE: u32 = 1;
    pub const COPY: u32 = 2;
    pub const CLEAR: u32 = 3;
}

/// An [`Order`](umbel_backend::Order).
#[repr(C)]
pub struct Order<'a> {
    /// The command's place in its batch.
    pub index: u32,
    /// Its layer.
    pub layer: u32,
    /// The places of the commands that it follows.
    pub after: List<'a, u32>,
}

/// What a plugin does with its objects. Where a method gives an `Option` of an object, `None` is [`Object::NONE`].
#[repr(C)]
#[allow(missing_docs, reason = "each is the contract's method of its name")]
pub struct Functions {
    /// The size of this struct as the plugin knows it.
    pub size: usize,
    /// Frees an object. Objects are freed in any order.
    pub release: unsafe extern "C" fn(Object),
    pub native_handle: unsafe extern "C" fn(Object, handle: &mut u64) -> bool,

    pub create_buffer: unsafe extern "C" fn(device: Object, size: u64, &mut Object, Sink<'_>) -> Status,
    pub wrap_host_memory:
        unsafe extern "C" fn(device: Object, address: usize, size: usize, &mut Object, Sink<'_>) -> Status,
    pub wrap_device_memory:
        unsafe extern "C" fn(device: Object, address: u64, size: u64, &mut Object, Sink<'_>) -> Status,
    pub create_image: unsafe extern "C" fn(device: Object, shape: List<'_, u8>, &mut Object, Sink<'_>) -> Status,
    /// Replies with the listings. It refuses the kernel if it would lay out the argument block in another size.
    pub compile: unsafe extern "C" fn(
        device: Object,
        kernel: List<'_, u8>,
        argument_size: u32,
        with_listings: bool,
        code: Sink<'_>,
        Sink<'_>,
    ) -> Status,
    pub load:
        unsafe extern "C" fn(device: Object, code: List<'_, u8>, source: List<'_, u8>, &mut Object, Sink<'_>) -> Status,
    pub create_stream: unsafe extern "C" fn(device: Object, &mut Object, Sink<'_>) -> Status,

    pub submit: unsafe extern "C" fn(stream: Object, List<'_, Command<'_>>, Sink<'_>) -> Status,
    pub schedule:
        unsafe extern "C" fn(stream: Object, &Command<'_>, &Order<'_>, stays_open: &mut bool, Sink<'_>) -> Status,
    pub is_idle: unsafe extern "C" fn(stream: Object) -> bool,
    /// Replies with any fault.
    pub read: unsafe extern "C" fn(stream: Object, &Binding, bytes: *mut u8, len: usize, Sink<'_>) -> Status,
    /// Replies with any fault.
    pub wait: unsafe extern "C" fn(stream: Object, Sink<'_>) -> Status,
    pub cancel: unsafe extern "C" fn(stream: Object, Sink<'_>) -> Status,
}

/// Plugins that are already built rely on these.
#[cfg(target_pointer_width = "64")]
const _: () = {
    use std::mem::offset_of;
    assert!(offset_of!(Functions, compile) == 56 && offset_of!(Functions, cancel) == 120);
    assert!(size_of::<Command<'_>>() == 56 && size_of::<Binding>() == 24 && size_of::<Order<'_>>() == 24);
};
