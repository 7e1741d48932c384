//! `umbel-bench` as a harness drives it.

use std::{fs, path::Path, process::Command};

use npyz::NpyFile;

fn bench(workload: &str, folder: &Path) -> (Option<i32>, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_umbel-bench"));
    let output = command.arg(workload).arg(folder).env("UMBEL_DEVICE", "reference").output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn every_run_starts_from_the_inputs() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::write(path("params.json"), r#"{"n": 3, "launches": 5, "runs": 2, "budget_s": 1000}"#).unwrap();
    let (code, complaint) = bench("launch", folder.path());
    assert!(code == Some(1) && complaint.contains("state.npy"), "{complaint}");

    let mut state = [1u32, 2, 3];
    npyz::to_file_1d(path("state.npy"), state).unwrap();
    assert_eq!(bench("launch", folder.path()), (Some(0), String::new()));
    for k in 0..5 {
        state.rotate_left(1);
        state = state.map(|value| value.wrapping_mul(1664525).wrapping_add(k));
    }
    assert_eq!(NpyFile::new(&fs::read(path("out.npy")).unwrap()[..]).unwrap().into_vec::<u32>().unwrap(), state);
    let timing: serde_json::Value = serde_json::from_slice(&fs::read(path("timing.json")).unwrap()).unwrap();
    assert!(timing["first_s"].is_f64() && timing["runs_s"].as_array().unwrap().len() == 2);
}

#[test]
fn an_unknown_workload_exits_with_3() {
    assert_eq!(bench("juggle", Path::new("nowhere")).0, Some(3));
}
