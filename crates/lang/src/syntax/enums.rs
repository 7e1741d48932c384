//! What derived enums are made of, and how a `match` tells them from the host's.
//!
//! Variants lay different types at one offset, which memory in the IR cannot do. So on a device an enum is the words of
//! its host form, and its tag and fields are packed into those and out of them.

use std::fmt;

use umbel_ir::{self as ir, Field, Layout, Op};

use crate::{
    DeviceValue, Integer, IntoDevice, Lift, Scalar, Value,
    tracer::{Handle, Outcome, Tracer, with},
    values::{address_of, build, formatting, leaves, load},
};

/// The device form of an enum.
pub trait Enum: DeviceValue + Lift<Host: Value> {
    /// The type in its `repr`.
    type Tag: Integer;
    /// The tag of each variant.
    const TAGS: &[Self::Tag];
}

pub struct Align<const BYTES: usize>;

/// The word of an enum with this alignment.
pub trait Word {
    type Word: Integer;
}

macro_rules! words {
    ($($word:ty: $($align:literal)*;)*) => {$($(
        impl Word for Align<$align> {
            type Word = $word;
        }
    )*)*};
}

words!(u8: 1; u16: 2; u32: 4 8 16 32 64;);

pub const fn word_count<T>() -> usize {
    size_of::<T>() / if align_of::<T>() < 4 { align_of::<T>() } else { 4 }
}

pub fn layout<E: Enum>() -> Layout {
    let fields = [Field { offset: 0, layout: E::variable_layout() }].into();
    Layout::Struct { fields, size: size_of::<E::Host>() as u32, align: align_of::<E::Host>() as u32 }
}

/// The words of a variant whose fields are zero. `tag` holds only the bits of the tag's type.
pub const fn tagged<W: Integer, const N: usize>(tag: u64) -> [Scalar<W>; N] {
    let mut words = [Scalar::ZERO; N];
    words[0] = Scalar::new(Handle::from_bits(W::SCALAR, tag & u32::MAX as u64));
    if tag >> 32 != 0 {
        words[1] = Scalar::new(Handle::from_bits(W::SCALAR, tag >> 32));
    }
    words
}

pub fn lift<E: Enum>(host: E::Host) -> E {
    let (mut bytes, mut words) = (vec![0; size_of::<E::Host>()], Vec::new());
    host.write(&mut bytes);
    E::variable_layout().for_each_scalar(&mut |offset, ty| {
        words.push(ir::Constant::read(ty, &bytes[offset as usize..]).into());
    });
    build(&words)
}

fn shift(tracer: &mut Tracer, op: Op, value: Handle, bytes: u32) -> Outcome<Handle> {
    if bytes == 0 { Ok(value) } else { tracer.op(op, &[value, Handle::int(value.ty(), (8 * bytes).into())]) }
}

/// The offset and type of each scalar of a `T` that lies at `offset`.
fn scalars<T: Value>(offset: usize) -> Vec<(u32, ir::Scalar)> {
    let mut scalars = Vec::new();
    T::layout().for_each_scalar(&mut |inner, ty| scalars.push((offset as u32 + inner, ty)));
    scalars
}

/// The field of type `T` at `offset`.
#[track_caller]
pub fn unpack<E: Enum, T: Value>(value: &E, offset: usize) -> T::Expr {
    let (words, address) = (leaves(value), address_of(value));
    let size = words[0].ty().size();
    let scalar = |tracer: &mut Tracer, (offset, ty): (u32, ir::Scalar)| {
        let mut parts = words[(offset / size) as usize..][..ty.size().div_ceil(size) as usize].to_vec();
        let home = tracer.is_home(parts[0], address).then_some(address);
        tracer.read(&mut parts, home)?;
        let low = shift(tracer, Op::Shr, parts[0], offset % size)?;
        let mut bits = tracer.convert(Op::Cast, low, ty.unsigned())?;
        if let Some(&high) = parts.get(1) {
            let high = tracer.convert(Op::Cast, high, ty.unsigned())?;
            let high = shift(tracer, Op::Shl, high, size)?;
            bits = tracer.op(Op::Or, &[bits, high])?;
        }
        tracer.convert(if ty == ir::Scalar::Bool { Op::Cast } else { Op::Bitcast }, bits, ty)
    };
    build(&with(|tracer| scalars::<T>(offset).into_iter().map(|at| scalar(tracer, at)).collect::<Outcome<Vec<_>>>()))
}

/// Sets the field of type `T` at `offset`, which is zero so far.
#[track_caller]
pub fn pack<E: Enum, T: Value>(value: E, offset: usize, field: impl IntoDevice<T::Expr>) -> E {
    let (mut words, field) = (leaves(&value), leaves(&field.into_device()));
    let word = words[0].ty();
    with(|tracer| {
        for ((offset, ty), handle) in scalars::<T>(offset).into_iter().zip(field) {
            let bits =
                tracer.convert(if ty == ir::Scalar::Bool { Op::Cast } else { Op::Bitcast }, handle, ty.unsigned())?;
            for done in (0..ty.size()).step_by(word.size() as usize) {
                let part = shift(tracer, Op::Shr, bits, done)?;
                let part = tracer.convert(Op::Cast, part, word)?;
                let part = shift(tracer, Op::Shl, part, offset % word.size())?;
                let at = ((offset + done) / word.size()) as usize;
                words[at] = tracer.op(Op::Or, &[words[at], part])?;
            }
        }
        Ok(())
    });
    build(&words)
}

#[track_caller]
pub fn tag<E: Enum>(value: &E) -> Scalar<E::Tag> {
    unpack::<E, E::Tag>(value, 0)
}

/// Whether the variant is one of those, by their places in the enum.
#[track_caller]
fn is_one_of<E: Enum>(tag: Scalar<E::Tag>, variants: impl Iterator<Item = usize>) -> Scalar<bool> {
    let mut found = Scalar::<bool>::ZERO;
    for variant in variants {
        found |= tag.cmpeq(E::TAGS[variant]);
    }
    found
}

#[track_caller]
pub fn is<E: Enum>(value: &E, variant: usize) -> Scalar<bool> {
    tag(value).cmpeq(E::TAGS[variant])
}

#[track_caller]
pub fn from_tag<E: Enum>(tag: impl IntoDevice<Scalar<E::Tag>>, name: &str) -> E {
    let tag = load(&tag.into_device(), None);
    let is_known = is_one_of::<E>(tag, 0..E::TAGS.len());
    with(|tracer| tracer.require(is_known.0, &format!("{{}} is the tag of no variant of `{name}`"), &[tag.0]));
    pack::<E, E::Tag>(lift(crate::bytes::zeroed()), 0, tag)
}

/// Shows one variant, in the threads that have it.
pub fn show<E: Enum>(
    value: &E,
    variant: usize,
    f: &mut fmt::Formatter<'_>,
    write: impl FnOnce(&mut fmt::Formatter<'_>) -> fmt::Result,
) -> fmt::Result {
    formatting::section(f, is(value, variant), write)
}

/// The host form of a device enum, whose name may not be in scope.
pub type Host<E> = <E as Lift>::Host;

/// A value for code that `rustc` checks and nothing runs.
pub fn any<T>() -> T {
    unreachable!("this code is only checked")
}

/// What a `match` looks at. A reference to a device value stands for the value.
pub mod subjects {
    use super::*;
    use crate::syntax::Probe;

    pub trait DeviceSubject<D: DeviceValue> {
        fn __subject(&self) -> &D;

        /// Has `rustc` check patterns against the host form.
        fn __covers(&self, _: impl FnOnce(&D::Host)) {}

        /// A snapshot, which borrows nothing and is dereferenced as the host's reference is.
        #[track_caller]
        fn __hold(&self) -> Box<D> {
            let value = self.__subject();
            let is_home = leaves(value).first().is_some_and(|&leaf| with(|t| Ok(t.is_home(leaf, address_of(value)))));
            Box::new(load(value, is_home.then_some(address_of(value))))
        }
    }

    pub trait DeviceVariant<E: Enum>: DeviceSubject<E> {
        /// Whether the variant is one that `test` accepts, with its fields as zeros.
        #[track_caller]
        fn __is(&self, test: impl Fn(&E::Host) -> bool) -> Scalar<bool> {
            let accepts = |&variant: &usize| {
                let mut bytes = vec![0; size_of::<E::Host>()];
                E::TAGS[variant].write(&mut bytes);
                test(&E::Host::read(&bytes))
            };
            is_one_of::<E>(tag(self.__subject()), (0..E::TAGS.len()).filter(accepts))
        }
    }

    macro_rules! subjects {
        ($($subject:ty;)*) => {$(
            impl<D: DeviceValue> DeviceSubject<D> for Probe<'_, $subject> {
                fn __subject(&self) -> &D {
                    self.0
                }
            }

            impl<D: Enum> DeviceVariant<D> for Probe<'_, $subject> {}
        )*};
    }

    subjects!(D; &D; &mut D;);

    pub trait HostSubject<'a, T: ?Sized> {
        fn __hold(&self) -> &'a T;

        fn __covers(&self, _: impl FnOnce(&T)) {}

        fn __is(&self, test: impl Fn(&T) -> bool) -> bool
        where
            T: 'a,
        {
            test(self.__hold())
        }
    }

    impl<'a, T: ?Sized> HostSubject<'a, T> for &Probe<'a, T> {
        fn __hold(&self) -> &'a T {
            self.0
        }
    }
}
