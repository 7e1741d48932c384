//! `if`, and with it `match`, `&&` and `||`.

use std::marker::PhantomData;

use umbel_ir::{Label, Site, Value};

use crate::{
    DeviceValue, Lift, Primitive, Scalar,
    tracer::{Arm, Handle, with, without_site},
    values::{build, leaves},
};

#[diagnostic::on_unimplemented(
    message = "a condition must be `bool` or `Bool`, not `{Self}`",
    note = "compare a number with zero; reduce a vector of `Bool` with `.any()` or `.all()`"
)]
pub trait Condition {
    /// What the host decides, or else what the device will.
    fn decide(self) -> Result<bool, Handle>;
}

impl Condition for bool {
    fn decide(self) -> Result<bool, Handle> {
        Ok(self)
    }
}

impl Condition for Scalar<bool> {
    fn decide(self) -> Result<bool, Handle> {
        Err(self.0)
    }
}

/// What an arm's value of type `A` becomes under this kind of condition.
pub trait Keeps<A> {
    type Kept;
    fn keep(value: A) -> (Self::Kept, Vec<Handle>);
}

impl<A> Keeps<A> for bool {
    type Kept = A;

    fn keep(value: A) -> (A, Vec<Handle>) {
        (value, Vec::new())
    }
}

impl<A: Lift> Keeps<A> for Scalar<bool> {
    type Kept = A::Expr;

    fn keep(value: A) -> (A::Expr, Vec<Handle>) {
        let value = value.lift();
        (value, leaves(&value))
    }
}

/// How a branch's value comes from an arm's, or from its instruction's results.
pub trait Merges<A> {
    fn merge(value: A, results: &[Handle]) -> A;
}

impl<A> Merges<A> for bool {
    fn merge(value: A, _: &[Handle]) -> A {
        value
    }
}

impl<A: DeviceValue> Merges<A> for Scalar<bool> {
    fn merge(_: A, results: &[Handle]) -> A {
        build(results)
    }
}

/// The common type of two arms: a host value beside a device one becomes a constant.
#[diagnostic::on_unimplemented(message = "the arms have different types, `{Self}` and `{B}`", label = "in this branch")]
pub trait Unify<B> {
    type Output;
    fn first(self) -> Self::Output;
    fn second(other: B) -> Self::Output;
}

#[diagnostic::do_not_recommend]
impl<T> Unify<T> for T {
    type Output = T;

    fn first(self) -> T {
        self
    }

    fn second(other: T) -> T {
        other
    }
}

macro_rules! unify {
    ($($first:ty, $second:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Primitive> Unify<$second> for $first {
            type Output = Scalar<T>;

            fn first(self) -> Scalar<T> {
                self.lift()
            }

            fn second(other: $second) -> Scalar<T> {
                other.lift()
            }
        }
    )*};
}

unify!(Scalar<T>, T; T, Scalar<T>;);

pub struct Branch<C>(State, PhantomData<C>);

/// The part of a branch that needs no copy for each type.
enum State {
    Host(bool),
    Device { condition: Value, site: Site, open: Option<Label>, arms: Vec<Arm> },
}

impl State {
    #[track_caller]
    fn new(decision: Result<bool, Handle>) -> Self {
        match decision {
            Ok(taken) => Self::Host(taken),
            Err(handle) => with(|tracer| {
                Ok(Self::Device { condition: tracer.value(handle)?, site: tracer.site, open: None, arms: Vec::new() })
            }),
        }
    }

    fn enter(&mut self, arm: bool) -> bool {
        match self {
            Self::Host(taken) => *taken == arm,
            Self::Device { open, .. } => {
                *open = Some(without_site(|tracer| Ok(tracer.open_arm())));
                true
            }
        }
    }

    fn leave(&mut self, results: &[Handle]) {
        if let Self::Device { open: Some(label), site, arms, .. } = self {
            arms.push(without_site(|tracer| {
                tracer.site = *site;
                tracer.close_arm(*label, results)
            }));
        }
    }

    /// The branch's results, unless no thread gets past it.
    fn finish(self) -> Option<Vec<Handle>> {
        without_site(|tracer| match self {
            Self::Host(_) => Ok((!tracer.is_leaving()).then(Vec::new)),
            Self::Device { condition, mut arms, .. } => {
                let (otherwise, then) = arms.pop().zip(arms.pop()).ok_or("a branch needs two arms")?;
                tracer.branch(condition, then, otherwise)
            }
        })
    }
}

impl<C> Branch<C> {
    #[track_caller]
    pub fn new(condition: C) -> Self
    where
        C: Condition,
    {
        Self(State::new(condition.decide()), PhantomData)
    }

    /// Whether to trace the arm for this outcome.
    pub fn enter(&mut self, arm: bool) -> bool {
        self.0.enter(arm)
    }

    pub fn leave<A>(&mut self, value: Option<A>) -> Option<C::Kept>
    where
        C: Keeps<A>,
    {
        let (value, results) = value.map(C::keep).unzip();
        self.0.leave(&results.unwrap_or_default());
        value
    }

    /// Ends an arm that has no value.
    pub fn leave_empty(&mut self, _: Option<()>) {
        self.0.leave(&[]);
    }

    /// Ends a branch whose arms have no value.
    pub fn rejoin(self) -> Option<()> {
        self.0.finish().map(drop)
    }

    /// Ends a branch where only one arm has a value.
    pub fn only<A>(self, value: Option<A>) -> Option<A>
    where
        C: Merges<A>,
    {
        self.0.finish().zip(value).map(|(results, value)| C::merge(value, &results))
    }

    pub fn join<A: Unify<B>, B>(self, then: Option<A>, otherwise: Option<B>) -> Option<A::Output>
    where
        C: Merges<A::Output>,
    {
        self.only(then.map(A::first).or(otherwise.map(A::second)))
    }
}
