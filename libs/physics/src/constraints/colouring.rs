//! Divides constraints into colours, within which no two move the same body. A colour can then be solved in parallel,
//! and the result does not depend on the order of threads.

use std::ops::Range;

use umbel_lang::prelude::UVec2;

use super::WORLD;

/// The colours that one body already has.
#[derive(Clone, Copy, Default)]
struct Taken {
    low: u64,
    /// Past the colours of `low`, each body only counts upwards.
    high: u32,
}

#[derive(Default)]
pub(super) struct Colouring {
    /// The constraints by colour, and then those that move no body.
    pub order: Vec<u32>,
    /// Where each colour starts in that order, and then where the last ends.
    pub starts: Vec<u32>,
}

impl Colouring {
    /// Gives each constraint in turn the first colour that is free. `links` has the bodies that each moves.
    pub fn greedy(links: &[UVec2], bodies: usize) -> Self {
        let mut taken = vec![Taken::default(); bodies];
        let mut members: Vec<Vec<u32>> = Vec::new();
        let mut idle = Vec::new();
        for (index, link) in (0..).zip(links) {
            if *link == UVec2::splat(WORLD) {
                idle.push(index);
                continue;
            }
            let ends = [link.x as usize, link.y as usize];
            let [a, b] = ends.map(|body| taken.get(body).copied().unwrap_or_default());
            let low = (a.low | b.low).trailing_ones();
            let colour = if low < u64::BITS { low } else { u64::BITS + a.high.max(b.high) };
            for body in ends {
                match (taken.get_mut(body), colour.checked_sub(u64::BITS)) {
                    (Some(taken), None) => taken.low |= 1 << colour,
                    (Some(taken), Some(high)) => taken.high = high + 1,
                    (None, _) => {}
                }
            }
            members.resize_with(members.len().max(colour as usize + 1), Vec::new);
            members[colour as usize].push(index);
        }
        let mut colouring = Self { order: Vec::with_capacity(links.len()), starts: vec![0] };
        for colour in members {
            colouring.order.extend(colour);
            colouring.starts.push(colouring.order.len() as u32);
        }
        colouring.order.extend(idle);
        colouring
    }

    pub fn colours(&self) -> u32 {
        self.starts.len().saturating_sub(1) as u32
    }

    /// The constraints that have a colour.
    pub fn active(&self) -> u32 {
        self.starts.last().copied().unwrap_or(0)
    }

    /// The dispatches of one sweep, as their colours and threads. A colour of more than `small` constraints gets a
    /// thread for each. One block takes a run of smaller ones, with barriers between them.
    pub fn dispatches(&self, small: u32, block: u32) -> Vec<(Range<u32>, u32)> {
        let mut dispatches: Vec<(Range<u32>, u32)> = Vec::new();
        for (colour, bounds) in (0..).zip(self.starts.windows(2)) {
            let len = bounds[1] - bounds[0];
            match dispatches.last_mut() {
                Some((colours, threads)) if *threads == block && len <= small => colours.end += 1,
                _ if len <= small => dispatches.push((colour..colour + 1, block)),
                _ => dispatches.push((colour..colour + 1, len.next_multiple_of(block))),
            }
        }
        dispatches
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn no_colour_moves_a_body_twice() {
        // Bodies 0 to 2 are hubs with far more than 64 constraints.
        let link = |i: u32| [UVec2::new(i % 3, 3 + i * 7 % 50), UVec2::new(i % 53, WORLD), UVec2::splat(WORLD)];
        let links: Vec<_> = (0..400).flat_map(link).collect();
        let colouring = Colouring::greedy(&links, 53);
        assert!(colouring.colours() > 128 && colouring.active() == 800);
        assert_eq!(colouring.order.iter().collect::<HashSet<_>>().len(), links.len());
        for bounds in colouring.starts.windows(2) {
            let members = &colouring.order[bounds[0] as usize..bounds[1] as usize];
            let mut seen = HashSet::new();
            let mut bodies = members.iter().flat_map(|&index| links[index as usize].to_array());
            assert!(bodies.all(|body| body == WORLD || seen.insert(body)));
        }
    }
}
