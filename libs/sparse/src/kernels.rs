//! Kernels that are compiled when they are first needed, and then kept.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Mutex, MutexGuard, PoisonError},
};

use umbel_lang::Traced;
use umbel_runtime::{
    Device, Result, Tape,
    raw::{self, Argument, extension},
};

/// What is locked here is only ever a cache or scratch memory, so a panic leaves it usable.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A kernel's name, and the host values that shape its code.
type Key = (&'static str, Vec<u32>);

/// Those of one type of number.
pub struct Kernels {
    pub device: Device,
    compiled: Mutex<HashMap<Key, Pass>>,
}

impl Kernels {
    pub fn new(device: &Device) -> Self {
        Self { device: device.clone(), compiled: Mutex::default() }
    }

    /// `constants` are all the host values that `kernel` captures.
    pub fn get<S>(&self, name: &'static str, constants: &[u32], kernel: impl FnOnce() -> Traced<S>) -> Result<Pass> {
        Ok(match lock(&self.compiled).entry((name, constants.into())) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => {
                let mut kernel = extension::trace(kernel)?.kernel;
                kernel.main.name = name.into();
                place.insert(Pass(raw::Shader::new(&self.device, kernel)?)).clone()
            }
        })
    }
}

/// A kernel whose parameters are some `u32`s, and then buffers.
#[derive(Clone)]
pub struct Pass(raw::Shader);

impl Pass {
    /// Queues it on the default stream, through the tape if there is one.
    pub fn queue(
        &self,
        tape: Option<&mut Tape>,
        threads: usize,
        words: &[u32],
        buffers: &[&raw::Buffer],
    ) -> Result<()> {
        let words: Vec<_> = words.iter().map(|word| word.to_le_bytes()).collect();
        let mut arguments: Vec<_> = words.iter().map(|word| Argument::Value(word)).collect();
        arguments.extend(buffers.iter().map(|buffer| Argument::Buffer(buffer)));
        let size = [threads as u32, 1, 1];
        match tape {
            Some(tape) => tape.as_raw_mut().dispatch(&self.0, size, &arguments),
            None => self.0.dispatch(self.0.device().default_stream(), size, &arguments),
        }
    }

    pub fn run(&self, threads: usize, words: &[u32], buffers: &[&raw::Buffer]) -> Result<()> {
        self.queue(None, threads, words, buffers)
    }
}

/// The untyped forms of some buffers.
macro_rules! raw_buffers {
    ($($buffer:expr),*) => { &[$($buffer.as_raw()),*] };
}
pub(crate) use raw_buffers;
