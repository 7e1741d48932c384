//! Pipelines, and the bindings and arguments of one dispatch.

use std::{borrow::Cow, num::NonZeroU64, ops::Range, sync::Arc};

use smallvec::SmallVec;
use umbel_backend::{Error, Result, ShaderSource};
use umbel_ir::{Param, ParamKind, Scalar};
use wgpu::{BindingResource, BindingType, BufferBindingType, BufferUsages, Features};

use super::{
    batch::Batch,
    bind_groups::{BindGroups, Identity, Key},
    scene::Scene,
};
use crate::{
    compile::{Code, ENTRY_POINT, Frame, Launch, Program, Slot, translate},
    gpu::Gpu,
    resource::{Buffer, Image, texture_format},
};

pub(crate) struct Pipeline {
    raw: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
    cache: Option<wgpu::PipelineCache>,
}

impl Pipeline {
    /// # Safety
    ///
    /// The program was compiled for this device, from a kernel with these parameters.
    pub unsafe fn new(gpu: &Gpu, program: &Program, name: &str, params: &[Param]) -> Result<Self> {
        let storage = |read_only, has_dynamic_offset| BindingType::Buffer {
            ty: BufferBindingType::Storage { read_only },
            has_dynamic_offset,
            min_binding_size: NonZeroU64::new(8),
        };
        let slot = |slot: &Slot| match slot.is_traced {
            true => BindingType::AccelerationStructure { vertex_return: false },
            false => image_binding(slot, params).unwrap_or(storage(!slot.writes, false)),
        };
        let types = (program.slots.iter().map(slot))
            .chain((!program.tables.is_empty()).then_some(storage(true, false)))
            .chain(program.immediates.is_none().then_some(storage(true, true)));
        let entry = |(ty, binding)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty,
            count: None,
        };
        let entries: Vec<_> = types.zip(0..).map(entry).collect();
        // A driver takes the label as a C string, and DirectX 12 as a file's name.
        let label: String = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).take(64).collect();
        let device = &gpu.device;
        gpu.guard(0, || {
            // SAFETY: the caller vouches for the code.
            let module = unsafe { shader_module(gpu, program, &label) }?;
            let layout =
                device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries });
            let pipeline_layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                label: None,
                bind_group_layouts: &[Some(&layout)],
                immediate_size: program.immediates.as_ref().map_or(0, |words| 4 * words.len() as u32),
            });
            let cached =
                wgpu::PipelineCacheDescriptor { label: None, data: program.pipeline_cache.as_deref(), fallback: true };
            // SAFETY: any data came from `cache_data`, on this adapter and driver.
            let cache =
                gpu.abilities.has(Features::PIPELINE_CACHE).then(|| unsafe { device.create_pipeline_cache(&cached) });
            let raw = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(&label),
                layout: Some(&pipeline_layout),
                module: &module,
                entry_point: Some(ENTRY_POINT),
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &[],
                    zero_initialize_workgroup_memory: false,
                },
                cache: cache.as_ref(),
            });
            Ok(Self { raw, layout, cache })
        })?
    }

    /// What lets the driver skip its compiler next time.
    pub fn cache_data(&self) -> Option<Vec<u8>> {
        self.cache.as_ref()?.get_data()
    }
}

/// # Safety
///
/// The program was compiled for this device.
unsafe fn shader_module(gpu: &Gpu, program: &Program, label: &str) -> Result<wgpu::ShaderModule> {
    Ok(match &program.code {
        Code::SpirV(words) => {
            let entry = wgpu::PassthroughShaderEntryPoint {
                name: ENTRY_POINT.into(),
                workgroup_size: program.workgroup.into(),
            };
            let descriptor = wgpu::ShaderModuleDescriptorPassthrough {
                label: Some(label),
                entry_points: vec![entry].into(),
                spirv: Some(words.into()),
                ..Default::default()
            };
            // SAFETY: naga validated the module, which uses only this device's features, has the bindings of the
            // pipeline's layout, checks its own accesses and has no loop that a compiler can prove endless.
            unsafe { gpu.device.create_shader_module_passthrough(descriptor) }
        }
        Code::Ir(text) => {
            let kernel = text.parse().map_err(|error| Error::Internal(format!("cannot read a shader: {error}")))?;
            let source = wgpu::ShaderSource::Naga(Cow::Owned(translate(&kernel, &gpu.abilities)?.module));
            let descriptor = wgpu::ShaderModuleDescriptor { label: Some(label), source };
            // SAFETY: the module checks its own accesses and divisors, and has no loop that a compiler can prove endless.
            unsafe { gpu.device.create_shader_module_trusted(descriptor, wgpu::ShaderRuntimeChecks::unchecked()) }
        }
    })
}

fn image_binding(slot: &Slot, params: &[Param]) -> Option<BindingType> {
    let ParamKind::Image { texel, rank, format, native: true } = params.get(slot.members[0] as usize)?.kind else {
        return None;
    };
    let view_dimension = if rank == 2 { wgpu::TextureViewDimension::D2 } else { wgpu::TextureViewDimension::D3 };
    if slot.writes {
        let access =
            if slot.reads { wgpu::StorageTextureAccess::ReadWrite } else { wgpu::StorageTextureAccess::WriteOnly };
        return Some(BindingType::StorageTexture { access, format: texture_format(format?)?.0, view_dimension });
    }
    let sample_type = match texel {
        Scalar::U32 => wgpu::TextureSampleType::Uint,
        Scalar::I32 => wgpu::TextureSampleType::Sint,
        _ => wgpu::TextureSampleType::Float { filterable: false },
    };
    Some(BindingType::Texture { sample_type, view_dimension, multisampled: false })
}

/// A resource of this back end, or part of one.
#[derive(Clone)]
pub(super) enum Bound<'a> {
    Buffer(&'a Buffer, Range<u64>),
    Image(&'a Image),
}

pub(crate) struct Shader {
    pipeline: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
    tables: Option<wgpu::Buffer>,
    block: [u32; 3],
    slots: Vec<Slot>,
    immediates: Option<Vec<u32>>,
    frame: Frame,
    /// For each parameter, its place among the bindings of a dispatch. The fault record follows them.
    positions: Vec<usize>,
    pub(super) identity: Identity,
    pub(super) sites: Arc<Sites>,
}

/// What a stream needs to name a shader's fault.
pub(super) struct Sites {
    pub source: Arc<ShaderSource>,
    pub checks: Vec<(u32, u32)>,
}

/// A dispatch whose bind group and arguments are ready.
pub(super) struct Prepared<'a> {
    shader: &'a Shader,
    group: wgpu::BindGroup,
    frame: SmallVec<[u32; 64]>,
    size: [u32; 3],
}

impl Shader {
    pub fn new(
        gpu: &Gpu,
        groups: &Arc<BindGroups>,
        pipeline: Pipeline,
        program: Program,
        source: Arc<ShaderSource>,
    ) -> Result<Self> {
        let Program { block, checks, slots, immediates, mut tables, .. } = program;
        tables.resize(tables.len().next_multiple_of(16), 0);
        let upload = || {
            let buffer = gpu.create_buffer(tables.len() as u64, BufferUsages::STORAGE | BufferUsages::COPY_DST)?;
            gpu.guard(buffer.size(), || gpu.queue.write_buffer(&buffer, 0, &tables)).map(|()| buffer)
        };
        let mut positions = vec![0];
        for param in &source.params {
            positions.push(positions[positions.len() - 1] + usize::from(param.is_resource()));
        }
        positions.push(positions[positions.len() - 1]);
        Ok(Self {
            pipeline: pipeline.raw,
            layout: pipeline.layout,
            tables: (!tables.is_empty()).then(upload).transpose()?,
            block,
            slots,
            immediates,
            frame: Frame::of(&source.params),
            positions,
            identity: groups.identity(),
            sites: Arc::new(Sites { source, checks }),
        })
    }

    /// The places among a dispatch's bindings of what the hardware traces.
    pub(super) fn traced(&self) -> impl Iterator<Item = usize> {
        self.slots.iter().filter(|slot| slot.is_traced).map(|slot| self.positions[slot.members[0] as usize])
    }

    /// There is one of `scenes` for each binding that is [traced](Self::traced).
    /// `bindings` ends with the stream's fault record, and `ring` is where a batch's argument blocks go.
    pub(super) fn prepare(
        &self,
        (gpu, groups, ring): (&Gpu, &BindGroups, &wgpu::Buffer),
        size: [u32; 3],
        arguments: &[u8],
        bindings: &[Bound<'_>],
        mut scenes: &[Arc<Scene>],
    ) -> Result<Prepared<'_>> {
        let mut frame = SmallVec::from_elem(0, self.frame.len);
        bytemuck::cast_slice_mut(&mut frame)[..arguments.len()].copy_from_slice(arguments);
        let (mut key, mut resources) = (Key::new(), SmallVec::<[_; 8]>::new());
        for slot in &self.slots {
            if let Some(scene) = slot.is_traced.then(|| scenes.split_off_first()).flatten() {
                key.push(scene.identity.part(0, 0));
                resources.push(scene.instances.as_binding());
                continue;
            }
            let members = || slot.members.iter().map(|&param| (param, &bindings[self.positions[param as usize]]));
            match bindings[self.positions[slot.members[0] as usize]] {
                Bound::Image(image) => {
                    key.push(image.identity.part(0, 0));
                    resources.push(BindingResource::TextureView(&image.view));
                }
                Bound::Buffer(buffer, _) => {
                    let ranges = || {
                        members().filter_map(|(param, bound)| match bound {
                            Bound::Buffer(_, range) if !range.is_empty() => Some((param, range)),
                            _ => None,
                        })
                    };
                    let window = self.window(gpu, &buffer.raw, ranges().map(|(_, range)| range))?;
                    for (param, range) in ranges() {
                        frame[self.frame.starts + param as usize] = (range.start - window.start) as u32;
                    }
                    key.push(buffer.identity.part(window.start, window.end));
                    resources.push(buffer_binding(&buffer.raw, window));
                }
            }
        }
        key.push(self.identity.part(0, 0));
        let group = groups.get(key, || {
            resources.extend(self.tables.as_ref().map(wgpu::Buffer::as_entire_binding));
            resources.extend(self.immediates.is_none().then(|| buffer_binding(ring, 0..4 * self.frame.len as u64)));
            let entry = |(resource, binding)| wgpu::BindGroupEntry { binding, resource };
            let entries: Vec<_> = resources.into_iter().zip(0..).map(entry).collect();
            let descriptor = wgpu::BindGroupDescriptor { label: None, layout: &self.layout, entries: &entries };
            gpu.guard(0, || gpu.device.create_bind_group(&descriptor))
        })?;
        Ok(Prepared { shader: self, group, frame, size })
    }

    /// The bytes of a buffer to bind for these ranges: all that a binding can hold, so that other views of the buffer
    /// get the same bind group.
    fn window<'a>(
        &self,
        gpu: &Gpu,
        buffer: &wgpu::Buffer,
        ranges: impl Iterator<Item = &'a Range<u64>>,
    ) -> Result<Range<u64>> {
        let limit = gpu.abilities.binding_size();
        if buffer.size() <= limit {
            return Ok(0..buffer.size());
        }
        let needed = ranges.cloned().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0);
        let alignment = u64::from(gpu.abilities.limits.min_storage_buffer_offset_alignment).max(16);
        let start = if needed.end <= limit { 0 } else { needed.start.min(buffer.size() - 8) / alignment * alignment };
        if needed.end - start > limit {
            return Err(Error::unsupported(format!(
                "an argument of kernel `{}` covers {} bytes from the last multiple of {alignment} before it, but the \
                 device allows {limit} (its limit `binding_size`)",
                self.sites.source.name,
                needed.end - start
            )));
        }
        Ok(start..buffer.size().min(start + limit))
    }
}

fn buffer_binding(buffer: &wgpu::Buffer, bytes: Range<u64>) -> BindingResource<'_> {
    BindingResource::Buffer(wgpu::BufferBinding {
        buffer,
        offset: bytes.start,
        size: NonZeroU64::new(bytes.end - bytes.start),
    })
}

impl Prepared<'_> {
    /// The first block and the number of blocks of each part that the device can run at once.
    pub fn parts(&self, gpu: &Gpu) -> impl Iterator<Item = [[u32; 3]; 2]> + use<> {
        let blocks = [0, 1, 2].map(|axis| self.size[axis].div_ceil(self.shader.block[axis]));
        // Some drivers count a part's blocks in 32 bits.
        let mut room = 1 << 30;
        let steps = blocks.map(|count| {
            let step = count.min(gpu.abilities.limits.max_compute_workgroups_per_dimension).min(room);
            room /= step;
            step
        });
        let along = move |axis: usize| (0..blocks[axis]).step_by(steps[axis] as usize);
        let origins = along(2).flat_map(move |z| along(1).flat_map(move |y| along(0).map(move |x| [x, y, z])));
        origins.map(move |origin| [origin, [0, 1, 2].map(|axis| steps[axis].min(blocks[axis] - origin[axis]))])
    }

    pub fn record(&mut self, gpu: &Gpu, batch: &mut Batch, [origin, blocks]: [[u32; 3]; 2]) {
        let shader = self.shader;
        let launch = Launch { size: self.size, origin, shader: shader.identity.id() as u32, zero: 0 };
        let launch: &[u32] = bytemuck::cast_slice(bytemuck::bytes_of(&launch));
        self.frame[shader.frame.launch..][..launch.len()].copy_from_slice(launch);
        let arguments = match &shader.immediates {
            Some(words) => batch.immediates(words.iter().map(|&word| self.frame[word as usize])),
            None => batch.argument_block(&self.frame, gpu.abilities.limits.min_storage_buffer_offset_alignment),
        };
        batch.dispatch(&shader.pipeline, &self.group, arguments, blocks);
    }
}
