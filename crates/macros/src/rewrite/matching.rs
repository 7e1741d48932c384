//! `match`: on integers it is a chain of branches, and on anything else it is the host's.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Expr, ExprMatch, Lit, Pat, RangeLimits, parse_quote_spanned, spanned::Spanned};

use super::{Rewriter, binding::Source};

/// A pattern as comparisons.
#[derive(Default)]
struct Test {
    /// `None` if it always matches.
    condition: Option<TokenStream>,
    bindings: TokenStream,
    /// Whether it names a number or a constant.
    numeric: bool,
}

fn is_constant(name: &syn::Ident) -> bool {
    let name = name.to_string();
    name.len() > 1 && name.starts_with(char::is_uppercase) && !name.contains(char::is_lowercase)
}

fn both(a: Option<TokenStream>, b: Option<TokenStream>) -> Option<TokenStream> {
    a.into_iter().chain(b).reduce(|a, b| quote_spanned!(b.span()=> (#a & #b)))
}

/// `None` if only the host can match the pattern. `constants` says whether capitals name integers, not variants.
fn test(pattern: &Pat, subject: &TokenStream, constants: bool) -> Option<Test> {
    let span = pattern.span();
    let equal =
        |numeric| Test { condition: Some(quote_spanned!(span=> (#subject == #pattern))), numeric, ..Test::default() };
    Some(match pattern {
        Pat::Wild(_) => Test::default(),
        Pat::Paren(inner) => test(&inner.pat, subject, constants)?,
        Pat::Lit(literal) if matches!(literal.lit, Lit::Int(_) | Lit::Byte(_)) => equal(true),
        Pat::Lit(literal) if matches!(literal.lit, Lit::Bool(_)) => equal(false),
        Pat::Path(path) if constants && path.path.segments.last().is_some_and(|last| is_constant(&last.ident)) => {
            equal(true)
        }
        Pat::Ident(name) if constants && is_constant(&name.ident) => equal(true),
        Pat::Ident(name) if name.by_ref.is_none() && !name.ident.to_string().starts_with(char::is_uppercase) => {
            let mut inner =
                name.subpat.as_ref().map_or(Some(Test::default()), |(_, inner)| test(inner, subject, constants))?;
            let (mutability, name) = (name.mutability, &name.ident);
            inner.bindings.extend(quote_spanned!(span=> #[allow(unused_variables)] let #mutability #name = #subject;));
            inner
        }
        Pat::Range(range) => {
            let low = range.start.as_ref().map(|start| quote_spanned!(span=> (#subject >= #start)));
            let high = range.end.as_ref().map(|end| match range.limits {
                RangeLimits::Closed(_) => quote_spanned!(span=> (#subject <= #end)),
                RangeLimits::HalfOpen(_) => quote_spanned!(span=> (#subject < #end)),
            });
            Test { condition: both(low, high), numeric: true, ..Test::default() }
        }
        Pat::Or(or) => {
            let case = |case| test(case, subject, constants).filter(|test| test.bindings.is_empty());
            let cases: Vec<Test> = or.cases.iter().map(case).collect::<Option<_>>()?;
            let numeric = cases.iter().any(|case| case.numeric);
            let conditions: Option<Vec<_>> = cases.into_iter().map(|case| case.condition).collect();
            Test { condition: conditions.map(|cases| quote_spanned!(span=> (#(#cases)|*))), numeric, ..Test::default() }
        }
        Pat::Tuple(tuple) => tuple.elems.iter().enumerate().try_fold(Test::default(), |mut all, (index, part)| {
            let index = syn::Index { index: index as u32, span };
            let part = test(part, &quote_spanned!(span=> #subject.#index), constants)?;
            all.bindings.extend(part.bindings);
            Some(Test {
                condition: both(all.condition, part.condition),
                bindings: all.bindings,
                numeric: all.numeric || part.numeric,
            })
        })?,
        _ => return None,
    })
}

impl Rewriter {
    pub(super) fn choice(&mut self, choice: ExprMatch) -> TokenStream {
        let (span, subject) = (choice.match_token.span, self.fresh("subject"));
        let open = choice.arms.last().is_some_and(|last| {
            last.guard.is_none() && test(&last.pat, &quote!(), false).is_some_and(|test| test.condition.is_none())
        });
        let tests: Option<Vec<Test>> = choice.arms.iter().map(|arm| test(&arm.pat, &quote!(#subject), open)).collect();
        let guarded = choice.arms.iter().any(|arm| arm.guard.is_some());
        let Some(tests) = tests.filter(|tests| tests.iter().any(|test| test.numeric) || guarded && open) else {
            return self.host_choice(choice);
        };
        if !open {
            return self.error(span, "a `match` on integers in traced code must end with a `_` arm");
        }
        let mut chain: Option<Expr> = None;
        for (arm, Test { condition, bindings, .. }) in choice.arms.into_iter().zip(tests).rev() {
            let (span, body) = (arm.fat_arrow_token.span(), arm.body);
            let guard = arm.guard.map(|(_, guard)| quote_spanned!(span=> ({ #bindings #guard })));
            let condition =
                condition.into_iter().chain(guard).reduce(|test, guard| quote_spanned!(span=> #test && #guard));
            let mut block: syn::Block = parse_quote_spanned!(span=> { #bindings });
            block.stmts.push(syn::Stmt::Expr(*body, None));
            chain = Some(match condition.zip(chain) {
                Some((condition, rest)) => Expr::If(syn::ExprIf {
                    attrs: Vec::new(),
                    if_token: syn::Token![if](span),
                    cond: parse_quote_spanned!(span=> #condition),
                    then_branch: block,
                    else_branch: Some((syn::Token![else](span), Box::new(rest))),
                }),
                None => crate::forms::block(block),
            });
        }
        let value = Self::snapshot(self.value(*choice.expr), span);
        let chain = chain.map(|chain| self.value(chain));
        quote_spanned!(span=> (match #value { #subject => #chain }))
    }

    fn host_choice(&mut self, choice: ExprMatch) -> TokenStream {
        let source = Source { unread: true, annotated: false, home: self.origin(&choice.expr) };
        let (span, (subject, check)) = (choice.match_token.span, self.scrutinee(*choice.expr));
        let mut arms = TokenStream::new();
        for syn::Arm { attrs, mut pat, guard, fat_arrow_token, body, .. } in choice.arms {
            let outer = self.scope.len();
            let bindings = self.bind(&mut pat, &source);
            let guard = guard.map(|(if_token, guard)| {
                let guard = self.value(*guard);
                quote!(#if_token #guard)
            });
            let (at, body) = (body.span(), self.value(*body));
            self.scope.truncate(outer);
            arms.extend(quote_spanned!(at=> #(#attrs)* #pat #guard #fat_arrow_token { #bindings #body }));
        }
        let choice = quote_spanned!(span=> (match #subject { #arms }));
        if check.is_empty() { choice } else { quote_spanned!(span=> ({ #check #choice })) }
    }
}
