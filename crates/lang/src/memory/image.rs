//! Pixels.

use std::marker::PhantomData;

use umbel_ir::{self as ir, InstKind, ParamKind, Root, Values};

use super::{Coordinates, Resource, array::extents};
use crate::{
    DeviceValue, IntoDevice, Primitive, Scalar, Vector2, Vector3, Vector4,
    tracer::{Handle, Memory, Outcome, Tracer, with},
    values::{build, leaves},
};

/// What a kernel sees of a pixel: 1 to 4 channels of `f32`, `u32` or `i32`.
#[diagnostic::on_unimplemented(
    message = "a pixel cannot be read as `{Self}`",
    note = "use `Float`, `UInt` or `Int`, or a vector of them, as in `Image2d<Float4>`"
)]
pub trait Texel: DeviceValue {
    /// The type of a channel.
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
/// A coordinate out of range is a fault.
pub struct Image<X, const N: usize> {
    memory: Memory,
    texel: PhantomData<X>,
}

/// An [`Image`] with a width and a height.
pub type Image2d<X> = Image<X, 2>;
/// An [`Image`] with a depth too.
pub type Image3d<X> = Image<X, 3>;

fn coords(tracer: &mut Tracer, coordinates: Vec<Handle>) -> Outcome<Values> {
    let mut coord = |handle| tracer.unsigned(handle, ir::Scalar::U32).and_then(|handle| tracer.value(handle));
    coordinates.into_iter().map(&mut coord).collect()
}

impl<X: Texel, const N: usize> Image<X, N> {
    /// One pixel. Channels that the format lacks read as 0, 0, 0, 1.
    #[track_caller]
    pub fn read(&self, at: impl Coordinates<N>) -> X {
        let at = at.coordinates();
        build(&with(|tracer| {
            let read = InstKind::ImageRead { image: tracer.param(self.memory)?, coords: coords(tracer, at)? };
            tracer.inst(read, &[X::SCALAR; 4])
        }))
    }

    /// Sets one pixel. Channels that `X` lacks are written as 0, 0, 0, 1.
    #[track_caller]
    pub fn write(&mut self, at: impl Coordinates<N>, texel: impl IntoDevice<X>) {
        let (at, given) = (at.coordinates(), leaves(&texel.into_device()));
        with(|tracer| {
            let image = tracer.param(self.memory)?;
            tracer.write_to(Root::Resource(image))?;
            let mut texel = [0, 0, 0, 1].map(|channel| ir::Constant::from_int(X::SCALAR, channel).into());
            texel[..given.len()].copy_from_slice(&tracer.values(&given)?);
            let write = InstKind::ImageWrite { image, coords: coords(tracer, at)?, texel: Box::new(texel) };
            tracer.inst(write, &[])
        });
    }
}

impl<X: Texel> Image2d<X> {
    /// The width and the height.
    #[track_caller]
    pub fn size(&self) -> Vector2<u32> {
        extents(self.memory, &Self::kind())
    }
}

impl<X: Texel> Image3d<X> {
    /// The width, the height and the depth.
    #[track_caller]
    pub fn size(&self) -> Vector3<u32> {
        extents(self.memory, &Self::kind())
    }
}

impl<X: Texel, const N: usize> Resource for Image<X, N> {
    fn kind() -> ParamKind {
        const { assert!(N == 2 || N == 3, "an image has 2 or 3 axes") };
        ParamKind::Image { texel: X::SCALAR, rank: N as u8, format: None, native: false }
    }

    fn new(memory: Memory) -> Self {
        Self { memory, texel: PhantomData }
    }
}
