//! The routines that LLVM calls where an instruction set lacks an operation.

use umbel_ir::{Constant, Scalar};

macro_rules! imports {
    ($($name:ident($($argument:ident: $ty:ty),*) -> $result:ty $body:block)*) => {
        /// The address of the routine with this name.
        pub(crate) fn address(name: &str) -> Option<usize> {
            $(
                #[cfg(target_arch = "x86_64")]
                unsafe extern "sysv64" fn $name($($argument: $ty),*) -> $result $body
                #[cfg(not(target_arch = "x86_64"))]
                unsafe extern "C" fn $name($($argument: $ty),*) -> $result $body
                if name == stringify!($name) {
                    return Some($name as *const () as usize);
                }
            )*
            super::trace::address(name)
        }
    };
}

/// An `f16` travels in the low bits of a float register.
fn to_half(value: f64) -> f32 {
    f32::from_bits(Constant::from_float(Scalar::F16, value).bits() as u32)
}

imports! {
    memset(start: *mut u8, byte: i32, len: usize) -> *mut u8 {
        // SAFETY: generated code clears only its own frame.
        unsafe { start.write_bytes(byte as u8, len) };
        start
    }
    fmaf(a: f32, b: f32, c: f32) -> f32 { a.mul_add(b, c) }
    fma(a: f64, b: f64, c: f64) -> f64 { a.mul_add(b, c) }
    floorf(x: f32) -> f32 { x.floor() }
    floor(x: f64) -> f64 { x.floor() }
    ceilf(x: f32) -> f32 { x.ceil() }
    ceil(x: f64) -> f64 { x.ceil() }
    truncf(x: f32) -> f32 { x.trunc() }
    trunc(x: f64) -> f64 { x.trunc() }
    roundevenf(x: f32) -> f32 { x.round_ties_even() }
    roundeven(x: f64) -> f64 { x.round_ties_even() }
    __extendhfsf2(x: f32) -> f32 { half::f16::from_bits(x.to_bits() as u16).to_f32() }
    __extendhfdf2(x: f32) -> f64 { half::f16::from_bits(x.to_bits() as u16).to_f64() }
    __truncsfhf2(x: f32) -> f32 { to_half(x.into()) }
    __truncdfhf2(x: f64) -> f32 { to_half(x) }
}
