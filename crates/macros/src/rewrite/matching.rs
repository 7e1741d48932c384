//! `match`: on integers and on enums that may be the device's it is a chain of branches, and otherwise it is the host's.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Arm, Expr, ExprMatch, Macro, Pat, Token, parse::ParseStream, parse_quote_spanned, spanned::Spanned};

use super::{
    Rewriter,
    binding::Source,
    patterns::{Names, Spelling, Test},
};
use crate::forms;

/// A match that a device could run.
struct Chain {
    tests: Vec<Test>,
    names: Names,
    /// Whether its last arm takes anything.
    is_open: bool,
}

impl Rewriter {
    pub(super) fn spelling(&self, constants: bool) -> Spelling {
        Spelling { constants, device_self: self.device_self }
    }

    /// `None` if it is the host's.
    fn plan(&self, choice: &ExprMatch, subject: &TokenStream) -> Option<Chain> {
        let takes_anything = |arm: &Arm| {
            let test = self.spelling(false).test(&arm.pat, subject);
            arm.guard.is_none() && test.is_some_and(|test| test.condition.is_none())
        };
        let is_open = choice.arms.last().is_some_and(takes_anything);
        let tests = choice.arms.iter().map(|arm| self.spelling(is_open).test(&arm.pat, subject));
        let tests: Vec<Test> = tests.collect::<Option<_>>()?;
        let names = tests.iter().fold(Names::default(), |names, test| names.and(test.names));
        // A reference is how a user keeps the host's own `match`, whose arms may move and coerce.
        let is_hosts = matches!(forms::bare(&choice.expr), Expr::Reference(_))
            || choice.arms.iter().any(|arm| !arm.attrs.is_empty());
        let is_chain = match names {
            Names { device_variant: true, .. } => true,
            Names { variant: true, .. } => !is_hosts,
            Names { number, .. } => number || is_open && choice.arms.iter().any(|arm| arm.guard.is_some()),
        };
        is_chain.then_some(Chain { tests, names, is_open })
    }

    /// `if let` and `matches!` as a `match`, if a device could run that.
    pub(super) fn two_arms(&mut self, subject: &Expr, arm: Arm, otherwise: Expr, span: Span) -> Option<TokenStream> {
        let mut choice: ExprMatch = parse_quote_spanned!(span=> match () { _ => () });
        (*choice.expr, *choice.arms[0].body) = (subject.clone(), otherwise);
        choice.arms.insert(0, arm);
        self.plan(&choice, &quote!()).is_some().then(|| self.choice(choice))
    }

    pub(super) fn matches(&mut self, call: &Macro) -> Option<TokenStream> {
        let span = call.path.get_ident().filter(|name| *name == "matches")?.span();
        let parts = |input: ParseStream| {
            let (subject, _): (Expr, Token![,]) = (input.parse()?, input.parse()?);
            let mut arm: Arm = parse_quote_spanned!(span=> _ => true);
            arm.pat = Pat::parse_multi_with_leading_vert(input)?;
            arm.guard = input
                .parse::<Option<Token![if]>>()?
                .map(|word| input.parse().map(|guard| (word, guard)))
                .transpose()?;
            input.parse::<Option<Token![,]>>().map(|_| (subject, arm))
        };
        let (subject, arm) = call.parse_body_with(parts).ok()?;
        self.two_arms(&subject, arm, parse_quote_spanned!(span=> false), span)
    }

    pub(super) fn choice(&mut self, choice: ExprMatch) -> TokenStream {
        let (span, name) = (choice.match_token.span, self.fresh("subject"));
        let Some(Chain { mut tests, names, is_open }) = self.plan(&choice, &quote!((*#name))) else {
            return self.host_choice(choice);
        };
        let has_variants = names.variant || names.device_variant;
        if !is_open && !has_variants {
            return self.error(span, "a `match` on integers in traced code must end with a `_` arm");
        }
        // What is matched is moved only where a pattern could move it.
        let is_held = has_variants && !names.binding;
        let subject = if is_held { quote!((*#name)) } else { quote!(#name) };
        if !is_held {
            tests = self.plan(&choice, &subject).map_or(tests, |chain| chain.tests);
        }
        let mut prologue = if is_open { TokenStream::new() } else { self.exhaustion(&choice, &subject) };
        // The conditions come first, so that an arm may assign to what is matched.
        for condition in tests.iter_mut().filter_map(|test| test.condition.as_mut()).filter(|_| has_variants) {
            let (name, value) = (self.fresh("matches"), self.value(parse_quote_spanned!(span=> #condition)));
            prologue.extend(quote!(let #name = #value;));
            *condition = quote!(#name);
        }
        let (value, check) = if is_held {
            let (place, check) = self.scrutinee(*choice.expr);
            (quote_spanned!(span=> (&__umbel::Probe(&(#place))).__hold()), check)
        } else {
            (Self::snapshot(self.value(*choice.expr), span), TokenStream::new())
        };
        let chain = chain(choice.arms, tests).map(|chain| self.value(chain));
        let choice = quote_spanned!(span=> (match #value { #name => { #prologue #chain } }));
        if check.is_empty() { choice } else { quote_spanned!(span=> ({ #check #choice })) }
    }

    /// Has `rustc` check that the arms cover every variant, since the chain gives the last arm whatever is left.
    fn exhaustion(&self, choice: &ExprMatch, subject: &TokenStream) -> TokenStream {
        let arms = choice.arms.iter().map(|arm| {
            let pattern = self.spelling(false).host_pattern(arm.pat.clone());
            let guard = arm.guard.as_ref().map(|_| quote!(if __umbel::enums::any::<bool>()));
            quote!(#pattern #guard => {})
        });
        quote_spanned!(choice.expr.span()=> (&__umbel::Probe(&#subject)).__covers(|__host| match *__host { #(#arms)* });)
    }

    fn host_choice(&mut self, choice: ExprMatch) -> TokenStream {
        let source = Source { unread: true, annotated: false, home: self.origin(&choice.expr) };
        let (span, (subject, check)) = (choice.match_token.span, self.scrutinee(*choice.expr));
        let mut arms = TokenStream::new();
        for Arm { attrs, mut pat, guard, fat_arrow_token, body, .. } in choice.arms {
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

fn chain(arms: Vec<Arm>, tests: Vec<Test>) -> Option<Expr> {
    let mut chain: Option<Expr> = None;
    for (arm, Test { condition, bindings, .. }) in arms.into_iter().zip(tests).rev() {
        let (span, body) = (arm.fat_arrow_token.span(), arm.body);
        let guard = arm.guard.map(|(_, guard)| quote_spanned!(span=> ({ #bindings #guard })));
        let condition = condition.into_iter().chain(guard).reduce(|test, guard| quote_spanned!(span=> #test && #guard));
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
            None => forms::block(block),
        });
    }
    chain
}
