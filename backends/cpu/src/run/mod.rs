//! Runs compiled kernels: their code, memory, dispatches, and the threads that share them out.

mod imports;
mod job;
mod launch;
mod memory;
mod pool;
mod queue;
mod shader;
mod stream;
mod sums;
mod trace;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use self::{
    imports::address as import_address,
    memory::{CpuBuffer, total_memory},
    pool::Pool,
    shader::{CpuShader, Program},
    stream::CpuStream,
};

/// No code that holds one of these locks can leave its data half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
