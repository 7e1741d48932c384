//! The `vulkan` back end as a plugin.

umbel_plugin::export!(umbel_wgpu::Api::Vulkan);
