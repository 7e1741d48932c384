//! Every exact operation on every type, against the IR's own meaning.

use std::collections::BTreeMap;

use umbel_ir::{
    Builder, Constant, Id, Kernel, Layout, Op, OpClass, Operands, Param, ParamKind, Place, Position, Scalar, Value,
};
use umbel_runtime::{
    Device,
    raw::{Argument, Buffer, Shader},
};

use crate::harness::{devices, has, scaled};

fn edges(ty: Scalar) -> Vec<Constant> {
    let bits = |bits| Constant::from_bits(ty, bits);
    let top = 1u64 << (ty.bits() - 1);
    let mut edges: Vec<_> = [0, 1, 2, 3, 7, top - 1, top, top + 1, u64::MAX, u64::MAX - 6].map(bits).into();
    if ty.is_float() {
        let sizes =
            [0.5, 1.0, 1.5, 2.5, 3.0, 255.5, 65519.0, 65520.0, 2147483648.0, 4294967296.0, 1e19, 1e38, f64::INFINITY];
        let tiny = [6e-8, 3e-8, 6.1e-5, 1.2e-38, 1e-40, 1e-310];
        edges.extend(sizes.iter().chain(&tiny).flat_map(|&size| [size, -size]).map(|x| Constant::from_float(ty, x)));
    }
    edges
}

/// Every pair of edge values, then random operands: any bits, and ones where a sum cancels.
fn operands(ty: Scalar) -> Vec<[Constant; 3]> {
    let (edges, mut random) = (edges(ty), fastrand::Rng::with_seed(7));
    let mut cases = Vec::new();
    for (&a, &b) in edges.iter().flat_map(|a| edges.iter().map(move |b| (a, b))) {
        cases.push([a, b, edges[random.usize(..edges.len())]]);
    }
    for case in 0..scaled(3000) {
        let mut any = || match case % 3 {
            0 => Constant::from_bits(ty, random.u64(..)),
            _ if ty.is_float() => Constant::from_float(ty, (random.f64() - 0.5) * 2f64.powi(random.i32(-12..12))),
            _ => Constant::from_bits(ty, random.u64(..) >> random.u32(..64)),
        };
        let [a, b, c] = [any(), any(), any()];
        let cancelling = ty.is_float() && case % 3 == 1;
        cases.push([a, b, if cancelling { Constant::from_float(ty, -a.float() * b.float()) } else { c }]);
    }
    cases
}

/// A subnormal, or the normal number that one may round to.
fn is_tiny(x: &Constant) -> bool {
    let least = if x.ty() == Scalar::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    x.float() != 0.0 && x.float().abs() <= least
}

fn check(device: &Device, ty: Scalar, failures: &mut BTreeMap<String, (usize, String)>) {
    let usable = |ty: &Scalar| *ty != Scalar::F64 || has(device, "f64");
    let results = |op: Op| Scalar::ALL.into_iter().filter(usable).map(move |result| (op, result));
    let ops = Op::ALL.iter().filter(|op| op.class() == OpClass::Core && op.operands() != Operands::Select);
    let ops: Vec<_> =
        ops.flat_map(|&op| results(op)).filter(|(op, to)| op.accepts(&vec![ty; op.arity()], *to)).collect();
    let answers = Layout::structure(ops.iter().map(|&(_, result)| result.into()));
    let mut offsets = Vec::new();
    answers.for_each_scalar(&mut |offset, _| offsets.push(offset));

    let mut kernel = Kernel::new("operations", Position { file: file!().into(), line: line!(), column: 1 });
    let input = kernel.add_param(Param::new("input", ParamKind::Buffer(Layout::array(ty, 3)), false));
    let output = kernel.add_param(Param::new("output", ParamKind::Buffer(answers.clone()), true));
    let mut builder = Builder::new(&mut kernel.main);
    let at = builder.id(Id::Dispatch(0));
    let x = [0, 1, 2].map(|index| builder.load(Place::element(input, at, index * ty.size()), ty));
    let divides = |op| matches!(op, Op::Div | Op::Rem) && ty.is_integer();
    for (&(op, result), &offset) in ops.iter().zip(&offsets) {
        let mut x: Vec<Value> = x[..op.arity()].into();
        if divides(op) {
            let is_zero = builder.op(Op::Eq, [x[1], Constant::zero(ty).into()]);
            x[1] = builder.op(Op::Select, [is_zero, Constant::from_int(ty, 1).into(), x[1]]);
        }
        let answer = builder.inst(umbel_ir::InstKind::Op(op, x.into()), &[result])[0];
        builder.store(Place::element(output, at, offset), answer);
    }
    kernel.main.body.insts = builder.finish();

    let flushes = device.info().properties.contains(&("subnormals".into(), "flushed".into()));
    let cases = operands(ty);
    let bytes: Vec<_> =
        cases.as_flattened().iter().flat_map(|x| x.bits().to_le_bytes().into_iter().take(ty.size() as usize)).collect();
    let input = Buffer::from_bytes(device, Layout::array(ty, 3), &bytes).unwrap();
    let output = Buffer::new(device, answers.clone(), cases.len()).unwrap();
    let arguments = [Argument::Buffer(&input), Argument::Buffer(&output)];
    Shader::new(device, kernel)
        .unwrap()
        .dispatch(device.default_stream(), [cases.len() as u32, 1, 1], &arguments)
        .unwrap();
    for (x, row) in cases.iter().zip(output.to_bytes().unwrap().chunks(answers.size() as usize)) {
        for (&(op, result), &offset) in ops.iter().zip(&offsets) {
            let x = &x[..op.arity()];
            let expected = op.eval(x, result).unwrap_or(if op == Op::Div { x[0] } else { Constant::zero(ty) });
            let found = Constant::read(result, &row[offset as usize..]);
            let either_zero = matches!(op, Op::Min | Op::Max) && found.float() == expected.float();
            let both_nan = found.float().is_nan() && expected.float().is_nan();
            let on_bits = matches!(op, Op::Bitcast | Op::CopySign);
            let may_flush = flushes && !on_bits && x.iter().chain([&expected]).any(is_tiny);
            if found != expected && !(result.is_float() && (either_zero || both_nan)) && !may_flush {
                let numbers: Vec<_> = x.iter().chain([&found, &expected]).map(|x| x.float()).collect();
                failures.entry(format!("{} {ty} -> {result}", op.name())).or_insert((0, format!("{numbers:?}"))).0 += 1;
            }
        }
    }
}

#[test]
fn every_exact_operation_gives_the_reference_answer() {
    let mut report = String::new();
    for (name, device) in devices(&["metal", "minimal"]) {
        let mut failures = BTreeMap::new();
        for ty in Scalar::ALL.into_iter().filter(|&ty| ty != Scalar::F64 || has(&device, "f64")) {
            check(&device, ty, &mut failures);
        }
        for (what, (count, first)) in failures {
            report += &format!("{name}: {what}: {count} wrong, as with operands, answer and right answer {first}\n");
        }
    }
    assert!(report.is_empty(), "{report}");
}
