//! Draws shapes with atomics of 32 bits, which every device has. One pass finds each pixel's nearest depth, a second the
//! shape that has it, and a third that shape's colour. So the picture does not depend on the order of threads.

use umbel_lang::{prelude::*, signature::*};
use umbel_runtime::{Device, Result, Shader};

use super::{
    shapes::{Footprint, Shape},
    view::{Surface, SurfaceExpr, View, ViewExpr},
};

/// The indices of a shape's corners. Spheres have no list of them.
#[callable]
fn corners_of<S: Shape>(indices: &[u32], shape: UInt) -> [UInt; 3] {
    [0u32, 1, 2].map(|corner: u32| match S::CORNERS == 1 {
        true => shape,
        false => indices[shape * S::CORNERS + corner.min(S::CORNERS - 1)],
    })
}

#[callable]
fn load<S: Shape>(view: ViewExpr, vertices: &[Vec3], corners: [UInt; 3], size: Float) -> (S, Footprint) {
    let placed = corners.map(|corner: UInt| view.place(vertices[corner]));
    S::new(view, placed, size, (placed[0] + placed[1] + placed[2]).is_finite().all())
}

/// `sharers` threads take turns with the pixels of each shape. `owners` gets the shape's index plus one.
#[kernel]
fn cover<S: Shape>(
    view: View,
    size: Float,
    sharers: UInt,
    claim: Bool,
    vertices: &[Vec3],
    indices: &[u32],
    nearest: &mut [u32],
    owners: &mut [u32],
) {
    let (index, turn) = (dispatch_id().x / sharers, dispatch_id().x % sharers);
    let (shape, footprint) = load::<S>(view, vertices, corners_of::<S>(indices, index), size);
    for step in (turn..footprint.len()).step_by(sharers) {
        let pixel = footprint.pixel(step);
        let closeness = shape.hit(view, pixel).closeness;
        if view.contains(pixel) && closeness > 0.0 {
            let at = view.index(pixel);
            if !claim {
                nearest[at].fetch_max(closeness.to_bits());
            } else if nearest[at] == closeness.to_bits() {
                owners[at].fetch_max(index + 1);
            }
        }
    }
}

/// `colours` and `normals` have an element for each vertex, or none.
#[kernel]
fn paint<S: Shape>(
    view: View,
    size: Float,
    colour: Float3,
    vertices: &[Vec3],
    indices: &[u32],
    colours: &[Vec3],
    normals: &[Vec3],
    owners: &mut [u32],
    surfaces: &mut [Surface],
) {
    let pixel = dispatch_id().xy().cast::<i32>();
    let at = view.index(pixel);
    if owners[at] == 0 {
        return;
    }
    let corners = corners_of::<S>(indices, owners[at] - 1);
    let hit = load::<S>(view, vertices, corners, size).0.hit(view, pixel);
    let blend = |values: &Slice<Vec3>| {
        Float3x3::from_cols(values[corners[0]], values[corners[1]], values[corners[2]]) * hit.weights
    };
    let colour = if colours.is_empty() { colour } else { blend(colours) };
    let mut normal = hit.normal;
    if !normals.is_empty() {
        let smooth = (view.turn * blend(normals)).normalize_or_zero();
        // Both sides of a mesh are lit.
        normal = select(smooth == Float3::ZERO, normal, smooth * smooth.dot(normal).signum());
    }
    surfaces[at] = SurfaceExpr::new(colour.extend(1.0), normal);
    owners[at] = 0;
}

type In<T> = Read<Slice<T>>;
type Out<T> = Write<Slice<T>>;
type Cover = (Uniform<View>, Uniform<f32>, Uniform<u32>, Uniform<bool>, In<Vec3>, In<u32>, Out<u32>, Out<u32>);
type Paint =
    (Uniform<View>, Uniform<f32>, Uniform<Vec3>, In<Vec3>, In<u32>, In<Vec3>, In<Vec3>, Out<u32>, Out<Surface>);

/// The kernels for one kind of shape.
pub(super) struct Raster {
    pub cover: Shader<Cover>,
    pub paint: Shader<Paint>,
}

impl Raster {
    pub fn new<S: Shape>(device: &Device) -> Result<Self> {
        Ok(Self { cover: device.compile(cover::<S>)?, paint: device.compile(paint::<S>)? })
    }
}
