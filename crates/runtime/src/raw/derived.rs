//! Kernels that the runtime makes of a user's, each when it is first needed.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use umbel_ir::{Channel, InstKind, Kernel, Layout, ParamId, Role, passes};

use super::{Element, Shader, shader::Program};
use crate::{Device, Result, compile, error::require};

#[derive(Default)]
pub(super) struct Derived(Mutex<HashMap<Change, Arc<Program>>>);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Change {
    /// It takes its size from a buffer with this element.
    Sized(Layout),
    /// These pools take several bindings: the elements in each, and how many there are.
    Paged(Vec<(ParamId, u32, u32)>),
    /// It prints nothing, but its panics keep their messages.
    Silent,
}

impl Change {
    fn apply(&self, mut kernel: Kernel) -> Kernel {
        match self {
            Self::Sized(element) => passes::size_from_memory(&mut kernel, element.clone()),
            Self::Paged(pools) => {
                pools
                    .iter()
                    .for_each(|&(pool, page_len, pages)| passes::split_pool(&mut kernel, pool, page_len, pages));
            }
            Self::Silent => {
                let Kernel { functions, main, messages, .. } = &mut kernel;
                let prints = |kind: &InstKind| matches!(kind, InstKind::Print(message, _) if messages[message.index()].channel != Channel::Panic);
                for function in functions.iter_mut().chain([main]) {
                    function.body.for_each_region_mut(&mut |region| region.insts.retain(|inst| !prints(&inst.kind)));
                }
            }
        }
        kernel
    }
}

impl Program {
    pub fn derive(&self, device: &Device, change: Change) -> Result<Arc<Self>> {
        let mut derived = self.derived.0.lock();
        if let Some(program) = derived.get(&change) {
            return Ok(program.clone());
        }
        let program = compile::on_large_stack(|| Self::new(device, change.apply(self.kernel.clone())))?;
        Ok(derived.entry(change).or_insert(program.into()).clone())
    }
}

impl Shader {
    /// The same kernel with one more argument: a buffer whose first element, a `u32` or an array of up to three, gives
    /// the size of a dispatch on its first axes. The size that it is dispatched with is the limit, past which it faults.
    pub fn sized_by(&self, element: &Element) -> Result<Self> {
        let (kernel, layout) = (self.kernel(), element.layout());
        require!(
            passes::size_axes(layout).is_some(),
            "the size of a dispatch is a `u32`, a `UVec2` or a `UVec3`, not `{element}`"
        );
        require!(
            kernel.params.iter().all(|param| param.role != Role::Size),
            "kernel `{}` already takes its size from a buffer",
            kernel.name()
        );
        let program = self.program.derive(&self.device, Change::Sized(layout.clone()))?;
        Ok(Self { program, device: self.device.clone() })
    }
}
