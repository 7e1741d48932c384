//! The threads of one build. They end with it, so that none is missed after a `fork`.

use rayon::prelude::*;

/// From this many primitives on, threads pay for their start.
const WORTHWHILE: usize = 1 << 13;

/// A pool, or just the caller's thread.
#[derive(Clone, Copy)]
pub(super) struct Threads {
    is_pool: bool,
}

impl Threads {
    pub const ONE: Self = Self { is_pool: false };

    /// Runs `work` with threads for this many primitives.
    pub fn with<T: Send>(primitives: usize, work: impl FnOnce(Self) -> T + Send) -> T {
        match (primitives >= WORTHWHILE).then(|| rayon::ThreadPoolBuilder::new().build()) {
            Some(Ok(pool)) => pool.install(|| work(Self { is_pool: true })),
            _ => work(Self::ONE),
        }
    }

    /// What `work` gives for each index below `len`. A thread takes at least `grain` at a time.
    pub fn map<T: Send>(self, len: usize, grain: usize, work: impl Fn(usize) -> T + Send + Sync) -> Vec<T> {
        match self.is_pool {
            true => (0..len).into_par_iter().with_min_len(grain).map(work).collect(),
            false => (0..len).map(work).collect(),
        }
    }

    pub fn both<T: Send>(self, first: impl FnOnce() -> T + Send, second: impl FnOnce() -> T + Send) -> [T; 2] {
        if self.is_pool { rayon::join(first, second).into() } else { [first(), second()] }
    }

    /// Drops a value without waiting for that.
    pub fn discard(self, value: impl Send + 'static) {
        if self.is_pool {
            rayon::spawn(move || drop(value));
        }
    }
}
