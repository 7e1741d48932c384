//! Constants, arithmetic, atomics and warp operations in naga's IR.

use naga::{
    AtomicFunction, BinaryOperator as Binary, Block, CollectiveOperation, Expression, GatherMode, Literal,
    MathFunction as Math, Statement, SubgroupOperation, UnaryOperator as Unary,
};
use umbel_backend::{Error, Result};
use umbel_ir::{AtomicOp, Constant, Op, Scalar, Value, WarpOp};

use super::translate::{Expr, Writer, scalar};

fn not_lowered(what: impl std::fmt::Debug) -> Error {
    Error::Internal(format!("{what:?} was not lowered"))
}

impl Writer<'_> {
    pub fn constant(&mut self, constant: Constant) -> Result<Expr> {
        let (ty, bits) = (constant.ty(), constant.bits());
        let literal = match ty {
            Scalar::Bool => Literal::Bool(constant.is_true()),
            Scalar::U32 => Literal::U32(bits as u32),
            Scalar::I32 => Literal::I32(bits as i32),
            Scalar::U64 => Literal::U64(bits),
            Scalar::I64 => Literal::I64(bits as i64),
            Scalar::F32 if bits == 0 || f32::from_bits(bits as u32).is_normal() => {
                Literal::F32(constant.float() as f32)
            }
            Scalar::F64 if bits == 0 || constant.float().is_normal() => Literal::F64(constant.float()),
            // The other floats have no literal that every compiler keeps.
            Scalar::F32 | Scalar::F64 => {
                let bits = self.constant(Constant::from_bits(ty.unsigned(), bits))?;
                return Ok(self.bitcast(bits, ty));
            }
            _ => return Err(not_lowered(ty)),
        };
        Ok(self.expr(Expression::Literal(literal)))
    }

    pub fn binary(&mut self, op: Binary, left: Expr, right: Expr) -> Expr {
        self.expr(Expression::Binary { op, left, right })
    }

    fn unary(&mut self, op: Unary, expr: Expr) -> Expr {
        self.expr(Expression::Unary { op, expr })
    }

    fn bitcast(&mut self, expr: Expr, ty: Scalar) -> Expr {
        let ty = self.scalar_type(ty);
        self.expr(Expression::Bitcast { expr, ty })
    }

    fn cast(&mut self, expr: Expr, ty: Scalar) -> Expr {
        self.expr(Expression::As { expr, target: scalar(ty) })
    }

    pub fn operation(&mut self, op: Op, operands: &[Value], result: Scalar) -> Result<Expr> {
        let ty = operands[0].ty();
        let mut operands = operands.to_vec();
        // naga refuses these constants, even where a failed check comes first.
        match (op, operands.get(1).and_then(|value| value.constant())) {
            (Op::Div | Op::Rem, Some(divisor)) if divisor.bits() == 0 && ty.is_integer() => {
                return self.value(operands[0]);
            }
            (Op::Shl | Op::Shr, Some(count)) => operands[1] = (count.bits() as u32 % ty.bits()).into(),
            _ => {}
        }
        let x = operands.iter().map(|&value| self.value(value)).collect::<Result<Vec<_>>>()?;
        let (a, b) = (x[0], x[x.len().min(2) - 1]);
        let is_bool = ty == Scalar::Bool;
        Ok(match op {
            Op::Select => self.expr(Expression::Select { condition: a, accept: b, reject: x[2] }),
            Op::Cast | Op::Bitcast if ty == result => a,
            // Extended by its own sign first: the APIs differ over which type's sign counts.
            Op::Cast if ty.is_integer() && result.is_integer() && ty.is_signed() != result.is_signed() => {
                let alike = match (ty.is_signed(), result.bits()) {
                    (true, 64) => Scalar::I64,
                    (true, _) => Scalar::I32,
                    _ => result.unsigned(),
                };
                let sized = if alike == ty { a } else { self.cast(a, alike) };
                self.bitcast(sized, result)
            }
            Op::Cast => self.cast(a, result),
            Op::Bitcast => self.bitcast(a, result),
            Op::Not => self.unary(if is_bool { Unary::LogicalNot } else { Unary::BitwiseNot }, a),
            Op::Abs if ty.is_unsigned() => a,
            Op::Neg if ty.is_float() => self.unary(Unary::Negate, a),
            Op::Neg => {
                let zero = self.constant(Constant::zero(ty))?;
                self.binary(Binary::Subtract, zero, a)
            }
            // Vulkan leaves the remainder of a negative number undefined.
            Op::Rem if ty.is_signed() => {
                let quotient = self.binary(Binary::Divide, a, b);
                let whole = self.binary(Binary::Multiply, quotient, b);
                self.binary(Binary::Subtract, a, whole)
            }
            Op::Shl | Op::Shr => {
                let count = self.operation(Op::Cast, &operands[1..], Scalar::U32)?;
                self.binary(if op == Op::Shl { Binary::ShiftLeft } else { Binary::ShiftRight }, a, count)
            }
            // naga's `!=` is false for NaN.
            Op::Ne if ty.is_float() => {
                let equal = self.binary(Binary::Equal, a, b);
                self.unary(Unary::LogicalNot, equal)
            }
            Op::Lt | Op::Le if is_bool => {
                let not_a = self.unary(Unary::LogicalNot, a);
                self.binary(if op == Op::Lt { Binary::LogicalAnd } else { Binary::LogicalOr }, not_a, b)
            }
            Op::CopySign => {
                let (bits, sign) = (ty.unsigned(), 1 << (ty.bits() - 1));
                let mut part = |value, mask| -> Result<Expr> {
                    let (value, mask) = (self.bitcast(value, bits), self.constant(Constant::from_bits(bits, mask))?);
                    Ok(self.binary(Binary::And, value, mask))
                };
                let (size, sign) = (part(a, sign - 1)?, part(b, sign)?);
                let both = self.binary(Binary::InclusiveOr, size, sign);
                self.bitcast(both, ty)
            }
            _ => match (binary_operator(op, is_bool), math_function(op)) {
                (Some(op), _) => self.binary(op, a, b),
                (_, Some(fun)) => self.expr(Expression::Math {
                    fun,
                    arg: a,
                    arg1: x.get(1).copied(),
                    arg2: x.get(2).copied(),
                    arg3: None,
                }),
                _ => return Err(not_lowered(op)),
            },
        })
    }

    pub fn atomic(&mut self, op: AtomicOp, pointer: Expr, value: Value) -> Result<Expr> {
        let fun = match op {
            AtomicOp::Apply(Op::Add) => AtomicFunction::Add,
            AtomicOp::Apply(Op::Min) => AtomicFunction::Min,
            AtomicOp::Apply(Op::Max) => AtomicFunction::Max,
            AtomicOp::Apply(Op::And) => AtomicFunction::And,
            AtomicOp::Apply(Op::Or) => AtomicFunction::InclusiveOr,
            AtomicOp::Apply(Op::Xor) => AtomicFunction::ExclusiveOr,
            AtomicOp::Apply(op) => return Err(not_lowered(op)),
            AtomicOp::Exchange => AtomicFunction::Exchange { compare: None },
            AtomicOp::CompareExchange(expected) => return self.compare_exchange(pointer, expected, value),
        };
        let (ty, value) = (self.scalar_type(value.ty()), self.value(value)?);
        let result = self.result(Expression::AtomicResult { ty, comparison: false });
        self.push(Statement::Atomic { pointer, fun, value, result: Some(result) });
        Ok(result)
    }

    fn compare_exchange(&mut self, pointer: Expr, expected: Value, value: Value) -> Result<Expr> {
        let word = value.ty();
        let ty =
            self.module.generate_predeclared_type(naga::PredeclaredType::AtomicCompareExchangeWeakResult(scalar(word)));
        let (expected, value) = (self.value(expected)?, self.value(value)?);
        let attempt = |writer: &mut Self| {
            let base = writer.result(Expression::AtomicResult { ty, comparison: true });
            let fun = AtomicFunction::Exchange { compare: Some(expected) };
            writer.push(Statement::Atomic { pointer, fun, value, result: Some(base) });
            [0, 1].map(|index| writer.expr(Expression::AccessIndex { base, index }))
        };
        if !self.as_text {
            return Ok(attempt(self)[0]);
        }
        // Metal's may fail although the values are equal.
        let word = self.scalar_type(word);
        let found = self.variable(word);
        let body = self.nested(|writer| {
            let [old, exchanged] = attempt(writer);
            writer.push(Statement::Store { pointer: found, value: old });
            let differs = writer.binary(Binary::NotEqual, old, expected);
            let settled = writer.binary(Binary::LogicalOr, exchanged, differs);
            writer.break_if(settled);
            Ok(())
        })?;
        self.push(Statement::Loop { body, continuing: Block::new(), break_if: None });
        Ok(self.load(found))
    }

    pub fn warp(&mut self, op: WarpOp, value: Value) -> Result<Expr> {
        let argument = self.value(value)?;
        // HLSL combines the bits only of unsigned integers.
        if matches!(op, WarpOp::Reduce(Op::And | Op::Or | Op::Xor)) && value.ty() == Scalar::I32 {
            let bits = self.bitcast(argument, Scalar::U32);
            let combined = self.exchange(op, bits, Scalar::U32)?;
            return Ok(self.bitcast(combined, Scalar::I32));
        }
        self.exchange(op, argument, value.ty())
    }

    fn exchange(&mut self, op: WarpOp, argument: Expr, ty: Scalar) -> Result<Expr> {
        let mode = match op {
            WarpOp::Ballot => return self.ballot(argument),
            WarpOp::Shuffle(lane) => GatherMode::Shuffle(self.value(lane)?),
            _ => GatherMode::BroadcastFirst,
        };
        let ty = self.scalar_type(ty);
        let result = self.result(Expression::SubgroupOperationResult { ty });
        let (collective_op, op) = match op {
            WarpOp::Reduce(op) => (CollectiveOperation::Reduce, op),
            WarpOp::Prefix(op) => (CollectiveOperation::ExclusiveScan, op),
            _ => {
                self.push(Statement::SubgroupGather { mode, argument, result });
                return Ok(result);
            }
        };
        let op = match op {
            Op::Add => SubgroupOperation::Add,
            Op::Mul => SubgroupOperation::Mul,
            Op::Min => SubgroupOperation::Min,
            Op::Max => SubgroupOperation::Max,
            Op::And => SubgroupOperation::And,
            Op::Or => SubgroupOperation::Or,
            Op::Xor => SubgroupOperation::Xor,
            _ => return Err(not_lowered(op)),
        };
        self.push(Statement::SubgroupCollectiveOperation { op, collective_op, argument, result });
        Ok(result)
    }

    fn ballot(&mut self, predicate: Expr) -> Result<Expr> {
        let base = self.result(Expression::SubgroupBallotResult);
        self.push(Statement::SubgroupBallot { result: base, predicate: Some(predicate) });
        let [low, high] = [0, 1].map(|index| {
            let half = self.expr(Expression::AccessIndex { base, index });
            self.cast(half, Scalar::U64)
        });
        let count = self.constant(32u32.into())?;
        let high = self.binary(Binary::ShiftLeft, high, count);
        Ok(self.binary(Binary::InclusiveOr, low, high))
    }
}

fn binary_operator(op: Op, is_bool: bool) -> Option<Binary> {
    Some(match op {
        Op::And if is_bool => Binary::LogicalAnd,
        Op::Or if is_bool => Binary::LogicalOr,
        Op::Xor if is_bool => Binary::NotEqual,
        Op::Add => Binary::Add,
        Op::Sub => Binary::Subtract,
        Op::Mul => Binary::Multiply,
        Op::Div => Binary::Divide,
        Op::Rem => Binary::Modulo,
        Op::And => Binary::And,
        Op::Or => Binary::InclusiveOr,
        Op::Xor => Binary::ExclusiveOr,
        Op::Eq => Binary::Equal,
        Op::Ne => Binary::NotEqual,
        Op::Lt => Binary::Less,
        Op::Le => Binary::LessEqual,
        _ => return None,
    })
}

fn math_function(op: Op) -> Option<Math> {
    Some(match op {
        Op::Abs => Math::Abs,
        Op::Min => Math::Min,
        Op::Max => Math::Max,
        Op::CountOnes => Math::CountOneBits,
        Op::LeadingZeros => Math::CountLeadingZeros,
        Op::TrailingZeros => Math::CountTrailingZeros,
        Op::ReverseBits => Math::ReverseBits,
        Op::MulAdd => Math::Fma,
        Op::Sqrt => Math::Sqrt,
        Op::Floor => Math::Floor,
        Op::Ceil => Math::Ceil,
        Op::Trunc => Math::Trunc,
        Op::RoundEven => Math::Round,
        Op::Rsqrt => Math::InverseSqrt,
        Op::Exp => Math::Exp,
        Op::Exp2 => Math::Exp2,
        Op::Ln => Math::Log,
        Op::Log2 => Math::Log2,
        _ => return None,
    })
}
