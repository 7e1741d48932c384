//! Buffers and images.

use std::{any::Any, sync::Arc};

use umbel_backend::{Error, ImageShape, Result};
use umbel_ir::Format;
use wgpu::{BufferUsages, TextureFormat, TextureUsages};

use crate::{
    gpu::Gpu,
    run::bind_groups::{BindGroups, Identity},
};

/// What Umbel does with any buffer.
pub(crate) const BUFFER_USAGES: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);
/// What Umbel may do with any native image.
pub(crate) const IMAGE_USAGES: TextureUsages = TextureUsages::STORAGE_BINDING
    .union(TextureUsages::TEXTURE_BINDING)
    .union(TextureUsages::COPY_SRC)
    .union(TextureUsages::COPY_DST);

pub(crate) struct Buffer {
    /// Its size is a multiple of 4, and not 0.
    pub raw: wgpu::Buffer,
    pub identity: Identity,
    pub mirror: crate::run::Mirror,
}

impl umbel_backend::Buffer for Buffer {
    fn native_handle(&self) -> Option<u64> {
        crate::native::buffer(&self.raw)
    }
}

impl Buffer {
    pub fn new(gpu: &Gpu, groups: &Arc<BindGroups>, size: u64) -> Result<Self> {
        // An application may draw from it.
        let usage = BUFFER_USAGES | BufferUsages::VERTEX | BufferUsages::INDEX;
        Ok(Self {
            raw: gpu.create_buffer(size.max(1).next_multiple_of(16), usage)?,
            identity: groups.identity(),
            mirror: Default::default(),
        })
    }
}

pub(crate) struct Image {
    pub raw: wgpu::Texture,
    pub view: wgpu::TextureView,
    pub shape: ImageShape,
    pub identity: Identity,
}

impl umbel_backend::Image for Image {
    fn native_handle(&self) -> Option<u64> {
        crate::native::texture(&self.raw)
    }
}

impl Image {
    /// The first mip level of a texture with this shape.
    pub fn over(gpu: &Gpu, groups: &Arc<BindGroups>, raw: wgpu::Texture, shape: ImageShape) -> Result<Self> {
        let descriptor = wgpu::TextureViewDescriptor { mip_level_count: Some(1), ..Default::default() };
        let view = gpu.guard(0, || raw.create_view(&descriptor))?;
        Ok(Self { raw, view, shape, identity: groups.identity() })
    }
}

/// This back end's own object behind one of the contract's.
pub(crate) fn own<T: Any>(object: &dyn Any) -> Result<&T> {
    object.downcast_ref().ok_or_else(|| Error::unsupported("this is not of a `vulkan`, `metal` or `dx12` device"))
}

macro_rules! formats {
    ($($format:ident)*) => {
        /// The format of a native image. sRGB has none, as no API lets a compute shader write it.
        pub(crate) fn texture_format(format: Format) -> Option<(TextureFormat, naga::StorageFormat)> {
            match format {
                $(Format::$format => Some((TextureFormat::$format, naga::StorageFormat::$format)),)*
                _ => None,
            }
        }
    };
}

formats! {
    R8Unorm Rg8Unorm Rgba8Unorm R16Unorm Rg16Unorm Rgba16Unorm R16Float Rg16Float Rgba16Float
    R32Float Rg32Float Rgba32Float R32Uint Rg32Uint Rgba32Uint R32Sint Rg32Sint Rgba32Sint
}
