//! The swizzle methods of vectors.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

/// A method for each sequence of two to four of these components.
pub fn methods(components: TokenStream) -> TokenStream {
    let components: Vec<String> = components.into_iter().map(|component| component.to_string()).collect();
    let (mut names, mut methods) = (components.clone(), TokenStream::new());
    for len in 2..=4u8 {
        names = names.iter().flat_map(|name| components.iter().map(move |last| format!("{name}{last}"))).collect();
        for name in &names {
            let (method, vector) = (format_ident!("{name}"), format_ident!("Vector{len}"));
            let fields = "xyzw".chars().map(|field| format_ident!("{field}"));
            let sources = name.chars().map(|source| format_ident!("{source}"));
            let hidden = (len > 2 && assignable(name).is_none()).then(|| quote!(#[doc(hidden)]));
            methods.extend(quote! {
                #hidden
                #[allow(missing_docs)]
                #[track_caller]
                pub fn #method(self) -> #vector<T> {
                    load(&#vector { #(#fields: self.#sources),* }, None)
                }
            });
        }
    }
    methods
}

/// Whether this is the name of a swizzle.
pub fn is_swizzle(name: &str) -> bool {
    (2..=4).contains(&name.len()) && name.chars().all(|component| "xyzw".contains(component))
}

/// The components of a swizzle that repeats none.
pub fn assignable(name: &str) -> Option<Vec<char>> {
    (is_swizzle(name) && name.chars().all(|component| name.matches(component).count() == 1))
        .then(|| name.chars().collect())
}
