//! The start and end of kernels and callables, and what derived structs need.

use umbel_ir::{Field, Label, Layout, Options};

use super::{Device, Host, Target};
use crate::{
    DeviceValue, Lift, Permission, Resources, Traced, Value,
    tracer::{Handle, with, without_site},
    values::{build, leaves, load},
};

/// The most scalars of one argument that are always parameters. Of a larger one, only those that are used are.
pub const MAX_PASSED: usize = 64;

/// A kernel's options. Only `unsafe` code can turn its checks off.
#[derive(Default)]
pub struct Settings(Options);

#[diagnostic::on_unimplemented(message = "a block size is a `u32`, or an array of up to three, not `{Self}`")]
pub trait BlockSize {
    fn axes(self) -> [u32; 3];
}

macro_rules! block_sizes {
    ($($size:ty: $given:pat => $axes:expr;)*) => {$(
        impl BlockSize for $size {
            fn axes(self) -> [u32; 3] {
                let $given = self;
                $axes
            }
        }
    )*};
}

block_sizes! {
    u32: x => [x, 1, 1];
    [u32; 1]: [x] => [x, 1, 1];
    [u32; 2]: [x, y] => [x, y, 1];
    [u32; 3]: [x, y, z] => [x, y, z];
}

impl Settings {
    pub fn block_size(self, size: impl BlockSize) -> Self {
        Self(Options { block_size: Some(size.axes()), ..self.0 })
    }

    pub fn fast_math(self, fast_math: bool) -> Self {
        Self(Options { fast_math, ..self.0 })
    }

    /// # Safety
    ///
    /// No dispatch of the kernel may use an index that is out of range.
    pub unsafe fn unchecked(self) -> Self {
        Self(Options { unchecked: true, ..self.0 })
    }

    #[track_caller]
    pub fn trace<S>(self, name: &str, body: impl FnOnce()) -> Traced<S> {
        Traced::record(name, self.0, body)
    }
}

#[track_caller]
pub fn resource<R: Resources>(name: &str, writable: bool) -> R {
    R::declare(name, if writable { Permission::Write } else { Permission::Read })
}

/// A struct or array stays in the argument block, so that a device index can reach into it.
#[track_caller]
pub fn uniform<P: Lift<Host: Value>>(name: &str) -> P::Expr {
    let layout = P::Host::layout();
    let value = build(&with(|tracer| Ok(tracer.argument(name, &layout))));
    if P::Expr::BUILT_IN { load(&value, None) } else { value }
}

#[track_caller]
pub fn settle_uniform<D: DeviceValue>(parameter: &D) {
    if !D::BUILT_IN {
        Device.home(parameter);
    }
}

impl Device {
    #[track_caller]
    pub fn argument<D: DeviceValue>(self, value: D) -> D {
        if size_of::<D>() > MAX_PASSED * size_of::<Handle>() {
            return load(&value, None);
        }
        let mut leaves = leaves(&value);
        with(|tracer| tracer.pass(&mut leaves));
        build(&leaves)
    }
}

impl Host {
    pub fn argument<T>(self, value: T) -> T {
        value
    }
}

/// One call of a callable.
pub struct Call(Label);

impl Call {
    #[track_caller]
    pub fn enter(name: &str) -> Self {
        Self(with(|tracer| tracer.enter(name)))
    }

    pub fn exit<T>(self, body: Target<T>) -> T {
        let (carried, _) = body.finish();
        let carried = without_site(|tracer| {
            tracer.resume();
            let mut carried = carried.ok_or("this callable never returns")?;
            tracer.exit(self.0, carried.leaves())?;
            Ok(carried)
        });
        carried.into_value()
    }
}

/// The layout of the host struct `T`, from the offset and layout of each field.
pub fn structure<T>(fields: impl IntoIterator<Item = (usize, Layout)>) -> Layout {
    let narrow = |bytes: usize| bytes.try_into().unwrap_or(u32::MAX);
    let fields = fields.into_iter().map(|(offset, layout)| Field { offset: narrow(offset), layout }).collect();
    Layout::Struct { fields, size: narrow(size_of::<T>()), align: narrow(align_of::<T>()) }
}
