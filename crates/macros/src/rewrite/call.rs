//! Calls of functions, methods and macros, whose insides the rewriter cannot see, and closures.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{
    Expr, ExprCall, ExprClosure, ExprMethodCall, Macro, Pat, Token, parse_quote_spanned, punctuated::Punctuated,
    spanned::Spanned,
};

use super::{
    Rewriter,
    binding::{Kind, Source},
    place::after,
    stage, take,
};
use crate::{forms, swizzle};

/// Methods of the standard library's that change their receiver.
const MUTATORS: [&str; 16] = [
    "push",
    "push_back",
    "push_front",
    "push_str",
    "pop",
    "pop_back",
    "pop_front",
    "insert",
    "remove",
    "swap_remove",
    "extend_from_slice",
    "clear",
    "truncate",
    "drain",
    "next",
    "next_back",
];

/// Common methods that never change their receiver, which spares it the checks.
const READERS: [&str; 16] = [
    "len",
    "iter",
    "into_iter",
    "clone",
    "map",
    "cast",
    "dot",
    "cross",
    "length",
    "length_squared",
    "min",
    "max",
    "abs",
    "sqrt",
    "mul_add",
    "to_bits",
];

impl Rewriter {
    /// Rewrites a call's arguments. Gives the owner of each that is a mutable borrow.
    fn arguments(&mut self, arguments: &mut Punctuated<Expr, Token![,]>) -> Vec<TokenStream> {
        let mut owners = Vec::new();
        for argument in arguments {
            let span = argument.span();
            if matches!(argument, Expr::Path(_)) && matches!(self.kind(argument), Some(Kind::Borrowed | Kind::Alias)) {
                *argument = parse_quote_spanned!(span=> &mut *#argument);
            }
            *argument = Expr::Verbatim(match take(argument) {
                Expr::Closure(closure) => self.closure(closure, true),
                Expr::Reference(reference) if reference.mutability.is_some() && self.is_lendable(&reference.expr) => {
                    let (owner, stage) = (self.owner(&reference.expr), stage(quote_spanned!(span=> *__place), span));
                    owners.push(self.origin(&reference.expr).map(|_| owner.clone()).unwrap_or_default());
                    let place = self.borrow(reference);
                    quote_spanned!(span=> (match #place { __place => #stage.lend(__place, #owner) }).get())
                }
                value => self.value(value),
            });
        }
        owners
    }

    /// Rust lets a later argument read what an earlier one reborrows, as in `scale(x, *x)`. A loan would not, so such a
    /// call has its plain arguments evaluated first. Gives the statements that do so.
    fn hoist(&mut self, arguments: &mut Punctuated<Expr, Token![,]>) -> TokenStream {
        let reborrowed = |this: &Self, argument: &Expr| {
            matches!(argument, Expr::Path(_)) && matches!(this.kind(argument), Some(Kind::Borrowed | Kind::Alias))
        };
        let read_later = |(index, argument): (usize, &Expr)| {
            let mut later = arguments.iter().skip(index + 1);
            reborrowed(self, argument) && later.any(|later| forms::mentions(later.to_token_stream(), argument))
        };
        let mut statements = TokenStream::new();
        if arguments.iter().enumerate().any(read_later) {
            for argument in arguments {
                if !reborrowed(self, argument) && !matches!(argument, Expr::Closure(_) | Expr::Reference(_)) {
                    let (name, value) = (self.fresh("argument"), self.value(take(argument)));
                    statements.extend(quote!(let #name = #value;));
                    *argument = Expr::Verbatim(name.into_token_stream());
                }
            }
        }
        statements
    }

    /// Whether it may be a device variable or element.
    fn is_lendable(&self, place: &Expr) -> bool {
        forms::is_place(place) && matches!(forms::root(place), Expr::Path(_))
    }

    /// Ends the loans of a call's arguments as soon as it returns, and watches for changes to host data.
    fn guard(hoisted: TokenStream, mut call: TokenStream, owners: Vec<TokenStream>, span: Span) -> TokenStream {
        if !owners.is_empty() {
            call = quote_spanned!(span=> ({ #hoisted let __result = #call; __result }));
        }
        let watch = |call, owner| quote_spanned!(span=> #owner.watch(false).end(#call));
        owners.into_iter().filter(|owner| !owner.is_empty()).fold(call, watch)
    }

    pub(super) fn call(&mut self, mut call: ExprCall) -> TokenStream {
        let span = call.func.span();
        self.visit_place(&mut call.func);
        let (hoisted, owners) = (self.hoist(&mut call.args), self.arguments(&mut call.args));
        Self::guard(hoisted, call.into_token_stream(), owners, span)
    }

    /// `unused` says that it is a statement.
    pub(super) fn method_call(&mut self, mut call: ExprMethodCall, unused: bool) -> TokenStream {
        let (name, span) = (call.method.to_string(), call.method.span());
        let (check, owner) = (self.verify(&call.receiver), self.owner(&call.receiver));
        let mutable = matches!(self.kind(&call.receiver), Some(Kind::Variable | Kind::Borrowed | Kind::Alias));
        let mutator = MUTATORS.contains(&name.as_str()) && matches!(forms::root(&call.receiver), Expr::Path(_));
        if !READERS.contains(&name.as_str()) && !swizzle::is_swizzle(&name) {
            self.expose(&call.receiver);
        }
        self.visit_place(&mut call.receiver);
        let (hoisted, owners) = (self.hoist(&mut call.args), self.arguments(&mut call.args));
        let mut call = Self::guard(hoisted, call.into_token_stream(), owners, span);
        if mutator || mutable && unused {
            call = quote_spanned!(span=> #owner.watch(#mutator).end(#call));
        }
        after(check, call)
    }

    /// The arguments of `vec!` are rewritten. Any other macro gets them as they are, and may do anything.
    pub(super) fn macro_call(&mut self, call: &mut Macro) {
        let tokens = &call.tokens;
        if call.path.is_ident("vec")
            && let Ok(list) = syn::parse2::<Expr>(quote!([#tokens]))
            && let Some(proc_macro2::TokenTree::Group(list)) = self.value(list).into_iter().next()
        {
            call.tokens = list.stream();
        } else if !["assert", "assert_eq", "format", "panic", "println", "eprintln"]
            .iter()
            .any(|name| call.path.is_ident(name))
        {
            self.expose_tokens(tokens.clone());
        }
    }

    /// `passed` says that it is an argument, so that the callee decides the types and values of its parameters.
    pub(super) fn closure(&mut self, mut closure: ExprClosure, passed: bool) -> TokenStream {
        let outer = self.scope.len();
        let mut prologue = TokenStream::new();
        for input in &mut closure.inputs {
            prologue.extend(match input {
                Pat::Type(typed) if matches!(*typed.ty, syn::Type::Reference(_)) => {
                    self.parameter(&mut typed.pat, &typed.ty)
                }
                input => {
                    let unread = passed || matches!(input, Pat::Type(_));
                    self.bind(input, &Source { unread, annotated: true, home: None })
                }
            });
        }
        let body = self.closure_body(take(&mut closure.body), &closure.output, outer);
        self.scope.truncate(outer);
        *closure.body = Expr::Verbatim(quote_spanned!(closure.or1_token.span=> { #prologue #body }));
        closure.into_token_stream()
    }
}
