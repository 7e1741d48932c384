//! Reading, borrowing and assigning places.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{BinOp, Expr, ExprReference, Ident, UnOp, parse_quote, spanned::Spanned, visit_mut::VisitMut};

use super::{Rewriter, binding::Kind, stage, take};
use crate::{forms, swizzle};

/// Runs `check` first. A block would drop the value's temporaries too early.
pub(super) fn after(check: Option<TokenStream>, value: TokenStream) -> TokenStream {
    match check {
        Some(check) => quote!((#check, #value).1),
        None => value,
    }
}

impl Rewriter {
    /// Rewrites what is inside a place expression, and leaves it one.
    pub(super) fn visit_place(&mut self, place: &mut Expr) {
        match place {
            Expr::Path(_) => {}
            Expr::Field(field) => self.visit_place(&mut field.base),
            Expr::Paren(inner) => self.visit_place(&mut inner.expr),
            Expr::Group(inner) if forms::is_place(&inner.expr) => self.visit_place(&mut inner.expr),
            Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => self.visit_place(&mut unary.expr),
            Expr::Index(index) => {
                self.visit_place(&mut index.expr);
                let literal = forms::is_literal(&index.index);
                match &mut *index.index {
                    Expr::Array(coordinates) if !literal => coordinates.elems.iter_mut().for_each(|coordinate| {
                        let (span, value) = (coordinate.span(), self.value(take(coordinate)));
                        *coordinate = Expr::Verbatim(quote_spanned!(span=> __umbel::coordinate(#value)));
                    }),
                    index => self.visit_expr_mut(index),
                }
            }
            value => self.visit_expr_mut(value),
        }
    }

    pub(super) fn place(&mut self, mut place: Expr) -> TokenStream {
        self.visit_place(&mut place);
        place.into_token_stream()
    }

    /// Rewrites a place that will be borrowed mutably. Gives the statements that must come first: Rust lets an index
    /// read the slice that it indexes, as in `a[a.len() - 1]`, but not where `IndexMut` does the indexing.
    fn visit_mutable_place(&mut self, place: &mut Expr) -> TokenStream {
        let (root, mut statements) = (forms::root(place).clone(), Vec::new());
        self.visit_place(place);
        let (mut part, mut reads_root) = (&mut *place, false);
        let mut indices = Vec::new();
        loop {
            part = match part {
                Expr::Index(index) => {
                    reads_root |= forms::mentions(index.index.to_token_stream(), &root);
                    indices.push(&mut *index.index);
                    &mut index.expr
                }
                Expr::Field(syn::ExprField { base: inner, .. })
                | Expr::Paren(syn::ExprParen { expr: inner, .. })
                | Expr::Group(syn::ExprGroup { expr: inner, .. })
                | Expr::Unary(syn::ExprUnary { expr: inner, .. }) => inner,
                _ => break,
            };
        }
        for index in indices.into_iter().rev().filter(|_| reads_root) {
            let name = self.fresh("index");
            statements.push(quote!(let #name = #index;));
            *index = Expr::Verbatim(name.into_token_stream());
        }
        statements.into_iter().collect()
    }

    pub(super) fn read(&mut self, place: Expr) -> TokenStream {
        if matches!(place, Expr::Path(_)) && self.kind(&place) != Some(Kind::Variable) {
            return place.into_token_stream();
        }
        let (span, check) = (place.span(), self.verify(&place));
        let (indexed, named) = (forms::has_index(&place), matches!(forms::root(&place), Expr::Path(_)));
        let place = self.place(place);
        if indexed {
            after(check, quote_spanned!(span=> (&__umbel::Probe(&#place)).__copy()))
        } else if named {
            // The second arm is the user's own expression, which moves or reborrows as it would have.
            let loaded = after(check, quote_spanned!(span=> (&__umbel::Probe(&#place)).__load()));
            quote_spanned!(span=> (match #loaded { ::core::option::Option::Some(__value) => __value, _ => #place }))
        } else {
            Self::snapshot(place, span)
        }
    }

    /// What a pattern is matched against, and the check that comes first. The pattern may borrow from it.
    pub(super) fn scrutinee(&mut self, expr: Expr) -> (TokenStream, TokenStream) {
        let check = self.verify(&expr).map(|check| quote!(#check;)).unwrap_or_default();
        (self.place(expr), check)
    }

    pub(super) fn borrow(&mut self, mut reference: ExprReference) -> TokenStream {
        let check = self.verify(&reference.expr);
        if reference.mutability.is_none() {
            self.visit_place(&mut reference.expr);
            return after(check, reference.into_token_stream());
        }
        self.expose(&reference.expr);
        let indices = self.visit_mutable_place(&mut reference.expr);
        after(check, if indices.is_empty() { reference.into_token_stream() } else { quote!(({ #indices #reference })) })
    }

    pub(super) fn assign(&mut self, left: Expr, right: Expr, span: Span) -> TokenStream {
        match (forms::bare(&left), self.kind(&left)) {
            (Expr::Path(_), Some(Kind::Variable)) => {
                let (check, home) = (self.verify(&left).into_iter(), self.origin(&left));
                let value = self.value(right);
                quote_spanned!(span=> ({ #(#check;)* #left = #home.assign(#value); }))
            }
            (Expr::Path(_), Some(_)) | (Expr::Infer(_), _) => {
                let value = self.value(right);
                quote_spanned!(span=> #left = #value)
            }
            (Expr::Tuple(syn::ExprTuple { elems, .. }) | Expr::Array(syn::ExprArray { elems, .. }), _) => {
                let (names, parts): (Vec<Ident>, Vec<_>) = elems.iter().map(|part| (self.fresh("part"), part)).unzip();
                let tuple = matches!(forms::bare(&left), Expr::Tuple(_));
                let pattern = if tuple { quote!((#(#names,)*)) } else { quote!([#(#names),*]) };
                let value = Self::snapshot(self.value(right), span);
                let assignments: Vec<_> = parts
                    .into_iter()
                    .zip(&names)
                    .map(|(part, name)| self.assign(part.clone(), parse_quote!(#name), span))
                    .collect();
                quote_spanned!(span=> ({ let #pattern = #value; #(#assignments;)* }))
            }
            _ => self.store(left, None, right, span),
        }
    }

    /// `left = right` or `left += right`, through a mutable borrow.
    pub(super) fn store(&mut self, left: Expr, operator: Option<BinOp>, right: Expr, span: Span) -> TokenStream {
        let (new, owner) = (Ident::new("__new", right.span()), self.owner(&left));
        let (value, stage) = (self.value(right), stage(quote_spanned!(span=> *__place), span));
        let (mut target, store) = match (forms::bare(&left), operator) {
            (Expr::MethodCall(call), _) if call.args.is_empty() && swizzle::is_swizzle(&call.method.to_string()) => {
                let (method, mut vector) = (&call.method, (*call.receiver).clone());
                let Some(components) = swizzle::assignable(&method.to_string()) else {
                    return self.error(method.span(), "a swizzle that repeats a component cannot be assigned");
                };
                if matches!(vector, Expr::Path(_)) && matches!(self.kind(&vector), Some(Kind::Borrowed | Kind::Alias)) {
                    vector = parse_quote!(*#vector);
                }
                let targets = components.iter().map(|component| format_ident!("{component}", span = span));
                let sources = "xyzw".chars().map(|component| format_ident!("{component}", span = span));
                let change = match operator {
                    Some(operator) => quote_spanned!(span=> __part #operator #new),
                    None => quote_spanned!(span=> __part = __umbel::lift(#new)),
                };
                let store = quote_spanned! {span=>
                    let mut __part = __place.#method();
                    #change;
                    #(__umbel::Device.assign(&mut __place.#targets, __part.#sources, #owner);)*
                };
                (vector, store)
            }
            _ if !forms::is_place(&left) => return self.error(left.span(), "this cannot be assigned"),
            (_, None) => (left, quote_spanned!(span=> #stage.assign(__place, #new, #owner);)),
            (_, Some(operator)) => (left, quote_spanned!(span=> *#stage.update(__place, #owner).get() #operator #new;)),
        };
        let (check, at) = (self.verify(&target).into_iter(), target.span());
        let indices = self.visit_mutable_place(&mut target);
        let target = quote_spanned!(at=> &mut #target);
        quote_spanned!(span=> ({ let #new = #value; #(#check;)* #indices let __place = #target; #store }))
    }
}
