//! The back ends of this build, which `Device::new` and `Device::best` choose among.

use std::sync::Arc;

use umbel_runtime::raw::{
    BuiltIn,
    backend::{Backend, Config, Device, DeviceInfo, Error, Result},
};

inventory::submit!(BuiltIn(built_in));

/// None of these may touch a driver until it is asked for its devices.
fn built_in() -> Vec<Arc<dyn Backend>> {
    vec![
        #[cfg(feature = "cpu")]
        Arc::new(umbel_cpu::Cpu),
        #[cfg(not(feature = "cpu"))]
        Arc::new(LeftOut { name: "cpu", feature: "cpu" }),
        #[cfg(feature = "cuda")]
        Arc::new(umbel_cuda::CudaBackend),
        #[cfg(not(feature = "cuda"))]
        Arc::new(LeftOut { name: "cuda", feature: "cuda" }),
        #[cfg(feature = "wgpu")]
        Arc::new(umbel_wgpu::Api::Vulkan),
        #[cfg(not(feature = "wgpu"))]
        Arc::new(LeftOut { name: "vulkan", feature: "wgpu" }),
        #[cfg(feature = "wgpu")]
        Arc::new(umbel_wgpu::Api::Metal),
        #[cfg(not(feature = "wgpu"))]
        Arc::new(LeftOut { name: "metal", feature: "wgpu" }),
        #[cfg(feature = "wgpu")]
        Arc::new(umbel_wgpu::Api::Dx12),
        #[cfg(not(feature = "wgpu"))]
        Arc::new(LeftOut { name: "dx12", feature: "wgpu" }),
        Arc::new(umbel_reference::ReferenceBackend),
    ]
}

/// Stands where a back end would if its feature were on.
#[allow(dead_code, reason = "a build with every feature leaves none out")]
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
        Err(Error::Unavailable(format!("this build leaves out `{name}`; turn on the `{feature}` feature of `umbel`")))
    }

    fn create_device(&self, _selector: Option<&str>, _config: &Config) -> Result<Arc<dyn Device>> {
        Err(self.devices().expect_err("it has no devices"))
    }
}
