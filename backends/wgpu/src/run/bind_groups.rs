//! Keeps bind groups for the dispatches that repeat them.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use umbel_backend::Result;

use crate::gpu::unique_id;

/// Past this many groups, the cache starts afresh.
const CAPACITY: usize = 1024;

/// What a bind group is made of: for the shader and each resource its identity, with an offset and a size.
pub(super) type Key = SmallVec<[[u64; 3]; 8]>;

#[derive(Default)]
pub(crate) struct BindGroups(Mutex<FxHashMap<Key, wgpu::BindGroup>>);

/// Names a resource or a shader. Dropping it drops the groups that would keep its memory alive.
pub(crate) struct Identity {
    id: u64,
    bound: AtomicBool,
    groups: Weak<BindGroups>,
}

impl Identity {
    /// Its part of a key.
    pub(super) fn part(&self, offset: u64, size: u64) -> [u64; 3] {
        self.bound.store(true, Ordering::Relaxed);
        [self.id, offset, size]
    }

    pub(super) fn id(&self) -> u64 {
        self.id
    }
}

impl Drop for Identity {
    fn drop(&mut self) {
        if let (true, Some(groups)) = (*self.bound.get_mut(), self.groups.upgrade()) {
            groups.0.lock().retain(|key, _| key.iter().all(|part| part[0] != self.id));
        }
    }
}

impl BindGroups {
    pub fn identity(self: &Arc<Self>) -> Identity {
        Identity { id: unique_id(), bound: AtomicBool::new(false), groups: Arc::downgrade(self) }
    }

    pub(super) fn get(&self, key: Key, create: impl FnOnce() -> Result<wgpu::BindGroup>) -> Result<wgpu::BindGroup> {
        let mut groups = self.0.lock();
        if let Some(group) = groups.get(&key) {
            return Ok(group.clone());
        }
        if groups.len() >= CAPACITY {
            groups.clear();
        }
        Ok(groups.entry(key).or_insert(create()?).clone())
    }
}
