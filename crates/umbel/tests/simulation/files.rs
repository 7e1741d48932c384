//! OBJ, PLY, STL and Matrix Market, as other programs write them.

use std::{fs, path::PathBuf};

use fastrand::Rng;
use umbel::{geometry::Mesh, prelude::*, sparse::SparseMatrix};

use crate::{assert_near, assert_refused, device, matrices::dense, meshes::*};

fn with_file<R>(name: &str, bytes: impl AsRef<[u8]>, read: impl FnOnce(PathBuf) -> R) -> R {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    read(folder.path().join(name))
}

fn load(name: &str, bytes: impl AsRef<[u8]>) -> umbel::Result<Mesh> {
    with_file(name, bytes, Mesh::load)
}

/// The same text as other systems and editors save it.
fn spellings(text: &str) -> [Vec<u8>; 5] {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let latin = text.chars().map(|letter| letter as u8).collect();
    [text.into(), marked.into(), text.replace('\n', " \n\n").into(), text.trim_end().replace('\n', "\r").into(), latin]
}

const OBJ: &str = "# café\nv 2 0 0\nv .5 0.5 0 1 1 1\nv 0 2. 0\nv 0 0 0\nvn 0 0 1\nf 1//1 2//1 -2//1 -1//1\n";
const PLY: &str = "ply\nformat ascii 1.0\ncomment café\nelement vertex 4\nproperty float nx\nproperty double x\n\
    property float y\nproperty short z\nelement face 1\nproperty list uchar int vertex_index\nend_header\n\
    nan 2 0 0\n0 .5 5e-1 0\n0 0 2. 0\n0 0 0 0\n4 0 1 2 3\n";
const STL: &str = "solid café\nfacet normal nan nan nan\n outer loop\n  vertex 2 0 0\n  vertex .5 .5 0\n  vertex 0 0 0\n endloop\n\
    endfacet\nendsolid\nSOLID\nFACET NORMAL 0 0 1\nOUTER LOOP\nVERTEX 5E-1 .5 0\nVERTEX 0 2 0\nVERTEX -0 0 0\nENDLOOP\nENDFACET\nENDSOLID\n";

#[test]
fn a_concave_face_is_read_from_each_format() {
    let header = PLY.split_inclusive("end_header\n").next().unwrap().replace("ascii", "binary_big_endian");
    let mut binary = header.into_bytes();
    for (x, y) in [(2f64, 0f32), (0.5, 0.5), (0.0, 2.0), (0.0, 0.0)] {
        binary.extend([&b"\n\n\n\n"[..], &x.to_be_bytes(), &y.to_be_bytes(), &[0, 0]].concat());
    }
    binary.extend([4].into_iter().chain((0..4i32).flat_map(i32::to_be_bytes)));
    let texts =
        [("a.obj", OBJ), ("a.PLY", PLY), ("a.stl", STL)].map(|(name, text)| spellings(text).map(|bytes| (name, bytes)));
    for (name, bytes) in texts.into_iter().flatten().chain([("a.ply", binary)]) {
        let mesh = load(name, bytes).unwrap();
        let areas: Vec<_> = corners(&mesh).map(|[a, b, c]| (b - a).cross(c - a).z / 2.0).collect();
        assert_eq!((mesh.vertices.len(), areas), (4, vec![0.5, 0.5]), "{name}");
    }
}

#[test]
fn meshes_and_points_come_back() {
    let (mesh, folder) = (ring(&mut Rng::with_seed(6), 4), tempfile::tempdir().unwrap());
    let points = Mesh::new(mesh.vertices.clone(), Vec::new());
    for name in ["a.obj", "a.ply", "a.stl"] {
        let path = folder.path().join(name);
        let again = |mesh: &Mesh| mesh.save(&path).and_then(|()| Mesh::load(&path));
        assert_eq!(again(&Mesh::default()).unwrap(), Mesh::default());
        match name {
            "a.stl" => assert_refused(again(&points), "only triangles"),
            _ => assert_eq!([again(&points).unwrap(), again(&mesh).unwrap()], [points.clone(), mesh.clone()]),
        }
        let read = again(&mesh).unwrap();
        assert!(corners(&read).eq(corners(&mesh)) && read.vertices.len() == 16);
        assert_refused(Mesh::new(Vec::new(), vec![UVec3::Y]).save(&path), "triangle 0 names vertex 1");

        // A file that is cut short is never taken for a smaller mesh, as far as its format can tell.
        let mut bytes = fs::read(&path).unwrap();
        for len in (1..bytes.len()).step_by(13).filter(|_| name != "a.obj") {
            assert_refused(load(name, &bytes[..len]), name);
        }
        if name == "a.stl" {
            bytes[..6].copy_from_slice(b"solid ");
            assert_eq!(load(name, bytes).unwrap(), read);
        }
    }
}

#[test]
fn faults_in_meshes_are_named() {
    for (name, text, words) in [
        ("a.obj", OBJ.replace("-2//", "9//"), "a.obj: line 7: the index 9 is out of range for 4 vertices"),
        ("a.obj", OBJ.replace(".5 0.5", "0,5 0,5"), "line 3: `0,5` is not a finite number"),
        ("a.obj", PLY.into(), "not an OBJ file"),
        ("a.ply", PLY.replace("2 3\n", "2 -3\n"), "face 0: it names vertex -3, but there are 4"),
        ("a.ply", PLY.replace("nan 2", "0 nan"), "vertex 0 is [NaN, 0, 0]"),
        ("a.ply", PLY.replace("vertex 4", "vertex 4000000000000"), "vertex 4 of 4000000000000"),
        ("a.ply", PLY.replace("face 1", "face 0"), "more rows"),
        ("a.ply", PLY.replace("short z", "short w"), "lack `x`, `y` or `z`"),
        ("a.ply", PLY.replace("double", "real"), "Couldn't parse line. 'property real x'"),
        ("a.stl", STL.replace("2 0 0", "2 0"), "line 4: a vertex needs 3 numbers"),
        ("a.stl", STL.replace("ENDSOLID", ""), "cut short"),
        ("a.off", OBJ.into(), "must end in .obj, .ply or .stl"),
    ] {
        assert_refused(load(name, text), words);
    }
    assert_refused(Mesh::load("no such file.obj"), "no such file.obj");
}

#[test]
fn matrix_market_files_are_read_and_written() {
    let device = device();
    let load = |bytes: &[u8]| with_file("a.mtx", bytes, |path| SparseMatrix::<f32>::load(&device, path));
    let file = |rest: &str| format!("%%MatrixMarket matrix {rest}");
    let general = file("coordinate Real general\n% café\n2 3 3\n1 3 1.5D0\n2 1 -2\n1 3 1\n");
    for bytes in &spellings(&general)[1..3] {
        assert_eq!(dense(&load(bytes).unwrap()), [[0.0, 0.0, 2.5], [-2.0, 0.0, 0.0]]);
    }
    for (text, wanted) in [
        ("coordinate pattern symmetric\n2 2 2\n1 1\n2 1\n", [[1.0, 1.0], [1.0, 0.0]]),
        ("array integer general\n2 2\n1\n2\n3\n0\n", [[1.0, 3.0], [2.0, 0.0]]),
        ("array real skew-symmetric\n2 2\n5\n", [[0.0, -5.0], [5.0, 0.0]]),
    ] {
        assert_eq!(dense(&load(file(text).as_bytes()).unwrap()), wanted);
    }
    for (old, new, words) in [
        ("2 1 -2", "3 1 -2", "a.mtx: line 5: row 3 and column 1 are not in a matrix of 2 x 3"),
        ("2 1 -2", "2 1 1e50", "line 5: `1e50` is not a finite f32"),
        ("2 3 3", "2 3 99999999999", "it ends after 3 of its 99999999999 entries"),
        ("2 3 3", "2 3 2", "line 6: there are more than its 2 entries"),
        ("2 3 3", "99999999999 3 3", "up to 2147483648 rows"),
        ("Real", "complex", "only real"),
        ("general", "symmetric", "cannot be symmetric"),
        ("%%Matrix", "", "does not start with"),
    ] {
        assert_refused(load(general.replace(old, new).as_bytes()), words);
    }

    let (place, values) = (device.buffer_from(&[1]).unwrap(), device.buffer_from(&[0.1f32, 1e-30, 3.0, -4.0]).unwrap());
    let blocks = SparseMatrix::from_triplets([4, 6], [2, 2], &place, &place, &values).unwrap();
    let again =
        with_file("a.mtx", "", |path| blocks.save(&path).and_then(|()| SparseMatrix::<f32>::load(&device, path)));
    assert_eq!(dense(&again.unwrap()), dense(&blocks));
    assert_near(dense(&blocks)[3][2], 3.0, 0.0);
}
