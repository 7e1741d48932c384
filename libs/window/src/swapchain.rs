//! Presents an image. One kernel fits it to the window and packs it. Then the device shows that, or the host does.

use std::{
    fmt,
    num::NonZeroU32,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use raw_window_handle::{HasDisplayHandle, HasWindowHandle};
use umbel_lang::{Texel, prelude::*, signature::*};
use umbel_runtime::{
    Buffer, Device, Error, Format, Image, Result, Shader, Stream,
    raw::{
        Argument,
        backend::{self, Frame},
        extension,
    },
};

/// Refuses a window or a picture that is too large.
pub(crate) fn check_size([width, height]: [u32; 2]) -> Result<()> {
    const LONGEST_SIDE: u32 = 1 << 14;
    match width.max(height) {
        ..=LONGEST_SIDE => Ok(()),
        _ => Err(Error::Invalid(format!(
            "a side may have up to {LONGEST_SIDE} pixels, but the size is {width} by {height}"
        ))),
    }
}

#[callable]
fn to_srgb(linear: Float3) -> Float3 {
    select(linear.cmple(0.003_130_8), linear * 12.92, linear.powf(1.0 / 2.4) * 1.055 - 0.055)
}

#[kernel]
fn pack(image: &Image2d<Float4>, is_linear: Bool, is_grey: Bool, pitch: UInt, pixels: &mut [u32]) {
    let (at, window, size) = (dispatch_id().xy(), dispatch_size().xy().cast::<f32>(), image.size().cast::<f32>());
    let source = (at.cast::<f32>() + 0.5 - 0.5 * window) * (size / window).max_element() + 0.5 * size;
    let mut colour = Float3::ZERO;
    if (source.cmpge(0.0) & source.cmplt(size)).all() {
        let corner = (source - 0.5).max(0.0);
        let (low, blend) = (corner.cast::<u32>(), corner.fract());
        let high = (low + 1).min(image.size() - 1);
        let row =
            |y: UInt| image.read([low.x, y]).xyz().saturate().lerp(image.read([high.x, y]).xyz().saturate(), blend.x);
        colour = row(low.y).lerp(row(high.y), blend.y);
        if is_linear {
            colour = to_srgb(colour);
        }
    }
    let bytes = (select(is_grey, colour.xxx(), colour) * 255.0).round_ties_even().cast::<u32>();
    pixels[at.y * pitch + at.x] = 0xff00_0000u32 | bytes.x << 16 | bytes.y << 8 | bytes.z;
}

type Pack = (Read<Image2d<Float4>>, Uniform<bool>, Uniform<bool>, Uniform<u32>, Write<Slice<u32>>);
type Shared = Arc<dyn backend::Window>;

enum Route {
    Device(Box<dyn backend::Swapchain>),
    /// With the time when the next frame is due.
    Host(Box<softbuffer::Surface<Shared, Shared>>, Instant),
}

/// Presents images in a window, from any device. Where the device cannot, they are copied through the host.
pub struct Swapchain {
    /// Whether [`present`](Self::present) keeps to the display's rate, as it does at first. A copy through the host cannot
    /// see the display's refresh, so it keeps to [`refresh_rate`](Self::refresh_rate) by a timer, and may tear.
    pub vsync: bool,
    /// The frames in a second for that timer. It starts at 60.
    pub refresh_rate: f64,
    route: Route,
    stream: Stream,
    pack: Shader<Pack>,
    size: [u32; 2],
    pixels: Buffer<u32>,
}

impl fmt::Debug for Swapchain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Swapchain").field("size", &self.size).field("vsync", &self.vsync).finish_non_exhaustive()
    }
}

fn unavailable(error: softbuffer::SoftBufferError) -> Error {
    Error::Unavailable(format!("cannot draw in the window: {error}"))
}

impl Swapchain {
    /// A swapchain for a window whose inside is `size` pixels. A window can have only one at a time.
    pub fn new<W>(device: &Device, window: Arc<W>, size: [u32; 2]) -> Result<Self>
    where
        W: HasDisplayHandle + HasWindowHandle + Send + Sync + 'static,
    {
        let window: Shared = window;
        let route = match extension::backend_device(device).create_swapchain(window.clone())? {
            Some(swapchain) => Route::Device(swapchain),
            None => {
                let context = softbuffer::Context::new(window.clone()).map_err(unavailable)?;
                Route::Host(Box::new(softbuffer::Surface::new(&context, window).map_err(unavailable)?), Instant::now())
            }
        };
        let (stream, pack, pixels) = (device.default_stream().clone(), device.compile(pack)?, device.buffer(0)?);
        let mut swapchain = Self { vsync: true, refresh_rate: 60.0, route, stream, pack, size: [0; 2], pixels };
        swapchain.resize(size)?;
        Ok(swapchain)
    }

    /// Makes it use this stream in place of the default one.
    #[must_use]
    pub fn on(self, stream: &Stream) -> Self {
        Self { stream: stream.clone(), ..self }
    }

    /// Whether the device presents by itself, with no copy through the host.
    pub fn is_native(&self) -> bool {
        matches!(self.route, Route::Device(_))
    }

    /// The window's size in pixels, as it was last told.
    pub fn size(&self) -> [u32; 2] {
        self.size
    }

    /// Tells it the window's new size. With no pixels, as when the window is minimised, it shows nothing.
    pub fn resize(&mut self, size: [u32; 2]) -> Result<()> {
        let [width, height] = size;
        check_size(size)?;
        if size != self.size {
            self.pixels = self.pixels.device().buffer((Frame::pitch(width) * height) as usize)?;
            self.size = size;
        }
        Ok(())
    }

    /// Shows an image as large as fits, between black bars if its shape is not the window's.
    ///
    /// The screen gets the stored numbers from 0 to 1, as a saved file would. One channel is grey, and alpha is ignored.
    pub fn present<X: Texel>(&mut self, image: &Image<X>) -> Result<()> {
        let (image, [width, height]) = (Image::<Float4>::from_raw(image.as_raw().clone())?, self.size);
        let (is_linear, is_grey) = (image.format() == Format::Rgba8Srgb, image.format().channels() == 1);
        let pitch = Frame::pitch(width);
        let interval = Duration::try_from_secs_f64(self.refresh_rate.recip()).unwrap_or_default();
        let Some((columns, rows)) = NonZeroU32::new(width).zip(NonZeroU32::new(height)) else {
            // The caller's loop should not spin while nobody is looking.
            thread::sleep(if self.vsync { interval } else { Duration::ZERO });
            return Ok(());
        };
        self.pack.dispatch_on(&self.stream, self.size, &image, is_linear, is_grey, pitch, &self.pixels)?;
        match &mut self.route {
            Route::Device(swapchain) => {
                let pixels = Argument::Buffer(self.pixels.as_raw());
                let binding = extension::binding(pixels).expect("a buffer has memory");
                let frame = Frame::new(binding, self.size, self.vsync);
                // SAFETY: the buffer is the swapchain's device's, whole, and was made for this size. The runtime checks
                // that the stream is that device's, and waits for any other that uses the buffer.
                let present = |stream: &dyn backend::Stream| unsafe { swapchain.present(stream, frame) };
                Ok(extension::with_backend_stream(&self.stream, &[pixels], present)??)
            }
            Route::Host(surface, due) => {
                let pixels = self.pixels.to_vec()?;
                surface.resize(columns, rows).map_err(unavailable)?;
                let mut target = surface.buffer_mut().map_err(unavailable)?;
                for (to, from) in target.chunks_exact_mut(width as usize).zip(pixels.chunks_exact(pitch as usize)) {
                    // softbuffer wants no alpha.
                    to.iter_mut().zip(from).for_each(|(to, from)| *to = from & 0x00ff_ffff);
                }
                if self.vsync {
                    thread::sleep(due.saturating_duration_since(Instant::now()));
                    *due = due.checked_add(interval).unwrap_or(*due).max(Instant::now());
                }
                target.present().map_err(unavailable)
            }
        }
    }
}
