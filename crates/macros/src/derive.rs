//! `#[derive(Value)]` and `#[derive(DeviceValue)]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{
    Data, DeriveInput, Error, Fields, Ident, ItemStruct, Member, Type, ext::IdentExt, parse_quote_spanned,
    spanned::Spanned,
};

fn structure(item: TokenStream) -> syn::Result<ItemStruct> {
    let DeriveInput { attrs, vis, ident, generics, data } = syn::parse2(item)?;
    match data {
        Data::Struct(syn::DataStruct { struct_token, fields, semi_token }) if !fields.is_empty() => {
            Ok(ItemStruct { attrs, vis, struct_token, ident, generics, fields, semi_token })
        }
        Data::Enum(_) => {
            Err(Error::new(ident.span(), "an enum needs `#[derive(Value)]`, with host types in its fields"))
        }
        _ => Err(Error::new(ident.span(), "only a struct with fields or an enum can be on a device")),
    }
}

/// The impls of a struct whose fields are device values. A kernel that takes one is passed a `host`.
fn device_impls(structure: &ItemStruct, host: TokenStream) -> TokenStream {
    let (language, name) = (crate::language(), &structure.ident);
    let (parameters, arguments, bounds) = structure.generics.split_for_impl();
    let members: Vec<Member> = structure.fields.members().collect();
    let as_device = |field: &syn::Field| {
        let ty = &field.ty;
        quote_spanned!(ty.span()=> <#ty as #language::DeviceValue>)
    };
    let types: Vec<TokenStream> = structure.fields.iter().map(as_device).collect();
    quote! {
        impl #parameters #language::Lift for #name #arguments #bounds {
            type Expr = Self;
            type Host = #host;

            fn lift(self) -> Self {
                self
            }
        }

        impl #parameters #language::DeviceValue for #name #arguments #bounds {
            fn variable_layout() -> #language::syntax::Layout {
                #language::syntax::Layout::structure([#(#types::variable_layout()),*])
            }

            fn visit_leaves(&self, visit: &mut dyn ::core::ops::FnMut(&#language::syntax::Handle)) {
                #(#types::visit_leaves(&self.#members, visit);)*
            }

            fn from_leaves(leaves: &mut &[#language::syntax::Handle]) -> Self {
                Self { #(#members: #types::from_leaves(leaves)),* }
            }
        }
    }
}

pub fn device_value(item: TokenStream) -> syn::Result<TokenStream> {
    Ok(device_impls(&structure(item)?, quote!(Self)))
}

/// The words in `#[repr(..)]`.
pub fn representation(attributes: &[syn::Attribute]) -> syn::Result<Vec<String>> {
    let mut words = Vec::new();
    for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("repr")) {
        words.extend(attribute.meta.require_list()?.tokens.clone().into_iter().map(|word| word.to_string()));
    }
    Ok(words)
}

/// What `#[derive(Debug)]` would write to `f` for a struct or a variant whose fields have these values.
pub fn show(name: &Ident, fields: &Fields, values: impl Iterator<Item = TokenStream>) -> TokenStream {
    let name = name.unraw().to_string();
    let names = fields.iter().filter_map(|field| Some(field.ident.as_ref()?.unraw().to_string()));
    match fields {
        Fields::Named(_) => quote!(f.debug_struct(#name) #(.field(#names, &#values))* .finish()),
        _ => quote!(f.debug_tuple(#name) #(.field(&#values))* .finish()),
    }
}

/// The layout lists fields by rising offset, each at its own alignment.
fn check_representation(structure: &ItemStruct) -> syn::Result<()> {
    let words = representation(&structure.attrs)?;
    if words.iter().any(|word| word == "packed") {
        return Err(Error::new(
            structure.ident.span(),
            "a `Value` cannot be `packed`: a device needs its fields aligned",
        ));
    }
    if !words.iter().any(|word| word == "C" || word == "transparent") {
        return Err(Error::new(
            structure.ident.span(),
            "a `Value` needs `#[repr(C)]`, so that its fields keep their order",
        ));
    }
    Ok(())
}

/// The compiler would refuse a `usize` too, but once for each item that is derived.
fn check_widths(fields: &Fields) -> syn::Result<()> {
    for field in fields {
        let mut ty = &field.ty;
        while let Type::Array(array) = ty {
            ty = &array.elem;
        }
        if matches!(ty, Type::Path(ty) if ty.path.is_ident("usize") || ty.path.is_ident("isize")) {
            return Err(Error::new(ty.span(), "a `Value` needs integers of a fixed width, such as `u32`"));
        }
    }
    Ok(())
}

pub fn value(item: TokenStream) -> syn::Result<TokenStream> {
    if let input @ DeriveInput { data: Data::Enum(data), .. } = &syn::parse2(item.clone())? {
        data.variants.iter().try_for_each(|variant| check_widths(&variant.fields))?;
        return crate::derive_enum::value(input, data);
    }
    let host = structure(item)?;
    check_representation(&host)?;
    check_widths(&host.fields)?;
    let (language, name) = (crate::language(), &host.ident);
    let (parameters, arguments, bounds) = host.generics.split_for_impl();

    let mut device = ItemStruct { attrs: Vec::new(), ident: format_ident!("{name}Expr"), ..host.clone() };
    if let Fields::Named(syn::FieldsNamed { named: fields, .. })
    | Fields::Unnamed(syn::FieldsUnnamed { unnamed: fields, .. }) = &mut device.fields
    {
        for field in fields {
            field.attrs.retain(|attribute| attribute.path().is_ident("doc"));
            let ty = &field.ty;
            field.ty = parse_quote_spanned!(ty.span()=> #language::Expr<#ty>);
        }
    }
    let (device_name, device_impls) = (&device.ident, device_impls(&device, quote!(#name #arguments)));
    let doc = format!("The form of [`{name}`] inside a kernel.");

    let members: Vec<Member> = host.fields.members().collect();
    let types: Vec<_> = host.fields.iter().map(|field| &field.ty).collect();
    let values: Vec<_> = types.iter().map(|ty| quote_spanned!(ty.span()=> <#ty as #language::Value>)).collect();
    let shown = show(name, &host.fields, members.iter().map(|member| quote!(self.#member)));
    let predicates = bounds.iter().flat_map(|bounds| &bounds.predicates);
    Ok(quote! {
        #[doc = #doc]
        #[derive(::core::clone::Clone, ::core::marker::Copy)]
        #device

        #device_impls

        // With `for`, a bound that fails leaves the impl out, where a plain one would be an error.
        impl #parameters ::core::fmt::Debug for #device_name #arguments
        where
            #(#predicates,)*
            #(for<'any> #language::Expr<#types>: ::core::fmt::Debug,)*
        {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                #shown
            }
        }

        impl #parameters #language::Lift for #name #arguments #bounds {
            type Expr = #device_name #arguments;
            type Host = Self;

            fn lift(self) -> Self::Expr {
                #device_name { #(#members: #language::Lift::lift(self.#members)),* }
            }
        }

        // SAFETY: the offsets and the size are the compiler's, and fields that fill the size leave no padding.
        unsafe impl #parameters #language::Value for #name #arguments #bounds {
            const PLAIN: bool = #(#values::PLAIN &&)* 0 #(+ ::core::mem::size_of::<#types>())* == ::core::mem::size_of::<Self>();

            fn layout() -> #language::syntax::Layout {
                #language::syntax::structure::<Self>([#((::core::mem::offset_of!(Self, #members), #values::layout())),*])
            }

            #[inline]
            fn write(&self, bytes: &mut [u8]) {
                #(#values::write(&self.#members, &mut bytes[::core::mem::offset_of!(Self, #members)..]);)*
            }

            #[inline]
            fn read(bytes: &[u8]) -> Self {
                Self { #(#members: #values::read(&bytes[::core::mem::offset_of!(Self, #members)..])),* }
            }
        }
    })
}
