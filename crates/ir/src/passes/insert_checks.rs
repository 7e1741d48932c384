//! Makes every fault an explicit check.

use super::rewrite;
use crate::{Builder, Constant, Coords, Descriptor, FaultKind, InstKind, Kernel, Op, ParamId, Place, Root, Value};

/// Checks each coordinate, each index and each integer divisor. An unchecked kernel gets only the last.
pub fn insert_checks(kernel: &mut Kernel) {
    let Kernel { options, params, main, .. } = kernel;
    let check_coords = |builder: &mut Builder<'_>, param: ParamId, coords: &[Value], write| {
        for (&coord, axis) in coords.iter().zip(0..) {
            let declared = &params[param.index()];
            let is_index = coords.len() < declared.rank().into();
            let bound = if is_index { Descriptor::LEN } else { Descriptor::extent(&declared.kind, axis) };
            let extent = builder.descriptor(param, bound);
            check_below(builder, coord, extent, FaultKind::Bounds { param, axis, write });
        }
    };
    // The element that the instruction just before accessed: its other fields need no second check.
    let mut checked: Option<(Root, Coords)> = None;

    rewrite(main, |out, mut inst| {
        let previous = checked.take().filter(|_| !out.at_start);
        let write = !matches!(inst.kind, InstKind::Load(_) | InstKind::ImageRead { .. });
        match &inst.kind {
            InstKind::Op(Op::Div | Op::Rem, operands) if operands[1].ty().is_integer() => {
                let zero = Constant::zero(operands[1].ty()).into();
                let ok = out.op(Op::Ne, [operands[1], zero]);
                out.check(ok, FaultKind::DivideByZero, [0u32.into(); 2]);
            }
            InstKind::ImageRead { image, coords } | InstKind::ImageWrite { image, coords, .. }
                if !options.unchecked =>
            {
                check_coords(out, *image, coords, write);
            }
            _ => {}
        }
        if let Some(place) = inst.kind.place_mut() {
            fold_indices(place);
            if !options.unchecked {
                if let Root::Resource(param) = place.root {
                    checked = Some((place.root, place.coords.clone()));
                    if checked != previous {
                        check_coords(out, param, &place.coords, write);
                    }
                }
                place
                    .indices
                    .iter()
                    .for_each(|index| check_below(out, index.value, index.len.into(), FaultKind::Index));
            }
        }
        out.push(inst);
    });
}

fn check_below(builder: &mut Builder<'_>, index: Value, bound: Value, fault: FaultKind) {
    let ok = builder.op(Op::Lt, [index, bound]);
    builder.check(ok, fault, [index, bound]);
}

/// Moves the indices that are constant and in range into the offset.
pub(super) fn fold_indices(place: &mut Place) {
    place.indices.retain(|index| match index.value.constant() {
        Some(constant) if constant.bits() < index.len.into() => {
            place.offset += constant.bits() as u32 * index.stride;
            false
        }
        _ => true,
    });
}
