//! What all device values share, and how host values become them.

use std::ptr;

use umbel_ir::Layout;

use crate::tracer::{Handle, with};

/// The form of a host type inside a kernel: `Expr<f32>` is `Float`, and `Expr<Particle>` is `ParticleExpr`.
pub type Expr<T> = <T as Lift>::Expr;

/// A value inside a kernel: a scalar, vector or matrix, or a tuple, array or struct of these.
///
/// It can be a variable, the result of a device branch, and a callable's parameter. Derive it for a struct of device
/// values that is never stored in a buffer.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a device value",
    note = "device values are `Float`, `UInt2` and the like, and tuples, arrays and derived structs of them"
)]
pub trait DeviceValue: Lift<Expr = Self> + Copy + Send + Sync + 'static {
    /// Whether its operators are Umbel's own, which have no control flow.
    #[doc(hidden)]
    const BUILT_IN: bool = false;

    /// How a variable of it lies in memory.
    #[doc(hidden)]
    fn variable_layout() -> Layout;

    /// Visits its scalars in the layout's order.
    #[doc(hidden)]
    fn visit_leaves(&self, visit: &mut dyn FnMut(&Handle));

    /// Takes its scalars from the front of `leaves`.
    #[doc(hidden)]
    fn from_leaves(leaves: &mut &[Handle]) -> Self;
}

/// A device value, or a host value that can become a constant.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot become a device value",
    note = "`usize`, references, `Option` and collections stay on the host; a struct needs `#[derive(Value)]` or `#[derive(DeviceValue)]`"
)]
pub trait Lift {
    /// The device value.
    type Expr: DeviceValue;
    /// What a dispatch passes for a kernel parameter of this type.
    type Host;

    /// Converts it.
    fn lift(self) -> Self::Expr;
}

/// `D` itself, or a host value that lifts to it.
#[diagnostic::on_unimplemented(
    message = "expected the device type `{D}`, found `{Self}`",
    label = "the types differ",
    note = "nothing converts by itself: use `as` or `.cast()`, and write a float literal with its point"
)]
pub trait IntoDevice<D> {
    /// Converts it.
    fn into_device(self) -> D;
}

#[diagnostic::do_not_recommend]
impl<D, L: Lift<Expr = D>> IntoDevice<D> for L {
    fn into_device(self) -> D {
        self.lift()
    }
}

/// A value's scalars, in its layout's order.
pub fn leaves<D: DeviceValue>(value: &D) -> Vec<Handle> {
    let mut leaves = Vec::with_capacity(size_of::<D>() / size_of::<Handle>());
    value.visit_leaves(&mut |leaf| leaves.push(*leaf));
    leaves
}

/// The value that has the first of these scalars. Panics if they are too few or of other types.
pub fn build<D: DeviceValue>(mut leaves: &[Handle]) -> D {
    D::from_leaves(&mut leaves)
}

pub(crate) fn address_of<T: ?Sized>(value: &T) -> usize {
    ptr::from_ref(value).addr()
}

/// What `value` holds now, whatever is stored later. `address` is where the user's expression found it.
#[track_caller]
pub(crate) fn load<D: DeviceValue>(value: &D, address: Option<usize>) -> D {
    let mut leaves = leaves(value);
    if leaves.iter().all(|leaf| leaf.leaf().is_none()) {
        return *value;
    }
    with(|tracer| tracer.read(&mut leaves, address));
    build(&leaves)
}

/// The most scalars in a device array. It lives on the host's stack while it is traced.
const MAX_ARRAY_SCALARS: usize = 4096;

const fn check_array_size<A>() {
    assert!(
        size_of::<A>() <= MAX_ARRAY_SCALARS * size_of::<Handle>(),
        "a device array holds at most 4096 scalars: use `local(len)`, `table(&values)` or a buffer"
    );
}

impl<L: Lift, const N: usize> Lift for [L; N] {
    type Expr = [L::Expr; N];
    type Host = [L::Host; N];

    fn lift(self) -> Self::Expr {
        const { check_array_size::<Self::Expr>() };
        let mut leaves = Vec::new();
        self.into_iter().for_each(|element| element.lift().visit_leaves(&mut |leaf| leaves.push(*leaf)));
        build(&leaves)
    }
}

impl<D: DeviceValue, const N: usize> DeviceValue for [D; N] {
    fn variable_layout() -> Layout {
        Layout::array(D::variable_layout(), N as u32)
    }

    fn visit_leaves(&self, visit: &mut dyn FnMut(&Handle)) {
        self.iter().for_each(|element| element.visit_leaves(visit));
    }

    fn from_leaves(leaves: &mut &[Handle]) -> Self {
        const { check_array_size::<Self>() };
        // Unoptimised, `array::from_fn` holds several copies of the array on the stack.
        let elements: Vec<D> = (0..N).map(|_| D::from_leaves(leaves)).collect();
        *elements.first_chunk().expect("there are N elements")
    }
}

macro_rules! tuples {
    ($(($($index:tt $part:ident)*))*) => {$(
        impl<$($part: Lift),*> Lift for ($($part,)*) {
            type Expr = ($($part::Expr,)*);
            type Host = ($($part::Host,)*);

            #[allow(clippy::unused_unit, reason = "the tuple may be empty")]
            fn lift(self) -> Self::Expr {
                ($(self.$index.lift(),)*)
            }
        }

        #[allow(unused_variables, clippy::unused_unit, reason = "the tuple may be empty")]
        impl<$($part: DeviceValue),*> DeviceValue for ($($part,)*) {
            fn variable_layout() -> Layout {
                Layout::structure([$($part::variable_layout()),*])
            }

            fn visit_leaves(&self, visit: &mut dyn FnMut(&Handle)) {
                $(self.$index.visit_leaves(visit);)*
            }

            fn from_leaves(leaves: &mut &[Handle]) -> Self {
                ($($part::from_leaves(leaves),)*)
            }
        }
    )*};
}

tuples! {
    () (0 A) (0 A 1 B) (0 A 1 B 2 C) (0 A 1 B 2 C 3 D) (0 A 1 B 2 C 3 D 4 E) (0 A 1 B 2 C 3 D 4 E 5 F)
    (0 A 1 B 2 C 3 D 4 E 5 F 6 G) (0 A 1 B 2 C 3 D 4 E 5 F 6 G 7 H)
}
