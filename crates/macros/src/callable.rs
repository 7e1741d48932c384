//! `#[callable]`.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::{
    Block, Error, Expr, FnArg, Ident, ImplItem, Item, Pat, Signature, Stmt, TraitItem, parse_quote,
    parse_quote_spanned,
    spanned::Spanned,
    visit::{self, Visit},
};

use crate::{
    forms,
    rewrite::{self, Rewriter},
    types,
};

pub fn item(options: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    if !options.is_empty() {
        return Err(Error::new(options.span(), "`#[callable]` has no options"));
    }
    let mut item: Item = syn::parse2(item)?;
    match &mut item {
        // A method on its own may belong to a trait, whose signature must not change.
        Item::Fn(function) => {
            let widen = function.sig.receiver().is_none();
            self::function(&mut function.sig, Some(&mut function.block), widen, false)?;
        }
        Item::Impl(block) => {
            let device_self = types::name(&block.self_ty).ends_with("Expr");
            for method in &mut block.items {
                if let ImplItem::Fn(method) = method {
                    function(&mut method.sig, Some(&mut method.block), block.trait_.is_none(), device_self)?;
                }
            }
        }
        Item::Trait(definition) => {
            for method in &mut definition.items {
                if let TraitItem::Fn(method) = method {
                    function(&mut method.sig, method.default.as_mut(), false, false)?;
                }
            }
        }
        other => return Err(Error::new(other.span(), "`#[callable]` goes on a function, an `impl` or a `trait`")),
    }
    let allowances = rewrite::allowances();
    Ok(quote!(#allowances #item))
}

/// `widen` lets a parameter of a device type take a host value too. `device_self` says that `Self` is a derived
/// type's device form.
fn function(signature: &mut Signature, block: Option<&mut Block>, widen: bool, device_self: bool) -> syn::Result<()> {
    if let Some(keyword) =
        signature.constness.map(|keyword| keyword.span).or(signature.asyncness.map(|keyword| keyword.span))
    {
        return Err(Error::new(keyword, "a callable can be neither `const` nor `async`"));
    }
    for input in &mut signature.inputs {
        if let FnArg::Typed(typed) = input {
            types::slice_to_memory(&mut typed.ty, false);
        }
    }
    let Some(block) = block else { return Ok(()) };
    let (mut rewriter, mut body) = (Rewriter::default(), block.clone());
    rewriter.device_self = device_self;
    let (mut arguments, mut bindings) = (TokenStream::new(), TokenStream::new());
    for input in &mut signature.inputs {
        match input {
            FnArg::Receiver(receiver) if receiver.reference.is_some() => {
                let name = Ident::from(receiver.self_token);
                let mut pattern = Pat::Ident(syn::PatIdent {
                    attrs: Vec::new(),
                    by_ref: None,
                    mutability: None,
                    ident: name,
                    subpat: None,
                });
                bindings.extend(rewriter.parameter(&mut pattern, &receiver.ty));
            }
            // `self` cannot be bound again, so its value goes by another name.
            FnArg::Receiver(receiver) => {
                let (keyword, mutability) = (receiver.self_token, receiver.mutability.take());
                let name = Ident::new("__self", keyword.span);
                let mut pattern: Pat = parse_quote!(#mutability #name);
                body = syn::parse2(rename_self(body.into_token_stream()))?;
                arguments.extend(quote!(let #name = #keyword;));
                arguments.extend(Rewriter::pass(&mut pattern));
                bindings.extend(rewriter.parameter(&mut pattern, &receiver.ty));
            }
            FnArg::Typed(typed) => {
                bindings.extend(rewriter.parameter(&mut typed.pat, &typed.ty));
                if widen
                    && types::is_built_in(&typed.ty)
                    && let Pat::Ident(name) = &*typed.pat
                {
                    let (language, ty, name) = (crate::language(), &typed.ty, &name.ident);
                    arguments.extend(quote!(let #name: #ty = __umbel::lift(#name);));
                    *typed.ty = parse_quote_spanned!(ty.span()=> impl #language::IntoDevice<#ty>);
                }
                if !matches!(types::bare(&typed.ty), syn::Type::Reference(_)) {
                    arguments.extend(Rewriter::pass(&mut typed.pat));
                }
            }
        }
    }
    let (name, span) =
        (signature.ident.to_string(), recursion(&signature.ident, &body).unwrap_or(signature.ident.span()));
    let (call, imports) = (Ident::new("__call", Span::mixed_site()), rewrite::imports());
    let enter = quote_spanned!(span=> __umbel::Call::enter(#name));
    let (statements, target) = rewriter.body(forms::block(body), &signature.output);
    let traced = quote!(#imports #arguments let #call = #enter; #bindings #statements #call.exit(#target));
    block.stmts = vec![Stmt::Expr(Expr::Verbatim(traced), None)];
    rewriter.finish()
}

fn rename_self(tokens: TokenStream) -> TokenStream {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let is_colon = |index: usize| matches!(tokens.get(index), Some(TokenTree::Punct(mark)) if mark.as_char() == ':');
    let rename = |(index, token): (usize, &TokenTree)| match token {
        TokenTree::Ident(name) if name == "self" && !is_colon(index + 1) => Ident::new("__self", name.span()).into(),
        TokenTree::Group(group) => {
            let mut renamed = proc_macro2::Group::new(group.delimiter(), rename_self(group.stream()));
            renamed.set_span(group.span());
            renamed.into()
        }
        other => other.clone(),
    };
    tokens.iter().enumerate().map(rename).collect()
}

/// Where a body first calls a function of its own name: the line to blame if it turns out to be recursive.
fn recursion(name: &Ident, body: &Block) -> Option<Span> {
    struct Finder<'a>(&'a Ident, Option<Span>);
    impl Visit<'_> for Finder<'_> {
        fn visit_expr(&mut self, expr: &Expr) {
            let called = match expr {
                Expr::MethodCall(call) => Some(&call.method),
                Expr::Call(call) => match &*call.func {
                    Expr::Path(path) => path.path.segments.last().map(|last| &last.ident),
                    _ => None,
                },
                _ => None,
            };
            self.1 = self.1.or(called.filter(|&called| called == self.0).map(Ident::span));
            visit::visit_expr(self, expr);
        }
    }
    let mut finder = Finder(name, None);
    finder.visit_block(body);
    finder.1
}
