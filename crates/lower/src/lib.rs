//! Turns a traced kernel into what a back end compiles. It depends on the IR and the language, and on no back end.
//! Start reading at [`lower`], which is the list of passes.
//!
//! This crate is internal to Umbel: its Rust API may change in any release.

mod maths;
mod traversal;

pub use maths::ulp_bound;
use umbel_ir::{Kernel, Site, Target, passes, passes::Stage};

/// A hash of this crate's source, for the kernel cache.
pub const SOURCE_HASH: &str = env!("UMBEL_SOURCE_HASH");

/// A kernel that is ready for a back end.
#[derive(Clone, Debug)]
pub struct Lowered {
    /// The kernel. Its sites and its argument block are those of the traced one, but for a journal if it prints.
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

/// Each round can open the way for another: an unrolled loop lets a local be promoted, which makes the bound of a
/// second loop constant, and so on. Few kernels use more than three.
const MAX_ROUNDS: usize = 6;

/// Lowers a verified kernel for a target, in time linear in its size.
pub fn lower(traced: &Kernel, target: &Target) -> Result<Lowered, Error> {
    let mut lowered = Lowered { kernel: traced.clone(), axes: [0, 1, 2] };
    passes::write_journal(&mut lowered.kernel);
    if target.interprets {
        traversal::expand(&mut lowered.kernel, target)?;
        return Ok(lowered);
    }
    let kernel = &mut lowered.kernel;
    let tidy = |kernel: &mut Kernel, stage| {
        passes::simplify(kernel, target, stage);
        passes::remove_dead_code(&mut kernel.main);
    };

    passes::inline(kernel);
    passes::insert_checks(kernel);
    passes::flatten_arrays(kernel);
    passes::pack_images(kernel);
    passes::promote_locals(&mut kernel.main);

    for _ in 0..MAX_ROUNDS {
        tidy(kernel, Stage::Early);
        let main = &mut kernel.main;
        let changed = passes::promote_locals(main) | passes::merge_exits(main) | passes::unroll_loops(main);
        if !(changed || passes::select_elements(main) && passes::promote_locals(main)) {
            break;
        }
    }
    if kernel.options.fast_math {
        passes::share_reciprocals(&mut kernel.main);
    }
    passes::hoist_invariants(kernel);
    tidy(kernel, Stage::Early);
    if kernel.options.fast_math {
        passes::reassociate(&mut kernel.main, target.fuses_mul_add);
        passes::remove_dead_code(&mut kernel.main);
    }
    if !traced.observes_blocks() {
        lowered.axes = passes::orient(kernel);
    }

    if traversal::expand(kernel, target)? | maths::expand(kernel, target)? | passes::guard_integers(&mut kernel.main) {
        tidy(kernel, Stage::Late);
    }
    passes::fill_gaps(kernel, &target.gaps);
    passes::renumber(&mut kernel.main);
    Ok(lowered)
}
