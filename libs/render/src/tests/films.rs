//! Films, checkpoints, files, and scenes that are wrong.

use std::io::Cursor;

use umbel::ImageFile;

use super::*;

fn scene() -> Scene {
    let mut scene = Scene { environment: Environment::Constant(Vec3::new(0.5, 1.0, 4.0)), ..Scene::default() };
    scene.add(square(), Material::matte(Vec3::splat(0.7)), Mat4::IDENTITY);
    scene.add(square(), Material::matte(Vec3::X), Mat4::from_rotation_y(1.2));
    scene
}

#[test]
fn one_seed_gives_one_picture_however_the_work_is_shared() {
    let (scene, settings) = (scene(), Settings::new([37, 21]));
    let [mut alone, mut crew] = [1, 3].map(|threads| {
        let device =
            Context::new().create_device("cpu", &Config::new().with("cache_dir", "off").with("threads", threads));
        let scene = Scene::from_bytes(&scene.to_bytes()).unwrap();
        let mut renderer = Renderer::new(&device.unwrap(), &scene, &settings).unwrap();
        renderer.shares = Some(true);
        renderer
    });
    let whole = alone.render(0..150).unwrap();
    assert_eq!(crew.render(0..150).unwrap(), whole);

    let mut merged = crew.render(100..150).unwrap();
    merged.merge(&Film::from_bytes(&alone.render(7..41).unwrap().to_bytes()).unwrap()).unwrap();
    crew.add(&mut merged, 0..150, |_| false).unwrap();
    assert!((85..150).contains(&merged.samples()));
    crew.add(&mut merged, 0..150, |_| true).unwrap();
    assert_eq!(merged.ranges(), whole.ranges());
    let [found, wanted] = [&merged, &whole].map(|film| film.pixels(Layer::Radiance).unwrap());
    found.iter().zip(&wanted).for_each(|(&found, &wanted)| assert_near(found, wanted, 1e-5));

    assert_refused(merged.merge(&crew.render(149..151).unwrap()), "149..151 are there already");
    assert_eq!(merged.samples(), 150);
    crew.set_settings(&Settings { seed: 1 << 40, ..settings }).unwrap();
    let other = crew.render(0..150).unwrap();
    assert_ne!(other.pixels(Layer::Radiance).unwrap(), wanted);
    assert_refused(merged.merge(&other), "the seed 1099511627776, not 0");
    assert_eq!(crew.render(u32::MAX - 3..u32::MAX).unwrap().samples(), 3);
}

#[test]
fn files_hold_the_film() {
    let (folder, settings) = (tempfile::tempdir().unwrap(), Settings { layers: true, ..Settings::new([8, 6]) });
    let film = Renderer::new(&device(), &scene(), &settings).unwrap().render(0..4).unwrap();
    let open = |name: &str| ImageFile::open(Cursor::new(fs::read(folder.path().join(name)).unwrap())).unwrap();
    film.save(folder.path().join("a.EXR"), 3.0).unwrap();
    let saved: Vec<_> = open("a.EXR").into_floats().unwrap().chunks(4).map(Vec3::from_slice).collect();
    assert_eq!(saved, film.pixels(Layer::Radiance).unwrap());
    film.save(folder.path().join("a.png"), -3.0).unwrap();
    assert_eq!(open("a.png").into_bytes().unwrap()[..4], [71, 99, 188, 255]);
    assert_eq!(open("a.depth.png").size(), [8, 6]);
    assert_refused(film.save(folder.path().join("a.gif"), 0.0), "must end in .png or .exr");
    assert_refused(film.save(folder.path().join("no/a.png"), 0.0), "cannot save");

    let path = folder.path().join("checkpoint");
    film.save_checkpoint(&path).unwrap();
    assert_eq!(Film::load_checkpoint(&path).unwrap(), film);
    let mut bytes = film.to_bytes();
    assert_refused(Film::from_bytes(&bytes[..bytes.len() - 40]), "cut off or damaged");
    assert_refused(Film::from_bytes(&scene().to_bytes()), "not a checkpoint");
    bytes[300] ^= 1;
    assert_refused(Film::from_bytes(&bytes), "cut off or damaged");
    bytes[8] = 2;
    assert_refused(Film::from_bytes(&bytes), "has version 2");
}

#[test]
fn an_empty_scene_shows_its_background() {
    let scene = Scene { environment: Environment::Constant(Vec3::new(1.0, 2.0, 3.0)), ..Scene::default() };
    let film = Renderer::new(&device(), &scene, &Settings::new([3, 1])).unwrap().render(0..2).unwrap();
    assert_eq!(film.pixels(Layer::Radiance).unwrap(), [Vec3::new(1.0, 2.0, 3.0); 3]);
    assert_refused(film.pixels(Layer::Depth), "without layers");
}

#[test]
fn mistakes_in_a_scene_are_named() {
    let mistakes: [(fn(&mut Scene), _); 7] = [
        (|scene| scene.meshes[1].triangles[1][2] = 4, "mesh 1: triangle 1 has the indices [0, 2, 4]"),
        (|scene| scene.meshes[0].vertices[2].y = f32::NAN, "mesh 0: vertex 2"),
        (|scene| scene.meshes[0].uvs.truncate(3), "4 vertices but 3 texture coordinates"),
        (|scene| scene.objects[1].material = 2, "object 1: its material is 2"),
        (|scene| scene.materials[0].roughness = f32::NAN, "material 0: its roughness"),
        (|scene| _ = scene.materials[0].textures.insert(Channel::Sheen, Texture::new(0)), "has picture 0"),
        (|scene| scene.pictures.push(Picture { size: [2, 2], pixels: Pixels::Bytes(vec![0; 15]) }), "15 values"),
    ];
    let device = device();
    for (spoil, words) in mistakes {
        let mut scene = scene();
        spoil(&mut scene);
        assert_refused(Renderer::new(&device, &scene, &Settings::new([4, 4])), words);
    }
    assert_refused(Renderer::new(&device, &scene(), &Settings::new([16_000; 2])), "the limit is 33554432");
}

#[test]
fn faint_glowing_details_are_no_light() {
    let mut scene = Scene::default();
    let mut pixels = vec![0; 4 * 64 * 64];
    pixels[..4].fill(255);
    scene.pictures.push(Picture { size: [64, 64], pixels: Pixels::Bytes(pixels) });
    scene.add(square(), Material::lamp(Vec3::splat(0.01)), Mat4::IDENTITY);
    assert!(scene.has_light());
    scene.materials[0].emission = Vec3::ONE;
    scene.materials[0].textures.insert(Channel::Emission, Texture::new(0));
    assert!(!scene.has_light());
    scene.pictures[0].pixels = Pixels::Bytes(vec![200; 4 * 64 * 64]);
    assert!(scene.has_light());
}
