//! Draws shapes with atomics of 32 bits, which every device has. One pass finds each pixel's nearest depth, a second the
//! shape that has it, and a third that shape's colour. So the picture does not depend on the order of threads.

use umbel_lang::{prelude::*, signature::*};
use umbel_runtime::{Buffer, Device, Result, Shader};

use super::{
    shapes::{Footprint, Line, Shape, Sphere, Triangle},
    view::{Surface, SurfaceExpr, View, ViewExpr},
};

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
    indices: &[S::Indices],
    nearest: &mut [u32],
    owners: &mut [u32],
) {
    let (index, turn) = (dispatch_id().x / sharers, dispatch_id().x % sharers);
    let (shape, footprint) = load::<S>(view, vertices, S::corners(indices, index), size);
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
    indices: &[S::Indices],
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
    let corners = S::corners(indices, owners[at] - 1);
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
type Cover<I> = (Uniform<View>, Uniform<f32>, Uniform<u32>, Uniform<bool>, In<Vec3>, In<I>, Out<u32>, Out<u32>);
type Paint<I> =
    (Uniform<View>, Uniform<f32>, Uniform<Vec3>, In<Vec3>, In<I>, In<Vec3>, In<Vec3>, Out<u32>, Out<Surface>);

/// The kernels for one kind of shape.
pub(super) struct Raster<S: Shape> {
    pub cover: Shader<Cover<S::Indices>>,
    pub paint: Shader<Paint<S::Indices>>,
    pub no_indices: Buffer<S::Indices>,
}

impl<S: Shape> Raster<S> {
    pub fn new(device: &Device) -> Result<Self> {
        let (cover, paint) = (device.compile(cover::<S>)?, device.compile(paint::<S>)?);
        Ok(Self { cover, paint, no_indices: device.buffer(0)? })
    }
}

/// Each is compiled when its shape is first drawn.
#[derive(Default)]
pub(super) struct Rasters {
    pub spheres: Option<Raster<Sphere>>,
    pub lines: Option<Raster<Line>>,
    pub triangles: Option<Raster<Triangle>>,
}
