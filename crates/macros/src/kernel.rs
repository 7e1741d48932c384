//! `#[kernel]` and `kernel_fn!`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{
    Error, Expr, ExprClosure, FnArg, Ident, ItemFn, Pat, PatType, ReturnType, Token, Type,
    parse::{Parse, ParseStream, Parser},
    spanned::Spanned,
};

use crate::{
    forms,
    rewrite::{self, Rewriter},
    types,
};

#[derive(Default)]
struct Options {
    /// Calls on a `Settings`.
    calls: TokenStream,
    unchecked: Option<Span>,
}

impl Parse for Options {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let (mut options, mut seen) = (Self::default(), Vec::new());
        while input.peek(Ident) {
            let name: Ident = input.parse()?;
            let value: Option<Expr> = input.parse::<Option<Token![=]>>()?.map(|_| input.parse()).transpose()?;
            match (name.to_string().as_str(), value) {
                _ if seen.contains(&name) => return Err(Error::new(name.span(), "this option is given twice")),
                ("block_size", Some(Expr::Tuple(syn::ExprTuple { elems, .. }))) => {
                    options.calls.extend(quote!(.#name([#elems])))
                }
                ("block_size" | "fast_math", Some(value)) => options.calls.extend(quote!(.#name(#value))),
                ("fast_math", None) => options.calls.extend(quote!(.#name(true))),
                ("unchecked", None) => options.unchecked = Some(name.span()),
                _ => {
                    return Err(Error::new(
                        name.span(),
                        "the options are `block_size = ..`, `fast_math` and `unchecked`",
                    ));
                }
            }
            seen.push(name);
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        Ok(options)
    }
}

/// The kernel's `Traced` type, and a closure that traces its body.
fn trace(parameters: Vec<PatType>, output: &ReturnType, body: Expr) -> syn::Result<(TokenStream, TokenStream)> {
    if let ReturnType::Type(_, ty) = output {
        return Err(Error::new_spanned(ty, "a kernel returns nothing; write results to a `&mut` buffer"));
    }
    let (language, mut rewriter) = (crate::language(), Rewriter::default());
    let (mut signature, mut declarations, mut bindings) = (Vec::new(), TokenStream::new(), TokenStream::new());
    for PatType { mut pat, mut ty, .. } in parameters {
        let name = match &*pat {
            Pat::Ident(name) => name.ident.to_string(),
            other => other.to_token_stream().to_string(),
        };
        let span = ty.span();
        types::slice_to_memory(&mut ty, true);
        if let Type::Reference(syn::TypeReference { mutability, elem, .. }) = types::bare(&ty) {
            let (writable, access) = if mutability.is_some() { (true, quote!(Write)) } else { (false, quote!(Read)) };
            signature.push(quote_spanned!(span=> #language::signature::#access<#elem>));
            declarations
                .extend(quote_spanned!(span=> let #pat = &#mutability __umbel::resource::<#elem>(#name, #writable);));
            bindings.extend(rewriter.parameter(&mut pat, &syn::parse_quote!(_)));
        } else {
            signature.push(quote_spanned!(span=> #language::signature::Uniform<<#ty as #language::Lift>::Host>));
            let variable = rewriter.parameter(&mut pat, &ty);
            declarations.extend(quote_spanned!(span=> let #pat = __umbel::uniform::<#ty>(#name);));
            if let Pat::Ident(name) = &*pat
                && variable.is_empty()
                && !types::is_built_in(&ty)
            {
                declarations.extend(quote_spanned!(span=> __umbel::settle_uniform(&#name);));
            }
            bindings.extend(variable);
        }
    }
    let (statements, target) = rewriter.body(body, output);
    rewriter.finish()?;
    let imports = rewrite::imports();
    Ok((
        quote!(#language::Traced<(#(#signature,)*)>),
        quote!(|| { #imports #declarations #bindings #statements #target.close(); }),
    ))
}

pub fn function(options: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let (options, ItemFn { attrs, vis, mut sig, block }): (Options, _) = (syn::parse2(options)?, syn::parse2(item)?);
    if let (Some(span), None) = (options.unchecked, sig.unsafety) {
        return Err(Error::new(
            span,
            "an `unchecked` kernel must be an `unsafe fn`: an index out of range is undefined behaviour",
        ));
    }
    let parameter = |input| match input {
        FnArg::Typed(typed) => Ok(typed),
        FnArg::Receiver(receiver) => {
            Err(Error::new_spanned(receiver, "a kernel has no `self`; capture it in a `kernel_fn!`"))
        }
    };
    let parameters = std::mem::take(&mut sig.inputs).into_iter().map(parameter).collect::<syn::Result<_>>()?;
    let (traced, body) = trace(parameters, &sig.output, forms::block(*block))?;
    let (language, calls, allowances) = (crate::language(), options.calls, rewrite::allowances());
    let mut settings = quote!(#language::syntax::Settings::default() #calls);
    if options.unchecked.is_some() {
        settings = quote!((unsafe { #settings.unchecked() }));
    }
    let name = sig.ident.to_string();
    let call = quote_spanned!(sig.ident.span()=> .trace(#name, #body));
    sig.output = syn::parse_quote!(-> #traced);
    Ok(quote!(#(#attrs)* #allowances #vis #sig { #settings #call }))
}

pub fn closure(input: TokenStream) -> syn::Result<TokenStream> {
    let parts = |input: ParseStream| {
        let parts = (input.parse::<Options>()?, input.parse::<ExprClosure>()?);
        input.parse::<Option<Token![,]>>().map(|_| parts)
    };
    let (options, ExprClosure { capture, or1_token, inputs, output, body, .. }) = parts.parse2(input)?;
    let parameter = |input| match input {
        Pat::Type(typed) => Ok(typed),
        other => Err(Error::new_spanned(other, "a kernel's parameter needs its type, as in `out: &mut [f32]`")),
    };
    let (traced, body) = trace(inputs.into_iter().map(parameter).collect::<syn::Result<_>>()?, &output, *body)?;
    let (language, calls, allowances) = (crate::language(), options.calls, rewrite::allowances());
    let unchecked = options.unchecked.map(|span| quote_spanned!(span=> .unchecked()));
    let call = quote_spanned!(or1_token.span=> .trace("closure", #body));
    Ok(quote!({
        #allowances
        let __kernel = #capture || -> #traced { #language::syntax::Settings::default() #calls #unchecked #call };
        __kernel
    }))
}
