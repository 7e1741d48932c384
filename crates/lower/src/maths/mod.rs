//! The maths library: every [`OpClass::Library`] operation, written in the language with core ones.
//!
//! The functions have no branch but for huge arguments of `sin`, `cos`, `tan` and `fmod`, so they vectorise. Those of
//! `f32` use no 64-bit type. Each keeps its bound whether or not the target fuses `mul_add`.

mod bounds;
mod double;
mod single;

use std::collections::HashMap;

pub use bounds::ulp_bound;
use umbel_ir::{
    Function, Inst, InstKind, Kernel, Op, OpClass, Place, Root, Scalar, Table, TableId, Target, Values, passes,
};
use umbel_lang::Routine;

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

    let mut functions = HashMap::new();
    let Kernel { main, tables, .. } = kernel;
    passes::rewrite(main, |out, inst| {
        let (Some(op), InstKind::Op(_, operands)) = (missing(&inst), &inst.kind) else { return out.push(inst) };
        let narrow = inst.results[0].ty;
        let ty = if narrow == Scalar::F16 { Scalar::F32 } else { narrow };
        let operands: Values = operands.iter().map(|&operand| out.cast(operand, ty)).collect();
        let result = if is_native(op, ty) {
            out.inst(InstKind::Op(op, operands), &[ty])
        } else {
            let function = functions.entry((op, ty));
            let function = function.or_insert_with(|| trace(op, ty, fast_math, target.fuses_mul_add, tables));
            passes::paste(out, function, &operands)
        };
        let result = out.cast(result[0], narrow);
        out.replace(&inst.results, &[result]);
    });
    Ok(true)
}

/// The code of one function. Any table that it reads is added to the kernel's.
fn trace(op: Op, ty: Scalar, fast_math: bool, fuses: bool, tables: &mut Vec<Table>) -> Function {
    let routine = match ty {
        Scalar::F64 => Routine::trace(op.name(), |(x, y)| double::functions::apply(op, x, y, fuses)),
        _ if fast_math => Routine::trace(op.name(), |(x, y)| single::fast::apply(op, x, y, fuses)),
        _ => Routine::trace(op.name(), |(x, y)| single::functions::apply(op, x, y, fuses)),
    };
    let Routine { mut function, tables: own_tables, .. } = routine.expect("the library makes no mistake in tracing");
    function.body.params.truncate(op.arity());

    let add_table = |table| {
        let position = tables.iter().position(|other| *other == table).unwrap_or(tables.len());
        tables.extend((position == tables.len()).then_some(table));
        TableId(position as u32)
    };
    let table_ids: Vec<_> = own_tables.into_iter().map(add_table).collect();
    passes::promote_locals(&mut function);
    passes::rewrite(&mut function, |out, mut inst| {
        if let Some(Place { root: Root::Table(table), .. }) = inst.kind.place_mut() {
            *table = table_ids[table.index()];
        }
        match &inst.kind {
            InstKind::Op(Op::MulAdd, operands) if !fuses => {
                let product = out.op(Op::Mul, [operands[0], operands[1]]);
                let sum = out.op(Op::Add, [product, operands[2]]);
                out.replace(&inst.results, &[sum]);
            }
            _ => out.push(inst),
        }
    });
    function
}
