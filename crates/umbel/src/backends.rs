//! The back ends of this build, which `Device::new` and `Device::best` choose among.

use std::sync::Arc;

use umbel_backend::{Backend, Config, Device, DeviceInfo, Error, Result};
use umbel_runtime::raw::{BuiltIn, plugin};

inventory::submit!(BuiltIn(built_in));

/// None of these may touch a driver until it is asked for its devices.
fn built_in() -> Vec<Arc<dyn Backend>> {
    vec![
        #[cfg(feature = "cpu")]
        Arc::new(umbel_cpu::Cpu),
        #[cfg(not(feature = "cpu"))]
        left_out("cpu", "cpu"),
        #[cfg(feature = "cuda")]
        Arc::new(umbel_cuda::CudaBackend),
        #[cfg(not(feature = "cuda"))]
        left_out("cuda", "cuda"),
        #[cfg(feature = "wgpu")]
        Arc::new(umbel_wgpu::Api::Vulkan),
        #[cfg(not(feature = "wgpu"))]
        left_out("vulkan", "wgpu"),
        #[cfg(feature = "wgpu")]
        Arc::new(umbel_wgpu::Api::Metal),
        #[cfg(not(feature = "wgpu"))]
        left_out("metal", "wgpu"),
        #[cfg(feature = "wgpu")]
        Arc::new(umbel_wgpu::Api::Dx12),
        #[cfg(not(feature = "wgpu"))]
        left_out("dx12", "wgpu"),
        Arc::new(umbel_reference::ReferenceBackend),
    ]
}

/// A plugin may take the place of a back end whose feature is off.
#[allow(dead_code, reason = "a build with every feature leaves none out")]
fn left_out(name: &'static str, feature: &'static str) -> Arc<dyn Backend> {
    plugin(name).unwrap_or_else(|| Arc::new(LeftOut { name, feature }))
}

/// Stands where a back end would if its feature were on.
struct LeftOut {
    name: &'static str,
    feature: &'static str,
}

impl Backend for LeftOut {
    fn name(&self) -> &str {
        self.name
    }

    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        let Self { name, feature } = self;
        Err(Error::Unavailable(format!(
            "this build leaves out `{name}`; turn on the `{feature}` feature of `umbel`, or add a folder that has its \
             plugin to UMBEL_BACKEND_PATH"
        )))
    }

    fn create_device(&self, _selector: Option<&str>, _config: &Config) -> Result<Arc<dyn Device>> {
        Err(self.devices().expect_err("it has no devices"))
    }
}
