//! What `break`, `continue` and `return` leave.

use umbel_ir::{Label, Site};

use super::{Device, Host, branch::Condition};
use crate::{
    Lift,
    tracer::{End, Handle, with, without_site},
    values::{build, leaves},
};

/// The most rounds of one loop that the host unrolls.
pub const MAX_ROUNDS: usize = 100_000;

/// A value on its way out of a block.
pub enum Carried<T> {
    Device(Vec<Handle>, fn(&[Handle]) -> T),
    Host(T),
}

impl<T> Carried<T> {
    pub(super) fn leaves(&mut self) -> Option<&mut [Handle]> {
        if let Self::Device(leaves, _) = self { Some(leaves) } else { None }
    }

    pub(super) fn into_value(self) -> T {
        match self {
            Self::Device(leaves, build) => build(&leaves),
            Self::Host(value) => value,
        }
    }
}

impl Device {
    pub fn carry<L: Lift>(self, value: L) -> Carried<L::Expr> {
        Carried::Device(leaves(&value.lift()), build)
    }
}

impl Host {
    pub fn carry<T>(self, value: T) -> Carried<T> {
        Carried::Host(value)
    }
}

/// A loop, a labelled block or a body, whose value is a `T`.
pub struct Target<T> {
    pub(crate) label: Label,
    /// Where it starts, or where a host value first left it.
    site: Site,
    round: Option<Label>,
    rounds: usize,
    carried: Option<Carried<T>>,
}

impl Target<()> {
    #[track_caller]
    pub fn unit() -> Self {
        Self { carried: Some(Device.carry(())), ..Self::open() }
    }

    #[track_caller]
    pub fn exit_empty(&mut self) {
        with(|tracer| tracer.leave(self.label, &mut []));
    }

    /// The condition of a `while` loop, which says whether the loop is the device's.
    #[track_caller]
    pub fn test(&mut self, condition: impl Condition) -> bool {
        match condition.decide() {
            Ok(true) => true,
            Ok(false) => {
                self.exit_empty();
                false
            }
            Err(condition) => with(|tracer| {
                tracer.make_loop(self.label)?;
                tracer.leave_unless(condition, self.label)?;
                Ok(true)
            }),
        }
    }
}

impl<T> Target<T> {
    #[track_caller]
    pub fn open() -> Self {
        let (label, site) = with(|tracer| Ok((tracer.open_block()?, tracer.site)));
        Self { label, site, round: None, rounds: 0, carried: None }
    }

    #[track_caller]
    pub fn exit(&mut self, mut value: Carried<T>) {
        let site = with(|tracer| tracer.leave(self.label, value.leaves().unwrap_or_default()).map(|()| tracer.site));
        if self.carried.is_none() && value.leaves().is_none() {
            self.site = site;
        }
        self.carried = Some(value);
    }

    /// Makes it a `loop`.
    pub fn endless(&mut self) {
        without_site(|tracer| tracer.make_loop(self.label));
    }

    pub fn begin_round(&mut self) {
        self.rounds += 1;
        self.round = Some(without_site(|tracer| {
            tracer.site = self.site;
            if self.rounds > MAX_ROUNDS {
                return Err(format!(
                    "the host has unrolled this loop {MAX_ROUNDS} times; for a device loop use `loop`, a device \
                     condition or a range that is not of `usize`"
                ));
            }
            tracer.open_block()
        }));
    }

    /// `continue`.
    pub fn next_round(&mut self) {
        without_site(|tracer| match self.round {
            Some(round) if !tracer.is_loop(self.label)? => tracer.leave(round, &mut []),
            _ => {
                tracer.repeat(self.label);
                Ok(())
            }
        });
    }

    /// Whether the host goes round again.
    pub fn end_round(&mut self, _: Option<()>) -> bool {
        without_site(|tracer| {
            self.round.take().map(|round| tracer.close(round)).transpose()?;
            Ok(!tracer.is_leaving() && !tracer.is_loop(self.label)?)
        })
    }

    /// Its value, and whether any thread gets it.
    pub(super) fn finish(mut self) -> (Option<Carried<T>>, bool) {
        let reached = without_site(|tracer| match (tracer.close(self.label)?, &mut self.carried) {
            (End::Left, _) => Ok(false),
            (End::Results(results), Some(Carried::Device(leaves, _))) => {
                *leaves = results;
                Ok(true)
            }
            (End::Results(_), _) => {
                tracer.site = self.site;
                Err(format!(
                    "a host value of type `{}` cannot leave under a device condition; use device values, such as a \
                     `Bool` and a value for an `Option`",
                    std::any::type_name::<T>()
                ))
            }
            (End::Dissolved, _) => Ok(true),
        });
        (self.carried, reached)
    }

    pub fn close(self) -> Option<T> {
        let (carried, reached) = self.finish();
        carried.filter(|_| reached).map(Carried::into_value)
    }
}
