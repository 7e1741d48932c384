//! Casts between every two types, alone and in pairs.

use half::f16;
use umbel_ir::{Constant, Op, Scalar};
use umbel_runtime::Device;

use super::{
    Cases,
    table::{self, Column, Row, Spread},
};
use crate::{Outcome, outcome::Tested};

pub fn add(cases: &mut Cases) {
    for from in Scalar::ALL {
        for (name, spread) in [("varying", Spread::ThreadForEach), ("uniform", Spread::OneThread)] {
            cases.add(format!("casts/{from}/{name}"), move |device| {
                with_types(device, &|types| table::check(device, &columns(from, types), &rows(from), spread, &meaning))
            });
        }
        cases.add(format!("casts/{from}/constants"), move |device| {
            with_types(device, &|types| {
                let rows = rows(from);
                let fold = |column| rows.iter().map(move |row| Column { constants: row.map(Some), ..column });
                let folded: Vec<_> = columns(from, types).into_iter().flat_map(fold).collect();
                table::check(device, &folded, &rows[..1], Spread::ThreadForEach, &meaning)
            })
        });
        cases.add(format!("casts/{from}/twice"), move |device| {
            with_types(device, &|types| {
                let to_each = |&ty: &Scalar| {
                    types.iter().map(move |&to| Column { through: Some(ty), ..Column::new(Op::Cast, to) })
                };
                let chains: Vec<_> = types.iter().flat_map(to_each).collect();
                table::check(device, &chains, &rows(from), Spread::ThreadForEach, &meaning)
            })
        });
    }
}

/// Tests with all types, or else with those that the device does not refuse.
fn with_types(device: &Device, test: &dyn Fn(&[Scalar]) -> Tested) -> Tested {
    let has = |&ty: &Scalar| {
        let rows = [[1u32.into(); 3]];
        let column = Column { through: Some(ty), ..Column::new(Op::Cast, ty) };
        !matches!(table::evaluate(device, &[column], &rows, Spread::ThreadForEach), Err(Outcome::Skipped(_)))
    };
    match test(&Scalar::ALL) {
        Err(Outcome::Skipped(_)) => test(&Scalar::ALL.into_iter().filter(has).collect::<Vec<_>>()),
        result => result,
    }
}

fn columns(from: Scalar, types: &[Scalar]) -> Vec<Column> {
    let bitcasts = types.iter().filter(|&&to| Op::Bitcast.accepts(&[from], to)).map(|&to| Column::new(Op::Bitcast, to));
    types.iter().map(|&to| Column::new(Op::Cast, to)).chain(bitcasts).collect()
}

/// The edges of every type, and numbers that rounding twice would get wrong.
fn rows(ty: Scalar) -> Vec<Row> {
    let mut values = table::edges(ty);
    for bits in [7, 8, 15, 16, 31, 32, 63, 64] {
        if ty.is_float() {
            let power = Constant::from_float(ty, 2f64.powi(bits));
            let below = Constant::from_bits(ty, power.bits() - 1);
            values.extend([
                power,
                below,
                Constant::from_float(ty, -power.float()),
                Constant::from_float(ty, -1.0 - power.float()),
            ]);
        } else {
            values.extend([0, 1].map(|less| Constant::from_bits(ty, ((1u128 << bits) - less) as u64)));
        }
    }
    if ty.is_float() {
        let near_ties = [1.0 + 2f64.powi(-11) + 2f64.powi(-40), 1.0 + 2f64.powi(-24), 65519.99, 65520.0, 3e-8, -3.0];
        values.extend(near_ties.map(|value| Constant::from_float(ty, value)));
    } else {
        let near_ties =
            [2049, 65520, (1 << 24) + 1, (1 << 53) + 1, (1 << 60) + (1 << 36) + 1, (1 << 63) + (1 << 39) + 1];
        values.extend(near_ties.map(|bits| Constant::from_bits(ty, bits)));
    }
    values.sort();
    values.dedup();
    values.into_iter().map(|value| [value; 3]).collect()
}

fn meaning(column: &Column, [value, ..]: Row) -> Constant {
    match column.op {
        Op::Bitcast => Constant::from_bits(column.result, value.bits()),
        _ => cast(column.through.map_or(value, |ty| cast(value, ty)), column.result),
    }
}

/// Rust's `as`.
#[allow(clippy::unnecessary_cast, reason = "each type is also cast to itself")]
fn cast(value: Constant, to: Scalar) -> Constant {
    macro_rules! from {
        ($value:expr) => {
            match to {
                Scalar::Bool => ($value as f64 != 0.0).into(),
                Scalar::I8 => ($value as i8).into(),
                Scalar::I16 => ($value as i16).into(),
                Scalar::I32 => ($value as i32).into(),
                Scalar::I64 => ($value as i64).into(),
                Scalar::U8 => ($value as u8).into(),
                Scalar::U16 => ($value as u16).into(),
                Scalar::U32 => ($value as u32).into(),
                Scalar::U64 => ($value as u64).into(),
                Scalar::F16 => table::nearest_f16($value as f64).into(),
                Scalar::F32 => ($value as f32).into(),
                Scalar::F64 => ($value as f64).into(),
            }
        };
    }
    let bits = value.bits();
    match value.ty() {
        Scalar::I8 => from!(bits as i8),
        Scalar::I16 => from!(bits as i16),
        Scalar::I32 => from!(bits as i32),
        Scalar::I64 => from!(bits as i64),
        Scalar::Bool | Scalar::U8 | Scalar::U16 | Scalar::U32 | Scalar::U64 => from!(bits),
        Scalar::F16 => from!(f16::from_bits(bits as u16).to_f32()),
        Scalar::F32 => from!(f32::from_bits(bits as u32)),
        Scalar::F64 => from!(f64::from_bits(bits)),
    }
}
