//! The lowerings of what a target's instructions lack.

use super::{
    double_rounding::round_doubles_by_floor,
    exact_texels::round_texels,
    nan_tests::test_for_nans,
    narrow_types::widen_narrow_types,
    rounded_division::round_division,
    saturating_casts::saturate_casts,
    warps::{single_lane_warps, word_warps},
    wide_bit_counts::split_wide_bit_counts,
};
use crate::{Gap, Kernel};

/// Rewrites a lowered kernel so that it needs none of these. Optimising it afterwards may bring narrow types back.
pub fn fill_gaps(kernel: &mut Kernel, gaps: &[Gap]) {
    let mut gaps = gaps.to_vec();
    gaps.sort();
    for gap in gaps {
        match gap {
            Gap::RoundedDivision if kernel.options.fast_math => {}
            Gap::ExactTexels => round_texels(kernel),
            Gap::NarrowTypes => widen_narrow_types(&mut kernel.main),
            Gap::Warps => single_lane_warps(&mut kernel.main),
            Gap::WideWarps => word_warps(&mut kernel.main),
            Gap::RoundedDivision => round_division(&mut kernel.main),
            Gap::DoubleRounding => round_doubles_by_floor(&mut kernel.main),
            Gap::WideBitCounts => split_wide_bit_counts(&mut kernel.main),
            Gap::SaturatingCasts => saturate_casts(&mut kernel.main),
            Gap::Nans => test_for_nans(&mut kernel.main),
        }
    }
}
