//! Compiling several kernels at once.

use umbel_lang::{Recording, Traced};

use super::{Shader, sealed::Sealed, trace};
use crate::{Device, Result, compile};

/// A tuple of 2 to 12 kernels, for [`Device::compile_all`]. `S` is the tuple of their signatures.
pub trait Kernels<S>: Sealed {
    /// A [`Shader`] for each.
    type Shaders;

    #[doc(hidden)]
    fn compile(self, device: &Device) -> Result<Self::Shaders>;
}

impl Device {
    /// As [`compile`](Self::compile) for each of a tuple of kernels, on as many cores as there are. They are traced in
    /// order on the caller's thread.
    ///
    /// ```
    /// # use umbel_lang::prelude::*;
    /// # #[kernel]
    /// # fn scatter(values: &mut [f32]) {}
    /// # #[kernel]
    /// # fn gather(values: &[f32]) {}
    /// # fn run(device: &umbel_runtime::Device) -> umbel_runtime::Result<()> {
    /// let (scatter, gather) = device.compile_all((scatter, gather))?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn compile_all<S, K: Kernels<S>>(&self, kernels: K) -> Result<K::Shaders> {
        kernels.compile(self)
    }
}

fn compile_untyped(device: &Device, recordings: Vec<Recording>) -> Result<Vec<Shader<()>>> {
    compile::in_parallel(recordings, |recording| Shader::of_recording(device, recording))
}

macro_rules! tuples {
    ([$($index:tt $kernel:ident $signature:ident)*] $($next:tt $next_kernel:ident $next_signature:ident $($rest:tt)*)?) => {
        impl<$($signature, $kernel: FnOnce() -> Traced<$signature>),*> Kernels<($($signature,)*)> for ($($kernel,)*) {
            type Shaders = ($(Shader<$signature>,)*);

            fn compile(self, device: &Device) -> Result<Self::Shaders> {
                let shaders = compile_untyped(device, vec![$(trace(self.$index)?),*])?;
                Ok(($(shaders[$index].retyped(),)*))
            }
        }

        tuples!(@next [$($index $kernel $signature)*] $($next $next_kernel $next_signature $($rest)*)?);
    };
    (@next [$($done:tt)*]) => {};
    (@next [$($done:tt)*] $index:tt $kernel:ident $signature:ident $($rest:tt)*) => {
        tuples!([$($done)* $index $kernel $signature] $($rest)*);
    };
}

tuples!([0 A Sa 1 B Sb] 2 C Sc 3 D Sd 4 E Se 5 F Sf 6 G Sg 7 H Sh 8 I Si 9 J Sj 10 K Sk 11 L Sl);
