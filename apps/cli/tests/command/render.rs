//! `umbel render`.

use std::{
    fs,
    io::Cursor,
    path::Path,
    process::{Command, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;
use umbel::ImageFile;
#[cfg(target_os = "linux")]
use umbel::render::Film;

fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.obj"), "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 2 3\nf 1 3 4\n").unwrap();
    folder
}

fn command(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_umbel"));
    command.current_dir(folder).env("UMBEL_DEVICE", "cpu").env("UMBEL_CACHE_DIR", env!("CARGO_TARGET_TMPDIR"));
    command.arg("render").args(arguments.split(' ')).stdout(Stdio::null()).stderr(Stdio::piped());
    command
}

/// The exit code and the complaints.
fn render(folder: &TempDir, arguments: &str) -> (i32, String) {
    let output = command(folder.path(), arguments).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
}

fn open(folder: &TempDir, name: &str) -> ImageFile<'static> {
    ImageFile::open(Cursor::new(fs::read(folder.path().join(name)).unwrap())).unwrap()
}

#[test]
fn the_built_in_scene_needs_no_file_and_a_dark_one_gets_a_sky() {
    let folder = folder();
    assert_eq!(render(&folder, "--width 32 --spp 2 --stats s.json"), (0, String::new()));
    assert_eq!(open(&folder, "render.png").size(), [32, 18]);
    let stats: Value = serde_json::from_slice(&fs::read(folder.path().join("s.json")).unwrap()).unwrap();
    assert!(stats["render_s"].as_f64() > Some(0.0) && stats["compile_s"].as_f64() > Some(0.0));

    let (code, note) = render(&folder, "a.obj --height 12 --spp 2");
    assert!(code == 0 && note.contains("a sky is added"), "{note}");
    assert_eq!(open(&folder, "render.png").size(), [16, 12]);
}

#[test]
fn ranges_rendered_apart_merge_to_the_same_picture() {
    let folder = folder();
    let run = |arguments: &str| render(&folder, &format!("a.obj --width 16 --background 1,2,3 {arguments}"));
    for arguments in [
        "--spp 128 -o whole.exr",
        "--spp 64 --checkpoint first",
        "--spp 64 --first-sample 64 --checkpoint second",
        "--spp 128 --resume second --resume first -o merged.exr",
    ] {
        assert_eq!(run(&format!("--exposure 0 {arguments}")), (0, String::new()));
    }
    let whole = open(&folder, "whole.exr").into_floats().unwrap();
    assert_eq!(whole[..3], [1.0, 2.0, 3.0]);
    assert_eq!(open(&folder, "merged.exr").into_floats().unwrap(), whole);
    assert!(run("--spp 1 --checkpoint first").1.contains("first exists and would be lost; add `--resume first`"));
    assert_eq!(run("--spp 65 --exposure 0 --checkpoint first --resume ./first"), (0, String::new()));
    assert!(run("--resume first --max-depth 3").1.contains("cannot resume first: it was rendered with a depth of 12"));
}

#[test]
#[cfg(target_os = "linux")]
fn an_interrupt_keeps_the_picture_and_a_checkpoint() {
    let (folder, arguments) = (folder(), "a.obj --width 16 --background 1,2,3");
    let child = command(folder.path(), &format!("{arguments} --spp 4000000000")).spawn().unwrap();
    let catches = || {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        assert!(!status.contains("zombie"), "it ended by itself");
        let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
        // The handler of SIGTERM is the last that is set.
        u64::from_str_radix(mask.trim(), 16).unwrap() & 1 << 14 != 0
    };
    while !catches() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    assert!(Command::new("sh").arg("-c").arg(format!("kill -INT {}", child.id())).status().unwrap().success());
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(130));
    assert!(String::from_utf8(output.stderr).unwrap().contains("--resume render.png.checkpoint"));
    assert_eq!(open(&folder, "render.png").size(), [16, 12]);

    let kept = Film::load_checkpoint(folder.path().join("render.png.checkpoint")).unwrap().samples();
    let more = format!("{arguments} --spp {} --resume render.png.checkpoint --checkpoint more", kept + 5);
    assert_eq!(render(&folder, &more).0, 0);
    assert_eq!(Film::load_checkpoint(folder.path().join("more")).unwrap().samples(), kept + 5);
}

#[test]
fn a_render_that_cannot_run_says_why_and_writes_nothing() {
    let folder = folder();
    for (arguments, reason) in [
        ("gone.glb", "cannot read gone.glb"),
        ("a.obj --environment gone.hdr", "gone.hdr"),
        ("a.obj --camera 3", "no camera `3`"),
        ("a.obj --width 100000", "the limit is 16384"),
        ("a.obj --max-depth 0", "the depth must be"),
        ("a.obj --background 1,2", "three numbers"),
        ("a.obj -o a.tiff", "must end in .png or .exr"),
        ("a.obj -o no/a.png", "cannot save no/a.png"),
        ("a.obj --checkpoint a.obj", "a.obj is given for two things"),
        ("a.obj --resume a.obj --background 1,1,1", "not a checkpoint"),
        ("a.obj --device abacus", "no device `abacus`"),
    ] {
        let (code, complaint) = render(&folder, arguments);
        assert!(code == 2 && complaint.contains(reason), "{arguments}: {code}, {complaint}");
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
