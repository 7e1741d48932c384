//! What only the sanitizer finds.

use crate::{Op, ParamId, Site};

/// How a thread used a piece of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Touch {
    /// It read it.
    Read,
    /// It stored to it.
    Write,
    /// It changed it atomically.
    Atomic,
}

/// A bug that gives wrong answers but no fault in an ordinary run. Its values are a [`Witness`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hazard {
    /// Two threads used one scalar with nothing to order them.
    Race {
        /// The resource, and the element's index in its bound range; or none for shared memory.
        place: Option<(ParamId, u32)>,
        /// What the faulted thread did, and what the witness had done.
        touches: [Touch; 2],
    },
    /// The thread waits at a barrier, and the witness has gone past it.
    SkippedBarrier,
    /// This operation made a NaN out of numbers, and the witness let it out of the kernel.
    Nan(Op),
}

/// The second thread and position of a [`Hazard`], or of a divergent barrier that the sanitizer found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Witness {
    /// Where it was.
    pub site: Site,
    /// Its dispatch id, in the back end's axes.
    pub thread: [u32; 3],
}

impl Witness {
    /// As the values of a fault. They are never both 0.
    pub fn to_values(self) -> [u64; 2] {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        [pair(!self.site.0, self.thread[0]), pair(self.thread[1], self.thread[2])]
    }

    /// Undoes [`to_values`](Self::to_values).
    pub fn from_values([first, second]: [u64; 2]) -> Option<Self> {
        let thread = [first >> 32, second, second >> 32].map(|id| id as u32);
        (first != 0).then_some(Self { site: Site(!(first as u32)), thread })
    }
}
