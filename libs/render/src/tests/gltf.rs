//! glTF files, good and bad.

use std::path::Path;

use umbel::lang::bytes;

use super::*;

const TRIANGLE: &str = r#"{
    "asset": {"version": "2.0"},
    "scenes": [{"nodes": [0]}],
    "nodes": [{"children": [1], "translation": [0, 0, 5]}, {"mesh": 0, "scale": [2, 2, 2]}],
    "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "indices": 1, "material": 0}]}],
    "materials": [{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}],
    "textures": [{"source": 0}],
    "images": [{"uri": "red%20dot.png"}],
    "accessors": [
        {"bufferView": 0, "componentType": 5126, "count": 3, "type": "VEC3"},
        {"bufferView": 1, "componentType": 5121, "count": 3, "type": "SCALAR"},
        {"bufferView": 1, "byteOffset": 4, "componentType": 5121, "count": 3, "type": "VEC4"},
        {"bufferView": 1, "byteOffset": 16, "componentType": 5121, "normalized": true, "count": 3, "type": "VEC4"}
    ],
    "bufferViews": [{"buffer": 0, "byteLength": 36}, {"buffer": 0, "byteOffset": 36, "byteLength": 28}],
    "buffers": [{"uri": "a.bin", "byteLength": 64}]
}"#;

fn buffer() -> Vec<u8> {
    let (joints, weights) = ([0, 1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0], [255, 0, 0, 0, 0, 255, 0, 0, 100, 100, 0, 0]);
    [&bytes::of(&[Vec3::ZERO, Vec3::X, Vec3::Y])[..], &[0, 1, 2, 0], &joints, &weights].concat()
}

fn load_text(json: &[u8]) -> Result<(Scene, Vec<String>)> {
    let dot = png(&[[255, 0, 0, 255]]);
    load(&[("a.gltf", json), ("a.bin", &buffer()), ("red dot.png", &dot), ("cut.png", &dot[..dot.len() - 20])])
}

fn edited(edits: &[(&str, &str)]) -> Result<(Scene, Vec<String>)> {
    let edit = |json: String, (old, new): &(&str, &str)| {
        assert!(json.contains(old), "{old}");
        json.replacen(old, new, 1)
    };
    load_text(edits.iter().fold(TRIANGLE.into(), edit).as_bytes())
}

fn glb() -> Vec<u8> {
    let json = TRIANGLE.replace(r#""uri": "a.bin", "#, "");
    let chunk = |kind: &[u8], body: &[u8]| [&(body.len() as u32).to_le_bytes(), kind, body].concat();
    let body = [chunk(b"JSON", &[json.as_bytes(), &[0; 3]].concat()), chunk(b"BIN\0", &buffer())].concat();
    [&b"glTF\x02\0\0\0"[..], &(body.len() as u32 + 12).to_le_bytes(), &body].concat()
}

#[test]
fn every_way_of_saving_gives_one_scene() {
    let (scene, warnings) = edited(&[]).unwrap();
    assert_eq!((scene.bounds(), warnings.len()), (Some([Vec3::Z * 5.0, Vec3::new(2.0, 2.0, 5.0)]), 0));
    assert!(scene.pictures[0].pixels == Pixels::Bytes(vec![255, 0, 0, 255]) && !scene.has_light());
    let wide: Vec<u8> = "\u{feff}".encode_utf16().chain(TRIANGLE.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    for bytes in [glb(), wide, format!("\u{feff}{}", TRIANGLE.replace('\n', "\r\n")).into()] {
        assert_eq!(load_text(&bytes).unwrap().0, scene);
    }
    for edit in [
        ("red%20dot.png", "red dot.png"),
        ("red%20dot.png", r"C:\\Users\\me\\RED DOT.PNG"),
        ("a.bin", r".\\a.bin"),
        (r#""count": 3"#, r#""count": 3.0, "sparse": null"#),
        (r#""scenes": [{"nodes": [0]}],"#, ""),
        (r#""indices": 1,"#, r#""mode": 5,"#),
    ] {
        assert_eq!(edited(&[edit]).unwrap().0, scene, "{edit:?}");
    }
}

#[test]
fn faults_are_named() {
    let second_parent = r#""scale": [2, 2, 2]}, {"children": [1]}"#;
    let huge = r#"{"componentType": 5126, "count": 4000000000"#;
    let draco = r#""extensionsRequired": ["KHR_draco_mesh_compression"], "scenes""#;
    for (old, new, words) in [
        ("red%20dot.png", "gone.png", "gone.png"),
        ("red%20dot.png", "cut.png", "`images[0]` (cut.png)"),
        ("red%20dot.png", "https://example.com/a.png", "nothing is fetched"),
        ("red%20dot.png", ".", "not a file"),
        (r#""byteLength": 64"#, r#""byteLength": 65"#, "(a.bin) is cut off: it has 64 of 65 bytes"),
        (r#""byteLength": 28"#, r#""byteLength": 29"#, "`bufferViews[1]` ends at byte 65"),
        (r#""count": 3"#, r#""count": 4"#, "`accessors[0]` ends at byte 48"),
        (r#""count": 3"#, r#""count": 2"#, "`meshes[0].primitives[0]`: triangle 0 has the indices [0, 1, 2]"),
        (r#""count": 3"#, r#""count": "3""#, "`accessors[0].count` must be a whole number"),
        (r#""material": 0"#, r#""material": 7"#, "`meshes[0].primitives[0].material` is 7, out of range"),
        (r#""POSITION": 0"#, r#""POSITION": 1"#, "has the type `SCALAR`"),
        (r#""mesh": 0"#, r#""children": [0]"#, "cycle"),
        (r#""mesh": 0"#, r#""children": [1]"#, "cycle: `nodes[1]`"),
        (r#""scale": [2, 2, 2]}"#, second_parent, "`nodes[1]` is a child of both"),
        (r#"{"bufferView": 0, "componentType": 5126, "count": 3"#, huge, "4000000000 vertices, and the limit"),
        (r#""scenes""#, draco, "KHR_draco_mesh_compression"),
        (r#""mesh": 0"#, r#""rotation": [1e999, 0, 0, 1]"#, "the transform of `nodes[1]` is not finite"),
        (r#""2.0""#, r#""1.0""#, "glTF 1.0"),
    ] {
        assert_refused(edited(&[(old, new)]), words);
    }
    let (_, warnings) = edited(&[(r#""scenes""#, r#""extensionsUsed": ["KHR_materials_fur"], "scenes""#)]).unwrap();
    assert_eq!(warnings, ["the extension KHR_materials_fur is not supported, and is ignored"]);
    assert_refused(load_text(b""), "it is empty");
    assert_refused(load_text(format!("{{\"a\": {}", "[".repeat(100_000)).as_bytes()), "depth");
}

#[test]
fn no_damage_causes_a_panic() {
    let (whole, mut rng) = (glb(), fastrand::Rng::with_seed(3));
    for len in (4..whole.len()).step_by(37) {
        assert_refused(load_text(&whole[..len]), "cut off");
    }
    let digits: Vec<_> = TRIANGLE.match_indices(char::is_numeric).map(|(at, _)| at).collect();
    let mut refused = 0;
    for _ in 0..300 {
        let (mut json, at) = (TRIANGLE.to_string(), digits[rng.usize(..digits.len())]);
        json.replace_range(at..=at, ["0", "1", "3", "-1", "4294967295", "1e39", "[]", "null"][rng.usize(..8)]);
        refused += u32::from(load_text(json.as_bytes()).is_err());
    }
    assert!((100..290).contains(&refused), "{refused}");
}

#[test]
fn morph_targets_and_skins_take_their_default_pose() {
    let targets = (r#""material": 0}]"#, r#""targets": [{"POSITION": 0}]}], "weights": [0.5]"#);
    let positions = |edits: &[_]| edited(edits).unwrap().0.meshes[0].vertices.clone();
    assert_eq!(positions(&[targets]), [Vec3::ZERO, Vec3::X * 1.5, Vec3::Y * 1.5]);
    assert_eq!(positions(&[targets, (r#""mesh": 0"#, r#""mesh": 0, "weights": [2]"#)])[1], Vec3::X * 3.0);

    let skin = [
        (r#""mesh": 0"#, r#""mesh": 0, "skin": 0"#),
        (r#""POSITION": 0"#, r#""POSITION": 0, "JOINTS_0": 2, "WEIGHTS_0": 3"#),
        (r#"[2, 2, 2]}],"#, r#"[2, 2, 2]}, {"translation": [1, 0, 0]}], "skins": [{"joints": [0, 2]}],"#),
    ];
    let (scene, _) = edited(&skin).unwrap();
    assert_eq!(scene.objects[0].transform, Mat4::IDENTITY);
    let wanted = [Vec3::Z * 5.0, Vec3::X * 2.0, Vec3::new(0.5, 1.0, 2.5)];
    scene.meshes[0].vertices.iter().zip(wanted).for_each(|(&found, wanted)| assert_near(found, wanted, 1e-5));
    assert_refused(edited(&[skin[0], skin[1], skin[2], ("[0, 2]", "[0]")]), "holds 1, out of range for 1 joints");
}

#[test]
fn extensions_reach_the_scene() {
    let material = r#"{"emissiveFactor": [1, 0.5, 0], "alphaMode": "MASK", "extensions": {
        "KHR_materials_emissive_strength": {"emissiveStrength": 4}, "KHR_materials_ior": {"ior": 1.3},
        "KHR_materials_transmission": {"transmissionFactor": 0.7}, "KHR_materials_specular": {"specularFactor": 0.2},
        "KHR_materials_volume": {"thicknessFactor": 1, "attenuationDistance": 2, "attenuationColor": [1, 0.5, 0.25]},
        "KHR_materials_sheen": {"sheenColorFactor": [0, 1, 0], "sheenRoughnessTexture": {"index": 0, "extensions": {
            "KHR_texture_transform": {"offset": [0, 1], "rotation": 1.57079633, "scale": [0.5, 0.5], "texCoord": 1}}}},
        "KHR_materials_clearcoat": {"clearcoatFactor": 0.9}}, "pbr"#;
    let node = r#""mesh": 0, "camera": 0, "extensions": {"KHR_lights_punctual": {"light": 0},
        "EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": 0}}}"#;
    let root = r#""cameras": [{"type": "orthographic", "orthographic": {"xmag": 3, "ymag": 2, "znear": 0, "zfar": 9}}],
        "extensions": {"KHR_lights_punctual": {"lights": [{"type": "spot", "intensity": 3, "spot": {}}]}}, "scenes""#;
    let (scene, _) = edited(&[(r#"{"pbr"#, material), (r#""mesh": 0"#, node), (r#""scenes""#, root)]).unwrap();
    let Material { emission, alpha, ior, transmission, specular, solid, sheen, clearcoat, .. } = scene.materials[0];
    assert_eq!((emission, alpha, solid, sheen), (Vec3::new(4.0, 2.0, 0.0), Alpha::Mask(0.5), true, Vec3::Y));
    assert_eq!([ior, transmission, specular, clearcoat], [1.3, 0.7, 0.2, 0.9]);
    assert_near((-2.0 * scene.materials[0].absorption).exp(), Vec3::new(1.0, 0.5, 0.25), 1e-6);
    let texture = scene.materials[0].textures[&Channel::SheenRoughness];
    assert!(texture.second_set);
    assert_near(texture.transform * Vec3::new(1.0, 0.0, 1.0), Vec3::new(0.0, 0.5, 1.0), 1e-6);

    let places: Vec<_> =
        scene.objects.iter().map(|object| object.transform.w_axis.truncate() - Vec3::Z * 5.0).collect();
    assert_eq!(places, [Vec3::ZERO, Vec3::X * 2.0, Vec3::Y * 2.0]);
    assert_eq!((scene.cameras[0].projection, scene.cameras[0].aspect), (Projection::Orthographic(4.0), Some(1.5)));
    let cone = LightKind::Spot { inner: 0.0, outer: std::f32::consts::FRAC_PI_4 };
    assert_eq!(scene.lights, [Light::new(cone, Vec3::splat(3.0), Vec3::Z * 5.0, Vec3::Z * -2.0)]);
}

#[test]
fn primitives_take_only_their_own_from_a_shared_list_of_vertices() {
    // 2²⁶ vertices that are zero, but for three. The first primitive uses vertices 0, 1 and 2, and the second 0, 255, 0.
    let shared = r#"{"componentType": 5126, "count": 67108864, "type": "VEC3", "sparse": {"count": 3,
        "indices": {"bufferView": 1, "componentType": 5121}, "values": {"bufferView": 0}}},
        {"bufferView": 1, "byteOffset": 15, "componentType": 5121, "count": 3, "type": "SCALAR"}],
        "bufferViews""#;
    let second = r#""material": 0}, {"attributes": {"POSITION": 4}, "indices": 5}"#;
    let edits = [
        ("}\n    ],\n    \"bufferViews\"", &*format!("}}, {shared}")),
        (r#""POSITION": 0"#, r#""POSITION": 4"#),
        (r#""material": 0}"#, second),
    ];
    let (scene, _) = edited(&edits).unwrap();
    assert_eq!(scene.meshes[0], edited(&[]).unwrap().0.meshes[0]);
    assert_eq!(scene.meshes[1], Mesh::new(vec![Vec3::ZERO; 2], vec![UVec3::Y]));

    let (scene, _) =
        edited(&[(r#""count": 3"#, r#""count": 4"#), (r#""byteLength": 36"#, r#""byteLength": 48"#)]).unwrap();
    assert_eq!(scene.meshes[0].vertices, [Vec3::ZERO, Vec3::X, Vec3::Y]);
}

#[test]
fn a_material_can_use_any_two_sets_of_coordinates() {
    let edits = [
        (r#""count": 3, "type": "VEC4""#, r#""count": 3, "type": "VEC2""#),
        (r#""POSITION": 0"#, r#""POSITION": 0, "TEXCOORD_3": 2"#),
        (r#"{"index": 0}"#, r#"{"index": 0, "texCoord": 3}"#),
        (r#"{"pbr"#, r#"{"normalTexture": {"index": 0, "texCoord": 2}, "emissiveTexture": {"index": 0}, "pbr"#),
    ];
    for (edits, complaints) in [(&edits[..3], 0), (&edits, 1)] {
        let (scene, warnings) = edited(edits).unwrap();
        assert!(scene.materials[0].textures[&Channel::BaseColour].second_set);
        assert_eq!(scene.meshes[0].second_uvs, [Vec2::Y, Vec2::ZERO, Vec2::Y]);
        assert_eq!(warnings.len(), complaints);
        assert!(warnings.iter().all(|warning| warning.contains("takes TEXCOORD_2 in place of TEXCOORD_0")));
    }
}

#[test]
fn an_image_that_is_listed_twice_is_read_once() {
    let (scene, _) = edited(&[
        (r#"{"pbr"#, r#"{"emissiveTexture": {"index": 1}, "pbr"#),
        (r#"{"source": 0}"#, r#"{"source": 0}, {"source": 1}"#),
        (r#""images": ["#, r#""images": [{"uri": "red%20dot.png"}, "#),
    ])
    .unwrap();
    assert_eq!((scene.pictures.len(), scene.materials[0].textures.len()), (1, 2));
}

#[test]
fn a_camera_or_light_that_cannot_work_is_left_out() {
    let node = r#"[2, 2, 2]}, {"scale": [0, 0, 0], "camera": 0, "extensions": {"KHR_lights_punctual": {"light": 0}}}"#;
    let root = r#""cameras": [{"type": "perspective", "perspective": {"yfov": 1, "znear": 1}}],
        "extensions": {"KHR_lights_punctual": {"lights": [{"type": "directional"}]}}, "scenes": [{"nodes": [0, 2]}]"#;
    let (scene, warnings) = edited(&[("[2, 2, 2]}", node), (r#""scenes": [{"nodes": [0]}]"#, root)]).unwrap();
    assert_eq!(scene, edited(&[]).unwrap().0);
    assert_eq!(warnings[0], "`cameras[0]` on `nodes[2]` is left out: its transform gives it no direction");
    assert!(warnings[1].ends_with("lights[0]` on `nodes[2]` is left out: it has no direction"), "{warnings:?}");
}

#[test]
fn sample_models_have_their_triangles() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/gltf");
    if !folder.exists() {
        return eprintln!("skipped: there is no {}", folder.display());
    }
    for (name, triangles) in [
        ("BoxInterleaved.glb", 12),
        ("SimpleSparseAccessor.gltf", 12),
        ("Fox/Fox.gltf", 576),
        ("MeshPrimitiveModes/MeshPrimitiveModes.gltf", 16),
        ("Unicode❤♻Test/Unicode❤♻Test.gltf", 2),
    ] {
        let (scene, _) = Scene::load(folder.join(name)).unwrap();
        assert_eq!(
            scene.objects.iter().map(|object| scene.meshes[object.mesh].triangles.len()).sum::<usize>(),
            triangles
        );
    }
}
