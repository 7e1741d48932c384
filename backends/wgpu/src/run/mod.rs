//! Runs programs. A [`Stream`] turns commands into the steps of a batch, and the device's [`Queue`] hands batches to wgpu.

mod batch;
pub(crate) mod bind_groups;
mod queue;
mod scene;
mod shader;
mod shaders;
mod staging;
mod stream;
mod transfers;

pub(crate) use self::{
    queue::Queue,
    scene::Mirror,
    shader::{Pipeline, Shader},
    shaders::Shaders,
    stream::Stream,
};
