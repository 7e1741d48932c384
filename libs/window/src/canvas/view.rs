//! A camera as kernels see it, and what they keep for each pixel.

use umbel_lang::prelude::*;

use crate::Camera;

/// In a view's space the eye is the origin, x is right, y is down and z is the depth.
#[derive(Clone, Copy, Value)]
#[repr(C)]
pub(super) struct View {
    pub eye: Vec3,
    /// From the world's directions to the view's.
    pub turn: Mat3,
    pub size: UVec2,
    /// The pixels that a length covers at the same depth.
    pub focal: f32,
    pub near: f32,
}

impl View {
    pub fn new(camera: &Camera, size: UVec2) -> Self {
        let focal = 0.5 * size.y as f32 / (0.5 * camera.field_of_view).tan();
        Self { eye: camera.eye(), turn: camera.axes().transpose(), size, focal, near: 0.01 * camera.distance }
    }
}

impl ViewExpr {
    pub fn place(self, world: Float3) -> Float3 {
        self.turn * (world - self.eye)
    }

    /// From x and y over the depth, to pixels.
    pub fn project(self, slope: Float2) -> Float2 {
        slope * self.focal + self.size.cast::<f32>() * 0.5
    }

    /// The point of a pixel's middle at depth 1.
    pub fn ray(self, pixel: Int2) -> Float3 {
        ((pixel.cast::<f32>() + 0.5 - self.size.cast::<f32>() * 0.5) / self.focal).extend(1.0)
    }

    pub fn contains(self, pixel: Int2) -> Bool {
        pixel.cast::<u32>().cmplt(self.size).all()
    }

    pub fn index(self, pixel: Int2) -> UInt {
        pixel.y.cast::<u32>() * self.size.x + pixel.x.cast::<u32>()
    }
}

/// What is seen at a pixel, in two words.
#[derive(Clone, Copy, Value)]
#[repr(C)]
pub(super) struct Surface {
    /// A byte for the square root of each channel, and one for how much of the background it hides.
    colour: u32,
    /// Ten bits for each axis of the view. A surface that light does not affect has a normal of zero.
    normal: u32,
}

impl SurfaceExpr {
    pub fn new(colour: Float4, normal: Float3) -> Self {
        let colour = (colour.saturate().sqrt() * 255.0 + 0.5).cast::<u32>() << uint4(0u32, 8u32, 16u32, 24u32);
        let normal = (normal * 511.0 + 511.5).cast::<u32>() << uint3(0u32, 10u32, 20u32);
        Self { colour: colour.element_sum(), normal: normal.element_sum() }
    }

    pub fn colour(self) -> Float4 {
        ((UInt4::splat(self.colour) >> uint4(0u32, 8u32, 16u32, 24u32) & 255u32).cast::<f32>() / 255.0).powi(2)
    }

    pub fn normal(self) -> Float3 {
        (UInt3::splat(self.normal) >> uint3(0u32, 10u32, 20u32) & 1023u32).cast::<f32>() / 511.0 - 1.0
    }
}
