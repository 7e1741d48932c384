//! Atomics on elements of buffers, arrays and shared memory, and on their fields.

use umbel_ir::{AtomicOp, Op};

use crate::{Atomic, Integer, IntoDevice, Scalar, Vector2, Vector3, Vector4, tracer::with, values::load};

macro_rules! atomics {
    ($($name:ident $op:expr, $doc:literal;)*) => {$(
        #[doc = concat!($doc, ", and gives the old value.")]
        #[track_caller]
        pub fn $name(&self, value: impl IntoDevice<Self>) -> Self {
            let value = value.into_device();
            Self::new(with(|tracer| tracer.atomic($op, self.0, value.0)))
        }
    )*};
}

/// Relaxed atomics, called on an element itself: `counts[i].fetch_add(1)`.
impl<T: Atomic> Scalar<T> {
    atomics! {
        fetch_add AtomicOp::Apply(Op::Add), "Adds `value`";
        fetch_min AtomicOp::Apply(Op::Min), "Keeps the lesser of the two";
        fetch_max AtomicOp::Apply(Op::Max), "Keeps the greater of the two";
        swap AtomicOp::Exchange, "Stores `value`";
    }

    /// Subtracts `value`, and gives the old value.
    #[track_caller]
    pub fn fetch_sub(&self, value: impl IntoDevice<Self>) -> Self {
        let value = value.into_device();
        self.fetch_add(Self::new(with(|tracer| tracer.op(Op::Neg, &[value.0]))))
    }

    /// Stores `new` if the old value has the same bits as `expected`, and gives the old value.
    #[track_caller]
    pub fn compare_exchange(&self, expected: impl IntoDevice<Self>, new: impl IntoDevice<Self>) -> Self {
        let (expected, new) = (expected.into_device(), new.into_device());
        Self::new(with(|tracer| {
            let op = AtomicOp::CompareExchange(tracer.value(expected.0)?);
            tracer.atomic(op, self.0, new.0)
        }))
    }
}

impl<T: Atomic + Integer> Scalar<T> {
    atomics! {
        fetch_and AtomicOp::Apply(Op::And), "Clears the bits that `value` lacks";
        fetch_or AtomicOp::Apply(Op::Or), "Sets the bits of `value`";
        fetch_xor AtomicOp::Apply(Op::Xor), "Flips the bits of `value`";
    }
}

macro_rules! vector_atomics {
    ($vector:ident $($field:ident)*) => {
        /// Atomics on each component in turn. Another thread may come between two of them.
        impl<T: Atomic> $vector<T> {
            vector_atomics!(@ fetch_add $($field)*);
            vector_atomics!(@ fetch_sub $($field)*);
            vector_atomics!(@ fetch_min $($field)*);
            vector_atomics!(@ fetch_max $($field)*);
        }
    };
    (@ $name:ident $($field:ident)*) => {
        #[doc = concat!("[`Scalar::", stringify!($name), "`] on each component.")]
        #[track_caller]
        pub fn $name(&self, value: impl IntoDevice<Self>) -> Self {
            // The value may be this very element, which the first component's atomic would change.
            let value = load(&value.into_device(), None);
            Self { $($field: self.$field.$name(value.$field)),* }
        }
    };
}

vector_atomics!(Vector2 x y);
vector_atomics!(Vector3 x y z);
vector_atomics!(Vector4 x y z w);
