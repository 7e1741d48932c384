//! The adjoints of one kernel, each built when a tape first needs it.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use umbel_ir::{Format, ParamId, ParamKind, Role};

use super::operand::Operand;
use crate::{Device, Result, compile, error::require, raw::shader::Program};

#[derive(Default)]
pub struct Adjoints {
    built: Mutex<HashMap<Usage, Arc<Adjoint>>>,
    is_repeatable: OnceLock<bool>,
}

/// What an adjoint assumes of a dispatch.
#[derive(PartialEq, Eq, Hash)]
struct Usage {
    varied: Vec<bool>,
    /// By parameter: the first of those that it overlaps, directly or not.
    groups: Vec<usize>,
    formats: Vec<Option<Format>>,
    spread: [bool; 3],
}

/// An [`umbel_diff::Adjoint`] that is ready to run.
pub struct Adjoint {
    pub program: Arc<Program>,
    pub shadows: Vec<ParamId>,
    pub reads: Vec<bool>,
    pub log: Option<(Arc<Program>, Option<u32>)>,
}

pub fn is_repeatable(program: &Program) -> Result<bool> {
    match program.adjoints.is_repeatable.get() {
        Some(&known) => Ok(known),
        None => compile::on_large_stack(|| {
            Ok(*program.adjoints.is_repeatable.get_or_init(|| umbel_diff::is_repeatable(&program.kernel)))
        }),
    }
}

/// The adjoint of a dispatch whose arguments have been checked.
pub fn of(
    device: &Device,
    program: &Program,
    size: [u32; 3],
    operands: &[Operand],
    varied: Vec<bool>,
) -> Result<Arc<Adjoint>> {
    let spans: Vec<_> = operands.iter().map(|operand| operand.argument().span()).collect();
    let mut groups: Vec<_> = (0..spans.len()).collect();
    for (a, b) in (0..spans.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
        if spans[a].as_ref().zip(spans[b].as_ref()).is_some_and(|(a, b)| a.overlaps(b)) {
            let (kept, merged) = (groups[a].min(groups[b]), groups[a].max(groups[b]));
            groups.iter_mut().filter(|group| **group == merged).for_each(|group| *group = kept);
        }
    }
    let format = |operand: &Operand| if let Operand::Image(image) = operand { Some(image.format()) } else { None };
    let usage =
        Usage { varied, groups, formats: operands.iter().map(format).collect(), spread: size.map(|extent| extent > 1) };

    let mut built = program.adjoints.built.lock();
    let adjoint = match built.get(&usage) {
        Some(adjoint) => adjoint.clone(),
        None => {
            let adjoint = Arc::new(compile::on_large_stack(|| build(device, program, &usage))?);
            built.insert(usage, adjoint.clone());
            adjoint
        }
    };
    for id in &adjoint.shadows {
        require!(
            !matches!(&operands[id.index()], Operand::Array(array) if array.may_repeat()),
            "argument `{}` of kernel `{}` needs a gradient, but its strides may give two coordinates one element; \
             pass the array without them, and index it in the kernel",
            program.kernel.params[id.index()].name,
            program.kernel.name()
        );
    }
    Ok(adjoint)
}

fn build(device: &Device, program: &Program, usage: &Usage) -> Result<Adjoint> {
    let mut kernel = program.kernel.clone();
    for (index, param) in kernel.params.iter_mut().enumerate().take(usage.varied.len()) {
        // The adjoint may take the size from its log, so a back end must not go by the buffer.
        if param.role == Role::Size {
            param.role = Role::Plain;
        }
        param.aliases = Some(usage.groups[index]).filter(|&first| first != index).map(|first| ParamId(first as u32));
        if let ParamKind::Image { format, .. } = &mut param.kind {
            *format = usage.formats[index];
        }
    }
    // The pools come last. They are constant, and no operands.
    let mut varied = usage.varied.clone();
    varied.resize(kernel.params.len(), false);
    let mut adjoint = umbel_diff::adjoint(&kernel, &varied, usage.spread)
        .map_err(|refusal| compile::mistake(&kernel, refusal.site, &refusal.message))?;
    adjoint.reads.truncate(usage.varied.len());
    let log = adjoint
        .log
        .map(|log| Program::new(device, log.kernel).map(|program| (program.into(), log.words)))
        .transpose()?;
    Ok(Adjoint {
        program: Program::new(device, adjoint.kernel)?.into(),
        shadows: adjoint.shadows,
        reads: adjoint.reads,
        log,
    })
}
