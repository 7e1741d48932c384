//! Branches, loops, bodies, and the ways out of them.

use std::mem;

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{
    Expr, ExprBlock, ExprBreak, ExprContinue, ExprForLoop, ExprIf, ExprLoop, ExprReturn, ExprWhile, Ident, Label,
    Lifetime, RangeLimits, ReturnType, Stmt, Type, spanned::Spanned,
};

use super::{Rewriter, binding::Source, stage};
use crate::{forms, types};

/// The function or closure that is being rewritten.
#[derive(Default)]
pub(super) struct Frame {
    /// The labelled blocks that an exit skips to the end of, and whether any does.
    arms: Vec<(Lifetime, bool)>,
    targets: Vec<Target>,
    body: Option<Ident>,
    /// `None` where the user wrote no type that a `let` could name.
    result: Option<Type>,
}

/// A loop or a labelled block.
struct Target {
    name: Ident,
    label: Option<Lifetime>,
    is_loop: bool,
    /// Whether some `break` gives it a value.
    valued: bool,
}

impl Rewriter {
    /// Code that gives `Some` value, or `None` if it took an exit.
    fn arm(&mut self, diverges: bool, body: impl FnOnce(&mut Self) -> TokenStream) -> TokenStream {
        let label = self.fresh_label();
        self.frame.arms.push((label.clone(), false));
        let body = body(self);
        let label = self.frame.arms.pop().filter(|&(_, used)| used).map(|_| quote!(#label:));
        if diverges {
            quote!(#label { #body; ::core::option::Option::None::<()> })
        } else {
            quote!(#label { ::core::option::Option::Some(#body) })
        }
    }

    fn arm_of(&mut self, body: Expr) -> TokenStream {
        self.arm(forms::diverges(&body), |this| this.value(body))
    }

    /// Whether every call of a closure that has no `return` comes here.
    pub(super) fn is_top_of_closure(&self) -> bool {
        self.frame.body.is_none() && self.frame.arms.len() == 1
    }

    /// Skips the rest of the innermost arm.
    pub(super) fn skip(&mut self) -> TokenStream {
        let label = self.frame.arms.last_mut().map(|(label, used)| {
            *used = true;
            label
        });
        quote!(break #label ::core::option::Option::None)
    }

    /// The value of an `Option` that is `None` after an exit.
    fn or_skip(&mut self, option: TokenStream, span: Span) -> TokenStream {
        let skip = self.skip();
        quote_spanned!(span=> (match #option { ::core::option::Option::Some(__value) => __value, _ => #skip }))
    }

    pub(super) fn branch(&mut self, condition: Expr, then: Expr, otherwise: Option<Expr>, span: Span) -> TokenStream {
        let (at, branch) = (condition.span(), self.fresh("branch"));
        let condition = self.value(condition);
        let new = quote_spanned!(at=> __umbel::Branch::new(#condition));
        let valued = [
            otherwise.is_some() && !forms::diverges(&then),
            otherwise.as_ref().is_some_and(|arm| !forms::diverges(arm)),
        ];
        let (never, mut statements, mut values) = (otherwise.is_some() && valued == [false; 2], Vec::new(), Vec::new());
        for ((arm, outcome), valued) in [(Some(then), true), (otherwise, false)].into_iter().zip(valued) {
            let at = arm.as_ref().map_or(span, tail_span);
            let (value, arm) = (Ident::new("__arm", at), arm.map(|arm| self.arm_of(arm)));
            let arm = arm.unwrap_or_else(|| quote!(::core::option::Option::None));
            statements.push(if valued {
                let name = Ident::new(if outcome { "__then" } else { "__otherwise" }, at);
                values.push(name.clone());
                quote_spanned! {at=>
                    let #name = if #branch.enter(#outcome) { let #value = #arm; #branch.leave(#value) } else { ::core::option::Option::None };
                }
            } else {
                quote_spanned!(at=> if #branch.enter(#outcome) { let #value = #arm; #branch.leave_empty(#value); })
            });
        }
        let end = match &values[..] {
            [] => quote_spanned!(span=> #branch.rejoin()),
            [value] => quote_spanned!(span=> #branch.only(#value)),
            values => quote_spanned!(span=> #branch.join(#(#values),*)),
        };
        let whole = quote_spanned!(span=> { let mut #branch = #new; #(#statements)* #end });
        if never {
            let skip = self.skip();
            return quote_spanned!(span=> ({ #whole; #skip }));
        }
        self.or_skip(whole, span)
    }

    pub(super) fn branch_on(&mut self, branch: ExprIf) -> TokenStream {
        let ExprIf { if_token, cond, then_branch, else_branch, .. } = branch;
        let otherwise = else_branch.map(|(_, arm)| *arm);
        if !forms::has_let(&cond) {
            return self.branch(*cond, forms::block(then_branch), otherwise, if_token.span);
        }
        if let Expr::Let(test) = &*cond {
            let (span, pattern) = (if_token.span, &test.pat);
            let mut arm: syn::Arm = syn::parse_quote_spanned!(span=> #pattern => ());
            *arm.body = forms::block(then_branch.clone());
            let otherwise = otherwise.clone().unwrap_or_else(|| syn::parse_quote_spanned!(span=> {}));
            if let Some(choice) = self.two_arms(&test.expr, arm, otherwise, span) {
                return choice;
            }
        }
        let outer = self.scope.len();
        let (mut checks, mut bindings) = (TokenStream::new(), TokenStream::new());
        let condition = self.let_chain(*cond, &mut checks, &mut bindings);
        let then = self.block(then_branch);
        self.scope.truncate(outer);
        let otherwise = otherwise.map(|arm| self.value(arm)).into_iter();
        quote_spanned!(if_token.span=> ({ #checks #if_token #condition { #bindings #then } #(else { #otherwise })* }))
    }

    /// The condition of an `if let` or `while let`, which is the host's.
    fn let_chain(&mut self, condition: Expr, checks: &mut TokenStream, bindings: &mut TokenStream) -> TokenStream {
        match condition {
            Expr::Let(syn::ExprLet { let_token, mut pat, eq_token, expr, .. }) => {
                let source = Source { unread: true, annotated: false, home: self.origin(&expr) };
                let (value, check) = self.scrutinee(*expr);
                checks.extend(check);
                bindings.extend(self.bind(&mut pat, &source));
                quote!(#let_token #pat #eq_token #value)
            }
            Expr::Binary(both) if forms::has_let(&both.left) || forms::has_let(&both.right) => {
                let (left, and) = (self.let_chain(*both.left, checks, bindings), both.op);
                let right = self.let_chain(*both.right, checks, bindings);
                quote!(#left #and #right)
            }
            condition => self.value(condition),
        }
    }

    /// A loop or labelled block. `body` gets the name of its `Target`.
    fn target(
        &mut self,
        label: Option<Label>,
        is_loop: bool,
        span: Span,
        body: impl FnOnce(&mut Self, &Ident) -> TokenStream,
    ) -> TokenStream {
        let name = self.fresh("target");
        self.frame.targets.push(Target {
            name: name.clone(),
            label: label.map(|label| label.name),
            is_loop,
            valued: false,
        });
        let (body, checks) = self.scoped(|this| body(this, &name));
        let valued = self.frame.targets.pop().is_some_and(|target| target.valued);
        let open = if valued {
            quote_spanned!(span=> __umbel::Target::open())
        } else {
            quote_spanned!(span=> __umbel::Target::unit())
        };
        quote_spanned!(span=> { let mut #name = #open; #body #checks #name.close() })
    }

    /// One round of a loop, after which the host may go round again.
    fn round(&mut self, target: &Ident, span: Span, body: impl FnOnce(&mut Self) -> TokenStream) -> TokenStream {
        let arm = self.arm(false, |this| {
            // In a labelled block `rustc` refuses a `break` or `continue` that a macro hid from the rewriter.
            this.skip();
            body(this)
        });
        quote_spanned!(span=> let __round = #arm; if !#target.end_round(__round) { break; })
    }

    pub(super) fn for_loop(&mut self, each: ExprForLoop) -> TokenStream {
        let ExprForLoop { label, for_token, mut pat, expr, body, .. } = each;
        let (span, at, rounds) = (for_token.span, expr.span(), self.fresh("rounds"));
        let source = Source { unread: !is_range(&expr), annotated: false, home: self.origin(&expr) };
        let items = if is_range(&expr) { self.range(*expr) } else { self.value(*expr) };
        let items = quote_spanned!(at=> __umbel::IntoRounds::into_rounds(#items));
        let whole = self.target(label, true, span, |this, target| {
            let bindings = this.bind(&mut pat, &source);
            let round = this.round(target, span, |this| this.value(forms::block(body)));
            quote_spanned! {span=>
                let mut #rounds = #rounds;
                while let ::core::option::Option::Some(__item) = __umbel::Rounds::round(&mut #rounds, &mut #target) {
                    let #pat = __item;
                    #bindings
                    #round
                }
                ::core::mem::drop(#rounds);
            }
        });
        self.or_skip(quote_spanned!(span=> match #items { #rounds => #whole }), span)
    }

    /// An expression for which `is_range` holds.
    fn range(&mut self, range: Expr) -> TokenStream {
        match forms::bare(&range).clone() {
            Expr::MethodCall(syn::ExprMethodCall { receiver, method, args, .. }) => {
                let (range, arguments) = (self.range(*receiver), args.into_iter().map(|step| self.value(step)));
                quote_spanned!(method.span()=> #range.#method(#(#arguments),*))
            }
            Expr::Range(syn::ExprRange { start: Some(start), limits, end, .. }) => {
                let (span, first) = (limits.span(), Ident::new("__start", start.span()));
                let start = self.value(*start);
                let Some(end) = end else {
                    return quote_spanned!(span=> (match #start { #first => (&__umbel::Probe(&#first)).__lift().from(#first) }));
                };
                let (last, end) = (Ident::new("__end", end.span()), self.value(*end));
                let method =
                    Ident::new(if matches!(limits, RangeLimits::Closed(_)) { "through" } else { "until" }, span);
                quote_spanned! {span=>
                    (match (#start, #end) { (#first, #last) => (&__umbel::Pair(&#first, &#last)).__lift().#method(#first, #last) })
                }
            }
            other => self.value(other),
        }
    }

    pub(super) fn while_loop(&mut self, until: ExprWhile) -> TokenStream {
        let ExprWhile { label, while_token, cond, body, .. } = until;
        let (span, at) = (while_token.span, cond.span());
        let whole = self.target(label, true, span, |this, target| {
            let round = this.round(target, span, |this| {
                if forms::has_let(&cond) {
                    let (mut checks, mut bindings) = (TokenStream::new(), TokenStream::new());
                    let (condition, body) = (this.let_chain(*cond, &mut checks, &mut bindings), this.block(body));
                    return quote_spanned!(span=> { #checks if #condition { #bindings #body } else { #target.exit_empty() } });
                }
                let (condition, body) = (this.value(*cond), this.block(body));
                let test = quote_spanned!(at=> { let __condition = #condition; #target.test(__condition) });
                quote_spanned!(span=> if #test #body)
            });
            quote_spanned!(span=> loop { #target.begin_round(); #round })
        });
        self.or_skip(whole, span)
    }

    pub(super) fn endless_loop(&mut self, endless: ExprLoop) -> TokenStream {
        let (span, never) = (endless.loop_token.span, forms::diverges(&Expr::Loop(endless.clone())));
        let whole = self.target(endless.label, true, span, |this, target| {
            let round = this.round(target, span, |this| this.value(forms::block(endless.body)));
            // The host's loop runs once. It is there so that `rustc` knows that the body may run again.
            quote_spanned!(span=> #target.endless(); loop { #round })
        });
        if never {
            let skip = self.skip();
            return quote_spanned!(span=> ({ #whole; #skip }));
        }
        self.or_skip(whole, span)
    }

    pub(super) fn labelled_block(&mut self, block: ExprBlock) -> TokenStream {
        let (span, body) = (block.label.span(), forms::block(block.block));
        let whole = self.target(block.label, false, span, |this, _| {
            let (diverges, index) = (forms::diverges(&body), this.frame.targets.len() - 1);
            let arm = this.arm(diverges, |this| if diverges { this.value(body) } else { this.give(index, body) });
            quote!(let _: ::core::option::Option<()> = #arm;)
        });
        self.or_skip(whole, span)
    }

    /// Leaves a loop or block with a value.
    fn give(&mut self, index: usize, value: Expr) -> TokenStream {
        let (span, value) = (tail_span(&value), self.value(value));
        let target = &mut self.frame.targets[index];
        target.valued = true;
        let name = &target.name;
        quote_spanned!(span=> { let __value = #value; #name.exit((&__umbel::Probe(&__value)).__lift().carry(__value)) })
    }

    fn find(&mut self, label: Option<&Lifetime>) -> Option<usize> {
        self.frame.targets.iter().rposition(|target| match label {
            Some(label) => target.label.as_ref().is_some_and(|own| own.ident == label.ident),
            None => target.is_loop,
        })
    }

    pub(super) fn break_to(&mut self, exit: ExprBreak) -> TokenStream {
        let span = exit.break_token.span;
        let Some(index) = self.find(exit.label.as_ref()) else {
            return self.error(span, "there is nothing here to `break` from");
        };
        let name = self.frame.targets[index].name.clone();
        let exit = match exit.expr {
            Some(value) => self.give(index, *value),
            None if self.frame.targets[index].is_loop => quote_spanned!(span=> #name.exit_empty()),
            None => self.give(index, syn::parse_quote_spanned!(span=> ())),
        };
        let skip = self.skip();
        quote_spanned!(span=> ({ #exit; #skip }))
    }

    pub(super) fn continue_to(&mut self, next: ExprContinue) -> TokenStream {
        let span = next.continue_token.span;
        let Some(index) = self.find(next.label.as_ref()).filter(|&index| self.frame.targets[index].is_loop) else {
            return self.error(span, "there is no loop here to `continue`");
        };
        let (name, skip) = (self.frame.targets[index].name.clone(), self.skip());
        quote_spanned!(span=> ({ #name.next_round(); #skip }))
    }

    /// Leaves the body with a value.
    fn give_result(&mut self, value: Expr) -> TokenStream {
        let (span, body) = (tail_span(&value), self.frame.body.clone());
        let (ty, value) = match self.frame.result.clone() {
            Some(ty) => (quote!(#ty), self.value_of_type(value, &ty)),
            None => (quote!(_), self.value(value)),
        };
        let stage = stage(quote_spanned!(span=> __value), span);
        quote_spanned!(span=> { let __value: #ty = #value; #body.exit(#stage.carry(__value)) })
    }

    pub(super) fn return_with(&mut self, exit: ExprReturn) -> TokenStream {
        let span = exit.return_token.span;
        let exit = self.give_result(exit.expr.map_or_else(|| syn::parse_quote_spanned!(span=> ()), |value| *value));
        let skip = self.skip();
        quote_spanned!(span=> ({ #exit; #skip }))
    }

    /// Statements that trace a body, and the name of its `Target`. The parameters from `first` on are checked after it.
    fn traced_body(&mut self, body: Expr, result: Option<Type>, first: usize) -> (TokenStream, Ident) {
        let (name, span, diverges) = (self.fresh("body"), body.span(), forms::diverges(&body));
        let unit = matches!(&result, Some(Type::Tuple(tuple)) if tuple.elems.is_empty());
        let outer = mem::replace(&mut self.frame, Frame { body: Some(name.clone()), result, ..Frame::default() });
        let earlier = self.exposures.len();
        let arm = self.arm(diverges, |this| if diverges || unit { this.value(body) } else { this.give_result(body) });
        self.frame = outer;
        let checks = self.borrowed_checks(earlier, first);
        let open = if unit {
            quote_spanned!(span=> __umbel::Target::unit())
        } else {
            quote_spanned!(span=> __umbel::Target::open())
        };
        (quote!(let mut #name = #open; let _: ::core::option::Option<()> = #arm; #checks), name)
    }

    /// The body of a kernel or callable, whose parameters are in scope: statements, and the name of its `Target`.
    pub fn body(&mut self, body: Expr, output: &ReturnType) -> (TokenStream, Ident) {
        let result = match output {
            ReturnType::Default => Some(syn::parse_quote!(())),
            ReturnType::Type(_, ty) => Some((**ty).clone()).filter(|ty| !types::is_opaque(ty)),
        };
        self.traced_body(body, result, 0)
    }

    pub(super) fn closure_body(&mut self, body: Expr, output: &ReturnType, first: usize) -> TokenStream {
        let result = if let ReturnType::Type(_, ty) = output { Some((**ty).clone()) } else { None };
        let span = body.span();
        if forms::returns(&body) {
            let (statements, name) = self.traced_body(body, result, first);
            return quote_spanned!(span=> #statements #name.close().expect("this closure never returns"));
        }
        // With no `return` it needs no `Target`, which would hide its type from inference.
        let (outer, earlier) = (mem::take(&mut self.frame), self.exposures.len());
        let label = self.fresh_label();
        self.frame.arms.push((label.clone(), false));
        let mut value = match &result {
            Some(ty) => self.value_of_type(body, ty),
            None => self.value(body),
        };
        if mem::replace(&mut self.frame, outer).arms[0].1 {
            value = quote_spanned!(span=> (#label: { ::core::option::Option::Some(#value) }).expect("this closure never returns"));
        }
        let checks = self.borrowed_checks(earlier, first);
        if checks.is_empty() { value } else { quote_spanned!(span=> let __result = #value; #checks __result) }
    }
}

/// Whether it is a range with a start, perhaps reversed or stepped.
fn is_range(expr: &Expr) -> bool {
    match forms::bare(expr) {
        Expr::Range(range) => range.start.is_some(),
        Expr::MethodCall(call) => (call.method == "rev" || call.method == "step_by") && is_range(&call.receiver),
        _ => false,
    }
}

/// The span of the expression that gives a block its value.
fn tail_span(expr: &Expr) -> Span {
    match expr {
        Expr::Block(block) => match block.block.stmts.last() {
            Some(Stmt::Expr(tail, None)) => tail_span(tail),
            _ => block.block.brace_token.span.join(),
        },
        Expr::If(branch) => branch.if_token.span,
        expr => expr.span(),
    }
}
