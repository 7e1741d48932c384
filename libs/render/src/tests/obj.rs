//! OBJ and MTL files.

use super::*;

const OBJ: &str = "\
mtllib two words.mtl
v 0 0 0
v 2 0 0 # a comment
v 0.5 0.5 0
v 0 2 0
vt 0.25 1
vn 0 0 1
usemtl Material #25
f 2/1/1 3/1/1 \\
  4/1/1 1/1/1
usemtl mirror
s 1
f -4 -3 -1
";

const MTL: &str = "\
newmtl Material #25
  Kd 0 0 0
  Ks 0.25 0.25 0.25
  Ke 3
  d 0.5
  map_Kd -s 2 2 1 -clamp on maps\\..\\2 dots.png
newmtl mirror
  Kd 0.01 0.01 0.01
  Ks 0.9 0.8 0.7
  Ns 1000
  illum 5
";

fn load_texts(obj: &[u8], mtl: &str) -> Result<(Scene, Vec<String>)> {
    let mtl = mtl.replace("maps\\..", ".");
    load(&[("a.OBJ", obj), ("two words.mtl", mtl.as_bytes()), ("2 dots.png", &png(&[[9; 4], [200; 4]]))])
}

#[test]
fn faces_and_materials_are_read() {
    let (scene, warnings) = load_texts(OBJ.as_bytes(), MTL).unwrap();
    assert_eq!(warnings, [""; 0]);
    let ([dart, smooth], [paint, mirror]) = (&scene.meshes[..], &scene.materials[..]) else { panic!("{scene:?}") };
    let facing = |triangle| {
        let [a, b, c] = dart.corners(triangle);
        (b - a).cross(c - a).z / 2.0
    };
    assert_eq!(dart.triangles.iter().map(facing).collect::<Vec<_>>(), [0.5, 0.5]);
    assert_eq!((dart.uvs[0], &smooth.normals[..], smooth.uvs.len()), (Vec2::new(0.25, 0.0), &[Vec3::Z; 3][..], 0));
    assert_eq!((paint.base_colour, paint.emission), (Vec3::ONE.extend(0.5), Vec3::splat(3.0)));
    assert_eq!((paint.alpha, paint.specular, scene.pictures[0].size), (Alpha::Blend, 0.5, [2, 1]));
    assert_eq!(paint.textures[&Channel::BaseColour].transform.transform_point2(Vec2::X), Vec2::new(2.0, -1.0));
    assert_eq!((mirror.metallic, mirror.base_colour), (1.0, Vec4::new(0.9, 0.8, 0.7, 1.0)));

    let latin = [b"# caf\xe9\n", OBJ.as_bytes()].concat();
    let marked = format!("\u{feff}{}", OBJ.replace('\n', "\r\n"));
    for bytes in [latin, marked.into(), OBJ.replace('\n', "\r").into(), OBJ.replace("v ", "v\t ").into()] {
        assert_eq!(load_texts(&bytes, MTL).unwrap().0, scene);
    }
}

#[test]
fn faults_are_named_with_their_line() {
    for (old, new, words) in [
        ("f -4", "f -5", "line 13: the index -5 is out of range for 4 vertices"),
        ("2/1/1", "2/2/1", "the index 2 is out of range for 1 texture coordinates"),
        ("v 0 2 0", "v 0 2", "line 5: `v` needs 3 numbers"),
        ("0.5 0.5", "0,5 0,5", "line 4: `0,5` is not a finite number"),
        ("-3 -1\n", "-3", "line 13: a face needs 3 corners"),
    ] {
        assert_refused(load_texts(OBJ.replace(old, new).as_bytes(), MTL), words);
    }
    assert_refused(load_texts(OBJ.as_bytes(), &MTL.replace("2 dots", "gone")), "gone.png");
    assert_refused(load_texts(OBJ.as_bytes(), &MTL.replace("Ns 1000", "Ns high")), "two words.mtl: line 10");
    assert_refused(load_texts(b"hello", MTL), "not an OBJ file");
    let (scene, warnings) = load(&[("a.obj", OBJ.as_bytes())]).unwrap();
    assert!(scene.objects.len() == 2 && warnings[0].contains("two words.mtl"), "{warnings:?}");
}
