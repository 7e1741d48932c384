//! Gives each access to an array one coordinate.

use super::rewrite;
use crate::{Builder, Coords, Descriptor, Kernel, Op, ParamId, ParamKind, Root, Value};

/// Replaces an array's coordinates with the element's index in the bound range. Run it once, after the checks are in.
pub fn flatten_arrays(kernel: &mut Kernel) {
    let Kernel { params, main, .. } = kernel;
    if !params.iter().any(|param| matches!(param.kind, ParamKind::Array { .. })) {
        return;
    }
    // The element that the instruction just before accessed, and its index.
    let mut last: Option<(ParamId, Coords, Value)> = None;

    rewrite(main, |out, mut inst| {
        let previous = last.take().filter(|_| !out.at_start);
        if let Some(place) = inst.kind.place_mut()
            && let Root::Resource(param) = place.root
            && let ParamKind::Array { unit_axis, .. } = params[param.index()].kind
        {
            let index = match previous {
                Some((other, coords, index)) if other == param && coords == place.coords => index,
                _ => element_index(out, param, &place.coords, unit_axis),
            };
            last = Some((param, std::mem::replace(&mut place.coords, [index].into()), index));
        }
        out.push(inst);
    });
}

/// The unit axis comes last, so that neighbours along it share the rest of the sum.
fn element_index(builder: &mut Builder<'_>, param: ParamId, coords: &[Value], unit_axis: Option<u8>) -> Value {
    let rank = coords.len() as u8;
    let mut index = builder.descriptor(param, Descriptor::first(rank));
    for axis in (0..rank).filter(|&axis| Some(axis) != unit_axis) {
        let stride = builder.descriptor(param, Descriptor::stride(rank, axis));
        let step = builder.op(Op::Mul, [coords[usize::from(axis)], stride]);
        index = builder.op(Op::Add, [index, step]);
    }
    unit_axis.map_or(index, |axis| builder.op(Op::Add, [index, coords[usize::from(axis)]]))
}
