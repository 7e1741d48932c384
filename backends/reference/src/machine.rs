//! Runs a dispatch, one batch of threads at a time. A batch is a block, if the kernel can tell.
//!
//! Each step runs for all the threads that are at it, and those that are furthest behind run first.

use std::{collections::BTreeMap, mem};

use umbel_backend::Error;
use umbel_ir::{Constant, FaultKind, Id, Site};

use crate::{
    arithmetic::{Registers, Slot},
    memory::{Memory, Span},
    pixel,
    program::{Program, Step, Update},
    sanitizer::{Sanitizer, Scene},
};

/// The threads in a batch that is not a block, and the bytes of registers and locals that it should stay under.
const BATCH_THREADS: u64 = 256;
const BATCH_BYTES: u64 = 1 << 22;

/// Why a step could not be done.
pub enum Halt {
    /// A fault in both forms of IR.
    Fault {
        slot: Slot,
        kind: FaultKind,
        values: [u64; 2],
    },
    /// A fault in traced IR, which a check must forestall in lowered IR.
    Implicit {
        slot: Slot,
        kind: FaultKind,
        values: [u64; 2],
    },
    /// A promise of the IR or of the contract does not hold.
    Broken(String),
    Cancelled,
}

/// Why a dispatch ended early.
#[derive(Debug, PartialEq)]
pub enum Stop {
    Fault { kind: FaultKind, site: Site, thread: [u32; 3], values: [u64; 2] },
    Error(Error),
}

/// Runs every thread, or as many as come before a fault. It asks `cancelled` in each round of each loop.
pub fn run(
    program: &Program,
    size: [u32; 3],
    arguments: &[u8],
    spans: &[Span],
    cancelled: &dyn Fn() -> bool,
) -> Result<(), Stop> {
    let threads = |size: [u32; 3]| size.into_iter().map(u64::from).product::<u64>();
    let batch = (BATCH_BYTES / program.thread_size().max(1)).min(threads(size)).clamp(1, BATCH_THREADS);
    let slots = program.block.map_or(batch, threads) as usize;
    let mut machine = Machine {
        program,
        size,
        cancelled,
        registers: Registers::new(program, slots).map_err(Stop::Error)?,
        memory: Memory::new(program, arguments, spans, slots).map_err(Stop::Error)?,
        ids: vec![[0; 3]; slots],
        at: 0,
        active: Vec::new(),
        ahead: BTreeMap::new(),
        barrier: None,
        sanitizer: program.checks.map(|checks| Box::new(Sanitizer::new(program, checks))),
    };
    if let Some(shape) = program.block {
        for block in grid([0, 1, 2].map(|axis| size[axis].div_ceil(shape[axis]))) {
            machine.memory.clear_shared();
            machine.sanitizer.iter_mut().for_each(|sanitizer| sanitizer.start_block());
            for (slot, thread) in grid(shape).enumerate() {
                let id = [0, 1, 2].map(|axis| (block[axis] * shape[axis]).saturating_add(thread[axis]));
                if (0..3).all(|axis| id[axis] < size[axis]) {
                    machine.start(slot, id);
                }
            }
            machine.batch()?;
        }
        return Ok(());
    }
    grid(size).try_for_each(|id| {
        machine.start(machine.active.len(), id);
        if machine.active.len() == slots { machine.batch() } else { Ok(()) }
    })?;
    machine.batch()
}

/// Every position, with x fastest.
fn grid(size: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..size[2]).flat_map(move |z| (0..size[1]).flat_map(move |y| (0..size[0]).map(move |x| [x, y, z])))
}

struct Machine<'a> {
    program: &'a Program,
    size: [u32; 3],
    cancelled: &'a dyn Fn() -> bool,
    registers: Registers,
    memory: Memory<'a>,
    /// Each slot's dispatch id.
    ids: Vec<[u32; 3]>,
    /// The step that the active threads are at.
    at: usize,
    /// In rising order.
    active: Vec<Slot>,
    /// The threads that have jumped forward, by the step that they wait at.
    ahead: BTreeMap<usize, Vec<Slot>>,
    /// A barrier's step, and the threads that wait there.
    barrier: Option<(usize, Vec<Slot>)>,
    sanitizer: Option<Box<Sanitizer>>,
}

impl Machine<'_> {
    fn start(&mut self, slot: Slot, id: [u32; 3]) {
        self.ids[slot] = id;
        self.active.push(slot);
    }

    /// Runs the started threads to their end.
    fn batch(&mut self) -> Result<(), Stop> {
        self.at = 0;
        if let Some(mut sanitizer) = self.sanitizer.take() {
            self.watched(&mut sanitizer)?;
            self.sanitizer = Some(sanitizer);
        }
        while !self.active.is_empty() {
            let (step, site) = &self.program.steps[self.at];
            self.at += 1;
            self.step(step).map_err(|halt| self.explain(halt, *site))?;
        }
        if (self.cancelled)() { Err(Stop::Error(Error::Cancelled)) } else { Ok(()) }
    }

    /// As the loop in `batch`, with the sanitizer looking on.
    fn watched(&mut self, sanitizer: &mut Sanitizer) -> Result<(), Stop> {
        while !self.active.is_empty() {
            let (at, (step, site)) = (self.at, &self.program.steps[self.at]);
            let is_waiting = self.barrier.is_some() || matches!(step, Step::Barrier);
            sanitizer.before(&self.scene(), at)?;
            self.at += 1;
            self.step(step).map_err(|halt| self.explain(halt, *site))?;
            sanitizer.after(&self.scene(), at)?;
            if is_waiting && self.barrier.is_none() {
                sanitizer.pass_barrier();
            }
        }
        Ok(())
    }

    fn scene(&self) -> Scene<'_> {
        let Self { program, registers, memory, ids, active, barrier, .. } = self;
        Scene { program, registers, memory, ids, active, barrier: barrier.as_ref() }
    }

    fn explain(&self, halt: Halt, site: Site) -> Stop {
        let broken = |why| Stop::Error(Error::Internal(format!("the kernel cannot go on at site {}: {why}", site.0)));
        match halt {
            Halt::Implicit { slot, kind, values } if self.program.lowered => {
                broken(format!("no check caught {kind:?} with {values:?} in thread {:?}", self.ids[slot]))
            }
            Halt::Fault { slot, kind, values } | Halt::Implicit { slot, kind, values } => {
                Stop::Fault { kind, site, thread: self.ids[slot], values }
            }
            Halt::Broken(why) => broken(why),
            Halt::Cancelled => Stop::Error(Error::Cancelled),
        }
    }

    /// With none active, goes on with the threads that are furthest behind, or else with those at the barrier.
    fn resume(&mut self) {
        if let Some((at, slots)) = self.ahead.pop_first().or_else(|| self.barrier.take()) {
            (self.at, self.active) = (at, slots);
            self.active.sort();
        }
    }

    fn jump(&mut self, target: usize) {
        if self.ahead.first_key_value().is_none_or(|(&first, _)| target < first) {
            self.at = target;
        } else {
            self.ahead.entry(target).or_default().append(&mut self.active);
            self.resume();
        }
    }

    fn step(&mut self, step: &Step) -> Result<(), Halt> {
        let Self { program, registers, active, .. } = self;
        match *step {
            Step::Op { op, result, operands } => {
                if program.lowered {
                    registers.expect_guarded(op, operands, active)?;
                }
                registers.op(op, result, operands, active)?;
            }
            Step::Move { to, from } => {
                active.iter().for_each(|&slot| registers.set_bits(to, slot, registers.bits(from, slot)));
            }
            Step::Id { id, result } => {
                let block = program.block.unwrap_or([1; 3]);
                for &slot in &*active {
                    let value = match id {
                        Id::Dispatch(axis) => self.ids[slot][usize::from(axis)],
                        Id::Size(axis) => self.size[usize::from(axis)],
                        Id::Block(axis) => self.ids[slot][usize::from(axis)] / block[usize::from(axis)],
                        Id::Thread(axis) => self.ids[slot][usize::from(axis)] % block[usize::from(axis)],
                        Id::Lane => slot as u32 % program.warp_size,
                        Id::WarpSize => program.warp_size,
                    };
                    registers.set_bits(result, slot, value.into());
                }
            }
            Step::Load { ref address, result } => self.memory.load(address, result, registers, active)?,
            Step::Store { ref address, value } => self.memory.store(address, value, registers, active)?,
            Step::Check { ok, fault, values } => {
                if let Some(&slot) = active.iter().find(|&&slot| registers.bits(ok, slot) == 0) {
                    return Err(Halt::Fault { slot, kind: fault, values: values.map(|at| registers.bits(at, slot)) });
                }
            }
            Step::Warp { exchange, value, result } => {
                registers.warp(exchange, value, result, active, program.warp_size as usize);
            }
            Step::Barrier => {
                let (after, waiting) = self.barrier.get_or_insert((self.at, Vec::new()));
                if *after != self.at {
                    return Err(Halt::Fault { slot: active[0], kind: FaultKind::DivergentBarrier, values: [0; 2] });
                }
                waiting.append(active);
                self.resume();
            }
            Step::Jump(mark) => {
                let target = program.marks[mark.0 as usize];
                if target < self.at && (self.cancelled)() {
                    return Err(Halt::Cancelled);
                }
                self.jump(target);
            }
            Step::JumpUnless(condition, mark) => {
                let target = program.marks[mark.0 as usize];
                let leaves = |slot: &Slot| registers.bits(condition, *slot) == 0;
                if active.iter().all(leaves) {
                    self.jump(target);
                } else if active.iter().any(leaves) {
                    self.ahead.entry(target).or_default().extend(active.extract_if(.., |slot| leaves(slot)));
                }
            }
            Step::End => {
                active.clear();
                self.resume();
            }
            _ => {
                let active = mem::take(active);
                let done = active.iter().try_for_each(|&slot| self.access(step, slot));
                self.active = active;
                done?;
            }
        }
        Ok(())
    }

    /// One thread's part in one of the rarer steps that touch memory.
    #[inline]
    fn access(&mut self, step: &Step, slot: Slot) -> Result<(), Halt> {
        let Self { registers, memory, .. } = self;
        match step {
            Step::Zero(range) => memory.clear_locals(range.clone(), slot),
            Step::Atomic { update, address, value, result } => {
                let at = memory.locate(address, registers, slot, true)?;
                let bytes = &mut memory.bytes_mut(address.space)[at..];
                let (old, value) = (Constant::read(value.ty, bytes), registers.get(*value, slot));
                let new = match *update {
                    Update::Apply(op) => op.eval(&[old, value], old.ty()).expect("no atomic divides"),
                    Update::CompareExchange(expected) if registers.get(expected, slot) != old => old,
                    Update::Exchange | Update::CompareExchange(_) => value,
                };
                new.write(bytes);
                registers.set(*result, slot, old);
            }
            Step::ImageRead { address, texel } => {
                let at = memory.locate(address, registers, slot, false)?;
                let values = pixel::read(memory.format(address)?, &memory.bytes(address.space)[at..]);
                texel.iter().zip(values).for_each(|(&register, value)| registers.set(register, slot, value));
            }
            Step::ImageWrite { address, texel } => {
                let (at, format) = (memory.locate(address, registers, slot, true)?, memory.format(address)?);
                let values = texel.map(|register| registers.get(register, slot));
                pixel::write(format, values, &mut memory.bytes_mut(address.space)[at..]);
            }
            _ => unreachable!("`step` takes all others"),
        }
        Ok(())
    }
}
