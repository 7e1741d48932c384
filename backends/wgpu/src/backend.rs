//! Finds adapters and opens them.

use std::{cmp::Reverse, sync::Arc};

use umbel_backend::{Backend, Compiler, Config, DeviceInfo, Error, Result};

use crate::{
    abilities::{Abilities, FEATURES, StandIn},
    device::Device,
    typical::Typical,
};

/// One of the three graphics APIs, as a back end. Making one loads no driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Api {
    /// `vulkan`, on Linux, Windows and Android.
    Vulkan,
    /// `metal`, on Apple's systems.
    Metal,
    /// `dx12`, on Windows.
    Dx12,
}

impl Api {
    /// Every API, the preferred one first.
    pub const ALL: [Self; 3] = [Self::Vulkan, Self::Metal, Self::Dx12];

    /// Its instance, and its adapters with the fastest kind first.
    fn adapters(self) -> Result<(wgpu::Instance, Vec<(wgpu::Adapter, DeviceInfo)>)> {
        let (backends, title, remedy) = match self {
            Self::Vulkan => (wgpu::Backends::VULKAN, "Vulkan", "install the Vulkan loader and a driver for your GPU"),
            Self::Metal => (wgpu::Backends::METAL, "Metal", "this machine has no GPU that Metal can use"),
            Self::Dx12 => (wgpu::Backends::DX12, "DirectX 12", "install a driver for your GPU"),
        };
        if !wgpu::Instance::enabled_backend_features().contains(backends) {
            return Err(Error::Unavailable(format!("{title} is not available on this operating system")));
        }
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        // A debug build of the user's program is no reason to slow the driver down.
        descriptor.flags = wgpu::InstanceFlags::empty();
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor { backends, ..descriptor.with_env() });
        let describe = |adapter: wgpu::Adapter| {
            let abilities = Abilities::new(&adapter, adapter.features(), adapter.limits(), None);
            let info = abilities.describe(String::new(), &adapter.get_info());
            (adapter, info)
        };
        let mut adapters: Vec<_> =
            pollster::block_on(instance.enumerate_adapters(backends)).into_iter().map(describe).collect();
        if adapters.is_empty() {
            return Err(Error::Unavailable(format!("no {title} adapter was found: {remedy}")));
        }
        adapters.sort_by_key(|(_, info)| Reverse(info.kind));
        for (index, (_, info)) in adapters.iter_mut().enumerate() {
            info.id = format!("{}:{index}", self.name());
        }
        Ok((instance, adapters))
    }
}

impl Backend for Api {
    fn name(&self) -> &str {
        match self {
            Self::Vulkan => "vulkan",
            Self::Metal => "metal",
            Self::Dx12 => "dx12",
        }
    }

    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        Ok(self.adapters()?.1.into_iter().map(|(_, info)| info).collect())
    }

    fn create_device(&self, selector: Option<&str>, config: &Config) -> Result<Arc<dyn umbel_backend::Device>> {
        config.expect_only(&["like", "rays"])?;
        let wants_ray_units = match config.get::<String>("rays")?.as_deref() {
            None | Some("software") => false,
            Some("hardware") => true,
            Some(other) => {
                return Err(Error::Config(format!(
                    "option `rays` cannot be `{other}`: it is `software` or `hardware`"
                )));
            }
        };
        let stand_in = config.get::<StandIn>("like")?;
        let (instance, adapters) = self.adapters()?;
        let selector = selector.unwrap_or("0");
        let chosen = match selector.parse::<usize>() {
            Ok(index) if index < adapters.len() || selector.len() < 3 => adapters.get(index),
            // A longer number is a model's, as in `vulkan:4090`.
            _ => adapters.iter().find(|(_, info)| info.name.to_lowercase().contains(&selector.to_lowercase())),
        };
        let Some((adapter, info)) = chosen else {
            let known: Vec<_> = adapters.iter().map(|(_, info)| format!("`{}` ({})", info.id, info.name)).collect();
            let (name, known) = (self.name(), known.join(", "));
            return Err(Error::Unavailable(format!(
                "there is no device `{name}:{selector}`; this machine has {known}"
            )));
        };
        let mut descriptor = device_descriptor(adapter);
        descriptor.required_features &= stand_in.map_or(FEATURES, StandIn::features);
        if wants_ray_units {
            if !adapter.features().contains(wgpu::Features::EXPERIMENTAL_RAY_QUERY) {
                return Err(Error::unsupported(format!(
                    "`{}` has no ray queries; leave out `rays=hardware`",
                    info.name
                )));
            }
            descriptor.required_features |= wgpu::Features::EXPERIMENTAL_RAY_QUERY;
            // SAFETY: this only accepts that wgpu may have bugs there, which the user has chosen to. Lowering gives the
            // hardware only valid rays, and `run::scene` only checked triangles and transforms.
            descriptor.experimental_features = unsafe { wgpu::ExperimentalFeatures::enabled() };
        }
        let (device, queue) = pollster::block_on(adapter.request_device(&descriptor))
            .map_err(|error| Error::Unavailable(format!("`{}` cannot be opened: {error}", info.name)))?;
        let mut device = Device::over(info.id.clone(), adapter, (&device, &queue), stand_in, wants_ray_units)?;
        device.instance = Some(instance);
        Ok(Arc::new(device))
    }

    fn compilers(&self, selector: Option<&str>) -> Result<Vec<Box<dyn Compiler>>> {
        if selector.is_some() {
            return Ok(vec![Box::new(self.create_device(selector, &Config::default())?)]);
        }
        let api = match self {
            Self::Vulkan => wgpu::Backend::Vulkan,
            Self::Metal => wgpu::Backend::Metal,
            Self::Dx12 => wgpu::Backend::Dx12,
        };
        Ok(vec![Box::new(Typical::new(self.name(), api))])
    }
}

/// What to ask of an adapter so that Umbel can make full use of the device: its real limits, and the features that
/// Umbel uses. Add your own to it.
pub fn device_descriptor(adapter: &wgpu::Adapter) -> wgpu::DeviceDescriptor<'static> {
    wgpu::DeviceDescriptor {
        required_features: adapter.features() & FEATURES,
        required_limits: adapter.limits(),
        ..Default::default()
    }
}
