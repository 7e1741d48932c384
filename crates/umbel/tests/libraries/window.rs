//! Real windows, judged by what the X server shows. winit has one event loop in a process, so each test needs its own.

use std::{
    env,
    process::Command,
    time::{Duration, Instant},
};

use fastrand::Rng;
use umbel::{
    prelude::*,
    window::{Camera, Input, KeyCode, MouseButton, Window},
};

use crate::{assert_refused, device};

const TITLE: &str = "Umbel's test";

#[test]
fn says_why_there_is_no_window() {
    if ["DISPLAY", "WAYLAND_DISPLAY", "WAYLAND_SOCKET"].into_iter().any(|name| env::var_os(name).is_some()) {
        return println!("skipped: there is a display");
    }
    let device = device();
    (0..2).for_each(|_| assert_refused(Window::new(&device, TITLE, [9, 9]), "DISPLAY"));
    assert_refused(Window::new(&device, TITLE, [1 << 20, 9]), "pixels");
}

fn output(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// Acts as the user would. `%1` is the window.
fn xdotool(actions: &str) {
    output(Command::new("xdotool").args(["search", "--sync", "--name", TITLE]).args(actions.split(' ')));
}

/// The window's red, green and blue, from the top left. A dump has a header of words, and ends with the pixels.
fn capture() -> Vec<[u8; 3]> {
    let dump = output(Command::new("xwd").args(["-silent", "-nobdrs", "-name", TITLE]));
    let [width, height] = [4, 5].map(|word| u32::from_be_bytes(dump.as_chunks().0[word]) as usize);
    dump[dump.len() - 4 * width * height..]
        .as_chunks()
        .0
        .iter()
        .map(|&[blue, green, red, _]| [red, green, blue])
        .collect()
}

/// Runs frames until one is as wanted, as the server and the device both work in their own time.
#[track_caller]
fn eventually(window: &mut Window, mut frame: impl FnMut(&mut Window, Option<Input>) -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        let input = window.update().unwrap();
        if frame(window, input) {
            return;
        }
        assert!(Instant::now() < deadline, "it never happened");
    }
}

#[track_caller]
fn assert_shows<X: umbel::lang::Texel>(window: &mut Window, image: &Image<X>, wanted: &[[u8; 3]]) {
    eventually(window, |window, _| {
        window.present(image).unwrap();
        capture() == wanted
    });
}

#[test]
#[ignore = "it moves the mouse and presses keys, so `.ci/window` gives it a screen of its own"]
fn shows_images_and_follows_the_user() {
    let (device, mut rng) = (device(), Rng::with_seed(12));
    let mut window = Window::new(&device, TITLE, [64, 48]).unwrap();
    assert_eq!(window.swapchain().is_native(), device.info().id.starts_with("vulkan"));

    for (size, format, vsync) in [
        ([64, 48], Format::Rgba8Unorm, true),
        ([131, 37], Format::Rgba8Srgb, true),
        ([131, 37], Format::Rgba8Unorm, false),
        ([40, 60], Format::Rgba8Unorm, false),
    ] {
        xdotool(&format!("windowsize %1 {} {}", size[0], size[1]));
        eventually(&mut window, |_, input| input.unwrap().size() == size);
        window.swapchain().vsync = vsync;
        let noise: Vec<_> = (0..size[0] * size[1]).map(|_| rng.u32(..).to_le_bytes()).collect();
        let wanted: Vec<_> = noise.iter().map(|&[red, green, blue, _]| [red, green, blue]).collect();
        assert_shows(&mut window, &device.image_from::<Float4>(format, size, &noise).unwrap(), &wanted);
    }

    let grey = device.image_from::<Float>(Format::R32Float, [2, 1], &[0.2f32; 2]).unwrap();
    let between_bars: Vec<_> = (0..40 * 60).map(|pixel| [if pixel / 40 / 20 == 1 { 51 } else { 0 }; 3]).collect();
    assert_shows(&mut window, &grey, &between_bars);
    assert_shows(&mut window, &device.image::<Float4>(Format::Rgba8Srgb, [0, 0]).unwrap(), &[[0; 3]; 40 * 60]);
    assert_refused(window.present(&device.image::<UInt>(Format::R32Uint, [1, 1]).unwrap()), "u32");

    // A drag across half the window's height is a quarter turn.
    let mut camera = Camera::new(Vec3::Z * 10.0, Vec3::ZERO);
    let mut act = |actions: &str, is_done: fn(&Input) -> bool| {
        xdotool(actions);
        eventually(&mut window, |_, input| {
            input.is_some_and(|input| {
                camera.control(&input);
                is_done(&input)
            })
        });
    };
    act("mousemove --window %1 35 7 mousedown 1", |input| input.was_clicked(MouseButton::Left));
    act("mousemove --window %1 5 7", |input| input.cursor() == Some(Vec2::new(5.0, 7.0)));
    act("mouseup 1", |input| !input.is_button_down(MouseButton::Left));
    act("click --window 0 4", |input| input.scroll() > 0.0);
    act("windowfocus --sync %1 keydown --window 0 w", |input| input.was_pressed(KeyCode::KeyW));
    act("getmouselocation", |input| input.is_key_down(KeyCode::KeyW) && !input.was_pressed(KeyCode::KeyW));
    act("keyup --window 0 w", |input| !input.is_key_down(KeyCode::KeyW));
    assert!(camera.distance < 10.0 && camera.eye().distance(Vec3::X * camera.distance) < 1e-4, "{camera:?}");

    // A second window comes and goes, and the first outlives it.
    Window::new(&device, "an\0other", [5, 5]).unwrap().present(&grey).unwrap();
    assert_shows(&mut window, &grey, &between_bars);
    xdotool("windowclose %1");
    eventually(&mut window, |_, input| input.is_none());
    device.wait().unwrap();
}
