//! What a kernel's `for` loop can take besides a range: one that is unrolled, or a search that a library defines.

use umbel_ir::Label;

use crate::{
    Scalar,
    syntax::{IntoRounds, Rounds, Target},
    tracer::with,
};

/// Makes a `for` loop over a range run on the host, so that its body is traced once for each number.
///
/// The loop's variable is then a host value, which can index a `Vec` of anything.
pub fn unroll<I: IntoIterator>(range: I) -> I::IntoIter {
    range.into_iter()
}

/// A search that a `for` loop runs on the device, such as that for the neighbours of a point.
///
/// Each round moves to the next candidate and tests it. The loop's body runs for those that pass, and may `break`,
/// `continue` or `return`.
///
/// ```
/// use umbel_lang::{Query, prelude::*};
///
/// #[callable]
/// fn count_down(left: &mut [u32]) -> Bool {
///     left[0] -= 1;
///     left[0] > 0
/// }
///
/// /// The divisors of `n`, which is positive, from the greatest down.
/// #[callable]
/// fn divisors(n: UInt) -> Query<Slice<u32>, UInt> {
///     let mut left = local::<u32>(1);
///     left[0] = n + 1;
///     Query::new(left, count_down, move |left| (n % left[0] == 0, left[0]))
/// }
///
/// #[kernel]
/// fn sum_divisors(sums: &mut [u32]) {
///     let i = dispatch_id().x;
///     for divisor in divisors(i + 1) {
///         sums[i] += divisor;
///     }
/// }
/// # sum_divisors().into_recording()?;
/// # Ok::<(), umbel_lang::TraceError>(())
/// ```
#[must_use = "a query does nothing until a `for` loop runs it"]
pub struct Query<S, T> {
    state: S,
    advance: fn(&mut S) -> Scalar<bool>,
    inspect: Inspect<S, T>,
}

type Inspect<S, T> = Box<dyn Fn(&S) -> (Scalar<bool>, T)>;

impl<S, T> Query<S, T> {
    /// `advance` moves to the next candidate, and says whether there is one. `inspect` says whether it passes, and
    /// gives the loop's variable. Both are traced once, so what changes in `state` must be in [`local`](crate::local)
    /// memory.
    pub fn new(
        state: S,
        advance: fn(&mut S) -> Scalar<bool>,
        inspect: impl Fn(&S) -> (Scalar<bool>, T) + 'static,
    ) -> Self {
        Self { state, advance, inspect: Box::new(inspect) }
    }
}

impl<S, T> Rounds for Query<S, T> {
    type Item = T;

    fn round(&mut self, target: &mut Target<()>) -> Option<T> {
        Some(self.begin(target.label))
    }
}

impl<S, T> Query<S, T> {
    /// Makes an open block the loop, and gives its variable.
    #[doc(hidden)]
    #[track_caller]
    pub fn begin(&mut self, label: Label) -> T {
        with(|tracer| tracer.make_loop(label));
        let found = (self.advance)(&mut self.state);
        with(|tracer| tracer.leave_unless(found.0, label));
        let (passes, item) = (self.inspect)(&self.state);
        with(|tracer| {
            let passes = tracer.value(passes.0)?;
            let stay = tracer.open_arm();
            let stay = tracer.close_arm(stay, &[])?;
            let skip = tracer.open_arm();
            tracer.repeat(label);
            let skip = tracer.close_arm(skip, &[])?;
            tracer.branch(passes, stay, skip)
        });
        item
    }
}

#[diagnostic::do_not_recommend]
impl<S, T> IntoRounds for Query<S, T> {
    type Rounds = Self;

    fn into_rounds(self) -> Self {
        self
    }
}
