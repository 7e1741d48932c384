//! A structure as an argument: it stands for the buffer of its last build.

use std::sync::{Arc, Weak};

use smallvec::SmallVec;
use umbel_ir::Kernel;

use super::{Accel, build::Built};
use crate::{
    Error, Result,
    raw::{Argument, Buffer, Memory},
};

/// Tells one build of a structure from the others, and keeps none of its memory.
#[derive(Clone)]
pub struct Edition(Weak<Built>);

impl Accel {
    pub(crate) fn edition(&self) -> Edition {
        Edition(self.built().as_ref().map_or_else(Weak::new, Arc::downgrade))
    }

    pub(crate) fn is_still(&self, edition: &Edition) -> bool {
        self.edition().0.ptr_eq(&edition.0)
    }

    pub(crate) fn buffer(&self) -> Option<Buffer> {
        self.built().map(|built| built.buffer.clone())
    }

    /// Whether its last build read from this memory.
    pub(crate) fn is_made_of(&self, memory: &Memory) -> bool {
        self.built().is_some_and(|built| {
            let buffers = built.geometries.iter().flat_map(|geometry| geometry.source.buffers());
            let mut buffers = buffers.map(|(buffer, _)| buffer).chain([built.instances.as_raw()]);
            buffers.any(|buffer| std::ptr::eq(&**buffer.memory(), memory))
        })
    }

    /// Calls `run` with a buffer in place of each structure.
    #[inline(never)]
    pub(crate) fn resolve(
        kernel: &Kernel,
        arguments: &[Argument<'_>],
        run: impl FnOnce(&[Argument<'_>]) -> Result<()>,
    ) -> Result<()> {
        let mut buffers = SmallVec::<[Option<Buffer>; 8]>::new();
        for (param, argument) in kernel.arguments().zip(arguments) {
            let unbuilt = || {
                Error::Invalid(format!(
                    "argument `{}` of kernel `{}` is an acceleration structure that is not built; call `build` first",
                    param.name,
                    kernel.name()
                ))
            };
            buffers.push(match argument {
                Argument::Accel(accel) if param.element() == Some(umbel_ir::accel::layout()) => {
                    Some(accel.buffer().ok_or_else(unbuilt)?)
                }
                _ => None,
            });
        }
        let resolved =
            arguments.iter().zip(&buffers).map(|(&given, buffer)| buffer.as_ref().map_or(given, Argument::Buffer));
        run(&resolved.collect::<SmallVec<[_; 16]>>())
    }
}
