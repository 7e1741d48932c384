//! The `umbel` command, as a user runs it.

#[cfg(unix)]
mod plugins;
#[cfg(feature = "cpu")]
mod render;
#[cfg(all(feature = "cpu", feature = "cuda", feature = "wgpu"))]
mod saved;

use std::process::Command;

use serde_json::Value;

/// The exit code, the output and the complaints.
fn umbel(arguments: &str) -> (i32, String, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_umbel")).args(arguments.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

/// Scripts rely on these, so a list only grows.
#[test]
fn each_command_keeps_its_flags() {
    let variant = "--format --adjacent-axis --overlap";
    for (command, flags) in [
        ("devices", "--json".into()),
        ("check", "--device --filter --random --seed --derivatives --commands --option -v --verbose".into()),
        ("inspect", format!("--target --stage {variant}")),
        ("precompile", format!("--target -o --output {variant}")),
        (
            "render",
            "-o --output --width --height --spp --max-depth --seed --device --camera --background --environment \
             --exposure --layers --view --checkpoint --resume --first-sample --stats"
                .into(),
        ),
    ] {
        let (_, help, _) = umbel(&format!("{command} --help"));
        let words = help.lines().map(|line| line.split([' ', ',']).filter(|word| !word.is_empty()));
        let found: Vec<_> = words.flat_map(|words| words.take_while(|word| word.starts_with('-'))).collect();
        assert_eq!(found.join(" "), format!("{flags} -h --help"), "{command}");
    }
}

#[test]
fn each_back_end_has_devices_or_a_reason() {
    let (code, json, _) = umbel("devices --json");
    let (backends, text): (Vec<Value>, _) = (serde_json::from_str(&json).unwrap(), umbel("devices").1);
    assert_eq!(code, 0);
    let names: Vec<_> = backends.iter().map(|backend| &backend["backend"]).collect();
    assert_eq!(names[..6], ["cpu", "cuda", "vulkan", "metal", "dx12", "reference"]);
    for backend in &backends {
        let first = &backend["devices"][0];
        if backend["available"] == true {
            assert!(first["limits"]["block_threads"].as_u64() > Some(0));
            assert!(text.contains(first["name"].as_str().unwrap()));
        } else {
            assert!(first.is_null() && text.contains(backend["reason"].as_str().unwrap().lines().next().unwrap()));
        }
    }
    assert_eq!(backends[1]["reason"].to_string().contains("turn on the `cuda` feature"), !cfg!(feature = "cuda"));
}

#[test]
fn a_check_ends_with_its_counts() {
    let (code, output, _) = umbel("check --device reference --option lowered=true --random 3 --seed 5");
    assert_eq!((code, output.lines().last()), (0, Some("3 passed, 0 failed, 0 skipped")));

    let (code, output, _) = umbel("check --device reference --filter operations/bool/ --verbose");
    let passed = output.lines().filter(|line| line.starts_with("passed  operations/bool/")).count();
    assert!(passed > 0);
    assert_eq!((code, output.lines().last()), (0, Some(&*format!("{passed} passed, 0 failed, 0 skipped"))));
}

#[test]
fn a_check_that_cannot_run_says_why() {
    for (arguments, reason) in [
        ("--device abacus", "there is no device `abacus`"),
        ("--device reference --option speed=11", "no option `speed`"),
        ("--device reference --option speed", "KEY=VALUE"),
        ("--device reference --filter no-such-case", "no case has `no-such-case`"),
        ("--device reference --random 2 --seed 18446744073709551615", "below 2^64"),
    ] {
        let (code, _, complaint) = umbel(&format!("check {arguments}"));
        assert!(code == 2 && complaint.contains(reason), "{arguments}: {code}, {complaint}");
    }
}
