//! Passes from IR to IR, one to a file. `umbel-lower` puts them in order.
//!
//! Each takes a verified kernel and leaves one. Most work on the entry alone, so they come after `inline`.
//! Each takes time in proportion to the size of its input and output, for a given depth of nesting.

mod barrier_states;
mod copy;
mod cost;
mod double_rounding;
mod effects;
mod exact_texels;
mod flatten_arrays;
mod formula;
mod gaps;
mod guard_integers;
mod hoist_invariants;
mod inline;
mod insert_checks;
mod journal;
mod merge_exits;
mod nan_tests;
mod narrow_types;
mod orient;
mod pack_images;
mod pools;
mod promote_locals;
mod reassociate;
mod remove_dead_code;
mod rewrite;
mod rounded_division;
mod saturating_casts;
mod select_elements;
mod share_reciprocals;
mod simplify;
mod single_exits;
mod size_from_memory;
mod split_integers;
mod uniform_barriers;
mod unroll_loops;
mod warps;
mod whole_words;
mod wide_bit_counts;
mod word_memory;

pub use copy::{paste, renumber};
pub use flatten_arrays::flatten_arrays;
pub use gaps::fill_gaps;
pub use guard_integers::guard_integers;
pub use hoist_invariants::hoist_invariants;
pub use inline::inline;
pub use insert_checks::insert_checks;
pub use journal::{Journal, write_journal};
pub use merge_exits::merge_exits;
pub use orient::orient;
pub use pack_images::{pack_images, pixel_index};
pub use pools::{pools_last, split_pool};
pub use promote_locals::promote_locals;
pub use reassociate::reassociate;
pub use remove_dead_code::remove_dead_code;
pub use rewrite::{Rewriter, rewrite};
pub use select_elements::select_elements;
pub use share_reciprocals::share_reciprocals;
pub use simplify::{Stage, simplify};
pub use single_exits::single_exits;
pub use size_from_memory::{size_axes, size_from_memory};
pub use split_integers::split_integers;
pub use uniform_barriers::uniform_barriers;
pub use unroll_loops::unroll_loops;
pub use word_memory::word_memory;
