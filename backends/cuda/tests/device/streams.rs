//! Devices, memory and streams, and what is said when there is no device.

use std::thread;

use cudarc::driver::sys;
use umbel::{
    Config, Device, Error,
    raw::{Argument, Buffer, Shader, ir::Scalar},
};

use crate::harness::{on_device, open, run, shader, to_words, under_stand_in, words};

const ADD: &str = "kernel add param $to: mut buffer u32 param $from: buffer u32
    main { %x = dispatch_id.x %a = load $from[%x] %b = load $to[%x] %sum = add %a, %b store $to[%x], %sum }";

/// A device opens with no NVRTC, for saved kernels.
fn compile_on(name: &str) -> umbel::Result<Device> {
    let device = open(name, &Config::new().with("cache_dir", "off"))?;
    Shader::new(&device, ADD.parse().unwrap()).map(|_| device)
}

fn refusal(name: &str) -> String {
    compile_on(name).unwrap_err().to_string()
}

#[test]
fn an_old_driver_is_named() {
    under_stand_in(&["STAND_IN_DRIVER=11080"], || assert!(refusal("cuda").contains("too old: it runs CUDA 11.8")));
}

#[test]
fn a_missing_driver_is_named() {
    under_stand_in(&["LD_LIBRARY_PATH="], || {
        // SAFETY: this only tries to open the machine's own driver.
        if !unsafe { sys::is_culib_present() } {
            assert!(refusal("cuda").contains("there is no CUDA driver"));
        }
    });
}

#[test]
fn a_driver_with_no_gpu_is_named() {
    under_stand_in(&["STAND_IN_DEVICES=0"], || assert!(refusal("cuda").contains("no CUDA-capable device")));
}

#[test]
fn a_missing_nvrtc_is_named() {
    under_stand_in(&["UMBEL_NVRTC=/nowhere"], || {
        let refusal = refusal("cuda");
        assert!(
            refusal.contains("NVRTC") && refusal.contains("/nowhere") && refusal.contains("pip install"),
            "{refusal}"
        );
    });
}

#[test]
fn an_nvrtc_too_new_for_the_driver_is_named() {
    under_stand_in(&["STAND_IN_DRIVER=12040"], || match compile_on("cuda") {
        Ok(device) => {
            assert!(device.info().properties.iter().any(|(name, value)| name == "nvrtc" && value.starts_with("12.")))
        }
        Err(error) => assert!(error.to_string().contains("too new for a driver of CUDA 12.4"), "{error}"),
    });
}

#[test]
fn devices_go_by_number() {
    under_stand_in(&[], || {
        assert!(refusal("cuda:2").contains("no device `cuda:2`: the driver shows 2"));
        assert!(refusal("cuda:-1").contains("by number"));
        let devices = ["cuda:0", "cuda:1"].map(|name| open(name, &Config::new()).unwrap());
        let buffers = devices.each_ref().map(|device| words(device, 1..4));
        for (device, buffer) in devices.iter().zip(&buffers) {
            shader(device, ADD).dispatch(device.default_stream(), [3, 1, 1], &[Argument::Buffer(buffer); 2]).unwrap();
        }
        assert_eq!(buffers.each_ref().map(|buffer| to_words(buffer).unwrap()), [[2, 4, 6]; 2]);
        assert_eq!(devices[1].info().id, "cuda:1");
    });
}

#[test]
fn the_threads_own_context_is_left_alone() {
    on_device(|device| {
        assert_eq!(to_words(&words(device, 0..3)).unwrap(), [0, 1, 2]);
        let mut context = std::ptr::dangling_mut();
        // SAFETY: the driver is started, and writes one handle.
        unsafe { sys::cuCtxGetCurrent(&mut context) }.result().unwrap();
        assert!(context.is_null());
    });
}

#[test]
fn copies_larger_than_the_staging_memory_arrive_whole() {
    on_device(|device| {
        let bytes: Vec<u8> = (0..251).collect::<Vec<_>>().repeat(90_001);
        let buffer = Buffer::from_bytes(device, Scalar::U8, &bytes).unwrap();
        assert!(buffer.slice(3..).unwrap().to_bytes().unwrap() == bytes[3..]);

        // Small writes share a page, and none may be overwritten before the device has read it.
        let small = Buffer::new(device, Scalar::U32, 3000).unwrap();
        for index in 0..3000u32 {
            let one = small.slice(index as usize..=index as usize).unwrap();
            one.write(device.default_stream(), &index.to_le_bytes()).unwrap();
        }
        assert_eq!(to_words(&small).unwrap(), (0..3000).collect::<Vec<_>>());
    });
}

#[test]
fn anything_may_be_dropped_while_its_work_is_queued() {
    on_device(|device| {
        let add = shader(device, ADD);
        let sums = [(); 3].map(|()| (device.create_stream().unwrap(), words(device, [0; 100])));
        for round in 1..=20 {
            let from = words(device, [round; 100]);
            for (stream, sum) in &sums {
                add.dispatch(stream, [100, 1, 1], &[Argument::Buffer(sum), Argument::Buffer(&from)]).unwrap();
            }
        }
        let last = words(device, [1000; 100]);
        add.dispatch(&sums[0].0, [100, 1, 1], &[Argument::Buffer(&sums[0].1), Argument::Buffer(&last)]).unwrap();
        drop(add);
        assert_eq!(sums.map(|(_, sum)| to_words(&sum).unwrap()[99]), [1210, 210, 210]);
    });
}

#[test]
fn an_allocation_that_fails_leaves_the_device_usable() {
    on_device(|device| {
        let len = (device.info().memory.unwrap() / 64) as usize;
        let result = Buffer::new(device, umbel::raw::ir::Layout::array(Scalar::U64, 8), len);
        assert!(matches!(result, Err(Error::OutOfMemory { .. })), "{result:?}");
        assert_eq!(to_words(&words(device, 0..3)).unwrap(), [0, 1, 2]);
    });
}

#[test]
fn each_stream_reports_its_own_fault_from_any_thread() {
    on_device(|device| {
        let add = shader(device, ADD);
        thread::scope(|scope| {
            for len in 1..5 {
                let add = &add;
                scope.spawn(move || {
                    let (stream, to, from) =
                        (device.create_stream().unwrap(), words(device, 0..9), words(device, 0..len));
                    for threads in [len + 1, len, len + 1] {
                        add.dispatch(&stream, [threads, 1, 1], &[Argument::Buffer(&to), Argument::Buffer(&from)])
                            .unwrap();
                        match stream.wait() {
                            Err(Error::Fault(fault)) => {
                                assert_eq!((fault.thread, fault.values), ([len, 0, 0], [len.into(); 2]))
                            }
                            result => assert_eq!((result, threads), (Ok(()), len)),
                        }
                    }
                });
            }
        });
    });
}

#[test]
fn a_cached_binary_keeps_its_proof_and_its_checks() {
    on_device(|_| {
        let folder = tempfile::tempdir().unwrap();
        for _ in 0..2 {
            let device = open("cuda", &Config::new().with("cache_dir", folder.path().display())).unwrap();
            let count = shader(
                &device,
                "kernel count param $out: mut buffer u32 main { %x = dispatch_id.x store $out[%x], %x }",
            );
            assert_eq!(run(&count, [3, 1, 1], 3, &[]).unwrap(), [0, 1, 2]);
            assert!(matches!(run(&count, [4, 1, 1], 3, &[]), Err(Error::Fault(_))));
            assert!(folder.path().read_dir().unwrap().next().is_some());
        }
    });
}

#[test]
fn names_and_paths_stay_text() {
    on_device(|device| {
        let text = r#"kernel "*/ \"\n#error é" position @0 "C:\\a\"b\n#error ??/\\" 4294967295 1
            param $0 "x); int": mut buffer u32 main { %x = dispatch_id.x store $0[%x], %x }"#;
        assert_eq!(run(&shader(device, text), [3, 1, 1], 3, &[]).unwrap(), [0, 1, 2]);
    });
}
