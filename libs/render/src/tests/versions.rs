//! Files that the first release wrote. They must never be written again: every release has to read them as they are.

use std::ops::Range;

use super::*;
use crate::stored::Format;

const SCENE_1: &[u8] = include_bytes!("files/version-1.scene");
const CHECKPOINT_1: &[u8] = include_bytes!("files/version-1.checkpoint");

/// It has every field and case of version 1, but the constant environment that the checkpoint's scene has.
fn survey() -> Scene {
    use Channel::*;
    let channels = [BaseColour, Metallic, Roughness, Normal, Emission, Specular, SpecularColour, Transmission];
    let more = [Clearcoat, ClearcoatRoughness, ClearcoatNormal, Sheen, SheenRoughness, Opacity, Glossiness];
    let samplers = [
        Sampler::per_axis(Filter::Nearest, [Address::Clamp, Address::Repeat]),
        Sampler::per_axis(Filter::Linear, [Address::Mirror, Address::Zero]),
        Sampler::new(Filter::Trilinear, Address::Repeat),
    ];
    let texture = |k: usize| Texture {
        sampler: samplers[k % 3],
        second_set: k > 7,
        transform: Mat3::from_translation(Vec2::new(k as f32, 0.5)),
        ..Texture::new(k % 2)
    };
    let textures = channels.into_iter().chain(more).zip((0..).map(texture)).collect();
    let mesh = Mesh {
        normals: vec![Vec3::Z; 4],
        tangents: vec![Vec4::new(1.0, 0.0, 0.0, -1.0); 4],
        second_uvs: vec![Vec2::new(0.25, 0.75); 4],
        colours: vec![Vec4::new(0.1, 0.2, 0.3, 0.4); 4],
        ..square()
    };
    let floats = Picture::new([1, 1], Pixels::Floats(vec![0.5, 1.0, 4.0, 1.0]));
    let light = |kind| Light::new(kind, Vec3::new(1.0, 2.0, 3.0), Vec3::Y, Vec3::NEG_Z);
    let mut scene = Scene {
        pictures: vec![Picture::new([2, 1], Pixels::Bytes((1..=8).collect())), floats.clone()],
        lights: [LightKind::Point, LightKind::Spot { inner: 0.1, outer: 0.2 }, LightKind::Directional]
            .map(light)
            .into(),
        environment: Environment::Map(floats),
        cameras: vec![
            Camera { name: "near".into(), aspect: Some(1.5), near: 0.1, far: 9.0, ..overhead() },
            Camera::new(Vec3::Z, Vec3::ZERO, Projection::Perspective(0.7)),
        ],
        ..Scene::default()
    };
    let painted = Material { textures, alpha: Alpha::Mask(0.3), clearcoat: 0.2, ..Material::metal(Vec3::X, 0.4) };
    scene.add(mesh, painted, Mat4::from_translation(Vec3::new(1.0, 2.0, 3.0)));
    scene.add(square(), Material { alpha: Alpha::Blend, ..Material::glass(1.33, 0.1) }, Mat4::IDENTITY);
    scene.add(square(), Material::lamp(Vec3::splat(7.0)), Mat4::IDENTITY);
    scene
}

fn overhead() -> Camera {
    Camera::new(Vec3::new(0.0, 0.0, 5.0), Vec3::ZERO, Projection::Orthographic(2.0))
}

/// The middle of the picture sees a black lamp, and its ends the background.
fn lamp() -> (Scene, Settings) {
    let mut scene = Scene { environment: Environment::Constant(Vec3::new(0.5, 1.0, 4.0)), ..Scene::default() };
    let material = Material { emission: Vec3::new(3.0, 2.0, 1.0), specular: 0.0, ..Material::matte(Vec3::ZERO) };
    scene.add(square(), material, Mat4::from_scale(Vec3::splat(4.0)));
    (scene, Settings { max_depth: 1, seed: 1 << 40, camera: Some(overhead()), layers: true, ..Settings::new([9, 1]) })
}

#[test]
fn a_scene_of_version_1_opens_and_keeps_its_fingerprint() {
    let scene = Scene::from_bytes(SCENE_1).unwrap();
    assert!(scene == survey(), "{scene:?}");
    assert!(scene.to_bytes() == SCENE_1, "checkpoints of this scene would be refused");
}

#[test]
fn a_checkpoint_of_version_1_opens_and_resumes() {
    let ((scene, settings), mut film) = (lamp(), Film::from_bytes(CHECKPOINT_1).unwrap());
    assert_eq!((film.settings(), film.ranges()), (&settings, &[0..2, 5..8][..]));
    let check = |film: &Film| {
        let pixel = |layer, x: usize| film.pixels(layer).unwrap()[x];
        assert_eq!((pixel(Layer::Radiance, 0), pixel(Layer::Depth, 0)), (Vec3::new(0.5, 1.0, 4.0), Vec3::INFINITY));
        assert_near(pixel(Layer::Depth, 4), Vec3::splat(5.0), 1e-3);
        assert_near(pixel(Layer::Normal, 4), Vec3::Z, 1e-3);
        assert_near(pixel(Layer::Radiance, 4), Vec3::new(3.0, 2.0, 1.0), 1e-3);
    };
    check(&film);
    Renderer::new(&device(), &scene, &settings).unwrap().add(&mut film, 0..9, |_| true).unwrap();
    assert_eq!(film.ranges(), [Range { start: 0, end: 9 }]);
    check(&film);
}

#[test]
fn a_later_field_is_named() {
    let later = std::collections::BTreeMap::from([("volumes", 0)]);
    let bytes = Format { magic: b"UMBELSCN", version: 1, name: "scene" }.write(&later);
    assert_refused(Scene::from_bytes(&bytes), "later release: unknown field `volumes`");
}
