//! Pixels that share their paths.

use std::f32::consts::FRAC_PI_2;

use super::{transport::cube, *};

const SIZE: [u32; 2] = [10, 7];

/// So few pixels see it that those of one tile lie far apart, on surfaces of every kind.
fn yard() -> Scene {
    let mut scene = Scene { environment: Environment::sky(), ..Scene::default() };
    let place = |x: f32, y: f32, z: f32, scale: f32| {
        Mat4::from_scale_rotation_translation(Vec3::splat(scale), Quat::from_rotation_y(x), Vec3::new(x, y, z))
    };
    let flat = Mat4::from_rotation_x(-FRAC_PI_2);
    let mut veil = Material { alpha: Alpha::Blend, double_sided: true, ..Material::matte(Vec3::Y) };
    veil.base_colour.w = 0.5;
    let coated = Material { clearcoat: 1.0, clearcoat_roughness: 0.5, ..Material::plastic(Vec3::splat(0.8), 0.6) };
    scene.add(square(), Material::plastic(Vec3::splat(0.8), 0.6), place(0.0, 0.0, 0.0, 3.0) * flat);
    scene.add(square(), Material::matte(Vec3::X * 0.9), place(0.0, 1.0, -1.5, 1.5));
    scene.add(square(), veil, place(0.0, 0.6, 0.3, 0.7) * flat);
    scene.add(cube().smoothed(), coated, place(-1.0, 0.5, 0.0, 0.5));
    scene.add(cube(), Material::metal(Vec3::splat(0.9), 0.7), place(1.1, 0.4, -0.4, 0.4));
    scene.add(cube(), Material { absorption: Vec3::Z, ..Material::glass(1.3, 0.8) }, place(0.9, 0.31, 0.9, 0.3));
    scene.add(cube(), Material { emission: Vec3::ONE, ..Material::matte(Vec3::Z) }, place(0.0, 0.21, 1.2, 0.2));
    scene.cameras.push(Camera::new(Vec3::new(0.0, 2.0, 3.0), Vec3::Y * 0.4, Projection::Perspective(0.7)));
    scene
}

/// Its walls take the light of a lamp that the camera does not see.
fn room() -> Scene {
    let mut scene = Scene::default();
    scene.add(cube(), Material { double_sided: true, ..Material::matte(Vec3::splat(0.7)) }, Mat4::IDENTITY);
    scene.lights.push(Light::new(LightKind::Spot { inner: 0.3, outer: 0.6 }, Vec3::ONE, Vec3::ZERO, Vec3::Z));
    scene.cameras.push(Camera::new(Vec3::ZERO, Vec3::NEG_Z, Projection::Perspective(0.3)));
    scene
}

fn pixels(renderer: &mut Renderer, shares: bool, samples: std::ops::Range<u32>) -> Vec<Vec3> {
    renderer.shares = Some(shares);
    renderer.render(samples).unwrap().pixels(Layer::Radiance).unwrap()
}

#[test]
fn sharing_changes_the_mean_of_no_pixel() {
    let mut renderer = Renderer::new(&device(), &yard(), &Settings::new(SIZE)).unwrap();
    for max_depth in [2, 5] {
        renderer.set_settings(&Settings { max_depth, ..Settings::new(SIZE) }).unwrap();
        let [alone, shared] = [false, true].map(|shares| pixels(&mut renderer, shares, 0..4096));
        assert_ne!(alone, shared);
        // Both have the same paths, so the noise of what is not shared cancels.
        let mut total = Vec3::ZERO;
        for (&alone, &shared) in alone.iter().zip(&shared) {
            assert_near(shared, alone, 0.02);
            total += shared - alone;
        }
        assert_near(total / alone.len() as f32, Vec3::ZERO, 0.001);
    }
    for sample in 0..100 {
        let least = pixels(&mut renderer, true, sample..sample + 1).into_iter().fold(Vec3::ZERO, Vec3::min);
        assert_near(least, Vec3::ZERO, 1e-6);
    }
}

#[test]
fn pixels_share_where_that_lowers_the_noise() {
    let mut renderer = Renderer::new(&device(), &room(), &Settings::new([18, 13])).unwrap();
    let whole = renderer.render(0..40).unwrap();
    assert_eq!(renderer.shares, Some(true));
    let mut merged = renderer.render(21..40).unwrap();
    merged.merge(&renderer.render(0..21).unwrap()).unwrap();
    let [found, wanted] = [&merged, &whole].map(|film| film.pixels(Layer::Radiance).unwrap());
    found.iter().zip(&wanted).for_each(|(&found, &wanted)| assert_near(found, wanted, 1e-6));

    let [alone, shared] = [false, true].map(|shares| {
        let [a, b] = [0, 16].map(|first| pixels(&mut renderer, shares, first..first + 16));
        a.iter().zip(b).map(|(a, b)| a.distance_squared(b)).sum::<f32>()
    });
    assert!(5.0 * shared < alone, "{shared} against {alone}");

    // Every bounce finds the same light, and all the noise is at the edges.
    let mut scene = Scene { environment: Environment::Constant(Vec3::ONE), ..Scene::default() };
    scene.add(cube(), Material::matte(Vec3::splat(0.5)), Mat4::IDENTITY);
    let mut renderer = Renderer::new(&device(), &scene, &Settings::new([64, 48])).unwrap();
    renderer.render(0..1).unwrap();
    assert_eq!(renderer.shares, Some(false));
}
