//! Calls into wgpu that give errors where wgpu would panic.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use umbel_backend::{Error, Result};
use wgpu::{BufferUsages, ErrorFilter};

use crate::abilities::Abilities;

/// A wgpu device. It may be an application's, so its error handler and its callback for loss are left alone.
pub(crate) struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub abilities: Abilities,
    /// The layer under wgpu's own `poll`, which panics when the device is lost.
    core_device: Arc<wgpu::wgc::device::Device>,
    core_queue: Arc<wgpu::wgc::device::queue::Queue>,
}

/// A number that no other resource or shader has had.
pub(crate) fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Gpu {
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue, abilities: Abilities) -> Result<Self> {
        let (Some(core_device), Some(core_queue)) = (device.as_core(), queue.as_core()) else {
            return Err(Error::unsupported("this is not a native wgpu device"));
        };
        Ok(Self { device: device.clone(), queue: queue.clone(), abilities, core_device, core_queue })
    }

    /// Runs `work`, which allocates about `bytes`, and gives the first error that it raised.
    pub fn guard<T>(&self, bytes: u64, work: impl FnOnce() -> T) -> Result<T> {
        let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
        let scopes = filters.map(|filter| self.device.push_error_scope(filter));
        let value = work();
        let errors = scopes.into_iter().rev().map(|scope| pollster::block_on(scope.pop()));
        let error = errors.fold(None, Option::or);
        self.check()?;
        match error {
            None => Ok(value),
            Some(wgpu::Error::OutOfMemory { .. }) => Err(Error::OutOfMemory { bytes }),
            Some(error) => Err(Error::Internal(format!("wgpu refused the work: {error}"))),
        }
    }

    pub fn create_buffer(&self, size: u64, usage: BufferUsages) -> Result<wgpu::Buffer> {
        let mapped_at_creation = usage.contains(BufferUsages::MAP_WRITE);
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation };
        self.guard(size, || self.device.create_buffer(&descriptor))
    }

    /// Fails once the device is lost. wgpu raises no error for that: its calls just stop working.
    pub fn check(&self) -> Result<()> {
        match self.core_device.is_valid() {
            true => Ok(()),
            false => Err(lost("it was destroyed, or its driver reset it (as after a kernel that runs too long)")),
        }
    }

    /// The submission's number, if it was made.
    pub fn submit(&self, commands: wgpu::CommandBuffer) -> Option<u64> {
        self.core_queue.submit(&[commands.as_core()?])
    }

    /// Waits for a submission, and runs the callbacks that are due.
    pub fn wait(&self, submission: u64) -> Result<()> {
        let until = wgpu::wgt::PollType::Wait { submission_index: Some(submission), timeout: None };
        let waited = self.core_device.poll(until);
        self.check()?;
        waited.map(drop).map_err(lost)
    }
}

pub(crate) fn lost(why: impl ToString) -> Error {
    Error::Lost(why.to_string())
}
