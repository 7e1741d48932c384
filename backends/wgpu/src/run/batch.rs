//! Steps that wait for one submission, and their encoding.

use std::ops::Range;

use crate::gpu::Gpu;

/// A batch takes no more commands once it has this many steps,
const STEPS: usize = 2048;
/// or this many bytes of argument blocks.
const ARGUMENT_BYTES: usize = 256 << 10;
/// Room for those, and for the block that passes the mark.
pub(super) const RING_BYTES: u64 = 2 * ARGUMENT_BYTES as u64;

pub(super) enum Arguments {
    /// These words of the batch's immediates.
    Immediates(Range<usize>),
    /// A block at this offset in the ring.
    Block(u32),
}

/// Rows of an image, and where they lie in a buffer.
pub(super) struct Rows {
    pub buffer: wgpu::Buffer,
    pub offset: u64,
    pub pitch: u32,
    pub texture: wgpu::Texture,
    pub origin: wgpu::Origin3d,
    pub count: u32,
}

pub(super) enum Step {
    Dispatch {
        pipeline: wgpu::ComputePipeline,
        group: wgpu::BindGroup,
        arguments: Arguments,
        blocks: [u32; 3],
    },
    Copy {
        from: wgpu::Buffer,
        start: u64,
        to: wgpu::Buffer,
        bytes: Range<u64>,
    },
    Clear(wgpu::Buffer, Range<u64>),
    ToImage(Rows),
    FromImage(Rows),
    CopyImage {
        from: wgpu::Texture,
        to: wgpu::Texture,
    },
    /// Notes the device's time in one of two queries. The second puts both in the buffer.
    Timestamp(wgpu::QuerySet, Option<wgpu::Buffer>),
}

#[derive(Default)]
pub(super) struct Batch {
    pub steps: Vec<Step>,
    immediates: Vec<u32>,
    blocks: Vec<u8>,
}

impl Batch {
    pub fn is_full(&self) -> bool {
        self.steps.len() >= STEPS || self.blocks.len() >= ARGUMENT_BYTES
    }

    pub fn immediates(&mut self, words: impl Iterator<Item = u32>) -> Arguments {
        let start = self.immediates.len();
        self.immediates.extend(words);
        Arguments::Immediates(start..self.immediates.len())
    }

    pub fn argument_block(&mut self, words: &[u32], alignment: u32) -> Arguments {
        let start = self.blocks.len().next_multiple_of(alignment as usize);
        self.blocks.resize(start, 0);
        self.blocks.extend_from_slice(bytemuck::cast_slice(words));
        Arguments::Block(start as u32)
    }

    pub fn dispatch(
        &mut self,
        pipeline: &wgpu::ComputePipeline,
        group: &wgpu::BindGroup,
        arguments: Arguments,
        blocks: [u32; 3],
    ) {
        self.steps.push(Step::Dispatch { pipeline: pipeline.clone(), group: group.clone(), arguments, blocks });
    }

    /// Encodes the steps and empties the batch. The result must be the next thing that Umbel submits.
    pub fn encode(&mut self, gpu: &Gpu, ring: &wgpu::Buffer) -> wgpu::CommandBuffer {
        if !self.blocks.is_empty() {
            gpu.queue.write_buffer(ring, 0, &self.blocks);
        }
        let mut encoder = gpu.device.create_command_encoder(&Default::default());
        let is_dispatch = |step: &Step| matches!(step, Step::Dispatch { .. });
        for run in self.steps.chunk_by(|a, b| is_dispatch(a) && is_dispatch(b)) {
            match &run[0] {
                Step::Dispatch { .. } => {
                    self.encode_dispatches(run, &mut encoder.begin_compute_pass(&Default::default()))
                }
                Step::Copy { from, start, to, bytes } => {
                    encoder.copy_buffer_to_buffer(from, *start, to, bytes.start, bytes.end - bytes.start);
                }
                Step::Clear(buffer, bytes) => encoder.clear_buffer(buffer, bytes.start, Some(bytes.end - bytes.start)),
                Step::ToImage(rows) => {
                    encoder.copy_buffer_to_texture(rows.in_buffer(), rows.in_texture(), rows.extent())
                }
                Step::FromImage(rows) => {
                    encoder.copy_texture_to_buffer(rows.in_texture(), rows.in_buffer(), rows.extent())
                }
                Step::CopyImage { from, to } => {
                    encoder.copy_texture_to_texture(from.as_image_copy(), to.as_image_copy(), from.size());
                }
                Step::Timestamp(query_set, results) => {
                    let timestamp_writes = Some(wgpu::ComputePassTimestampWrites {
                        query_set,
                        beginning_of_pass_write_index: None,
                        end_of_pass_write_index: Some(results.is_some().into()),
                    });
                    drop(encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes }));
                    results.iter().for_each(|results| encoder.resolve_query_set(query_set, 0..2, results, 0));
                }
            }
        }
        self.clear();
        encoder.finish()
    }

    pub fn clear(&mut self) {
        self.steps.clear();
        self.immediates.clear();
        self.blocks.clear();
    }

    fn encode_dispatches(&self, steps: &[Step], pass: &mut wgpu::ComputePass<'_>) {
        for step in steps {
            let Step::Dispatch { pipeline, group, arguments, blocks: [x, y, z] } = step else { continue };
            pass.set_pipeline(pipeline);
            match arguments {
                Arguments::Block(offset) => pass.set_bind_group(0, group, &[*offset]),
                Arguments::Immediates(words) => {
                    pass.set_bind_group(0, group, &[]);
                    if !words.is_empty() {
                        pass.set_immediates(0, bytemuck::cast_slice(&self.immediates[words.clone()]));
                    }
                }
            }
            pass.dispatch_workgroups(*x, *y, *z);
        }
    }
}

impl Rows {
    fn in_buffer(&self) -> wgpu::TexelCopyBufferInfo<'_> {
        let layout =
            wgpu::TexelCopyBufferLayout { offset: self.offset, bytes_per_row: Some(self.pitch), rows_per_image: None };
        wgpu::TexelCopyBufferInfo { buffer: &self.buffer, layout }
    }

    fn in_texture(&self) -> wgpu::TexelCopyTextureInfo<'_> {
        wgpu::TexelCopyTextureInfo { origin: self.origin, ..self.texture.as_image_copy() }
    }

    fn extent(&self) -> wgpu::Extent3d {
        wgpu::Extent3d { width: self.texture.width(), height: self.count, depth_or_array_layers: 1 }
    }
}
