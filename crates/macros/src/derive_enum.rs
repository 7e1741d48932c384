//! `#[derive(Value)]` on an enum.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{DataEnum, DeriveInput, Error, Fields, Ident, Member, Type, Variant, ext::IdentExt, spanned::Spanned};

/// The hidden method of the device form that reads one field of one variant.
pub fn getter(variant: &Ident, member: &Member) -> Ident {
    format_ident!("__{}_{}", variant, member, span = member.span())
}

/// The one that sets it.
pub fn setter(variant: &Ident, member: &Member) -> Ident {
    format_ident!("__with_{}_{}", variant, member, span = member.span())
}

/// The hidden constant for a variant whose fields are zero.
pub fn blank(variant: &Ident) -> Ident {
    format_ident!("__{}", variant, span = variant.span())
}

fn tag_type(input: &DeriveInput) -> syn::Result<Ident> {
    let words = crate::derive::representation(&input.attrs)?;
    let integers = ["u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64"];
    match words.iter().find(|word| integers.contains(&word.as_str())) {
        Some(word) if !words.iter().any(|word| word == "C") => Ok(format_ident!("{word}")),
        _ => Err(Error::new(
            input.ident.span(),
            "an enum on a device needs a `repr` such as `#[repr(u32)]`, without `C`",
        )),
    }
}

/// Each field with its offset. A variant lies in memory as a `repr(C)` struct of the tag and its fields.
fn placed<'a>(variant: &'a Variant, tag: &Ident) -> Vec<(Member, &'a Type, TokenStream)> {
    let mut end = quote!(::core::mem::size_of::<#tag>());
    let place = |(member, field): (Member, &'a syn::Field)| {
        let ty = &field.ty;
        let offset = quote!((#end).next_multiple_of(::core::mem::align_of::<#ty>()));
        end = quote!(#offset + ::core::mem::size_of::<#ty>());
        (member, ty, offset)
    };
    variant.fields.members().zip(&variant.fields).map(place).collect()
}

/// What one variant adds to each of the generated items.
#[derive(Default)]
struct Parts {
    items: TokenStream,
    write: TokenStream,
    read: TokenStream,
    show: TokenStream,
    shown_types: TokenStream,
}

impl Parts {
    fn add(&mut self, variant: &Variant, index: usize, tag: &Ident) {
        let (language, name, fields) = (crate::language(), &variant.ident, placed(variant, tag));
        let enums = quote!(#language::syntax::enums);
        let members: Vec<_> = fields.iter().map(|field| &field.0).collect();
        let types: Vec<_> = fields.iter().map(|field| field.1).collect();
        let offsets: Vec<_> = fields.iter().map(|field| &field.2).collect();
        let values: Vec<_> = types.iter().map(|ty| quote_spanned!(ty.span()=> <#ty as #language::Value>)).collect();
        let locals: Vec<_> = (0..fields.len()).map(|index| format_ident!("field{index}")).collect();
        let getters: Vec<_> = members.iter().map(|member| getter(name, member)).collect();
        let setters: Vec<_> = members.iter().map(|member| setter(name, member)).collect();
        let (blank, unsigned) = (blank(name), format_ident!("{}", tag.to_string().replace('i', "u")));

        let doc = format!("The variant `{name}`.");
        let constructor = match variant.fields {
            Fields::Unit => quote!(#[doc = #doc] pub const #name: Self = Self::#blank;),
            Fields::Unnamed(_) => quote! {
                #[doc = #doc]
                #[track_caller]
                pub fn #name(#(#locals: impl #language::IntoDevice<#language::Expr<#types>>),*) -> Self {
                    Self::#blank #(.#setters(#locals))*
                }
            },
            Fields::Named(_) => TokenStream::new(),
        };
        self.items.extend(quote! {
            #constructor

            #[doc(hidden)]
            pub const #blank: Self = Self(#enums::tagged(__Tag::#name as #tag as #unsigned as u64));

            #(
                #[doc(hidden)]
                #[track_caller]
                pub fn #getters(&self) -> #language::Expr<#types> {
                    #enums::unpack::<Self, #types>(self, #offsets)
                }

                #[doc(hidden)]
                #[track_caller]
                pub fn #setters(self, field: impl #language::IntoDevice<#language::Expr<#types>>) -> Self {
                    #enums::pack::<Self, #types>(self, #offsets, field)
                }
            )*
        });
        self.write.extend(quote! {
            Self::#name { #(#members: #locals),* } => {
                #language::Value::write(&(__Tag::#name as #tag), bytes);
                #(#values::write(#locals, &mut bytes[#offsets..]);)*
            }
        });
        self.read.extend(quote! {
            if tag == __Tag::#name as #tag {
                return Self::#name { #(#members: #values::read(&bytes[#offsets..])),* };
            }
        });
        let shown = crate::derive::show(name, &variant.fields, getters.iter().map(|getter| quote!(self.#getter())));
        self.show.extend(quote!(#enums::show(self, #index, f, |f| #shown)?;));
        self.shown_types.extend(quote!(#(for<'any> #language::Expr<#types>: ::core::fmt::Debug,)*));
    }
}

pub fn value(input: &DeriveInput, data: &DataEnum) -> syn::Result<TokenStream> {
    let (language, vis, name, tag) = (crate::language(), &input.vis, &input.ident, tag_type(input)?);
    if !input.generics.params.is_empty() {
        return Err(Error::new(input.generics.span(), "an enum on a device cannot be generic"));
    }
    let (device, syntax, mut parts) = (format_ident!("{name}Expr"), quote!(#language::syntax), Parts::default());
    data.variants.iter().enumerate().for_each(|(index, variant)| parts.add(variant, index, &tag));
    let Parts { items, write, read, show, shown_types } = parts;
    let variants: Vec<_> = data.variants.iter().map(|variant| &variant.ident).collect();
    let discriminants =
        data.variants.iter().map(|variant| variant.discriminant.as_ref().map(|(_, tag)| quote!(= #tag)));
    let word = quote!(<#syntax::enums::Align<{ ::core::mem::align_of::<#name>() }> as #syntax::enums::Word>::Word);
    let words = quote!([#language::Scalar<#word>; #syntax::enums::word_count::<#name>()]);
    let (doc, text) = (format!("The form of [`{name}`] inside a kernel."), name.unraw().to_string());
    let has_zero = quote_spanned! {name.span()=>
        ::core::assert!(false #(|| __Tag::#variants as #tag == 0)*, "an enum on a device needs a variant whose tag is 0, since new memory is zero")
    };
    let conversions = data.variants.iter().all(|variant| variant.fields.is_empty()).then(|| {
        quote! {
            #[allow(dead_code)]
            impl #device {
                /// The variant with this tag. A tag that none has is a fault.
                #[track_caller]
                pub fn from_tag(tag: impl #language::IntoDevice<#language::Scalar<#tag>>) -> Self {
                    #syntax::enums::from_tag(tag, #text)
                }
            }

            impl<U: #language::Integer> #syntax::Cast<U> for #device {
                type Output = #language::Scalar<U>;

                fn convert(self) -> Self::Output {
                    self.tag().cast()
                }
            }
        }
    });
    let unify = [(name, &device), (&device, name)].map(|(first, second)| {
        quote! {
            impl #syntax::Unify<#second> for #first {
                type Output = #device;

                fn first(self) -> #device {
                    #language::Lift::lift(self)
                }

                fn second(other: #second) -> #device {
                    #language::Lift::lift(other)
                }
            }
        }
    });
    Ok(quote! {
        #[doc = #doc]
        #[derive(::core::clone::Clone, ::core::marker::Copy)]
        #vis struct #device(#words);

        const _: () = {
            #[repr(#tag)]
            #[allow(non_camel_case_types, clippy::all)]
            enum __Tag { #(#variants #discriminants),* }
            #has_zero;

            #[allow(dead_code, non_snake_case, non_upper_case_globals, clippy::too_many_arguments)]
            impl #device {
                /// The number that tells which variant it is.
                #[track_caller]
                pub fn tag(&self) -> #language::Scalar<#tag> {
                    #syntax::enums::tag(self)
                }

                #items
            }

            #conversions
            #(#unify)*

            impl #syntax::enums::Enum for #device {
                type Tag = #tag;
                const TAGS: &'static [#tag] = &[#(__Tag::#variants as #tag),*];
            }

            impl #language::Lift for #device {
                type Expr = Self;
                type Host = #name;

                fn lift(self) -> Self {
                    self
                }
            }

            impl #language::DeviceValue for #device {
                fn variable_layout() -> #syntax::Layout {
                    <#words as #language::DeviceValue>::variable_layout()
                }

                fn visit_leaves(&self, visit: &mut dyn ::core::ops::FnMut(&#syntax::Handle)) {
                    #language::DeviceValue::visit_leaves(&self.0, visit);
                }

                fn from_leaves(leaves: &mut &[#syntax::Handle]) -> Self {
                    Self(#language::DeviceValue::from_leaves(leaves))
                }
            }

            impl ::core::fmt::Debug for #device where #shown_types {
                fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                    #show
                    ::core::result::Result::Ok(())
                }
            }

            impl ::core::convert::From<#name> for #device {
                fn from(host: #name) -> Self {
                    #syntax::enums::lift(host)
                }
            }

            impl #language::Lift for #name {
                type Expr = #device;
                type Host = Self;

                fn lift(self) -> #device {
                    #syntax::enums::lift(self)
                }
            }

            // SAFETY: the layout is words that fill the size, and it is not plain.
            unsafe impl #language::Value for #name {
                const PLAIN: bool = false;

                fn layout() -> #syntax::Layout {
                    #syntax::enums::layout::<#device>()
                }

                #[inline]
                fn write(&self, bytes: &mut [u8]) {
                    bytes[..::core::mem::size_of::<Self>()].fill(0);
                    match self { #write }
                }

                #[inline]
                fn read(bytes: &[u8]) -> Self {
                    let tag = <#tag as #language::Value>::read(bytes);
                    #read
                    <Self as #language::Value>::read(&[0; ::core::mem::size_of::<#name>()])
                }
            }
        };
    })
}
