//! Finds two threads that use one scalar, unless both read, both are atomic, or a barrier of their block lies between.
//!
//! The answer does not depend on the values or on the order in which the threads happen to run. Time is counted in
//! *phases*: a new one starts with each block and after each barrier. Blocks run one after another.

use rustc_hash::FxHashMap;
use umbel_ir::{Hazard, Touch, Witness};

use super::{Scene, access, no_room, report};
use crate::{
    machine::Stop,
    program::{Address, Program, Space, Step},
};

const TOUCHES: [Touch; 3] = [Touch::Read, Touch::Write, Touch::Atomic];

/// The uses of one kind of one cell that a later use could race with. If any of an earlier block is known, that is
/// enough. Otherwise two threads of one phase are, as one of them differs from whichever thread comes next.
#[derive(Clone, Copy)]
struct Uses {
    phase: u64,
    first: Witness,
    second: Option<Witness>,
}

/// A buffer among those of the dispatch, and a cell in it.
type Cell = (usize, usize);

/// For each kind of touch, the cells that have had one.
type Shadow = [FxHashMap<Cell, Uses>; 3];

pub struct Races {
    /// The bytes in a cell. Views of one buffer may have different types, so this divides every access.
    cell_size: usize,
    phase: u64,
    block_start: u64,
    resources: Shadow,
    shared: Shadow,
}

/// The bytes that a step covers at its address. A pixel counts as its first, since an image is never viewed in parts.
fn width(step: &Step) -> Option<usize> {
    match step {
        Step::Load { result: register, .. }
        | Step::Store { value: register, .. }
        | Step::Atomic { value: register, .. } => Some(register.ty.size() as usize),
        _ => None,
    }
}

impl Races {
    pub fn new(program: &Program) -> Self {
        let is_watched = |address: &Address| matches!(address.space, Space::Shared | Space::Resource(_));
        let steps = program.steps.iter().filter(|(step, _)| access(step).is_some_and(|(at, _)| is_watched(at)));
        let cell_size = steps.map(|(step, _)| width(step).unwrap_or(1)).min().unwrap_or(1);
        Self { cell_size, phase: 0, block_start: 0, resources: Shadow::default(), shared: Shadow::default() }
    }

    pub fn start_block(&mut self) {
        self.phase += 1;
        self.block_start = self.phase;
        self.shared.iter_mut().for_each(FxHashMap::clear);
    }

    pub fn pass_barrier(&mut self) {
        self.phase += 1;
    }

    pub fn check(&mut self, scene: &Scene<'_>, at: usize) -> Result<(), Stop> {
        let (step, site) = &scene.program.steps[at];
        let Some((address, touch)) = access(step) else { return Ok(()) };
        let (shadow, buffer) = match address.space {
            Space::Shared => (&mut self.shared, 0),
            Space::Resource(param) => match scene.memory.written_buffer(param) {
                Some(buffer) => (&mut self.resources, buffer),
                None => return Ok(()),
            },
            _ => return Ok(()),
        };
        let cells = width(step).map_or(1, |width| width / self.cell_size);
        let more = scene.active.len() * cells;
        let own = &mut shadow[touch as usize];
        own.try_reserve(more).map_err(|_| no_room::<(Cell, Uses)>(own.len() + more))?;

        for &slot in scene.active {
            let Some(position) = scene.locate(address, slot) else { return Ok(()) };
            let now = scene.witness(*site, slot);
            for cell in (position / self.cell_size..).take(cells).map(|cell| (buffer, cell)) {
                for earlier in TOUCHES.into_iter().filter(|&earlier| earlier != touch || touch == Touch::Write) {
                    let uses = shadow[earlier as usize].get(&cell);
                    let uses = uses.filter(|uses| uses.phase < self.block_start || uses.phase == self.phase);
                    let mut rivals = uses.into_iter().flat_map(|uses| [Some(uses.first), uses.second]).flatten();
                    if let Some(rival) = rivals.find(|rival| rival.thread != now.thread) {
                        let place = match address.space {
                            Space::Resource(param) => Some((param, scene.memory.element_at(param, position))),
                            _ => None,
                        };
                        return Err(report(Hazard::Race { place, touches: [touch, earlier] }, now, rival));
                    }
                }
                let fresh = Uses { phase: self.phase, first: now, second: None };
                let uses = shadow[touch as usize].entry(cell).or_insert(fresh);
                if (self.block_start..self.phase).contains(&uses.phase) {
                    *uses = fresh;
                } else if uses.first.thread != now.thread {
                    uses.second = Some(now);
                }
            }
        }
        Ok(())
    }
}
