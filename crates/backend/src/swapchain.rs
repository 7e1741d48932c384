//! Showing pixels in a window.

use raw_window_handle::{HasDisplayHandle, HasWindowHandle};

use crate::{Binding, Result, Stream};

/// A window of any toolkit.
pub trait Window: HasDisplayHandle + HasWindowHandle + Send + Sync {}

impl<W: HasDisplayHandle + HasWindowHandle + Send + Sync> Window for W {}

/// Pixels that are ready for a window: four bytes each, which are blue, green and red in sRGB, and then 255.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Frame<'a> {
    /// A buffer with the rows, top first. Each starts [`pitch`](Self::pitch) pixels after the one before.
    pub pixels: Binding<'a>,
    /// The window's width and height. Neither is 0, and they may differ from frame to frame.
    pub size: [u32; 2],
    /// Whether to wait for the display's refresh.
    pub vsync: bool,
}

impl<'a> Frame<'a> {
    /// A frame with these fields.
    pub fn new(pixels: Binding<'a>, size: [u32; 2], vsync: bool) -> Self {
        Self { pixels, size, vsync }
    }

    /// The pixels from one row to the next. Graphics APIs copy rows that are a multiple of 256 bytes apart.
    pub fn pitch(width: u32) -> u32 {
        width.next_multiple_of(64)
    }
}

/// A device's own way to a window, which it keeps alive.
pub trait Swapchain: Send + Sync {
    /// Shows a frame once the stream's work so far is done. It may drop one while the window is hidden or changing.
    ///
    /// # Safety
    ///
    /// The stream and the pixels are of this swapchain's device, and no other stream has unfinished work on the pixels.
    /// They are a whole buffer that holds all the frame's rows.
    unsafe fn present(&mut self, stream: &dyn Stream, frame: Frame<'_>) -> Result<()>;
}
