//! Every atomic at every type, on buffers and on shared memory.

use umbel_ir::{Constant, Op, Scalar};
use umbel_runtime::{Device, raw};

use super::{
    Cases,
    every_operation::meaning,
    expect,
    table::{dispatch, download, edges, is_flushed, parse, upload},
};
use crate::outcome::Tested;

pub fn add(cases: &mut Cases) {
    for ty in Scalar::ALL.into_iter().filter(|ty| ty.bits() >= 32) {
        for (place, is_shared) in [("buffer", false), ("shared", true)] {
            cases.add(format!("atomics/{ty}/{place}/alone"), move |device| alone(device, ty, is_shared));
            cases.add(format!("atomics/{ty}/{place}/contended"), move |device| contended(device, ty, is_shared));
        }
    }
}

fn operations(ty: Scalar) -> Vec<Op> {
    let all = [Op::Add, Op::Min, Op::Max, Op::And, Op::Or, Op::Xor];
    all.into_iter().filter(|op| op.accepts(&[ty, ty], ty)).collect()
}

/// Where zeros and NaNs of all kinds are alike, as `min`, `max` and arithmetic may make them.
fn blurred(value: Constant) -> Constant {
    match value.float() {
        nan if nan.is_nan() => Constant::from_float(value.ty(), f64::NAN),
        0.0 => Constant::zero(value.ty()),
        _ => value,
    }
}

/// Each thread has a cell to itself, and tries each atomic on one pair of edge values.
fn alone(device: &Device, ty: Scalar, is_shared: bool) -> Tested {
    let (edges, ops) = (edges(ty), operations(ty));
    let pairs: Vec<[Constant; 2]> = edges.iter().flat_map(|&a| edges.iter().map(move |&b| [a, b])).collect();
    let cell = if is_shared { format!("cells[%thread * {} < 64]", ty.size()) } else { "$cells[%i]".into() };
    let mut atomics: Vec<_> = ops.iter().map(|op| format!("{} {cell}, %b", op.name())).collect();
    let nine = Constant::from_int(ty, 9);
    atomics.extend([format!("exchange {cell}, %b"), format!("compare_exchange {cell}, %b, {nine}")]);
    let mut body = String::new();
    for (at, atomic) in atomics.iter().enumerate() {
        body += &format!(
            "store {cell}, %a  %old = atomic.{atomic}  %new = load {cell}
            %at = mul %i, {}  %at = add %at, {at}  store $olds[%at], %old  store $news[%at], %new ",
            atomics.len()
        );
    }
    let kernel = parse(&format!(
        "block_size 64 1 1 param $pairs: buffer {ty} param $cells: mut buffer {ty}
        param $olds: mut buffer {ty} param $news: mut buffer {ty} shared cells: [{ty}; 64]
        main {{ %i = dispatch_id.x  %thread = thread_id.x
            %first = mul %i, 2  %second = add %first, 1  %a = load $pairs[%first]  %b = load $pairs[%second] {body} }}"
    ))?;
    let (input, cells) = (upload(device, pairs.as_flattened())?, raw::Buffer::new(device, ty, pairs.len())?);
    let results = || raw::Buffer::new(device, ty, pairs.len() * atomics.len());
    let (olds, news) = (results()?, results()?);
    dispatch(device, kernel, pairs.len() as u32, &[&input, &cells, &olds, &news])?;

    let (olds, news) = (download(ty, &olds)?, download(ty, &news)?);
    for (at, (old, new)) in olds.into_iter().zip(news).enumerate() {
        let ([a, b], which) = (pairs[at / atomics.len()], at % atomics.len());
        let (wanted, is_right) = match ops.get(which) {
            Some(&op) => (meaning(op, [a, b, b]), blurred(meaning(op, [a, b, b])) == blurred(new)),
            None => [b, if a == b { nine } else { a }].map(|wanted| (wanted, wanted == new))[which - ops.len()],
        };
        if old != a || !is_right && !is_flushed(device, &[a, b, wanted]) {
            let name = atomics[which].split(' ').next().unwrap_or_default();
            return expect::fail(format!(
                "`{name}` of {b} on {a} should leave {wanted}, but gave {old} and left {new}"
            ));
        }
    }
    Ok(())
}

/// All threads work on three cells with each operation. In shared memory each block does, and then passes them on.
fn contended(device: &Device, ty: Scalar, is_shared: bool) -> Tested {
    const THREADS: usize = 5000;
    let (ops, mut rng) = (operations(ty), fastrand::Rng::with_seed(1));
    let mut random = || match ty.is_float() {
        true => Constant::from_int(ty, rng.i128(-100..100)),
        false => Constant::from_bits(ty, rng.u64(..)),
    };
    let values: Vec<_> = (0..THREADS).map(|_| random()).collect();
    let (mut gather, mut pass_on) = (String::new(), String::new());
    for (at, op) in ops.iter().enumerate() {
        let (name, cell) = (op.name(), format!("cells[%at * {} < 18]", ty.size()));
        let target = if is_shared { &cell } else { "$cells[%at]" };
        gather += &format!("%at = add %third, {}  %old = atomic.{name} {target}, %value ", 3 * at);
        pass_on += &format!("%at = add %thread, {} %sum = load {cell} %old = atomic.{name} $cells[%at], %sum ", 3 * at);
    }
    let pass_on =
        if is_shared { format!("barrier %passes = lt %thread, 3 if %passes {{ {pass_on} }}") } else { String::new() };
    let kernel = parse(&format!(
        "block_size 64 1 1 param $values: buffer {ty} param $cells: mut buffer {ty} shared cells: [{ty}; 18]
        main {{ %i = dispatch_id.x %thread = thread_id.x %third = rem %i, 3 %value = load $values[%i] {gather} {pass_on} }}"
    ))?;
    // Shared memory starts at zero, so the cells in the buffer do where that matters.
    let start = |op: &Op| Constant::from_int(ty, if is_shared || *op == Op::Or { 0 } else { -1 });
    let cells = upload(device, &ops.iter().flat_map(|op| [start(op); 3]).collect::<Vec<_>>())?;
    dispatch(device, kernel, THREADS as u32, &[&upload(device, &values)?, &cells])?;
    let total = |op: &Op, third| values.iter().skip(third).step_by(3).fold(start(op), |a, &b| meaning(*op, [a, b, b]));
    expect::all(download(ty, &cells)?, ops.iter().flat_map(|op| [0, 1, 2].map(|third| total(op, third))))
}
