//! A structure of arrays.

use std::{
    any::Any,
    marker::PhantomData,
    ops::{Index, IndexMut},
    sync::Arc,
};

use umbel_ir::Role;

use super::{
    Coordinates, Permission, Resources,
    element::{Lender, element},
};
use crate::{
    Scalar, Value,
    tracer::{Memory, with},
};

/// A row of elements that is indexed like a [`Slice`](crate::Slice), but keeps each scalar of its element in an array of
/// its own. Neighbouring threads then read neighbouring memory, and only the fields that they use.
///
/// An index out of range is a fault.
pub struct Soa<T> {
    memory: Memory,
    lender: Lender,
    element: PhantomData<T>,
}

impl<T: Value> Soa<T> {
    /// Captures the arrays of a runtime's structure of arrays, as [`Captured`](crate::Captured) does one resource.
    #[doc(hidden)]
    #[track_caller]
    pub fn capture(arrays: &[Arc<dyn Any + Send + Sync>]) -> Self {
        let memory = with(|tracer| {
            tracer.structure(T::layout(), |tracer, index, kind| tracer.capture(&arrays[index], kind, Role::Plain))
        });
        Self { memory, lender: Lender::default(), element: PhantomData }
    }

    /// The number of elements.
    #[track_caller]
    pub fn len(&self) -> Scalar<u32> {
        Scalar::new(with(|tracer| tracer.length(self.memory)))
    }

    /// Whether there are no elements.
    #[track_caller]
    pub fn is_empty(&self) -> Scalar<bool> {
        self.len().cmpeq(0)
    }
}

impl<T: Value> Resources for Soa<T> {
    fn declare(name: &str, permission: Permission) -> Self {
        let memory = with(|tracer| tracer.declare_columns(name, T::layout(), permission));
        Self { memory, lender: Lender::default(), element: PhantomData }
    }
}

impl<T: Value, I: Coordinates<1>> Index<I> for Soa<T> {
    type Output = T::Expr;

    #[track_caller]
    fn index(&self, index: I) -> &T::Expr {
        element(self.memory, &index.coordinates())
    }
}

impl<T: Value, I: Coordinates<1>> IndexMut<I> for Soa<T> {
    #[track_caller]
    fn index_mut(&mut self, index: I) -> &mut T::Expr {
        self.lender.element(self.memory, &index.coordinates())
    }
}
