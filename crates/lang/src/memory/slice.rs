//! A row of elements in device memory.

use std::{
    marker::PhantomData,
    ops::{Index, IndexMut},
};

use umbel_ir::{Layout, ParamKind};

use super::{
    Coordinates, Resource,
    element::{Lender, element},
};
use crate::{
    Lift, Scalar, Value, bytes,
    tracer::{Memory, Outcome, Tracer, with},
};

/// What `[T]` means in the parameters of a kernel or callable: a buffer, or memory from [`shared`], [`local`] or [`table`].
///
/// An index out of range is a fault.
pub struct Slice<T> {
    pub(super) memory: Memory,
    /// `None` for a buffer, whose length comes with each dispatch.
    len: Option<u32>,
    lender: Lender,
    element: PhantomData<T>,
}

impl<T: Value> Slice<T> {
    #[track_caller]
    fn fixed(len: usize, declare: impl FnOnce(&mut Tracer, Layout) -> Outcome<Memory>) -> Self {
        let len = len.try_into().unwrap_or(u32::MAX);
        Self { len: Some(len), ..Self::new(with(|tracer| declare(tracer, Layout::array(T::layout(), len)))) }
    }

    /// Another handle to the same memory.
    pub(crate) fn alias(&self) -> Self {
        Self { len: self.len, ..Self::new(self.memory) }
    }

    /// The number of elements.
    #[track_caller]
    pub fn len(&self) -> Scalar<u32> {
        match self.len {
            Some(len) => len.lift(),
            None => Scalar::new(with(|tracer| tracer.length(self.memory))),
        }
    }

    /// Whether there are no elements.
    #[track_caller]
    pub fn is_empty(&self) -> Scalar<bool> {
        self.len().cmpeq(0)
    }
}

/// `len` elements that the threads of a block share. They are zero when the block starts.
#[track_caller]
pub fn shared<T: Value>(len: usize) -> Slice<T> {
    Slice::fixed(len, Tracer::shared)
}

/// `len` elements of this thread's own, all zero. Unlike an array, it costs the same to trace whatever its length.
#[track_caller]
pub fn local<T: Value>(len: usize) -> Slice<T> {
    Slice::fixed(len, Tracer::local)
}

/// A copy of host values, which becomes part of the kernel and cannot be written.
#[track_caller]
pub fn table<T: Value>(values: &[T]) -> Slice<T> {
    let bytes = bytes::of(values);
    Slice::fixed(values.len(), |tracer, layout| tracer.table(layout, &bytes))
}

impl<T: Value> Resource for Slice<T> {
    fn kind() -> ParamKind {
        ParamKind::Buffer(T::layout())
    }

    fn new(memory: Memory) -> Self {
        Self { memory, len: None, lender: Lender::default(), element: PhantomData }
    }
}

impl<T: Value, I: Coordinates<1>> Index<I> for Slice<T> {
    type Output = T::Expr;

    #[track_caller]
    fn index(&self, index: I) -> &T::Expr {
        element(self.memory, &index.coordinates())
    }
}

impl<T: Value, I: Coordinates<1>> IndexMut<I> for Slice<T> {
    #[track_caller]
    fn index_mut(&mut self, index: I) -> &mut T::Expr {
        self.lender.element(self.memory, &index.coordinates())
    }
}
