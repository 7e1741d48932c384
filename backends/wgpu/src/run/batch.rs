//! Steps that wait for one submission, and their encoding.
//!
//! wgpu places barriers by itself: one before a pass for all that the pass uses, and one before any dispatch that uses a
//! resource again within its pass, unless both only read it. So steps are sorted into layers, and a layer of independent
//! dispatches that starts a pass has one barrier in all.

use std::{mem, ops::Range};

use crate::gpu::Gpu;

/// A batch takes no more commands once it has this many steps,
const STEPS: usize = 2048;
/// or this many bytes of argument blocks.
const ARGUMENT_BYTES: usize = 256 << 10;
/// Room for those, and for the block that passes the mark.
pub(super) const RING_BYTES: u64 = 2 * ARGUMENT_BYTES as u64;

/// A pass costs the host about as much as a few barriers do, so only a layer this wide starts one.
const WIDE_LAYER: usize = 4;
/// The most dispatches of one layer in a pass. Each has a fault record of its own, or they would need barriers.
pub(super) const WIDEST_PASS: usize = 32;

/// Divides sorted dispatches into passes, by their ranks.
fn passes(ranks: &[u64]) -> Vec<Range<usize>> {
    let mut passes: Vec<Range<usize>> = Vec::new();
    for layer in ranks.chunk_by(|a, b| a == b).flat_map(|layer| layer.chunks(WIDEST_PASS)) {
        let start = passes.last().map_or(0, |last| last.end);
        match passes.last_mut().filter(|_| layer.len() < WIDE_LAYER) {
            Some(last) => last.end += layer.len(),
            None => passes.push(start..start + layer.len()),
        }
    }
    passes
}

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
    /// Notes the device's time in a query.
    Timestamp(wgpu::QuerySet, u32),
    /// Puts the first queries, this many, in the buffer.
    Resolve(wgpu::QuerySet, u32, wgpu::Buffer),
}

#[derive(Default)]
pub(super) struct Batch {
    pub steps: Vec<Step>,
    /// One for each step.
    ranks: Vec<u64>,
    immediates: Vec<u32>,
    blocks: Vec<u8>,
}

impl Batch {
    pub fn is_full(&self) -> bool {
        self.steps.len() >= STEPS || self.blocks.len() >= ARGUMENT_BYTES
    }

    pub fn rank_new_steps(&mut self, rank: u64) {
        self.ranks.resize(self.steps.len(), rank);
    }

    /// Steps of one rank keep their order.
    fn sort(&mut self) {
        if !self.ranks.is_sorted() {
            let mut ranked: Vec<_> = mem::take(&mut self.ranks).into_iter().zip(self.steps.drain(..)).collect();
            ranked.sort_by_key(|&(rank, _)| rank);
            (self.ranks, self.steps) = ranked.into_iter().unzip();
        }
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
        self.sort();
        let mut next = 0;
        while let [step, rest @ ..] = &self.steps[next..] {
            next += 1;
            let dispatches = || rest.iter().take_while(|step| matches!(step, Step::Dispatch { .. })).count();
            match step {
                Step::Dispatch { .. } => {
                    let run = next - 1..next + dispatches();
                    next = run.end;
                    for pass in passes(&self.ranks[run.clone()]) {
                        let steps = &self.steps[run.clone()][pass];
                        self.encode_dispatches(steps, &mut encoder.begin_compute_pass(&Default::default()));
                    }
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
                &Step::Timestamp(ref query_set, index) => {
                    // Dispatches between two timestamps get both on their own pass, which is what Metal times best.
                    let (steps, first, last) = match rest.split_at(dispatches()) {
                        (steps @ [_, ..], [Step::Timestamp(same, last), ..]) if same == query_set => {
                            next += steps.len() + 1;
                            (steps, Some(index), *last)
                        }
                        _ => (&[][..], None, index),
                    };
                    let timestamp_writes = Some(wgpu::ComputePassTimestampWrites {
                        query_set,
                        beginning_of_pass_write_index: first,
                        end_of_pass_write_index: Some(last),
                    });
                    let descriptor = wgpu::ComputePassDescriptor { label: None, timestamp_writes };
                    self.encode_dispatches(steps, &mut encoder.begin_compute_pass(&descriptor));
                }
                Step::Resolve(queries, count, results) => encoder.resolve_query_set(queries, 0..*count, results, 0),
            }
        }
        self.clear();
        encoder.finish()
    }

    pub fn clear(&mut self) {
        self.steps.clear();
        self.ranks.clear();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_layers_start_passes_and_narrow_ones_do_not() {
        let lens = |widths: &[usize]| {
            let ranks: Vec<_> = (0..).zip(widths).flat_map(|(rank, &width)| vec![rank; width]).collect();
            passes(&ranks).iter().map(Range::len).collect::<Vec<_>>()
        };
        assert_eq!(lens(&[1; 100]), [100]);
        assert_eq!(lens(&[16; 3]), [16; 3]);
        assert_eq!(lens(&[1, 2, 4, 1, 3, 70, 1]), [3, 8, 32, 32, 7]);
    }
}
