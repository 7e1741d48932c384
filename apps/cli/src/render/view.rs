//! `umbel render --view`.

use std::{
    sync::atomic::Ordering,
    thread,
    time::{Duration, Instant},
};

use umbel::{
    prelude::*,
    render::{Camera, Film, Projection, Renderer, Scene, Settings},
    window::{self, KeyCode, Window},
};

use super::{Arguments, catch_interrupts};

/// How long the camera must rest before the picture is rendered at its full size.
const REST: Duration = Duration::from_millis(150);
/// How long a frame may take while it moves.
const FRAME: Duration = Duration::from_millis(40);

/// The same view as a camera that circles a point about as far away as the scene's middle.
fn orbit(camera: &Camera, scene: &Scene) -> window::Camera {
    let (eye, forward) = (camera.transform.w_axis.truncate(), -camera.transform.z_axis.truncate().normalize());
    let [low, high] = scene.bounds().unwrap_or([Vec3::NEG_ONE, Vec3::ONE]);
    let distance = ((low + high) / 2.0 - eye).dot(forward).max(0.1 * low.distance(high)).max(1e-6);
    let mut orbit = window::Camera::new(eye, eye + forward * distance);
    match camera.projection {
        Projection::Perspective(angle) => orbit.field_of_view = angle,
        Projection::Orthographic(height) => orbit.field_of_view = 2.0 * (height / distance / 2.0).atan(),
        _ => {}
    }
    orbit
}

fn follow(first: &Camera, orbit: &window::Camera) -> Camera {
    let mut camera = first.clone();
    let axes = orbit.axes() * Mat3::from_diagonal(Vec3::new(1.0, -1.0, -1.0));
    (camera.transform, camera.near, camera.far) = (Mat4::from_mat3_translation(axes, orbit.eye()), 0.0, f32::INFINITY);
    if let Projection::Orthographic(height) = &mut camera.projection {
        *height = 2.0 * orbit.distance * (orbit.field_of_view / 2.0).tan();
    }
    camera
}

/// Gives the film of the last view that was rendered at full size.
pub fn show(device: &Device, scene: &Scene, mut settings: Settings, arguments: &Arguments) -> anyhow::Result<Film> {
    let mut window = Window::new(device, "Umbel", settings.size)?;
    let mut renderer = Renderer::new(device, scene, &settings)?;
    let first = settings.camera.clone().unwrap_or_else(|| scene.framing(settings.size));
    let (mut orbit, mut film) = (orbit(&first, scene), renderer.render(0..1)?);
    let exposure = arguments.exposure.unwrap_or_else(|| film.suggested_exposure());
    let upload =
        |film: &Film| device.image_from::<Float4>(Format::Rgba8Srgb, film.settings().size, &film.tone_mapped(exposure));
    let (mut picture, interrupted) = (upload(&film)?, catch_interrupts()?);
    // While the camera moves, a pixel of the picture covers a square of the window's with this side.
    let (mut moved, mut coarseness) = (None, 4);

    while let Some(input) = window.update()?.filter(|input| !input.was_pressed(KeyCode::Escape)) {
        if interrupted.load(Ordering::Relaxed) {
            break;
        }
        let (before, start) = (orbit, Instant::now());
        orbit.control(&input);
        if orbit != before || (input.size() != settings.size && !input.size().contains(&0)) {
            settings.camera = if orbit == before { settings.camera } else { Some(follow(&first, &orbit)) };
            settings.size = input.size().map(|side| side.max(1));
            let mut coarse = settings.clone();
            (coarse.size, coarse.layers) = (settings.size.map(|side| side.div_ceil(coarseness)), false);
            renderer.set_settings(&coarse)?;
            picture = upload(&renderer.render(0..1)?)?;
            let wanted = coarseness as f32 * start.elapsed().div_duration_f32(FRAME).sqrt();
            (moved, coarseness) = (Some(Instant::now()), (wanted.round() as u32).clamp(1, 16));
        } else if moved.map_or(film.samples() < arguments.spp, |moved: Instant| moved.elapsed() > REST) {
            if moved.take().is_some() {
                renderer.set_settings(&settings)?;
                film = renderer.film();
            }
            renderer.add(&mut film, 0..arguments.spp, |_| start.elapsed() < FRAME)?;
            picture = upload(&film)?;
            window.set_title(&format!(
                "Umbel: {} of {} samples on {}",
                film.samples(),
                arguments.spp,
                device.info().id
            ));
        } else {
            thread::sleep(FRAME / 4);
        }
        window.present(&picture)?;
    }
    Ok(film)
}
