//! The work of one dispatch, and what each of its threads does.

use umbel_lang::prelude::*;

use crate::{
    path::{Path, Rules, Tracer, View, is_finite},
    points::Points,
    sharing::Sample,
    trial::{self, TallyExpr},
};

/// A thread traces this many paths before its tile shares them.
const ROUND: u32 = 8;

/// Threads whose paths have ended start their next ones together, once they are this share of their warp. Waiting keeps
/// the camera's rays side by side, where they are quick to trace, and not waiting for all keeps the lanes busy.
const IDLE_SHARE: f32 = 0.5;

/// Some samples of a band of rows, which starts at the top of a tile; or of a [trial]'s tiles.
#[derive(Clone, Copy, Value)]
#[repr(C)]
pub(crate) struct Job {
    pub view: View,
    pub size: UVec2,
    pub seed: UVec2,
    pub rules: Rules,
    pub is_trial: bool,
    pub first_row: u32,
    pub first_sample: u32,
    pub samples: u32,
}

#[callable]
impl JobExpr {
    /// This thread's place among the sums, and in the picture.
    pub fn place(self) -> (UInt, UInt2) {
        let at = dispatch_id().xy();
        let pixel = select(self.is_trial, trial::pixel(self.size), uint2(at.x, at.y + self.first_row));
        (at.y * dispatch_size().x + at.x, pixel)
    }

    pub fn points(self, pixel: UInt2, sample: UInt) -> Points {
        Points::new(self.seed, pixel, self.first_sample + sample)
    }

    /// Fills `count` slots with the samples from `first` on, and gives the number of their hits.
    fn trace(self, tracer: &Tracer, first: UInt, count: UInt, samples: &mut [Sample]) -> UInt {
        let pixel = self.place().1;
        let start = |slot: UInt| Path::new(self.view, pixel, self.points(pixel, first + slot));
        // This first path is never traced. `fast_math` may round two copies of the code differently, and a sample must
        // not depend on its slot.
        let (mut slot, mut hits, mut path, mut is_busy) = (0u32, 0u32, start(UInt::ZERO), false);
        while slot < count {
            let starts = warp_sum(!is_busy as u32 as f32 - IDLE_SHARE) >= 0.0;
            if starts && !is_busy {
                path = start(slot);
                is_busy = true;
            }
            if is_busy && !tracer.extend(&mut path, self.rules, samples, slot) {
                (samples[slot].radiance, samples[slot].offer) = path.sums();
                hits += path.segments;
                slot += 1;
                is_busy = false;
            }
        }
        hits
    }

    /// Adds this thread's samples to `radiance`, in order.
    pub fn tally(self, tracer: &Tracer, radiance: Float3) -> TallyExpr {
        let mut tally = TallyExpr { radiance, alone: Float3::ZERO, hits: UInt::ZERO, shared_rays: UInt::ZERO };
        for round in 0..self.samples.div_ceil(ROUND) {
            let (count, mut samples) = ((self.samples - round * ROUND).min(ROUND), local::<Sample>(ROUND as usize));
            tally.hits += self.trace(tracer, round * ROUND, count, &mut samples);
            for slot in 0..count {
                let alone = samples[slot].radiance;
                let (radiance, rays) =
                    if self.rules.shares { tracer.share(samples[slot]) } else { (alone, UInt::ZERO) };
                tally.radiance += select(is_finite(radiance), radiance, alone);
                tally.alone += alone;
                tally.shared_rays += rays;
            }
        }
        tally
    }
}
