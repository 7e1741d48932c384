//! `umbel::cuda`: native kernels, export, timing and handles.

use std::{env, process::Command, time::Duration};

use cudarc::driver::sys;
use umbel::{
    Config, Error, SavedKernel, Variant,
    cuda::{Argument, Export, Launch, NativeKernel, Timestamp},
    lang::signature::Write,
    prelude::*,
};

use crate::harness::{is_real_gpu, on_device, open, reference};

#[path = "../../examples/against_cuda_c/kernels.rs"]
mod kernels;

#[kernel]
fn square(values: &mut [f64]) {
    let i = dispatch_id().x;
    values[i] = values[i] * values[i];
}

#[kernel]
fn paint(image: &mut Image2d<Float4>) {
    image.write(dispatch_id().xy(), float4(0.0, 0.5, 1.0, 1.0));
}

const SHIFT: &str =
    r#"extern "C" __global__ void shift(double* values, double by) { values[threadIdx.x] += by * SIGN; }"#;

fn has_nvrtc() -> bool {
    let has = is_real_gpu() || env::var_os("UMBEL_NVRTC").is_some();
    if !has {
        eprintln!("skipped: this needs `eval \"$(.ci/nvrtc)\"`");
    }
    has
}

#[test]
fn native_kernels_run_in_order_with_traced_ones() {
    on_device(|device| {
        let shift = NativeKernel::from_source(device, "shift", SHIFT, &["-DSIGN=-1"]).unwrap();
        let (square, values) = (device.compile(square).unwrap(), device.buffer_from(&[1.0, 2.0, 3.0]).unwrap());
        let (other, tail) = (device.create_stream().unwrap(), values.slice(1..).unwrap());
        for stream in [device.default_stream(), &other] {
            square.dispatch(3, &values).unwrap();
            let arguments = [Argument::buffer(&tail), Argument::value(0.5f64)];
            // SAFETY: these are its parameters, and the view has an element for each thread.
            unsafe { shift.launch(stream, Launch::new([1; 3], [2, 1, 1]), &arguments) }.unwrap();
        }
        drop(shift);
        assert_eq!(values.to_vec().unwrap(), [1.0, 11.75, 71.75]);
    });
}

#[test]
fn mistakes_in_native_code_and_launches_are_named() {
    on_device(|device| {
        let refusal = |result: umbel::Result<NativeKernel>| match result {
            Err(Error::Invalid(message)) => message,
            other => panic!("{other:?}"),
        };
        let log = refusal(NativeKernel::from_source(device, "shift", SHIFT, &[]));
        assert!(log.contains("kernel.cu(1)") && log.contains("\"SIGN\" is undefined"), "{log}");
        assert!(
            refusal(NativeKernel::from_source(device, "other", SHIFT, &["-DSIGN=1"])).contains("no kernel \"other\"")
        );
        assert!(refusal(NativeKernel::from_source(device, "shift", SHIFT, &["--nonsense"])).contains("--nonsense"));
        assert!(refusal(NativeKernel::from_source(device, "shift", "\0", &[])).contains("zero byte"));
        assert!(refusal(NativeKernel::from_ptx(device, "shift", "\x7fELF and no more")).contains("cuModuleLoadDataEx"));
        assert!(refusal(NativeKernel::from_source(&reference(), "shift", SHIFT, &[])).contains("not CUDA's"));

        let shift = NativeKernel::from_source(device, "shift", SHIFT, &["-DSIGN=1"]).unwrap();
        let (ours, foreign) = (device.buffer::<f64>(1).unwrap(), reference().buffer::<f64>(1).unwrap());
        let launch = |shape, buffer| {
            // SAFETY: these are its parameters, and nothing here both runs and has more than one thread.
            unsafe {
                shift.launch(device.default_stream(), shape, &[Argument::buffer(buffer), Argument::value(1.0f64)])
            }
        };
        let one = Launch::new([1; 3], [1; 3]);
        let wrong = [
            (Launch::new([1; 3], [0, 1, 1]), "threads in a block"),
            (Launch::new([1; 3], [64, 64, 1]), "threads in a block"),
            (Launch::new([1, 70_000, 1], [1; 3]), "grid"),
            (one.with_shared_bytes(1 << 20), "shared memory"),
        ];
        for (shape, cause) in wrong {
            assert!(launch(shape, &ours).unwrap_err().to_string().contains(cause));
        }
        assert!(launch(one, &foreign).unwrap_err().to_string().contains("device"));
        launch(Launch::new([0, 1, 1], [1; 3]), &ours).unwrap();
        launch(one.with_shared_bytes(60_000), &ours).unwrap();
        assert_eq!(ours.to_vec().unwrap(), [1.0]);
    });
}

#[test]
fn timestamps_follow_the_stream() {
    on_device(|device| {
        let (square, values) = (device.compile(square).unwrap(), device.buffer(100_000).unwrap());
        let start = Timestamp::record(device.default_stream()).unwrap();
        square.dispatch(values.len(), &values).unwrap();
        let end = Timestamp::record(device.default_stream()).unwrap();
        assert!(end.since(&start).unwrap() > Duration::ZERO);
        assert_eq!(start.since(&end).unwrap(), Duration::ZERO);
        assert!(Timestamp::record(reference().default_stream()).is_err());
    });
}

#[test]
fn other_libraries_can_use_the_handles() {
    on_device(|device| {
        let values = device.buffer_from(&[1u32, 2, 3]).unwrap();
        let native = values.slice(1..).unwrap().native_handle().unwrap();
        let address = native.handle + native.offset;
        let (stream, mut primary) = (device.default_stream().native_handle().unwrap(), std::ptr::null_mut());
        // SAFETY: the handles are alive, and the four bytes are the buffer's.
        unsafe {
            sys::cuDevicePrimaryCtxRetain(&mut primary, 0).result().unwrap();
            assert_eq!(primary as u64, device.native_handle().unwrap());
            sys::cuCtxPushCurrent_v2(primary).result().unwrap();
            sys::cuMemsetD8Async(address, 0xff, 4, stream as sys::CUstream).result().unwrap();
            sys::cuCtxPopCurrent_v2(&mut primary).result().unwrap();
            sys::cuDevicePrimaryCtxRelease_v2(0).result().unwrap();
        }
        assert_eq!(values.to_vec().unwrap(), [1, u32::MAX, 3]);
    });
}

#[test]
fn another_librarys_memory_is_used_in_place_and_not_freed() {
    on_device(|device| {
        let other = open("cuda", &Config::new()).unwrap();
        let theirs = other.buffer_from(&[1.0, 2.0, 3.0, 4.0]).unwrap();
        other.wait().unwrap();
        let address = theirs.native_handle().unwrap().handle + 8;
        // SAFETY: two of the four values lie there, and each side waits before the other starts.
        let (ours, askew) =
            unsafe { (device.wrap_device_memory::<f64>(address, 2), device.wrap_device_memory::<f64>(address + 4, 1)) };
        assert!(askew.unwrap_err().to_string().contains("no multiple of 8"));
        device.compile(square).unwrap().dispatch(2, &ours.unwrap()).unwrap();
        device.wait().unwrap();
        assert_eq!(theirs.to_vec().unwrap(), [1.0, 4.0, 9.0, 4.0]);
    });
}

/// The test runs three times: to find the stand-in, to save, and with no NVRTC to load.
#[test]
fn a_saved_kernel_runs_with_no_nvrtc() {
    on_device(|device| {
        let Some(path) = env::var_os("SAVED_KERNEL") else {
            let (mut saved, folder) = (SavedKernel::new(square).unwrap(), tempfile::tempdir().unwrap());
            let capability = device.info().properties[0].1.replace('.', "");
            saved.precompile(&format!("cuda:sm_{capability}"), &Variant::new()).unwrap();
            saved.save(folder.path().join("square.umbel")).unwrap();
            let output = Command::new(env::current_exe().unwrap())
                .args(["--exact", "extension::a_saved_kernel_runs_with_no_nvrtc"])
                .env("SAVED_KERNEL", folder.path().join("square.umbel"))
                .env("UMBEL_NVRTC", folder.path().join("absent"))
                .output()
                .unwrap();
            return assert!(String::from_utf8_lossy(&output.stdout).contains(" 1 passed"), "{output:?}");
        };
        let (saved, values) = (SavedKernel::open(path).unwrap(), device.buffer_from(&[2.0, 3.0]).unwrap());
        assert!(device.compile(square).unwrap_err().to_string().contains("no usable NVRTC"));
        // SAFETY: this test saved the file.
        let shader: Shader<(Write<Slice<f64>>,)> = unsafe { device.load_trusted(&saved) }.unwrap();
        shader.dispatch(2, &values).unwrap();
        assert_eq!(values.to_vec().unwrap(), [4.0, 9.0]);
    });
}

#[test]
fn exported_source_names_the_users_lines() {
    let source = Export::of(square).unwrap().source().unwrap();
    assert!(source.contains("extension.rs\"") && source.contains("f64* __restrict__ p0_values"), "{source}");

    let export = Export::of(paint).unwrap();
    assert!(export.source().unwrap_err().to_string().contains("with_format"));
    assert!(export.clone().with_format("other", Format::Rgba8Unorm).is_err());
    assert!(
        export
            .with_format("image", Format::Rgba8Unorm)
            .unwrap()
            .source()
            .unwrap()
            .contains("u8* __restrict__ p0_image")
    );
}

#[test]
fn exported_ptx_moves_a_pixel_in_one_instruction() {
    if has_nvrtc() {
        let export = Export::of(paint).unwrap().with_format("image", Format::Rgba32Float).unwrap();
        let ptx = export.ptx(75).unwrap();
        let proved = ptx.split(".entry umbel_paint_proved").nth(1).unwrap();
        assert!(ptx.contains(".target sm_75") && proved.matches("st.global").count() == 1, "{ptx}");
        assert!(export.ptx(77).unwrap_err().to_string().contains("not 77"));
    }
}

#[test]
fn ptx_is_as_short_as_hand_written_cuda_c() {
    if has_nvrtc() {
        for kernels::Count { name, traced, by_hand, has_local_memory } in kernels::count(90).unwrap() {
            assert!(!has_local_memory && traced <= 1.15 * by_hand, "{name}: {traced} against {by_hand}");
        }
    }
}
