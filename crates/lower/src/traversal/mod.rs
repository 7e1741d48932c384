//! Ray traversal, written in the language, for every [`InstKind::Trace`] that a target does not do by itself.
//!
//! It goes in after the checks and after what `fast_math` may rewrite. So it keeps its own accesses in range, whatever
//! the structure holds, and its arithmetic is the same on every device.

mod exhaustive;
mod hardware;
mod leaf;
mod search;
mod tree;

use std::collections::HashMap;

use umbel_ir::{Function, InstKind, Kernel, ParamId, Root, Target, TraceMode, passes};
use umbel_lang::{Permission, Routine, prelude::*};

use self::search::{Request, Search, Structure};
use crate::Error;

/// The most traces in a kernel. Each becomes about two thousand instructions.
const MAX_TRACES: usize = 1000;

/// Replaces each trace that the target lacks with its code. Returns whether there was any.
pub fn expand(kernel: &mut Kernel, target: &Target) -> Result<bool, Error> {
    if kernel.params.iter().all(|param| param.role != umbel_ir::Role::Accel) {
        return Ok(false);
    }
    let is_missing = |kind: &InstKind| matches!(kind, InstKind::Trace { mode, .. } if target.has_ray_units || !target.traces.contains(mode));
    let mut sites = Vec::new();
    for function in kernel.functions.iter().chain([&kernel.main]) {
        function.body.for_each_inst(&mut |inst| sites.extend(is_missing(&inst.kind).then_some(inst.site)));
    }
    if let Some(&site) = sites.get(MAX_TRACES) {
        let message = format!(
            "the kernel traces rays in more than {MAX_TRACES} places, counting a callable's at each call; put repeated \
             code in a device loop"
        );
        return Err(Error { message, site });
    }

    let mut routines = HashMap::new();
    for function in kernel.functions.iter_mut().chain([&mut kernel.main]) {
        passes::rewrite(function, |out, inst| match inst.kind {
            InstKind::Trace { accel, mode, ref ray } if is_missing(&inst.kind) => {
                let routine = routines.entry((accel, mode)).or_insert_with(|| routine(accel, mode, target));
                let results = passes::paste(out, routine, ray);
                out.replace(&inst.results, &results);
            }
            _ => out.push(inst),
        });
    }
    Ok(!sites.is_empty())
}

/// Takes a trace's operands, and gives the results of a query.
fn routine(accel: ParamId, mode: TraceMode, target: &Target) -> Function {
    let routine = Routine::trace("trace", |request: Request| {
        let search = Search { structure: Structure(Slice::declare("", Permission::Read)), mode, request };
        search.results(match (target.interprets, target.traces.contains(&mode)) {
            (true, _) => exhaustive::search,
            (false, true) => hardware::search,
            (false, false) => tree::search,
        })
    });
    let Routine { mut function, .. } = routine.expect("the library makes no mistake in tracing");
    passes::promote_locals(&mut function);
    function.body.for_each_region_mut(&mut |region| {
        for inst in &mut region.insts {
            if let InstKind::Trace { accel: param, .. } = &mut inst.kind {
                *param = accel;
            } else if let Some(Root::Resource(param) | Root::Argument(param)) =
                inst.kind.place_mut().map(|at| &mut at.root)
            {
                *param = accel;
            }
        }
    });
    function
}
