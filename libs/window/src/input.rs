//! The mouse and the keys.

use std::collections::HashSet;

use umbel_lang::prelude::Vec2;
use winit::{
    event::{KeyEvent, MouseButton, MouseScrollDelta, WindowEvent},
    keyboard::{KeyCode, PhysicalKey},
};

/// A touchpad's pixels that count as one click of a wheel.
const PIXELS_PER_CLICK: f32 = 40.0;

/// What the user is doing, and has done since the [`Window::update`](crate::Window::update) before the last. Positions
/// are in pixels from the window's top left. A key is named by its place on a US keyboard.
#[derive(Clone, Debug, Default)]
pub struct Input {
    pub(crate) size: [u32; 2],
    pub(crate) closed: bool,
    cursor: Option<Vec2>,
    motion: Vec2,
    scroll: f32,
    buttons: HashSet<MouseButton>,
    clicked: HashSet<MouseButton>,
    keys: HashSet<KeyCode>,
    pressed: HashSet<KeyCode>,
}

impl Input {
    /// The window's size in pixels.
    pub fn size(&self) -> [u32; 2] {
        self.size
    }

    /// Where the cursor is, if that is over the window or it drags from there.
    pub fn cursor(&self) -> Option<Vec2> {
        self.cursor
    }

    /// How far the cursor has moved, since any button last went down.
    pub fn motion(&self) -> Vec2 {
        self.motion
    }

    /// The wheel's clicks away from the user.
    pub fn scroll(&self) -> f32 {
        self.scroll
    }

    /// Whether a button is held, or was at some time.
    pub fn is_button_down(&self, button: MouseButton) -> bool {
        self.buttons.contains(&button) || self.was_clicked(button)
    }

    /// Whether a button has gone down.
    pub fn was_clicked(&self, button: MouseButton) -> bool {
        self.clicked.contains(&button)
    }

    /// Whether a key is held, or was at some time.
    pub fn is_key_down(&self, key: KeyCode) -> bool {
        self.keys.contains(&key) || self.was_pressed(key)
    }

    /// Whether a key has gone down. Its repeats do not count.
    pub fn was_pressed(&self, key: KeyCode) -> bool {
        self.pressed.contains(&key)
    }

    /// Gives what has gathered, and keeps only what lasts.
    pub(crate) fn take(&mut self) -> Self {
        let gathered = self.clone();
        (self.motion, self.scroll, self.clicked, self.pressed) = Default::default();
        gathered
    }

    pub(crate) fn note(&mut self, event: WindowEvent) {
        match event {
            WindowEvent::CloseRequested | WindowEvent::Destroyed => self.closed = true,
            WindowEvent::CursorMoved { position, .. } => {
                let cursor = Vec2::new(position.x as f32, position.y as f32);
                self.motion += cursor - self.cursor.replace(cursor).unwrap_or(cursor);
            }
            WindowEvent::CursorLeft { .. } if self.buttons.is_empty() => self.cursor = None,
            WindowEvent::MouseWheel { delta: MouseScrollDelta::LineDelta(_, clicks), .. } => self.scroll += clicks,
            WindowEvent::MouseWheel { delta: MouseScrollDelta::PixelDelta(pixels), .. } => {
                self.scroll += pixels.y as f32 / PIXELS_PER_CLICK;
            }
            WindowEvent::MouseInput { state, button, .. } if state.is_pressed() => {
                // When frames are slow, the way to the start of a drag would otherwise be part of it.
                self.motion = Vec2::ZERO;
                self.buttons.insert(button);
                self.clicked.insert(button);
            }
            WindowEvent::MouseInput { button, .. } => _ = self.buttons.remove(&button),
            WindowEvent::KeyboardInput {
                event: KeyEvent { physical_key: PhysicalKey::Code(key), state, .. }, ..
            } => {
                if !state.is_pressed() {
                    self.keys.remove(&key);
                } else if self.keys.insert(key) {
                    self.pressed.insert(key);
                }
            }
            // Their release will go to another window.
            WindowEvent::Focused(false) => (self.keys, self.buttons) = Default::default(),
            _ => {}
        }
    }
}
