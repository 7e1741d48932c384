//! The library through its public API, on the device that `UMBEL_DEVICE` names, by default `cpu`.

mod films;
mod gltf;
mod obj;
mod sharing;
mod transport;
mod versions;

use std::{env, fs};

use umbel::{Config, Context, Device, Result, prelude::*};

use crate::*;

pub(crate) fn device() -> Device {
    let name = env::var("UMBEL_DEVICE").unwrap_or_else(|_| "cpu".into());
    Context::new().create_device(&name, &Config::new().with("cache_dir", "off")).unwrap()
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, words: &str) {
    let Err(error) = result else { panic!("it should be refused with `{words}`") };
    assert!(error.to_string().contains(words), "`{error}` does not say `{words}`");
}

#[track_caller]
fn assert_near(found: Vec3, wanted: Vec3, tolerance: f32) {
    assert!(found.abs_diff_eq(wanted, tolerance), "{found} is not within {tolerance} of {wanted}");
}

/// A square from -1 to 1 that faces +z, with its texture upright.
fn square() -> Mesh {
    let corners = [[-1.0, -1.0], [1.0, -1.0], [1.0, 1.0], [-1.0, 1.0]].map(Vec2::from);
    let mut mesh =
        Mesh::new(corners.map(|corner| corner.extend(0.0)).into(), vec![UVec3::new(0, 1, 2), UVec3::new(0, 2, 3)]);
    mesh.uvs = corners.map(|corner| corner * Vec2::new(0.5, -0.5) + 0.5).into();
    mesh
}

/// Loads the first of these files, with the others beside it.
fn load(files: &[(&str, &[u8])]) -> Result<(Scene, Vec<String>)> {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, bytes)).unwrap();
    }
    Scene::load(folder.path().join(files[0].0))
}

/// A PNG file of one row.
fn png(pixels: &[[u8; 4]]) -> Vec<u8> {
    use image::{ExtendedColorType, ImageEncoder, codecs::png::PngEncoder};
    let (mut bytes, width) = (Vec::new(), pixels.len() as u32);
    PngEncoder::new(&mut bytes).write_image(pixels.as_flattened(), width, 1, ExtendedColorType::Rgba8).unwrap();
    bytes
}
