//! Every exact operation at every type on edge values: from memory, as constants, and as one of each.

use half::f16;
use umbel_ir::{Constant, Op, OpClass, Operands, Scalar};

use super::{
    Cases,
    table::{self, Column, Row, Spread},
};

/// The pairs of this many edge values are tried as constants.
const FOLDED_EDGES: usize = 8;

pub fn add(cases: &mut Cases) {
    for ty in Scalar::ALL {
        let meaning = |column: &Column, row| meaning(column.op, row);
        for (name, spread) in [("varying", Spread::ThreadForEach), ("uniform", Spread::OneThread)] {
            cases.add(format!("operations/{ty}/{name}"), move |device| {
                table::check(device, &columns(ty), &pairs(&table::edges(ty)), spread, &meaning)
            });
        }
        cases.add(format!("operations/{ty}/constants"), move |device| {
            let rows = pairs(&table::edges(ty).into_iter().take(FOLDED_EDGES).collect::<Vec<_>>());
            let mut folded = Vec::new();
            for column in columns(ty) {
                let rows = if column.op.arity() == 1 { &singles(ty) } else { &rows };
                folded.extend(rows.iter().map(|row| Column { constants: row.map(Some), ..column }));
            }
            table::check(device, &folded, &rows[..1], Spread::ThreadForEach, &meaning)
        });
        for (side, name) in ["left", "right"].into_iter().enumerate() {
            cases.add(format!("operations/{ty}/constant_{name}"), move |device| {
                let mut mixed = Vec::new();
                // The remainder of floats is a long routine, and a constant makes no other code of it.
                for column in columns(ty).into_iter().filter(|column| column.op.arity() > 1 && column.op != Op::Fmod) {
                    let edges = table::edges(ty).into_iter().take(if side == 0 { FOLDED_EDGES } else { usize::MAX });
                    let with = |edge| Column { constants: [0, 1, 2].map(|at| (at == side).then_some(edge)), ..column };
                    mixed.extend(edges.map(with));
                }
                table::check(device, &mixed, &singles(ty), Spread::ThreadForEach, &meaning)
            });
        }
    }
}

fn columns(ty: Scalar) -> Vec<Column> {
    let column = |&op: &Op| {
        let result = if op.operands() == Operands::Compare { Scalar::Bool } else { ty };
        let is_exact = op.class() == OpClass::Core || matches!(op, Op::Round | Op::Fmod);
        let converts = matches!(op, Op::Cast | Op::Bitcast);
        (is_exact && !converts && op.accepts(&[ty; 3][..op.arity()], result)).then(|| Column::new(op, result))
    };
    Op::ALL.iter().filter_map(column).collect()
}

fn singles(ty: Scalar) -> Vec<Row> {
    table::edges(ty).into_iter().map(|edge| [edge; 3]).collect()
}

/// For floats, every other third operand cancels the rounded product, and so shows whether `mul_add` is fused.
fn pairs(edges: &[Constant]) -> Vec<Row> {
    let row = |(x, y): (usize, usize)| {
        let (a, b) = (edges[x], edges[y]);
        let cancels = a.ty().is_float() && (x + y) % 2 == 0;
        [
            a,
            b,
            if cancels {
                Constant::from_float(a.ty(), -a.float() * b.float())
            } else {
                edges[(x * 3 + y) % edges.len()]
            },
        ]
    };
    (0..edges.len()).flat_map(|x| (0..edges.len()).map(move |y| (x, y))).map(row).collect()
}

/// What Rust gives in a release build. A division by zero gives 0.
pub fn meaning(op: Op, [a, b, c]: Row) -> Constant {
    macro_rules! compare {
        ($x:ident, $y:ident) => {
            return Constant::from(match op {
                Op::Eq => $x == $y,
                Op::Ne => $x != $y,
                Op::Lt => $x.lt(&$y),
                Op::Le => $x.le(&$y),
                _ => unreachable!("`{}` has no meaning on {}", op.name(), a.ty()),
            })
        };
    }
    macro_rules! integer {
        ($ty:ty, $abs:expr) => {{
            let (x, y) = (a.bits() as $ty, b.bits() as $ty);
            Constant::from(match op {
                Op::Add => x.wrapping_add(y),
                Op::Sub => x.wrapping_sub(y),
                Op::Mul => x.wrapping_mul(y),
                Op::Div | Op::Rem if y == 0 => 0,
                Op::Div => x.wrapping_div(y),
                Op::Rem => x.wrapping_rem(y),
                Op::Neg => x.wrapping_neg(),
                Op::Abs => $abs(x),
                Op::Min => x.min(y),
                Op::Max => x.max(y),
                Op::And => x & y,
                Op::Or => x | y,
                Op::Xor => x ^ y,
                Op::Not => !x,
                Op::Shl => x.wrapping_shl(y as u32),
                Op::Shr => x.wrapping_shr(y as u32),
                Op::CountOnes => x.count_ones() as $ty,
                Op::LeadingZeros => x.leading_zeros() as $ty,
                Op::TrailingZeros => x.trailing_zeros() as $ty,
                Op::ReverseBits => x.reverse_bits(),
                _ => compare!(x, y),
            })
        }};
    }
    macro_rules! float {
        ($read:expr) => {{
            let [x, y, z] = [a, b, c].map($read);
            match op {
                Op::Add => x + y,
                Op::Sub => x - y,
                Op::Mul => x * y,
                Op::Div => x / y,
                Op::Fmod => x % y,
                Op::Neg => -x,
                Op::Abs => x.abs(),
                Op::Min => x.min(y),
                Op::Max => x.max(y),
                Op::MulAdd => x.mul_add(y, z),
                Op::Sqrt => x.sqrt(),
                Op::Floor => x.floor(),
                Op::Ceil => x.ceil(),
                Op::Trunc => x.trunc(),
                Op::Round => x.round(),
                Op::RoundEven => x.round_ties_even(),
                Op::CopySign => x.copysign(y),
                _ => compare!(x, y),
            }
        }};
    }
    match a.ty() {
        Scalar::Bool => {
            let (x, y) = (a.is_true(), b.is_true());
            Constant::from(match op {
                Op::And => x & y,
                Op::Or => x | y,
                Op::Xor => x ^ y,
                Op::Not => !x,
                Op::Select if x => y,
                Op::Select => c.is_true(),
                _ => compare!(x, y),
            })
        }
        Scalar::I8 => integer!(i8, i8::wrapping_abs),
        Scalar::I16 => integer!(i16, i16::wrapping_abs),
        Scalar::I32 => integer!(i32, i32::wrapping_abs),
        Scalar::I64 => integer!(i64, i64::wrapping_abs),
        Scalar::U8 => integer!(u8, u8::from),
        Scalar::U16 => integer!(u16, u16::from),
        Scalar::U32 => integer!(u32, u32::from),
        Scalar::U64 => integer!(u64, u64::from),
        Scalar::F16 => table::nearest_f16(float!(|x| f16::from_bits(x.bits() as u16).to_f64())).into(),
        Scalar::F32 => float!(|x| f32::from_bits(x.bits() as u32)).into(),
        Scalar::F64 => float!(|x| f64::from_bits(x.bits())).into(),
    }
}
