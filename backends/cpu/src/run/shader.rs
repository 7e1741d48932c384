//! Compiled code, as it is stored and as it is mapped.

use std::sync::Arc;

use memmap2::{Mmap, MmapMut};
use serde::{Deserialize, Serialize};
use umbel_backend::{Error, Result, Shader, ShaderSource};

use super::imports;
use crate::{
    abi::{Entry, Header},
    link::Linked,
};

/// What the kernel cache keeps.
#[derive(Serialize, Deserialize)]
pub(crate) struct Program {
    pub header: Header,
    pub code: Linked,
}

pub(crate) struct CpuShader {
    pub(super) header: Header,
    pub(super) entry: Entry,
    source: Arc<ShaderSource>,
    _code: Mmap,
}

impl CpuShader {
    /// # Safety
    ///
    /// This back end compiled the program, for an instruction set that runs here.
    pub unsafe fn map(Program { header, code }: Program, source: Arc<ShaderSource>) -> Result<Self> {
        let refused = |error| Error::Unavailable(format!("the system refused memory for a kernel's code: {error}"));
        let mut pages = MmapMut::map_anon(code.bytes.len()).map_err(refused)?;
        pages.copy_from_slice(&code.bytes);
        for (name, at) in &code.imports {
            let address = imports::address(name).ok_or_else(|| Error::Internal(format!("no routine `{name}`")))?;
            pages[*at..at + 8].copy_from_slice(&(address as u64).to_le_bytes());
        }
        let pages = pages.make_exec().map_err(refused)?;
        // SAFETY: the range is the mapping's.
        #[cfg(target_arch = "aarch64")]
        unsafe {
            clear_cache::clear_cache(pages.as_ptr_range().start, pages.as_ptr_range().end)
        };
        // SAFETY: the entry has this signature, and the mapping lives as long as the pointer.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(pages[code.entry..].as_ptr()) };
        Ok(Self { header, entry, source, _code: pages })
    }
}

impl Shader for CpuShader {
    fn source(&self) -> &Arc<ShaderSource> {
        &self.source
    }
}
