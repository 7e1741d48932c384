//! Rewrites a body so that running it traces it.
//!
//! Generated tokens carry the span of the user's token that they stand for. That puts `rustc`'s errors there, and makes
//! `#[track_caller]` give each instruction the user's line.

mod binding;
mod call;
mod flow;
mod matching;
mod messages;
mod operator;
mod patterns;
mod place;

use std::mem;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{
    Block, Error, Expr, Ident, Lifetime, Stmt, Type, UnOp,
    spanned::Spanned,
    visit_mut::{self, VisitMut},
};

use crate::{forms, types};

#[derive(Default)]
pub struct Rewriter {
    /// Whether `Self` is the device form of a derived type.
    pub device_self: bool,
    names: usize,
    scope: Vec<binding::Binding>,
    /// The checks for each place that was shown to code which could overwrite it, with its binding's index.
    exposures: Vec<(usize, TokenStream)>,
    frame: flow::Frame,
    errors: Vec<Error>,
}

/// Lints that generated code would set off at the user's spans.
pub fn allowances() -> TokenStream {
    quote! {
        #[allow(
            unused_assignments, unused_braces, unused_labels, unused_mut, unused_parens, unreachable_code,
            clippy::complexity, clippy::style, clippy::pedantic, clippy::never_loop, clippy::drop_non_drop
        )]
    }
}

/// What a rewritten body needs in scope.
pub fn imports() -> TokenStream {
    let language = crate::language();
    quote! {
        #[allow(unused_imports)]
        use #language::syntax::{self as __umbel, probes::*};
    }
}

/// `Device` if the place holds a device value, otherwise `Host`.
fn stage(place: impl ToTokens, span: Span) -> TokenStream {
    quote_spanned!(span=> (&__umbel::Probe(&#place)).__stage())
}

impl Rewriter {
    /// Reports what was wrong with the bodies.
    pub fn finish(self) -> syn::Result<()> {
        let all = self.errors.into_iter().reduce(|mut all, error| {
            all.combine(error);
            all
        });
        all.map_or(Ok(()), Err)
    }

    fn error(&mut self, span: Span, message: &str) -> TokenStream {
        self.errors.push(Error::new(span, message));
        quote!(())
    }

    /// A name that the user's code cannot see.
    fn fresh(&mut self, stem: &str) -> Ident {
        self.names += 1;
        Ident::new(&format!("__{stem}{}", self.names), Span::mixed_site())
    }

    fn fresh_label(&mut self) -> Lifetime {
        Lifetime { apostrophe: Span::mixed_site(), ident: self.fresh("arm") }
    }

    /// An expression whose value is used.
    fn value(&mut self, mut expr: Expr) -> TokenStream {
        self.visit_expr_mut(&mut expr);
        expr.into_token_stream()
    }

    /// An expression where the user wrote the type that it must have.
    fn value_of_type(&mut self, expr: Expr, ty: &Type) -> TokenStream {
        let (span, literal, inferred) = (expr.span(), forms::is_literal(&expr), forms::is_inferred(&expr));
        let value = self.value(expr);
        if types::is_device(ty) && !inferred {
            quote_spanned!(span=> __umbel::lift(#value))
        } else if literal {
            quote_spanned!(span=> __umbel::coerce(#value))
        } else {
            value
        }
    }

    /// Takes a snapshot of a temporary that may be, or hold, a variable's or an element's leaves.
    fn snapshot(value: TokenStream, span: Span) -> TokenStream {
        let stage = stage(quote_spanned!(span=> __value), span);
        quote_spanned!(span=> (match #value { __value => #stage.read(__value) }))
    }

    fn block(&mut self, mut block: Block) -> Block {
        self.visit_block_mut(&mut block);
        block
    }

    fn rewrite(&mut self, expr: Expr) -> TokenStream {
        match expr {
            Expr::Path(_) | Expr::Field(_) | Expr::Index(_) => self.read(expr),
            Expr::Unary(ref unary) if matches!(unary.op, UnOp::Deref(_)) => self.read(expr),
            Expr::Reference(reference) => self.borrow(reference),
            Expr::Assign(assign) => self.assign(*assign.left, *assign.right, assign.eq_token.span),
            Expr::Binary(binary) => self.binary(binary),
            Expr::Cast(cast) => self.cast(cast),
            Expr::Array(array) => self.array(array),
            Expr::Struct(structure) => self.structure(structure),
            Expr::Call(call) => self.call(call),
            Expr::MethodCall(call) => self.method_call(call, false),
            Expr::Closure(closure) => self.closure(closure, false),
            Expr::If(branch) => self.branch_on(branch),
            Expr::Match(choice) => self.choice(choice),
            Expr::ForLoop(each) => self.for_loop(each),
            Expr::While(until) => self.while_loop(until),
            Expr::Loop(endless) => self.endless_loop(endless),
            Expr::Block(block) if block.label.is_some() => self.labelled_block(block),
            Expr::Break(exit) => self.break_to(exit),
            Expr::Continue(next) => self.continue_to(next),
            Expr::Return(exit) => self.return_with(exit),
            Expr::Try(attempt) => self.error(attempt.question_token.span, "`?` cannot leave traced code; use `match`"),
            Expr::Macro(mut call) => self.message(&call.mac).or_else(|| self.matches(&call.mac)).unwrap_or_else(|| {
                self.macro_call(&mut call.mac);
                call.into_token_stream()
            }),
            // These are evaluated by `rustc`.
            Expr::Const(_) => expr.into_token_stream(),
            Expr::Repeat(mut repeat) => {
                self.visit_expr_mut(&mut repeat.expr);
                repeat.into_token_stream()
            }
            Expr::Group(group) => {
                let (span, inner) = (group.expr.span(), self.value(*group.expr));
                quote_spanned!(span=> (#inner))
            }
            mut expr => {
                visit_mut::visit_expr_mut(self, &mut expr);
                expr.into_token_stream()
            }
        }
    }
}

fn take(expr: &mut Expr) -> Expr {
    mem::replace(expr, Expr::PLACEHOLDER)
}

impl VisitMut for Rewriter {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        *expr = Expr::Verbatim(self.rewrite(take(expr)));
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        let (outer, count) = (self.scope.len(), block.stmts.len());
        for (index, statement) in block.stmts.iter_mut().enumerate() {
            if let Stmt::Macro(syn::StmtMacro { attrs, mac, semi_token }) = statement
                && messages::is_known(mac)
            {
                let call = syn::ExprMacro { attrs: mem::take(attrs), mac: mac.clone() };
                *statement = Stmt::Expr(Expr::Macro(call), *semi_token);
            }
            let tokens = match statement {
                Stmt::Local(local) => self.local(local.clone()),
                Stmt::Expr(expr, semicolon) => {
                    let (attributes, span) = (take_attributes(expr), expr.span());
                    let unused = semicolon.is_some() || index + 1 < count;
                    let value = match take(expr) {
                        Expr::MethodCall(call) => self.method_call(call, unused),
                        expr => self.rewrite(expr),
                    };
                    match (unused, attributes.is_empty()) {
                        (true, true) => quote_spanned!(span=> #value;),
                        (true, false) => quote_spanned!(span=> #(#attributes)* { #value; }),
                        (false, true) => value,
                        (false, false) => quote_spanned!(span=> #(#attributes)* { #value }),
                    }
                }
                Stmt::Macro(call) => {
                    self.visit_macro_mut(&mut call.mac);
                    continue;
                }
                Stmt::Item(syn::Item::Macro(definition)) => {
                    self.expose_tokens(definition.mac.tokens.clone());
                    continue;
                }
                Stmt::Item(_) => continue,
            };
            *statement = Stmt::Expr(Expr::Verbatim(tokens), None);
        }
        self.scope.truncate(outer);
    }

    fn visit_macro_mut(&mut self, call: &mut syn::Macro) {
        self.macro_call(call);
    }

    fn visit_attribute_mut(&mut self, _: &mut syn::Attribute) {}
    fn visit_generic_argument_mut(&mut self, _: &mut syn::GenericArgument) {}
    fn visit_pat_mut(&mut self, _: &mut syn::Pat) {}
    fn visit_type_mut(&mut self, _: &mut Type) {}
}

/// Takes the attributes of a statement, such as `#[cfg]`. They sit on its leftmost expression.
fn take_attributes(expr: &mut Expr) -> Vec<syn::Attribute> {
    macro_rules! of {
        ($($kind:ident)*) => {
            match expr {
                Expr::Assign(assign) => take_attributes(&mut assign.left),
                Expr::Binary(binary) => take_attributes(&mut binary.left),
                $(Expr::$kind(inner) => mem::take(&mut inner.attrs),)*
                _ => Vec::new(),
            }
        };
    }
    of!(Block Break Call Continue Field ForLoop If Index Loop Macro Match MethodCall Paren Path Return Unary Unsafe While)
}
