//! The choice between a kernel's two shaders. A check costs a GPU more than its comparison: it keeps the loads after it
//! from starting early. So the host settles what checks it can for each dispatch, and runs a shader without them.

use std::sync::{Arc, OnceLock};

use umbel_backend::{Dispatch, Result, ShaderSource};
use umbel_ir::proof::Proof;

use super::{Pipeline, Queue, Shader};
use crate::compile::Program;

pub(crate) struct Shaders {
    usual: Shader,
    fallback: Option<(Proof, Program)>,
    /// Most kernels never need it, and the driver's compiler is slow.
    checked: OnceLock<Shader>,
}

impl Shaders {
    /// # Safety
    ///
    /// Both are of one kernel, and were compiled for the device that made `usual`.
    pub unsafe fn new(usual: Shader, fallback: Option<(Proof, Program)>) -> Self {
        Self { usual, fallback, checked: OnceLock::new() }
    }

    pub(super) fn choose(&self, queue: &Queue, dispatch: &Dispatch<'_>) -> Result<&Shader> {
        let unproved = self.fallback.as_ref().filter(|(proof, _)| !proof.holds(dispatch.size, dispatch.arguments));
        let Some((_, program)) = unproved else { return Ok(&self.usual) };
        if let Some(checked) = self.checked.get() {
            return Ok(checked);
        }
        let source = &self.usual.sites.source;
        // SAFETY: the promise of `new`; a stream runs only its own device's shaders.
        let pipeline = unsafe { Pipeline::new(queue.gpu(), program, &source.name, &source.params) }?;
        let checked = Shader::new(queue.gpu(), queue.bind_groups(), pipeline, program.clone(), source.clone())?;
        Ok(self.checked.get_or_init(|| checked))
    }
}

impl umbel_backend::Shader for Shaders {
    fn source(&self) -> &Arc<ShaderSource> {
        &self.usual.sites.source
    }
}
