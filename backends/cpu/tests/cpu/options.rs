//! Bad options, and machines with no usable LLVM.

use std::{env, process::Command};

use umbel_backend::Backend;

use crate::{open, parse, run};

#[test]
fn bad_options_are_named() {
    for (key, value) in [("threads", "0"), ("threads", "9999"), ("lanes", "12"), ("isa", "mmx"), ("colour", "red")] {
        let message = open("cpu", &[(key, value)]).unwrap_err().to_string();
        assert!(message.contains(key), "{message}");
    }
    assert!(open("cpu:3", &[]).unwrap_err().to_string().contains("cpu:3"));
}

/// The library is chosen once for a process, so each case runs this test again in a new one.
#[test]
fn a_missing_or_foreign_llvm_says_what_to_install() {
    if let Ok(expected) = env::var("EXPECTED_ERROR") {
        let outcome = open("cpu", &[]).and_then(|device| run(&device, &parse("kernel nothing main {}"), [1; 3], &[]));
        let message = outcome.unwrap_err().to_string();
        assert!(umbel_cpu::Cpu.devices().unwrap_err().to_string().contains(&expected));
        return assert!(message.contains(&expected) && message.contains("install LLVM"), "{message}");
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("text.so"), "not a library").unwrap();
    for (file, expected) in [("absent.so", "which is no file"), ("text.so", "is no usable LLVM")] {
        let output = Command::new(env::current_exe().unwrap())
            .args(["--exact", "options::a_missing_or_foreign_llvm_says_what_to_install"])
            .env("UMBEL_LLVM", folder.path().join(file))
            .env("EXPECTED_ERROR", expected)
            .output()
            .unwrap();
        let log = String::from_utf8_lossy(&output.stdout);
        assert!(log.contains("1 passed"), "{log}");
    }
}
