use std::{fs, path::Path};

use umbel_runtime::{
    Config, Device, Result,
    raw::{Argument, Shader},
};

use crate::{probe::Probe, refused};

fn probe() -> Probe {
    Probe { fingerprint: Some("one"), lowers: true, ..Probe::default() }
}

fn open(probe: &Probe, folder: &Path) -> Device {
    probe.open_with(&Config::new().with("cache_dir", folder.display()))
}

/// Stores `value` through a 2D dispatch, whose axes lowering may swap.
fn run(device: &Device, value: u32, line: u32, rows: u32) -> Result<Vec<u32>> {
    let text = format!(
        r#"kernel "../a b" position @0 "a.rs" {line} 1 param $grid: mut array 2 u32
        main {{ %x = dispatch_id.x %y = dispatch_id.y store $grid[%x, %y], {value} }}"#
    );
    let (shader, grid) = (Shader::new(device, text.parse().unwrap())?, device.array([1, 2])?);
    shader.dispatch(device.default_stream(), [rows, 2, 1], &[Argument::Array(grid.as_raw())])?;
    grid.to_vec()
}

#[test]
fn a_hit_needs_the_same_kernel_and_compiler_but_not_the_same_line() {
    let (probe, folder) = (probe(), tempfile::tempdir().unwrap());
    let compiles = |probe: &Probe, value| {
        assert_eq!(run(&open(probe, folder.path()), value, 1, 1).unwrap(), [value; 2]);
        probe.compiled().len()
    };
    assert_eq!([compiles(&probe, 5), compiles(&probe, 5), compiles(&probe, 6)], [1, 1, 2]);
    refused(run(&open(&probe, folder.path()), 5, 99, 2), &["index 1 on axis 0 of `grid`", "a.rs:99:1", "thread (1, "]);
    assert_eq!(probe.compiled().len(), 2);
    assert_eq!(compiles(&Probe { fingerprint: Some("two"), ..probe.clone() }, 5), 3);
    assert_eq!(compiles(&Probe { lowers: false, ..probe.clone() }, 5), 4);
    let uncached = Probe { fingerprint: None, ..probe };
    assert_eq!([compiles(&uncached, 5), compiles(&uncached, 5)], [5, 6]);
}

#[test]
fn a_damaged_entry_is_rebuilt() {
    let (probe, folder) = (probe(), tempfile::tempdir().unwrap());
    let device = open(&probe, folder.path());
    run(&device, 5, 1, 1).unwrap();
    let entry = fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
    fs::write(entry, "damaged").unwrap();
    for _ in 0..2 {
        assert_eq!(run(&device, 5, 1, 1).unwrap(), [5, 5]);
        assert_eq!(probe.compiled().len(), 2);
    }
}

#[test]
fn a_cache_that_cannot_be_written_is_done_without() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert_eq!(run(&open(&probe(), &file.path().join("cache")), 5, 1, 1).unwrap(), [5, 5]);
}

#[test]
fn a_dump_has_every_stage_even_of_a_cached_kernel() {
    let (probe, folder) = (probe(), tempfile::tempdir().unwrap());
    let (cache, dump) = (folder.path().join("cache"), folder.path().join("dump"));
    run(&open(&probe, &cache), 5, 1, 1).unwrap();
    let config = Config::new().with("cache_dir", cache.display()).with("dump", dump.display());
    run(&probe.open_with(&config), 5, 1, 1).unwrap();
    let mut files: Vec<_> =
        fs::read_dir(&dump).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    files.sort();
    assert!(files.iter().all(|name| name.starts_with("___a_b-")), "{files:?}");
    assert_eq!(
        files.iter().map(|name| name.split_once('.').unwrap().1).collect::<Vec<_>>(),
        ["lowered.ir", "s", "traced.ir"]
    );
    assert_eq!(fs::read_to_string(dump.join(&files[0])).unwrap(), probe.compiled()[1].to_string());

    let blocked = config.with("dump", dump.join(&files[0]).display());
    refused(run(&probe.open_with(&blocked), 5, 1, 1), &["cannot dump"]);
}
