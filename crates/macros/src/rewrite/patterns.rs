//! A pattern as comparisons and bindings, where a device could match it.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{Ident, Lit, Member, Pat, Path, RangeLimits, parse_quote_spanned, spanned::Spanned, visit_mut::VisitMut};

use crate::derive_enum;

#[derive(Default)]
pub(super) struct Test {
    /// `None` if it always matches.
    pub condition: Option<TokenStream>,
    pub bindings: TokenStream,
    pub names: Names,
}

/// What a pattern has in it.
#[derive(Clone, Copy, Default)]
pub(super) struct Names {
    /// A number or a constant.
    pub number: bool,
    /// A variant with no fields, whose enum may be the host's or the device's.
    pub variant: bool,
    /// A variant that is surely the device's.
    pub device_variant: bool,
    /// A binding that is not inside a variant, and so may move what is matched.
    pub binding: bool,
}

impl Names {
    pub fn and(self, other: Self) -> Self {
        Self {
            number: self.number | other.number,
            variant: self.variant | other.variant,
            device_variant: self.device_variant | other.device_variant,
            binding: self.binding | other.binding,
        }
    }
}

impl Test {
    fn and(mut self, other: Self) -> Self {
        self.bindings.extend(other.bindings);
        Self { condition: both(self.condition, other.condition), names: self.names.and(other.names), ..self }
    }
}

fn is_constant(name: &Ident) -> bool {
    let name = name.to_string();
    name.len() > 1 && name.starts_with(char::is_uppercase) && !name.contains(char::is_lowercase)
}

fn both(a: Option<TokenStream>, b: Option<TokenStream>) -> Option<TokenStream> {
    a.into_iter().chain(b).reduce(|a, b| quote_spanned!(b.span()=> (#a & #b)))
}

/// What the spelling of names means.
#[derive(Clone, Copy, Default)]
pub(super) struct Spelling {
    /// Whether capitals name constants, not variants.
    pub constants: bool,
    /// Whether `Self` is the device form of a derived type.
    pub device_self: bool,
}

impl Spelling {
    /// The enum and the variant of a path such as `ShapeExpr::Sphere`.
    pub fn device_variant(self, path: &Path) -> Option<(Path, Ident)> {
        let mut owner = path.clone();
        let variant = owner.segments.pop()?.into_value().ident;
        owner.segments.pop_punct();
        let name = owner.segments.last()?.ident.to_string();
        let is_device = name.ends_with("Expr") && name != "Expr" || name == "Self" && self.device_self;
        is_device.then_some((owner, variant))
    }

    /// `None` if only the host can match the pattern.
    pub fn test(self, pattern: &Pat, subject: &TokenStream) -> Option<Test> {
        let span = pattern.span();
        let numeric =
            |condition| Test { condition, names: Names { number: true, ..Names::default() }, ..Test::default() };
        let equal = Some(quote_spanned!(span=> (#subject == #pattern)));
        Some(match pattern {
            Pat::Wild(_) => Test::default(),
            Pat::Paren(inner) => self.test(&inner.pat, subject)?,
            Pat::Lit(literal) if matches!(literal.lit, Lit::Int(_) | Lit::Byte(_)) => numeric(equal),
            Pat::Lit(literal) if matches!(literal.lit, Lit::Bool(_)) => Test { condition: equal, ..Test::default() },
            Pat::Path(path) if self.constants && is_constant(&path.path.segments.last()?.ident) => numeric(equal),
            Pat::Path(path) if self.device_variant(&path.path).is_some() => self.fields(&path.path, [], subject)?,
            Pat::Path(path) if path.path.segments.len() > 1 => Test {
                condition: Some(is_variant(subject, pattern.to_token_stream())),
                names: Names { variant: true, ..Names::default() },
                ..Test::default()
            },
            Pat::Struct(structure) => {
                let fields = structure.fields.iter().map(|field| (field.member.clone(), &*field.pat));
                self.fields(&structure.path, fields, subject)?
            }
            Pat::TupleStruct(tuple) => {
                let len = tuple.elems.len() - usize::from(matches!(tuple.elems.last(), Some(Pat::Rest(_))));
                let member = |index| Member::Unnamed(syn::Index { index, span });
                self.fields(&tuple.path, (0..).map(member).zip(&tuple.elems).take(len), subject)?
            }
            Pat::Ident(name) if self.constants && is_constant(&name.ident) => numeric(equal),
            Pat::Ident(name) if name.by_ref.is_none() && !name.ident.to_string().starts_with(char::is_uppercase) => {
                let inner =
                    name.subpat.as_ref().map_or(Some(Test::default()), |(_, inner)| self.test(inner, subject))?;
                let (mutability, name) = (name.mutability, &name.ident);
                let bindings = quote_spanned!(span=> #[allow(unused_variables)] let #mutability #name = #subject;);
                inner.and(Test { condition: None, bindings, names: Names { binding: true, ..Names::default() } })
            }
            Pat::Range(range) => {
                let low = range.start.as_ref().map(|start| quote_spanned!(span=> (#subject >= #start)));
                let high = range.end.as_ref().map(|end| match range.limits {
                    RangeLimits::Closed(_) => quote_spanned!(span=> (#subject <= #end)),
                    RangeLimits::HalfOpen(_) => quote_spanned!(span=> (#subject < #end)),
                });
                numeric(both(low, high))
            }
            Pat::Or(or) => {
                let case = |case| self.test(case, subject).filter(|test| test.bindings.is_empty());
                let cases: Vec<Test> = or.cases.iter().map(case).collect::<Option<_>>()?;
                let names = cases.iter().fold(Names::default(), |names, case| names.and(case.names));
                let conditions: Option<Vec<_>> = cases.into_iter().map(|case| case.condition).collect();
                Test {
                    condition: conditions.map(|cases| quote_spanned!(span=> (#(#cases)|*))),
                    names,
                    ..Test::default()
                }
            }
            Pat::Tuple(tuple) => tuple.elems.iter().zip(0..).try_fold(Test::default(), |all, (part, index)| {
                let index = syn::Index { index, span };
                Some(all.and(self.test(part, &quote_spanned!(span=> #subject.#index))?))
            })?,
            _ => return None,
        })
    }

    /// A variant of a device enum, with patterns for some of its fields.
    fn fields<'a>(
        self,
        path: &Path,
        fields: impl IntoIterator<Item = (Member, &'a Pat)>,
        subject: &TokenStream,
    ) -> Option<Test> {
        let ((owner, variant), host) = (self.device_variant(path)?, self.host_path(path));
        let mut all = Test { condition: Some(is_variant(subject, quote!(#host { .. }))), ..Test::default() };
        for (member, pattern) in fields {
            let getter = derive_enum::getter(&variant, &member);
            all = all.and(self.test(pattern, &quote_spanned!(pattern.span()=> #owner::#getter(&#subject)))?);
        }
        all.names = Names { device_variant: true, binding: false, ..all.names };
        Some(all)
    }

    /// The same variant in the host form of its enum.
    pub fn host_path(self, path: &Path) -> Path {
        match self.device_variant(path) {
            Some((owner, variant)) => parse_quote_spanned!(path.span()=> __umbel::enums::Host::<#owner>::#variant),
            None => path.clone(),
        }
    }

    /// The same pattern for the host form of what is matched, with no bindings.
    pub fn host_pattern(mut self, mut pattern: Pat) -> Pat {
        self.visit_pat_mut(&mut pattern);
        pattern
    }
}

impl VisitMut for Spelling {
    fn visit_pat_mut(&mut self, pattern: &mut Pat) {
        match pattern {
            Pat::Ident(name) => {
                let wild = parse_quote_spanned!(name.span()=> _);
                *pattern = name.subpat.take().map_or(wild, |(_, inner)| self.host_pattern(*inner));
                return;
            }
            Pat::Path(syn::PatPath { path, .. }) | Pat::TupleStruct(syn::PatTupleStruct { path, .. }) => {
                *path = self.host_path(path);
            }
            Pat::Struct(structure) => {
                structure.path = self.host_path(&structure.path);
                structure.fields.iter_mut().for_each(|field| field.colon_token = Some(Default::default()));
            }
            _ => {}
        }
        syn::visit_mut::visit_pat_mut(self, pattern);
    }
}

fn is_variant(subject: &TokenStream, pattern: TokenStream) -> TokenStream {
    quote_spanned!(pattern.span()=> (&__umbel::Probe(&#subject)).__is(|__host| ::core::matches!(*__host, #pattern)))
}
