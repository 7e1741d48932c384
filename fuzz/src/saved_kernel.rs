//! Any file is refused or opened; and what opens saves again, and goes through every pass with no internal error.

#![no_main]

use std::sync::{Arc, LazyLock};

use umbel_runtime::{Config, Context, Device, Error, SavedKernel, raw::Shader};

const START: &[u8] = b"\x89UMBEL\r\n\x1a\n\x01\0\0\0";

static DEVICE: LazyLock<Device> = LazyLock::new(|| {
    let context = Context::empty().with_backend(Arc::new(umbel_reference::ReferenceBackend));
    context.create_device("reference", &Config::new().with("lowered", true).with("cache_dir", "off")).unwrap()
});

/// Mutation would never get past the checksum, and seldom past a length. So the input is a file whose checksum is then
/// mended, or else just the IR of one.
fn sealed(input: &[u8]) -> Vec<u8> {
    let mut file = if input.starts_with(&START[..1]) {
        input[..input.len().saturating_sub(32)].to_vec()
    } else {
        let ir = [b"umbel_ir 1\n", input].concat();
        [START, b"KERN", &(ir.len() as u32).to_le_bytes(), &ir].concat()
    };
    file.extend(blake3::hash(&file).as_bytes());
    file
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = SavedKernel::from_bytes(input);
    if let Ok(saved) = SavedKernel::from_bytes(&sealed(input)) {
        let again = SavedKernel::from_bytes(&saved.to_bytes().unwrap()).unwrap();
        assert_eq!(format!("{again:?}"), format!("{saved:?}"));
        if let Err(Error::Internal(why)) = Shader::load(&DEVICE, &saved) {
            panic!("{why}");
        }
    }
});
