//! Host resources that a kernel uses without declaring them.

use std::{
    any::Any,
    marker::PhantomData,
    ops::{Index, IndexMut},
    sync::Arc,
};

use super::{
    Array, Coordinates, Resource, Slice,
    element::{Lender, element},
};
use crate::{
    Value,
    tracer::{Memory, with},
};

/// What a runtime keeps in a host resource, so that a kernel can capture it as an `R`.
///
/// Using it adds a parameter after the kernel's declared ones, and puts the `Arc` in the
/// [`Recording`](crate::Recording). Uses of one `Arc` share a parameter.
#[doc(hidden)]
pub struct Captured<R> {
    resource: Arc<dyn Any + Send + Sync>,
    lender: Lender,
    view: PhantomData<fn() -> R>,
}

impl<R> Captured<R> {
    /// Stands for `resource`, which only the runtime understands.
    pub fn new(resource: Arc<dyn Any + Send + Sync>) -> Self {
        Self { resource, lender: Lender::default(), view: PhantomData }
    }
}

impl<R: Resource> Captured<R> {
    #[track_caller]
    fn memory(&self) -> Memory {
        with(|tracer| Ok(tracer.capture(&self.resource, R::kind(), R::ROLE)))
    }

    /// The resource as the kernel that is being traced sees it.
    #[track_caller]
    pub fn get(&self) -> R {
        R::new(self.memory())
    }
}

impl<R> Clone for Captured<R> {
    fn clone(&self) -> Self {
        Self::new(self.resource.clone())
    }
}

macro_rules! indexed {
    ($([$($parameters:tt)*] $resource:ty, $rank:tt;)*) => {$(
        impl<T: Value, I: Coordinates<$rank>, $($parameters)*> Index<I> for Captured<$resource> {
            type Output = T::Expr;

            #[track_caller]
            fn index(&self, index: I) -> &T::Expr {
                element(self.memory(), &index.coordinates())
            }
        }

        impl<T: Value, I: Coordinates<$rank>, $($parameters)*> IndexMut<I> for Captured<$resource> {
            #[track_caller]
            fn index_mut(&mut self, index: I) -> &mut T::Expr {
                let memory = self.memory();
                self.lender.element(memory, &index.coordinates())
            }
        }
    )*};
}

indexed!([] Slice<T>, 1; [const N: usize] Array<T, N>, N;);
