//! Joins the stores of small scalars that together fill an aligned word, such as a pixel's channels. One plain store then
//! does what would take two atomics for each.

use std::mem;

use super::{formula::formula, rewrite::take_body};
use crate::{Builder, InstKind, Kernel, Param, ParamKind, Place, Root, Scalar, Value};

/// What the start of a resource's range is a multiple of. A mip level starts at any pixel.
pub(super) fn range_alignment(param: &Param) -> u32 {
    match param.kind {
        ParamKind::Image { format: Some(format), .. } => format.pixel_size().min(8),
        _ => param.element().map_or(1, |element| element.align()),
    }
}

/// The joined stores are of `u32`s, whatever the layout says, so only [`word_memory`](super::word_memory) can follow.
pub(super) fn join_stores(kernel: &mut Kernel) {
    let mut body = take_body(&mut kernel.main);
    let mut function = mem::replace(&mut kernel.main, crate::Function::new(""));
    let is_aligned = |place: &Place| {
        let starts_on_word = match place.root {
            Root::Resource(param) => range_alignment(&kernel.params[param.index()]) >= 4,
            _ => true,
        };
        starts_on_word && kernel.terms(place).all(|(_, stride)| stride % 4 == 0)
    };
    body.for_each_region_mut(&mut |region| {
        let mut builder = Builder::new(&mut function);
        // Stores that fill a word from its start, and have been held back past nothing but arithmetic.
        let mut held: Vec<(Place, Value)> = Vec::new();
        let release =
            |builder: &mut Builder, held: &mut Vec<_>| held.drain(..).for_each(|(to, x)| builder.store(to, x));
        for inst in mem::take(&mut region.insts) {
            builder.site = inst.site;
            match inst.kind {
                InstKind::Op(..) => builder.push(inst),
                InstKind::Store(place, value) if value.ty().size() < 4 && is_aligned(&place) => {
                    let after =
                        |(last, x): &(Place, Value)| Place { offset: last.offset + x.ty().size(), ..last.clone() };
                    if held.last().map(after).as_ref() != Some(&place) || place.offset % 4 == 0 {
                        release(&mut builder, &mut held);
                    }
                    let end = place.offset + value.ty().size();
                    held.push((place, value));
                    if held[0].0.offset.is_multiple_of(4) && end == held[0].0.offset + 4 {
                        let word = held.iter().fold(0u32.into(), |word, &(ref place, value)| {
                            let shift = i64::from(place.offset % 4 * 8);
                            formula(&mut builder, [word, value], |[word, x]| {
                                word | (if x.ty() == Scalar::Bool { x } else { x.bits() }.cast(Scalar::U32) << shift)
                            })
                        });
                        builder.store(held.swap_remove(0).0, word);
                        held.clear();
                    }
                }
                _ => {
                    release(&mut builder, &mut held);
                    builder.push(inst);
                }
            }
        }
        release(&mut builder, &mut held);
        region.insts = builder.finish();
    });
    kernel.main = crate::Function { body, ..function };
}
