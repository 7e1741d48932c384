//! Patterns, and what the rewriter knows of each name in scope.

use std::collections::HashSet;

use proc_macro2::{TokenStream, TokenTree};
use quote::{quote, quote_spanned};
use syn::{Expr, Ident, Local, Pat, PatIdent, Type, spanned::Spanned, visit_mut::VisitMut};

use super::{Rewriter, stage};
use crate::{forms, types};

pub(super) struct Binding {
    name: Ident,
    pub kind: Kind,
    /// The hidden variable that knows how old the data is: its own, or that of the variable which it borrows from.
    pub home: Option<Ident>,
    /// Whether code that the macro cannot see may have overwritten it.
    exposed: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// `let x = ..`, and `let x;`.
    Value,
    /// `let mut x = ..`.
    Variable,
    /// A parameter `x: &mut T`.
    Borrowed,
    /// `let x = &mut ..`.
    Alias,
}

/// How the names of a pattern get their values.
#[derive(Clone, Default)]
pub(super) struct Source {
    /// Whether they may be copies of a variable's leaves.
    pub unread: bool,
    /// Whether `mut` leaves a host type on the host.
    pub annotated: bool,
    pub home: Option<Ident>,
}

/// The names that a pattern binds by value, and whether each was `mut`.
fn names(pattern: &mut Pat, strip: bool) -> Vec<(Ident, bool)> {
    struct Names(Vec<(Ident, bool)>, bool);
    impl VisitMut for Names {
        fn visit_pat_ident_mut(&mut self, pattern: &mut PatIdent) {
            let mutable = pattern.by_ref.is_none() && pattern.mutability.is_some();
            pattern.mutability.take_if(|_| mutable && self.1);
            // A capital marks a constant or a variant.
            let constant = pattern.ident.to_string().starts_with(char::is_uppercase) && !mutable;
            if !constant && self.0.iter().all(|(name, _)| *name != pattern.ident) {
                self.0.push((pattern.ident.clone(), mutable));
            }
            pattern.subpat.iter_mut().for_each(|(_, inner)| self.visit_pat_mut(inner));
        }
    }
    let mut names = Names(Vec::new(), strip);
    names.visit_pat_mut(pattern);
    names.0
}

impl Rewriter {
    fn index_of(&self, place: &Expr) -> Option<usize> {
        let Expr::Path(path) = forms::root(place) else { return None };
        let name = path.path.get_ident()?;
        self.scope.iter().rposition(|binding| binding.name == *name)
    }

    /// The binding that a place expression starts from.
    pub(super) fn binding(&self, place: &Expr) -> Option<&Binding> {
        self.index_of(place).map(|index| &self.scope[index])
    }

    pub(super) fn kind(&self, place: &Expr) -> Option<Kind> {
        self.binding(place).map(|binding| binding.kind)
    }

    /// The home of the variable that an expression such as `&mut list` or `list.iter_mut()` borrows from.
    pub(super) fn origin(&self, expr: &Expr) -> Option<Ident> {
        match forms::root(expr) {
            Expr::Reference(reference) => self.origin(&reference.expr),
            Expr::MethodCall(call) => self.origin(&call.receiver),
            root => self.binding(root)?.home.clone(),
        }
    }

    /// The `Owner` of a place.
    pub(super) fn owner(&self, place: &Expr) -> TokenStream {
        self.origin(place).map_or_else(|| quote!(__umbel::Owner::UNKNOWN), |home| quote!(#home.owner))
    }

    fn verification(&self, index: usize, place: &Expr) -> Option<TokenStream> {
        let Binding { kind: kind @ (Kind::Variable | Kind::Borrowed), home, .. } = &self.scope[index] else {
            return None;
        };
        let (part, span) = (forms::before_index(place), place.span());
        let through = (*kind == Kind::Borrowed && matches!(part, Expr::Path(_))).then(|| quote_spanned!(span=> *));
        let stage = stage(quote!(#through #part), span);
        Some(quote_spanned!(span=> #stage.verify(&#through #part, #home.owner)))
    }

    /// The check that must come before a use of this place, if there is one.
    pub(super) fn verify(&self, place: &Expr) -> Option<TokenStream> {
        self.index_of(place)
            .filter(|&index| self.scope[index].exposed)
            .and_then(|index| self.verification(index, place))
    }

    /// Notes that code which the macro cannot see may overwrite this place.
    pub(super) fn expose(&mut self, place: &Expr) {
        if let Some(index) = self.index_of(place)
            && let Some(check) = self.verification(index, place)
        {
            self.scope[index].exposed = true;
            self.exposures.push((index, check));
        }
    }

    pub(super) fn expose_tokens(&mut self, tokens: TokenStream) {
        for token in tokens {
            match token {
                TokenTree::Group(group) => self.expose_tokens(group.stream()),
                TokenTree::Ident(name) => {
                    self.expose(&Expr::Path(syn::ExprPath { attrs: Vec::new(), qself: None, path: name.into() }));
                }
                _ => {}
            }
        }
    }

    /// The checks of the `&mut` parameters from `first` on that were exposed since `earlier`. A caller could not tell
    /// whether they were overwritten under a device condition.
    pub(super) fn borrowed_checks(&mut self, earlier: usize, first: usize) -> TokenStream {
        let mut seen = HashSet::new();
        let (own, outer): (Vec<_>, _) =
            self.exposures.split_off(earlier).into_iter().partition(|(index, _)| *index >= first);
        self.exposures.extend::<Vec<_>>(outer);
        let borrowed = |index: &usize| self.scope.get(*index).is_some_and(|binding| binding.kind == Kind::Borrowed);
        let own = own.into_iter().filter(|(index, check)| borrowed(index) && seen.insert(check.to_string()));
        own.map(|(_, check)| quote!(#check;)).collect()
    }

    /// Rewrites a loop. Also gives the checks to run after it, since what it overwrote of the variables before it may
    /// never be mentioned again, and yet be read by its next round.
    pub(super) fn scoped<R>(&mut self, rewrite: impl FnOnce(&mut Self) -> R) -> (R, TokenStream) {
        let (outer, earlier) = (self.scope.len(), self.exposures.len());
        let result = rewrite(self);
        self.scope.truncate(outer);
        let mut checks = self.exposures.split_off(earlier);
        let mut seen = HashSet::new();
        checks.retain(|(index, check)| *index < outer && seen.insert(check.to_string()));
        let tokens = checks.iter().map(|(_, check)| quote!(#check;)).collect();
        self.exposures.extend(checks);
        (result, tokens)
    }

    /// Brings a pattern's names into scope. Gives the statements that take snapshots and declare variables.
    pub(super) fn bind(&mut self, pattern: &mut Pat, source: &Source) -> TokenStream {
        let mut statements = TokenStream::new();
        for (name, mutable) in names(pattern, true) {
            let (span, stage) = (name.span(), stage(&name, name.span()));
            let mut binding =
                Binding { name: name.clone(), kind: Kind::Value, home: source.home.clone(), exposed: false };
            if mutable {
                let home = self.fresh("home");
                let lifted = quote_spanned!(span=> (&__umbel::Probe(&#name)).__lift());
                let initial = if source.annotated { &stage } else { &lifted };
                statements.extend(quote_spanned! {span=>
                    let mut #name = #initial.variable(#name);
                    let #home = #stage.home(&#name);
                });
                (binding.kind, binding.home) = (Kind::Variable, Some(home));
            } else if source.unread && !name.to_string().starts_with('_') {
                statements.extend(quote_spanned!(span=> let #name = #stage.read(#name);));
            }
            self.scope.push(binding);
        }
        statements
    }

    /// The statements that make a by-value parameter's scalars the parameters of a callable's function.
    pub fn pass(pattern: &mut Pat) -> TokenStream {
        let pass = |(name, _): (Ident, bool)| {
            let stage = stage(&name, name.span());
            quote_spanned!(name.span()=> let #name = #stage.argument(#name);)
        };
        names(pattern, false).into_iter().map(pass).collect()
    }

    /// Brings a parameter into scope.
    pub fn parameter(&mut self, pattern: &mut Pat, ty: &Type) -> TokenStream {
        match (&*pattern, types::bare(ty)) {
            (Pat::Ident(PatIdent { ident: name, mutability: None, .. }), Type::Reference(reference))
                if reference.mutability.is_some() && !types::is_resource(&reference.elem) =>
            {
                let (home, span) = (self.fresh("home"), name.span());
                let stage = stage(quote_spanned!(span=> *#name), span);
                let binding =
                    Binding { name: name.clone(), kind: Kind::Borrowed, home: Some(home.clone()), exposed: false };
                self.scope.push(binding);
                quote_spanned!(span=> let #home = #stage.borrowed(&*#name);)
            }
            _ => self.bind(pattern, &Source { annotated: true, ..Source::default() }),
        }
    }

    pub(super) fn local(&mut self, local: Local) -> TokenStream {
        let Local { attrs, let_token, mut pat, init, semi_token } = local;
        let mutable = names(&mut pat, false).iter().any(|&(_, mutable)| mutable);
        let Some(syn::LocalInit { eq_token, expr: mut init, diverge }) = init else {
            if mutable {
                self.error(pat.span(), "a `let mut` variable in traced code needs its first value here");
            }
            self.bind(&mut pat, &Source::default());
            return quote!(#(#attrs)* #let_token #pat #semi_token);
        };
        let single = matches!(&pat, Pat::Ident(name) if name.by_ref.is_none());
        let borrows = matches!(forms::bare(&init), Expr::Reference(reference) if reference.mutability.is_some());
        let mut source = Source { unread: true, annotated: matches!(pat, Pat::Type(_)), home: self.origin(&init) };
        let mut check = TokenStream::new();
        let value = match &pat {
            Pat::Type(typed) => self.value_of_type(*init, &typed.ty),
            _ if !single && forms::is_place(&init) => {
                let place;
                (place, check) = self.scrutinee(*init);
                place
            }
            _ => {
                let fresh = matches!(
                    forms::bare(&init),
                    Expr::Binary(_)
                        | Expr::Unary(_)
                        | Expr::Lit(_)
                        | Expr::Cast(_)
                        | Expr::Closure(_)
                        | Expr::Reference(_)
                );
                source.unread = !single || !(fresh || forms::is_place(&init) || forms::is_inferred(&init));
                if mutable {
                    forms::pin_floats(&mut init);
                }
                self.value(*init)
            }
        };
        let otherwise = diverge.map(|(else_token, block)| {
            let block = self.value(*block);
            quote!(#else_token #block)
        });
        let statements = self.bind(&mut pat, &source);
        if let Some(binding) = self.scope.last_mut().filter(|binding| single && borrows && binding.kind == Kind::Value)
        {
            binding.kind = Kind::Alias;
        }
        // A `#[cfg]` must reach every statement that this one became.
        let statements = syn::parse::Parser::parse2(syn::Block::parse_within, statements).unwrap_or_default();
        let attributes = quote!(#(#attrs)*);
        quote!(#check #attributes #let_token #pat #eq_token #value #otherwise #semi_token #(#attributes #statements)*)
    }
}
