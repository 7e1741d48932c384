//! Choosing an adapter, its limits, the cache, and a device that is lost.

use umbel_ir::Scalar;
use umbel_runtime::{
    Config, Error,
    raw::{Argument, Buffer, extension},
};

use crate::harness::{API, context, devices, open, run, shader, uncached, words};

const ADD: &str = "param $out: mut buffer u32 param $n: u32
    main { %i = dispatch_id.x %n = load $n %old = load $out[%i] %new = add %old, %n store $out[%i], %new }";

#[test]
fn an_adapter_is_chosen_by_index_or_name() {
    let Some(device) = open(&uncached()) else { return };
    let name = &device.info().name;
    for selector in ["0", &name[1..].to_uppercase()] {
        let info = context().create_device(&format!("{API}:{selector}"), &uncached()).unwrap().info().clone();
        assert_eq!((&info.name, info.id), (name, format!("{API}:0")));
    }
    for selector in ["99", "no such card"] {
        let error = context().create_device(&format!("{API}:{selector}"), &uncached()).unwrap_err().to_string();
        assert!(error.contains(selector) && error.contains(name), "{error}");
    }
    let error = context().create_device(API, &uncached().with("like", "glide")).unwrap_err().to_string();
    assert!(error.contains("`glide`") && error.contains("`metal`"), "{error}");
}

#[test]
fn a_missing_feature_is_refused_by_name_and_line() {
    let Some(device) = open(&uncached().with("like", "metal")) else { return };
    for (ty, access, name) in
        [("f64", "store $a[0], 1.0f64", "`f64`"), ("u64", "%x = atomic.add $a[0], 1u64", "64-bit atomics")]
    {
        let text = format!(
            r#"position @0 "a.rs" 1 1 position @1 "a.rs" 7 3 param $a: mut buffer {ty} main {{ {access} @1 }}"#
        );
        let Err(Error::Unsupported { message, position, .. }) = shader(&device, &text) else {
            panic!("{ty} was taken")
        };
        assert!(message.contains(name), "{message}");
        assert_eq!(position.unwrap().to_string(), "a.rs:7:3");
    }
}

#[test]
fn a_buffer_past_one_binding_works_by_slices() {
    let Some(device) = open(&uncached()) else { return };
    let limits = &device.info().limits;
    let len = limits.binding_size as usize / 4 + 1000;
    if limits.binding_size > 1 << 28 || 4 * len as u64 > limits.buffer_size {
        return eprintln!("skipped: no buffer of a modest size is past this adapter's bindings");
    }
    let (buffer, add) = (Buffer::new(&device, Scalar::U32, len).unwrap(), shader(&device, ADD).unwrap());
    let add = |view: &Buffer| {
        add.dispatch(device.default_stream(), [3, 1, 1], &[Argument::Buffer(view), Argument::Value(&[5, 0, 0, 0])])
    };
    add(&buffer.slice(len - 3..).unwrap()).unwrap();
    assert_eq!(words(&buffer.slice(len - 4..).unwrap()).unwrap(), [0, 5, 5, 5]);
    for view in [buffer.clone(), buffer.slice(1..len - 999).unwrap()] {
        assert!(add(&view).unwrap_err().to_string().contains("`binding_size`"));
    }
}

#[test]
fn many_dispatches_keep_their_order_and_their_arguments() {
    let text = "param $out: mut buffer u32 param $n: u32
        main { %n = load $n %old = load $out[0] %scaled = mul %old, 31 %new = add %scaled, %n store $out[0], %new }";
    for (name, device) in devices(&["minimal"]) {
        let (step, out) = (shader(&device, text).unwrap(), Buffer::new(&device, Scalar::U32, 1).unwrap());
        for n in 0..5000u32 {
            let arguments = [Argument::Buffer(&out), Argument::Value(&n.to_le_bytes())];
            step.dispatch(device.default_stream(), [1, 1, 1], &arguments).unwrap();
        }
        let expected = (0..5000).fold(0u32, |old, n| old.wrapping_mul(31).wrapping_add(n));
        assert_eq!(words(&out).unwrap(), [expected], "on {name}");
    }
}

#[test]
fn cached_code_runs_on_a_fresh_device() {
    let folder = tempfile::tempdir().unwrap();
    let config = Config::new().with("cache_dir", folder.path().display());
    for config in [config.clone(), config.with("like", "dx12")] {
        for n in [3, 4] {
            let Some(device) = open(&config) else { return };
            assert_eq!(run(&device, ADD, [2, 1, 1], 3, n).unwrap(), [n, n, 0]);
        }
    }
    assert!(folder.path().read_dir().unwrap().next().is_some());
}

#[test]
fn a_lost_device_gives_errors() {
    let Some(device) = open(&uncached()) else { return };
    let (add, buffer) = (shader(&device, ADD).unwrap(), Buffer::new(&device, Scalar::U32, 4).unwrap());
    let add =
        || add.dispatch(device.default_stream(), [4, 1, 1], &[Argument::Buffer(&buffer), Argument::Value(&[1; 4])]);
    add().unwrap();
    umbel_wgpu::interop::export_device(&**extension::backend_device(&device)).unwrap().0.destroy();
    let attempts = [
        buffer.to_bytes().map(drop),
        add(),
        buffer.write(device.default_stream(), &[0; 16]),
        device.wait(),
        Buffer::new(&device, Scalar::U32, 4).map(drop),
        shader(&device, "main {}").map(drop),
    ];
    for attempt in attempts {
        assert!(matches!(attempt, Err(Error::Lost(_))), "{attempt:?}");
    }
}

#[test]
fn metal_refuses_to_read_a_texture_after_writing_it() {
    let Some(device) = open(&uncached().with("like", "metal")) else { return };
    let (read, write) = ("%r, %g, %b, %a = image_read $x[%i, 0]", "image_write $x[0, 0], 1.0, 1.0, 1.0, 1.0");
    let compile = |body: String| {
        let params = "param $x: mut image 2 f32 R32Float native param $out: mut buffer f32";
        shader(&device, &format!("{params} main {{ %i = dispatch_id.x {body} }}"))
    };
    compile(format!("{read} store $out[0], %r {write}")).unwrap();
    for body in
        [format!("{write} {read} store $out[0], %r"), format!("for %k in 0..%i {{ {read} store $out[0], %r {write} }}")]
    {
        assert!(compile(body).err().unwrap().to_string().contains("after writing it"));
    }
}
