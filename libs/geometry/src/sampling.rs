//! Values between the elements of an array.

use std::ops::{Add, Mul};

use umbel_lang::prelude::*;

/// The value of an array between its elements, where `array[[i, j, k]]` lies at `(i, j, k)`. Past an edge it is the value
/// at the edge. It has derivatives by the position and by the elements, which may be floats, vectors or matrices.
///
/// ```
/// # use {umbel_geometry::trilinear, umbel_lang::prelude::*};
/// #[kernel]
/// fn drift(wind: &Array3<Vec3>, points: &mut [Vec3]) {
///     let i = dispatch_id().x;
///     points[i] += trilinear(wind, points[i]);
/// }
/// # drift().into_recording().unwrap();
/// ```
#[track_caller]
pub fn trilinear<T: Value, R: Real>(array: &Array3<T>, position: Vector3<R>) -> Expr<T>
where
    Expr<T>: Add<Output = Expr<T>> + Mul<Scalar<R>, Output = Expr<T>>,
{
    let [(index, weight), rest @ ..] = trilinear_corners(array.shape(), position);
    let mut sum = array[index] * weight;
    for (index, weight) in rest {
        sum = sum + array[index] * weight;
    }
    sum
}

/// The eight elements that [`trilinear`] takes from an array of this shape, each with its weight. It serves to scatter,
/// and to sample structs.
pub fn trilinear_corners<R: Real>(shape: UInt3, position: Vector3<R>) -> [(UInt3, Scalar<R>); 8] {
    let last = shape.max(1) - 1;
    // Unlike `min` and `max`, these keep the whole slope at the edge itself.
    let position = select(position.cmplt(Vector3::<R>::ZERO), Vector3::<R>::ZERO, position);
    let position = select(position.cmpgt(last.cast::<R>()), last.cast::<R>(), position);
    let low = position.cast::<u32>().min(last.max(1) - 1);
    let past = position - low.cast::<R>();
    let (indices, weights) = ([low, (low + 1).min(last)], [Vector3::<R>::ONE - past, past]);
    std::array::from_fn(|corner| {
        let (x, y, z) = (corner >> 2, corner >> 1 & 1, corner & 1);
        (uint3(indices[x].x, indices[y].y, indices[z].z), weights[x].x * weights[y].y * weights[z].z)
    })
}
