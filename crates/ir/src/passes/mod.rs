//! Passes from IR to IR, one to a file. `umbel-lower` puts them in order.
//!
//! Each takes a verified kernel and leaves one. All but [`inline`] work on the entry alone, so they come after it.
//! Each takes time in proportion to the size of its input and output, for a given depth of nesting.

mod copy;
mod flatten_arrays;
mod guard_integers;
mod inline;
mod insert_checks;
mod pack_images;
mod promote_locals;
mod rewrite;

pub use copy::{paste, renumber};
pub use flatten_arrays::flatten_arrays;
pub use guard_integers::guard_integers;
pub use inline::inline;
pub use insert_checks::insert_checks;
pub use pack_images::pack_images;
pub use promote_locals::promote_locals;
pub use rewrite::{Rewriter, rewrite};
