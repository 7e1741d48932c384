//! A window on winit that the program's own loop drives.

use std::{cell::RefCell, collections::HashMap, fmt, panic, sync::Arc, time::Duration};

use umbel_lang::Texel;
use umbel_runtime::{Device, Error, Image, Result};
use winit::{
    application::ApplicationHandler,
    dpi::PhysicalSize,
    error::{EventLoopError, OsError},
    event::WindowEvent,
    event_loop::{ActiveEventLoop, EventLoop},
    platform::pump_events::EventLoopExtPumpEvents,
    window::{WindowAttributes, WindowId},
};

use crate::{Input, Swapchain, swapchain::check_size};

/// winit allows a process one event loop ever, so all windows share it.
struct Desktop {
    event_loop: EventLoop<()>,
    handler: Handler,
}

thread_local! {
    static DESKTOP: RefCell<Option<Result<Desktop>>> = const { RefCell::new(None) };
}

#[derive(Default)]
struct Handler {
    inputs: HashMap<WindowId, Input>,
    /// A window can be opened only from inside the loop.
    wanted: Option<WindowAttributes>,
    opened: Option<Result<winit::window::Window, OsError>>,
}

impl ApplicationHandler for Handler {
    fn resumed(&mut self, _: &ActiveEventLoop) {}

    fn about_to_wait(&mut self, event_loop: &ActiveEventLoop) {
        if let Some(attributes) = self.wanted.take() {
            self.opened = Some(event_loop.create_window(attributes));
        }
    }

    fn window_event(&mut self, _: &ActiveEventLoop, window: WindowId, event: WindowEvent) {
        if let Some(input) = self.inputs.get_mut(&window) {
            input.note(event);
        }
    }
}

fn cannot_open(why: impl std::fmt::Display) -> Error {
    Error::Unavailable(format!("cannot open a window: {why}"))
}

impl Desktop {
    fn connect() -> Result<Self> {
        // winit panics where a system library is missing, and on macOS off the main thread.
        let built = panic::catch_unwind(|| {
            let mut builder = EventLoop::builder();
            #[cfg(all(unix, not(any(target_vendor = "apple", target_os = "android"))))]
            winit::platform::x11::EventLoopBuilderExtX11::with_any_thread(&mut builder, true);
            #[cfg(windows)]
            winit::platform::windows::EventLoopBuilderExtWindows::with_any_thread(&mut builder, true);
            builder.build()
        });
        match built {
            Ok(Ok(event_loop)) => Ok(Self { event_loop, handler: Handler::default() }),
            Ok(Err(EventLoopError::RecreationAttempt)) => Err(cannot_open(
                "another thread, or the program itself, has started winit's event loop; give a `Swapchain` a window of that",
            )),
            // Its text starts with a line of winit's source.
            Ok(Err(error)) => {
                Err(cannot_open(error.to_string().split_once(": ").map_or(error.to_string(), |(_, why)| why.into())))
            }
            Err(payload) => {
                let text = payload.downcast_ref::<String>().map(String::as_str);
                Err(cannot_open(text.or(payload.downcast_ref().copied()).unwrap_or("winit could not start")))
            }
        }
    }

    fn with<R>(work: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        DESKTOP.with_borrow_mut(|desktop| {
            work(desktop.get_or_insert_with(Self::connect).as_mut().map_err(|error| error.clone())?)
        })
    }

    fn pump(&mut self) {
        self.event_loop.pump_app_events(Some(Duration::ZERO), &mut self.handler);
    }

    fn open(&mut self, attributes: WindowAttributes) -> Result<winit::window::Window> {
        const TURNS: usize = 100;
        self.handler.wanted = Some(attributes);
        for _ in 0..TURNS {
            self.pump();
            if let Some(opened) = self.handler.opened.take() {
                return opened.map_err(cannot_open);
            }
        }
        Err(cannot_open("the desktop does not answer"))
    }
}

/// Ends a window's share in the event loop. It is dropped after the window, so that the loop can take it off the screen.
struct Registration(WindowId, std::marker::PhantomData<*const ()>);

impl Drop for Registration {
    fn drop(&mut self) {
        // A thread that is ending may have dropped its loop already.
        let _ = DESKTOP.try_with(|desktop| {
            if let Some(Ok(desktop)) = &mut *desktop.borrow_mut() {
                desktop.handler.inputs.remove(&self.0);
                desktop.pump();
            }
        });
    }
}

/// A window that shows images, and reports the mouse and the keys. All of a program's windows belong to one thread, which
/// on macOS is the main one.
///
/// ```no_run
/// # use {umbel_lang::prelude::*, umbel_runtime::*, umbel_window::*};
/// # fn run(device: &Device, positions: &Buffer<Vec3>) -> Result<()> {
/// let mut window = Window::new(device, "Points", [960, 600])?;
/// let (mut canvas, mut camera) = (Canvas::new(device)?, Camera::new(Vec3::ONE, Vec3::ZERO));
/// while let Some(input) = window.update()? {
///     camera.control(&input);
///     let mut drawing = canvas.begin(&camera, input.size())?;
///     drawing.points(positions, 0.01, Vec3::new(0.1, 0.4, 0.9))?;
///     window.present(&drawing.finish()?)?;
/// }
/// # Ok(())
/// # }
/// ```
pub struct Window {
    swapchain: Swapchain,
    window: Arc<winit::window::Window>,
    registration: Registration,
}

impl fmt::Debug for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Window").field("swapchain", &self.swapchain).finish_non_exhaustive()
    }
}

impl Window {
    /// Opens a window whose inside is `size` pixels. With no display it is an [`Error::Unavailable`].
    pub fn new(device: &Device, title: &str, size: [u32; 2]) -> Result<Self> {
        check_size(size)?;
        let inside = PhysicalSize::new(size[0].max(1), size[1].max(1));
        let attributes = WindowAttributes::default().with_title(without_nul(title)).with_inner_size(inside);
        let window = Desktop::with(|desktop| {
            let window = desktop.open(attributes)?;
            desktop.handler.inputs.insert(window.id(), Input::default());
            Ok(Arc::new(window))
        })?;
        let registration = Registration(window.id(), std::marker::PhantomData);
        let mut swapchain = Swapchain::new(device, window.clone(), window.inner_size().into())?;
        let millihertz = window.current_monitor().and_then(|monitor| monitor.refresh_rate_millihertz());
        swapchain.refresh_rate = millihertz.filter(|&rate| rate > 0).map_or(60.0, |rate| f64::from(rate) / 1e3);
        Ok(Self { swapchain, window, registration })
    }

    /// Takes the events since the last call, and follows any change of size. It gives `None` once the user has closed
    /// the window.
    pub fn update(&mut self) -> Result<Option<Input>> {
        let input = Desktop::with(|desktop| {
            desktop.pump();
            Ok(desktop.handler.inputs.get_mut(&self.registration.0).map(Input::take))
        })?;
        let Some(mut input) = input.filter(|input| !input.closed) else { return Ok(None) };
        input.size = self.window.inner_size().into();
        self.swapchain.resize(input.size)?;
        Ok(Some(input))
    }

    /// Shows an image, as [`Swapchain::present`] does.
    pub fn present<X: Texel>(&mut self, image: &Image<X>) -> Result<()> {
        self.swapchain.present(image)
    }

    /// Changes the title.
    pub fn set_title(&self, title: &str) {
        self.window.set_title(&without_nul(title));
    }

    /// Its swapchain, which has the setting for vsync.
    pub fn swapchain(&mut self) -> &mut Swapchain {
        &mut self.swapchain
    }
}

/// winit panics on such a title.
fn without_nul(title: &str) -> String {
    title.replace('\0', " ")
}
