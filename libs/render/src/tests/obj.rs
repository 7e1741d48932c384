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

const QUAD: &str = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nusemtl a\nf 1 2 3\nusemtl b\nf 1 3 4\n";

#[test]
fn textures_are_found_where_exporters_leave_them() {
    let (obj, dot) = (format!("mtllib lib/a.mtl\n{QUAD}"), png(&[[128, 128, 255, 7]]));
    for (line, file) in [
        ("2 dot.png -bm 0.5", "lib/2 dot.png"),
        ("-bm 0.5 2 dot.png", "2 dot.png"),
        ("-mm 0 1 dot  -  copy.png -s 1 1 -bm 0.5", "dot  -  copy.png"),
        (r"-bm 0.5 C:\Users\me\car\Maps\dot.png", "maps/dot.png"),
        ("-bm 0.5 ../../../car/maps/dot.png", "maps/dot.png"),
    ] {
        let mtl = format!("newmtl a\nmap_Bump {line}\nmap_d {line}\nnewmtl b\nmap_d {line}\nmap_Ns gone.png\n");
        let (scene, warnings) =
            load(&[("a.obj", obj.as_bytes()), ("lib/a.mtl", mtl.as_bytes()), (file, &dot)]).unwrap();
        assert_eq!((scene.materials[0].normal_scale, scene.pictures.len()), (0.5, 2), "{line}");
        assert_eq!(warnings, ["`map_Ns` textures are left out"]);
    }
}

#[test]
fn nan_is_taken_for_no_normal_however_it_is_printed() {
    for nan in ["nan", "-nan(ind)", "1.#QNAN0", "-1.#IND00"] {
        let obj = format!("vn 0 0 1 # not nan\nvn {nan} {nan} {nan}\nvt 0 {nan}\n{QUAD}");
        let obj = obj.replace("f 1 2 3", "f 1/1/1 2/1/2 3/1/1");
        let (scene, _) = load(&[("a.obj", obj.as_bytes())]).unwrap();
        assert_eq!((&scene.meshes[0].normals[..2], scene.meshes[0].uvs[0]), (&[Vec3::Z, Vec3::ZERO][..], Vec2::ZERO));
        let obj = obj.replace("v 1 1 0", &format!("v 1 1 {nan}"));
        assert_refused(load(&[("a.obj", obj.as_bytes())]), "line 6: `v` has a number that is not finite");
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
