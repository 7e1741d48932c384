//! What a device says of itself.

/// The sort of hardware, in rising order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DeviceKind {
    /// Interprets kernels.
    Interpreter,
    /// A graphics API on the host's processor.
    SoftwareGpu,
    /// The host's processor.
    Cpu,
    /// A GPU that shares the host's memory.
    IntegratedGpu,
    /// A GPU with memory of its own.
    DiscreteGpu,
}

/// What a device can hold and run. The runtime refuses anything past these.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The bytes in one buffer.
    pub buffer_size: u64,
    /// The bytes of one buffer that a kernel argument can cover.
    pub binding_size: u64,
    /// The resources that one kernel can take.
    pub resources: u32,
    /// The bytes of one kernel's argument block.
    pub argument_size: u32,
    /// The threads in a block.
    pub block_threads: u32,
    /// The extents of a block.
    pub block_size: [u32; 3],
    /// The bytes of shared memory in a block.
    pub shared_size: u32,
    /// The bytes of one thread's local arrays.
    pub local_size: u32,
    /// The extent of an image on each axis.
    pub image_extent: u32,
}

/// The limits of the devices that run on the host.
impl Default for Limits {
    fn default() -> Self {
        Self {
            buffer_size: 1 << 40,
            binding_size: 1 << 40,
            resources: 1024,
            argument_size: 1 << 16,
            block_threads: 1024,
            block_size: [1024; 3],
            shared_size: 1 << 20,
            local_size: 1 << 18,
            image_extent: 1 << 16,
        }
    }
}

/// The description of one device.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The name that creates this device, such as `cpu` or `cuda:1`.
    pub id: String,
    /// The hardware's own name.
    pub name: String,
    /// The sort of hardware.
    pub kind: DeviceKind,
    /// Its memory in bytes, if it tells.
    pub memory: Option<u64>,
    /// Its cores or multiprocessors, if it tells.
    pub processors: Option<u32>,
    /// The lanes in a warp.
    pub warp_size: u32,
    /// The step in bytes in which it hands out memory.
    pub memory_granularity: u64,
    /// What it can hold and run.
    pub limits: Limits,
    /// Facts that only its back end knows, by name: a driver's version, an instruction set.
    pub properties: Vec<(String, String)>,
}

impl DeviceInfo {
    /// A description with the default limits, to be filled in.
    pub fn new(id: impl Into<String>, name: impl Into<String>, kind: DeviceKind, warp_size: u32) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            kind,
            memory: None,
            processors: None,
            warp_size,
            memory_granularity: 1,
            limits: Limits::default(),
            properties: Vec::new(),
        }
    }
}
