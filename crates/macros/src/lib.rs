//! The macros of Umbel's kernel language. Use them through `umbel` or `umbel-lang`.
//!
//! They depend on no other part of Umbel, and expand to calls of `umbel_lang::syntax`, whose docs explain the technique.
//! Start reading at `rewrite`, which every body goes through.

mod callable;
mod derive;
mod derive_enum;
mod forms;
mod group;
mod kernel;
mod rewrite;
mod swizzle;
mod types;

use proc_macro::TokenStream;
use proc_macro_crate::FoundCrate;
use quote::{format_ident, quote};

/// Makes a function a kernel: the code that each thread of a dispatch runs.
///
/// It takes resources by reference (`&[T]`, `&mut Array2<T>`, `&Image2d<Float4>`) and values as they are (`Float`).
/// The function that results takes nothing, and traces the kernel; pass it to `Device::compile`.
///
/// | Option | Meaning |
/// | --- | --- |
/// | `block_size = 256` or `[16, 16]` | the shape of a block |
/// | `fast_math` | allows fusing, reassociation, flushed subnormals and shorter approximations |
/// | `unchecked` | leaves out bounds checks; the function must be `unsafe` |
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    finish(kernel::function(options.into(), item.into()))
}

/// Makes a closure a kernel, which may capture host data and device resources.
///
/// The options of [`macro@kernel`] may come before the closure. `unchecked` needs an `unsafe` block round the macro.
#[proc_macro]
pub fn kernel_fn(input: TokenStream) -> TokenStream {
    finish(kernel::closure(input.into()))
}

/// Lets a function, or each method of an `impl` or `trait`, use control flow and assignment on device values.
#[proc_macro_attribute]
pub fn callable(options: TokenStream, item: TokenStream) -> TokenStream {
    finish(callable::item(options.into(), item.into()))
}

/// Lets buffers hold a `#[repr(C)]` struct, or an enum with an integer `repr`. For `Name` it also defines `NameExpr`,
/// the same with device fields.
#[proc_macro_derive(Value)]
pub fn value(item: TokenStream) -> TokenStream {
    finish(derive::value(item.into()))
}

/// Makes a struct of device values a device value itself.
#[proc_macro_derive(DeviceValue)]
pub fn device_value(item: TokenStream) -> TokenStream {
    finish(derive::device_value(item.into()))
}

/// Lets a kernel take a struct of resources and values by reference, as one parameter.
///
/// The fields have their types inside a kernel: `Slice<f32>`, `Image2d<Float4>`, `Bindless`, `Float`, or another such
/// struct. For `Name` it also defines `NameArguments`, which a dispatch takes: the same fields with the host's types.
#[proc_macro_derive(Resources)]
pub fn resources(item: TokenStream) -> TokenStream {
    finish(group::derive(item.into()))
}

#[doc(hidden)]
#[proc_macro]
pub fn swizzles(components: TokenStream) -> TokenStream {
    swizzle::methods(components.into()).into()
}

fn finish(result: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    result.unwrap_or_else(syn::Error::into_compile_error).into()
}

/// The path of `umbel_lang` from the crate that is being compiled.
fn language() -> proc_macro2::TokenStream {
    path_of("umbel-lang", quote!(::lang))
}

/// The path of one of Umbel's crates from the crate that is being compiled, or else of its part of `umbel`.
fn path_of(package: &str, part: proc_macro2::TokenStream) -> proc_macro2::TokenStream {
    let find = |package: &str| {
        proc_macro_crate::crate_name(package).ok().map(|found| match found {
            FoundCrate::Itself => format_ident!("{}", package.replace('-', "_")),
            FoundCrate::Name(name) => format_ident!("{name}"),
        })
    };
    match find(package) {
        Some(name) => quote!(::#name),
        None => {
            let umbel = find("umbel").unwrap_or_else(|| format_ident!("umbel"));
            quote!(::#umbel #part)
        }
    }
}
