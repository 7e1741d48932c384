//! C and C++ programs, built against the header and run with no LLVM to be found.

#![cfg(unix)]

#[path = "../examples/save_kernel.rs"]
#[allow(dead_code, reason = "its `main` is the example's")]
mod save_kernel;

use std::{env, path::Path, process::Command};

fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_saved_kernel_runs_from_c_with_no_llvm() {
    let (folder, test) = (tempfile::tempdir().unwrap(), env::current_exe().unwrap());
    // Cargo leaves the shared library beside this test.
    let (root, libraries) = (Path::new(env!("CARGO_MANIFEST_DIR")), test.parent().unwrap());
    let (program, saved) = (folder.path().join("program"), folder.path().join("advance.umbel"));
    save_kernel::save(&saved).unwrap();
    let build_and_run = |compiler: &str, standard: &str, source: &str| {
        let mut build = Command::new(compiler);
        build.args([standard, "-Wall", "-Wextra", "-Werror", "-pedantic", "-Iinclude", source]).current_dir(root);
        build.arg("-L").arg(libraries).args(["-lumbel_c", "-Xlinker", "-rpath", "-Xlinker"]).arg(libraries);
        succeeds(build.arg("-o").arg(&program));
        let mut run = Command::new(&program);
        succeeds(
            run.arg(&saved).env_clear().env("UMBEL_CACHE_DIR", "off").env("UMBEL_LLVM", folder.path().join("absent")),
        )
    };
    let printed = build_and_run("cc", "-std=c99", "examples/advance.c");
    assert_eq!(printed, "`advance` on cpu: the last particle is at (1998, -25, 0)\n");
    build_and_run("c++", "-std=c++11", "tests/every_function.cpp");
}
