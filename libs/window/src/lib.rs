//! Shows what kernels compute; `docs/window.md` is the manual. But for a device's own swapchain, it uses only what every
//! user has of the runtime and the language.
//!
//! A [`Swapchain`] presents images in a window of any toolkit. A [`Canvas`] draws device buffers into an image, as a
//! [`Camera`] sees them, and needs no window. The feature `winit` adds a ready-made `Window` with its `Input`.

mod camera;
mod canvas;
#[cfg(feature = "winit")]
mod input;
mod swapchain;
#[cfg(feature = "winit")]
mod window;

pub use camera::Camera;
pub use canvas::{Canvas, Drawing, Paint, Style};
pub use raw_window_handle;
pub use swapchain::Swapchain;
#[cfg(feature = "winit")]
pub use {
    input::Input,
    window::Window,
    winit::{event::MouseButton, keyboard::KeyCode},
};
