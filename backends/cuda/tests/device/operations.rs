//! Every exact operation, on every type, at its edges.

use std::fmt::Write;

use umbel::{
    Device,
    raw::{
        Argument, Buffer,
        ir::{Constant, Op, OpClass, Operands, Scalar},
    },
};

use crate::harness::{on_device, reference, shader};

fn edges(ty: Scalar) -> Vec<Constant> {
    let floats = [0.0, -0.0, 0.5, -1.5, 2.5, 0.1, 255.5, -129.0, 65519.9, 3e9, -3e9, 1e19, -1e30, 1e-7, 1e-40, 1e-310];
    let odd = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1.0 + 1.0 / 2048.0 + 1e-12];
    if ty.is_float() {
        return floats.into_iter().chain(odd).map(|value| Constant::from_float(ty, value)).collect();
    }
    let (low, high) = ty.range();
    let integers = [0, 1, -1, 2, 7, -7, 33, 100, 2049, 65520, (1 << 24) + 1, 0x1234_5678_9abc_def1, low, low + 1, high];
    integers.map(|value| Constant::from_int(ty, value)).into()
}

/// Runs `cases`, each an instruction on `%a`, `%b` and `%c` and its type, for each pair of edges.
fn compare(device: &Device, ty: Scalar, preamble: &str, cases: &[(String, Scalar)]) {
    let (edges, count) = (edges(ty), cases.len() as u32);
    let n = edges.len() as u32;
    let mut text = format!(
        "kernel edges block_size 32 2 1 param $in: buffer {ty} param $out: mut buffer [u64; {count}] main {{
            %x = dispatch_id.x %y = dispatch_id.y %sum = add %x, %y %z = rem %sum, {n} %row = mul %y, {n} %at = add %row, %x
            %a = load $in[%x] %b = load $in[%y] %c = load $in[%z] {preamble}\n"
    );
    for (index, (instruction, result)) in cases.iter().enumerate() {
        let bits = if result.is_float() { format!("{} = bitcast", result.unsigned()) } else { "u64 = cast".into() };
        writeln!(text, "%r{index}: {result} = {instruction} %s{index}: {bits} %r{index}").unwrap();
        writeln!(text, "%t{index}: u64 = cast %s{index} store $out[%at] + {}, %t{index}", 8 * index).unwrap();
    }
    text += "}";
    let mut bytes = vec![0; (n * ty.size()) as usize];
    edges.iter().zip(bytes.chunks_mut(ty.size() as usize)).for_each(|(edge, bytes)| edge.write(bytes));
    let [ours, expected] = [device, &reference()].map(|device| {
        let shader = shader(device, &text);
        let input = Buffer::from_bytes(device, ty, &bytes).unwrap();
        let out = Buffer::new(device, shader.kernel().params[1].element().unwrap(), (n * n) as usize).unwrap();
        shader
            .dispatch(device.default_stream(), [n, n, 1], &[Argument::Buffer(&input), Argument::Buffer(&out)])
            .unwrap();
        out.to_bytes().unwrap()
    });
    for (index, (ours, expected)) in ours.chunks(8).zip(expected.chunks(8)).enumerate() {
        let ((instruction, result), pair) = (&cases[index % cases.len()], index / cases.len());
        let (ours, expected) = (Constant::read(*result, ours), Constant::read(*result, expected));
        let either_zero = instruction.contains("min") || instruction.contains("max");
        let is_same = ours == expected
            || ours.float().is_nan() && expected.float().is_nan()
            || either_zero && ours.float() == 0.0 && expected.float() == 0.0;
        let (a, b) = (edges[pair % edges.len()], edges[pair / edges.len()]);
        assert!(is_same, "{instruction} of {a:?} and {b:?} gave {ours:?}, not {expected:?}");
    }
}

#[test]
fn operations_agree_with_the_reference() {
    on_device(|device| {
        for ty in Scalar::ALL {
            let mut cases = Vec::new();
            for &op in Op::ALL.iter().filter(|&&op| op.class() == OpClass::Core || matches!(op, Op::Round | Op::Fmod)) {
                let divides = matches!(op, Op::Div | Op::Rem) && ty.is_integer();
                let (types, operands) = match op.operands() {
                    Operands::Select => (vec![Scalar::Bool, ty, ty], "%less, %b, %c".into()),
                    _ if divides => (vec![ty; 2], "%a, %divisor".into()),
                    _ => (vec![ty; op.arity()], ["%a", "%b", "%c"][..op.arity()].join(", ")),
                };
                let results = Scalar::ALL.into_iter().filter(|&result| op.accepts(&types, result));
                cases.extend(results.map(|result| (format!("{} {operands}", op.name()), result)));
            }
            let preamble = format!(
                "%less = lt %a, %b %set: bool = cast %b %one: {ty} = cast true %divisor = select %set, %b, %one"
            );
            compare(device, ty, &preamble, &cases);
        }
    });
}

#[test]
fn every_type_crosses_a_warp() {
    on_device(|device| {
        for ty in Scalar::ALL {
            // Sums of floats depend on their order, unless they are small whole numbers.
            let preamble =
                format!("%bit = and %x, 1 %small: {ty} = cast %bit %mirror = xor %x, 1 %from = min %mirror, 14");
            let mut cases = vec!["warp.first %a".to_owned(), "warp.shuffle %from, %a".into()];
            let ops = ["add", "mul", "min", "max", "and", "or", "xor"].into_iter();
            for name in ops.filter(|&name| Op::ALL.iter().any(|op| op.name() == name && op.accepts(&[ty; 2], ty))) {
                let is_arithmetic = matches!(name, "add" | "mul");
                let value = if is_arithmetic && ty.is_float() { "%small" } else { "%a" };
                cases.push(format!("warp.reduce.{name} {value}"));
                cases.extend(is_arithmetic.then(|| format!("warp.prefix.{name} {value}")));
            }
            compare(device, ty, &preamble, &cases.into_iter().map(|case| (case, ty)).collect::<Vec<_>>());
        }
    });
}
