//! Watches a dispatch for bugs that would not stop it: races, divergent barriers and NaNs. It changes nothing.

mod barriers;
mod nans;
mod races;

use umbel_backend::Error;
use umbel_ir::{FaultKind, Hazard, Site, Touch, Witness};

use self::{barriers::Barriers, nans::Nans, races::Races};
use crate::{
    arithmetic::{Registers, Slot},
    machine::Stop,
    memory::Memory,
    program::{Address, Program, Step},
};

/// What to look for, besides races and barriers.
#[derive(Clone, Copy)]
pub struct Checks {
    pub nans: bool,
}

/// The machine, as the sanitizer sees it.
pub struct Scene<'a> {
    pub program: &'a Program,
    pub registers: &'a Registers,
    pub memory: &'a Memory<'a>,
    /// Each slot's dispatch id.
    pub ids: &'a [[u32; 3]],
    pub active: &'a [Slot],
    /// The step after a barrier, and the threads that wait there.
    pub barrier: Option<&'a (usize, Vec<Slot>)>,
}

impl Scene<'_> {
    fn witness(&self, site: Site, slot: Slot) -> Witness {
        Witness { site, thread: self.ids[slot] }
    }

    /// Where a thread's access lies in its space, unless it is about to fault.
    fn locate(&self, address: &Address, slot: Slot) -> Option<usize> {
        self.memory.locate(address, self.registers, slot, false).ok()
    }
}

pub struct Sanitizer {
    barriers: Barriers,
    races: Races,
    nans: Option<Nans>,
}

impl Sanitizer {
    pub fn new(program: &Program, checks: Checks) -> Self {
        Self { barriers: Barriers::default(), races: Races::new(program), nans: checks.nans.then(Nans::default) }
    }

    pub fn start_block(&mut self) {
        self.races.start_block();
    }

    /// Every thread of the block has reached a barrier or ended.
    pub fn pass_barrier(&mut self) {
        self.races.pass_barrier();
    }

    /// The active threads are about to run step `at`.
    pub fn before(&mut self, scene: &Scene<'_>, at: usize) -> Result<(), Stop> {
        self.barriers.check(scene, at)?;
        self.races.check(scene, at)
    }

    /// The active threads have run step `at`, unless it was one that moves them.
    pub fn after(&mut self, scene: &Scene<'_>, at: usize) -> Result<(), Stop> {
        self.nans.as_mut().map_or(Ok(()), |nans| nans.follow(scene, at))
    }
}

/// The memory that a step uses, and how.
fn access(step: &Step) -> Option<(&Address, Touch)> {
    match step {
        Step::Load { address, .. } | Step::ImageRead { address, .. } => Some((address, Touch::Read)),
        Step::Store { address, .. } | Step::ImageWrite { address, .. } => Some((address, Touch::Write)),
        Step::Atomic { address, .. } => Some((address, Touch::Atomic)),
        _ => None,
    }
}

fn report(hazard: Hazard, Witness { site, thread }: Witness, other: Witness) -> Stop {
    Stop::Fault { kind: FaultKind::Hazard(hazard), site, thread, values: other.to_values() }
}

/// The error for a table of `len` entries of `T` that cannot grow.
fn no_room<T>(len: usize) -> Stop {
    Stop::Error(Error::OutOfMemory { bytes: 2 * (len * size_of::<T>()) as u64 })
}
