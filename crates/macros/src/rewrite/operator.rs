//! Operators, casts, and the literals that need help to become device values.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote_spanned};
use syn::{
    BinOp, Expr, ExprArray, ExprBinary, ExprCast, ExprStruct, parse_quote_spanned, spanned::Spanned,
    visit_mut::VisitMut,
};

use super::{Rewriter, place::after, stage, take};
use crate::{derive_enum, forms, types};

impl Rewriter {
    pub(super) fn binary(&mut self, binary: ExprBinary) -> TokenStream {
        use BinOp::*;
        let (left, operator, right, span) = (*binary.left, binary.op, *binary.right, binary.op.span());
        let comparison = match operator {
            And(_) => return self.branch(left, right, Some(parse_quote_spanned!(span=> false)), span),
            Or(_) => return self.branch(left, parse_quote_spanned!(span=> true), Some(right), span),
            Eq(_) => "eq",
            Ne(_) => "ne",
            Lt(_) => "lt",
            Le(_) => "le",
            Gt(_) => "gt",
            Ge(_) => "ge",
            AddAssign(_) | SubAssign(_) | MulAssign(_) | DivAssign(_) | RemAssign(_) | BitXorAssign(_)
            | BitAndAssign(_) | BitOrAssign(_) | ShlAssign(_) | ShrAssign(_) => {
                return self.store(left, Some(operator), right, span);
            }
            _ if forms::is_literal(&left) && !forms::is_literal(&right) && !forms::is_inferred(&right) => {
                let (name, right) = (syn::Ident::new("__right", right.span()), self.value(right));
                let stage = stage(&name, span);
                return quote_spanned!(span=> (match #right { #name => #stage.literal(#left) #operator #name }));
            }
            _ => {
                let (left, right) = (self.value(left), self.value(right));
                return quote_spanned!(span=> #left #operator #right);
            }
        };
        let (method, left, right) =
            (format_ident!("__{comparison}", span = span), self.comparand(left), self.comparand(right));
        quote_spanned!(span=> (&&&__umbel::Pair(#left, #right)).#method())
    }

    /// A reference to one side of a comparison, which moves neither.
    pub(super) fn comparand(&mut self, side: Expr) -> TokenStream {
        let (span, check) = (side.span(), self.verify(&side));
        let called = matches!(forms::bare(&side), Expr::Call(_) | Expr::MethodCall(_)) && !forms::is_inferred(&side);
        let side = if called { Self::snapshot(self.value(side), span) } else { self.place(side) };
        after(check, quote_spanned!(span=> &(#side)))
    }

    pub(super) fn cast(&mut self, cast: ExprCast) -> TokenStream {
        let (span, ty, literal) = (cast.as_token.span, &cast.ty, forms::is_literal(&cast.expr));
        let value = self.value(*cast.expr);
        if types::is_built_in(ty) {
            quote_spanned!(span=> __umbel::cast::<#ty, _>(#value))
        } else if types::is_number(ty) && !literal {
            let stage = stage(quote_spanned!(span=> __value), span);
            quote_spanned!(span=> (match #value { __value => #stage.cast(__value, |__host| __host as #ty) }))
        } else {
            quote_spanned!(span=> (#value as #ty))
        }
    }

    /// A literal becomes a device value if the expressions beside it are.
    fn coerce_literal(&mut self, expr: &mut Expr) {
        if forms::is_literal(expr) {
            *expr = Expr::Verbatim(quote_spanned!(expr.span()=> __umbel::coerce(#expr)));
        } else {
            self.visit_expr_mut(expr);
        }
    }

    pub(super) fn array(&mut self, mut array: ExprArray) -> TokenStream {
        if !array.elems.iter().all(forms::is_literal) {
            array.elems.iter_mut().for_each(|element| self.coerce_literal(element));
        }
        array.into_token_stream()
    }

    /// `ShapeExpr::Sphere { radius }`. The host's enum lets `rustc` check that it has each field once.
    fn variant(&mut self, structure: ExprStruct, owner: syn::Path, variant: syn::Ident) -> TokenStream {
        let (span, host, blank) =
            (variant.span(), self.spelling(false).host_path(&structure.path), derive_enum::blank(&variant));
        let members: Vec<_> = structure.fields.iter().map(|field| field.member.clone()).collect();
        let setters = members.iter().map(|member| derive_enum::setter(&variant, member));
        let values = structure.fields.into_iter().map(|field| self.value(field.expr));
        let rest = structure.rest.iter();
        let check = quote_spanned!(span=> let _ = || #host { #(#members: __umbel::enums::any(),)* #(..#rest)* };);
        quote_spanned!(span=> ({ #check #owner::#blank #(.#setters(#values))* }))
    }

    pub(super) fn structure(&mut self, mut structure: ExprStruct) -> TokenStream {
        if let Some((owner, variant)) = self.spelling(false).device_variant(&structure.path) {
            return self.variant(structure, owner, variant);
        }
        let derived = structure.path.segments.last().is_some_and(|last| last.ident.to_string().ends_with("Expr"));
        for field in &mut structure.fields {
            field.colon_token.get_or_insert_default();
            if derived && !forms::is_inferred(&field.expr) {
                let (span, value) = (field.expr.span(), self.value(take(&mut field.expr)));
                field.expr = Expr::Verbatim(quote_spanned!(span=> __umbel::lift(#value)));
            } else {
                self.coerce_literal(&mut field.expr);
            }
        }
        structure.rest.iter_mut().for_each(|rest| self.visit_expr_mut(rest));
        structure.into_token_stream()
    }
}
