//! Compiles the same items as traced code and as plain Rust, and compares their answers.

use umbel::prelude::*;

pub fn device() -> Device {
    Device::new("reference").unwrap()
}

/// The device types' names for host types.
pub mod plain_names {
    pub use umbel::lang::glam::{Mat3 as Float3x3, Vec3Swizzles, vec2 as float2, vec3 as float3};

    pub type Bool = bool;
    pub type UInt = u32;
    pub type Float = f32;

    pub fn unroll<I>(range: I) -> I {
        range
    }
}

/// Runs `traced` in 64 threads, each with its index and a float, and expects what `plain` gives for those.
pub fn compare(traced: impl Fn(UInt, Float) -> Float, plain: impl Fn(u32, f32) -> f32) {
    let inputs: Vec<f32> = (0..64).map(|i| (i * 37 % 64) as f32 / 16.0 - 1.5).collect();
    let device = device();
    let values = device.buffer_from(&inputs).unwrap();
    let kernel = kernel_fn!(|values: &mut [f32]| {
        let i = dispatch_id().x;
        values[i] = traced(i, values[i]);
    });
    device.compile(kernel).unwrap().dispatch(inputs.len(), &values).unwrap();
    let expected: Vec<f32> = inputs.iter().zip(0..).map(|(&x, i)| plain(i, x)).collect();
    assert!(expected.iter().any(|&value| value != expected[0]), "every thread has the same answer");
    assert_eq!(values.to_vec().unwrap(), expected);
}

/// The items in `shared` become callables. Each case becomes a test. The module `plain_types` has the plain code's own types.
macro_rules! twice {
    (shared { $($item:item)* } $(fn $case:ident($i:ident, $x:ident) $body:block)*) => {
        mod traced {
            use super::*;
            $(#[callable] $item)*
            $(#[callable] pub fn $case($i: UInt, $x: Float) -> Float $body)*
        }

        #[allow(unused_imports, clippy::all, reason = "the cases are odd on purpose")]
        mod plain {
            use super::plain_types::*;
            use crate::twice::plain_names::*;
            $($item)*
            $(pub fn $case($i: UInt, $x: Float) -> Float $body)*
        }

        $(
            #[test]
            fn $case() {
                crate::twice::compare(traced::$case, plain::$case);
            }
        )*
    };
}
