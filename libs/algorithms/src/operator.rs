//! How a reduction or a scan combines elements, in one thread and across a warp.

use std::{fmt, marker::PhantomData, ops::Add, rc::Rc};

use umbel_lang::{bytes, prelude::*};

use crate::item::{Item, ItemType, Variable, type_of};

/// An associative way to combine two elements, with an identity.
pub struct Operator<T>(pub(crate) Monoid, PhantomData<fn(T)>);

impl<T> fmt::Debug for Operator<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operator").finish_non_exhaustive()
    }
}

impl<T: Value> Operator<T> {
    /// `combine` gets the earlier elements on its left. It is traced, so it may be a `#[callable]`.
    ///
    /// ```
    /// # use {umbel_algorithms::Operator, umbel_lang::prelude::*};
    /// let chain = Operator::new(Mat3::IDENTITY, |earlier, later| later * earlier);
    /// ```
    pub fn new(identity: T, combine: impl Fn(Expr<T>, Expr<T>) -> Expr<T> + 'static) -> Self {
        Self::over(identity.lift(), combine)
    }

    fn over(identity: Expr<T>, combine: impl Fn(Expr<T>, Expr<T>) -> Expr<T> + 'static) -> Self {
        let combine = move |a: &Item, b: &Item| Item::new(combine(a.typed(), b.typed()));
        Self(Monoid::new(type_of::<T>(), Item::new(identity), combine, false), PhantomData)
    }

    /// Promises that the order of the operands does not matter, which makes it quicker.
    #[must_use]
    pub fn commutative(mut self) -> Self {
        self.0.commutes = true;
        self
    }

    /// `+`, on numbers, vectors or matrices. Integers wrap.
    pub fn sum() -> Self
    where
        Expr<T>: Add<Output = Expr<T>>,
    {
        Self::new(bytes::zeroed(), |a, b| a + b).commutative()
    }
}

impl<T: Number> Operator<T> {
    /// `*`. Integers wrap.
    pub fn product() -> Self {
        Self::over(Scalar::ONE, |a, b| a * b).commutative()
    }

    /// The least, ignoring NaN. Its identity is the type's greatest value, or infinity.
    pub fn min() -> Self {
        Self::over(Scalar::constant(f64::INFINITY), |a, b| a.min(b)).commutative()
    }

    /// The greatest, ignoring NaN. Its identity is the type's least value, or minus infinity.
    pub fn max() -> Self {
        Self::over(Scalar::constant(f64::NEG_INFINITY), |a, b| a.max(b)).commutative()
    }
}

impl<T> Clone for Operator<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

#[doc(hidden)]
impl<T> From<Operator<T>> for Monoid {
    fn from(operator: Operator<T>) -> Self {
        operator.0
    }
}

type Combine = Rc<dyn Fn(&Item, &Item) -> Item>;

/// An [`Operator`] without its type.
#[derive(Clone)]
pub struct Monoid {
    pub(crate) ty: ItemType,
    pub(crate) identity: Item,
    combine: Combine,
    pub(crate) commutes: bool,
}

impl Monoid {
    /// `combine` gets the earlier item first.
    pub fn new(ty: ItemType, identity: Item, combine: impl Fn(&Item, &Item) -> Item + 'static, commutes: bool) -> Self {
        Self { ty, identity, combine: Rc::new(combine), commutes }
    }

    pub(crate) fn combine(&self, earlier: &Item, later: &Item) -> Item {
        (self.combine)(earlier, later)
    }

    pub(crate) fn or_identity(&self, keep: Bool, item: &Item) -> Item {
        self.ty.select(keep, item, &self.identity)
    }

    /// The item of the lane below, or the identity if there is none.
    pub(crate) fn shift_up(&self, item: &Item) -> Item {
        self.or_identity(lane_id().cmpne(0u32), &self.ty.shuffle(item, lane_id() - 1u32))
    }

    pub(crate) fn last_lane(&self, item: &Item) -> Item {
        self.ty.shuffle(item, warp_size() - 1u32)
    }

    /// Combines each lane's item with those of the lower lanes. Each round joins pairs of runs, so most shuffles stay
    /// within 16 bytes, where a CPU's are cheap.
    #[callable]
    pub(crate) fn scan_warp(&self, item: &Item) -> Item {
        let prefix = Variable::new(&self.ty, item);
        for run in [1u32, 2, 4, 8, 16, 32] {
            if warp_size() > run {
                let own = prefix.get();
                let lower_run = self.ty.shuffle(&own, (lane_id() & !run) | (run - 1));
                prefix.set(&self.combine(&self.or_identity(lane_id() & run != 0, &lower_run), &own));
            }
        }
        prefix.get()
    }
}

/// The running combination of what the lanes of a warp give it, lowest lane first.
pub(crate) struct Total<'a>(&'a Monoid, Variable);

impl<'a> Total<'a> {
    pub fn new(monoid: &'a Monoid) -> Self {
        Self(monoid, Variable::new(&monoid.ty, &monoid.identity))
    }

    /// Where order does not matter each lane keeps a total of its own, and the lanes meet only at the end.
    pub fn add(&self, item: &Item) {
        let Self(monoid, total) = self;
        let item = if monoid.commutes { item.clone() } else { monoid.last_lane(&monoid.scan_warp(item)) };
        total.set(&monoid.combine(&total.get(), &item));
    }

    pub fn get(&self) -> Item {
        let Self(monoid, total) = self;
        if monoid.commutes { monoid.last_lane(&monoid.scan_warp(&total.get())) } else { total.get() }
    }
}
