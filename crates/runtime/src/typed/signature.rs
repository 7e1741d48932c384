//! Gives a saved kernel the type that the program expects of it.

use umbel_ir::{Kernel, Param};
use umbel_lang::{
    Resources, Value,
    signature::{Read, Uniform, Write},
    syntax,
};

use super::{Shader, sealed::Sealed, trace};
use crate::{Device, Result, SavedKernel, error::require, raw};

/// A [`Parameter`](super::Parameter), or the tuple of those that a [`Shader`] takes.
pub trait Signature: Sealed {
    /// Adds its parameters in the IR, each with whether a kernel may write it.
    #[doc(hidden)]
    fn expect(params: &mut Vec<(Param, bool)>) -> Result<()>;
}

fn add<T>(params: &mut Vec<(Param, bool)>, may_write: bool, declare: impl FnOnce() -> T) -> Result<()> {
    let declared = trace(|| syntax::Settings::default().trace::<()>("signature", || drop(declare())))?;
    params.extend(declared.kernel.params.into_iter().map(|param| (param, may_write)));
    Ok(())
}

impl<T: Value> Signature for Uniform<T> {
    fn expect(params: &mut Vec<(Param, bool)>) -> Result<()> {
        add(params, false, || syntax::uniform::<T>(""))
    }
}

impl<R: Resources> Signature for Read<R> {
    fn expect(params: &mut Vec<(Param, bool)>) -> Result<()> {
        add(params, false, || syntax::resource::<R>("", false))
    }
}

impl<R: Resources> Signature for Write<R> {
    fn expect(params: &mut Vec<(Param, bool)>) -> Result<()> {
        add(params, true, || syntax::resource::<R>("", true))
    }
}

macro_rules! tuples {
    ($($first:ident $($rest:ident)*)?) => {
        impl<$($first: Signature, $($rest: Signature),*)?> Signature for ($($first, $($rest),*)?) {
            fn expect(_params: &mut Vec<(Param, bool)>) -> Result<()> {
                $($first::expect(_params)?; $($rest::expect(_params)?;)*)?
                Ok(())
            }
        }
        $(tuples!($($rest)*);)?
    };
}

tuples!(A B C D E F G H I J K L M N O P);

fn check<S: Signature>(kernel: &Kernel) -> Result<()> {
    let mut expected = Vec::new();
    S::expect(&mut expected)?;
    check_signature(kernel, expected)
}

/// Refuses a kernel unless it takes these parameters, each with whether the kernel may write it.
pub fn check_signature(kernel: &Kernel, mut expected: Vec<(Param, bool)>) -> Result<()> {
    let name = kernel.name();
    for (param, (expected, may_write)) in kernel.arguments().zip(&mut expected) {
        // A part of a group or of a structure of arrays is `mut` only if the kernel writes it.
        expected.writable |= *may_write && param.writable && expected.is_resource();
        let (found, expected) = (param.declared_type(), expected.declared_type());
        require!(
            found == expected,
            "parameter `{}` of kernel `{name}` is `{found}`, but the program expects `{expected}`",
            param.name
        );
    }
    let found: Vec<_> = kernel.arguments().map(Param::declared_type).collect();
    let expected: Vec<_> = expected.iter().map(|(param, _)| param.declared_type()).collect();
    require!(
        found.len() == expected.len(),
        "kernel `{name}` takes ({}), but the program expects ({})",
        found.join(", "),
        expected.join(", ")
    );
    Ok(())
}

impl Device {
    /// Compiles a saved kernel's IR, if its parameters are those of `S`. This is safe for a file from anywhere: it
    /// ignores any compiled code, and refuses a kernel without bounds checks.
    pub fn load<S: Signature>(&self, saved: &SavedKernel) -> Result<Shader<S>> {
        check::<S>(saved.as_raw())?;
        raw::Shader::load(self, saved).map(Shader::over)
    }

    /// As [`load`](Self::load), but it uses the compiled code where that fits, and then needs no LLVM or NVRTC.
    ///
    /// # Safety
    ///
    /// The file is trusted like a shared library: nothing verifies its machine code, so it must be as Umbel wrote it.
    /// If the kernel is `unchecked`, no dispatch of it may use an index that is out of range.
    pub unsafe fn load_trusted<S: Signature>(&self, saved: &SavedKernel) -> Result<Shader<S>> {
        check::<S>(saved.as_raw())?;
        // SAFETY: the caller's promise.
        unsafe { raw::Shader::load_trusted(self, saved) }.map(Shader::over)
    }
}
