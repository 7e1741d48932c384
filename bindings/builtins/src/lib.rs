//! Rust's builtins in a table, so that another language calls the same code and gets the same IR. It depends only on
//! the language and the IR. Start reading at [`Table`].
//!
//! A builtin that is one operation on each component needs no row: a front end asks the tracer for that operation.
//!
//! This crate is internal to Umbel: its Rust API may change in any release.

mod crossing;
mod numbers;
mod resources;
mod shapes;
mod table;
mod threads;

pub use crossing::{Crossing, Dynamic, Function, Opaque, Scalars, Search, Shape};
pub use table::{Row, Table};

/// The rows of the language itself. Where literals fit several rows of one name, the first is the one to take.
pub fn language() -> Table {
    let mut table = Table::default();
    numbers::add(&mut table);
    shapes::add(&mut table);
    resources::add(&mut table);
    threads::add(&mut table);
    table
}
