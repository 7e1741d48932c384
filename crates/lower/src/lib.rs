//! Turns a traced kernel into what a back end compiles. It depends on the IR and the language, and on no back end.
//! Start reading at [`lower`], which is the list of passes.

use umbel_ir::{Kernel, Site, Target, passes};

/// A hash of this crate's source, for the kernel cache.
pub const SOURCE_HASH: &str = env!("UMBEL_SOURCE_HASH");

/// A kernel that is ready for a back end.
#[derive(Clone, Debug)]
pub struct Lowered {
    /// The kernel. Its sites and its argument block are those of the traced one.
    pub kernel: Kernel,
    /// For each axis of a dispatch as the back end sees it, the user's axis.
    pub axes: [u8; 3],
}

/// Why a kernel cannot be lowered.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// What is wrong, and what to do about it.
    pub message: String,
    /// Where the user wrote it.
    pub site: Site,
}

/// Lowers a verified kernel for a target.
pub fn lower(kernel: &Kernel, target: &Target) -> Result<Lowered, Error> {
    let mut kernel = kernel.clone();
    if !target.interprets {
        passes::inline(&mut kernel);
        passes::insert_checks(&mut kernel);
        passes::flatten_arrays(&mut kernel);
        passes::pack_images(&mut kernel);
        passes::promote_locals(&mut kernel.main);
        passes::guard_integers(&mut kernel.main);
        passes::renumber(&mut kernel.main);
    }
    Ok(Lowered { kernel, axes: [0, 1, 2] })
}
