//! The maths library: every [`OpClass::Library`] operation, made of core ones.
//!
//! The functions have no branch but for huge arguments of `sin`, `cos`, `tan` and `fmod`, so they vectorise. Those of
//! `f32` use no 64-bit type. Each keeps its bound whether or not the target fuses `mul_add`.

mod bounds;
mod constants;
mod exact;
mod exponential;
mod fast;
mod float;
mod logarithm;
mod number;
mod power;
mod trigonometry;

use std::collections::HashMap;

pub use bounds::ulp_bound;
use number::{Number, Recorder};
use umbel_ir::{Function, Inst, InstKind, Kernel, Op, OpClass, Scalar, TableId, Target, Values, passes};

use crate::Error;

/// The most calls of library functions in a kernel. Each becomes up to a few hundred instructions.
const MAX_CALLS: usize = 50_000;

/// Replaces each library operation that the target lacks with its code. Returns whether there was any.
pub fn expand(kernel: &mut Kernel, target: &Target) -> Result<bool, Error> {
    let fast_math = kernel.options.fast_math;
    let is_native = |op, ty| target.native.contains(&(op, ty)) || fast_math && target.native_fast.contains(&(op, ty));
    let missing = |inst: &Inst| match inst.kind {
        InstKind::Op(op, _) if op.class() == OpClass::Library && !is_native(op, inst.results[0].ty) => Some(op),
        _ => None,
    };

    let mut calls = vec![];
    kernel.main.body.for_each_inst(&mut |inst| calls.extend(missing(inst).map(|_| inst.site)));
    if let Some(&site) = calls.get(MAX_CALLS) {
        let message = format!(
            "the kernel has more than {MAX_CALLS} calls of maths functions, counting a callable's at each call; \
             put repeated code in a device loop"
        );
        return Err(Error { message, site });
    }
    if calls.is_empty() {
        return Ok(false);
    }

    let (mut functions, mut table_ids) = (HashMap::new(), HashMap::new());
    let Kernel { main, tables, .. } = kernel;
    passes::rewrite(main, |out, inst| {
        let (Some(op), InstKind::Op(_, operands)) = (missing(&inst), &inst.kind) else { return out.push(inst) };
        let narrow = inst.results[0].ty;
        let ty = if narrow == Scalar::F16 { Scalar::F32 } else { narrow };
        let operands: Values = operands.iter().map(|&operand| out.cast(operand, ty)).collect();
        let result = if is_native(op, ty) {
            out.inst(InstKind::Op(op, operands), &[ty])
        } else {
            let function = functions.entry((op, ty)).or_insert_with(|| {
                let is_fast = fast_math && ty == Scalar::F32;
                let reads_table = op == Op::Tan || matches!(op, Op::Sin | Op::Cos) && !is_fast;
                let add_table = || {
                    tables.push(trigonometry::table(ty));
                    TableId(tables.len() as u32 - 1)
                };
                let table = if reads_table { *table_ids.entry(ty).or_insert_with(add_table) } else { TableId(0) };
                record(op, ty, is_fast, &Recorder::new(target.fuses_mul_add, table))
            });
            passes::paste(out, function, &operands)
        };
        let result = out.cast(result[0], narrow);
        out.replace(&inst.results, &[result]);
    });
    Ok(true)
}

fn record(op: Op, ty: Scalar, is_fast: bool, recorder: &Recorder) -> Function {
    let x = recorder.parameter(ty);
    let y = if op.arity() == 2 { recorder.parameter(ty) } else { x };
    let result: Number = match op {
        Op::Exp if is_fast => fast::exp(x),
        Op::Exp2 if is_fast => fast::exp2(x),
        Op::Ln if is_fast => fast::ln(x),
        Op::Log2 if is_fast => fast::log2(x),
        Op::Pow if is_fast => fast::pow(x, y),
        Op::Sin if is_fast => fast::sin(x),
        Op::Cos if is_fast => fast::cos(x),
        Op::Round => exact::round(x),
        Op::Fmod => exact::fmod(x, y),
        Op::Rsqrt => power::rsqrt(x),
        Op::Cbrt => power::cbrt(x),
        Op::Hypot => power::hypot(x, y),
        Op::Pow => power::pow(x, y),
        Op::Exp => exponential::exp(x),
        Op::Exp2 => exponential::exp2(x),
        Op::ExpM1 => exponential::exp_m1(x),
        Op::Sinh => exponential::sinh(x),
        Op::Cosh => exponential::cosh(x),
        Op::Tanh => exponential::tanh(x),
        Op::Ln => logarithm::ln(x),
        Op::Ln1p => logarithm::ln_1p(x),
        Op::Log2 => logarithm::log2(x),
        Op::Log10 => logarithm::log10(x),
        Op::Asinh => logarithm::asinh(x),
        Op::Acosh => logarithm::acosh(x),
        Op::Atanh => logarithm::atanh(x),
        Op::Sin => trigonometry::sin(x),
        Op::Cos => trigonometry::cos(x),
        Op::Tan => trigonometry::tan(x),
        Op::Asin => trigonometry::asin(x),
        Op::Acos => trigonometry::acos(x),
        Op::Atan => trigonometry::atan(x),
        Op::Atan2 => trigonometry::atan2(x, y),
        _ => unreachable!("`{}` is a core operation", op.name()),
    };
    recorder.finish(result)
}
