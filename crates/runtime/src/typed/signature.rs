//! Gives a saved kernel the type that the program expects of it.

use umbel_ir::{Kernel, Param};
use umbel_lang::{
    Resources, Value,
    signature::{Read, Uniform, Write},
    syntax,
};

use super::{Shader, trace};
use crate::{Device, Result, SavedKernel, error::require, raw};

/// A [`Parameter`](super::Parameter), or the tuple of those that a [`Shader`] takes.
pub trait Signature {
    /// Adds the parameters to the kernel that is being traced.
    #[doc(hidden)]
    fn declare();
}

impl<T: Value> Signature for Uniform<T> {
    fn declare() {
        syntax::uniform::<T>("");
    }
}

impl<R: Resources> Signature for Read<R> {
    fn declare() {
        syntax::resource::<R>("", false);
    }
}

impl<R: Resources> Signature for Write<R> {
    fn declare() {
        syntax::resource::<R>("", true);
    }
}

macro_rules! tuples {
    ($($first:ident $($rest:ident)*)?) => {
        impl<$($first: Signature, $($rest: Signature),*)?> Signature for ($($first, $($rest),*)?) {
            fn declare() {
                $($first::declare(); $($rest::declare();)*)?
            }
        }
        $(tuples!($($rest)*);)?
    };
}

tuples!(A B C D E F G H I J K L M N O P);

fn check<S: Signature>(kernel: &Kernel) -> Result<()> {
    let expected = trace(|| syntax::Settings::default().trace::<()>("signature", S::declare))?.kernel.params;
    let (name, params) = (kernel.name(), &kernel.params);
    for (param, expected) in params.iter().zip(&expected) {
        let (found, expected) = (param.declared_type(), expected.declared_type());
        require!(
            found == expected,
            "parameter `{}` of kernel `{name}` is `{found}`, but the program expects `{expected}`",
            param.name
        );
    }
    let list = |params: &[Param]| params.iter().map(Param::declared_type).collect::<Vec<_>>().join(", ");
    require!(
        params.len() == expected.len(),
        "kernel `{name}` takes ({}), but the program expects ({})",
        list(params),
        list(&expected)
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
