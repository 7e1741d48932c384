//! The platform's own handles of devices, streams and resources.

use umbel_backend::Binding;

use super::{Array, Buffer, Image, extension::with_backend_stream, memory::Span};
use crate::{Device, Stream};

/// Where a resource lies in the platform's own terms. It is valid while the resource is.
///
/// | Device | `handle` |
/// | --- | --- |
/// | `cpu` | an address |
/// | `cuda` | a `CUdeviceptr` |
/// | `vulkan` | a `VkBuffer` or a `VkImage` |
/// | `metal` | an `MTLBuffer` or an `MTLTexture` |
/// | `dx12` | an `ID3D12Resource` |
///
/// Umbel cannot see what is done with it, so order that work against Umbel's yourself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NativeResource {
    /// The whole allocation.
    pub handle: u64,
    /// The bytes from its start to the first element of the view.
    pub offset: u64,
    /// Whether the handle is of the platform's kind of image. Otherwise an image's rows are packed in a buffer.
    pub is_texture: bool,
}

impl Span<'_> {
    fn native_handle(&self) -> Option<NativeResource> {
        // Only a lost device refuses the copy, and the next call on it says so.
        let _ = self.memory.device.0.mirrors.fetch(self.memory);
        Some(match self.binding() {
            Binding::Buffer(buffer, bytes) => {
                NativeResource { handle: buffer.native_handle()?, offset: bytes.start, is_texture: false }
            }
            Binding::Image(image) => NativeResource { handle: image.native_handle()?, offset: 0, is_texture: true },
        })
    }
}

impl Device {
    /// Its `CUcontext` (the GPU's primary one), `VkDevice`, `MTLDevice` or `ID3D12Device`, which is valid while the
    /// device is. Devices that run on the host have none.
    pub fn native_handle(&self) -> Option<u64> {
        self.0.backend.native_handle()
    }
}

impl Stream {
    /// Its `CUstream`, `VkQueue`, `MTLCommandQueue` or `ID3D12CommandQueue`, which is valid while the stream is. On the
    /// graphics APIs all streams of a device share one queue.
    pub fn native_handle(&self) -> Option<u64> {
        with_backend_stream(self, &[], |stream| stream.native_handle()).ok()?
    }
}

impl Buffer {
    /// Where it lies, if the device tells.
    pub fn native_handle(&self) -> Option<NativeResource> {
        self.span().native_handle()
    }
}

impl Array {
    /// Where the element lies whose coordinates are all 0, if the device tells.
    pub fn native_handle(&self) -> Option<NativeResource> {
        let (lowest, first) = (self.bound().native_handle()?, u64::from(self.first()));
        Some(NativeResource { offset: lowest.offset + first * u64::from(self.element().size()), ..lowest })
    }
}

impl Image {
    /// Where it lies, if the device tells.
    pub fn native_handle(&self) -> Option<NativeResource> {
        self.span().native_handle()
    }
}
