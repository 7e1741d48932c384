//! Turns computed indices into short local arrays, such as vectors, into selects.

use super::rewrite;
use crate::{Function, Index, InstKind, Op, Place, Root};

/// The longest array for which a select of each element is cheaper than memory that every lane indexes for itself.
const MAX_LEN: u32 = 4;

/// Gives fixed places to the locals that have only short computed indices, so that they can be promoted. Returns
/// whether there was any.
pub fn select_elements(function: &mut Function) -> bool {
    let indexed_local = |place: &Place| match place.root {
        Root::Local(local) if !place.indices.is_empty() => Some(local.index()),
        _ => None,
    };
    // By local: whether all its indices are short, if it has any.
    let mut short = vec![None; function.locals.len()];
    function.body.for_each_inst(&mut |inst| {
        if let Some(place) = inst.kind.place()
            && let Some(local) = indexed_local(place)
        {
            *short[local].get_or_insert(true) &= matches!(place.indices[..], [Index { len: 1..=MAX_LEN, .. }]);
        }
    });
    if !short.contains(&Some(true)) {
        return false;
    }

    rewrite(function, |out, inst| {
        let is_short = |place: &&Place| indexed_local(place).is_some_and(|local| short[local] == Some(true));
        let Some(place) = inst.kind.place().filter(is_short) else { return out.push(inst) };
        let index = place.indices[0];
        let element = |at: u32| Place::fixed(place.root, place.offset + at * index.stride);
        if let InstKind::Store(_, value) = inst.kind {
            for at in 0..index.len {
                let (is_chosen, old) = (out.op(Op::Eq, [index.value, at.into()]), out.load(element(at), value.ty()));
                let new = out.op(Op::Select, [is_chosen, value, old]);
                out.store(element(at), new);
            }
        } else {
            let first = out.load(element(0), inst.results[0].ty);
            let chosen = (1..index.len).fold(first, |earlier, at| {
                let (is_chosen, value) = (out.op(Op::Eq, [index.value, at.into()]), out.load(element(at), first.ty()));
                out.op(Op::Select, [is_chosen, value, earlier])
            });
            out.replace(&inst.results, &[chosen]);
        }
    });
    true
}
