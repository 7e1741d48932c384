//! Splits an integer that a plain loop advances by a fixed step into its start and the distance gone.
//!
//! The distance is usually the same in every lane. So what is known of the start across the lanes holds in every round,
//! as it does for the counter of a counted loop.

use std::mem;

use rustc_hash::FxHashMap;
use umbel_ir::{Builder, Constant, Exit, Function, Inst, InstKind, Op, Region, Scalar, Value, Values};

pub(crate) fn split(function: &mut Function) {
    let mut body = mem::replace(&mut function.body, Function::new("").body);
    body.for_each_region_mut(&mut |region| {
        for inst in &mut region.insts {
            if let InstKind::Loop { init, body } = &mut inst.kind {
                split_loop(function, init, body);
            }
        }
    });
    function.body = body;
}

fn split_loop(function: &mut Function, init: &mut Values, body: &mut Region) {
    let mut continues = 0;
    body.for_each_region(&mut |region| {
        continues += u32::from(matches!(region.exit, Exit::Continue(label, _) if label == body.label));
    });
    let Exit::Continue(label, next) = &mut body.exit else { return };
    if *label != body.label || continues != 1 {
        return;
    }
    let definitions: FxHashMap<Value, &Inst> =
        body.insts.iter().flat_map(|inst| inst.results.iter().map(move |&var| (var.into(), inst))).collect();
    let carried: Values = body.params.iter().map(|&param| param.into()).collect();
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for ((param, start), next) in body.params.iter_mut().zip(init).zip(next) {
        let Some(&&Inst { kind: InstKind::Op(Op::Add, ref terms), site, .. }) = definitions.get(next) else { continue };
        let Some(own) = terms.iter().position(|&term| term == Value::Var(*param)) else { continue };
        let (step, is_word) = (terms[1 - own], matches!(param.ty, Scalar::U32 | Scalar::I32));
        if !is_word || start.var().is_none() || definitions.contains_key(&step) || carried.contains(&step) {
            continue;
        }
        let distance = function.new_var(param.ty);
        let start = mem::replace(start, Constant::zero(param.ty).into());
        let kind = InstKind::Op(Op::Add, Values::from_slice(&[start, distance.into()]));
        before.push(Inst { kind, results: [mem::replace(param, distance)].into_iter().collect(), site });
        let mut builder = Builder::new(function);
        *next = builder.op(Op::Add, [distance.into(), step]);
        after.extend(builder.finish());
    }
    body.insts.splice(..0, before);
    body.insts.extend(after);
}
