//! Registers, and the operations that touch nothing else.

use umbel_backend::Error;
use umbel_ir::{Constant, FaultKind, Op, Scalar};

use crate::{
    machine::Halt,
    memory::zeros,
    program::{Exchange, Program, Register},
};

/// A thread's position in its batch.
pub type Slot = usize;

/// The registers of a batch of threads.
pub struct Registers {
    bits: Vec<u64>,
    slots: usize,
}

impl Registers {
    pub fn new(program: &Program, slots: usize) -> Result<Self, Error> {
        let mut registers = Self { bits: zeros(u64::from(program.registers) * slots as u64)?, slots };
        for (constant, register) in &program.constants {
            registers.bits[register.index as usize * slots..][..slots].fill(constant.bits());
        }
        Ok(registers)
    }

    pub fn bits(&self, register: Register, slot: Slot) -> u64 {
        self.bits[register.index as usize * self.slots + slot]
    }

    pub fn set_bits(&mut self, register: Register, slot: Slot, bits: u64) {
        self.bits[register.index as usize * self.slots + slot] = bits;
    }

    pub fn get(&self, register: Register, slot: Slot) -> Constant {
        Constant::from_bits(register.ty, self.bits(register, slot))
    }

    pub fn set(&mut self, register: Register, slot: Slot, value: Constant) {
        self.set_bits(register, slot, value.bits());
    }

    pub fn op(&mut self, op: Op, result: Register, operands: [Register; 3], active: &[Slot]) -> Result<(), Halt> {
        if self.shortcut(op, result, operands, active) {
            return Ok(());
        }
        for &slot in active {
            let value = op.eval(&operands.map(|register| self.get(register, slot)), result.ty);
            self.set(
                result,
                slot,
                value.ok_or(Halt::Implicit { slot, kind: FaultKind::DivideByZero, values: [0; 2] })?,
            );
        }
        Ok(())
    }

    /// Does the commonest operations several times as fast as [`Op::eval`]. Says whether this was one.
    pub fn shortcut(&mut self, op: Op, result: Register, [a, b, c]: [Register; 3], active: &[Slot]) -> bool {
        macro_rules! each {
            (|$x:ident, $y:ident, $slot:pat_param| $bits:expr) => {
                for &slot in active {
                    let ($x, $y, $slot) = (self.bits(a, slot), self.bits(b, slot), slot);
                    self.set_bits(result, slot, $bits.into());
                }
            };
        }
        let float = |bits: u64| f32::from_bits(bits as u32);
        let mask = u64::MAX >> (64 - a.ty.bits());
        match (op, a.ty) {
            (Op::Select, _) => each!(|x, y, slot| if x != 0 { y } else { self.bits(c, slot) }),
            (Op::Add, Scalar::F32) => each!(|x, y, _| (float(x) + float(y)).to_bits()),
            (Op::Sub, Scalar::F32) => each!(|x, y, _| (float(x) - float(y)).to_bits()),
            (Op::Mul, Scalar::F32) => each!(|x, y, _| (float(x) * float(y)).to_bits()),
            (Op::Lt, Scalar::F32) => each!(|x, y, _| float(x) < float(y)),
            (_, ty) if ty.is_float() => return false,
            (Op::Add, _) => each!(|x, y, _| x.wrapping_add(y) & mask),
            (Op::Sub, _) => each!(|x, y, _| x.wrapping_sub(y) & mask),
            (Op::Mul, _) => each!(|x, y, _| x.wrapping_mul(y) & mask),
            (Op::And, _) => each!(|x, y, _| x & y),
            (Op::Or, _) => each!(|x, y, _| x | y),
            (Op::Xor, _) => each!(|x, y, _| x ^ y),
            (Op::Eq, _) => each!(|x, y, _| x == y),
            (Op::Ne, _) => each!(|x, y, _| x != y),
            (Op::Lt, ty) if !ty.is_signed() => each!(|x, y, _| x < y),
            _ => return false,
        }
        true
    }

    /// Refuses the operands that lowered IR promises never to have, as hardware disagrees on them.
    pub fn expect_guarded(&self, op: Op, [a, b, _]: [Register; 3], active: &[Slot]) -> Result<(), Halt> {
        let any = |test: fn(Scalar, i128, i128) -> bool| {
            active.iter().any(|&slot| test(a.ty, self.get(a, slot).int(), self.get(b, slot).int()))
        };
        match op {
            Op::Div | Op::Rem if a.ty.is_signed() && any(|ty, x, y| (x, y) == (ty.range().0, -1)) => {
                Err(Halt::Broken("it divides the least integer by -1".into()))
            }
            Op::Shl | Op::Shr if any(|ty, _, count| !(0..ty.bits().into()).contains(&count)) => {
                Err(Halt::Broken("a shift count is not below the width".into()))
            }
            _ => Ok(()),
        }
    }

    /// `active` is in rising order, and a slot is a position in the block.
    pub fn warp(&mut self, exchange: Exchange, value: Register, result: Register, active: &[Slot], warp_size: usize) {
        let combine = |op: Op, a, b| op.eval(&[a, b], value.ty).expect("no warp operation divides");
        for lanes in active.chunk_by(|a, b| a / warp_size == b / warp_size) {
            let first = self.get(value, lanes[0]);
            let mut answer = match exchange {
                Exchange::Reduce(op) => lanes[1..].iter().fold(first, |sum, &at| combine(op, sum, self.get(value, at))),
                Exchange::Prefix(op) => Constant::from_int(value.ty, (op == Op::Mul).into()),
                Exchange::Ballot => {
                    lanes.iter().map(|&at| self.bits(value, at) << (at % warp_size)).sum::<u64>().into()
                }
                Exchange::First | Exchange::Shuffle(_) => first,
            };
            for &slot in lanes {
                self.set(result, slot, answer);
                match exchange {
                    Exchange::Prefix(op) => answer = combine(op, answer, self.get(value, slot)),
                    Exchange::Shuffle(lane) => {
                        let source = slot - slot % warp_size + self.bits(lane, slot) as usize % warp_size;
                        if lanes.binary_search(&source).is_ok() {
                            self.set(result, slot, self.get(value, source));
                        }
                    }
                    _ => {}
                }
            }
        }
    }
}
