//! The `cpu` device. It depends only on the IR and the contract.
//!
//! A lowered kernel takes these steps:
//!
//! 1. `plan` decides how threads map to vector lanes, and `divergence` finds what differs between lanes.
//! 2. `emit` writes LLVM IR that runs one *warp* (a few vectors of threads) at a time. Start reading there.
//!    `report` tells the user what it had to do lane by lane.
//! 3. `llvm` turns that into object files, and `link` into position-independent code that needs no LLVM.
//! 4. `run` maps the code, and spreads dispatches over a pool of threads.
//!
//! This crate is internal to Umbel: its Rust API may change in any release.

mod abi;
mod compiler;
mod counted;
mod device;
mod divergence;
mod emit;
mod induction;
mod isa;
mod link;
mod llvm;
mod plan;
mod report;
mod run;
mod steering;

pub use device::Cpu;
pub use llvm::set_llvm_folder;
