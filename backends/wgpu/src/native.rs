//! The graphics API's own handles under wgpu's objects.

/// Defines a function that tries each API of this platform.
macro_rules! handle {
    ($name:ident($wgpu:ty), |$hal:ident| vulkan: $vulkan:expr, metal: $metal:expr, dx12: $dx12:expr) => {
        #[allow(unused_unsafe, reason = "wgpu marks only some of these calls")]
        pub(crate) fn $name(object: &$wgpu) -> Option<u64> {
            // SAFETY: the handle is only read, and is of no use to safe code. A COM interface is one pointer.
            unsafe {
                #[cfg(any(windows, target_os = "linux", target_os = "android", target_os = "freebsd"))]
                if let Some($hal) = object.as_hal::<wgpu::hal::api::Vulkan>() {
                    return Some(ash::vk::Handle::as_raw($vulkan));
                }
                #[cfg(target_vendor = "apple")]
                if let Some($hal) = object.as_hal::<wgpu::hal::api::Metal>() {
                    return Some(std::ptr::from_ref($metal).addr() as u64);
                }
                #[cfg(windows)]
                if let Some($hal) = object.as_hal::<wgpu::hal::api::Dx12>() {
                    return Some(std::mem::transmute_copy::<_, usize>($dx12) as u64);
                }
            }
            None
        }
    };
}

handle!(device(wgpu::Device), |hal| vulkan: hal.raw_device().handle(), metal: &**hal.raw_device(), dx12: hal.raw_device());
handle!(queue(wgpu::Queue), |hal| vulkan: hal.as_raw(), metal: hal.as_raw(), dx12: hal.as_raw());
handle!(buffer(wgpu::Buffer), |hal| vulkan: hal.raw_handle(), metal: hal.raw_handle(), dx12: hal.raw_resource());
handle!(texture(wgpu::Texture), |hal| vulkan: hal.raw_handle(), metal: hal.raw_handle(), dx12: hal.raw_resource());
