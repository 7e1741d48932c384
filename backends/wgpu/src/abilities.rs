//! What an adapter can do, and so what is lowered for it.

use std::str::FromStr;

use umbel_backend::{DeviceInfo, DeviceKind};
use umbel_ir::{Gap, Op, Scalar, Target, TraceMode};
use wgpu::{Backend, DeviceType, Features};

/// The features that Umbel uses where they exist.
pub(crate) const FEATURES: Features = Features::IMMEDIATES
    .union(Features::PASSTHROUGH_SHADERS)
    .union(Features::PIPELINE_CACHE)
    .union(Features::SHADER_F64)
    .union(Features::SHADER_FLOAT32_ATOMIC)
    .union(Features::SHADER_INT64)
    .union(Features::SHADER_INT64_ATOMIC_ALL_OPS)
    .union(Features::SHADER_INT64_ATOMIC_MIN_MAX)
    .union(Features::SUBGROUP)
    .union(Features::TEXTURE_ADAPTER_SPECIFIC_FORMAT_FEATURES)
    .union(Features::TEXTURE_FORMAT_16BIT_NORM)
    .union(Features::TIMESTAMP_QUERY);

/// Besides its arguments, a shader may bind the fault record, its tables and its argument block.
const OWN_BINDINGS: u32 = 3;
/// The word in which a block votes, and the padding of shared variables.
const OWN_SHARED_BYTES: u32 = 16;

/// Another kind of device for this one to stand in for, to test that one's lowerings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StandIn {
    Metal,
    Dx12,
    /// A device with no optional feature.
    Minimal,
    /// A phone's GPU, which has warps and nothing of 64 bits.
    Mobile,
}

impl FromStr for StandIn {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "metal" => Ok(Self::Metal),
            "dx12" => Ok(Self::Dx12),
            "minimal" => Ok(Self::Minimal),
            "mobile" => Ok(Self::Mobile),
            _ => Err("it is `metal`, `dx12`, `mobile` or `minimal`"),
        }
    }
}

impl StandIn {
    pub fn features(self) -> Features {
        let absent = Features::PASSTHROUGH_SHADERS | Features::PIPELINE_CACHE | Features::SHADER_F64;
        match self {
            Self::Metal => FEATURES - absent - Features::SHADER_INT64_ATOMIC_ALL_OPS,
            Self::Dx12 => FEATURES - absent - Features::SHADER_FLOAT32_ATOMIC,
            Self::Minimal => Features::empty(),
            Self::Mobile => Features::IMMEDIATES | Features::PASSTHROUGH_SHADERS | Features::SUBGROUP,
        }
    }
}

/// The float modes that a Vulkan driver lets a shader ask for, each for `f32` and `f64`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FloatControls {
    pub keeps_specials: [bool; 2],
    pub keeps_subnormals: [bool; 2],
    pub rounds_to_even: [bool; 2],
}

/// All that compiled code depends on, besides the driver.
#[derive(Clone, Debug)]
pub(crate) struct Abilities {
    /// The API whose shading language the listings are in.
    pub dialect: Backend,
    pub features: Features,
    pub limits: wgpu::Limits,
    /// With these the driver gets our own SPIR-V. Without, wgpu translates a module, and the compiler behind it may
    /// use fast maths.
    pub float_controls: Option<FloatControls>,
    /// The least and the greatest number of lanes in a warp.
    pub warp_sizes: [u32; 2],
    /// Whether the arithmetic is the host processor's, whose division and square roots are exact.
    is_software: bool,
}

impl Abilities {
    pub fn new(adapter: &wgpu::Adapter, features: Features, limits: wgpu::Limits, stand_in: Option<StandIn>) -> Self {
        let info = adapter.get_info();
        let mut features = features & FEATURES;
        // A ballot has 64 bits.
        if info.subgroup_max_size > 64 && info.subgroup_min_size >= 64 {
            features.remove(Features::SUBGROUP);
        }
        let has_warps = features.contains(Features::SUBGROUP);
        Self {
            dialect: match stand_in {
                Some(StandIn::Metal) => Backend::Metal,
                Some(StandIn::Dx12) => Backend::Dx12,
                _ => info.backend,
            },
            features,
            limits,
            float_controls: float_controls(adapter)
                .filter(|controls| controls.keeps_specials[0] && features.contains(Features::PASSTHROUGH_SHADERS)),
            warp_sizes: if has_warps { [info.subgroup_min_size, info.subgroup_max_size.min(64)] } else { [1, 1] },
            is_software: info.device_type == DeviceType::Cpu && stand_in.is_none(),
        }
    }

    /// Those of a desktop GPU on this API.
    pub fn typical(api: Backend) -> Self {
        let controls =
            FloatControls { keeps_specials: [true; 2], keeps_subnormals: [false; 2], rounds_to_even: [true; 2] };
        Self {
            dialect: api,
            features: match api {
                Backend::Metal => StandIn::Metal.features(),
                Backend::Dx12 => StandIn::Dx12.features(),
                _ => FEATURES,
            },
            limits: wgpu::Limits {
                max_compute_invocations_per_workgroup: 1024,
                max_compute_workgroup_size_x: 1024,
                max_compute_workgroup_size_y: 1024,
                max_compute_workgroup_storage_size: 32 << 10,
                max_immediate_size: 128,
                max_storage_textures_per_shader_stage: 16,
                ..wgpu::Limits::default()
            },
            float_controls: (api == Backend::Vulkan).then_some(controls),
            warp_sizes: [32; 2],
            is_software: false,
        }
    }

    pub fn has(&self, features: Features) -> bool {
        self.features.contains(features)
    }

    pub fn immediate_size(&self) -> u32 {
        if self.has(Features::IMMEDIATES) { self.limits.max_immediate_size } else { 0 }
    }

    /// Offsets within a binding are `u32`s.
    pub fn binding_size(&self) -> u64 {
        self.limits.max_storage_buffer_binding_size.min(u32::MAX.into()) & !15
    }

    pub fn target(&self) -> Target {
        let mut target = Target::default();
        let fast = [Op::Rsqrt, Op::Exp, Op::Exp2, Op::Ln, Op::Log2];
        target.native_fast = fast.map(|op| (op, Scalar::F32)).into();
        target.warp_size = (self.warp_sizes[0] == self.warp_sizes[1]).then_some(self.warp_sizes[0]);
        target.groups_by_buffer = true;
        target.has_ray_units = self.has(Features::EXPERIMENTAL_RAY_QUERY);
        // The hardware offers candidates in any order, so a query cannot use it.
        target.traces.extend([TraceMode::Closest, TraceMode::Any].iter().filter(|_| target.has_ray_units));
        target.gaps = vec![Gap::ExactTexels, Gap::NarrowTypes, Gap::WideBitCounts, Gap::SaturatingCasts];
        target.gaps.push(if self.has(Features::SUBGROUP) { Gap::WideWarps } else { Gap::Warps });
        target.gaps.push(if self.is_software { Gap::DoubleRounding } else { Gap::RoundedDivision });
        target.gaps.extend(self.float_controls.is_none().then_some(Gap::Nans));
        target
    }

    pub fn describe(&self, id: String, adapter: &wgpu::AdapterInfo) -> DeviceInfo {
        let kind = match adapter.device_type {
            DeviceType::DiscreteGpu => DeviceKind::DiscreteGpu,
            DeviceType::Cpu => DeviceKind::SoftwareGpu,
            DeviceType::IntegratedGpu | DeviceType::VirtualGpu | DeviceType::Other => DeviceKind::IntegratedGpu,
        };
        let mut info = DeviceInfo::new(id, &adapter.name, kind, 32.clamp(self.warp_sizes[0], self.warp_sizes[1]));
        let (ours, theirs) = (&mut info.limits, &self.limits);
        ours.buffer_size = theirs.max_buffer_size.min(1 << 40) & !15;
        ours.binding_size = self.binding_size();
        let bindings = [
            theirs.max_storage_buffers_per_shader_stage,
            theirs.max_buffers_and_acceleration_structures_per_shader_stage,
            theirs.max_bindings_per_bind_group,
            theirs.max_non_sampler_bindings,
        ];
        ours.resources =
            bindings.into_iter().fold(ours.resources, |least, n| least.min(n.saturating_sub(OWN_BINDINGS)));
        ours.block_threads = theirs.max_compute_invocations_per_workgroup.min(theirs.max_compute_workgroup_size_x);
        // A block that does not fit on some axis runs as one row.
        ours.block_size = [ours.block_threads; 3];
        ours.shared_size = theirs.max_compute_workgroup_storage_size.saturating_sub(OWN_SHARED_BYTES);
        ours.local_size = 32 << 10;
        info.memory_granularity = 16;
        let answer = |yes| if yes { "yes" } else { "no" }.to_owned();
        let keeps_subnormals = self.float_controls.is_some_and(|controls| controls.keeps_subnormals == [true; 2]);
        let properties = [
            ("driver", format!("{} {}", adapter.driver, adapter.driver_info).trim().to_owned()),
            ("strict_floats", answer(self.float_controls.is_some())),
            ("subnormals", if keeps_subnormals { "kept" } else { "flushed" }.to_owned()),
            ("f64", answer(self.has(Features::SHADER_F64 | Features::SHADER_INT64))),
            ("i64", if self.has(Features::SHADER_INT64) { "native" } else { "emulated" }.to_owned()),
            ("i64_atomics", answer(self.has(Features::SHADER_INT64_ATOMIC_ALL_OPS))),
            ("rays", if self.has(Features::EXPERIMENTAL_RAY_QUERY) { "hardware" } else { "software" }.to_owned()),
            ("timestamps", answer(self.has(Features::TIMESTAMP_QUERY))),
        ];
        info.properties = properties.map(|(name, value)| (name.to_owned(), value)).into();
        info
    }
}

/// wgpu does not pass these on. They came with Vulkan 1.2.
#[cfg(any(windows, target_os = "linux", target_os = "android", target_os = "freebsd"))]
fn float_controls(adapter: &wgpu::Adapter) -> Option<FloatControls> {
    use ash::vk;

    // SAFETY: the adapter is only asked for its properties.
    let adapter = unsafe { adapter.as_hal::<wgpu::hal::api::Vulkan>() }?;
    let instance = adapter.shared_instance();
    let version = adapter.physical_device_capabilities().properties().api_version.min(instance.instance_api_version());
    if version < vk::API_VERSION_1_2 {
        return None;
    }
    let mut modes = vk::PhysicalDeviceFloatControlsProperties::default();
    let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut modes);
    // SAFETY: the physical device is of this instance, and both are new enough for the call and the structure.
    unsafe { instance.raw_instance().get_physical_device_properties2(adapter.raw_physical_device(), &mut properties) };
    // Unless the widths are independent, a mode must be set for all of them or none.
    let pair = |independence, widths: [vk::Bool32; 2]| match independence {
        vk::ShaderFloatControlsIndependence::NONE => [widths == [vk::TRUE; 2]; 2],
        _ => widths.map(|width| width == vk::TRUE),
    };
    Some(FloatControls {
        keeps_specials: pair(
            vk::ShaderFloatControlsIndependence::ALL,
            [modes.shader_signed_zero_inf_nan_preserve_float32, modes.shader_signed_zero_inf_nan_preserve_float64],
        ),
        keeps_subnormals: pair(
            modes.denorm_behavior_independence,
            [modes.shader_denorm_preserve_float32, modes.shader_denorm_preserve_float64],
        ),
        rounds_to_even: pair(
            modes.rounding_mode_independence,
            [modes.shader_rounding_mode_rte_float32, modes.shader_rounding_mode_rte_float64],
        ),
    })
}

#[cfg(not(any(windows, target_os = "linux", target_os = "android", target_os = "freebsd")))]
fn float_controls(_: &wgpu::Adapter) -> Option<FloatControls> {
    None
}
