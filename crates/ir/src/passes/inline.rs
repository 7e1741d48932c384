//! Replaces every call with a copy of the function.

use std::mem;

use super::{copy::Renamer, rewrite::take_body};
use crate::{Function, InstKind, Kernel, Region};

/// Inlines every call and drops the functions. The verifier's limits on size and nesting count a function at each of
/// its calls, so they bound the result.
pub fn inline(kernel: &mut Kernel) {
    let functions = mem::take(&mut kernel.functions);
    let mut body = take_body(&mut kernel.main);
    expand_calls(&mut body, &mut kernel.main, &functions);
    kernel.main.body = body;
}

fn expand_calls(region: &mut Region, main: &mut Function, functions: &[Function]) {
    for inst in &mut region.insts {
        if let InstKind::Call(callee, arguments) = &inst.kind {
            let callee = &functions[callee.index()];
            let mut body = Box::new(callee.body.clone());
            Renamer::new(main, Some(&callee.locals)).bind(&mut body, arguments);
            inst.kind = InstKind::Block(body);
        }
        inst.kind.regions_mut().for_each(|inner| expand_calls(inner, main, functions));
    }
}
