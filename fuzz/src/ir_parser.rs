//! Any text is refused or parsed; and what then verifies prints as text that reads back the same.

#![no_main]

use umbel_ir::{Kernel, Layout, text, verify};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    if let Ok(layout) = text.parse::<Layout>() {
        assert_eq!(layout.to_string().parse(), Ok(layout));
    }
    if let Some(kernel) = text.parse::<Kernel>().ok().filter(|kernel| verify(kernel).is_ok()) {
        let stored = text::to_stored(&kernel);
        let again = text::from_stored(stored.as_bytes(), u64::MAX).unwrap();
        verify(&again).unwrap();
        assert_eq!(text::to_stored(&again), stored);
    }
});
