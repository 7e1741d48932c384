//! Each maths function within its stated bound, on edge values and a seeded sample of its whole range.

use umbel_ir::{Constant, Op, OpClass, Scalar};
use umbel_runtime::Device;

use super::{
    Cases, expect,
    table::{self, Column, Row, Spread},
};
use crate::outcome::Tested;

const SAMPLES: usize = 3000;

pub fn add(cases: &mut Cases) {
    for &op in Op::ALL.iter().filter(|op| op.class() == OpClass::Library) {
        for ty in [Scalar::F16, Scalar::F32, Scalar::F64] {
            cases.add(format!("accuracy/{}/{ty}", op.name()), move |device| within_bound(device, op, ty));
        }
    }
}

fn rows(ty: Scalar) -> Vec<Row> {
    let mut rng = fastrand::Rng::with_seed(4);
    let mut sample = || {
        let (unit, scale) = (2.0 * rng.f64() - 1.0, 2f64.powi(-rng.i32(0..ty.bits() as i32)));
        let value = match rng.u32(..8) {
            0 | 1 => return Constant::from_bits(ty, rng.u64(..)),
            2 => unit * scale,
            3 => unit.signum() + unit * scale,
            4 => (unit * 1000.0).round() * std::f64::consts::FRAC_PI_2,
            5 => (unit * 40.0).round() / 2.0,
            _ => unit * [1.0, 12.0, 110.0, 760.0][rng.usize(..4)],
        };
        Constant::from_float(ty, value)
    };
    let edges = table::edges(ty);
    let pairs = edges.iter().flat_map(|&a| edges.iter().map(move |&b| [a, b]));
    pairs.chain((0..SAMPLES).map(|_| [sample(), sample()])).map(|[a, b]| [a, b, b]).collect()
}

/// The result to within one unit in the last place of an `f64`, or two for the hyperbolic functions.
fn precise(op: Op, x: f64, y: f64) -> f64 {
    match op {
        Op::Round => x.round(),
        Op::Fmod => x % y,
        Op::Rsqrt => x.sqrt().recip(),
        Op::Cbrt => libm::cbrt(x),
        Op::Hypot => libm::hypot(x, y),
        Op::Exp => libm::exp(x),
        Op::Exp2 => libm::exp2(x),
        Op::ExpM1 => libm::expm1(x),
        Op::Ln => libm::log(x),
        Op::Ln1p => libm::log1p(x),
        Op::Log2 => libm::log2(x),
        Op::Log10 => libm::log10(x),
        Op::Pow => libm::pow(x, y),
        Op::Sin => libm::sin(x),
        Op::Cos => libm::cos(x),
        Op::Tan => libm::tan(x),
        Op::Asin => libm::asin(x),
        Op::Acos => libm::acos(x),
        Op::Atan => libm::atan(x),
        Op::Atan2 => libm::atan2(x, y),
        Op::Sinh => libm::sinh(x),
        Op::Cosh => libm::cosh(x),
        Op::Tanh => libm::tanh(x),
        Op::Asinh => libm::asinh(x),
        Op::Acosh if x < 1.0 => f64::NAN,
        Op::Acosh => libm::acosh(x),
        Op::Atanh => libm::atanh(x),
        _ => unreachable!("`{}` is not a library function", op.name()),
    }
}

/// Counts the floats from zero, with their sign.
fn rank(value: Constant) -> i128 {
    let sign = 1 << (value.ty().bits() - 1);
    i128::from(value.bits() & !sign) * if value.bits() & sign == 0 { 1 } else { -1 }
}

fn within_bound(device: &Device, op: Op, ty: Scalar) -> Tested {
    let (rows, bound) = (rows(ty), umbel_lower::ulp_bound(op, ty));
    let slack = bound + u32::from(ty == Scalar::F64 && bound > 0);
    // The second column is folded by the compiler.
    let folded =
        Column { constants: [0.7, 1.3, 1.3].map(|x| Some(Constant::from_float(ty, x))), ..Column::new(op, ty) };
    let columns = [Column::new(op, ty), folded];
    for (&row, results) in rows.iter().zip(table::evaluate(device, &columns, &rows, Spread::ThreadForEach)?) {
        for (column, found) in columns.iter().zip(results) {
            let [a, b, _] = column.operands(row);
            let wanted = Constant::from_float(ty, precise(op, a.float(), b.float()));
            let is_right = match (wanted.float(), found.float()) {
                (x, y) if x.is_nan() || y.is_nan() => x.is_nan() && y.is_nan(),
                (0.0, 0.0) => wanted == found,
                (x, _) if x.is_infinite() && !a.float().is_finite() => wanted == found,
                _ => rank(wanted).abs_diff(rank(found)) <= slack.into(),
            };
            if !is_right && !table::is_flushed(device, &[a, b, wanted]) {
                let operands = if op.arity() == 1 { a.to_string() } else { format!("{a}, {b}") };
                let name = op.name();
                return expect::fail(format!(
                    "`{name}` of {operands} should be within {bound} ULP of {wanted}, but is {found}"
                ));
            }
        }
    }
    Ok(())
}
