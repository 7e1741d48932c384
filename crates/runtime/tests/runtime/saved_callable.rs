//! Saved callables. The Python package's tests exchange them between the languages.

use umbel_lang::{prelude::*, with_jvp};
use umbel_runtime::{SavedCallable, SavedKernel};

use crate::{device, refused, saved::file};

#[callable]
fn cube(x: Float) -> Float {
    x * x * x
}

/// It has a callee, a loop, a table, a message and a derivative of its own.
#[callable]
fn series(x: Float, terms: UInt) -> (Float, UInt) {
    assert!(terms <= 3, "{terms} terms are too many");
    let weights = table(&[1.0f32, 2.0, 4.0]);
    let mut sum = 0.0;
    for term in 0..terms {
        sum += weights[term] * cube(x);
    }
    (sum + with_jvp(|x: Float| x.floor(), |_, _, dx| 100.0 * dx, x), terms + 1)
}

fn reopened() -> SavedCallable {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("series.umbel");
    SavedCallable::new("series", |(x, terms): (Float, UInt)| series(x, terms)).unwrap().save(&path).unwrap();
    SavedCallable::open(&path).unwrap()
}

#[test]
fn it_runs_and_differentiates_among_a_kernels_own_tables_and_messages() {
    let (device, saved) = (device(), reopened());
    assert_eq!((saved.name(), &*saved.signature()), ("series", "(f32, u32) -> {f32, u32}"));
    let loaded = saved.load::<(Float, UInt), (Float, UInt)>().unwrap();
    let kernel = kernel_fn!(|out: &mut [f32], terms: UInt| {
        assert!(terms > 0, "there are no terms");
        let x = cube(table(&[2.0f32, 9.0])[dispatch_id().x]) / 4.0;
        let (sum, next) = loaded.call((x, terms));
        out[0] = sum;
        out[1] = next as f32;
        out[2] = gradient(|x: Float| loaded.call((x, terms)).0, x);
    });
    let (shader, out) = (device.compile(kernel).unwrap(), device.buffer::<f32>(3).unwrap());
    shader.dispatch(1, &out, 3).unwrap();
    assert_eq!(out.to_vec().unwrap(), [7.0 * 8.0 + 2.0, 4.0, 7.0 * 12.0 + 100.0]);
    shader.dispatch(1, &out, 4).unwrap();
    refused(device.wait(), &["4 terms are too many", "saved_callable.rs:16:"]);
}

#[test]
fn loading_checks_the_signature() {
    let saved = reopened();
    refused(saved.load::<(Float, Int), (Float, UInt)>(), &["is `(f32, u32) -> {f32, u32}`", "expects `(f32, i32)"]);
    refused(saved.load::<(Float,), (Float, UInt)>(), &["expects `(f32) ->"]);
    refused(saved.load::<(Float, UInt), Float>(), &["-> f32`"]);
    let empty = SavedCallable::new("nothing", |()| ()).unwrap().to_bytes().unwrap();
    SavedCallable::from_bytes(&empty).unwrap().load::<(), ()>().unwrap();
}

#[test]
fn a_resource_cannot_be_saved() {
    let values = device().buffer::<f32>(1).unwrap();
    refused(SavedCallable::new("first", |()| values.capture()[0]), &["`first`", "cannot use a resource"]);
}

/// As the first release saved it. Every release has to open it as it is.
const VERSION_1: &str = r#"umbel_ir 1
kernel twice
position @0 "twice.rs" 1 1
param $_0: f32
param $return: f32
fn fn0 "twice" (%0: f32) -> f32 {
  %1: f32 = add %0, %0
  return %1
}
main {
  %0: f32 = call fn0(0.0f32)
}
"#;

#[test]
fn version_1_opens_and_any_other_form_is_refused() {
    let open = |text: &str| SavedCallable::from_bytes(&file(&[(b"CALL", text.as_bytes())]));
    open(VERSION_1).unwrap().load::<(Float,), Float>().unwrap();
    for (from, to, cause) in [
        ("$_0: f32", "$_0: [f32; 200000000]", "does not have its signature"),
        ("$_0: f32", "$_0: buffer f32", "does not have its signature"),
        ("$return: f32", "$return: u32", "does not have its signature"),
        ("add %0, %0", "load $_0", "arguments of a kernel"),
        ("add %0, %0", "add %0, 1u32", "not valid"),
        ("%0: f32 = call fn0(0.0f32)", "", "not one call"),
    ] {
        refused(open(&VERSION_1.replace(from, to)), &[cause]);
    }

    refused(SavedCallable::from_bytes(&file(&[(b"KERN", VERSION_1.as_bytes())])), &["holds a kernel"]);
    refused(SavedKernel::from_bytes(&file(&[(b"CALL", VERSION_1.as_bytes())])), &["holds a callable"]);
    refused(SavedCallable::from_bytes(&file(&[])), &["one callable"]);
    refused(SavedCallable::from_bytes(&file(&[(b"CALL", VERSION_1.as_bytes())])[..40]), &["callable is damaged"]);
}
