//! The standard macros that print, assert and panic, which a kernel runs on the device.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Expr, Macro, Token, punctuated::Punctuated, spanned::Spanned};

use super::Rewriter;

/// Whether it is one of these macros, or `matches!`.
pub(super) fn is_known(call: &Macro) -> bool {
    let names = "print println eprint eprintln panic unreachable todo unimplemented assert assert_eq assert_ne \
                 debug_assert debug_assert_eq debug_assert_ne matches";
    names.split(' ').any(|name| call.path.is_ident(name))
}

impl Rewriter {
    /// `None` for any other macro, and for arguments that the standard one should complain of.
    pub(super) fn message(&mut self, call: &Macro) -> Option<TokenStream> {
        let (name, span) = (call.path.get_ident()?.to_string(), call.path.span());
        let arguments =
            || call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated).ok().map(Vec::from_iter);
        let stem = name.strip_prefix("debug_").filter(|stem| stem.starts_with("assert"));
        let tokens = match stem.unwrap_or(&name) {
            "print" | "println" | "eprint" | "eprintln" => {
                let channel = if name.starts_with('e') { quote!(Error) } else { quote!(Output) };
                let (text, end) =
                    (self.format("", "", arguments()?, span), if name.ends_with("ln") { "\n" } else { "" });
                quote_spanned!(span=> __umbel::print(__umbel::Channel::#channel, #text, #end))
            }
            "panic" => self.panic("", "explicit panic", arguments()?, span)?,
            "unreachable" => self.panic_because("internal error: entered unreachable code", arguments()?, span)?,
            "todo" => self.panic_because("not yet implemented", arguments()?, span)?,
            "unimplemented" => self.panic_because("not implemented", arguments()?, span)?,
            "assert" => self.assert(arguments()?, span)?,
            "assert_eq" => self.assert_pair("==", quote_spanned!(span=> __eq), arguments()?, span)?,
            "assert_ne" => self.assert_pair("!=", quote_spanned!(span=> __ne), arguments()?, span)?,
            _ => return None,
        };
        Some(match stem {
            Some(_) => quote_spanned!(span=> (if ::core::cfg!(debug_assertions) { #tokens })),
            None => tokens,
        })
    }

    /// `format_args!` of the user's arguments after a `prefix`, or of `default` if there are none.
    fn format(&mut self, prefix: &str, default: &str, arguments: Vec<Expr>, span: Span) -> TokenStream {
        let mut arguments = arguments.into_iter();
        let Some(format) = arguments.next() else {
            return quote_spanned!(span=> ::core::format_args!("{}", #default));
        };
        let arguments = arguments.map(|argument| match argument {
            Expr::Assign(named) => {
                let (name, value) = (named.left, self.comparand(*named.right));
                quote!(#name = *#value)
            }
            value => {
                let value = self.comparand(value);
                quote!(*#value)
            }
        });
        let text = quote_spanned!(span=> ::core::format_args!(#format #(, #arguments)*));
        if prefix.is_empty() { text } else { quote_spanned!(span=> ::core::format_args!("{}{}", #prefix, #text)) }
    }

    fn panic_because(&mut self, reason: &str, arguments: Vec<Expr>, span: Span) -> Option<TokenStream> {
        self.panic(&format!("{reason}: "), reason, arguments, span)
    }

    fn panic(&mut self, prefix: &str, default: &str, arguments: Vec<Expr>, span: Span) -> Option<TokenStream> {
        // A closure that always panics, as for `unwrap_or_else`, would have nothing to give its caller.
        if self.is_top_of_closure() {
            return None;
        }
        let (text, skip) = (self.format(prefix, default, arguments, span), self.skip());
        Some(quote_spanned!(span=> ({ __umbel::panic(#text); #skip })))
    }

    fn assert(&mut self, arguments: Vec<Expr>, span: Span) -> Option<TokenStream> {
        let (condition, rest) = arguments.split_first()?;
        let (source, condition) = (condition.to_token_stream(), self.value(condition.clone()));
        if rest.is_empty() {
            let text = quote!(::core::concat!("assertion failed: ", ::core::stringify!(#source)));
            return Some(quote_spanned!(span=> __umbel::assert(#condition, #text)));
        }
        Some(unless(condition, self.format("", "", rest.to_vec(), span), span))
    }

    fn assert_pair(
        &mut self,
        symbol: &str,
        method: TokenStream,
        arguments: Vec<Expr>,
        span: Span,
    ) -> Option<TokenStream> {
        let ([left, right], rest) = arguments.split_first_chunk()?;
        let (left, right) = (self.comparand(left.clone()), self.comparand(right.clone()));
        let (a, b, reason) = (self.fresh("left"), self.fresh("right"), self.format(": ", "", rest.to_vec(), span));
        let format = format!("assertion `left {symbol} right` failed{{}}\n  left: {{:?}}\n right: {{:?}}");
        let condition = quote_spanned!(span=> (&&&__umbel::Pair(#a, #b)).#method());
        let check = unless(condition, quote_spanned!(span=> ::core::format_args!(#format, #reason, #a, #b)), span);
        Some(quote_spanned!(span=> (match (#left, #right) { (#a, #b) => #check })))
    }
}

fn unless(condition: TokenStream, text: TokenStream, span: Span) -> TokenStream {
    quote_spanned! {span=>
        (if let ::core::option::Option::Some(__failure) = __umbel::Failure::unless(#condition) { __failure.report(#text) })
    }
}
