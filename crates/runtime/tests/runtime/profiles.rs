//! The profiler's table and trace.

use umbel_runtime::raw;

use crate::{device, probe::Probe, refused};

#[test]
fn a_profile_has_a_row_and_a_slice_for_what_ran_meanwhile() {
    // The second device has no clock.
    for device in [device(), Probe { idles: true, ..Probe::default() }.open()] {
        let shader = raw::Shader::new(&device, r#"kernel "say \"é\"\n" main { }"#.parse().unwrap()).unwrap();
        let (buffer, stream) = (device.buffer_from(&[1u32, 2]).unwrap(), device.create_stream().unwrap());
        drop(device.start_profile().and_then(|profiler| buffer.fill(0).map(|()| profiler)).unwrap());
        let profiler = device.start_profile().unwrap();
        refused(device.start_profile(), &["already"]);
        buffer.write(&[3, 4]).unwrap();
        (0..3).for_each(|_| shader.dispatch(&stream, [8, 1, 1], &[]).unwrap());
        let profile = profiler.finish().unwrap();

        let mut rows: Vec<_> = profile.kernels().into_iter().map(|row| (row.calls, row.name)).collect();
        rows.sort();
        assert_eq!(rows, [(1, "(write)".into()), (3, "say \"é\"\n".into())]);
        let table = profile.to_string();
        assert!(table.lines().count() == 4 && table.contains("4 commands") && table.contains("shortest"), "{table}");

        let folder = tempfile::tempdir().unwrap();
        profile.save_trace(folder.path().join("trace.json")).unwrap();
        refused(profile.save_trace(folder.path().join("no/trace.json")), &["trace.json"]);
        let trace = std::fs::read(folder.path().join("trace.json")).unwrap();
        let trace: serde_json::Value = serde_json::from_slice(&trace).unwrap();
        let slices: Vec<_> =
            trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X").collect();
        let kernels: Vec<_> = slices.iter().filter(|slice| slice["name"] == "say \"é\"\n").collect();
        assert_eq!((slices.len(), kernels.len(), &kernels[0]["args"]["size"]), (4, 3, &"8 threads".into()));
        let time = |at: usize, field: &str| kernels[at][field].as_f64().unwrap();
        assert!(kernels[0]["tid"] == kernels[2]["tid"] && time(0, "ts") + time(0, "dur") <= time(1, "ts") + 1e-6);
    }
}
