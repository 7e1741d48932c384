//! The routines that generated code calls to trace rays.

use std::sync::atomic::AtomicBool;

use umbel_bvh::{Instructions, Operands, Results, Walk};
use umbel_ir::{TraceMode, accel::Quad};

macro_rules! routines {
    ($abi:literal: $($name:ident $instructions:ident),*) => {
        /// The address of the routine with this name.
        pub(super) fn address(name: &str) -> Option<usize> {
            $(
                unsafe extern $abi fn $name(
                    quads: *const Quad,
                    len: u32,
                    mode: u32,
                    active: u64,
                    operands: &Operands,
                    results: &mut Results,
                    stop: &AtomicBool,
                ) {
                    // SAFETY: these are a binding and its length, and the runtime lets nothing write a structure
                    // while a kernel reads it.
                    let quads = unsafe { std::slice::from_raw_parts(quads, len as usize) };
                    let mode = TraceMode::ALL[mode as usize];
                    Walk { quads, mode, active, operands, results, stop }.run(Instructions::$instructions);
                }
                if name == stringify!($name) {
                    return Some($name as *const () as usize);
                }
            )*
            None
        }
    };
}

#[cfg(target_arch = "x86_64")]
routines!("sysv64": trace_baseline Baseline, trace_avx2 Avx2, trace_avx512 Avx512);
#[cfg(not(target_arch = "x86_64"))]
routines!("C": trace_baseline Baseline);
