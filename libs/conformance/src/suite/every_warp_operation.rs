//! Every warp operation at every type, in whole warps, in a ragged one, and under a branch.

use umbel_ir::{Constant, Op, Scalar};
use umbel_runtime::{Device, raw};

use super::{
    Cases,
    every_operation::meaning,
    expect,
    table::{dispatch, download, parse, upload},
};
use crate::outcome::Tested;

/// Two blocks, and some of a third.
const THREADS: usize = 2 * BLOCK + 45;
const BLOCK: usize = 128;

pub fn add(cases: &mut Cases) {
    for ty in Scalar::ALL {
        cases.add(format!("warps/{ty}/all_lanes"), move |device| exchanges(device, ty, 1));
        cases.add(format!("warps/{ty}/some_lanes"), move |device| exchanges(device, ty, 3));
    }
}

/// Only the threads whose ids are one below a multiple of `stride` take part.
fn exchanges(device: &Device, ty: Scalar, stride: usize) -> Tested {
    let mut rng = fastrand::Rng::with_seed(2);
    // Any sum or product of these floats is exact.
    let mut random = |at: usize| match ty.is_float() {
        true => Constant::from_int(ty, if at.is_multiple_of(11) { 2 } else { [-1, 1][rng.usize(..2)] }),
        false if ty == Scalar::Bool => (rng.u32(..8) > 0).into(),
        false => Constant::from_bits(ty, rng.u64(..) | 1),
    };
    let values: Vec<_> = (0..THREADS).map(&mut random).collect();
    let ops = [Op::Add, Op::Mul, Op::Min, Op::Max, Op::And, Op::Or, Op::Xor];
    let ops: Vec<_> = ops.into_iter().filter(|op| op.accepts(&[ty, ty], ty)).collect();
    let scans = if ty == Scalar::Bool { &[][..] } else { &ops[..2] };

    let reductions = ops.iter().map(|op| format!("reduce.{}", op.name()));
    let mut names: Vec<_> = reductions.chain(scans.iter().map(|op| format!("prefix.{}", op.name()))).collect();
    names.extend(["first".into(), "shuffle %source,".into()]);
    let store = |(at, name)| format!("%x = warp.{name} %value %at = add %row, {at} store $out[%at], %x ");
    let kernel = parse(&format!(
        "block_size {BLOCK} 1 1 param $values: buffer {ty} param $out: mut buffer {ty}
        main {{ %i = dispatch_id.x  %next = add %i, 1  %rest = rem %next, {stride}  %joins = eq %rest, 0
            %value = load $values[%i]  %row = mul %i, {}  %lane = lane  %source = add %lane, {stride}
            if %joins {{ {} }} }}",
        names.len(),
        names.iter().enumerate().map(store).collect::<String>(),
    ))?;
    let out = raw::Buffer::new(device, ty, THREADS * names.len())?;
    dispatch(device, kernel, THREADS as u32, &[&upload(device, &values)?, &out])?;

    let (width, found) = (device.info().warp_size as usize, download(ty, &out)?);
    let joins = |thread: &usize| *thread < THREADS && (thread + 1).is_multiple_of(stride);
    for thread in (0..THREADS).filter(joins) {
        let (first, found) = (thread - thread % width, &found[thread * names.len()..]);
        let below = |end| (first..end).filter(joins).map(|other| values[other]);
        let fold = |op, start, end| below(end).fold(start, |sum, value| meaning(op, [sum, value, value]));
        let reduce = |&op: &Op| below(first + width).reduce(|sum, value| meaning(op, [sum, value, value]));
        let scan = |&op: &Op| Some(fold(op, Constant::from_int(ty, (op == Op::Mul).into()), thread));
        let source = Some(first + (thread + stride) % width).filter(joins).map(|source| values[source]);
        let wanted = ops.iter().map(reduce).chain(scans.iter().map(scan)).chain([below(first + width).next(), source]);
        for ((wanted, &found), name) in wanted.zip(found).zip(&names) {
            if let Some(wanted) =
                wanted.filter(|&wanted| wanted != found && !(ty.is_float() && wanted.float() == found.float()))
            {
                return expect::fail(format!("`{name}` in thread {thread} should be {wanted}, but is {found}"));
            }
        }
    }
    Ok(())
}
