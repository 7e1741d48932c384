//! Back ends as shared libraries. It depends only on the contract and the IR. A plugin needs only this crate: it
//! implements [`backend::Backend`] and calls [`export!`].
//!
//! Start reading at [`abi`], the C form of the contract. `guest.rs` puts a back end behind it, `host.rs` makes a back
//! end of it again, and `search.rs` finds the libraries.

pub mod abi;
#[doc(hidden)]
pub mod guest;
mod host;
mod messages;
mod search;

#[doc(hidden)]
pub use host::Plugin;
#[doc(hidden)]
pub use search::{find, installed, search_path};
pub use umbel_backend as backend;
pub use umbel_ir as ir;

/// Makes a `cdylib` a plugin. It takes an expression whose value is a [`Backend`](backend::Backend), and evaluates it
/// for each listing and each new device.
///
/// Name the library `umbel_backend_NAME`, and its devices open as `NAME` and `NAME:SELECTOR`.
#[macro_export]
macro_rules! export {
    ($backend:expr) => {
        const _: () = {
            use $crate::{abi, guest};

            fn exported_backend() -> impl $crate::backend::Backend {
                $backend
            }

            #[unsafe(no_mangle)]
            extern "C" fn umbel_abi_version() -> u32 {
                abi::VERSION
            }

            #[unsafe(no_mangle)]
            extern "C" fn umbel_list_devices(reply: abi::Sink<'_>) -> abi::Status {
                guest::list_devices(exported_backend, reply)
            }

            #[unsafe(no_mangle)]
            extern "C" fn create_device(
                request: abi::List<'_, u8>,
                device: &mut abi::Object,
                functions: &mut *const abi::Functions,
                reply: abi::Sink<'_>,
            ) -> abi::Status {
                guest::create_device(exported_backend, request, device, functions, reply)
            }
        };
    };
}
