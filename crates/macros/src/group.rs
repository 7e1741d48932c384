//! `#[derive(Resources)]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{Data, DeriveInput, Error, Fields, parse_quote, spanned::Spanned};

pub fn derive(item: TokenStream) -> syn::Result<TokenStream> {
    let DeriveInput { vis, ident: name, generics, data, .. } = syn::parse2(item)?;
    let fields = match data {
        Data::Struct(syn::DataStruct { fields: Fields::Named(fields), .. }) if !fields.named.is_empty() => fields.named,
        _ => return Err(Error::new(name.span(), "a group of resources is a struct with named fields")),
    };
    let (language, runtime) = (crate::language(), crate::path_of("umbel-runtime", quote!()));
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let mut host_generics = generics.clone();
    host_generics.params.insert(0, parse_quote!('a));
    let (host_parameters, host_arguments, _) = host_generics.split_for_impl();
    let host = format_ident!("{name}Arguments");
    let doc = format!("What a dispatch passes for a [`{name}`].");

    let names: Vec<_> = fields.iter().map(|field| &field.ident).collect();
    let suffixes = names.iter().copied().flatten().map(|name| format!(".{name}"));
    let positions = (0..fields.len()).map(syn::Index::from);
    let member = |field: &syn::Field| {
        let ty = &field.ty;
        quote_spanned!(ty.span()=> <#ty as #language::Member>)
    };
    let members: Vec<_> = fields.iter().map(member).collect();
    let parts: Vec<_> = members.iter().map(|member| quote!(<#member::Signature as #runtime::Parameter>)).collect();
    let host_fields = fields.iter().zip(&parts).map(|(field, part)| {
        let (docs, vis, name) = (field.attrs.iter().filter(|at| at.path().is_ident("doc")), &field.vis, &field.ident);
        quote!(#(#docs)* #vis #name: #part::Argument<'a>)
    });
    // Pairs within pairs, because only short tuples have a default.
    let room = parts.iter().rev().fold(quote!(()), |rest, part| quote!((#part::Room, #rest)));
    let rooms = positions.map(|position| {
        let outer = (0..position.index).map(|_| syn::Index::from(1));
        quote!(room #(.#outer)* .0)
    });
    let recordable = [quote!(Read), quote!(Write)].map(|access| {
        quote! {
            impl #host_parameters #runtime::Recordable<#language::signature::#access<#name #arguments>>
                for #host #host_arguments #bounds
            {
                fn push<'b>(
                    &'b self,
                    room: &'b mut <#name #arguments as #runtime::Bind>::Room,
                    list: &mut #runtime::Arguments<'b>,
                ) {
                    <#name #arguments as #runtime::Bind>::push(*self, room, list)
                }
            }
        }
    });

    Ok(quote! {
        #[doc = #doc]
        #vis struct #host #host_generics #bounds { #(#host_fields),* }

        #[automatically_derived]
        impl #host_parameters ::core::clone::Clone for #host #host_arguments #bounds {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl #host_parameters ::core::marker::Copy for #host #host_arguments #bounds {}

        impl #parameters #language::Resources for #name #arguments #bounds {
            fn declare(name: &str, permission: #language::Permission) -> Self {
                Self { #(#names: #members::member(&[name, #suffixes].concat(), permission.of_parts())),* }
            }
        }

        impl #parameters #language::Member for #name #arguments #bounds {
            type Signature = #language::signature::Read<Self>;

            fn member(name: &str, permission: #language::Permission) -> Self {
                <Self as #language::Resources>::declare(name, permission)
            }
        }

        impl #parameters #runtime::Bind for #name #arguments #bounds {
            type Argument<'a> = #host #host_arguments;
            type Room = #room;

            fn push<'a: 'b, 'b>(group: Self::Argument<'a>, room: &'b mut Self::Room, list: &mut #runtime::Arguments<'b>) {
                #(#parts::push(group.#names, &mut #rooms, list);)*
            }
        }

        #(#recordable)*
    })
}
