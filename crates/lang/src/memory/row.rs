//! Device indices into Rust's own arrays, slices and `Vec`s, and into vectors and matrices.

use std::ops::{Index, IndexMut};

use umbel_ir::Layout;

use super::element::{lend, share};
use crate::{
    DeviceValue, Integer, Lift, Matrix2, Matrix3, Matrix4, Primitive, Real, Scalar, Vector2, Vector3, Vector4,
    tracer::{Handle, with},
    values::{address_of, build, leaves},
};

/// The most scalars in an array whose copies a store at a device index makes stale. Past it, that would cost too much.
const MAX_RESTAMPED: usize = 256;

/// The first leaves of a row's first and last elements, if it has several and they are in memory.
fn ends<D: DeviceValue>(len: usize, element: impl Fn(usize) -> D) -> Option<(Handle, Handle)> {
    let first_leaf = |index| leaves(&element(index)).first().copied().filter(|leaf| leaf.leaf().is_some());
    if len > 1 { first_leaf(0).zip(first_leaf(len - 1)) } else { None }
}

#[track_caller]
fn read<D: DeviceValue>(address: usize, len: usize, element: impl Fn(usize) -> D, index: Handle) -> &'static D {
    let ends = ends(len, &element);
    with(|tracer| {
        let count = len.try_into().unwrap_or(u32::MAX);
        let (place, start, layout) = match ends.filter(|&(first, _)| tracer.is_home(first, address)) {
            Some((first, last)) => tracer.subelement(first, last, count, index)?,
            None => {
                let mut all: Vec<Handle> = (0..len).flat_map(|index| leaves(&element(index))).collect();
                tracer.read(&mut all, Some(address))?;
                let memory = tracer.spill(Layout::array(D::variable_layout(), count), &all)?;
                let (place, layout) = tracer.element(memory, &[index])?;
                (place, 0, layout)
            }
        };
        Ok(share(tracer, place, tracer.leaves(place, start, &layout)))
    })
}

/// `row` is the elements of one array, vector or matrix, and `address` is that of the first.
#[track_caller]
fn write<'a, D: DeviceValue>(address: usize, row: &mut dyn Row<'a, D>, index: Handle) -> &'a mut D {
    let len = row.count();
    let ends = ends(len, |index| *row.get(index));
    let mut cell = with(|tracer| {
        let (first, last) = ends
            .filter(|&(first, _)| tracer.is_home(first, address))
            .ok_or("only a device variable can be assigned at a device index: use a `let mut` array or `local(len)`")?;
        let (place, start, layout) = tracer.subelement(first, last, len as u32, index)?;
        if len * size_of::<D>() <= MAX_RESTAMPED * size_of::<Handle>() {
            for index in 0..len {
                let mut leaves = leaves(row.get(index));
                leaves.iter_mut().for_each(|leaf| tracer.restamp(leaf));
                row.set(index, build(&leaves));
            }
        }
        Ok(lend(tracer, place, &tracer.leaves(place, start, &layout)))
    });
    // SAFETY: the row is in its home, which is either a variable of this trace or a cell that was lent mutably. The
    // tracer keeps the new cell until the trace ends, after any such variable; a lent cell shares its loan with it.
    unsafe { cell.as_mut() }
}

/// Elements that are borrowed for `'a`.
trait Row<'a, D> {
    fn count(&self) -> usize;
    fn get(&self, index: usize) -> &D;
    fn set(&mut self, index: usize, value: D);
}

impl<'a, D> Row<'a, D> for &'a mut [D] {
    fn count(&self) -> usize {
        self.len()
    }

    fn get(&self, index: usize) -> &D {
        &self[index]
    }

    fn set(&mut self, index: usize, value: D) {
        self[index] = value;
    }
}

impl<'a, D, const N: usize> Row<'a, D> for [&'a mut D; N] {
    fn count(&self) -> usize {
        N
    }

    fn get(&self, index: usize) -> &D {
        self[index]
    }

    fn set(&mut self, index: usize, value: D) {
        *self[index] = value;
    }
}

/// Host values become a constant table.
impl<L: Lift + Copy, T: Integer> Index<Scalar<T>> for [L] {
    type Output = L::Expr;

    #[track_caller]
    fn index(&self, index: Scalar<T>) -> &L::Expr {
        read(address_of(self), self.len(), |index| self[index].lift(), index.0)
    }
}

impl<D: DeviceValue, T: Integer> IndexMut<Scalar<T>> for [D] {
    #[track_caller]
    fn index_mut(mut self: &mut Self, index: Scalar<T>) -> &mut D {
        if self.len() == 1 {
            with(|tracer| tracer.check_index(index.0, 1));
            return &mut self[0];
        }
        write(address_of(self), &mut self, index.0)
    }
}

impl<L: Lift + Copy, T: Integer> Index<Scalar<T>> for Vec<L> {
    type Output = L::Expr;

    #[track_caller]
    fn index(&self, index: Scalar<T>) -> &L::Expr {
        &self.as_slice()[index]
    }
}

macro_rules! rows {
    ($($row:ident<$bound:ident> $element:ident: $($field:ident)*;)*) => {$(
        impl<T: $bound> Index<usize> for $row<T> {
            type Output = $element<T>;

            #[track_caller]
            fn index(&self, index: usize) -> &$element<T> {
                [$(&self.$field),*][index]
            }
        }

        impl<T: $bound> IndexMut<usize> for $row<T> {
            #[track_caller]
            fn index_mut(&mut self, index: usize) -> &mut $element<T> {
                [$(&mut self.$field),*].into_iter().nth(index).expect("the index is out of range")
            }
        }

        impl<T: $bound, I: Integer> Index<Scalar<I>> for $row<T> {
            type Output = $element<T>;

            #[track_caller]
            fn index(&self, index: Scalar<I>) -> &$element<T> {
                read(address_of(self), size_of::<Self>() / size_of::<$element<T>>(), |index| self[index], index.0)
            }
        }

        impl<T: $bound, I: Integer> IndexMut<Scalar<I>> for $row<T> {
            #[track_caller]
            fn index_mut(&mut self, index: Scalar<I>) -> &mut $element<T> {
                write(address_of(self), &mut [$(&mut self.$field),*], index.0)
            }
        }
    )*};
}

rows! {
    Vector2<Primitive> Scalar: x y;
    Vector3<Primitive> Scalar: x y z;
    Vector4<Primitive> Scalar: x y z w;
    Matrix2<Real> Vector2: x_axis y_axis;
    Matrix3<Real> Vector3: x_axis y_axis z_axis;
    Matrix4<Real> Vector4: x_axis y_axis z_axis w_axis;
}
