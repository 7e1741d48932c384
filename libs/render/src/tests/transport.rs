//! Scenes whose pictures are known in closed form.

use std::f32::consts::{FRAC_PI_2, PI, TAU};

use super::*;

/// A cube from -1 to 1, with its front outside.
pub(super) fn cube() -> Mesh {
    let turns = (0..4).map(|k| Quat::from_rotation_y(k as f32 * FRAC_PI_2));
    let (face, mut mesh) = (square(), Mesh::default());
    for turn in turns.chain([FRAC_PI_2, -FRAC_PI_2].map(Quat::from_rotation_x)) {
        let first = mesh.vertices.len() as u32;
        mesh.triangles.extend(face.triangles.iter().map(|triangle| triangle + first));
        mesh.vertices.extend(face.vertices.iter().map(|&corner| (turn * (corner + Vec3::Z)).round()));
    }
    mesh
}

/// Far apart along x, so that they do not light each other.
const SPACING: f32 = 1000.0;

fn station(index: usize, z: f32) -> Mat4 {
    Mat4::from_translation(Vec3::new(index as f32 * SPACING, 0.0, z))
}

/// The mean of a layer over a small patch round a point, as seen along -z.
fn probe(renderer: &mut Renderer, at: Vec3, layer: Layer, samples: u32) -> Vec3 {
    let mut settings = renderer.settings().clone();
    settings.camera = Some(Camera::new(at, at - Vec3::Z, Projection::Orthographic(0.01)));
    renderer.set_settings(&settings).unwrap();
    mean(&renderer.render(0..samples).unwrap(), layer)
}

fn mean(film: &Film, layer: Layer) -> Vec3 {
    let pixels = film.pixels(layer).unwrap();
    pixels.iter().sum::<Vec3>() / pixels.len() as f32
}

fn renderer(scene: &Scene, max_depth: u32, layers: bool) -> Renderer {
    Renderer::new(&device(), scene, &Settings { max_depth, layers, ..Settings::new([8, 8]) }).unwrap()
}

#[test]
fn a_glowing_room_gains_one_bounce_with_each_segment() {
    let (albedo, emission) = (Vec3::new(0.2, 0.5, 0.8), Vec3::new(1.0, 2.0, 0.5));
    let mut scene = Scene::default();
    scene.add(cube(), Material { emission, ..Material::matte(albedo) }, Mat4::from_scale(Vec3::new(1.0, -2.0, 3.0)));
    scene.cameras.push(Camera::new(Vec3::splat(0.3), Vec3::ZERO, Projection::Perspective(2.0)));
    let mut renderer = renderer(&scene, 1, false);
    for max_depth in [1, 2, 3, 6, 200] {
        renderer.set_settings(&Settings { max_depth, ..Settings::new([16, 16]) }).unwrap();
        let wanted = emission * (1.0 - albedo.powf(max_depth as f32)) / (1.0 - albedo);
        assert_near(mean(&renderer.render(0..256).unwrap(), Layer::Radiance) / wanted, Vec3::ONE, 0.01);
    }
}

#[test]
fn white_objects_vanish_in_a_furnace_and_tinted_glass_absorbs() {
    let white = Material::plastic(Vec3::ONE, 0.4);
    let materials = [
        Material::metal(Vec3::ONE, 0.8),
        Material::glass(1.5, 0.0),
        Material::glass(1.7, 0.5),
        Material { transmission: 1.0, ..white.clone() },
        Material { clearcoat: 1.0, sheen: Vec3::ONE, sheen_roughness: 0.5, ..white },
    ];
    let mut scene = Scene { environment: Environment::Constant(Vec3::ONE), ..Scene::default() };
    let turned = Mat4::from_rotation_x(0.5) * Mat4::from_rotation_y(0.6);
    for (index, material) in materials.iter().enumerate() {
        scene.add(cube(), material.clone(), station(index, 0.0) * turned);
    }
    let absorption = Vec3::new(0.1, 0.4, 1.0);
    scene.add(cube(), Material { absorption, ..Material::glass(1.5, 0.0) }, station(materials.len(), 0.0));
    let mut renderer = renderer(&scene, 400, false);
    let mut look =
        |index| probe(&mut renderer, station(index, 5.0).transform_point3(Vec3::splat(0.1)), Layer::Radiance, 512);
    (0..materials.len()).for_each(|index| assert_near(look(index), Vec3::ONE, 0.02));
    // Light crosses the slab once, twice or more, and 4% turns back at each face.
    let once = (-2.0 * absorption).exp();
    assert_near(look(materials.len()), 0.04 + 0.96 * 0.96 * once / (1.0 - 0.04 * once), 0.005);
}

#[test]
fn lights_with_no_size_follow_their_laws() {
    let mut scene = Scene::default();
    scene.add(square(), Material::matte(Vec3::ONE), Mat4::from_scale(Vec3::splat(50.0)));
    let (above, spot) = (Vec3::Z * 2.0, LightKind::Spot { inner: 0.3, outer: 0.9 });
    scene.lights = vec![
        Light { range: 5.0, ..Light::new(LightKind::Point, Vec3::X * 8.0, above, Vec3::ZERO) },
        Light::new(spot, Vec3::Y * 8.0, above, Vec3::NEG_Z),
        Light::new(LightKind::Directional, Vec3::Z * 3.0, Vec3::ZERO, Vec3::new(-3.0, 0.0, -4.0)),
    ];
    scene.add(square(), Material::matte(Vec3::ZERO), Mat4::from_translation(Vec3::new(23.0, 0.0, 4.0)));
    let mut renderer = renderer(&scene, 2, false);
    for x in [0.0f32, 1.5, 3.0, 20.0] {
        let distance = x.hypot(2.0);
        let (cosine, window) = (2.0 / distance, (1.0 - (distance / 5.0).powi(4)).max(0.0));
        let cone = ((cosine - 0.9f32.cos()) / (0.3f32.cos() - 0.9f32.cos())).clamp(0.0, 1.0).powi(2);
        let near = Vec2::new(window, cone) * 8.0 * cosine / (distance * distance);
        let wanted = near.extend(if x == 20.0 { 0.0 } else { 3.0 * 0.8 }) / PI;
        assert_near(probe(&mut renderer, Vec3::new(x, 0.0, 1.0), Layer::Radiance, 256), wanted, 0.004);
    }
}

#[test]
fn a_map_lights_a_wall_by_its_integral() {
    let mut scene = Scene { environment: Environment::sky(), ..Scene::default() };
    let Environment::Map(picture) = scene.environment.clone() else { panic!("the sky is a map") };
    let [width, height] = picture.size;
    let share = |at: u32| {
        let (x, y) = (at % width, at / width);
        let (longitude, sine) =
            (((x as f32 + 0.5) / width as f32 - 0.5) * TAU, ((y as f32 + 0.5) / height as f32 * PI).sin());
        picture.colour(x, y) * (sine * longitude.sin()).max(0.0) * sine * TAU / (width * height) as f32
    };
    scene.add(square(), Material::matte(Vec3::ONE), Mat4::IDENTITY);
    let found = probe(&mut renderer(&scene, 2, false), Vec3::Z, Layer::Radiance, 256);
    assert_near(found, (0..width * height).map(share).sum(), 0.005);
}

#[test]
fn holes_backs_and_textures_show_what_they_should() {
    let mut scene = Scene { environment: Environment::Constant(Vec3::Z), ..Scene::default() };
    let pixels = Pixels::Bytes(vec![255, 0, 0, 255, 188, 255, 0, 64]);
    scene.pictures.push(Picture { size: [1, 2], pixels });
    let texture = Texture { sampler: Sampler::new(Filter::Nearest, Address::Clamp), ..Texture::new(0) };
    let poster = Material { unlit: true, textures: [(Channel::BaseColour, texture)].into(), ..Material::default() };
    for (index, alpha) in [Alpha::Opaque, Alpha::Mask(0.5), Alpha::Blend].into_iter().enumerate() {
        scene.add(square(), Material { alpha, ..poster.clone() }, station(index, 0.0));
    }
    let away = Mat4::from_scale(Vec3::new(-1.0, 1.0, -1.0));
    scene.add(square(), Material::lamp(Vec3::X), station(3, 0.0) * away);
    scene.add(square(), Material::lamp(Vec3::X), station(4, 0.0) * away);
    scene.add(square(), Material::lamp(Vec3::Y), station(4, 0.0));
    scene.add(square(), Material::lamp(Vec3::ONE), station(5, 0.0) * Mat4::from_scale(Vec3::new(-1.0, 1.0, 1.0)));

    let mut renderer = renderer(&scene, 1, false);
    let mut look =
        |index: usize, y: f32| probe(&mut renderer, Vec3::new(index as f32 * SPACING, y, 1.0), Layer::Radiance, 256);
    let lower = Vec3::new(0.5029, 1.0, 0.0);
    (0..3).for_each(|index| assert_near(look(index, 0.5), Vec3::X, 1e-4));
    assert_near(look(0, -0.5), lower, 1e-3);
    assert_near(look(1, -0.5), Vec3::Z, 1e-4);
    assert_near(look(2, -0.5), Vec3::Z.lerp(lower, 64.0 / 255.0), 0.015);
    [Vec3::Z, Vec3::Y, Vec3::ONE]
        .iter()
        .zip(3..)
        .for_each(|(&wanted, index)| assert_near(look(index, 0.0), wanted, 1e-4));
}

#[test]
fn lights_of_every_kind_add_up() {
    let (mut scene, mut rng) = (Scene::default(), fastrand::Rng::with_seed(5));
    scene.add(square(), Material::matte(Vec3::ONE), Mat4::IDENTITY);
    scene.lights.push(Light::new(LightKind::Directional, Vec3::Z * PI, Vec3::ZERO, Vec3::NEG_Z));
    let mut wanted = Vec3::Z;
    // Tiles of a ceiling, with more triangles than there are clusters, and lamps under it.
    for (x, y) in (-14..14).flat_map(|x| (-14..14).map(move |y| (x, y))).filter(|&(x, y)| x != 0 || y != 0) {
        let (centre, strength) = (Vec3::new(x as f32 * 0.1, y as f32 * 0.1, 1.0), rng.f32().powi(4) * 10.0);
        let place = Mat4::from_translation(centre) * Mat4::from_scale(Vec3::new(0.04, -0.04, -0.04));
        scene.add(square(), Material { double_sided: rng.bool(), ..Material::lamp(Vec3::X * strength) }, place);
        wanted.x += strength * 0.08 * 0.08 / (PI * centre.length().powi(4));
        if x == y {
            scene.lights.push(Light::new(LightKind::Point, Vec3::Y * 0.1, centre / 2.0, Vec3::ZERO));
            wanted.y += 0.4 / (PI * centre.length().powi(3));
        }
    }
    assert_near(probe(&mut renderer(&scene, 2, false), Vec3::Z * 0.1, Layer::Radiance, 2048) / wanted, Vec3::ONE, 0.01);
}

#[test]
fn a_veil_lets_its_share_of_a_lamp_through() {
    let mut scene = Scene::default();
    let lamp = Mat4::from_translation(Vec3::Z) * Mat4::from_rotation_x(PI);
    let mut veil = Material { alpha: Alpha::Blend, ..Material::matte(Vec3::ZERO) };
    veil.base_colour.w = 0.25;
    scene.add(square(), Material::matte(Vec3::ONE), Mat4::IDENTITY);
    scene.add(square(), Material::lamp(Vec3::ONE), lamp);
    scene.add(square(), veil, station(0, 0.5));
    // The form factor of a square whose half side is its distance.
    let wanted = 4.0 / PI * 0.5f32.sqrt() * 0.5f32.sqrt().atan() * 0.75;
    assert_near(
        probe(&mut renderer(&scene, 2, false), Vec3::Z * 0.1, Layer::Radiance, 512),
        Vec3::splat(wanted),
        0.005,
    );
}

#[test]
fn layers_have_mapped_normals_with_or_without_tangents_and_instancing() {
    let leaning = Vec3::new(0.36, 0.48, 0.8);
    let pixels = Pixels::Floats((leaning * 0.5 + 0.5).extend(1.0).to_array().into());
    let mut material = Material::matte(Vec3::new(0.2, 0.4, 0.8));
    material.textures.insert(Channel::Normal, Texture::new(0));
    let mut given = square().smoothed();
    (given.tangents, given.colours) = (vec![Vec4::new(1.0, 0.0, 0.0, 1.0); 4], vec![Vec4::splat(0.5); 4]);
    let mirror = Mat4::from_scale(Vec3::new(-1.0, 2.0, 0.5));
    for is_crowded in [false, true] {
        let mut scene = Scene { pictures: vec![Picture { size: [1, 1], pixels: pixels.clone() }], ..Scene::default() };
        for (index, mut mesh) in [square(), given.clone()].into_iter().enumerate() {
            // Many uses of a large mesh stay instances.
            mesh.triangles.resize(if is_crowded { 1 << 12 } else { 2 }, UVec3::ZERO);
            let object = scene.add(mesh, material.clone(), station(2 * index, -1.0));
            scene.objects.push(Object { transform: station(2 * index + 1, -1.0) * mirror, ..object });
            let crowd = (0..if is_crowded { 1 << 10 } else { 0 }).map(|z| station(9, z as f32));
            scene.objects.extend(crowd.map(|transform| Object { transform, ..object }));
        }
        let mut renderer = renderer(&scene, 1, true);
        for (index, x) in [1.0, -1.0, 1.0, -1.0].into_iter().enumerate() {
            let mut look = |layer| probe(&mut renderer, station(index, 2.0).w_axis.truncate(), layer, 2);
            assert_near(look(Layer::Normal), leaning * Vec3::new(x, 1.0, 1.0), 1e-4);
            assert_near(look(Layer::Albedo), Vec3::new(0.2, 0.4, 0.8) / (1 + index / 2) as f32, 1e-5);
            assert_near(look(Layer::Depth), Vec3::splat(3.0), 1e-4);
        }
    }
}

#[test]
fn a_kernel_holds_only_the_materials_that_are_used() {
    let size_of_kernel = |scene: &Scene| {
        let folder = tempfile::tempdir().unwrap();
        let config = Config::new().with("cache_dir", "off").with("dump", folder.path().display());
        Renderer::new(&Context::new().create_device("cpu", &config).unwrap(), scene, &Settings::new([1, 1])).unwrap();
        let paths = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path());
        let listings = paths.filter(|path| path.to_string_lossy().ends_with(".lowered.ir"));
        let mut listings = listings.map(|path| fs::read_to_string(path).unwrap());
        listings.find(|listing| listing.contains("barrier")).unwrap().lines().count()
    };
    let mut scene = Scene { environment: Environment::Constant(Vec3::ONE), ..Scene::default() };
    scene.add(square(), Material::matte(Vec3::ONE), Mat4::IDENTITY);
    let matte = size_of_kernel(&scene);
    scene.materials.push(Material { clearcoat: 1.0, ..Material::glass(1.5, 0.2) });
    assert_eq!(size_of_kernel(&scene), matte);
    scene.objects[0].material = 1;
    assert!(size_of_kernel(&scene) > matte + 500);
}
