//! Seeded random functions with data-dependent loops, whose derivatives by every route must agree with each other and
//! with central differences, in f64.
//!
//! A function also returns a hash of each decision that it took. If a step of the differences changes that, the function
//! lies at a discontinuity and is skipped.

mod generator;

use std::ops::Range;

use umbel_diff::{Mode, derive};
use umbel_ir::{Builder, Function, FunctionId, Id, InstKind, Kernel, Layout, Param, ParamKind, Place, Scalar, Site};
use umbel_runtime::{
    Device,
    raw::{Argument, Buffer, Shader, Tape},
};

use self::generator::{ARRAY_LEN, INPUTS, Memory};
use crate::{Outcome, Summary, outcome::Tested};

/// Where each function is differentiated. Threads at different points take different paths.
const POINTS: usize = 3;
const STEP: f64 = 1e-6;
/// Between derivatives, and between a derivative and a difference.
const ROUNDING: f64 = 1e-9;
const TRUNCATION: f64 = 1e-6;

/// Checks the function of each seed on `device`, and tells `report` of each.
pub fn run(device: &Device, seeds: Range<u64>, report: &mut dyn FnMut(&str, &Outcome)) -> Summary {
    let mut summary = Summary::default();
    for seed in seeds {
        let outcome = Outcome::of(|| check(device, seed));
        summary.count(&outcome);
        report(&format!("derivatives/{seed}"), &outcome);
    }
    summary
}

type Rows = Vec<Vec<f64>>;

/// Makes one row from two.
type RowOf<'a> = dyn Fn(&[f64], &[f64]) -> Vec<f64> + 'a;

fn check(device: &Device, seed: u64) -> Tested {
    let kernel = generator::generate(seed, Memory::Local);
    let (f, mut random) = (&kernel.main, fastrand::Rng::with_seed(!seed));
    let callees: Vec<_> = kernel.functions.iter().collect();
    let derive = |function, mode| {
        derive(&callees, function, INPUTS, mode, Site::default())
            .map_err(|refusal| Outcome::Failed(format!("refused: {refusal}")))
    };
    let points: Rows = (0..POINTS).map(|_| (0..INPUTS).map(|_| 4.0 * random.f64() - 2.0).collect()).collect();
    // A row for each point and each input.
    let by_input = |row: &RowOf<'_>| -> Rows {
        let unit = |input| (0..INPUTS).map(|other| f64::from(other == input)).collect::<Vec<_>>();
        points.iter().flat_map(|point| (0..INPUTS).map(move |input| row(point, &unit(input)))).collect()
    };
    let moved = |step: f64| by_input(&|point, unit| point.iter().zip(unit).map(|(x, unit)| x + step * unit).collect());

    // Its results are the value, the hash and the gradient.
    let gradient = derive(f, Mode::Gradient)?;
    let stencil = [0.0, STEP, -STEP, 2.0 * STEP, -2.0 * STEP].map(moved).concat();
    let (plain, reverse) = (evaluate(device, &kernel, f, &stencil)?, evaluate(device, &kernel, &gradient, &stencil)?);
    let count = POINTS * INPUTS;
    if plain.iter().enumerate().any(|(row, results)| results[1] != plain[row % count][1]) {
        return Err(Outcome::Skipped("it lies at a discontinuity".into()));
    }
    let differences = |rows: &Rows, columns: Range<usize>| -> Vec<f64> {
        let difference = |row: usize, column: usize| {
            let at = |shift: usize| rows[shift * count + row][column];
            (8.0 * (at(1) - at(2)) - (at(3) - at(4))) / (12.0 * STEP)
        };
        (0..count).flat_map(|row| columns.clone().map(move |column| difference(row, column))).collect()
    };
    agree("the value in reverse mode", &pick(&reverse, 0..2), &pick(&plain, 0..2), ROUNDING)?;
    let slopes: Vec<_> = (0..count).map(|row| reverse[row][2 + row % INPUTS]).collect();
    agree("reverse mode against differences", &slopes, &differences(&plain, 0..1), TRUNCATION)?;
    let tangents = by_input(&|point, unit| [point, unit].concat());
    let forward = evaluate(device, &kernel, &derive(f, Mode::Forward)?, &tangents)?;
    agree("forward mode against reverse mode", &pick(&forward, 2..3), &slopes, ROUNDING)?;
    let memory = if seed.is_multiple_of(2) { Memory::Buffer } else { Memory::Local };
    agree(
        "a tape against reverse mode",
        &on_tape(device, &generator::generate(seed, memory), &points)?,
        &slopes,
        ROUNDING,
    )?;

    // One way to the Hessian for each seed. Checkpoints of checkpoints may be too much for a device.
    let fits = |function: &Function| {
        function.locals.iter().map(|local| local.layout.size()).sum::<u32>() < device.info().limits.local_size / 2
    };
    let twice = (seed % 3 == 1).then(|| derive(&gradient, Mode::Reverse)).transpose()?.filter(fits);
    let (name, hessian) = match twice {
        Some(twice) => {
            let rows = evaluate(device, &kernel, &twice, &by_input(&|point, unit| [point, &[0.0; 2], unit].concat()))?;
            ("reverse over reverse", pick(&rows, 2 + INPUTS..2 + 2 * INPUTS))
        }
        None if seed % 3 != 2 => {
            let rows = evaluate(device, &kernel, &derive(&gradient, Mode::Forward)?, &tangents)?;
            ("forward over reverse", pick(&rows, 4 + INPUTS..4 + 2 * INPUTS))
        }
        None => {
            let seeds = by_input(&|point, unit| [point, unit, &[0.0, 0.0, 1.0, 0.0]].concat());
            let rows = evaluate(device, &kernel, &derive(&derive(f, Mode::Forward)?, Mode::Reverse)?, &seeds)?;
            ("reverse over forward", pick(&rows, 4..4 + INPUTS))
        }
    };
    agree(name, &hessian, &differences(&reverse, 2..2 + INPUTS), TRUNCATION)
}

fn pick(rows: &Rows, columns: Range<usize>) -> Vec<f64> {
    rows.iter().flat_map(|row| &row[columns.clone()]).copied().collect()
}

fn agree(what: &str, found: &[f64], wanted: &[f64], tolerance: f64) -> Tested {
    let bound = tolerance * wanted.iter().fold(1.0, |scale: f64, value| scale.max(value.abs()));
    if found.len() == wanted.len() && found.iter().zip(wanted).all(|(found, wanted)| (found - wanted).abs() <= bound) {
        return Ok(());
    }
    Err(Outcome::Failed(format!("{what}: {found:?} should be {wanted:?}")))
}

/// A shader that calls a function of f64 on each row of one buffer, and writes a row of another. They follow any
/// parameter that the kernel has.
fn shader(device: &Device, kernel: &Kernel, function: &Function) -> Tested<Shader> {
    let mut kernel = Kernel { main: Function::new("differentiated"), ..kernel.clone() };
    let row = |len: usize| ParamKind::Buffer(Layout::array(Scalar::F64, len as u32));
    let input = kernel.add_param(Param::new("input", row(function.body.params.len()), false));
    let output = kernel.add_param(Param::new("output", row(function.results.len()), true));
    let callee = FunctionId(kernel.functions.len() as u32);
    kernel.functions.push(function.clone());
    let mut out = Builder::new(&mut kernel.main);
    let thread = out.id(Id::Dispatch(0));
    let load = |column| out.load(Place::element(input, thread, 8 * column), Scalar::F64);
    let arguments = (0..function.body.params.len() as u32).map(load).collect();
    for (result, column) in out.inst(InstKind::Call(callee, arguments), &function.results).into_iter().zip(0..) {
        out.store(Place::element(output, thread, 8 * column), result);
    }
    kernel.main.body.insts = out.finish();
    Ok(Shader::new(device, kernel)?)
}

fn upload(device: &Device, rows: &Rows) -> Tested<Buffer> {
    let bytes: Vec<_> = rows.iter().flatten().flat_map(|value| value.to_le_bytes()).collect();
    Ok(Buffer::from_bytes(device, Layout::array(Scalar::F64, rows[0].len() as u32), &bytes)?)
}

fn floats(bytes: &[u8]) -> Vec<f64> {
    bytes.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect()
}

fn evaluate(device: &Device, kernel: &Kernel, function: &Function, rows: &Rows) -> Tested<Rows> {
    let (input, output) =
        (upload(device, rows)?, upload(device, &vec![vec![0.0; function.results.len()]; rows.len()])?);
    let arguments = [Argument::Buffer(&input), Argument::Buffer(&output)];
    shader(device, kernel, function)?.dispatch(device.default_stream(), [rows.len() as u32, 1, 1], &arguments)?;
    Ok(floats(&output.to_bytes()?).chunks(function.results.len()).map(Vec::from).collect())
}

/// The gradients by the adjoint of a whole kernel.
fn on_tape(device: &Device, kernel: &Kernel, points: &Rows) -> Tested<Vec<f64>> {
    let zeros = |len: usize| upload(device, &vec![vec![0.0; len]; points.len()]);
    let (buffers, mut tape) = ([zeros(ARRAY_LEN as usize)?, upload(device, points)?, zeros(2)?], Tape::new(device));
    let arguments = buffers.each_ref().map(Argument::Buffer);
    let [_, input, output] = arguments;
    tape.watch(input)?;
    tape.dispatch(
        &shader(device, kernel, &kernel.main)?,
        [points.len() as u32, 1, 1],
        &arguments[1 - kernel.params.len()..],
    )?;
    Ok(floats(&tape.backward(&[(output, None)])?.of(input)?.to_bytes()?))
}
