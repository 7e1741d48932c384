//! A compiled kernel, as the cache keeps it.

use serde::{Deserialize, Serialize};
use umbel_backend::{Error, Result};
use umbel_ir::proof::Proof;

/// A kernel's shaders.
#[derive(Serialize, Deserialize)]
pub(crate) struct Variants {
    /// Leaves out the checks that the proof settles, if there is one.
    pub usual: Program,
    /// What a dispatch must meet for that, and the shader for one that does not.
    pub fallback: Option<(Proof, Program)>,
}

/// A shader, and how to run it. Its one bind group has the slots, then the tables if there are any, then the argument
/// block unless that goes in immediates.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Program {
    /// The threads of a block, on the dispatch's axes.
    pub block: [u32; 3],
    /// The same threads as the API sees them.
    pub workgroup: [u32; 3],
    /// The kind and the site of each check. A fault records its place here, counted from 1.
    pub checks: Vec<(u32, u32)>,
    pub slots: Vec<Slot>,
    /// The words of the [frame](super::Frame) that the shader reads, if they can be immediates.
    pub immediates: Option<Vec<u32>>,
    pub tables: Vec<u8>,
    pub code: Code,
    /// The driver's own compiled code.
    pub pipeline_cache: Option<Vec<u8>>,
}

/// One binding.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Slot {
    /// The parameters that share it. The fault record comes after the kernel's own.
    pub members: Vec<u32>,
    /// Whether it is an image that is read.
    pub reads: bool,
    pub writes: bool,
    /// Whether it is the hardware's form of an acceleration structure.
    pub is_traced: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Code {
    SpirV(Vec<u32>),
    /// The text of a kernel that is ready to [translate](super::translate).
    Ir(String),
}

impl Variants {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        postcard::to_stdvec(self).map_err(|error| Error::Internal(format!("cannot encode a shader: {error}")))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        postcard::from_bytes(bytes).map_err(|error| Error::Internal(format!("cannot decode a shader: {error}")))
    }
}
