//! What can be an index.

use umbel_ir as ir;

use crate::{
    Integer, Scalar, Vector2, Vector3, Vector4,
    tracer::{Handle, with},
    values::leaves,
};

/// An index as the `u32` that it is checked as.
#[track_caller]
pub(super) fn unsigned(index: Handle) -> Scalar<u32> {
    Scalar::new(with(|tracer| tracer.unsigned(index, ir::Scalar::U32)))
}

/// Faults with the two values unless `ok`, in a kernel that has bounds checks.
#[track_caller]
pub(super) fn check(ok: Scalar<bool>, fault: ir::FaultKind, values: [Scalar<u32>; 2]) {
    with(|tracer| tracer.check_bound(ok.0, fault, values.map(|value| value.0)));
}

/// An integer of any type, on the host or on the device. One that is negative or past `u32` is out of range.
#[diagnostic::on_unimplemented(
    message = "an index must be an integer, not `{Self}`",
    note = "convert it with `as u32`"
)]
pub trait IntoIndex {
    #[doc(hidden)]
    fn into_index(self) -> Handle;
}

#[diagnostic::do_not_recommend]
impl<T: Integer> IntoIndex for T {
    fn into_index(self) -> Handle {
        self.lift().0
    }
}

impl IntoIndex for usize {
    fn into_index(self) -> Handle {
        (self as u64).into_index()
    }
}

#[diagnostic::do_not_recommend]
impl<T: Integer> IntoIndex for Scalar<T> {
    fn into_index(self) -> Handle {
        self.0
    }
}

/// An integer for each of `N` axes: an array or a vector of them, or for one axis the integer itself.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an index with {N} integer coordinate(s)",
    note = "give an integer for each axis, as in `a[i]`, `a[[row, column]]` or `a[dispatch_id().xy()]`"
)]
pub trait Coordinates<const N: usize> {
    #[doc(hidden)]
    fn coordinates(self) -> Vec<Handle>;
}

#[diagnostic::do_not_recommend]
impl<I: IntoIndex> Coordinates<1> for I {
    fn coordinates(self) -> Vec<Handle> {
        vec![self.into_index()]
    }
}

#[diagnostic::do_not_recommend]
impl<I: IntoIndex, const N: usize> Coordinates<N> for [I; N] {
    fn coordinates(self) -> Vec<Handle> {
        self.map(I::into_index).to_vec()
    }
}

macro_rules! vectors {
    ($($vector:ident $len:literal)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Integer> Coordinates<$len> for $vector<T> {
            fn coordinates(self) -> Vec<Handle> {
                leaves(&self)
            }
        }
    )*};
}

vectors!(Vector2 2 Vector3 3 Vector4 4);
