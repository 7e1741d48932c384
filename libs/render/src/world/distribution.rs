//! Choices by weight. They are made in integers, so that the chance that is claimed is exact even among millions.

use umbel_lang::prelude::*;
use umbel_runtime::{Buffer, Device, Result};

use super::upload;
use crate::points::ALMOST_ONE;

const WHOLE: u32 = 1 << 31;

/// Rows of choices. The choices are numbered on from one row to the next.
pub(super) struct Distribution {
    /// For each row, where each choice starts and where the last ends.
    starts: Buffer<u32>,
    /// The first choice of each row, and how many it has.
    rows: Buffer<UVec2>,
    longest: usize,
}

#[derive(Clone, Copy, DeviceValue)]
pub(super) struct Choice {
    pub index: UInt,
    pub chance: Float,
    /// Where the number fell within the choice, from 0 to 1. It is as well spread as the number was.
    pub remainder: Float,
}

impl Distribution {
    /// Gives with it the chance of each choice in its row. A row of zeros is taken as even.
    pub fn new<'a>(device: &Device, weights: impl IntoIterator<Item = &'a [f64]>) -> Result<(Self, Vec<f32>)> {
        let (mut starts, mut rows, mut chances, mut longest) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for row in weights {
            let (total, mut sum, mut start) = (row.iter().sum::<f64>(), 0.0, 0);
            rows.push(UVec2::new(chances.len() as u32, row.len() as u32));
            longest = longest.max(row.len());
            starts.push(0);
            for (index, weight) in row.iter().enumerate() {
                sum += weight;
                let share = if total > 0.0 { sum / total } else { (index + 1) as f64 / row.len() as f64 };
                let end = (share * f64::from(WHOLE)).round() as u32;
                starts.push(end);
                chances.push((end - start) as f32 / WHOLE as f32);
                start = end;
            }
        }
        Ok((Self { starts: upload(device, &starts)?, rows: upload(device, &rows)?, longest }, chances))
    }
}

#[callable]
impl Distribution {
    /// `bits` is a fraction of 2³².
    pub fn choose(&self, row: UInt, bits: UInt) -> Choice {
        let (span, number) = (self.rows[row], bits >> 1);
        let (first, mut index) = (span.x + row, 0u32);
        for step in (0..self.longest.next_power_of_two().ilog2() as usize).rev() {
            let next = index + (1u32 << step);
            index = select(self.starts[first + next.min(span.y)] <= number, next, index);
        }
        let start = self.starts[first + index];
        let width = (self.starts[first + index + 1] - start) as f32;
        let remainder = (((number - start) as f32 + 0.5) / width).min(ALMOST_ONE);
        Choice { index: span.x + index, chance: width / WHOLE as f32, remainder }
    }
}
