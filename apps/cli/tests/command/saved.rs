//! Saved kernels with compiled code, and the subcommands for them.

use std::{
    env, fs,
    path::Path,
    process::{Command, Output},
};

use umbel::{
    Config, Context, SavedKernel, Variant,
    lang::signature::{Read, Write},
    prelude::*,
};

#[kernel]
fn tint(from: &Array2<f32>, to: &mut Array2<f32>, colour: &Image2d<Float4>) {
    let at = dispatch_id().xy();
    to[at] = 0.0;
    to[at] += from[at] + colour.read(uint2(0, 0)).x;
}

type Tint = (Read<Array2<f32>>, Write<Array2<f32>>, Read<Image2d<Float4>>);

fn umbel_in(folder: &Path, arguments: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_umbel")).args(arguments.split(' ')).current_dir(folder).output().unwrap()
}

fn printed(folder: &Path, arguments: &str) -> String {
    let output = umbel_in(folder, arguments);
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

/// LLVM is chosen once for a process, so this test runs itself again in one that has none.
#[test]
fn saved_code_runs_every_variant_with_no_llvm() {
    let Some(path) = env::var_os("SAVED_KERNEL") else {
        let (mut saved, folder) = (SavedKernel::new(tint).unwrap(), tempfile::tempdir().unwrap());
        let oldest = if cfg!(target_arch = "aarch64") { "cpu:neon" } else { "cpu:sse2" };
        saved.precompile(oldest, &Variant::new().with_format("colour", Format::R32Float)).unwrap();
        saved.save(folder.path().join("tint.umbel")).unwrap();
        let output = Command::new(env::current_exe().unwrap())
            .args(["--exact", "saved::saved_code_runs_every_variant_with_no_llvm"])
            .env("SAVED_KERNEL", folder.path().join("tint.umbel"))
            .env("UMBEL_LLVM", folder.path().join("absent"))
            .output()
            .unwrap();
        return assert!(String::from_utf8_lossy(&output.stdout).contains(" 1 passed"), "{output:?}");
    };
    let device = Context::new().create_device("cpu", &Config::new().with("cache_dir", "off")).unwrap();
    let saved = SavedKernel::open(path).unwrap();
    // SAFETY: this test saved the file.
    let (trusted, untrusted) = (unsafe { device.load_trusted::<Tint>(&saved) }.unwrap(), device.load::<Tint>(&saved));
    let colour = device.image_from(Format::R32Float, [1, 1], &[10.0f32]).unwrap();
    let (from, to) = (device.array_from([2, 2], &[1.0, 2.0, 3.0, 4.0]).unwrap(), device.array([2, 2]).unwrap());
    for (from, wanted) in
        [(&from, [11.0, 12.0, 13.0, 14.0]), (&from.transpose(), [11.0, 13.0, 12.0, 14.0]), (&to, [10.0; 4])]
    {
        trusted.dispatch([2, 2], from, &to, &colour).unwrap();
        assert_eq!(to.to_vec().unwrap(), wanted);
    }
    let other_format = device.image(Format::R8Unorm, [1, 1]).unwrap();
    let refusal = trusted.dispatch([2, 2], &from, &to, &other_format).unwrap_err().to_string();
    assert!(refusal.contains("other image formats") && refusal.contains("install LLVM"), "{refusal}");
    let refusal = untrusted.and_then(|shader| shader.dispatch([2, 2], &from, &to, &colour)).unwrap_err();
    assert!(refusal.to_string().contains("install LLVM"), "{refusal}");
}

#[test]
fn inspect_prints_each_stage_with_no_device() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    SavedKernel::new(tint).unwrap().save(folder.join("tint.umbel")).unwrap();
    assert!(printed(folder, "inspect tint.umbel").contains("array 2 f32, mut array 2 f32, image 2 f32"));
    for (choice, words) in [
        ("--target cpu:neon --stage s", "fadd"),
        ("--target cpu --stage lowered --overlap from=to", "aliases $from"),
        ("--target cuda:sm_90 --stage cu", "__global__"),
        ("--target metal --stage metal", "kernel void"),
        ("--target dx12", "numthreads"),
        ("--target vulkan --stage spv", "\x03\x02\x23\x07"),
    ] {
        let text = printed(folder, &format!("inspect tint.umbel --format colour=Rgba8Unorm {choice}"));
        assert!(text.contains(words), "{choice}: {text}");
    }
    for (choice, reason) in [
        ("--target metal", "give the format of `colour`"),
        ("--target metal --format colour=R32Uint", "reads as `f32`"),
        ("--target metal --format color=R8Unorm", "no image `color`"),
        ("--target metal --format colour=R8Unorm --stage ptx", r#"it has ["traced", "lowered""#),
        ("--target cpu:mmx", "no target `cpu:mmx`"),
        ("--target cuda:pascal", "as in `cuda:sm_90`"),
        ("--target abacus", "no target `abacus`"),
        ("--stage s", "needs a --target"),
    ] {
        let output = umbel_in(folder, &format!("inspect tint.umbel {choice}"));
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && complaint.contains(reason), "{choice}: {complaint}");
    }
}

#[test]
fn text_is_precompiled_as_windows_saves_it() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let text = "kernel one\nparam $out: mut buffer u32\nmain {\n  store $out[0u32], 1u32\n}\n";
    fs::write(folder.join("one.ir"), format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    printed(folder, "precompile one.ir --target cpu:neon --target vulkan --output one.umbel");
    let size = fs::metadata(folder.join("one.umbel")).unwrap().len();
    printed(folder, "precompile one.umbel --target cpu:neon --output one.umbel");
    assert_eq!(fs::metadata(folder.join("one.umbel")).unwrap().len(), size);
    assert!(printed(folder, "inspect one.umbel").ends_with("code for   cpu:neon\n"));
    assert_eq!(printed(folder, "inspect one.umbel --stage traced"), text);
}
