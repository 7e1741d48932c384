//! Plugins, as the command finds and loads them. `.ci/plugins` runs the whole suite on each.

use std::{
    env::consts::{DLL_PREFIX, DLL_SUFFIX},
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

fn library(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{DLL_PREFIX}umbel_backend_{name}{DLL_SUFFIX}"))
}

/// The exit code, and all that was printed.
fn umbel(folder: &Path, search_path: impl AsRef<OsStr>, arguments: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_umbel"));
    command.args(arguments.split(' ')).current_dir(folder).env("UMBEL_BACKEND_PATH", search_path);
    let output = command.output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn plugins_are_listed_and_pass_a_sample_of_the_suite() {
    let (built, folder) =
        (Path::new(env!("CARGO_BIN_EXE_umbel")).with_file_name("examples"), tempfile::tempdir().unwrap());
    let folder = folder.path();
    // A built-in back end would come before a plugin of its name.
    for (name, installed) in [("example", "sample"), ("cpu", "far_cpu")] {
        if std::os::unix::fs::symlink(library(&built, name), library(folder, installed)).is_err()
            || !library(folder, installed).exists()
        {
            return eprintln!("skipped: this needs `cargo build --workspace --examples`");
        }
        for filter in ["external/", "streams/a_fault", "threads/half_a_block"] {
            let (code, text) = umbel(folder, folder, &format!("check --device {installed} --filter {filter}"));
            assert!(code == 0 && text.ends_with(" 0 failed, 0 skipped\n"), "{text}");
        }
    }
    assert!(umbel(folder, folder, "devices").1.contains("sample: a small interpreter"));
    assert!(umbel(folder, folder, "check --device far_cpu --option lanes=3").1.contains("option `lanes` must be"));
    for search_path in ["", ".", ":./:"] {
        let (code, text) = umbel(folder, search_path, "check --device sample");
        assert!(code == 2 && text.contains("no device `sample`") && text.contains("UMBEL_BACKEND_PATH"), "{text}");
    }
}

#[test]
fn a_foreign_or_mismatched_library_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    fs::write(library(folder, "text"), "no library").unwrap();
    for (name, source) in [
        ("foreign", "int create_device(void) { return 0; }"),
        ("later", "int umbel_abi_version(void) { return 99; }"),
        ("partial", "int umbel_abi_version(void) { return 1; }"),
    ] {
        fs::write(folder.join("plugin.c"), source).unwrap();
        let mut build = Command::new("cc");
        build.args(["-shared", "-fPIC", "plugin.c", "-o"]).arg(library(folder, name)).current_dir(folder);
        assert!(build.status().unwrap().success());
    }
    let listing = umbel(folder, folder, "devices").1;
    for (name, reason) in [
        ("text", "cannot be loaded"),
        ("foreign", "does not export `umbel_abi_version`"),
        ("later", "is for version 99"),
        ("partial", "does not export `umbel_list_devices`"),
    ] {
        let (code, text) = umbel(folder, folder, &format!("check --device {name}"));
        assert!(code == 2 && text.contains(reason) && text.contains(&format!("umbel_backend_{name}")), "{text}");
        assert!(listing.contains(reason), "{listing}");
    }
    assert!(umbel(folder, folder, "check --device x/../text").1.contains("there is no device"));
}
