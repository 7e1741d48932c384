//! Chooses which of the user's axes a back end runs along.
//!
//! Every back end puts neighbours on axis 0 in neighbouring lanes. `a[[id.x, id.y]]` on a row-major array has its
//! neighbours in memory along y, so for that kernel y becomes axis 0.

use crate::{Id, InstKind, Kernel, Op, Region, Root, Value};

/// The greatest factor of an index for which neighbouring threads still share cache lines.
const MAX_NEAR_FACTOR: i128 = 4;

/// Permutes the axes of a kernel that does not observe blocks, and whose arrays are flattened. Gives the user's axis
/// for each new one.
///
/// An axis becomes the first only if it walks more memory in order than x does. So one that the kernel ignores, whose
/// size is likely to be 1, never does.
pub fn orient(kernel: &mut Kernel) -> [u8; 3] {
    let mut survey = Survey { walkers: vec![0; kernel.main.var_count as usize], votes: [0; 3] };
    survey.region(&kernel.main.body, 1);
    let axes = match survey.votes {
        [x, y, z] if z > x && z > y => [2, 1, 0],
        [x, y, _] if y > x => [1, 0, 2],
        _ => return [0, 1, 2],
    };
    // Each of these permutations is its own inverse.
    kernel.main.body.for_each_region_mut(&mut |region| {
        for inst in &mut region.insts {
            if let InstKind::Id(Id::Dispatch(axis) | Id::Size(axis)) = &mut inst.kind {
                *axis = axes[usize::from(*axis)];
            }
        }
    });
    kernel.options.block_size = kernel.options.block_size.map(|size| axes.map(|axis| size[usize::from(axis)]));
    axes
}

struct Survey {
    /// By variable: a bit for each axis along which it changes in small steps.
    walkers: Vec<u8>,
    /// By axis: the accesses that it walks in order, weighted by what a scattered one would cost.
    votes: [u64; 3],
}

impl Survey {
    fn of(&self, values: &[Value]) -> u8 {
        values.iter().filter_map(|value| value.var()).fold(0, |axes, var| axes | self.walkers[var.index()])
    }

    fn vote(&mut self, coord: Value, weight: u64) {
        let axes = self.of(&[coord]);
        for axis in (0..3).filter(|axis| axes >> axis & 1 == 1) {
            self.votes[axis] = self.votes[axis].saturating_add(weight);
        }
    }

    fn region(&mut self, region: &Region, weight: u64) {
        for inst in &region.insts {
            let writing = weight.saturating_mul(2);
            match &inst.kind {
                InstKind::Id(Id::Dispatch(axis)) => self.walkers[inst.results[0].index()] = 1 << axis,
                InstKind::Op(op, operands) => self.walkers[inst.results[0].index()] = self.through(*op, operands),
                InstKind::Load(place) if matches!(place.root, Root::Resource(_)) => self.vote(place.coords[0], weight),
                InstKind::Store(place, _) | InstKind::Atomic { place, .. }
                    if matches!(place.root, Root::Resource(_)) =>
                {
                    self.vote(place.coords[0], writing);
                }
                InstKind::ImageRead { coords, .. } => self.vote(coords[0], weight),
                InstKind::ImageWrite { coords, .. } => self.vote(coords[0], writing),
                InstKind::Loop { init, body } => self.loop_body(body, init.iter(), weight),
                InstKind::For { start, init, body, .. } => {
                    self.loop_body(body, [start].into_iter().chain(init), weight)
                }
                kind => {
                    for inner in kind.regions() {
                        self.region(inner, weight);
                        if inner.exit.label() == Some(inner.label) {
                            for (result, &value) in inst.results.iter().zip(inner.exit.values()) {
                                self.walkers[result.index()] |= self.of(&[value]);
                            }
                        }
                    }
                }
            }
        }
    }

    fn loop_body<'a>(&mut self, body: &Region, first: impl Iterator<Item = &'a Value>, weight: u64) {
        body.params.iter().zip(first).for_each(|(param, &first)| self.walkers[param.index()] = self.of(&[first]));
        self.region(body, weight.saturating_mul(8));
    }

    fn through(&self, op: Op, operands: &[Value]) -> u8 {
        let amount = operands.get(1).and_then(|value| value.constant()).map(|constant| constant.int());
        match op {
            Op::Select => self.of(&operands[1..]),
            _ if operands[0].ty().is_float() => self.of(operands),
            Op::Mul if amount.is_none_or(|factor| factor.abs() > MAX_NEAR_FACTOR) => 0,
            Op::Shl if amount.is_none_or(|count| count > MAX_NEAR_FACTOR.ilog2().into()) => 0,
            _ => self.of(operands),
        }
    }
}
