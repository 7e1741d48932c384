//! What a `for` loop runs over.

use std::{marker::PhantomData, ops};

use super::{Device, Host, Target};
use crate::{
    Integer, IntoDevice, IntoIndex, Lift, Scalar,
    tracer::{Handle, Range, with},
};

/// A range that was written in the head of a `for` loop.
pub struct DeviceRange<T>(Range, PhantomData<T>);

impl<T: Integer> DeviceRange<T> {
    #[track_caller]
    fn new(start: Scalar<T>, end: Scalar<T>, inclusive: bool) -> Self {
        Self(with(|tracer| tracer.range(start.0, end.0, inclusive)), PhantomData)
    }

    #[track_caller]
    pub fn rev(self) -> Self {
        Self(with(|tracer| tracer.reverse(self.0)), PhantomData)
    }

    #[track_caller]
    pub fn step_by(self, step: impl IntoIndex) -> Self {
        let step = step.into_index();
        Self(with(|tracer| tracer.step_by(self.0, step)), PhantomData)
    }
}

impl Device {
    #[track_caller]
    pub fn until<T: Integer>(
        self,
        start: impl Lift<Expr = Scalar<T>>,
        end: impl IntoDevice<Scalar<T>>,
    ) -> DeviceRange<T> {
        DeviceRange::new(start.lift(), end.into_device(), false)
    }

    #[track_caller]
    pub fn through<T: Integer>(
        self,
        start: impl Lift<Expr = Scalar<T>>,
        end: impl IntoDevice<Scalar<T>>,
    ) -> DeviceRange<T> {
        DeviceRange::new(start.lift(), end.into_device(), true)
    }

    #[track_caller]
    pub fn from<T: Integer>(self, start: impl Lift<Expr = Scalar<T>>) -> DeviceRange<T> {
        DeviceRange::new(start.lift(), Scalar::new(Handle::int(T::SCALAR, T::SCALAR.range().1)), true)
    }
}

impl Host {
    pub fn until<T>(self, start: T, end: T) -> ops::Range<T> {
        start..end
    }

    pub fn through<T>(self, start: T, end: T) -> ops::RangeInclusive<T> {
        start..=end
    }

    pub fn from<T>(self, start: T) -> ops::RangeFrom<T> {
        start..
    }
}

pub trait Rounds {
    type Item;

    /// Begins the next round that the host traces.
    #[track_caller]
    fn round(&mut self, target: &mut Target<()>) -> Option<Self::Item>;
}

impl<T: Integer> Rounds for DeviceRange<T> {
    type Item = Scalar<T>;

    fn round(&mut self, target: &mut Target<()>) -> Option<Scalar<T>> {
        Some(Scalar::new(with(|tracer| tracer.iterate(target.label, self.0))))
    }
}

pub struct Unrolled<I>(I);

impl<I: Iterator> Rounds for Unrolled<I> {
    type Item = I::Item;

    fn round(&mut self, target: &mut Target<()>) -> Option<I::Item> {
        self.0.next().inspect(|_| target.begin_round())
    }
}

#[diagnostic::on_unimplemented(
    message = "a `for` loop cannot run over `{Self}`",
    note = "a device loop needs its range written in the loop's head, with no adaptor but `.rev()` and `.step_by()`"
)]
pub trait IntoRounds {
    type Rounds: Rounds;
    fn into_rounds(self) -> Self::Rounds;
}

#[diagnostic::do_not_recommend]
impl<I: IntoIterator> IntoRounds for I {
    type Rounds = Unrolled<I::IntoIter>;

    fn into_rounds(self) -> Self::Rounds {
        Unrolled(self.into_iter())
    }
}

#[diagnostic::do_not_recommend]
impl<T: Integer> IntoRounds for DeviceRange<T> {
    type Rounds = Self;

    fn into_rounds(self) -> Self {
        self
    }
}
