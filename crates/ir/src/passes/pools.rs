//! The parameters through which a kernel reaches what bindless arrays hold.

use super::rewrite;
use crate::{Builder, Exit, FaultKind, Inst, InstKind, Kernel, Op, Param, ParamId, Role, Root, Scalar, Value, Values};

/// Moves the pools behind the other parameters of a traced kernel, so that each argument has its parameter's position.
pub fn pools_last(kernel: &mut Kernel) {
    let mut order: Vec<_> = (0..kernel.params.len()).collect();
    order.sort_by_key(|&old| kernel.params[old].role == Role::Pool);
    if order.is_sorted() {
        return;
    }
    let mut moved = vec![ParamId(0); order.len()];
    (0..).zip(&order).for_each(|(new, &old)| moved[old] = ParamId(new));
    let rename = |param: &mut ParamId| *param = moved[param.index()];
    kernel.params = order.iter().map(|&old| kernel.params[old].clone()).collect();
    kernel.params.iter_mut().filter_map(|param| param.aliases.as_mut()).for_each(rename);
    for function in kernel.functions.iter_mut().chain([&mut kernel.main]) {
        function.body.for_each_region_mut(&mut |region| {
            for inst in &mut region.insts {
                match &mut inst.kind {
                    InstKind::ImageRead { image: param, .. }
                    | InstKind::ImageWrite { image: param, .. }
                    | InstKind::Trace { accel: param, .. }
                    | InstKind::Check { fault: FaultKind::Bounds { param, .. }, .. } => rename(param),
                    kind => {
                        if let Some(Root::Argument(param) | Root::Resource(param)) =
                            kind.place_mut().map(|at| &mut at.root)
                        {
                            rename(param);
                        }
                    }
                }
            }
        });
    }
}

/// Spreads a pool of a traced kernel over `pages` bindings of `page_len` elements each, for a device on which one cannot
/// hold it. The pool itself is the first, and the others become the kernel's last parameters.
pub fn split_pool(kernel: &mut Kernel, pool: ParamId, page_len: u32, pages: u32) {
    let page = Param { role: Role::Plain, ..kernel.params[pool.index()].clone() };
    let pages: Vec<_> = [pool].into_iter().chain((1..pages).map(|_| kernel.add_param(page.clone()))).collect();
    for function in kernel.functions.iter_mut().chain([&mut kernel.main]) {
        rewrite(function, |out, inst| match inst.kind.place().filter(|place| place.root == Root::Resource(pool)) {
            Some(place) => {
                let results = access(out, &inst, place.coords[0], &pages, page_len);
                out.replace(&inst.results, &results);
            }
            None => out.push(inst),
        });
    }
}

/// Does what `inst` does, at an index that counts from the start of the first of `pages`.
fn access(builder: &mut Builder<'_>, inst: &Inst, index: Value, pages: &[ParamId], page_len: u32) -> Values {
    let types: Vec<Scalar> = inst.results.iter().map(|var| var.ty).collect();
    if let [page] = *pages {
        let mut kind = inst.kind.clone();
        if let Some(place) = kind.place_mut() {
            (place.root, place.coords[0]) = (Root::Resource(page), index);
        }
        return builder.inst(kind, &types);
    }
    let (low, high) = pages.split_at(pages.len() / 2);
    let middle = Value::from(low.len() as u32 * page_len);
    let is_low = builder.op(Op::Lt, [index, middle]);
    builder.branch(
        is_low,
        &types,
        |builder, label| Exit::Break(label, access(builder, inst, index, low, page_len)),
        |builder, label| {
            let index = builder.op(Op::Sub, [index, middle]);
            Exit::Break(label, access(builder, inst, index, high, page_len))
        },
    )
}
