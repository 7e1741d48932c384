//! Saved kernels as files, and their signatures. The `umbel` command's tests have those with compiled code.

use std::fs;

use umbel_lang::{
    prelude::*,
    signature::{Read, Uniform, Write},
};
use umbel_runtime::{SavedKernel, Shader, raw};

use crate::{device, refused};

/// Saved by the first release. It must never be saved again: every release has to open it as it is.
pub const VERSION_1: &[u8] = include_bytes!("../files/version-1.umbel");

#[kernel]
fn scale(values: &mut [f32], factor: Float) {
    values[dispatch_id().x] *= factor;
}

type Scale = Shader<(Write<Slice<f32>>, Uniform<f32>)>;

/// A file with these chunks and a right checksum.
pub fn file(chunks: &[(&[u8; 4], &[u8])]) -> Vec<u8> {
    let mut bytes = VERSION_1[..14].to_vec();
    for (name, content) in chunks {
        bytes.extend([&name[..], &(content.len() as u32).to_le_bytes(), content].concat());
    }
    bytes.extend(blake3::hash(&bytes).as_bytes());
    bytes
}

#[test]
fn a_file_keeps_the_kernel_and_its_lines() {
    let (device, folder) = (device(), tempfile::tempdir().unwrap());
    let path = folder.path().join("größe.umbel");
    SavedKernel::new(scale).unwrap().save(&path).unwrap();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    let saved = SavedKernel::open(&path).unwrap();
    assert_eq!((saved.name(), &*saved.signature()), ("scale", "mut buffer f32, f32"));

    let (shader, values): (Scale, _) = (device.load(&saved).unwrap(), device.buffer_from(&[1.0, 2.0]).unwrap());
    shader.dispatch(2, &values, 3.0).unwrap();
    assert_eq!(values.to_vec().unwrap(), [3.0, 6.0]);
    shader.dispatch(3, &values, 3.0).unwrap();
    refused(device.wait(), &["index 2 of `values`", "saved.rs:18:"]);
    refused(saved.save(folder.path().join("absent/scale.umbel")), &["absent"]);
    refused(SavedKernel::open(folder.path().join("other.umbel")), &["other.umbel"]);
}

#[test]
fn loading_checks_the_signature() {
    let (device, saved) = (device(), SavedKernel::new(scale).unwrap());
    let words = ["parameter `values` of kernel `scale` is `mut buffer f32`"];
    refused(device.load::<(Write<Slice<u32>>, Uniform<f32>)>(&saved), &words);
    refused(device.load::<(Read<Slice<f32>>, Uniform<f32>)>(&saved), &words);
    refused(device.load::<(Write<Array1<f32>>, Uniform<f32>)>(&saved), &words);
    refused(device.load::<(Write<Slice<f32>>, Uniform<Vec2>)>(&saved), &["`factor`", "expects `[f32; 2]`"]);
    refused(device.load::<(Write<Slice<f32>>,)>(&saved), &["takes (mut buffer f32, f32)"]);
    refused(device.load::<()>(&saved), &["expects ()"]);
}

#[test]
fn an_unchecked_kernel_loads_only_as_trusted() {
    let saved = SavedKernel::from_bytes(&file(&[(b"KERN", b"umbel_ir 1\nunchecked main {}")])).unwrap();
    refused(device().load::<()>(&saved), &["no bounds checks", "`unsafe`"]);
    // SAFETY: the kernel does nothing.
    unsafe { device().load_trusted::<()>(&saved) }.unwrap();
}

#[test]
fn any_damage_is_refused() {
    let good = SavedKernel::new(scale).unwrap().to_bytes().unwrap();
    for at in 0..good.len() {
        let mut flipped = good.clone();
        flipped[at] ^= 4;
        assert!(SavedKernel::from_bytes(&flipped).is_err() && SavedKernel::from_bytes(&good[..at]).is_err());
    }
    let as_text: Vec<_> = good.iter().copied().filter(|&byte| byte != b'\r').collect();
    refused(SavedKernel::from_bytes(&as_text), &["copied as text"]);
    refused(SavedKernel::from_bytes(b"\x89PNG\r\n\x1a\n"), &["not a saved kernel"]);
}

#[test]
fn later_versions_are_named_and_optional_parts_skipped() {
    let open = |chunks: &[(&[u8; 4], &[u8])]| SavedKernel::from_bytes(&file(chunks));
    let kernel = (b"KERN", &b"umbel_ir 1\nmain {}"[..]);
    open(&[(b"note", b"anything"), kernel, (b"code", b"of another shape")]).unwrap();
    refused(open(&[kernel, (b"MORE", b"")]), &["`MORE`", "later release"]);
    refused(open(&[(b"KERN", b"umbel_ir 2\nmain {}")]), &["version 2"]);
    refused(open(&[kernel, kernel]), &["one kernel"]);
    let mut later = file(&[kernel]);
    later[10] = 9;
    refused(SavedKernel::from_bytes(&later), &["version 9"]);
}

#[test]
fn limits_are_named() {
    let open = |ir: String| SavedKernel::from_bytes(&file(&[(b"KERN", format!("umbel_ir 1\n{ir}").as_bytes())]));
    refused(open(format!("main {{ {} }}", "block {".repeat(300) + &"}".repeat(300))), &["256"]);
    refused(open(format!("main {{ {}", "loop {".repeat(100_000))), &["nested more than"]);
    refused(open("param $a: buffer f32 main { store $a[0], 1.0 }".into()), &["`kernel`"]);
    refused(SavedKernel::from_bytes(&file(&[(b"note", &b""[..]); 5000])), &["at most 4096 parts"]);
    refused(raw::ir::text::from_stored(b"umbel_ir 1\nmain { barrier barrier }", 1).map_err(invalid), &["more than 1"]);

    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len((256 << 20) + 1).unwrap();
    refused(SavedKernel::open(huge.path()), &["at most 256 MiB"]);
}

fn invalid(error: impl ToString) -> umbel_runtime::Error {
    umbel_runtime::Error::Invalid(error.to_string())
}

/// A small sample of what `fuzz/` does at length: changes the text, and mends the checksum.
#[test]
fn mutated_files_are_refused_or_load() {
    let text = raw::ir::text::to_stored(SavedKernel::from_bytes(VERSION_1).unwrap().as_raw());
    let words: Vec<_> = text.split_inclusive([' ', '\n']).collect();
    let (device, mut rng, mut loaded) =
        (crate::probe::Probe { lowers: true, ..Default::default() }.open(), fastrand::Rng::with_seed(1), 0);
    for _ in 0..1500 {
        let (mut mutant, at) = (words.clone(), rng.usize(..words.len()));
        mutant[at] = [words[rng.usize(..words.len())], "", "0 ", "4294967295 "][rng.usize(..4)];
        if let Ok(saved) = SavedKernel::from_bytes(&file(&[(b"KERN", mutant.concat().as_bytes())])) {
            let outcome = raw::Shader::load(&device, &saved);
            assert!(!matches!(outcome, Err(umbel_runtime::Error::Internal(_))), "{outcome:?}");
            loaded += 1;
        }
    }
    assert!((20..1000).contains(&loaded), "{loaded}");
}

#[derive(Resources)]
struct Scene {
    weights: Slice<f32>,
    totals: Slice<f32>,
    gain: Float,
}

#[test]
fn bindless_arrays_groups_and_structures_of_arrays_load() {
    #[kernel]
    fn gather(slots: &Bindless, scene: &mut Scene, points: &mut Soa<Vec2>) {
        let i = dispatch_id().x;
        points[i].y = slots.buffer::<f32>(i)[0];
        scene.totals[i] = scene.weights[i] * scene.gain;
    }
    let device = device();
    let saved = SavedKernel::from_bytes(&SavedKernel::new(gather).unwrap().to_bytes().unwrap()).unwrap();
    assert_eq!(saved.signature(), "buffer [u32; 4] slots, buffer f32, mut buffer f32, f32, mut array 2 f32");
    let gather = device.load::<(Read<Bindless>, Write<Scene>, Write<Soa<Vec2>>)>(&saved).unwrap();
    let (slots, points) = (device.bindless_array(1).unwrap(), device.soa_buffer(1).unwrap());
    let (weights, totals) = (device.buffer_from(&[3.0f32]).unwrap(), device.buffer(1).unwrap());
    slots.set(0, &weights).unwrap();
    gather.dispatch(1, &slots, SceneArguments { weights: &weights, totals: &totals, gain: 2.0 }, &points).unwrap();
    assert_eq!((totals.to_vec().unwrap(), points.to_vec().unwrap()), (vec![6.0], vec![Vec2::new(0.0, 3.0)]));

    refused(device.load::<(Read<Bindless>, Read<Scene>, Write<Soa<Vec2>>)>(&saved), &["`scene.totals`"]);
    refused(device.load::<(Read<Bindless>, Write<Scene>, Read<Soa<Vec2>>)>(&saved), &["`points`"]);
    refused(device.load::<(Read<Slice<UVec4>>, Write<Scene>, Write<Soa<Vec2>>)>(&saved), &["`slots`"]);
}
