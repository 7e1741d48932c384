//! What programs may use.

use umbel_ir::Scalar;
use umbel_runtime::{Device, Error, raw::Shader};

/// What a random program may use. A seed gives the same program wherever these are the same.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Features {
    /// The types of values and of memory. There are always `bool`, `u32` and `i32`.
    pub scalars: Vec<Scalar>,
    /// The types of atomics.
    pub atomics: Vec<Scalar>,
    /// The types of warp operations.
    pub warps: Vec<Scalar>,
    /// Whether arithmetic may meet a subnormal `f32` or `f64`.
    pub subnormals: bool,
}

/// Everything.
impl Default for Features {
    fn default() -> Self {
        let atomics = Scalar::ALL.into_iter().filter(|ty| ty.bits() >= 32).collect();
        Self { scalars: Scalar::ALL.into(), atomics, warps: Scalar::ALL.into(), subnormals: true }
    }
}

impl Features {
    /// All that the device does not refuse by name.
    pub fn of(device: &Device) -> Self {
        let keep = |types: &mut Vec<Scalar>, body: &str| {
            types.retain(|ty| {
                let text = format!(
                    "block_size 32 1 1 param $a: mut buffer {ty} param $b: mut buffer {ty}
                    main {{ %i = dispatch_id.x %x = load $a[%i] {body} store $b[%i], %y }}"
                );
                let kernel = text.parse().expect("the text is well formed");
                !matches!(Shader::new(device, kernel), Err(Error::Unsupported { .. }))
            });
        };
        let flushes = device.info().properties.contains(&("subnormals".into(), "flushed".into()));
        let mut features = Self { subnormals: !flushes, ..Self::default() };
        keep(&mut features.scalars, "%z = load $b[%i] %less = lt %x, %z %y = select %less, %x, %z");
        keep(&mut features.atomics, "%y = atomic.add $a[%i], %x");
        keep(&mut features.warps, "%y = warp.first %x");
        features
    }
}
