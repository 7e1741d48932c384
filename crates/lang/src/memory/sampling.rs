//! Filtering, written over reads of pixels. So every device gives the same answer, and it has derivatives.

use std::array;

use super::{
    Address, Filter, Image, SamplerExpr, Texel,
    image::{Level, level_extent},
    sampler::Fact,
};
use crate::{
    Float, Float4, IntoDevice, Scalar, UInt, Vector2, Vector3, callable, select,
    tracer::at_caller,
    values::{Componentwise, build, leaves},
};

macro_rules! methods {
    ($($rank:literal $position:ident;)*) => {$(
        /// Sampling. A position goes from 0 to 1 across the image, so the centre of pixel `x` is at `(x + 0.5) / width`.
        /// No position or level faults, not even NaN.
        impl<X: Texel + Componentwise<Element = f32>> Image<X, $rank> {
            /// Samples the first mip level.
            #[track_caller]
            pub fn sample(&self, sampler: impl IntoDevice<SamplerExpr>, at: impl IntoDevice<$position<f32>>) -> X {
                at_caller(|| narrow(self.filter(sampler.into_device(), at.into_device().to_array(), None)))
            }

            /// Samples at a mip level, which is clamped to those that the image has.
            #[track_caller]
            pub fn sample_level(
                &self,
                sampler: impl IntoDevice<SamplerExpr>,
                at: impl IntoDevice<$position<f32>>,
                level: impl IntoDevice<Float>,
            ) -> X {
                at_caller(|| self.filter_levels(sampler.into_device(), at.into_device().to_array(), level.into_device()))
            }

            /// Samples at the level whose pixels are as large as the longer of `dx` and `dy`, the changes in `at` from
            /// this pixel of the picture that is being drawn to the next two.
            #[track_caller]
            pub fn sample_grad(
                &self,
                sampler: impl IntoDevice<SamplerExpr>,
                at: impl IntoDevice<$position<f32>>,
                dx: impl IntoDevice<$position<f32>>,
                dy: impl IntoDevice<$position<f32>>,
            ) -> X {
                at_caller(|| {
                    let size = self.size().cast::<f32>();
                    let (dx, dy) = (dx.into_device() * size, dy.into_device() * size);
                    let level = dx.length_squared().max(dy.length_squared()).max(1.0).log2() * 0.5;
                    self.sample_level(sampler, at, level)
                })
            }
        }
    )*};
}

methods!(2 Vector2; 3 Vector3;);

fn narrow<X: Texel>(channels: Float4) -> X {
    build(&leaves(&channels))
}

/// The two pixels of one axis that lie around a position.
#[derive(Clone, Copy)]
struct Neighbours {
    coords: [UInt; 2],
    /// Whether each lies where [`Address::Zero`] has nothing.
    is_outside: [Fact; 2],
    /// How much of the second there is.
    weight: Float,
}

fn neighbours(sampler: SamplerExpr, axis: usize, mut at: Float, extent: UInt) -> Neighbours {
    let [repeats, mirrors, is_bounded] =
        [Address::Repeat, Address::Mirror, Address::Zero].map(|address| sampler.addresses(axis, address));
    let reflect = || {
        let period = at - (at * 0.5).floor() * 2.0;
        select(period.cmpgt(1.0), 2.0 - period, period)
    };
    at = repeats.choose(|| at - at.floor(), mirrors.choose(reflect, at));
    let extent = extent.cast::<i32>();
    let (size, is_nearest) = (extent.cast::<f32>(), sampler.filters(Filter::Nearest));
    // The bounds are a whole pixel outside, and `max` makes a NaN the lower one.
    let position = (at * size - is_nearest.choose(|| Float::ZERO, Float::from(0.5))).max(-2.0).min(size + 1.0);
    let low = position.floor();
    let coords = [low.cast::<i32>(), low.cast::<i32>() + 1];
    // Only linear filtering reaches across the seam; a nearest position that was rounded up to 1 is the last pixel.
    let across = [
        repeats.choose(|| select(coords[0].cmplt(0), extent - 1, coords[0]), coords[0]),
        repeats.choose(|| select(coords[1].cmpge(extent), Scalar::ZERO, coords[1]), coords[1]),
    ];
    let outside = |coord: Scalar<i32>| is_bounded.choose(|| coord.cmplt(0) | coord.cmpge(extent), Scalar::ZERO);
    Neighbours {
        coords: across.map(|coord| coord.min(extent - 1).max(0).cast()),
        is_outside: coords.map(|coord| Fact(outside(coord))),
        weight: position - low,
    }
}

/// The first of `count` levels from `first`, or with two `weight` of the way to the second. The loop keeps one copy of
/// the filter's code.
#[callable]
fn between_levels(first: UInt, count: UInt, weight: Float, filter: &dyn Fn(UInt) -> Float4) -> Float4 {
    let mut result = Float4::ZERO;
    for step in 0..count {
        let sample = filter(first + step);
        result = select(step.cmpeq(0), sample, result.lerp(sample, weight));
    }
    result
}

impl<X: Texel, const N: usize> Image<X, N> {
    fn filter_levels(&self, sampler: SamplerExpr, at: [Float; N], level: Float) -> X {
        let last = (self.levels() - 1).cast::<f32>();
        let (blends, clamped) = (sampler.filters(Filter::Trilinear), level.max(0.0).min(last));
        let first = blends.choose(|| clamped.floor(), (clamped + 0.5).floor());
        let filter = |level: UInt| self.filter(sampler, at, Some(self.level(level)));
        if blends.known() == Some(false) {
            return narrow(filter(first.cast()));
        }
        let count = (blends.0 & level.cmpgt(0.0) & level.cmplt(last)).cast::<u32>() + 1;
        narrow(between_levels(first.cast::<u32>(), count, clamped - first, &filter))
    }

    /// Samples one level, by default the first. Channels that `X` lacks are zero.
    fn filter(&self, sampler: SamplerExpr, at: [Float; N], level: Option<Level>) -> Float4 {
        let (size, is_nearest) = (self.extents(), sampler.filters(Filter::Nearest));
        let extent = |axis: usize| level.map_or(size[axis], |level| level_extent(size[axis], level.number));
        let axes: [Neighbours; N] = array::from_fn(|axis| neighbours(sampler, axis, at[axis], extent(axis)));
        // Bit `k` of a corner's number says which neighbour it is on axis `k`.
        let corners = 0..if is_nearest.known() == Some(true) { 1 } else { 1usize << N };
        let corner = |corner: usize| array::from_fn(|axis| axes[axis].coords[corner >> axis & 1]);
        let texels = self.fetch(&corners.map(corner).collect::<Vec<_>>(), level);

        let channel = |channel: usize| {
            let pick = |corner: &[_]| Float::new(corner[channel]);
            let mut values: Vec<Float> = texels.chunks(X::CHANNELS as usize).map(pick).collect();
            for Neighbours { is_outside, weight, .. } in axes {
                let combine = |pair: &[Float]| {
                    let value = |side: usize| is_outside[side].choose(|| Float::ZERO, pair[side]);
                    let low = value(0);
                    if pair.len() == 1 { low } else { is_nearest.choose(|| low, low.lerp(value(1), weight)) }
                };
                values = values.chunks(2).map(combine).collect();
            }
            values[0]
        };
        Float4::from([0, 1, 2, 3].map(|at| if at < X::CHANNELS as usize { channel(at) } else { Float::ZERO }))
    }
}
