//! Counter-based random numbers: each is a function of a seed, a stream and its position, so no state is stored.

use std::f32::consts::TAU;

use umbel_lang::{IntoDevice, prelude::*};

/// The high and the low word of a product.
fn multiply(a: UInt, b: UInt) -> (UInt, UInt) {
    let product = a.cast::<u64>() * b.cast::<u64>();
    ((product >> 32u32).cast(), product.cast())
}

/// Philox4x32 with ten rounds (Salmon and others, 2011): 128 random bits for each counter and key.
#[callable]
pub fn philox(counter: UInt4, key: UInt2) -> UInt4 {
    let mut words = counter;
    for round in unroll(0..10u32) {
        let key = key + uint2(0x9e37_79b9u32, 0xbb67_ae85u32) * round;
        let (high_x, low_x) = multiply(words.x, UInt::from(0xd251_1f53u32));
        let (high_z, low_z) = multiply(words.z, UInt::from(0xcd9e_8d57u32));
        words = uint4(high_z ^ words.y ^ key.x, low_z, high_x ^ words.w ^ key.y, low_x);
    }
    words
}

/// The top 24 bits as a float from 0 up to but not including 1.
pub(crate) fn unit(bits: UInt4) -> Float4 {
    (bits >> 8u32).cast::<f32>() * (1.0 / (1u32 << 24) as f32)
}

/// A stream of random numbers inside a kernel. It gives the same bits on every device.
///
/// Each call takes one block of [`philox`], so four numbers cost no more than one.
///
/// ```
/// # use {umbel_algorithms::Rng, umbel_lang::prelude::*};
/// #[kernel]
/// fn jitter(points: &mut [Vec3], seed: ULong) {
///     let i = dispatch_id().x;
///     let mut rng = Rng::new(seed, i);
///     points[i] += 0.01 * rng.normal4().xyz();
/// }
/// ```
#[derive(Clone, Copy, DeviceValue)]
pub struct Rng {
    key: UInt2,
    stream: UInt,
    position: ULong,
}

impl Rng {
    /// The start of one of a seed's independent streams, such as that of a thread.
    #[track_caller]
    pub fn new(seed: impl IntoDevice<ULong>, stream: impl IntoDevice<UInt>) -> Self {
        let seed = seed.into_device();
        let key = uint2(seed.cast::<u32>(), (seed >> 32u32).cast::<u32>());
        Self { key, stream: stream.into_device(), position: ULong::ZERO }
    }
}

#[callable]
impl Rng {
    /// Jumps over this many calls.
    pub fn skip(&mut self, calls: ULong) {
        self.position += calls;
    }

    /// 128 bits.
    pub fn bits(&mut self) -> UInt4 {
        let position = self.position;
        self.position += 1;
        philox(uint4(position as u32, (position >> 32) as u32, self.stream, 0u32), self.key)
    }

    /// An integer from 0 up to but not including `end`, or 0 if that is 0. Its bias is below 2^-32.
    pub fn below(&mut self, end: UInt) -> UInt {
        let bits = self.bits();
        let (carry, _) = multiply(bits.y, end);
        ((bits.x.cast::<u64>() * end.cast::<u64>() + carry.cast::<u64>()) >> 32) as u32
    }

    /// A float from 0 up to but not including 1.
    pub fn uniform(&mut self) -> Float {
        self.uniform4().x
    }

    /// Four such floats.
    pub fn uniform4(&mut self) -> Float4 {
        unit(self.bits())
    }

    /// A `Double` from 0 up to but not including 1, with 53 random bits.
    pub fn uniform_double(&mut self) -> Double {
        let bits = self.bits().cast::<u64>();
        ((bits.x << 21) | (bits.y >> 11)).cast::<f64>() * (f64::EPSILON / 2.0)
    }

    /// A float from the standard normal distribution.
    pub fn normal(&mut self) -> Float {
        self.normal4().x
    }

    /// Four such floats.
    pub fn normal4(&mut self) -> Float4 {
        let uniform = self.uniform4();
        let radius = ((1.0 - uniform.xz()).ln() * -2.0).sqrt();
        let (sine, cosine) = (uniform.yw() * TAU).sin_cos();
        float4(cosine.x, sine.x, cosine.y, sine.y) * radius.xxyy()
    }
}
