//! Keeps a program's arithmetic away from subnormals, for a device that flushes them.

use std::collections::HashSet;

use umbel_ir::{AtomicOp, Builder, Constant, InstKind, Kernel, Op, Place, Scalar, Value, WarpOp, passes::rewrite};

/// Makes the program itself flush what goes into each float operation and what comes out, so that every device agrees.
pub(super) fn flush(kernel: &mut Kernel) {
    for function in kernel.functions.iter_mut().chain([&mut kernel.main]) {
        let mut flushed = HashSet::new();
        rewrite(function, |out, mut inst| {
            let computes = match inst.kind {
                InstKind::Op(op, _) => !matches!(op, Op::Select | Op::Bitcast | Op::CopySign),
                InstKind::Warp(op, _) => matches!(op, WarpOp::Reduce(_) | WarpOp::Prefix(_)),
                InstKind::Atomic { op, .. } => matches!(op, AtomicOp::Apply(_)),
                _ => false,
            };
            if !computes {
                return out.push(inst);
            }
            inst.kind.for_each_operand_mut(&mut |value| {
                if !flushed.contains(value) {
                    *value = flush_value(out, *value);
                }
            });
            let (ty, place) = (inst.results[0].ty, inst.kind.place().cloned());
            place.iter().for_each(|place| flush_memory(out, place, ty));
            let result = out.inst(inst.kind, &[ty])[0];
            place.iter().for_each(|place| flush_memory(out, place, ty));
            let result = flush_value(out, result);
            flushed.insert(result);
            out.replace(&inst.results, &[result]);
        });
    }
}

/// With atomics alone, as other threads may be using the place.
fn flush_memory(builder: &mut Builder, place: &Place, ty: Scalar) {
    if ty.is_float() {
        let swap = |builder: &mut Builder, expected, value| {
            let op = AtomicOp::CompareExchange(expected);
            builder.inst(InstKind::Atomic { op, place: place.clone(), value }, &[ty])[0]
        };
        let zero = Constant::zero(ty).into();
        let held = swap(builder, zero, zero);
        let flushed = flush_value(builder, held);
        swap(builder, held, flushed);
    }
}

/// The least normal number goes too, as a result may round up to it on one device and be flushed first on another.
fn flush_value(builder: &mut Builder, value: Value) -> Value {
    let least = match value.ty() {
        Scalar::F32 => Constant::from(f32::MIN_POSITIVE),
        Scalar::F64 => Constant::from(f64::MIN_POSITIVE),
        _ => return value,
    };
    let size = builder.op(Op::Abs, [value]);
    let tiny = builder.op(Op::Le, [size, least.into()]);
    let zero = builder.op(Op::CopySign, [Constant::zero(value.ty()).into(), value]);
    builder.op(Op::Select, [tiny, zero, value])
}
