//! Pixels.

use std::{array, marker::PhantomData};

use umbel_ir::{self as ir, Descriptor, FaultKind, InstKind, ParamKind, Root};

use super::{
    Coordinates, IntoIndex, Resource,
    array::extents,
    index::{check, unsigned},
    slot_image::SlotImage,
};
use crate::{
    DeviceValue, IntoDevice, Primitive, Scalar, UInt, Vector2, Vector3, Vector4, callable,
    tracer::{Handle, Memory, at_caller, with},
    values::{build, leaves},
};

/// What a kernel sees of a pixel: 1 to 4 channels of `f32`, `u32` or `i32`.
#[diagnostic::on_unimplemented(
    message = "a pixel cannot be read as `{Self}`",
    note = "use `Float`, `UInt` or `Int`, or a vector of them, as in `Image2d<Float4>`"
)]
pub trait Texel: DeviceValue + crate::sealed::BuiltIn {
    /// The type of a channel.
    #[doc(hidden)]
    const SCALAR: ir::Scalar;
    /// The number of channels.
    const CHANNELS: u32;
}

macro_rules! texels {
    ($($element:ident)*) => { $(texels!($element: Scalar 1 Vector2 2 Vector3 3 Vector4 4);)* };
    ($element:ident: $($value:ident $channels:literal)*) => {$(
        impl Texel for $value<$element> {
            const SCALAR: ir::Scalar = <$element as Primitive>::SCALAR;
            const CHANNELS: u32 = $channels;
        }
    )*};
}

texels!(f32 u32 i32);

/// An image of `N` axes inside a kernel, whose pixels read as `X` whatever its format. Coordinates are x, y and z.
///
/// A coordinate or a mip level out of range is a fault.
pub struct Image<X, const N: usize> {
    source: Source,
    texel: PhantomData<X>,
}

#[derive(Clone, Copy)]
enum Source {
    Parameter(Memory),
    Slot(SlotImage),
}

/// An [`Image`] with a width and a height.
pub type Image2d<X> = Image<X, 2>;
/// An [`Image`] with a depth too.
pub type Image3d<X> = Image<X, 3>;

/// A mip level that an image has.
#[derive(Clone, Copy)]
pub(super) struct Level {
    pub number: UInt,
    /// The pixels in the levels before it.
    start: UInt,
}

pub(super) fn level_extent(extent: UInt, level: UInt) -> UInt {
    // An empty image stays empty.
    (extent >> level).max(extent.min(1))
}

#[callable]
fn level_start(width: UInt, height: UInt, depth: UInt, level: UInt) -> UInt {
    let mut start = UInt::ZERO;
    for finer in 0..level {
        start += level_extent(width, finer) * level_extent(height, finer) * level_extent(depth, finer);
    }
    start
}

fn coords<const N: usize>(at: impl Coordinates<N>) -> [UInt; N] {
    let at = at.coordinates();
    array::from_fn(|axis| unsigned(at[axis]))
}

impl<X: Texel, const N: usize> Image<X, N> {
    /// One pixel of the first mip level. Channels that the format lacks read as 0, 0, 0, 1.
    #[track_caller]
    pub fn read(&self, at: impl Coordinates<N>) -> X {
        at_caller(|| {
            let at = coords(at);
            if let Source::Slot(_) = self.source {
                check_coords(at, self.extents());
            }
            build(&self.fetch(&[at], None))
        })
    }

    /// One pixel of any mip level.
    #[track_caller]
    pub fn read_level(&self, at: impl Coordinates<N>, level: impl IntoIndex) -> X {
        at_caller(|| {
            let (at, level, levels) = (coords(at), unsigned(level.into_index()), self.levels());
            check(level.cmplt(levels), FaultKind::Level, [level, levels]);
            check_coords(at, self.extents().map(|extent| level_extent(extent, level)));
            build(&self.fetch(&[at], Some(self.level(level))))
        })
    }

    /// Sets one pixel of the first mip level. Channels that `X` lacks are written as 0, 0, 0, 1.
    #[track_caller]
    pub fn write(&mut self, at: impl Coordinates<N>, texel: impl IntoDevice<X>) {
        let (at, given) = (at_caller(|| leaves(&coords(at))), leaves(&texel.into_device()));
        with(|tracer| {
            let Source::Parameter(memory) = self.source else {
                return Err("an image in a bindless slot can only be read; pass it as a `&mut` parameter too".into());
            };
            let image = tracer.param(memory)?;
            tracer.write_to(Root::Resource(image))?;
            let mut texel = [0, 0, 0, 1].map(|channel| ir::Constant::from_int(X::SCALAR, channel).into());
            texel[..given.len()].copy_from_slice(&tracer.values(&given)?);
            let write = InstKind::ImageWrite { image, coords: tracer.values(&at)?, texel: Box::new(texel) };
            tracer.inst(write, &[])
        });
    }

    /// The number of mip levels. Each is half as large as the one before on every axis, rounded down but at least 1.
    #[track_caller]
    pub fn levels(&self) -> UInt {
        at_caller(|| match self.source {
            Source::Parameter(memory) => {
                UInt::new(with(|tracer| tracer.descriptor(memory, Descriptor::levels(N as u8))))
            }
            Source::Slot(slot) => slot.levels(),
        })
    }

    pub(super) fn in_slot(slot: SlotImage) -> Self {
        Self { source: Source::Slot(slot), texel: PhantomData }
    }

    pub(super) fn extents(&self) -> [UInt; N] {
        match self.source {
            Source::Parameter(memory) => extents(memory, &Self::kind()),
            Source::Slot(slot) => array::from_fn(|axis| slot.extent(axis)),
        }
    }

    pub(super) fn level(&self, number: UInt) -> Level {
        let size = self.extents();
        Level { number, start: level_start(size[0], size[1], size.get(2).copied().unwrap_or(UInt::ONE), number) }
    }

    /// The channels of `X` for each of these pixels of one level, by default the first. Only the coordinates of a
    /// parameter's first level may be out of range.
    pub(super) fn fetch(&self, pixels: &[[UInt; N]], level: Option<Level>) -> Vec<Handle> {
        let indices = || {
            let size = self.extents().map(|extent| level.map_or(extent, |level| level_extent(extent, level.number)));
            let index = |at: &[UInt; N]| (0..N - 1).rev().fold(at[N - 1], |outer, axis| outer * size[axis] + at[axis]);
            pixels.iter().map(|at| level.map_or(UInt::ZERO, |level| level.start) + index(at)).collect::<Vec<_>>()
        };
        let memory = match self.source {
            Source::Parameter(memory) => memory,
            Source::Slot(slot) => return slot.fetch(&indices(), X::SCALAR, X::CHANNELS),
        };
        let read = |at: Vec<Handle>| {
            let texel = with(|tracer| {
                let read = InstKind::ImageRead { image: tracer.param(memory)?, coords: tracer.values(&at)? };
                tracer.inst(read, &[X::SCALAR; 4])
            });
            texel.into_iter().take(X::CHANNELS as usize)
        };
        match level {
            Some(_) => indices().iter().map(leaves).flat_map(read).collect(),
            None => pixels.iter().map(leaves).flat_map(read).collect(),
        }
    }
}

fn check_coords<const N: usize>(at: [UInt; N], size: [UInt; N]) {
    for ((coord, extent), axis) in at.into_iter().zip(size).zip(0..) {
        check(coord.cmplt(extent), FaultKind::Texel(axis), [coord, extent]);
    }
}

impl<X: Texel> Image2d<X> {
    /// The width and the height of the first mip level.
    #[track_caller]
    pub fn size(&self) -> Vector2<u32> {
        at_caller(|| self.extents().into())
    }
}

impl<X: Texel> Image3d<X> {
    /// The width, the height and the depth of the first mip level.
    #[track_caller]
    pub fn size(&self) -> Vector3<u32> {
        at_caller(|| self.extents().into())
    }
}

impl<X: Texel, const N: usize> Resource for Image<X, N> {
    fn kind() -> ParamKind {
        const { assert!(N == 2 || N == 3, "an image has 2 or 3 axes") };
        ParamKind::Image { texel: X::SCALAR, rank: N as u8, format: None, native: false }
    }

    fn new(memory: Memory) -> Self {
        Self { source: Source::Parameter(memory), texel: PhantomData }
    }
}
