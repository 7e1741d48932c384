//! Derivatives of closures and callables, inside a kernel. `docs/derivatives.md` is their manual.
//!
//! A derivative has the type of the value that it belongs to, with zeros where that has no float. What a closure
//! captures counts as a constant to its own derivative, but not to one around it.

use umbel_diff::Mode;
use umbel_ir::Direction;

use crate::{
    DeviceValue, IntoDevice, Lift, Real, Scalar,
    tracer::{Derived, Handle, with},
    values::{build, leaves, load},
};

/// The scalars that a value holds now.
#[track_caller]
fn scalars<D: DeviceValue>(value: D) -> Vec<Handle> {
    leaves(&load(&value, None))
}

/// Traces `f` at a point like `x` and differentiates it. Also gives the number of scalars in its result.
#[track_caller]
fn derive<X: DeviceValue, Y: DeviceValue>(f: impl FnOnce(X) -> Y, x: &[Handle], mode: Mode) -> (Derived, usize) {
    let open = with(|tracer| tracer.open_function(x));
    let y = scalars(f(build(&open.params)));
    (with(|tracer| tracer.derive(&open, &y, mode)), y.len())
}

/// The gradient of `f` at `x`, in reverse mode.
///
/// ```
/// # use umbel_lang::prelude::*;
/// #[kernel]
/// fn descend(points: &mut [Vec2], rate: Float) {
///     let i = dispatch_id().x;
///     let slope = gradient(|p| (p.x * p.y).sin() + p.length(), points[i]);
///     points[i] -= rate * slope;
/// }
/// # descend().into_recording().unwrap();
/// ```
#[track_caller]
pub fn gradient<X: Lift, T: Real>(f: impl FnOnce(X::Expr) -> Scalar<T>, x: X) -> X::Expr {
    let x = scalars(x.lift());
    let (derived, count) = derive(f, &x, Mode::Gradient);
    build(&with(|tracer| tracer.call_derived(&derived, &x, &[]))[count..])
}

/// Forward mode: `f(x)`, and its rate of change as `x` moves along `dx`.
#[track_caller]
pub fn jvp<X: Lift, Y: DeviceValue>(f: impl FnOnce(X::Expr) -> Y, x: X, dx: impl IntoDevice<X::Expr>) -> (Y, Y) {
    let (x, dx) = (scalars(x.lift()), scalars(dx.into_device()));
    let (derived, _) = derive(f, &x, Mode::Forward);
    build(&with(|tracer| tracer.call_derived(&derived, &x, &dx)))
}

/// Reverse mode: `f(x)`, and the gradient of its sum with the weights `dy`.
#[track_caller]
pub fn vjp<X: Lift, Y: DeviceValue>(f: impl FnOnce(X::Expr) -> Y, x: X, dy: impl IntoDevice<Y>) -> (Y, X::Expr) {
    let (x, dy) = (scalars(x.lift()), scalars(dy.into_device()));
    let (derived, _) = derive(f, &x, Mode::Reverse);
    build(&with(|tracer| tracer.call_derived(&derived, &x, &dy)))
}

/// The derivative of `f` by each float of `x` in turn, in forward mode: the columns of its Jacobian.
#[track_caller]
pub fn jacobian<X: Lift, Y: DeviceValue>(f: impl FnOnce(X::Expr) -> Y, x: X) -> Vec<Y> {
    let (x, mut columns) = (scalars(x.lift()), vec![]);
    let (derived, count) = derive(f, &x, Mode::Forward);
    for column in (0..x.len()).filter(|&column| x[column].ty().is_float()) {
        let unit: Vec<_> = (0..x.len()).map(|row| Handle::int(x[row].ty(), (row == column).into())).collect();
        columns.push(build(&with(|tracer| tracer.call_derived(&derived, &x, &unit))[count..]));
    }
    columns
}

/// The columns of the Hessian of `f`: the [`jacobian`] of its [`gradient`].
#[track_caller]
pub fn hessian<X: Lift, T: Real>(f: impl FnOnce(X::Expr) -> Scalar<T>, x: X) -> Vec<X::Expr> {
    jacobian(|x| gradient::<X::Expr, T>(f, x), x)
}

/// The same value, as a constant to every derivative.
#[track_caller]
pub fn detach<X: Lift>(x: X) -> X::Expr {
    let x = scalars(x.lift());
    build(&with(|tracer| tracer.detach(&x)))
}

/// `f(x)`, with `rule(x, y, dx)` in place of its own derivative, in both modes. The rule must be linear in `dx`.
///
/// ```
/// # use umbel_lang::prelude::*;
/// /// The `y` for which `y + sin(y) / 2` is `x`. Its derivative needs none of the iterations.
/// #[callable]
/// fn solve(x: Float) -> Float {
///     let iterate = |x: Float| {
///         let mut y = x;
///         for _ in 0..40 {
///             y = x - 0.5 * y.sin();
///         }
///         y
///     };
///     with_jvp(iterate, |_, y, dx| dx / (1.0 + 0.5 * y.cos()), x)
/// }
/// ```
#[track_caller]
pub fn with_jvp<X: Lift, Y: DeviceValue>(
    f: impl FnOnce(X::Expr) -> Y,
    rule: impl FnOnce(X::Expr, Y, X::Expr) -> Y,
    x: X,
) -> Y {
    with_rule(f, rule, x.lift(), Direction::Forward)
}

/// `f(x)`, with `rule(x, y, dy)` in place of its own derivative, in both modes. The rule gives what [`vjp`] would. For
/// forward mode it must be linear in `dy`.
#[track_caller]
pub fn with_vjp<X: Lift, Y: DeviceValue>(
    f: impl FnOnce(X::Expr) -> Y,
    rule: impl FnOnce(X::Expr, Y, Y) -> X::Expr,
    x: X,
) -> Y {
    with_rule(f, rule, x.lift(), Direction::Reverse)
}

#[track_caller]
fn with_rule<X: DeviceValue, Y: DeviceValue, From: DeviceValue, To: DeviceValue>(
    f: impl FnOnce(X) -> Y,
    rule: impl FnOnce(X, Y, From) -> To,
    x: X,
    direction: Direction,
) -> Y {
    let x = scalars(x);
    let y = scalars(f(build(&with(|tracer| tracer.detach(&x)))));
    let vector = if direction == Direction::Forward { &x } else { &y };
    let open = with(|tracer| tracer.open_function(&[&x[..], &y, vector].concat()));
    let (input, output, vector) = build(&open.params);
    let carried = scalars(rule(input, output, vector));
    build(&with(|tracer| tracer.attach(&open, &carried, direction, &x, &y)))
}
