//! Draws line segments into a picture.

use std::path::Path;

use umbel::prelude::*;

const SIZE: [u32; 2] = [800, 500];

/// In a frame that is 1.6 wide and 1 high, with y upwards.
#[derive(Clone, Copy, Value)]
#[repr(C)]
pub struct Stroke {
    pub from: Vec2,
    pub to: Vec2,
    pub colour: Vec3,
    pub radius: f32,
}

#[kernel]
fn paint(strokes: &[Stroke], picture: &mut Image2d<Float4>) {
    let (pixel, height) = (dispatch_id().xy(), dispatch_size().y.cast::<f32>());
    let at = float2(pixel.x.cast::<f32>(), height - pixel.y.cast::<f32>()) / height;
    let mut colour = float3(1.0, 1.0, 1.0);
    for k in 0..strokes.len() {
        let stroke = strokes[k];
        let (along, offset) = (stroke.to - stroke.from, at - stroke.from);
        let nearest = along * (offset.dot(along) / along.length_squared().max(1e-12)).clamp(0.0, 1.0);
        let cover = ((stroke.radius - offset.distance(nearest)) * height + 0.5).clamp(0.0, 1.0);
        colour += (stroke.colour - colour) * cover;
    }
    picture.write(pixel, float4(colour.x, colour.y, colour.z, 1.0));
}

pub fn draw(device: &Device, strokes: &[Stroke], path: impl AsRef<Path>) -> umbel::Result<()> {
    let picture = device.image(Format::Rgba8Unorm, SIZE)?;
    device.compile(paint)?.dispatch(SIZE, &device.buffer_from(strokes)?, &picture)?;
    picture.save(path)
}
