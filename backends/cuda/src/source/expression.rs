//! Values and operations as C++ expressions. None has undefined behaviour: signed arithmetic is done unsigned.

use umbel_backend::{Error, Result};
use umbel_ir::{AtomicOp, Constant, Op, Scalar, Scalar::*, Value, WarpOp};

/// A value, as an expression of its own type that needs no brackets.
pub(super) fn operand(value: Value) -> String {
    let constant = match value {
        Value::Var(var) => return format!("v{}", var.id),
        Value::Const(constant) => constant,
    };
    let (ty, bits, float) = (constant.ty(), constant.bits(), constant.float());
    let literal = match ty {
        Bool => constant.is_true().to_string(),
        U32 => format!("{bits}u"),
        U64 => format!("{bits}ull"),
        I32 if constant.int() > i32::MIN.into() => constant.int().to_string(),
        I8 | I16 | U8 | U16 => format!("{ty}({})", constant.int()),
        I64 if constant.int() > i64::MIN.into() => format!("{}ll", constant.int()),
        I32 | I64 | F16 => format!("{ty}({bits:#x}u)"),
        F32 if float == 0.0 || (float as f32).is_normal() => format!("{:?}f", float as f32),
        F64 if float == 0.0 || float.is_normal() => format!("{float:?}"),
        F32 => from_bits(ty, &format!("{bits:#x}u")),
        F64 => from_bits(ty, &format!("{bits:#x}ull")),
    };
    if literal.starts_with('-') { format!("({literal})") } else { literal }
}

/// The bits of a value, as the unsigned integer of its size.
pub(super) fn to_bits(ty: Scalar, a: &str) -> String {
    match ty {
        F32 => format!("__float_as_uint({a})"),
        F64 => format!("u64(__double_as_longlong({a}))"),
        _ if ty.is_unsigned() => a.into(),
        _ => format!("{}({a})", ty.unsigned()),
    }
}

fn from_bits(ty: Scalar, bits: &str) -> String {
    match ty {
        F32 => format!("__uint_as_float({bits})"),
        F64 => format!("__longlong_as_double(i64({bits}))"),
        _ => format!("{ty}({bits})"),
    }
}

/// An operation, as an expression that converts to `result` without loss.
pub(super) fn operation(op: Op, operands: &[Value], result: Scalar) -> Result<String> {
    let texts: Vec<_> = operands.iter().map(|&value| operand(value)).collect();
    let texts: Vec<_> = texts.iter().map(String::as_str).collect();
    apply(op, operands[operands.len() - 1].ty(), &texts, result)
}

/// `ty` is the type of the last operand.
fn apply(op: Op, ty: Scalar, operands: &[&str], result: Scalar) -> Result<String> {
    let (a, b) = (operands[0], operands[operands.len() - 1]);
    let compare = |symbol| match ty {
        F16 => format!("to_f32({a}) {symbol} to_f32({b})"),
        _ => format!("{a} {symbol} {b}"),
    };
    let expression = match op {
        Op::Select => Some(format!("{a} ? {} : {b}", operands[1])),
        Op::Cast => Some(cast(a, ty, result)),
        Op::Bitcast => Some(from_bits(result, &to_bits(ty, a))),
        Op::Eq => Some(compare("==")),
        Op::Ne => Some(compare("!=")),
        Op::Lt => Some(compare("<")),
        Op::Le => Some(compare("<=")),
        _ if ty == F16 => on_halves(op, operands),
        _ if ty.is_float() => on_floats(op, ty, operands),
        _ => on_integers(op, ty, a, b),
    };
    expression.ok_or_else(|| Error::Internal(format!("`{}` on {ty} was not lowered for CUDA", op.name())))
}

fn cast(a: &str, from: Scalar, to: Scalar) -> String {
    match (from, to) {
        _ if from == to => a.into(),
        (F16, _) => cast(&format!("to_f32({a})"), F32, to),
        (F32 | F64, F16 | I32 | U32 | I64 | U64) => format!("to_{to}({a})"),
        // An integer that f32 has to round is infinite as f16.
        (_, F16) => format!("to_f16(f32({a}))"),
        (_, Bool) => format!("{a} != 0"),
        (F32 | F64, I8 | I16 | U8 | U16) => format!("{to}(min(max(to_i32({a}), {}), {}))", to.range().0, to.range().1),
        _ => format!("{to}({a})"),
    }
}

fn on_integers(op: Op, ty: Scalar, a: &str, b: &str) -> Option<String> {
    let (wide, long) = if ty.size() == 8 { (U64, "ll") } else { (U32, "") };
    let spare = wide.bits() - ty.bits();
    let widen = |a: &str| if ty == wide { a.to_owned() } else { format!("{wide}({a})") };
    let narrow = |expression: String| if ty == wide { expression } else { format!("{ty}({expression})") };
    let wrapping = |symbol| narrow(format!("{} {symbol} {}", widen(a), widen(b)));
    let subtracted_from = |zero| narrow(format!("{zero} - {}", widen(a)));
    let bits = || to_bits(ty, a);
    Some(match op {
        Op::Add => wrapping("+"),
        Op::Sub => wrapping("-"),
        Op::Mul => wrapping("*"),
        Op::Shl => wrapping("<<"),
        Op::Div => format!("{a} / {b}"),
        Op::Rem => format!("{a} % {b}"),
        Op::Shr => format!("{a} >> {b}"),
        Op::And => format!("{a} & {b}"),
        Op::Or => format!("{a} | {b}"),
        Op::Xor => format!("{a} ^ {b}"),
        Op::Not if ty == Bool => format!("!{a}"),
        Op::Not => format!("{ty}(~{a})"),
        Op::Neg => subtracted_from("hidden_zero"),
        Op::Abs if ty.is_signed() => format!("{a} < 0 ? {} : {a}", subtracted_from("0")),
        Op::Abs => a.into(),
        Op::Min => format!("{a} < {b} ? {a} : {b}"),
        Op::Max => format!("{a} < {b} ? {b} : {a}"),
        Op::CountOnes => format!("__popc{long}({})", bits()),
        Op::LeadingZeros => format!("__clz{long}({}) - {spare}", bits()),
        Op::TrailingZeros => format!("min(__clz{long}(__brev{long}({})), {})", bits(), ty.bits()),
        Op::ReverseBits => narrow(format!("__brev{long}({}) >> {spare}", bits())),
        _ => return None,
    })
}

fn on_floats(op: Op, ty: Scalar, operands: &[&str]) -> Option<String> {
    let (a, b) = (operands[0], operands[operands.len() - 1]);
    let function = match op {
        Op::Add => return Some(format!("{a} + {b}")),
        Op::Sub => return Some(format!("{a} - {b}")),
        Op::Mul => return Some(format!("{a} * {b}")),
        Op::Div => return Some(format!("{a} / {b}")),
        Op::Neg => return Some(format!("-{a}")),
        Op::Abs => "fabs",
        Op::Min => "fmin",
        Op::Max => "fmax",
        Op::MulAdd => "fma",
        Op::RoundEven => "rint",
        Op::Ln => "log",
        Op::Sqrt | Op::Floor | Op::Ceil | Op::Trunc | Op::CopySign | Op::Round | Op::Fmod => op.name(),
        Op::Rsqrt | Op::Exp | Op::Exp2 | Op::Log2 => op.name(),
        _ => return None,
    };
    Some(format!("{function}{}({})", if ty == F32 { "f" } else { "" }, operands.join(", ")))
}

fn on_halves(op: Op, operands: &[&str]) -> Option<String> {
    let (a, b) = (operands[0], operands[operands.len() - 1]);
    Some(match op {
        Op::Neg => format!("{a} ^ 0x8000"),
        Op::Abs => format!("{a} & 0x7fff"),
        Op::CopySign => format!("({a} & 0x7fff) | ({b} & 0x8000)"),
        Op::MulAdd => format!("fma_f16({})", operands.join(", ")),
        _ => {
            let wide: Vec<_> = operands.iter().map(|half| format!("to_f32({half})")).collect();
            format!("to_f16({})", on_floats(op, F32, &wide.iter().map(String::as_str).collect::<Vec<_>>())?)
        }
    })
}

/// An atomic on an lvalue, giving the old value.
pub(super) fn atomic(op: AtomicOp, lvalue: &str, value: Value) -> Result<String> {
    let (ty, value) = (value.ty(), operand(value));
    let (word, bits) = (ty.unsigned(), to_bits(ty, &value));
    let on_bits =
        |function: &str, operands: &str| from_bits(ty, &format!("{function}(({word}*)&{lvalue}, {operands})"));
    let typed = |function: &str| format!("{function}(({ty}*)&{lvalue}, {value})");
    Ok(match op {
        AtomicOp::Exchange => on_bits("atomicExch", &bits),
        AtomicOp::CompareExchange(expected) => {
            on_bits("atomicCAS", &format!("{}, {bits}", to_bits(ty, &operand(expected))))
        }
        AtomicOp::Apply(Op::Add) if ty == F32 => typed("atomic_add"),
        AtomicOp::Apply(Op::Add) if ty == F64 => typed("atomicAdd"),
        AtomicOp::Apply(Op::Add) => on_bits("atomicAdd", &bits),
        AtomicOp::Apply(Op::And) => on_bits("atomicAnd", &bits),
        AtomicOp::Apply(Op::Or) => on_bits("atomicOr", &bits),
        AtomicOp::Apply(Op::Xor) => on_bits("atomicXor", &bits),
        AtomicOp::Apply(Op::Min) if ty.is_integer() => typed("atomicMin"),
        AtomicOp::Apply(Op::Max) if ty.is_integer() => typed("atomicMax"),
        AtomicOp::Apply(op) => {
            let updated = to_bits(ty, &apply(op, ty, &[&from_bits(ty, "old"), &value], ty)?);
            on_bits("atomic_update", &format!("[=]({word} old) {{ return {updated}; }}"))
        }
    })
}

/// A warp operation among the lanes of `mask`.
pub(super) fn warp(op: WarpOp, value: Value) -> Result<String> {
    let (ty, value) = (value.ty(), operand(value));
    let combine =
        |op| Ok::<_, Error>(format!("[]({ty} a, {ty} b) -> {ty} {{ return {}; }}", apply(op, ty, &["a", "b"], ty)?));
    Ok(match op {
        WarpOp::Ballot => format!("__ballot_sync(mask, {value})"),
        WarpOp::First => format!("warp_first(mask, {value})"),
        WarpOp::Shuffle(lane) => format!("shuffle(mask, {value}, {})", operand(lane)),
        WarpOp::Reduce(op) => format!("warp_reduce(mask, {value}, {})", combine(op)?),
        WarpOp::Prefix(op) => {
            let identity = operand(Constant::from_int(ty, (op == Op::Mul).into()).into());
            format!("warp_prefix(mask, {value}, {identity}, {})", combine(op)?)
        }
    })
}
