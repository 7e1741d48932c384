//! What is known of a value across the lanes of a warp.
//!
//! An index such as `min(x + 1, width - 1)` steps by one from lane to lane in every warp but the last of a row. Such a
//! value is followed in scalars, with a condition under which they are right. Its vector is computed only where it is
//! needed, which is usually on the path for the warps at the edge.

use std::rc::Rc;

use smallvec::SmallVec;
use umbel_ir::{Op, Operands, Scalar, Value};

use super::{
    Emitter,
    control::in_loop,
    reg::{Elem, Reg},
    span::Span,
    writer::Odds,
};
use crate::{isa::Isa, report::Cost};

#[derive(Clone)]
pub(super) enum Lanes {
    /// The same in every active lane: a scalar.
    Uniform(Reg),
    Vector(Reg),
    /// A 32-bit integer. The recipe is absent if the line always holds.
    Line(Line, Option<Rc<Recipe>>),
    Test(Test, Rc<Recipe>),
}

/// If `holds`, each lane is `base + lane * step`, wrapping.
#[derive(Clone, Copy)]
pub(super) struct Line {
    pub base: Reg,
    pub step: i32,
    pub holds: Reg,
}

/// Scalar conditions that imply that a `bool` is true in every lane, and in none.
#[derive(Clone, Copy)]
pub(super) struct Test {
    pub all: Reg,
    pub none: Reg,
}

/// How to compute a vector.
pub(super) struct Recipe {
    op: Op,
    operands: SmallVec<[Lanes; 3]>,
    /// The type of the last operand.
    ty: Scalar,
    /// The operations in all.
    size: u32,
}

impl Lanes {
    pub fn exact_line(base: Reg, step: i32) -> Self {
        Self::Line(Line { base, step, holds: Reg::TRUE }, None)
    }

    pub fn of(reg: Reg) -> Self {
        if reg.ty.lanes == 1 { Self::Uniform(reg) } else { Self::Vector(reg) }
    }

    pub fn uniform(&self) -> Option<Reg> {
        if let Self::Uniform(reg) = self { Some(*reg) } else { None }
    }

    pub fn line(&self) -> Option<Line> {
        match *self {
            Self::Uniform(base) if base.ty.elem == Elem::I32 => Some(Line { base, step: 0, holds: Reg::TRUE }),
            Self::Line(line, _) => Some(line),
            _ => None,
        }
    }

    fn recipe_size(&self) -> u32 {
        match self {
            Self::Line(_, Some(recipe)) | Self::Test(_, recipe) => recipe.size,
            _ => 0,
        }
    }
}

impl Emitter<'_> {
    /// The value in every lane. A `bool` is a mask.
    pub(super) fn vector(&mut self, lanes: &Lanes) -> Reg {
        match lanes {
            Lanes::Uniform(flag) if flag.ty.elem == Elem::I1 => {
                let lane = self.w.convert("sext", *flag, self.mask_ty().elem);
                self.w.splat(lane, self.lanes)
            }
            Lanes::Uniform(reg) => self.w.splat(*reg, self.lanes),
            Lanes::Vector(reg) => *reg,
            Lanes::Line(line, None) => {
                let base = self.w.splat(line.base, self.lanes);
                self.w.binary("add", base, Reg::ramp(self.lanes, line.step))
            }
            Lanes::Line(_, Some(recipe)) | Lanes::Test(_, recipe) => {
                let result = if matches!(lanes, Lanes::Test(..)) { Scalar::Bool } else { recipe.ty };
                self.on_vectors(recipe.op, &recipe.operands, recipe.ty, result)
            }
        }
    }

    /// A scalar if the value is uniform, and otherwise a vector.
    pub(super) fn reg(&mut self, lanes: &Lanes) -> Reg {
        lanes.uniform().unwrap_or_else(|| self.vector(lanes))
    }

    fn on_vectors(&mut self, op: Op, operands: &[Lanes], ty: Scalar, result: Scalar) -> Reg {
        let regs: SmallVec<[Reg; 3]> = (operands.iter().enumerate())
            .map(|(index, lanes)| if op == Op::Select && index == 0 { self.reg(lanes) } else { self.vector(lanes) })
            .collect();
        self.compute(op, &regs, ty, result)
    }

    pub(super) fn operation(&mut self, op: Op, operands: &[Value], result: Scalar) -> Lanes {
        let lanes: SmallVec<[Lanes; 3]> = operands.iter().map(|&value| self.value(value)).collect();
        let ty = operands[operands.len() - 1].ty();
        if (op, ty) == (Op::Lt, Scalar::U32)
            && let Some(moved) = operands[0].var().and_then(|var| self.moved.get(&var)).cloned()
            && let Some(bound) = lanes[1].uniform()
        {
            let test = Test { all: self.stays_below(&moved, bound), none: Reg::FALSE };
            return Lanes::Test(test, Rc::new(Recipe { op, operands: lanes, ty, size: 1 }));
        }
        if let Some(quotient) = self.divide_level(op, operands) {
            return Lanes::Vector(quotient);
        }
        let lanes = self.apply(op, &lanes, ty, result);
        if matches!(lanes, Lanes::Vector(_)) && self.is_scalarised(op, operands, result) {
            self.note(Cost::Scalarised(op, ty));
        }
        lanes
    }

    /// `ty` is the type of the last operand.
    pub(super) fn apply(&mut self, op: Op, operands: &[Lanes], ty: Scalar, result: Scalar) -> Lanes {
        /// A recipe is run at each use, so a long one would multiply the code.
        const LONGEST_RECIPE: u32 = 16;
        if let Some(regs) = operands.iter().map(Lanes::uniform).collect::<Option<SmallVec<[Reg; 3]>>>() {
            return Lanes::Uniform(self.compute(op, &regs, ty, result));
        }
        let is_word = |ty| matches!(ty, Scalar::I32 | Scalar::U32);
        if matches!(op, Op::Cast | Op::Bitcast) && is_word(ty) && is_word(result) {
            return operands[0].clone();
        }
        // A branch that goes the same way round after round is cheaper than spreading the flag over the lanes.
        if let (Op::And, &([Lanes::Uniform(flag), Lanes::Vector(mask)] | [Lanes::Vector(mask), Lanes::Uniform(flag)])) =
            (op, operands)
            && ty == Scalar::Bool
            && flag.bits().is_none()
            && self.plan.isa != Isa::Avx512
            && in_loop(&self.open)
        {
            return Lanes::Vector(self.w.select(flag, mask, Reg::int(mask.ty, 0)));
        }
        let size = 1 + operands.iter().map(Lanes::recipe_size).sum::<u32>();
        let recipe = || Rc::new(Recipe { op, operands: operands.into(), ty, size });
        if size <= LONGEST_RECIPE {
            let line = (is_word(ty) && ty == result).then(|| self.follow_line(op, operands, ty)).flatten();
            if let Some(line) = line {
                let divides = matches!(op, Op::Div | Op::Rem) && operands[1].uniform().and_then(Reg::bits).is_none();
                if divides {
                    return Lanes::Line(line, Some(self.compute_once(line, &recipe())));
                }
                return Lanes::Line(line, (line.holds != Reg::TRUE).then(recipe));
            }
            let test = match ty {
                Scalar::Bool => self.follow_logic(op, operands),
                _ if is_word(ty) && op.operands() == Operands::Compare => {
                    operands[0].line().zip(operands[1].line()).and_then(|(a, b)| self.compare_lines(op, a, b, ty))
                }
                _ => None,
            };
            if let Some(test) = test {
                return Lanes::Test(test, recipe());
            }
        }
        Lanes::Vector(self.on_vectors(op, operands, ty, result))
    }

    /// Runs a costly recipe now if the line does not hold, and gives one that only names the result.
    fn compute_once(&mut self, line: Line, recipe: &Recipe) -> Rc<Recipe> {
        let (on_line, done) = (self.vector(&Lanes::exact_line(line.base, line.step)), self.w.new_block());
        let (slot, off_line) = (self.w.slot_with(on_line), self.w.new_block());
        self.w.branch(line.holds, done, off_line, Odds::Likely);
        self.w.enter(off_line);
        let vector = self.on_vectors(recipe.op, &recipe.operands, recipe.ty, recipe.ty);
        self.w.set(slot, vector);
        self.w.jump(done);
        self.w.enter(done);
        let operands = [Lanes::Vector(self.w.get(slot))].into_iter().collect();
        Rc::new(Recipe { op: Op::Bitcast, operands, ty: recipe.ty, size: 1 })
    }

    fn follow_line(&mut self, op: Op, operands: &[Lanes], ty: Scalar) -> Option<Line> {
        if op == Op::Select {
            let (a, b) = (operands[1].line()?, operands[2].line()?);
            let test = self.test(&operands[0])?;
            return self.choose(test, a, b);
        }
        let (a, b) = (operands[0].line()?, operands.get(1)?.line()?);
        let factor =
            |line: Line| line.base.bits().filter(|_| line.step == 0 && line.holds == Reg::TRUE).map(|bits| bits as i32);
        let step = match op {
            Op::Add => a.step.wrapping_add(b.step),
            Op::Sub => a.step.wrapping_sub(b.step),
            Op::Div | Op::Rem => {
                if b.step != 0 {
                    return None;
                }
                // A divisor that is off its line has not been checked.
                let divisor = if b.holds == Reg::TRUE { b.base } else { self.w.select(b.holds, b.base, Reg::i32(1)) };
                let line = self.divide_line(op == Op::Div, a, divisor, ty)?;
                return Some(Line { holds: self.both(line.holds, b.holds), ..line });
            }
            _ if a.step == 0 && b.step == 0 => 0,
            Op::Mul => factor(b).map(|b| a.step.wrapping_mul(b)).or(factor(a).map(|a| b.step.wrapping_mul(a)))?,
            Op::Shl => a.step.wrapping_shl(factor(b)? as u32),
            Op::Shr => return self.divide_line(true, a, Reg::i32(1u32.checked_shl(factor(b)? as u32)?), ty),
            Op::And => {
                let modulus = (factor(b)? as u32).checked_add(1).filter(|modulus| modulus.is_power_of_two())?;
                return self.divide_line(false, a, Reg::i32(modulus), Scalar::U32);
            }
            Op::Min | Op::Max => {
                let (a, b) = if a.step == 0 { (b, a) } else { (a, b) };
                let (low, high) = if op == Op::Min { (a, b) } else { (b, a) };
                let test = self.compare_lines(Op::Le, low, high, ty)?;
                return self.choose(test, a, b);
            }
            _ => return None,
        };
        let base = self.compute(op, &[a.base, b.base], ty, ty);
        Some(Line { base, step, holds: self.both(a.holds, b.holds) })
    }

    /// `a` where the test is true, and `b` elsewhere. If only one of them moves, that one is expected.
    fn choose(&mut self, test: Test, a: Line, b: Line) -> Option<Line> {
        let (if_a, if_b) = (self.both(test.all, a.holds), self.both(test.none, b.holds));
        match (a.step, b.step) {
            _ if a.step == b.step => Some(Line {
                base: self.w.select(test.all, a.base, b.base),
                holds: self.w.binary("or", if_a, if_b),
                ..a
            }),
            (_, 0) => Some(Line { holds: if_a, ..a }),
            (0, _) => Some(Line { holds: if_b, ..b }),
            _ => None,
        }
    }

    /// The quotient or the remainder, for warps whose lanes all have one quotient.
    fn divide_line(&mut self, quotient: bool, line: Line, divisor: Reg, ty: Scalar) -> Option<Line> {
        let span = i64::from(line.step) * i64::from(self.lanes - 1);
        if span < 0 || divisor.bits().is_some_and(|divisor| divisor as i64 <= span) {
            return None;
        }
        let remainder = self.compute(Op::Rem, &[line.base, divisor], Scalar::U32, Scalar::U32);
        let rest = Line { base: remainder, ..line };
        let (one_quotient, limit) = (self.below(rest, divisor), Reg::i32(ty.range().1 as u32));
        let unwrapped = self.below(line, limit);
        let mut holds = self.both(one_quotient, unwrapped);
        if ty.is_signed() {
            let positive = self.w.compare("icmp sgt", divisor, Reg::i32(0));
            holds = self.both(holds, positive);
        }
        if !quotient {
            return Some(Line { holds, ..rest });
        }
        Some(Line { base: self.compute(Op::Div, &[line.base, divisor], Scalar::U32, Scalar::U32), step: 0, holds })
    }

    /// A condition that implies that every lane is on the line and, as a `u32`, below the bound.
    pub(super) fn below(&mut self, line: Line, bound: Reg) -> Reg {
        let bound = Line { base: bound, step: 0, holds: Reg::TRUE };
        self.compare_lines(Op::Lt, line, bound, Scalar::U32).map_or(Reg::FALSE, |test| test.all)
    }

    /// A condition that implies that in every lane `low + gap <= high`, and that neither has wrapped. One is level.
    fn ordered(&mut self, low: Line, gap: i64, high: Line, ty: Scalar) -> Reg {
        let (least, greatest) = (ty.range().0 as i64, ty.range().1 as i64);
        let moving = if high.step == 0 { low } else { high };
        let reach = i64::from(moving.step) * i64::from(self.lanes - 1);
        let (down, up) = (reach.min(0), reach.max(0));
        let ends = if high.step == 0 {
            (Reg::i64(least - down), self.widened(high.base, ty, -gap - up))
        } else {
            (self.widened(low.base, ty, gap - down), Reg::i64(greatest - up))
        };
        self.within(Span { value: moving.base, ty, low: ends.0, high: ends.1 })
    }

    fn compare_lines(&mut self, op: Op, a: Line, b: Line, ty: Scalar) -> Option<Test> {
        if a.step != 0 && b.step != 0 {
            return None;
        }
        let holds = self.both(a.holds, b.holds);
        let mut order = |low, gap, high| {
            let sure = self.ordered(low, gap, high, ty);
            self.both(sure, holds)
        };
        Some(match op {
            Op::Lt => Test { all: order(a, 1, b), none: order(b, 0, a) },
            Op::Le => Test { all: order(a, 0, b), none: order(b, 1, a) },
            _ => {
                let (less, greater) = (order(a, 1, b), order(b, 1, a));
                let differ = self.w.binary("or", less, greater);
                if op == Op::Ne {
                    Test { all: differ, none: Reg::FALSE }
                } else {
                    Test { all: Reg::FALSE, none: differ }
                }
            }
        })
    }

    pub(super) fn test(&mut self, lanes: &Lanes) -> Option<Test> {
        match *lanes {
            Lanes::Uniform(all) => Some(Test { all, none: self.w.not(all) }),
            Lanes::Test(test, _) => Some(test),
            _ => None,
        }
    }

    fn follow_logic(&mut self, op: Op, operands: &[Lanes]) -> Option<Test> {
        let a = self.test(&operands[0])?;
        if op == Op::Not {
            return Some(Test { all: a.none, none: a.all });
        }
        let b = self.test(operands.get(1)?)?;
        match op {
            Op::And => Some(Test { all: self.both(a.all, b.all), none: self.w.binary("or", a.none, b.none) }),
            Op::Or => Some(Test { all: self.w.binary("or", a.all, b.all), none: self.both(a.none, b.none) }),
            _ => None,
        }
    }
}
