//! What generated code and the code that calls it agree on.

use serde::{Deserialize, Serialize};

/// The most lanes in a warp.
pub(crate) const MAX_LANES: u32 = 64;

/// The bytes after any memory that generated code may read and ignore, so that it can load whole vectors.
pub(crate) const PADDING: usize = 64;

/// The entry's symbol.
pub(crate) const ENTRY: &str = "run";

/// Runs the threads from `x` up to `end` of row `y` (or of the tiles that start at that row) in slice `z`. A kernel
/// that observes blocks runs block (`x`, `y`, `z`) instead. It returns a [`Status`].
#[cfg(target_arch = "x86_64")]
pub(crate) type Entry = unsafe extern "sysv64" fn(launch: *mut Launch, x: u32, end: u32, y: u32, z: u32) -> u32;
#[cfg(not(target_arch = "x86_64"))]
pub(crate) type Entry = unsafe extern "C" fn(launch: *mut Launch, x: u32, end: u32, y: u32, z: u32) -> u32;

#[derive(Clone, Copy)]
pub(crate) enum Status {
    Done,
    Faulted,
    Stopped,
}

/// One worker's view of a dispatch.
#[repr(C)]
pub(crate) struct Launch {
    pub arguments: *const u8,
    /// One for each resource.
    pub slots: *const Slot,
    /// Shared memory, and then a frame for each warp. Aligned to 64 bytes.
    pub scratch: *mut u8,
    /// A byte that long loops poll, to end early when it is not 0.
    pub stop: *const u8,
    pub fault: *mut FaultRecord,
    pub size: [u32; 3],
    /// The logarithm of a tile's width.
    pub tile_shift: u32,
}

/// One bound resource.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub address: usize,
    /// Not 0 if no other worker touches this memory, so that atomics need no lock.
    pub private: u32,
    /// 0 if stores should bypass the cache.
    pub cached: u32,
}

/// What a failed check leaves behind. The warp stores whole registers, and the host picks the lane.
#[repr(C)]
pub(crate) struct FaultRecord {
    /// A bit for each lane that failed.
    pub lanes: u64,
    pub site: u32,
    pub code: u32,
    /// For each value, in one byte: its size in bytes, plus [`Self::PER_LANE`].
    pub shapes: u32,
    /// The x of the warp's first thread, or the warp's index in its block.
    pub warp: u32,
    pub values: [[u8; 8 * MAX_LANES as usize]; 2],
}

impl FaultRecord {
    pub const PER_LANE: u32 = 0x80;
}

/// How the threads of a dispatch become the lanes of warps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Mapping {
    /// A warp is consecutive threads along x.
    Rows,
    /// A warp is a small rectangle, whose threads are more alike than a row's.
    Tiles,
    /// A warp is consecutive threads of a block of this shape.
    Blocks([u32; 3]),
}

/// The type of a field that atomics add to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Addend {
    Int32,
    Int64,
    Float32,
    Float64,
}

/// How a kernel uses one resource.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Usage {
    General,
    /// It is only stored to.
    Output,
    /// It is only added to, atomically, and no thread sees a sum. So each worker can add to zeros of its own.
    Sums {
        element_size: u32,
        /// The offset and type of each field that may be added to.
        fields: Vec<(u32, Addend)>,
        /// An estimate of how often a thread adds.
        adds: u32,
    },
}

/// What the host needs to know to run a kernel's code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    pub lanes: u32,
    pub mapping: Mapping,
    pub shared_size: u64,
    pub scratch_size: u64,
    /// A bound on the operations of one thread, if there is one.
    pub cost: Option<u64>,
    /// One for each resource.
    pub usage: Vec<Usage>,
}
