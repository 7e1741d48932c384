//! What an expression's spelling says about it.

use proc_macro2::{TokenStream, TokenTree};
use syn::{
    BinOp, Block, Expr, ExprBlock, ExprLoop, Lit, LitFloat, Macro, Stmt, UnOp,
    visit::{self, Visit},
    visit_mut::VisitMut,
};

/// The expression without parentheses, and without the invisible ones round a macro's argument.
pub fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(inner) => bare(&inner.expr),
        Expr::Group(inner) => bare(&inner.expr),
        expr => expr,
    }
}

pub fn block(block: Block) -> Expr {
    Expr::Block(ExprBlock { attrs: Vec::new(), label: None, block })
}

/// Whether it is made only of numbers and `bool`s as literals.
pub fn is_literal(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Lit(literal) => matches!(literal.lit, Lit::Int(_) | Lit::Float(_) | Lit::Bool(_)),
        Expr::Unary(unary) => is_literal(&unary.expr),
        Expr::Binary(binary) => is_literal(&binary.left) && is_literal(&binary.right),
        Expr::Repeat(repeat) => is_literal(&repeat.expr),
        Expr::Array(array) => !array.elems.is_empty() && array.elems.iter().all(is_literal),
        _ => false,
    }
}

/// Makes the float literals of a literal, or of a tuple's, `f32`, where Rust would fall back to `f64`.
pub fn pin_floats(expr: &mut Expr) {
    struct Pin(bool);
    impl VisitMut for Pin {
        fn visit_lit_float_mut(&mut self, literal: &mut LitFloat) {
            self.0 |= !literal.suffix().is_empty();
            *literal = LitFloat::new(&format!("{}f32", literal.base10_digits().trim_end_matches('.')), literal.span());
        }
    }
    if let Expr::Tuple(tuple) = expr {
        tuple.elems.iter_mut().for_each(pin_floats);
    } else if is_literal(expr) {
        let (mut pinned, mut suffixed) = (expr.clone(), Pin(false));
        suffixed.visit_expr_mut(&mut pinned);
        if !suffixed.0 {
            *expr = pinned;
        }
    }
}

/// Whether it is a call whose type comes from where its value goes, so that nothing may ask for that type first.
pub fn is_inferred(expr: &Expr) -> bool {
    let name = match bare(expr) {
        Expr::Block(block) => {
            return matches!(block.block.stmts.last(), Some(Stmt::Expr(tail, None)) if is_inferred(tail));
        }
        Expr::MethodCall(call) if call.method == "unwrap" || call.method == "expect" => {
            return is_inferred(&call.receiver);
        }
        Expr::MethodCall(call) if call.turbofish.is_none() => call.method.to_string(),
        Expr::Call(call) => match &*call.func {
            Expr::Path(path) => path.path.segments.last().map(|part| part.ident.to_string()).unwrap_or_default(),
            _ => return false,
        },
        _ => return false,
    };
    ["into", "try_into", "default", "collect", "sum", "product", "parse", "from_fn"].contains(&name.as_str())
}

/// What a field, index or dereference is applied to.
pub fn base(expr: &Expr) -> Option<&Expr> {
    match bare(expr) {
        Expr::Field(field) => Some(&field.base),
        Expr::Index(index) => Some(&index.expr),
        Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => Some(&unary.expr),
        _ => None,
    }
}

pub fn is_place(expr: &Expr) -> bool {
    base(expr).is_some() || matches!(bare(expr), Expr::Path(_))
}

/// Where a place expression starts.
pub fn root(expr: &Expr) -> &Expr {
    base(expr).map_or(bare(expr), root)
}

pub fn has_index(expr: &Expr) -> bool {
    matches!(bare(expr), Expr::Index(_)) || base(expr).is_some_and(has_index)
}

/// The longest start of a place expression that has no index.
pub fn before_index(expr: &Expr) -> &Expr {
    base(expr).filter(|_| has_index(expr)).map_or(bare(expr), before_index)
}

/// Whether `tokens` has the name that `place` starts from.
pub fn mentions(tokens: TokenStream, place: &Expr) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(name) => matches!(root(place), Expr::Path(path) if path.path.is_ident(&name)),
        TokenTree::Group(group) => mentions(group.stream(), place),
        _ => false,
    })
}

/// Whether it is the condition of an `if let` or `while let`.
pub fn has_let(expr: &Expr) -> bool {
    match expr {
        Expr::Let(_) => true,
        Expr::Binary(binary) if matches!(binary.op, BinOp::And(_)) => has_let(&binary.left) || has_let(&binary.right),
        _ => false,
    }
}

/// Whether it never gives a value.
pub fn diverges(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Return(_) | Expr::Break(_) | Expr::Continue(_) => true,
        Expr::Macro(call) => panics(&call.mac),
        Expr::Block(block) => block.label.is_none() && block_diverges(&block.block),
        Expr::Unsafe(block) => block_diverges(&block.block),
        Expr::If(branch) => {
            branch.else_branch.as_ref().is_some_and(|(_, other)| block_diverges(&branch.then_branch) && diverges(other))
        }
        Expr::Match(choice) => choice.arms.iter().all(|arm| diverges(&arm.body)),
        Expr::Loop(endless) => !is_left(endless),
        _ => false,
    }
}

fn block_diverges(block: &Block) -> bool {
    block.stmts.iter().any(|statement| match statement {
        Stmt::Expr(expr, _) => diverges(expr),
        Stmt::Macro(call) => panics(&call.mac),
        _ => false,
    })
}

fn panics(call: &Macro) -> bool {
    ["panic", "unreachable", "todo", "unimplemented"].iter().any(|name| call.path.is_ident(name))
}

/// Whether some `break` leaves this loop.
fn is_left(endless: &ExprLoop) -> bool {
    struct Finder<'a> {
        endless: &'a ExprLoop,
        depth: usize,
        found: bool,
    }
    impl Visit<'_> for Finder<'_> {
        fn visit_expr(&mut self, expr: &Expr) {
            if let Expr::Break(exit) = expr {
                let own = self.endless.label.as_ref().map(|label| &label.name);
                self.found |= exit
                    .label
                    .as_ref()
                    .map_or(self.depth == 0, |label| own.is_some_and(|own| own.ident == label.ident));
            }
            let nests = usize::from(matches!(expr, Expr::Loop(_) | Expr::While(_) | Expr::ForLoop(_)));
            self.depth += nests;
            visit::visit_expr(self, expr);
            self.depth -= nests;
        }
    }
    let mut finder = Finder { endless, depth: 0, found: false };
    finder.visit_block(&endless.body);
    finder.found
}

/// Whether it has a `return` of its own.
pub fn returns(expr: &Expr) -> bool {
    struct Finder(bool);
    impl Visit<'_> for Finder {
        fn visit_expr(&mut self, expr: &Expr) {
            match expr {
                Expr::Return(_) => self.0 = true,
                Expr::Closure(_) => {}
                expr => visit::visit_expr(self, expr),
            }
        }

        fn visit_item(&mut self, _: &syn::Item) {}
    }
    let mut finder = Finder(false);
    finder.visit_expr(expr);
    finder.0
}
