//! Keeps Wayland's client library quiet where there is no desktop.
//!
//! Mesa asks the compositor which GPU it prefers whenever adapters are listed. On a server or in a container that makes
//! the library print "error: XDG_RUNTIME_DIR is invalid", although nothing has gone wrong.

use std::{
    env,
    ffi::{c_char, c_void},
    mem,
    path::Path,
    sync::Once,
};

unsafe extern "C" {
    fn strlen(text: *const c_char) -> usize;
}

/// Drops the library's messages if no compositor can be reached, since that is then all that they can say.
pub fn silence_if_unreachable() {
    static ONCE: Once = Once::new();
    let is_absolute = |name| env::var_os(name).is_some_and(|path| Path::new(&path).is_absolute());
    if is_absolute("XDG_RUNTIME_DIR") || is_absolute("WAYLAND_DISPLAY") || env::var_os("WAYLAND_SOCKET").is_some() {
        return;
    }
    // SAFETY: loading the library has no effects, and the symbol has this type. It calls its handler with a format
    // string and a list of arguments, and C's convention lets `strlen` ignore the second. Unlike a function of
    // Umbel's, that one cannot be unloaded while the library still points to it.
    ONCE.call_once(|| unsafe {
        let Ok(library) = libloading::Library::new("libwayland-client.so.0") else { return };
        if let Ok(set_handler) = library.get::<unsafe extern "C" fn(*const c_void)>(b"wl_log_set_handler_client") {
            set_handler(strlen as *const c_void);
        }
        mem::forget(library);
    });
}
