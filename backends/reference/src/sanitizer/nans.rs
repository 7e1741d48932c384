//! Follows each NaN from the operation that made it out of numbers, and reports the first that gets out: into a
//! resource, or into an integer. One that is thrown away is no bug, and one that came in as data is not this kernel's.

use rustc_hash::FxHashMap;
use umbel_ir::{Constant, Hazard, Op, Witness};

use super::{Scene, report};
use crate::{
    arithmetic::Slot,
    machine::Stop,
    program::{Address, Exchange, Register, Space, Step, Update},
};

/// Where a NaN was made, and by what. One that was given to the kernel, or written out in it, has none.
type Origin = Option<(Witness, Op)>;

/// An entry is written whenever its place gets a NaN, and read only while it holds one, so none is ever stale.
#[derive(Default)]
pub struct Nans {
    registers: FxHashMap<(u32, Slot), Origin>,
    /// By whether the memory is shared, and the position in it.
    variables: FxHashMap<(bool, usize), Origin>,
}

fn is_nan(value: Constant) -> bool {
    value.ty().is_float() && value.float().is_nan()
}

fn variable(scene: &Scene<'_>, address: &Address, slot: Slot) -> Option<(bool, usize)> {
    let is_shared = matches!(address.space, Space::Shared);
    (is_shared || matches!(address.space, Space::Locals)).then(|| Some((is_shared, scene.locate(address, slot)?)))?
}

impl Nans {
    /// The origin of what a register holds, if that is a NaN.
    fn of(&self, scene: &Scene<'_>, register: Register, slot: Slot) -> Option<Origin> {
        is_nan(scene.registers.get(register, slot))
            .then(|| self.registers.get(&(register.index, slot)).copied().flatten())
    }

    pub fn follow(&mut self, scene: &Scene<'_>, at: usize) -> Result<(), Stop> {
        let (step, site) = &scene.program.steps[at];
        scene.active.iter().try_for_each(|&slot| self.follow_thread(scene, step, slot, scene.witness(*site, slot)))
    }

    fn follow_thread(&mut self, scene: &Scene<'_>, step: &Step, slot: Slot, here: Witness) -> Result<(), Stop> {
        let escape = |origin: Origin| origin.map_or(Ok(()), |(made, op)| Err(report(Hazard::Nan(op), made, here)));
        let gets_nan = |register| is_nan(scene.registers.get(register, slot));
        let stored = |address| self.variables.get(&variable(scene, address, slot)?).copied().flatten();
        let (result, origin) = match *step {
            Step::Op { op: Op::Cast, result, operands } if result.ty.is_integer() => {
                return escape(self.of(scene, operands[0], slot).flatten());
            }
            Step::Op { op, result, operands } if gets_nan(result) => {
                let inputs = match op {
                    Op::Select if scene.registers.bits(operands[0], slot) != 0 => &operands[1..2],
                    Op::Select => &operands[2..],
                    _ => &operands[..],
                };
                let given = inputs.iter().filter_map(|&input| self.of(scene, input, slot)).reduce(Option::or);
                (result, given.unwrap_or((op != Op::Bitcast).then_some((here, op))))
            }
            Step::Move { to, from } if gets_nan(to) => (to, self.of(scene, from, slot).flatten()),
            Step::Load { ref address, result } if gets_nan(result) => (result, stored(address)),
            Step::Warp { exchange, value, result } if gets_nan(result) => {
                let warp = |slot: Slot| slot / scene.program.warp_size as usize;
                let lanes = scene.active.iter().filter(|&&lane| warp(lane) == warp(slot));
                let given = lanes.filter_map(|&lane| self.of(scene, value, lane)).reduce(Option::or);
                match exchange {
                    Exchange::Reduce(op) | Exchange::Prefix(op) => (result, given.unwrap_or(Some((here, op)))),
                    _ => (result, given.flatten()),
                }
            }
            Step::Store { ref address, value } => {
                let Some(origin) = self.of(scene, value, slot) else { return Ok(()) };
                let Some(variable) = variable(scene, address, slot) else { return escape(origin) };
                self.variables.insert(variable, origin);
                return Ok(());
            }
            Step::Atomic { ref address, result, .. } if gets_nan(result) => (result, stored(address)),
            Step::Atomic { update, ref address, value, result } => {
                let [old, operand] = [result, value].map(|register| scene.registers.get(register, slot));
                let (new, made) = match update {
                    Update::Apply(op) => (op.eval(&[old, operand], old.ty()), Some((here, op))),
                    Update::CompareExchange(expected) if scene.registers.get(expected, slot) != old => (None, None),
                    _ => (Some(operand), None),
                };
                if !new.is_some_and(is_nan) {
                    return Ok(());
                }
                let origin = self.of(scene, value, slot).unwrap_or(made);
                let Some(variable) = variable(scene, address, slot) else { return escape(origin) };
                self.variables.insert(variable, origin);
                return Ok(());
            }
            Step::ImageWrite { ref address, texel } => {
                let channels = scene.memory.format(address).map_or(0, |format| format.channels() as usize);
                return escape(texel[..channels].iter().find_map(|&channel| self.of(scene, channel, slot).flatten()));
            }
            Step::ImageRead { texel, .. } => {
                for channel in texel {
                    self.registers.remove(&(channel.index, slot));
                }
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.registers.insert((result.index, slot), origin);
        Ok(())
    }
}
