//! A compiled kernel whose buffers have [run-time types](crate::item), and the checks that all algorithms make of them.

use std::{any::Any, ops::Range, sync::Arc};

use umbel_lang::{Recording, Traced};
use umbel_runtime::{
    Device, Error, Result, Stream,
    raw::{self, Argument, backend::Binding, extension},
};

use crate::item::Placeholder;

/// Traces a kernel, and names it and its untyped buffers.
pub(crate) fn record<S>(name: &str, kernel: impl FnOnce() -> Traced<S>) -> Result<Recording> {
    let mut recording = extension::trace(kernel)?;
    recording.kernel.main.name = name.into();
    for (param, captured) in recording.kernel.params.iter_mut().rev().zip(recording.captured.iter().rev()) {
        if let Some(Placeholder(name)) = captured.downcast_ref() {
            param.name = (*name).into();
        }
    }
    Ok(recording)
}

pub(crate) struct Pass {
    shader: raw::Shader,
    /// What the user's closures captured. The kernel makes its own rows before it calls one, so these come last.
    captured: Vec<Arc<dyn Any + Send + Sync>>,
}

impl Pass {
    pub fn new(device: &Device, recording: Recording) -> Result<Self> {
        Self::all(device, [recording]).map(|[pass]| pass)
    }

    /// Compiles them in parallel.
    pub fn all<const N: usize>(device: &Device, recordings: [Recording; N]) -> Result<[Self; N]> {
        let (kernels, captured): (_, Vec<_>) = recordings.into_iter().map(|all| (all.kernel, all.captured)).unzip();
        let shaders = raw::Shader::new_all(device, kernels)?;
        Ok(std::array::from_fn(|index| Self {
            shader: shaders[index].clone(),
            captured: captured[index].iter().filter(|captured| !captured.is::<Placeholder>()).cloned().collect(),
        }))
    }

    /// The kernel's parameters are these `u32`s, and then these buffers.
    pub fn dispatch(&self, stream: &Stream, threads: u32, words: &[u32], buffers: &[&raw::Buffer]) -> Result<()> {
        let words: Vec<_> = words.iter().map(|word| word.to_le_bytes()).collect();
        let mut arguments: Vec<_> = words.iter().map(|word| Argument::Value(word)).collect();
        arguments.extend(buffers.iter().map(|buffer| Argument::Buffer(buffer)));
        for resource in &self.captured {
            let argument = (resource.downcast_ref().map(Argument::Buffer))
                .or_else(|| resource.downcast_ref().map(Argument::Array))
                .or_else(|| resource.downcast_ref().map(Argument::Image));
            let refuse = || Error::Invalid("an algorithm's closure can capture only buffers, arrays and images".into());
            arguments.push(argument.ok_or_else(refuse)?);
        }
        self.shader.dispatch(stream, [threads, 1, 1], &arguments)
    }
}

/// The first `len` elements of scratch memory, which grows if it must.
pub(crate) fn at_least(scratch: &mut raw::Buffer, len: usize) -> Result<raw::Buffer> {
    if scratch.len() < len {
        *scratch = raw::Buffer::new(scratch.device(), scratch.element().clone(), len)?;
    }
    scratch.slice(..len)
}

pub(crate) fn require(condition: bool, message: impl FnOnce() -> String) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Invalid(message())) }
}

/// How two buffers share memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Overlap {
    None,
    Partial,
    Exact,
}

pub(crate) fn overlap(a: &raw::Buffer, b: &raw::Buffer) -> Overlap {
    fn span(buffer: &raw::Buffer) -> Option<(*const (), Range<u64>)> {
        let Binding::Buffer(memory, bytes) = extension::binding(Argument::Buffer(buffer))? else { return None };
        Some((Arc::as_ptr(memory).cast(), bytes))
    }
    match span(a).zip(span(b)) {
        Some(((a, first), (b, second))) if a == b && first.start.max(second.start) < first.end.min(second.end) => {
            if first == second {
                Overlap::Exact
            } else {
                Overlap::Partial
            }
        }
        _ => Overlap::None,
    }
}
