//! Windows, swapchains, and the mouse and keys.

use std::{num::NonZeroIsize, ptr::NonNull, sync::Arc};

use pyo3::{exceptions::PyValueError, prelude::*};
use umbel::{
    prelude::Float4,
    window::{self, KeyCode, MouseButton, raw_window_handle::*},
};

use super::plain::{Any, named, no_such_case};
use crate::{device::Device, errors::OrRaise, image::Image, stream::Stream, waiting::queue};

macro_rules! cases {
    ($list:ident: $ty:ident = $($case:ident)*) => {
        const $list: &[(&str, $ty)] = &[$((stringify!($case), $ty::$case)),*];
    };
}

cases! { BUTTONS: MouseButton = Left Right Middle Back Forward }
cases! { KEYS: KeyCode =
    Backquote Backslash BracketLeft BracketRight Comma Digit0 Digit1 Digit2 Digit3 Digit4 Digit5 Digit6 Digit7 Digit8
    Digit9 Equal IntlBackslash IntlRo IntlYen KeyA KeyB KeyC KeyD KeyE KeyF KeyG KeyH KeyI KeyJ KeyK KeyL KeyM KeyN
    KeyO KeyP KeyQ KeyR KeyS KeyT KeyU KeyV KeyW KeyX KeyY KeyZ Minus Period Quote Semicolon Slash AltLeft AltRight
    Backspace CapsLock ContextMenu ControlLeft ControlRight Enter SuperLeft SuperRight ShiftLeft ShiftRight Space Tab
    Convert KanaMode Lang1 Lang2 Lang3 Lang4 Lang5 NonConvert Delete End Help Home Insert PageDown PageUp ArrowDown
    ArrowLeft ArrowRight ArrowUp NumLock Numpad0 Numpad1 Numpad2 Numpad3 Numpad4 Numpad5 Numpad6 Numpad7 Numpad8
    Numpad9 NumpadAdd NumpadBackspace NumpadClear NumpadClearEntry NumpadComma NumpadDecimal NumpadDivide NumpadEnter
    NumpadEqual NumpadHash NumpadMemoryAdd NumpadMemoryClear NumpadMemoryRecall NumpadMemoryStore NumpadMemorySubtract
    NumpadMultiply NumpadParenLeft NumpadParenRight NumpadStar NumpadSubtract Escape Fn FnLock PrintScreen ScrollLock
    Pause BrowserBack BrowserFavorites BrowserForward BrowserHome BrowserRefresh BrowserSearch BrowserStop Eject
    LaunchApp1 LaunchApp2 LaunchMail MediaPlayPause MediaSelect MediaStop MediaTrackNext MediaTrackPrevious Power Sleep
    AudioVolumeDown AudioVolumeMute AudioVolumeUp WakeUp Meta Hyper Turbo Abort Resume Suspend Again Copy Cut Find Open
    Paste Props Select Undo Hiragana Katakana F1 F2 F3 F4 F5 F6 F7 F8 F9 F10 F11 F12 F13 F14 F15 F16 F17 F18 F19 F20
    F21 F22 F23 F24 F25 F26 F27 F28 F29 F30 F31 F32 F33 F34 F35
}

fn find<T: Copy>(cases: &[(&str, T)], name: &str) -> PyResult<T> {
    cases.iter().find(|(known, _)| *known == name).map_or_else(|| no_such_case(name), |&(_, case)| Ok(case))
}

#[pyclass(frozen, module = "umbel._native")]
pub struct Input(pub window::Input);

#[pymethods]
impl Input {
    #[staticmethod]
    fn key_names() -> Vec<&'static str> {
        KEYS.iter().map(|&(name, _)| name).collect()
    }

    fn size(&self) -> (u32, u32) {
        self.0.size().into()
    }

    fn cursor(&self) -> Option<(f32, f32)> {
        self.0.cursor().map(Into::into)
    }

    fn motion(&self) -> (f32, f32) {
        self.0.motion().into()
    }

    fn scroll(&self) -> f32 {
        self.0.scroll()
    }

    fn is_button_down(&self, button: &str) -> PyResult<bool> {
        Ok(self.0.is_button_down(find(BUTTONS, button)?))
    }

    fn was_clicked(&self, button: &str) -> PyResult<bool> {
        Ok(self.0.was_clicked(find(BUTTONS, button)?))
    }

    fn is_key_down(&self, key: &str) -> PyResult<bool> {
        Ok(self.0.is_key_down(find(KEYS, key)?))
    }

    fn was_pressed(&self, key: &str) -> PyResult<bool> {
        Ok(self.0.was_pressed(find(KEYS, key)?))
    }
}

/// The window of another toolkit, by the number that the system knows it by.
struct Foreign {
    window: NonZeroIsize,
    /// On X11, the address of a `Display`.
    display: usize,
}

impl HasWindowHandle for Foreign {
    fn window_handle(&self) -> Result<WindowHandle<'_>, HandleError> {
        let raw = if cfg!(windows) {
            Win32WindowHandle::new(self.window).into()
        } else if cfg!(target_vendor = "apple") {
            AppKitWindowHandle::new(NonNull::new(self.window.get() as *mut _).ok_or(HandleError::Unavailable)?).into()
        } else {
            XlibWindowHandle::new(self.window.get() as _).into()
        };
        // SAFETY: Python has no `unsafe`. `Swapchain`'s documentation asks its caller to keep the window open.
        Ok(unsafe { WindowHandle::borrow_raw(raw) })
    }
}

impl HasDisplayHandle for Foreign {
    fn display_handle(&self) -> Result<DisplayHandle<'_>, HandleError> {
        let raw = if cfg!(windows) {
            WindowsDisplayHandle::new().into()
        } else if cfg!(target_vendor = "apple") {
            AppKitDisplayHandle::new().into()
        } else {
            XlibDisplayHandle::new(NonNull::new(self.display as *mut _), 0).into()
        };
        // SAFETY: the package opens the display for this, and never closes it.
        Ok(unsafe { DisplayHandle::borrow_raw(raw) })
    }
}

enum Screen {
    Window(window::Window),
    Foreign(window::Swapchain),
}

/// A window of Umbel's or of another toolkit's, with its swapchain. The package keeps it to one thread.
#[pyclass(unsendable, module = "umbel._native")]
struct Surface(Option<Screen>);

fn closed() -> PyErr {
    PyValueError::new_err("the window is closed")
}

impl Surface {
    fn swapchain(&mut self) -> PyResult<&mut window::Swapchain> {
        match self.0.as_mut().ok_or_else(closed)? {
            Screen::Window(window) => Ok(window.swapchain()),
            Screen::Foreign(swapchain) => Ok(swapchain),
        }
    }
}

#[pymethods]
impl Surface {
    #[staticmethod]
    fn open(device: &Device, title: &str, size: Any<'_>) -> PyResult<Self> {
        Ok(Self(Some(Screen::Window(window::Window::new(&device.0, title, named("size", &size)?).or_raise()?))))
    }

    #[staticmethod]
    fn foreign(py: Python<'_>, device: &Device, window: NonZeroIsize, display: usize, size: Any<'_>) -> PyResult<Self> {
        let size = named("size", &size)?;
        let swapchain = queue(py, || window::Swapchain::new(&device.0, Arc::new(Foreign { window, display }), size))?;
        Ok(Self(Some(Screen::Foreign(swapchain))))
    }

    fn close(&mut self) {
        self.0 = None;
    }

    fn update(&mut self) -> PyResult<Option<Input>> {
        let Some(Screen::Window(window)) = &mut self.0 else { return Ok(None) };
        Ok(window.update().or_raise()?.map(Input))
    }

    fn set_title(&self, title: &str) -> PyResult<()> {
        let Some(Screen::Window(window)) = &self.0 else { return Err(closed()) };
        window.set_title(title);
        Ok(())
    }

    fn on(&mut self, stream: &Stream) -> PyResult<()> {
        match self.0.take().ok_or_else(closed)? {
            Screen::Foreign(swapchain) => self.0 = Some(Screen::Foreign(swapchain.on(&stream.0))),
            window => {
                self.0 = Some(window);
                return Err(PyValueError::new_err("a `Window` presents on the default stream"));
            }
        }
        Ok(())
    }

    fn is_native(&mut self) -> PyResult<bool> {
        Ok(self.swapchain()?.is_native())
    }

    fn size(&mut self) -> PyResult<(u32, u32)> {
        Ok(self.swapchain()?.size().into())
    }

    fn resize(&mut self, py: Python<'_>, size: Any<'_>) -> PyResult<()> {
        let (swapchain, size) = (self.swapchain()?, named("size", &size)?);
        queue(py, || swapchain.resize(size))
    }

    /// `vsync` and the refresh rate.
    fn pace(&mut self) -> PyResult<(bool, f64)> {
        self.swapchain().map(|swapchain| (swapchain.vsync, swapchain.refresh_rate))
    }

    fn present(&mut self, py: Python<'_>, image: &Image, pace: (bool, f64)) -> PyResult<()> {
        let swapchain = self.swapchain()?;
        (swapchain.vsync, swapchain.refresh_rate) = pace;
        queue(py, || swapchain.present(&umbel::Image::<Float4>::from_raw(image.0.clone())?))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Input>()?;
    module.add_class::<Surface>()
}
