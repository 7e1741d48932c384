//! Elements on a grid.

use std::{
    marker::PhantomData,
    ops::{Index, IndexMut},
};

use umbel_ir::{Descriptor, ParamKind};

use super::{
    Coordinates, Resource,
    element::{Lender, element},
};
use crate::{
    DeviceValue, Scalar, Value, Vector2, Vector3, Vector4,
    tracer::{Handle, Memory, with},
    values::build,
};

/// A grid of `N` axes inside a kernel, indexed as in NumPy: `a[[row, column]]`. `a[v]` is `a[[v.x, v.y]]`.
///
/// A coordinate past its own axis is a fault.
pub struct Array<T, const N: usize> {
    memory: Memory,
    lender: Lender,
    element: PhantomData<T>,
}

/// The extent of each axis of an array or image.
#[track_caller]
pub(super) fn extents<D: DeviceValue>(memory: Memory, kind: &ParamKind) -> D {
    let axes = 0..(size_of::<D>() / size_of::<Handle>()) as u8;
    build(&with(|tracer| {
        axes.map(|axis| tracer.descriptor(memory, Descriptor::extent(kind, axis))).collect::<Result<Vec<_>, _>>()
    }))
}

macro_rules! ranks {
    ($($name:ident $rank:literal $shape:ident;)*) => {$(
        #[doc = concat!("An [`Array`] of rank ", $rank, ".")]
        pub type $name<T> = Array<T, $rank>;

        impl<T: Value> Array<T, $rank> {
            /// The extent of each axis, in the order of an index's coordinates.
            #[track_caller]
            pub fn shape(&self) -> $shape<u32> {
                extents(self.memory, &Self::kind())
            }
        }
    )*};
}

ranks!(Array1 1 Scalar; Array2 2 Vector2; Array3 3 Vector3; Array4 4 Vector4;);

impl<T: Value, const N: usize> Resource for Array<T, N> {
    fn kind() -> ParamKind {
        const { assert!(N >= 1 && N <= 4, "an array has 1 to 4 axes") };
        ParamKind::Array { element: T::layout(), rank: N as u8, unit_axis: None }
    }

    fn new(memory: Memory) -> Self {
        Self { memory, lender: Lender::default(), element: PhantomData }
    }
}

impl<T: Value, I: Coordinates<N>, const N: usize> Index<I> for Array<T, N> {
    type Output = T::Expr;

    #[track_caller]
    fn index(&self, index: I) -> &T::Expr {
        element(self.memory, &index.coordinates())
    }
}

impl<T: Value, I: Coordinates<N>, const N: usize> IndexMut<I> for Array<T, N> {
    #[track_caller]
    fn index_mut(&mut self, index: I) -> &mut T::Expr {
        self.lender.element(self.memory, &index.coordinates())
    }
}
