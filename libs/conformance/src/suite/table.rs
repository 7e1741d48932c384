//! Runs many operations on many operands in one kernel, and moves scalars whose type is known only at run time.

use half::f16;
use umbel_ir::{
    Builder, Constant, Exit, Id, InstKind, Kernel, Layout, Op, Param, ParamId, ParamKind, Place, Scalar, Value, Values,
};
use umbel_runtime::{Device, raw};

use super::expect;
use crate::outcome::Tested;

/// A software Vulkan driver takes far more than twice as long to compile twice as many stores.
const COLUMNS_PER_KERNEL: usize = 64;

/// The operands of one use of an operation. It ignores those that it has no need of.
pub type Row = [Constant; 3];

/// One result of each row.
#[derive(Clone, Copy)]
pub struct Column {
    pub op: Op,
    pub result: Scalar,
    /// Operands to use in place of the row's.
    pub constants: [Option<Constant>; 3],
    /// A type that the first operand is cast to beforehand.
    pub through: Option<Scalar>,
}

impl Column {
    pub fn new(op: Op, result: Scalar) -> Self {
        Self { op, result, constants: [None; 3], through: None }
    }

    pub fn operands(&self, row: Row) -> Row {
        [0, 1, 2].map(|at| self.constants[at].unwrap_or(row[at]))
    }

    /// An integer division by zero is skipped, and gives 0.
    fn emit(&self, builder: &mut Builder<'_>, row: [Value; 3]) -> Value {
        let mut operands: Values =
            (0..self.op.arity()).map(|at| self.constants[at].map_or(row[at], Value::Const)).collect();
        if let Some(ty) = self.through {
            operands[0] = builder.cast(operands[0], ty);
        }
        let (divisor, zero) = (operands[operands.len() - 1], Constant::zero(self.result).into());
        let apply = |builder: &mut Builder<'_>| builder.inst(InstKind::Op(self.op, operands), &[self.result]);
        if !(matches!(self.op, Op::Div | Op::Rem) && self.result.is_integer()) {
            return apply(builder)[0];
        }
        let divides = builder.op(Op::Ne, [divisor, zero]);
        let skip = |_: &mut Builder<'_>, label| Exit::Break(label, Values::from_slice(&[zero]));
        builder.branch(divides, &[self.result], |builder, label| Exit::Break(label, apply(builder)), skip)[0]
    }
}

/// Who works on which rows.
#[derive(Clone, Copy, PartialEq)]
pub enum Spread {
    ThreadForEach,
    /// Then the operands are the same in every lane, and a device may use other instructions.
    OneThread,
}

/// For each row, the result in each column.
pub fn evaluate(device: &Device, columns: &[Column], rows: &[Row], spread: Spread) -> Tested<Vec<Vec<Constant>>> {
    let mut results = vec![Vec::new(); rows.len()];
    for columns in columns.chunks(COLUMNS_PER_KERNEL) {
        results
            .iter_mut()
            .zip(evaluate_together(device, columns, rows, spread)?)
            .for_each(|(row, more)| row.extend(more));
    }
    Ok(results)
}

fn evaluate_together(device: &Device, columns: &[Column], rows: &[Row], spread: Spread) -> Tested<Vec<Vec<Constant>>> {
    // The last field aligns the others, so that a device with no bytes can store several at once.
    let fields = columns.iter().map(|column| column.result).chain([Scalar::U32]);
    let (ty, results) = (rows[0][0].ty(), Layout::structure(fields.map(Layout::from)));
    let mut offsets = Vec::new();
    results.for_each_scalar(&mut |offset, _| offsets.push(offset));

    let mut kernel = Kernel::new("table", std::panic::Location::caller().into());
    let input = kernel.add_param(Param::new("rows", ParamKind::Buffer(Layout::array(ty, 3)), false));
    let output = kernel.add_param(Param::new("results", ParamKind::Buffer(results.clone()), true));
    let one_row = |builder: &mut Builder<'_>, index: Value| {
        let at = |param: ParamId, offset| Place::element(param, index, offset);
        let row = [0, 1, 2].map(|operand| builder.load(at(input, operand * ty.size()), ty));
        let values: Vec<_> = columns.iter().map(|column| column.emit(builder, row)).collect();
        values.into_iter().zip(&offsets).for_each(|(value, &offset)| builder.store(at(output, offset), value));
    };
    let mut builder = Builder::new(&mut kernel.main);
    if spread == Spread::ThreadForEach {
        let index = builder.id(Id::Dispatch(0));
        one_row(&mut builder, index);
    } else {
        let end = builder.descriptor(input, umbel_ir::Descriptor::LEN);
        let body = builder.region(&[Scalar::U32], |builder, label, counter| {
            one_row(builder, counter[0]);
            Exit::Continue(label, Values::new())
        });
        builder.inst(InstKind::For { start: 0u32.into(), end, init: Values::new(), body }, &[]);
    }
    kernel.main.body.insts = builder.finish();

    let input = raw::Buffer::from_bytes(device, Layout::array(ty, 3), &to_bytes(rows.as_flattened()))?;
    let output = raw::Buffer::new(device, results.clone(), rows.len())?;
    let threads = if spread == Spread::OneThread { 1 } else { rows.len() as u32 };
    dispatch(device, kernel, threads, &[&input, &output])?;
    let read = |bytes: &[u8]| {
        let read = |(column, &offset): (&Column, &u32)| Constant::read(column.result, &bytes[offset as usize..]);
        columns.iter().zip(&offsets).map(read).collect()
    };
    Ok(output.to_bytes()?.chunks(results.size() as usize).map(read).collect())
}

/// Each result must have the bits that `meaning` gives for its column and operands, but any NaN will do for another.
pub fn check(
    device: &Device,
    columns: &[Column],
    rows: &[Row],
    spread: Spread,
    meaning: &dyn Fn(&Column, Row) -> Constant,
) -> Tested {
    // Results of one type lie together.
    let mut columns = columns.to_vec();
    columns.sort_by_key(|column| column.result);
    for (&row, results) in rows.iter().zip(evaluate(device, &columns, rows, spread)?) {
        for (column, found) in columns.iter().zip(results) {
            let operands = column.operands(row);
            let wanted = meaning(column, operands);
            let is_nan = |constant: Constant| constant.float().is_nan();
            let either_zero = matches!(column.op, Op::Min | Op::Max) && operands[..2].iter().all(|x| x.float() == 0.0);
            let is_right = found == wanted || is_nan(found) && is_nan(wanted) || either_zero && found.float() == 0.0;
            let between = column.through.map_or(wanted, |ty| Constant::from_float(ty, operands[0].float()));
            if !is_right && !is_flushed(device, &[&operands[..column.op.arity()], &[between, wanted]].concat()) {
                let operands: Vec<_> = operands[..column.op.arity()].iter().map(Constant::to_string).collect();
                let through = column.through.map(|ty| format!(" through {ty}")).unwrap_or_default();
                let deed = format!("`{}` of {}{through}", column.op.name(), operands.join(", "));
                return expect::fail(format!("{deed} should be {wanted}, but is {found}"));
            }
        }
    }
    Ok(())
}

/// Whether the device states that it flushes subnormal numbers to zero, and one of these is such a number.
pub fn is_flushed(device: &Device, values: &[Constant]) -> bool {
    let is_subnormal = |value: &Constant| match value.ty() {
        Scalar::F32 => (value.float() as f32).is_subnormal(),
        Scalar::F64 => value.float().is_subnormal(),
        _ => false,
    };
    let flushes = |(name, value): &(String, String)| name == "subnormals" && value == "flushed";
    values.iter().any(is_subnormal) && device.info().properties.iter().any(flushes)
}

pub fn dispatch(device: &Device, kernel: Kernel, threads: u32, buffers: &[&raw::Buffer]) -> Tested {
    let arguments: Vec<_> = buffers.iter().map(|buffer| raw::Argument::Buffer(buffer)).collect();
    Ok(raw::Shader::new(device, kernel)?.dispatch(device.default_stream(), [threads, 1, 1], &arguments)?)
}

/// Reads the IR's text form.
#[track_caller]
pub fn parse(text: &str) -> Tested<Kernel> {
    text.parse().or_else(|error: umbel_ir::text::ParseError| expect::fail(error.to_string()))
}

pub fn to_bytes(values: &[Constant]) -> Vec<u8> {
    values.iter().flat_map(|value| value.bits().to_le_bytes().into_iter().take(value.ty().size() as usize)).collect()
}

pub fn from_bytes(ty: Scalar, bytes: &[u8]) -> Vec<Constant> {
    bytes.chunks(ty.size() as usize).map(|bytes| Constant::read(ty, bytes)).collect()
}

pub fn upload(device: &Device, values: &[Constant]) -> Tested<raw::Buffer> {
    Ok(raw::Buffer::from_bytes(device, values[0].ty(), &to_bytes(values))?)
}

pub fn download(ty: Scalar, buffer: &raw::Buffer) -> Tested<Vec<Constant>> {
    Ok(from_bytes(ty, &buffer.to_bytes()?))
}

/// Values at which rules change. The first few are the most telling.
pub fn edges(ty: Scalar) -> Vec<Constant> {
    if !ty.is_float() {
        let ((least, greatest), bits) = (ty.range(), i128::from(ty.bits()));
        let first = [0, 1, -1, 2, -7, least, greatest, bits + 1];
        let rest = [3, 7, -8, 10, bits - 1, bits, least + 1, greatest / 2 + 1, 1 << (bits / 2), 0x5bd1_e995_9e37_79b9];
        let mut edges = Vec::new();
        for edge in first.into_iter().chain(rest).map(|value| Constant::from_bits(ty, value as u64)) {
            if !edges.contains(&edge) {
                edges.push(edge);
            }
        }
        return edges;
    }
    let float = |value| Constant::from_float(ty, value);
    let step = |value, by| Constant::from_bits(ty, float(value).bits().wrapping_add_signed(by));
    let (least_normal, whole) = match ty {
        Scalar::F16 => (f16::MIN_POSITIVE.into(), 1024.0),
        Scalar::F32 => (f32::MIN_POSITIVE.into(), 1.0 / f64::from(f32::EPSILON)),
        _ => (f64::MIN_POSITIVE, 1.0 / f64::EPSILON),
    };
    let first = [0.0, -0.0, 1.0, f64::NAN, f64::INFINITY, -2.5, 3.0, 0.1];
    let rest = [-1.0, f64::NEG_INFINITY, 0.5, -0.5, 1.5, 2.0, -0.3, 1000.7, least_normal, whole - 0.5, whole + 1.0];
    let neighbours = [step(0.0, 1), step(-least_normal, -1), step(f64::INFINITY, -1), step(0.5, -1), step(1.0, 1)];
    first.into_iter().chain(rest).map(float).chain(neighbours).collect()
}

/// The `f16` nearest to a number, with a tie going to the even one.
pub fn nearest_f16(value: f64) -> f16 {
    let step = 2f64.powi(((value.to_bits() >> 52 & 0x7ff) as i32 - 1023).max(-14) - 10);
    if value.is_finite() { f16::from_f64((value / step).round_ties_even() * step) } else { f16::from_f64(value) }
}
