//! Parallel algorithms for every device; `docs/algorithms.md` is the manual. But for `item`, they use only what every
//! user has of the runtime and the language.
//!
//! ```
//! use umbel_algorithms::{Operator, Scan};
//!
//! # fn run(device: &umbel_runtime::Device) -> umbel_runtime::Result<()> {
//! let values = device.buffer_from(&[3u32, 1, 4, 1])?;
//! Scan::new(device, Operator::sum())?.exclusive(&values, &values)?;
//! assert_eq!(values.to_vec()?, [0, 3, 4, 8]);
//! # Ok(())
//! # }
//! ```
//!
//! Each algorithm is an object that compiles its kernels once and keeps its scratch memory. Under its typed face the
//! element type and the operator are run-time values, so the kernels are not generic. Start reading at `item`, which
//! says how, then at `tiles` and `scan`.

mod compact;
mod grid;
mod histogram;
mod item;
mod operator;
mod pass;
mod precision;
mod random;
mod reduce;
mod scan;
mod sobol;
mod sort;
mod tiles;

pub use compact::Compact;
pub use grid::{HashGrid, Neighbour, Neighbours};
pub use histogram::Histogram;
pub use operator::Operator;
pub use precision::Precision;
pub use random::{Rng, philox};
pub use reduce::Reduce;
pub use scan::Scan;
pub use sobol::{SOBOL_DIMENSIONS, scrambled_sobol, sobol};
pub use sort::{Sort, SortByKey};

/// The algorithms with their element types as run-time values, for the front end of another language. None of it is for
/// users, and any of it may change.
#[doc(hidden)]
pub mod untyped {
    pub use crate::{
        compact::Untyped as Compact,
        histogram::Untyped as Histogram,
        item::{Item, ItemType},
        operator::Monoid,
        reduce::Untyped as Reduce,
        scan::Untyped as Scan,
        sort::Untyped as Sort,
    };
}
